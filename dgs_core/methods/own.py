"""A user's own method, named as `path/to/file.py:function`. It runs outside the sandbox."""

import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from dgs_core.errors import InputError, unknown_name
from dgs_core.keys import digest
from dgs_core.operators import operator_named
from dgs_core.search.context import Context, Method, Proposal
from dgs_core.text_files import read_text


def load_method(path: Path, function: str) -> Method:
    """Run the file afresh, so that its operators are registered and no state is left over."""
    if not path.is_file():
        raise InputError(
            f"The method's file {path} does not exist. A run needs it at that path to start, "
            "resume, fork or replay."
        )
    defined = {name: value for name, value in vars(_execute(path)).items() if callable(value)}
    if function not in defined:
        if not defined:
            raise InputError(f"{path} defines no function. docs/methods.md shows a method.")
        raise unknown_name(f"function in {path}:", function, defined)
    return lambda context: _checked(f"{path}:{function}", defined[function](context), context)


def _execute(path: Path) -> ModuleType:
    source = read_text(path)
    module = ModuleType(f"dgs_method_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    return module


def _checked(name: str, proposals: object, context: Context) -> Iterator[Proposal]:
    if not isinstance(proposals, Iterator):
        raise InputError(f"Method {name} must be a generator: `yield` one Proposal for each step.")
    for proposal in proposals:
        if fault := _fault(proposal, context):
            raise InputError(f"Method {name}, step {context.step}: {fault}")
        yield proposal
    raise InputError(
        f"Method {name} ended at step {context.step}. It must yield for as long as it is asked: "
        "the budget ends the run."
    )


def _fault(proposal: object, context: Context) -> str | None:
    if not isinstance(proposal, Proposal):
        return f"it yielded a {type(proposal).__name__}. Yield Proposal(Action(operator, parents))."
    action = proposal.action
    if not isinstance(getattr(action, "parents", None), tuple):
        return "a Proposal needs an Action, with a tuple of ids for its parents."
    if proposal.edit:
        return "only the built-in methods make free edits. Leave `edit` out."
    operator = operator_named(action.operator)
    for parent in action.parents:
        if not isinstance(parent, str) or parent not in context.archive.programs:
            return f"parent {parent!r:.80} is not the id of a program in the archive."
    if not proposal.prompt and not operator.takes(len(action.parents)):
        return f"{action.operator} takes {operator.arity} parents, but got {len(action.parents)}."
    recorded = context.recorder.history.decided.get(context.step)
    if recorded and recorded.action != action:
        return (
            f"it chose {action}, but the record has {recorded.action}. Restore the file as it "
            "was, and take all chance from context.random()."
        )
    return None
