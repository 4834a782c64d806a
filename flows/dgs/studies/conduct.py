"""One pass over a study: check everything, say what it takes, and finish what is missing."""

import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

from msgspec.structs import replace

from dgs.cluster import Cluster, Reference, open_cluster, task_digest
from dgs.environment import prepare_environment
from dgs.equipment import Equipment
from dgs.studies.analysis import analyse_study
from dgs.studies.design import Design, Request, read_design
from dgs.studies.dispatch import Crew, Dispatcher, ThisProcess, Workers
from dgs.studies.named import NAMED_STUDIES
from dgs.studies.plan import Cell, cells_of, forecast, named_study_ids, record_of
from dgs.studies.record import StudyFolder, StudyRecord, stored_runs, summarise
from dgs.studies.summary import (
    StudyFailed,
    StudyInterrupted,
    StudyProgress,
    StudySummary,
    status_of,
)
from dgs.studies.workshop import Order, Workshop
from dgs_core.errors import DgsError, InfrastructureError, InputError
from dgs_core.secrets import redact_url
from dgs_core.store.workspace import Workspace

_GRACE_SECONDS = 10


class Study:
    """Making one reads the file and the tasks. `study_id` is for a study that has none yet."""

    def __init__(
        self, request: Request, progress: StudyProgress, study_id: str | None = None
    ) -> None:
        prepare_environment()
        progress.phase("Checking the study")
        self._request, self._progress = request, progress
        self._workspace = Workspace(request.workspace)
        self.design = read_design(request)
        with _placed(request.file):
            self._cells = cells_of(self.design)
        if request.dask:
            _keep_secrets_off_the_wire(self.design)
        self._folder = StudyFolder(self._workspace, self.design.name)
        # Run ids must differ between workspaces, since a team's MLflow holds those of many.
        self._new_id = study_id or f"{self.design.name}-{secrets.token_hex(4)}"
        # A schedule's firing brings its own id, and is meant to be fresh.
        self._borrows = request.file in NAMED_STUDIES and study_id is None

    def rehearse(self) -> str:
        """Make every check that a first pass would, and return its forecast."""
        with ExitStack() as stack:
            record = self._record(None)
            return self._prepare(stack, record, self._missing(record))[3]

    def run(self) -> StudySummary:
        with self._folder.locked(), ExitStack() as stack:
            earlier = self._folder.read()
            record = self._record(earlier)
            missing = self._missing(record)
            dispatcher = Dispatcher(self._workspace, record, self._progress)
            if missing:
                workshop, references, cluster, expected = self._prepare(stack, record, missing)
                self._progress.note(expected)
                here = ThisProcess(workshop, self._progress, self.design.base_url)
                crew: Crew = Workers(cluster) if cluster else here
            self._folder.write(record)

            def dispatch(pages: str | None) -> None:
                orders = self._orders(record, missing, references, pages)
                dispatcher.run(orders, crew)

            try:
                if missing and self._request.engine == "inline":
                    dispatch(None)
                elif missing:
                    self._tracked(record, dispatcher, dispatch)
            except KeyboardInterrupt:
                stack.close()
                self._wait_for_workers(missing)
                raise StudyInterrupted(self._summary(record, dispatcher, "Interrupted.")) from None
            except InfrastructureError as error:
                raise StudyFailed(self._summary(record, dispatcher, str(error))) from error
            summary = self._summary(record, dispatcher, dispatcher.ending)
        if summary.status != "finished":
            raise StudyFailed(summary)
        return self._analysed(record, summary)

    def _analysed(self, record: StudyRecord, summary: StudySummary) -> StudySummary:
        self._progress.phase("Writing the tables and figures")
        try:
            found = analyse_study(self._workspace, record)
        except DgsError as error:
            self._progress.warn(f"The study has no analysis. {error}")
            return summary
        except KeyboardInterrupt:
            raise StudyInterrupted(summary) from None
        report = str(found.report) if found.report else None
        return replace(summary, analysis=str(found.folder), report=report)

    def _wait_for_workers(self, run_ids: Iterable[str]) -> None:
        """They stop once the cluster is left, but first let paid replies arrive."""
        deadline = time.monotonic() + _GRACE_SECONDS
        for folder in map(self._workspace.run_folder, run_ids):
            while folder.journal.exists() and folder.is_locked() and time.monotonic() < deadline:
                time.sleep(0.1)

    def _summary(self, record: StudyRecord, dispatcher: Dispatcher, ending: str) -> StudySummary:
        return summarise(self._workspace, record, ending, dispatcher.faults)

    def _record(self, earlier: StudyRecord | None) -> StudyRecord:
        study_id, run_ids = (earlier.study_id, earlier.run_ids) if earlier else (self._new_id, [])
        lenders = named_study_ids(self._workspace) if self._borrows else []
        record = record_of(
            self.design,
            self._cells,
            study_id,
            run_ids,
            self._request.file,
            self._workspace,
            lenders,
        )
        return replace(record, flow_run_id=earlier and earlier.flow_run_id)

    def _missing(self, record: StudyRecord) -> dict[str, Cell]:
        """By run id. Of cells with the same configuration, the first stands for them all."""
        runs = stored_runs(self._workspace, record.run_ids)
        for run in runs.values():
            if run.status == "running":
                raise DgsError(
                    f"The study's run {run.run_id} is running in another process. "
                    "Wait for it, or stop it."
                )
        missing: dict[str, Cell] = {}
        for stored, cell in zip(record.cells, self._cells, strict=True):
            status = status_of(runs.get(stored.run_id), record.budget)
            if status != "finished" and not stored.is_borrowed:
                missing.setdefault(stored.run_id, cell)
        return missing

    def _prepare(
        self, stack: ExitStack, record: StudyRecord, missing: Mapping[str, Cell]
    ) -> tuple[Workshop, dict[str, Reference], Cluster | None, str]:
        """Try each task's sandbox, seed heuristic and generator, and then the cluster."""
        workshop, caps = stack.enter_context(closing(Workshop())), self.design.caps
        equipment: dict[str, Equipment] = {}
        references = {}
        for name, cell in {cell.task: cell for cell in missing.values()}.items():
            self._progress.phase(f"Checking {name} and its sandbox")
            settings = replace(cell.settings, max_cost=caps.max_cost, max_tokens=caps.max_tokens)
            with _placed(self._request.file):
                task, url = workshop.task(settings), self.design.base_url
                trusted = settings.llm.model is None
                with workshop.equip(task, settings, url, settings.sandbox, trusted=trusted) as made:
                    equipment[name] = made
                reference = Reference.of(cell.contents, made, for_workers=bool(self._request.dask))
                reference.check_task(task_digest(task, settings))
            references[name] = reference
        expected = forecast(
            record, missing, stored_runs(self._workspace, record.run_ids), equipment
        )
        if self._request.dask is None:
            return workshop, references, None, expected
        workshop.close()
        return workshop, references, stack.enter_context(open_cluster(self._request.dask)), expected

    def _orders(
        self,
        record: StudyRecord,
        missing: Mapping[str, Cell],
        references: Mapping[str, Reference],
        pages: str | None,
    ) -> Iterator[Order]:
        for run_id, cell in missing.items():
            label = f"{cell.task}, {cell.label}, seed {cell.settings.seed}"
            yield Order(
                str(self._workspace.path),
                record.name,
                record.study_id,
                run_id,
                label,
                cell.settings,
                references[cell.task],
                cell.procedure,
                pages,
            )

    def _tracked(
        self, record: StudyRecord, dispatcher: Dispatcher, dispatch: Callable[[str], None]
    ) -> None:
        from dgs.servers.prefect_server import connected

        workspace, progress = self._workspace, self._progress
        progress.phase("Starting Prefect")
        with connected(workspace) as pages:
            from dgs.prefect_flows import in_flow, mark_if_killed
            from dgs.tracking import mirrored

            def work(flow_run_id: str) -> None:
                mark_if_killed(record.flow_run_id)
                self._folder.write(replace(record, flow_run_id=flow_run_id))
                dispatch(pages)
                if dispatcher.faults or dispatcher.ending:
                    raise StudyFailed(self._summary(record, dispatcher, dispatcher.ending))

            # Raised inside the flow only so that Prefect shows it as failed.
            with mirrored(workspace, record.run_ids, progress), suppress(StudyFailed):
                in_flow("dgs-study", record.name, work, workspace, progress)


@contextmanager
def _placed(file: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _keep_secrets_off_the_wire(design: Design) -> None:
    url = design.base_url
    if url and redact_url(url) != url and url != os.environ.get("OPENAI_BASE_URL"):
        raise InputError(
            f"The endpoint {redact_url(url)} holds a secret, which is never sent to a cluster. "
            "Put the address in OPENAI_BASE_URL instead, here and on every worker."
        )
