"""`asyncio.run` for code that may be called from a notebook, whose own loop is running."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from dgs_core.search.threads import in_background

Result = TypeVar("Result")


def run_to_its_end(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Ctrl-C cancels the coroutine and lets it clean up."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_a_thread(coroutine)
    return asyncio.run(coroutine)


def _in_a_thread(coroutine: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run() -> Result:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    outcome = in_background(run)
    try:
        return outcome.result()
    except KeyboardInterrupt:
        if not outcome.done():
            loop.call_soon_threadsafe(task.cancel)
            wait([outcome])
        raise
