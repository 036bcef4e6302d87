"""Failures that a user can act on, and the exit status of each."""


class EpforgeError(Exception):
    """Says what happened and, in `hint`, what to try."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class CheckError(EpforgeError):
    """A build step or a check failed."""

    exit_status = 1


class UsageError(EpforgeError):
    """An argument or an input file is wrong."""

    exit_status = 2


class HostError(EpforgeError):
    """This machine lacks something."""

    exit_status = 3
