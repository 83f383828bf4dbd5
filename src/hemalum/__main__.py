"""`python -m hemalum` is the `hemalum` command."""

from hemalum.cli import main

if __name__ == "__main__":
    main()
