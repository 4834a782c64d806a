"""Records the calls that an evaluator makes of the seed, as plain data."""

import functools
from collections.abc import Callable
from typing import Any

from dgs_evaluators.harness.sampling import Recorder

SET = "<a set>"  # Sets cannot leave the sandbox, so they go as a tuple that starts with this.
_MOST = 48
_recorders: list[Recorder] = []


def watching(code: str, name: str) -> str:
    return f"{code}\nfrom {__name__} import watched as _watched\n{name} = _watched({name})\n"


def watched(seed: Callable[..., Any]) -> Callable[..., Any]:
    recorder = Recorder(seed, _MOST)
    _recorders.append(recorder)
    return functools.wraps(seed)(lambda *args, **kwargs: recorder(*args, **kwargs))


def recorded() -> Any:
    """An evaluator may load the program more than once."""
    return _plain([call for recorder in _recorders for call in recorder.kept][: 2 * _MOST])


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return (SET, *value)
    if isinstance(value, range):
        return list(value)
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if type(value) is dict else value


def restored(value: Any) -> Any:
    if type(value) is tuple and value and isinstance(value[0], str) and value[0] == SET:
        return set(value[1:])
    if type(value) in (list, tuple):
        return type(value)(map(restored, value))
    return {key: restored(item) for key, item in value.items()} if type(value) is dict else value
