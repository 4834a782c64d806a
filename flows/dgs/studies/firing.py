"""The flow that a schedule's deployment runs, in a process of its own."""

import os
import sys

import msgspec
from msgspec.structs import replace
from prefect import flow
from prefect.runtime import flow_run

from dgs.studies.conduct import Study
from dgs.studies.design import Request
from dgs.studies.schedules import FLOW, REQUEST_VARIABLE
from dgs.studies.summary import StudyProgress
from dgs_core.errors import DgsError
from dgs_core.report.plain import printable


class _Lines(StudyProgress):
    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.note(f"dgs: {text}")


@flow(name=FLOW, persist_result=False, retries=0)
def fire() -> None:
    request = msgspec.json.decode(os.environ[REQUEST_VARIABLE], type=Request)
    # The start of a flow run's id is a timestamp, and its end is random.
    firing, lines = str(flow_run.id)[-12:], _Lines()
    name = f"{str(request.name)[:67]}-{firing}"
    try:
        summary = Study(replace(request, name=name), lines, study_id=name).run()
    except DgsError as error:
        lines.note(f"Study {name} did not finish. {error}")
        raise
    lines.note(f"Study {name} finished. {summary.message}")
