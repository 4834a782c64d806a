"""What a call from a notebook or a script needs, and one from the command line does not."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from traceback import walk_stack
from typing import ParamSpec, TypeVar

from dgs_core.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def attended(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function of the API that loads a task. Its progress shows wherever someone looks on."""

    @wraps(function)
    def attending(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with as_the_user_wrote_it(), ExitStack() as stack:
            kind = function.__annotations__.get("progress")
            if kind and kwargs.get("progress") is None and _is_watched():
                from dgs.notebook import display_for

                display = display_for(of_study="StudyProgress" in str(kind))
                kwargs["progress"] = stack.enter_context(display)
            return function(*args, **kwargs)

    return attending


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def _is_watched() -> bool:
    return is_in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def as_the_user_wrote_it() -> Iterator[None]:
    """A script may be its own task file, and an error in a task from cells names the cell."""
    if task_file := sys.modules.get("dgs_evaluators.task_file"):
        for frame, _ in walk_stack(sys._getframe()):
            is_top_level = frame.f_code.co_name == "<module>"
            if is_top_level and frame.f_globals.get("__name__") == task_file.MODULE_NAME:
                raise task_file.EndOfTask
    try:
        yield
    except InputError as error:
        error.args = (in_own_places(str(error)),)
        raise


def in_own_places(message: str) -> str:
    """With each line of a task that this process wrote named by the place that it came from."""
    places = sys.modules.get("dgs_evaluators.from_objects.places")
    return str(places.in_own_places(message)) if places else message
