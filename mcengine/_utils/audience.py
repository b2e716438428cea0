"""Who is there to read a message."""

import sys

is_command_line = False
"""Set when the `mcengine` command starts."""


def is_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def is_watching() -> bool:
    """The command line always reports, if only to a log. A library call does so only to a person."""
    return is_command_line or is_notebook() or sys.stderr.isatty()


def phrase(python: str, command_line: str) -> str:
    """The wording that suits the way in which mcengine was called."""
    return command_line if is_command_line else python


def option(keyword: str) -> str:
    """What the reader would type: `max_time=` in Python, and `--max-time` on the command line."""
    return phrase(f"{keyword}=", "--" + keyword.replace("_", "-"))
