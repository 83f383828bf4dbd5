"""The command line. Modules here import the jobs only when one runs, so that help is instant."""

import gc
import sys
from io import TextIOWrapper

from hemalum.cohort.own_process import own_process


def main() -> None:
    """Run a command. Exit 1 if an input failed, 2 for a wrong call, and 130 on Ctrl-C."""
    own_process()
    if isinstance(sys.stdout, TextIOWrapper):  # many Windows consoles have no µ, or no Greek
        sys.stdout.reconfigure(errors="backslashreplace")
    from typer import TyperException

    from hemalum.cli.app import app
    from hemalum.cli.terminal import complain
    from hemalum.core.errors import HemalumError, UsageError
    from hemalum.io.files import explained

    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="hemalum", standalone_mode=False))
    except TyperException as error:
        complain(f"{error.format_message().rstrip('.')} (see --help)")
        sys.exit(2)
    except (HemalumError, OSError) as error:
        complain(explained(error) if isinstance(error, OSError) else str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # Searching for cycles on the way out would only take time.
