"""Gives each cell of a grid its run, and says what finishing the missing ones will take."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

from msgspec.structs import replace

from dgs.cluster import task_digest
from dgs.equipment import Equipment, task_of
from dgs.forecast import USUAL_REPLY_TOKENS, auxiliary_calls, dollars, usual_usage
from dgs.studies.design import Design
from dgs.studies.named import NAMED_STUDIES
from dgs.studies.record import (
    CellRecord,
    StudyFolder,
    StudyRecord,
    cost_of,
    stored_runs,
    study_names,
)
from dgs.studies.summary import status_of
from dgs_core.config import Settings
from dgs_core.configure import values_of
from dgs_core.errors import DamagedRunError, InputError
from dgs_core.keys import digest
from dgs_core.methods import PRESETS
from dgs_core.plurals import counted
from dgs_core.records import BUILT_IN
from dgs_core.store.workspace import Workspace
from dgs_core.summary import RunSummary
from dgs_core.text_files import read_text

# A cell keeps its run when these change. Apart from the budget, none of them decides a result.
CARRIED_OVER = (
    "budget",
    "max_cost",
    "max_tokens",
    "sandbox",
    "llm.retries",
    "llm.request_timeout",
    "llm.input_price",
    "llm.output_price",
)
# What these name counts, and not the name: a study's folder may be moved.
_NAMES = ("task", "train", "test", "method")
_GUIDANCE = ("encoder", "surrogate")


@dataclass(frozen=True)
class Cell:
    """`contents` is the digest of its task, and `procedure` that of its method."""

    task: str
    label: str
    contents: str
    procedure: str
    settings: Settings


def cells_of(design: Design) -> list[Cell]:
    """Seed by seed, so that a study cut short has compared every method on every task."""
    tasks: dict[str, tuple[str, str]] = {}
    for source in design.tasks:
        settings = replace(design.methods[0], task=source)
        task = task_of(settings)
        found = task.source, task_digest(task, settings)
        if (first := tasks.setdefault(task.brief.name, found))[1] != found[1]:
            raise InputError(
                f"{first[0]} and {found[0]} are both named {task.brief.name}. Rename one of them."
            )
    methods = dict(zip(design.labels, design.methods, strict=True))
    procedures = {label: method_digest(method.method) for label, method in methods.items()}
    return [
        Cell(name, label, contents, procedures[label], replace(method, task=source, seed=seed))
        for seed, (label, method), (name, (source, contents)) in product(
            design.seeds, methods.items(), tasks.items()
        )
    ]


def method_digest(name: str) -> str:
    """Presets that share a function differ in their settings alone. A user's file counts whole."""
    if name in PRESETS:
        return digest(PRESETS[name].function)
    file, _, function = name.rpartition(":")
    return digest(read_text(Path(file)), function)


def record_of(
    design: Design,
    cells: Sequence[Cell],
    study_id: str,
    earlier: Sequence[str],
    file: str,
    workspace: Workspace,
    lenders: Sequence[str],
) -> StudyRecord:
    records = [_cell_record(cell, study_id, lenders, workspace) for cell in cells]
    current = {cell.run_id for cell in records}
    return StudyRecord(
        study_id=study_id,
        name=design.name,
        file=file,
        generator=design.methods[0].llm.model or BUILT_IN,
        budget=design.methods[0].budget,
        caps=design.caps,
        cells=tuple(records),
        earlier_runs=tuple(stored_runs(workspace, (r for r in earlier if r not in current))),
    )


def named_study_ids(workspace: Workspace) -> list[str]:
    """Those of the paper's studies in a workspace, under whatever names they were run."""
    found = []
    for name in study_names(workspace):
        # Another study's damage is no reason to stop this one.
        with suppress(DamagedRunError):
            record = StudyFolder(workspace, name).read()
            found += [record.study_id] if record and record.file in NAMED_STUDIES else []
    return found


