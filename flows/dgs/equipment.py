"""Gathers and checks everything that a run needs, before it spends or starts a server."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice

from msgspec.structs import replace

from dgs.task_config import key_in_task_config
from dgs_core.audit.stored import StoredRun
from dgs_core.config import SandboxChoice, Settings
from dgs_core.encoders import AUTO, BEHAVIOUR, make_encoder
from dgs_core.errors import InputError
from dgs_core.generators.mixture import Mixture, model_weights
from dgs_core.methods import is_tuning, makes_edits, probes_behaviour, uses_encoder
from dgs_core.protocols import Encoder, Generator
from dgs_core.records import Evaluation
from dgs_core.secrets import MASK, redact_url
from dgs_core.store.blobs import Blobs, blob_name
from dgs_core.store.events import TaskRecord
from dgs_core.store.workspace import StrPath
from dgs_evaluators.effort import seed_calls
from dgs_evaluators.loading import BUILT_IN_TASKS, InstanceSet, Task, load_task
from dgs_evaluators.sandboxes import open_sandbox
from dgs_evaluators.sandboxes.base import Sandbox
from dgs_evaluators.scoring import TaskEvaluator

_ENOUGH_TO_RACE_ON = 8


@dataclass(frozen=True)
class Bench:
    """A task and the sandbox that scores its programs."""

    task: Task
    sandbox: Sandbox

    def evaluator(self, settings: Settings, instances: InstanceSet | None = None) -> TaskEvaluator:
        return TaskEvaluator(
            self.task,
            instances or self.task.train,
            self.sandbox,
            timeout=settings.timeout,
            memory_mb=settings.memory_mb,
        )

    def encoder(self, settings: Settings) -> Encoder:
        """For a replay, which has neither an evaluator nor the seed's calls at hand."""
        evaluator = self.evaluator(settings)
        return self.behaviour_encoder(evaluator, self.calls(evaluator))

    def calls(self, evaluator: TaskEvaluator) -> list[int]:
        """The seed's, on each training instance."""
        return seed_calls(self.task, self.sandbox, evaluator.limits)

    def behaviour_encoder(self, evaluator: TaskEvaluator, calls: Sequence[int]) -> Encoder:
        """N-grams stand in where a probe would say little or cost much."""
        from dgs_evaluators.behaviour_encoder import behaviour_encoder

        made = behaviour_encoder(self.task, evaluator, self.sandbox, sum(calls))
        return made or make_encoder(BEHAVIOUR)


@dataclass(frozen=True)
class Equipment:
    bench: Bench
    evaluator: TaskEvaluator
    seed_evaluation: Evaluation
    generator: Generator
    encoder: Encoder
    test_files: list[InstanceSet]
    # The seed's on each training instance, where parts of an evaluation have to be priced.
    calls: Sequence[int] = ()
    # A score that depends on the other instances cannot be put together from parts.
    can_split: bool = True

    def task_record(self, blobs: Blobs) -> TaskRecord:
        task = self.bench.task
        sources = {name: blobs.put(text.encode()) for name, text in task.sources.items()}
        whole = sum(self.calls)
        return TaskRecord(
            task.brief,
            sources,
            _instance_digests(task, self.test_files),
            self.evaluator.weights,
            tuple(count / whole for count in self.calls) if self.can_split else (),
            getattr(self.encoder, "share", 0.0),
        )


def task_of(settings: Settings) -> Task:
    return load_task(settings.task, options=settings.options, train=settings.train)


def settled(settings: Settings, task: Task) -> Settings:
    """The settings as they are stored. A probe pays only where there is too little to race on."""
    auto = BEHAVIOUR if len(task.train) < _ENOUGH_TO_RACE_ON else "ngrams"
    encoder = auto if settings.encoder == AUTO else settings.encoder
    return replace(settings, task=task.source, encoder=encoder)


@contextmanager
def open_bench(task: Task, sandbox: SandboxChoice, *, trusted: bool) -> Iterator[Bench]:
    with closing(open_sandbox(sandbox, packages=task.brief.packages, trusted=trusted)) as opened:
        yield Bench(task, opened)


@contextmanager
def equip(
    task: Task, settings: Settings, base_url: str | None, sandbox: SandboxChoice, *, trusted: bool
) -> Iterator[Equipment]:
    """`trusted` says that no program of this run was, or will be, written by an LLM."""
    test_files = task.read_sets(settings.test) if settings.test else []
    encoder = make_encoder(settings.encoder)
    endpoint = endpoint_generator(settings, base_url) if settings.llm.model else None
    with open_bench(task, sandbox, trusted=trusted) as bench:
        evaluator = bench.evaluator(settings)
        seed_evaluation = evaluator.check_seed()
        evaluator.check_starts()
        generator = endpoint or _built_in(task)
        if not is_tuning(settings):
            generator.check()
        is_behavioural = probes_behaviour(settings)
        calls = bench.calls(evaluator) if is_behavioural or makes_edits(settings) else []
        encoder = bench.behaviour_encoder(evaluator, calls) if is_behavioural else encoder
        if endpoint and uses_encoder(settings) and not encoder.is_at_hand:
            # A download may fail, and that should show before anything is bought.
            encoder.load()
        can_split = not makes_edits(settings) or evaluator.keeps_instances_apart(seed_evaluation)
        yield Equipment(
            bench, evaluator, seed_evaluation, generator, encoder, test_files, calls, can_split
        )


