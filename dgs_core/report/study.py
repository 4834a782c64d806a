"""A study's report: its analysis, what it spent, and every cell with its winner."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dgs_core.analysis.report import Findings
from dgs_core.audit.lineage import ancestry
from dgs_core.export import format_score, score_rows
from dgs_core.records import BUILT_IN
from dgs_core.report import tallies
from dgs_core.report.analysis import shown_analysis
from dgs_core.report.lineage import Lineage, lineage_of
from dgs_core.report.page import Cell, Table, render
from dgs_core.report.run import pictures_of
from dgs_core.report.words import credit, dollars, duration
from dgs_core.store.blobs import Blobs
from dgs_core.store.history import History
from dgs_core.summary import RunSummary

MOST_LINEAGES = 60
LONGEST_CODE = 20_000


@dataclass
class StudyCell:
    """`run` is None until it has begun, and `code` is its winner's once it has finished."""

    task: str
    method: str
    seed: int
    run_id: str
    status: str
    message: str
    run: RunSummary | None
    code: str = ""

    @property
    def score(self) -> float | None:
        return self.run.best.score if self.run and self.run.best else None


@dataclass
class StudyPage:
    """Takes the finished cells' journals one at a time, since hundreds would not fit in memory.

    Attributes:
        spent: What counts against the study's caps, in words.
    """

    name: str
    generator: str
    budget: int
    spent: str
    cells: Sequence[StudyCell]
    blobs: Blobs
    _lineages: dict[tuple[int, int, int], Lineage] = field(init=False, default_factory=dict)
    _pictures: dict[str, list[tuple[str, str]]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        names = dict.fromkeys(name for cell in self.cells for name in (cell.task, cell.method))
        self._order = {name: place for place, name in enumerate(names)}
        # Chosen on the training set, so that the test scores beside them stay honest.
        finished = [c for c in self.cells if c.status == "finished" and c.score is not None]
        ranked = sorted(finished, key=lambda cell: cell.score or 0)
        self._leaders = {cell.task: cell for cell in ranked}
        by_method = {(cell.task, cell.method): cell for cell in ranked}
        traced = [*self._leaders.values(), *by_method.values()]
        self._traced = [*dict.fromkeys(map(self._place, traced))][:MOST_LINEAGES]

    def add(self, cell: StudyCell, history: History) -> None:
        cell.run = history.ended.summary if history.ended else cell.run
        if history.best is None:
            return
        code = history.text_of(history.best)
        cell.code = code[:LONGEST_CODE] + "\n# Cut short here." * (len(code) > LONGEST_CODE)
        if self._place(cell) not in self._traced:
            return
        title = f"{cell.task}, {cell.method}, seed {cell.seed}"
        programs = ancestry(history, history.best)
        self._lineages[self._place(cell)] = lineage_of(history, self.blobs, programs, title)
        if self._leaders[cell.task] is cell and (pictures := pictures_of(history, self.blobs)):
            self._pictures[title] = pictures

    def render(self, findings: Findings | None) -> str:
        """`findings` is None while no cell has finished."""
        runs = _distinct_runs(self.cells)
        seconds: dict[str, float] = defaultdict(float)
        for stage, taken in (item for run in runs for item in run.seconds.items()):
            seconds[stage] += taken
        return render(
            "study.html",
            study=self,
            credit=credit(self.generator),
            statuses=Counter(cell.status for cell in self.cells),
            inert=findings.grid.inert if findings else {},
            cells=sorted(self.cells, key=self._place),
            analysis=findings and shown_analysis(findings),
            leaders=self._leaders_table(),
            pictures=self._pictures,
            lineages=[self._lineages[place] for place in sorted(self._lineages)],
            methods=self._by_method(),
            failures=_failures(runs),
            stages=tallies.stages(seconds),
            score=format_score,
            score_rows=score_rows,
        )

    def _place(self, cell: StudyCell) -> tuple[int, int, int]:
        return self._order[cell.task], self._order[cell.method], cell.seed

    def _leaders_table(self) -> Table:
        rows: list[list[Cell | str]] = []
        for cell in sorted(self._leaders.values(), key=self._place):
            assert cell.run and cell.run.best, "A leader has a score"
            best, names = cell.run.best, [cell.task, f"{cell.method}, seed {cell.seed}"]
            for name, winner, seed, gain in score_rows(cell.run, best):
                rows.append([*names, name, seed, winner, gain])
                names = ["", ""]
            rows += [[""] * 5 + [Cell(best.warning, "prose bad")]] if best.warning else []
        header = "Task", "Cell", "Set", "Seed heuristic", "Winner", "Gain"
        return Table(header, rows, (3, 4), "Picked by training score. Higher is better.")

    def _by_method(self) -> Table:
        is_paid = self.generator != BUILT_IN
        groups = defaultdict(list)
        for cell in self.cells:
            groups[cell.method].append(cell)
        rows: list[list[Cell | str]] = []
        for method, cells in groups.items():
            runs = _distinct_runs(cells)
            samples, valid = sum(run.samples for run in runs), sum(run.valid for run in runs)
            costs = [run.cost_usd_at_most for run in runs]
            paid = [
                f"{sum(run.llm_calls for run in runs):,}",
                f"{sum(run.tokens_at_most for run in runs):,}",
                dollars(None if None in costs else sum(filter(None, costs))),
            ]
            taken = duration(sum(sum(run.seconds.values()) for run in runs))
            counts = f"{len(runs):,}", f"{samples:,}", f"{samples - valid:,}", taken
            rows.append([method, *counts, *(paid if is_paid else ())])
        header = ["Method", "Runs", "Samples", "Failed", "Time"]
        header += ["Calls", "Tokens, at most", "Cost, at most"] if is_paid else []
        caption = "The present cells' runs, with any that another study paid for."
        return Table(header, rows, range(1, len(header)), caption)


def _distinct_runs(cells: Iterable[StudyCell]) -> list[RunSummary]:
    """Cells with the same configuration share a run."""
    return list({cell.run_id: cell.run for cell in cells if cell.run}.values())


def _failures(runs: Sequence[RunSummary]) -> Table:
    kinds = sum((Counter(run.failures) for run in runs), Counter[str]())
    samples = sum(run.samples for run in runs)
    rows = [tallies.cause(kind, number, samples) for kind, number in kinds.most_common()]
    return Table(("Cause", "Samples"), rows, (1,))
