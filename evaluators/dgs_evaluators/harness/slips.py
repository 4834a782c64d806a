"""Errors that name something which a task's own code asks for, and which does not exist."""

import dis
from collections.abc import Callable
from types import FrameType, ModuleType

# What each kind of error must have been raised by. A `raise` statement is none of these.
_INSTRUCTIONS = {
    NameError: ("LOAD_GLOBAL",),
    AttributeError: ("LOAD_ATTR", "LOAD_METHOD"),
    ImportError: ("IMPORT_NAME", "IMPORT_FROM"),
    ModuleNotFoundError: ("IMPORT_NAME", "IMPORT_FROM"),
}


def find_slip(
    error: BaseException, is_own_frame: Callable[[FrameType], object]
) -> tuple[str, str] | None:
    """The kind (`name`, `attribute`, `module`, `import` or `file`) and the missing name."""
    link, innermost = error.__traceback__, None
    while link:
        if is_own_frame(link.tb_frame):
            innermost = link
        link = link.tb_next
    if innermost is None:
        return None
    instruction = dis.opname[innermost.tb_frame.f_code.co_code[innermost.tb_lasti]]
    if isinstance(error, FileNotFoundError | PermissionError):
        # NumPy's readers name the file in their message alone.
        path = error.filename or str(error).removesuffix(" not found.")
        return None if instruction == "RAISE_VARARGS" else ("file", str(path))
    if instruction not in _INSTRUCTIONS.get(type(error), ()):
        return None
    if isinstance(error, ImportError):
        return "import", str(error.name)
    if isinstance(error, NameError):
        return "name", str(error.name)
    assert isinstance(error, AttributeError)
    if isinstance(error.obj, ModuleType):
        return "module", str(error.name)
    owner = error.obj if isinstance(error.obj, type) else type(error.obj)
    return "attribute", f"{owner.__name__}.{error.name}"
