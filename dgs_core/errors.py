"""Failures that a user can act on. A bad program is not among them: that is a `Failure` record."""

from collections.abc import Iterable
from difflib import get_close_matches

from dgs_core.reprs import message_only


class DgsError(Exception):
    """Shown as one message, with no traceback. It names the cause and the way forward."""

    exit_status = 1
    _render_traceback_ = message_only


class InputError(DgsError):
    """An option, a setting, a task or a file of the user's is wrong."""

    exit_status = 2


class InfrastructureError(DgsError):
    """Something the search relies on is down. The run can be resumed; nothing is scored."""


class EndpointError(InfrastructureError):
    """The LLM endpoint gave no reply.

    Attributes:
        transient: Whether asking again may help.
        maybe_billed: Whether the provider may have done, and charged for, the work.
        retry_after: The wait in seconds that the endpoint asked for.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        maybe_billed: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.maybe_billed = maybe_billed
        self.retry_after = retry_after


class DamagedRunError(DgsError):
    """A stored run is not what was written."""


def unknown_name(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    known = sorted(choices)
    nearest = get_close_matches(name.lower(), known, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"Unknown {what} {name!r}. {hint}Choose from: {', '.join(known)}.")
