"""What `harness.foreign` calls."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from dgs_evaluators.foreign.inside import calls, processes, stand_ins
from dgs_evaluators.foreign.inside.common import Adapted, Verdict
from dgs_evaluators.harness.sampling import SeenEnough

DESCRIBE, RECORD, SCORE = "describe", "record", "score"


def serve(
    code: str,
    request: Mapping[str, Any],
    path: Path,
    begin_stage: Callable[[], None],
    fail: Callable[..., NoReturn],
) -> object:
    """Set the task up, then do as `request["wanted"]` says. `path` is for the program's file."""
    folder = Path.cwd()
    stand_ins.install(folder)
    if sys.platform == "linux":
        processes.adapt_multiprocessing()
    try:
        adapted: Adapted = import_module(f"{__package__}.{request['format']}").set_up(request)
        if request["wanted"] == DESCRIBE:
            return adapted.facts
        begin_stage()
        if request["wanted"] == RECORD:
            with suppress(SeenEnough, Verdict):
                adapted.score(calls.watching(code, request["function_name"]), path, begin_stage)
            return calls.recorded()
        try:
            compile(code, stand_ins.PROGRAM_FILE, "exec", dont_inherit=True)
        except SyntaxError as error:
            fail("syntax", f"SyntaxError: {error.msg}", error.lineno)
        return adapted.score(code, path, begin_stage)
    except Verdict as verdict:
        kind, message = verdict.args
        fail(kind, message.replace(f"{folder}{os.sep}", ""))
