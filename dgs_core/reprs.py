"""How results and errors show at a prompt and in a notebook."""

import reprlib
from collections.abc import Callable


def brief_repr(fields: str) -> Callable[[object], str]:
    """A `__repr__` that shows only these fields, for a record that is too long to read."""

    def shown(self: object) -> str:
        shortener = reprlib.Repr()
        shortener.maxstring = shortener.maxother = 400
        pairs = (f"{name}={shortener.repr(getattr(self, name))}" for name in fields.split())
        return f"{type(self).__name__}({', '.join(pairs)}, ...)"

    return shown


def message_only(error: BaseException) -> list[str]:
    """As an error's `_render_traceback_`, IPython shows this in place of a traceback."""
    return [f"{type(error).__name__}: {error}"]
