"""Automated heuristic design. Each command of `dgs` is a function here.

>>> run = dgs.run("tsp", budget=50)
>>> run.best.score, run.best.path
"""

from dgs.api.auditing import lineage, pack, replay, runs, show, surrogate
from dgs.api.completing import completion
from dgs.api.defining import DefinedTask, task
from dgs.api.offline import gp_ucb
from dgs.api.reporting import report
from dgs.api.scoring import FileScore, eval
from dgs.api.searching import rerun, resume, run
from dgs.api.serving import Pages, mirror, stop, ui
from dgs.api.starting import doctor, new
from dgs.api.studying import analyse, schedule, schedules, study, unschedule
from dgs.api.tables import code, load, programs, table
from dgs.api.tuning import Tuned, tune
from dgs.checkup.findings import Check, Checkup
from dgs.errors import Interrupted, RunFailed
from dgs.progress import Progress
from dgs.studies.summary import Schedule, StudyFailed, StudyInterrupted, StudyProgress, StudySummary
from dgs_core.errors import DamagedRunError, DgsError, InfrastructureError, InputError
from dgs_core.offline.result import GpUcbResult
from dgs_core.summary import RunSummary

__all__ = [
    "Check",
    "Checkup",
    "DamagedRunError",
    "DefinedTask",
    "DgsError",
    "FileScore",
    "GpUcbResult",
    "InfrastructureError",
    "InputError",
    "Interrupted",
    "Pages",
    "Progress",
    "RunFailed",
    "RunSummary",
    "Schedule",
    "StudyFailed",
    "StudyInterrupted",
    "StudyProgress",
    "StudySummary",
    "Tuned",
    "analyse",
    "code",
    "completion",
    "doctor",
    "eval",
    "gp_ucb",
    "lineage",
    "load",
    "mirror",
    "new",
    "pack",
    "programs",
    "replay",
    "report",
    "rerun",
    "resume",
    "run",
    "runs",
    "schedule",
    "schedules",
    "show",
    "stop",
    "study",
    "surrogate",
    "table",
    "task",
    "tune",
    "ui",
    "unschedule",
]