def _cell_record(
    cell: Cell, study_id: str, lenders: Sequence[str], workspace: Workspace
) -> CellRecord:
    """Only a finished run is borrowed, so that each run is written and paid for by one study."""
    place, budget = (cell.task, cell.label, cell.settings.seed), cell.settings.budget
    own = _run_id(study_id, cell, workspace)
    for owner in (study_id, *lenders) if lenders else ():
        with suppress(DamagedRunError):
            run_id = _run_id(owner, cell, workspace)
            if status_of(stored_runs(workspace, [run_id]).get(run_id), budget) == "finished":
                return CellRecord(*place, run_id, is_borrowed=run_id != own)
    return CellRecord(*place, own)


def _run_id(study_id: str, cell: Cell, workspace: Workspace) -> str:
    """A run cannot be shortened, so one configuration may have several, of different budgets."""
    settings = cell.settings
    values = {k: v for k, v in values_of(settings).items() if k not in (*CARRIED_OVER, *_NAMES)}
    if settings.method in PRESETS and not PRESETS[settings.method].is_guided:
        values = {k: v for k, v in values.items() if k.partition(".")[0] not in _GUIDANCE}
    configuration = digest(study_id, cell.contents, cell.procedure, values)
    budgets: dict[str, int] = {}
    for number in count():
        run_id = "c" + digest(configuration, number)[:11]
        if not (run := stored_runs(workspace, [run_id]).get(run_id)):
            break
        if run.budget <= settings.budget:
            budgets[run_id] = run.budget
    return max(budgets, key=budgets.__getitem__, default=run_id)


def forecast(
    record: StudyRecord,
    missing: Mapping[str, Cell],
    runs: Mapping[str, RunSummary],
    equipment: Mapping[str, Equipment],
) -> str:
    """`missing` and `runs` go by run id, and `equipment` by task name."""
    samples = dict.fromkeys(equipment, 0)
    auxiliary = dict.fromkeys(equipment, 0)
    for run_id, cell in missing.items():
        left = record.budget - (runs[run_id].samples if run_id in runs else 0)
        samples[cell.task] += left
        auxiliary[cell.task] += auxiliary_calls(cell.settings.method, left)
    borrowed = sum(cell.is_borrowed for cell in record.cells)
    shared = f" ({borrowed} finished by other studies)" if borrowed else ""
    to_do = (
        f"Study {record.name}: {counted(len(record.cells), 'cell')}{shared}, "
        f"{counted(len(missing), 'run')} to finish, "
        f"with up to {sum(samples.values()):,}"
    )
    if record.generator == BUILT_IN:
        return f"{to_do} samples by the built-in generator, at no cost."
    tokens, costs = 0, []
    for task in samples:
        calls, brief = samples[task] + auxiliary[task], equipment[task].bench.task.brief
        usage = usual_usage(brief, equipment[task].generator)
        tokens += calls * usage.tokens
        costs.append(None if usage.cost_usd is None else calls * usage.cost_usd)
    price = "an unknown price" if None in costs else dollars(sum(filter(None, costs)))
    more = sum(auxiliary.values())
    extra = f", and about {more:,} more for reflections and descriptions" if more else ""
    if any(cell.settings.method not in PRESETS for cell in missing.values()):
        extra += ", besides any that your own method makes"
    return (
        f"{to_do} calls of {record.generator}{extra}. "
        f"At {USUAL_REPLY_TOKENS} tokens a reply, that is roughly {tokens:,} tokens, for {price}. "
        f"{_caps_text(record, runs)}"
    )


def _caps_text(record: StudyRecord, runs: Mapping[str, RunSummary]) -> str:
    caps, said = record.caps, []
    if caps.max_cost is not None:
        if (spent := cost_of(runs.values())) is None:
            raise InputError(
                f"Study {record.name} has made calls at an unknown price, so --max-cost cannot be "
                "kept. Cap it with --max-tokens, or start afresh with another --name."
            )
        said.append(f"The cap is {dollars(caps.max_cost)}, of which {dollars(spent)} is spent.")
    if caps.max_tokens is not None:
        used = sum(run.tokens_at_most for run in runs.values())
        said.append(f"The cap is {caps.max_tokens:,} tokens, of which {used:,} are spent.")
    return " ".join(said) or "No cap is set: --max-cost and --max-tokens set one."
