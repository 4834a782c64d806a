"""Runs another tool's evaluator on one program, in a copy of its folder.

Such an evaluator loads the program itself, often in a second process, so there is no guard and no
shield here. The kernel's confinement is all that holds.
"""

import mmap
import os
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO, NoReturn

from .answers import DONE
from .program import restart_generators
from .report import FILENAME, Report
from .wire import Job

_SITE = Path("python", "lib", f"python{sys.version_info[0]}.{sys.version_info[1]}", "site-packages")


def unpack(payload: mmap.mmap) -> dict[str, Any]:
    """Write the files into the working folder, and return the request that came with them."""
    modules, files, request = pickle.loads(payload)
    site, folder = _SITE.resolve(), Path("tasks", request["name"]).resolve()
    for root, contents in ((site, modules), (folder, files)):
        for name, content in contents.items():
            path = Path(os.path.normpath(root / name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    lines = [*sys.path, f"import {request['startup']} as startup; startup.start({str(folder)!a})"]
    (site / "sandbox.pth").write_text("\n".join(lines), "utf-8")
    sys.path.append(str(site))
    if os.name == "posix":
        _make_environment(site.parents[2])
    os.environ.update(MPLBACKEND="agg", JOBLIB_MULTIPROCESSING="0", PYTHONDONTWRITEBYTECODE="1")
    return dict(request)


def _make_environment(root: Path) -> None:
    """So that a second Python finds the same packages, whatever variables it is given."""
    real, programs = Path(sys.executable).resolve(), root / "bin"
    (root / "pyvenv.cfg").write_text(
        f"home = {real.parent}\ninclude-system-site-packages = false\n"
    )
    programs.mkdir()
    for name in ("python", "python3"):
        (programs / name).symlink_to(real)
    sys.executable = str(programs / "python")
    os.environ["PATH"] = f"{programs}:/usr/bin:/bin"


def run(
    job: Job, request: dict[str, Any], results: BinaryIO, begin_stage: Callable[[], None]
) -> NoReturn:
    """Write one answer or a failure, and exit."""
    report = Report(job, results)
    folder = Path(report.scratch, "tasks", request["name"])
    program = Path(report.scratch, "candidate_program.py")

    def task_file(frame: FrameType) -> str | None:
        path = Path(os.path.normpath(frame.f_code.co_filename))
        if not path.is_relative_to(folder.parent):
            return None
        return os.path.normpath(Path(request["home"], os.path.relpath(path, folder)))

    # Freed when memory runs out, so that there is room to say so.
    reserve = bytes(4 * 2**20)
    try:
        os.chdir(folder)
        sys.path.insert(0, str(folder))
        restart_generators()
        serve = import_module(request["entry"]).serve
        report.answer(serve(job["code"], request, program, begin_stage, report.fail))
    except BaseException as error:
        del reserve
        report.fail_by(error, task_file, (FILENAME, str(program)))
    report.finish(DONE, None)