@contextmanager
def bench_for_replay(
    run: StoredRun,
    task_file: StrPath | None,
    train: Sequence[StrPath] | None,
    sandbox: SandboxChoice | None,
) -> Iterator[Bench]:
    """A task file runs outside the sandbox, so only the user may name one for a packed run."""
    settings, is_own = run.history.settings, run.folder is not None
    if not is_own and task_file is None and settings.task not in BUILT_IN_TASKS:
        raise InputError(
            "A packed run's own task file is never executed. Name your copy of it with --task."
        )
    if not is_own and settings.train and not train:
        raise InputError("This run was trained on instance files. Name your copies with --train.")
    task = load_task(
        os.fspath(task_file or settings.task),
        options=settings.options,
        train=[os.fspath(path) for path in train or settings.train],
    )
    check_unchanged(run.history.started.task, task, run.blobs)
    choice = sandbox or (settings.sandbox if is_own else "auto")
    with open_bench(task, choice, trusted=is_own and run.history.is_trusted) as bench:
        yield bench


def _built_in(task: Task) -> Generator:
    from dgs_core.generators.builtin import BuiltInGenerator

    return BuiltInGenerator(task.brief, task.sample_calls())


def endpoint_generator(settings: Settings, base_url: str | None) -> Generator:
    from dgs_core.generators.endpoint import EndpointGenerator

    capped = settings.max_tokens is not None or settings.max_cost is not None
    url = _real_url(settings.llm.base_url, base_url)
    key = key_in_task_config(settings) if settings.task else None
    weighted: dict[Generator, float] = {}
    for model, weight in model_weights(settings.llm.model or "").items():
        generator = EndpointGenerator(
            replace(settings.llm, model=model), base_url=url, capped=capped, key=key
        )
        if settings.max_cost is not None and not generator.price_known:
            raise InputError(
                f"--max-cost needs the price of {model}, which is unknown. Give it in "
                "dollars per million tokens: --set llm.input_price=X --set llm.output_price=Y."
            )
        weighted[generator] = weight
    return Mixture(weighted)


def _real_url(stored: str | None, given: str | None) -> str | None:
    """A run stores its endpoint without the secret parts, so those must be given again."""
    if url := given or os.environ.get("OPENAI_BASE_URL"):
        if redact_url(url) != stored:
            # The key in the environment presumably belongs with the address there.
            raise InputError(
                f"OPENAI_BASE_URL is {redact_url(url)}, but this run's endpoint is "
                f"{stored or 'OpenAI'}. Unset it, or say which to use with --base-url."
            )
        return url
    if stored and MASK in stored:
        raise InputError(
            f"The endpoint {stored} holds a secret, which was not stored. "
            "Give the whole address again with --base-url."
        )
    return stored


def _instance_digests(task: Task, test_files: list[InstanceSet]) -> dict[str, str]:
    return {"training set": task.train.digest} | {
        f"test file {s.name}": s.digest for s in test_files
    }


def check_unchanged(recorded: TaskRecord, task: Task, blobs: Blobs) -> None:
    """Scores from two versions of a task cannot be compared, so a run never mixes them."""
    # A built-in task's text changes with dgs's version. `check_same_results` guards its meaning.
    sources = {} if task.source in BUILT_IN_TASKS else task.sources | recorded.sources
    for name in sources:
        now = task.sources.get(name, "")
        if recorded.sources.get(name) != blob_name(now.encode()):
            before = blobs.get(recorded.sources[name]).decode() if name in recorded.sources else ""
            lines = unified_diff(before.splitlines(), now.splitlines(), n=0, lineterm="")
            change = "\n".join(islice(lines, 2, 14))
            raise _changed(f"{name} has changed since the run began:\n{change}\n")
    if recorded.instances["training set"] != task.train.digest:
        raise _changed("The training instances have changed since the run began. ")


def check_same_results(recorded: TaskRecord, seed: Evaluation, equipment: Equipment) -> None:
    now = equipment.seed_evaluation
    if now.instance_scores != seed.instance_scores:
        raise _changed(f"The seed heuristic scored {seed.score} before, and {now.score} now. ")
    for name, digest in _instance_digests(equipment.bench.task, equipment.test_files).items():
        if recorded.instances.get(name, digest) != digest:
            raise _changed(f"The {name} has changed since the run began. ")


def _changed(what: str) -> InputError:
    return InputError(f"{what}Undo the change, or start a new run.")
