"""A run as its journal tells it. The live search and every reader use this same view."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from dgs_core.config import Settings
from dgs_core.errors import DamagedRunError
from dgs_core.gains import Gain, doubts_about
from dgs_core.methods import is_tuning
from dgs_core.operators import FREE_EDITS
from dgs_core.records import BUILT_IN, Action, Candidate, Evaluation, Program, Reply
from dgs_core.stages import ASK, EVALUATE, GENERATE, TEST, Result, Stage, moment
from dgs_core.store.accounts import Accounts
from dgs_core.store.events import (
    Committed,
    Decided,
    Drawn,
    Ended,
    Opened,
    Reserved,
    Staged,
    Started,
    Tested,
    Unanswered,
)
from dgs_core.store.journal import Entry
from dgs_core.summary import Best, RunSummary, Status

SEED = "seed"
# The operator and the model on record for a heuristic that the task starts from.
START, GIVEN = "start", "task"
# The model on record for a free edit.
EDITED = "free edit"


class History:
    def __init__(self, entries: Iterable[Entry]) -> None:
        remaining = iter(entries)
        first = next(remaining, None)
        if first is None or not isinstance(first.event, Started):
            raise DamagedRunError("The journal does not begin with a run's start.")
        self.started = first.event
        self.start_time = first.time
        self.epochs = list(self.started.epochs)
        self.openings: list[Opened] = []
        self.staged: dict[tuple[int, str, int], Staged] = {}
        self.decided: dict[int, Decided] = {}
        self.committed: dict[int, Committed] = {}
        self.candidates: dict[str, Candidate] = {}
        self.tested: dict[str, dict[str, Evaluation]] = defaultdict(dict)
        self.gains: dict[str, dict[str, Gain]] = defaultdict(dict)
        self.pictures: dict[str, str] = {}
        self.ended: Ended | None = None
        self.exported: str | None = None
        self.accounts = Accounts()
        self.best: Candidate | None = None
        self.curve: list[float | None] = []
        self.valid = 0
        self.evaluations = 0.0
        self.seconds: dict[str, float] = defaultdict(float)
        for entry in remaining:
            self.apply(entry)

    @property
    def run_id(self) -> str:
        return self.started.run_id

    @property
    def settings(self) -> Settings:
        return self.epochs[-1].settings

    @property
    def has_used_an_llm(self) -> bool:
        return any(epoch.settings.llm.model for epoch in self.epochs)

    @property
    def is_trusted(self) -> bool:
        """Whether every program is the task's or the built-in generator's. A tuned file is not."""
        return not self.has_used_an_llm and not self.is_tuning

    @property
    def is_tuning(self) -> bool:
        return is_tuning(self.settings)

    @property
    def own_start(self) -> tuple[int, int]:
        """The moment before which everything is a parent run's."""
        forks = self.started.forks
        return moment(forks[-1].step, forks[-1].stage) if forks else (0, 0)

    def settings_at(self, step: int, stage: str) -> Settings:
        now = moment(step, stage)
        return next(e for e in reversed(self.epochs) if moment(e.step, e.stage) <= now).settings

    def result(self, stage: Stage[Result], step: int, call: int = 0) -> Result | None:
        staged = self.staged.get((step, stage.name, call))
        try:
            return msgspec.json.decode(staged.result, type=stage.result) if staged else None
        except msgspec.DecodeError as error:
            raise DamagedRunError(f"Step {step}'s {stage.name} is unreadable: {error}") from None

    @property
    def seed(self) -> Candidate:
        """The task's own heuristic. It is no sample, but a method may take it for a parent."""
        program = Program(self.started.task.brief.template)
        return Candidate(SEED, -1, Action(SEED), None, program, self.started.seed_evaluation, None)

    def start_at(self, step: int) -> Program | None:
        """The task's starting heuristic that takes the place of this step's sample, if any."""
        starts = self.started.task.brief.starts
        return starts[step] if 0 <= step < len(starts) else None

    def samples_before(self, step: int) -> int:
        earlier = (decided for decided in self.decided.values() if decided.step < step)
        return sum(decided.action.operator not in FREE_EDITS for decided in earlier)

    def candidate(self, name: str) -> Candidate:
        return self.seed if name == SEED else self.candidates[name]

    def reply(self, step: int, call: int = 0) -> Reply:
        if (reply := self.result(GENERATE, step, call)) is None:
            raise DamagedRunError(f"The journal lacks the reply of step {step}.")
        return reply

    def text_of(self, candidate: Candidate) -> str:
        """The candidate's code, or the reply where that held none."""
        if candidate.program:
            return candidate.program.code
        return self.reply(candidate.step, candidate.sample or 0).text

    def maker_of(self, step: int) -> str:
        """The run in which a step was completed: this one, or one that it descends from."""
        maker = self.run_id
        for fork in reversed(self.started.forks):
            if step >= fork.step:
                break
            maker = fork.run_id
        return maker

    def apply(self, entry: Entry) -> None:
        match event := entry.event:
            case Opened():
                self.openings.append(event)
                self.epochs += [event.epoch] if event.epoch else []
                self.accounts.abandon_calls_in_flight()
                self.ended = None
            case Staged():
                self._apply_stage(event)
            case Decided():
                self.decided[event.step] = event
            case Reserved():
                self.accounts.reserve((event.step, event.call), event.ceiling)
            case Unanswered():
                self.accounts.release((event.step, event.call), maybe_billed=event.maybe_billed)
            case Committed():
                self._apply_commit(event)
            case Tested():
                self.tested[event.program][event.test_set] = event.evaluation
                self.gains[event.program] |= {event.test_set: event.gain} if event.gain else {}
                self.seconds[TEST.name] += event.seconds
            case Drawn():
                self.pictures[event.program] = event.picture
            case Ended():
                self.ended = event
                self.exported = event.exported or self.exported

    def _apply_stage(self, event: Staged) -> None:
        self.staged[event.step, event.stage, event.call] = event
        self.seconds[event.stage] += event.seconds
        call = event.step, event.call
        if event.stage in (GENERATE.name, ASK.name) and call in self.accounts.in_flight:
            self.accounts.settle(call, msgspec.json.decode(event.result, type=Reply).usage)
        elif event.stage == EVALUATE.name:
            self.evaluations += msgspec.json.decode(event.result, type=_Share).share

    def _apply_commit(self, event: Committed) -> None:
        self.committed[event.step] = event
        for candidate in event.candidates:
            self.candidates[candidate.id] = candidate
            score, record = candidate.score, self.best.score if self.best else None
            if score is not None and (record is None or score > record):
                self.best, record = candidate, score
            if candidate.sample is None:
                self.curve[-1:] = [record]
            else:
                self.valid += candidate.failure is None
                self.curve.append(record)

    def summarise(self, status: Status, message: str) -> RunSummary:
        settings, accounts, forks = self.settings, self.accounts, self.started.forks
        everyone = self.candidates.values()
        failures = Counter(c.failure.kind for c in everyone if c.failure and c.sample is not None)
        dropped = Counter(c.dropped for c in everyone if c.dropped)
        return RunSummary(
            run_id=self.run_id,
            status=status,
            message=message,
            started=datetime.fromtimestamp(self.start_time, UTC).isoformat("T", "microseconds"),
            task=self.started.task.brief.name,
            method=settings.method,
            generator=" + ".join(self._generators()),
            sandbox=self.openings[-1].sandbox if self.openings else settings.sandbox,
            seed=settings.seed,
            budget=settings.budget,
            samples=len(self.curve),
            valid=self.valid,
            failures=dict(failures.most_common()),
            free_edits=len(everyone) - len(self.curve),
            dropped=dict(dropped.most_common()),
            evaluations=round(self.evaluations, 9),
            llm_calls=accounts.replies,
            unanswered_calls=accounts.unanswered,
            tokens=accounts.tokens,
            tokens_at_most=accounts.at_most.tokens,
            cost_usd=accounts.cost_usd,
            cost_usd_at_most=accounts.at_most.cost_usd,
            seed_score=self.started.seed_evaluation.score,
            seed_test_scores={name: test.score for name, test in self.tested[SEED].items()},
            curve=tuple(self.curve),
            seconds={stage: round(seconds, 3) for stage, seconds in self.seconds.items()},
            best=self._summarise_best(status),
            parent_run_id=forks[-1].run_id if forks else None,
            study=self.started.study,
        )

    def _generators(self) -> Iterable[str]:
        if self.is_tuning:
            return [EDITED]
        model = self.settings.llm.model
        inherited = [
            self.reply(step, call).model
            for step, stage, call in (self.staged if self.started.forks else ())
            if stage == GENERATE.name
            and not self.start_at(step)
            and self.decided[step].action.operator not in FREE_EDITS
            and moment(step, stage) < self.own_start
            and self.settings_at(step, stage).llm.model != model
        ]
        return dict.fromkeys([*inherited, model or BUILT_IN])

    def _summarise_best(self, status: Status) -> Best | None:
        best = self.best
        if best is None or best.score is None or best.program is None:
            return None
        tests = self.tested[best.id]
        return Best(
            id=best.id,
            step=best.step,
            generator=self.reply(best.step, best.sample or 0).model,
            score=best.score,
            idea=best.program.idea,
            test_scores={name: test.score for name, test in tests.items()},
            test_failures={name: test.failure for name, test in tests.items() if test.failure},
            path=None,
            test_gains=dict(self.gains[best.id]),
            warning=self._warning(best, best.score, status),
        )

    def _warning(self, best: Candidate, score: float, status: Status) -> str:
        seed, tests = self.started.seed_evaluation.score, self.tested[best.id]
        if seed is not None and score <= seed:
            return "No program beat the seed heuristic on the training set."
        doubts = doubts_about(self.gains[best.id], [n for n, test in tests.items() if test.failure])
        if self.start_at(best.step) and self.is_tuning:
            doubts.insert(0, "No version beat your file.")
        elif self.start_at(best.step):
            doubts.insert(0, "The winner is one of your starting heuristics: no program beat it.")
        if not tests and status == "finished" and self.settings.test_sets != "none":
            doubts.append("Without a test set, nothing shows that the gain carries over.")
        return " ".join(doubts)


class _Share(msgspec.Struct):
    """The part of an evaluation that the accounts need; skipping the scores is much faster."""

    share: float = 1.0
