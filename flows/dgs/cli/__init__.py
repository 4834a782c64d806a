"""The `dgs` command: parsing and printing around the functions of `import dgs`."""

import gc
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

import msgspec

from dgs.cli.commands import COMMANDS, Output
from dgs.cli.parser import parse
from dgs.cli.text import describe_run
from dgs.errors import Interrupted, RunFailed
from dgs_core.errors import DgsError
from dgs_core.report.plain import printable
from dgs_core.secrets import scrub

INTERRUPTED = 130


def execute(argv: Sequence[str]) -> int:
    """Run one command, print its result, and return the exit status."""
    as_json, message = "--json" in argv, None
    try:
        command, arguments = parse(argv)
        # Standard output carries the result alone, whatever a task or a library prints.
        with redirect_stdout(sys.stderr):
            output = COMMANDS[command](**arguments)
    except (RunFailed, Interrupted) as stopped:
        status = INTERRUPTED if isinstance(stopped, Interrupted) else 1
        output = Output(stopped.run, describe_run(stopped.run, _workspace(argv)), status)
        message = stopped.run.message if as_json else None
    except KeyboardInterrupt:
        message, output = "Interrupted.", Output({"error": "Interrupted."}, "", INTERRUPTED)
    except Exception as error:
        if os.environ.get("DGS_TRACEBACK"):
            raise
        message = printable(scrub(_explain(error), *(word for word in argv if "://" in word)))
        output = Output({"error": message}, "", getattr(error, "exit_status", 1))
    if message:
        _warn(message)
    if as_json:
        # Written again as ASCII, so that no control character of a reply reaches a terminal.
        print(json.dumps(json.loads(msgspec.json.encode(output.data)), indent=2))
    elif output.text:
        print(printable(output.text))
    return output.status


def _workspace(argv: Sequence[str]) -> str | None:
    workspace: str | None = parse(argv)[1].get("workspace")
    return workspace


def _explain(error: Exception) -> str:
    if isinstance(error, DgsError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}\nDGS_TRACEBACK=1 shows where it arose."


def _warn(message: object, *_: object, **__: object) -> None:
    print(f"dgs: {printable(str(message))}", file=sys.stderr)


def main() -> None:
    # Importing Prefect and torch makes many objects and no garbage, so collecting often is waste.
    gc.set_threshold(50_000)
    # A shell starts a background job with SIGINT ignored, and that too should stop cleanly.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    warnings.showwarning = _warn
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        status = 1
    # Everything is closed and on disk. A normal exit would wait for a request that hangs, or for
    # Prefect's threads when their server is gone.
    os._exit(status)
