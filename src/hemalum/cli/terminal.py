"""Plain lines on the terminal. File names stay text: no markup and no control codes."""

import sys


def plain(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(plain(text), flush=True)


def complain(text: str) -> None:
    print(plain(f"hemalum: {text}"), file=sys.stderr, flush=True)
