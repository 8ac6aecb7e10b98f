"""The ways that opmatrix gives up, and the exit status of each."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    NO_VERDICT = 3
    INTERRUPTED = 130


class BadInput(Exception):
    """The user's mistake. The message names the cause, and is shown with no traceback."""


class OptionsRefused(BadInput):
    """The user's mistake, unless another of the versions and targets asked for takes them."""


class Unavailable(Exception):
    """The cell can't run here. The message says what would make it run."""


class HarnessError(Exception):
    """Our own failure, or the machine's. It says nothing about a vendor."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
