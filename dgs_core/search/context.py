"""What a method sees of the run, and what it gives back."""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from dgs_core.config import Settings
from dgs_core.errors import DgsError
from dgs_core.keys import derive_seed
from dgs_core.protocols import Encoder, Trial
from dgs_core.records import BUILT_IN, Action, Evaluation, Program, Reply, Request
from dgs_core.search.archive import Archive
from dgs_core.search.recorder import Job, Recorder
from dgs_core.search.threads import Halt, in_background
from dgs_core.stages import ASK, ENCODE, GENERATE, SCORE_ACTIONS, moment
from dgs_core.store.accounts import Call
from dgs_core.store.blobs import Blobs
from dgs_core.store.events import Committed, Decided

T = TypeVar("T")

# A search stops when it has taken this many samples and not one is valid.
PATIENCE = 10


class NoValidProgram(DgsError):
    pass


class Services(Protocol):
    """The outside world: live, or as far as a replay may touch it."""

    @property
    def blobs(self) -> Blobs: ...

    def encoder(self, name: str) -> Encoder: ...

    def order(self, call: Call, request: Request) -> Job[Reply]:
        """Reserve a call of the generator, or raise `CapReached`. Called in the steps' order."""

    def evaluation(self, settings: Settings, code: str, trial: Trial | None) -> Job[Evaluation]: ...


@dataclass(frozen=True)
class Proposal:
    """One step's sample, or its free edit.

    Attributes:
        prompt: For an LLM, in place of the operator's own. The built-in generator needs none.
        edit: The child, for an operator among `FREE_EDITS`.
        trial: In place of a whole evaluation. With one, code that the archive holds is not run.
    """

    action: Action
    prompt: str | None = None
    temperature_offset: float = 0.0
    edit: Program | None = None
    trial: Trial | None = None


@dataclass(frozen=True)
class InFlight:
    decided: Decided
    outcome: Callable[[], Committed]


class Context:
    """A method's decisions must follow from this alone: never from the clock or a global.

    Attributes:
        step: The step that is being decided, from 0.
        samples: How many of the earlier steps took a sample.
        window: The earlier steps whose candidates the archive does not hold yet.
    """

    def __init__(self, recorder: Recorder, services: Services, halt: Halt) -> None:
        self.recorder = recorder
        self.services = services
        self.halt = halt
        self.task = recorder.history.started.task
        self.archive = Archive(recorder.history.seed)
        self.step = self.samples = 0
        self.window: deque[InFlight] = deque()
        self._steps_on_record = len(recorder.history.committed)
        self._own_samples = self._new_samples = 0
        self._has_made_one_valid = False
        self._questions: Counter[int] = Counter()
        self._running: set[Future[Any]] = set()

    @property
    def settings(self) -> Settings:
        return self.recorder.history.settings_at(self.step, SCORE_ACTIONS.name)

    @property
    def pending(self) -> list[Action]:
        return [earlier.decided.action for earlier in self.window]

    def seed(self, purpose: str) -> int:
        return derive_seed(self.settings.seed, self.step, purpose)

    def random(self, purpose: str) -> random.Random:
        return random.Random(self.seed(purpose))

    def barrier(self) -> None:
        """Wait until the archive holds every earlier step's candidates."""
        while self.window:
            self.commit_oldest()

    def ask(self, prompts: Sequence[str]) -> list[str]:
        """Auxiliary calls: under the token and cost caps, but outside the budget of samples.

        The built-in generator reads no prompts, so with it every answer is empty.
        """
        answers: list[Callable[[], Reply]] = []
        for index, prompt in enumerate(prompts):
            if index >= self.settings.concurrency:
                answers[index - self.settings.concurrency]()
            answers.append(self._put_question(prompt))
        return [answer().text for answer in answers]

    def commit_oldest(self) -> None:
        oldest, history = self.window.popleft(), self.recorder.history
        step = oldest.decided.step
        for candidate in self.recorder.keep(history.committed.get(step), oldest.outcome).candidates:
            self.archive.add(candidate)
            # What a fork inherits, or the task supplies, says nothing of the generator in use.
            is_own = moment(step, GENERATE.name) >= history.own_start and not history.start_at(step)
            if is_own and candidate.sample is not None:
                self._own_samples += 1
                self._new_samples += step >= self._steps_on_record
                self._has_made_one_valid |= not candidate.failure and candidate.dropped != "repeat"
        if self._new_samples >= PATIENCE and not self._has_made_one_valid:
            raise NoValidProgram(f"The first {self._own_samples} samples all failed.")

    def begin(self, work: Callable[[], T]) -> Callable[[], T]:
        """Start work in the background. Returns the function that waits for its result."""
        future = in_background(work, self.halt)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future.result

    def wait_for_background(self) -> None:
        wait(list(self._running))

    def _put_question(self, prompt: str) -> Callable[[], Reply]:
        # Call 0 is the step's sample.
        self._questions[self.step] += 1
        step, call = self.step, self._questions[self.step]
        if (recorded := self.recorder.history.result(ASK, step, call)) is not None:
            return lambda: recorded
        llm = self.recorder.history.settings_at(step, ENCODE.name).llm
        if llm.model is None:
            return lambda: Reply("", BUILT_IN)
        request = Request(prompt, ASK.name, (), self.seed(f"ask {call}"), llm.temperature)
        order = self.services.order((step, call), request)
        return self.begin(partial(self.recorder.stage, ASK, step, lambda: order, call))


# Asked for one proposal a step. It is never stored: a resumed run feeds a new one the same results.
Method = Callable[[Context], Iterator[Proposal]]
