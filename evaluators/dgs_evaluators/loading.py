"""Loads a built-in task or a user's task file. Both are the same kind of file."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dgs_core.config import TestSets
from dgs_core.errors import InputError, unknown_name
from dgs_core.records import Failure, HeuristicCall, TaskBrief
from dgs_evaluators import tasks
from dgs_evaluators.blame import NO_FILES, NO_MODULE
from dgs_evaluators.foreign import eoh, llm4ad, openevolve
from dgs_evaluators.foreign.layout import FORMATS, Suggestions, recognise
from dgs_evaluators.instance_sets import InstanceSet
from dgs_evaluators.needs import shared_arguments, used_packages
from dgs_evaluators.sandboxes.base import Outcome, Workload
from dgs_evaluators.starts import find_starts
from dgs_evaluators.task_file import TaskFile
from dgs_evaluators.task_parts import find_parts
from dgs_evaluators.tasks.replay import Frame
from dgs_evaluators.template import cut_template
from dgs_evaluators.workloads import pack

__all__ = [
    "BUILT_IN_TASKS",
    "NATIVE",
    "InstanceSet",
    "Suggestions",
    "Task",
    "load_task",
    "suggested_settings",
]

_BUILT_IN_FILES = {
    "tsp": "tsp.py",
    "kp": "knapsack.py",
    "obp": "bin_packing.py",
    "asp": "admissible_set.py",
    "cvrp-aco": "cvrp_aco.py",
}
BUILT_IN_TASKS = tuple(_BUILT_IN_FILES)
MAX_INSTANCES = 100_000
_SAMPLED_INSTANCES, _SAMPLED_CALLS = 3, 48
NATIVE = "dgs"
_READERS = {"llm4ad": llm4ad, "eoh": eoh, "openevolve": openevolve}
# By the kind of failure, or the exception that it names.
_FIXES = {
    "timeout": "Raise --timeout, or use fewer or smaller instances.",
    "memory": "Raise the limit with --set memory_mb=N, or use smaller instances.",
    "ModuleNotFoundError": NO_MODULE,
    "FileNotFoundError": NO_FILES,
    "PermissionError": NO_FILES,
}


def load_task(source: str, *, options: Mapping[str, Any] = {}, train: Sequence[str] = ()) -> "Task":
    """Load a built-in task by name, a task file, a folder with `task.py`, or another tool's task.

    Args:
        options: Overrides of the task's OPTIONS.
        train: Instance files to train on, in place of the task's own train set.

    Raises:
        InputError: The name, the task file, an option or an instance file is wrong.
    """
    if source in _BUILT_IN_FILES:
        path = Path(tasks.__file__).with_name(_BUILT_IN_FILES[source])
        return Task(source, source, path, options, train)
    path = Path(source).expanduser()
    if not path.suffix and len(path.parts) == 1 and not _exists(path):
        raise unknown_name("task", source, BUILT_IN_TASKS)
    if layout := recognise(path):
        from dgs_evaluators.foreign.task import ForeignTask

        if train:
            raise InputError(
                f"The task {layout.folder.name} makes its own instances. Leave out the files."
            )
        return ForeignTask(layout, _READERS[layout.format].plan(layout), options)
    if _exists(path) and path.is_dir():
        if not _exists(path / "task.py"):
            raise InputError(
                f"The task file {path / 'task.py'} does not exist, and the folder holds no task "
                f"for {FORMATS}. Check the path."
            )
        path /= "task.py"
    path = _readable_file(path, "task file").resolve()
    name = path.parent.name if path.name == "task.py" else path.stem
    return Task(name, str(path), path, options, train)


def suggested_settings(source: str) -> Suggestions:
    """What the configuration of another tool's task asks for. Runs none of the task's code."""
    layout = None if source in _BUILT_IN_FILES else recognise(Path(source).expanduser())
    suggestions: Suggestions = _READERS[layout.format].suggest(layout) if layout else Suggestions()
    return suggestions


class Task:
    """A checked task. Make one with `load_task`.

    Attributes:
        source: The built-in name, or the absolute path of the task file.
        sources: The text of the task file, the siblings that it imports and the files in STARTS,
            by path from its folder.
        shared: See `Workload.shared`.
        template_lines: The `file:line` that each line of the template came from.
        format: `dgs`, or the tool that the task was written for: `llm4ad`, `eoh` or `openevolve`.
        ignored: Settings and files of another tool's task that have no effect, besides those that
            `suggested_settings` lists.
        contents: A digest of any further files that the sandbox is given.
    """

    format, contents = NATIVE, ""
    ignored: tuple[str, ...] = ()

    def __init__(
        self,
        name: str,
        source: str,
        path: Path,
        options: Mapping[str, Any],
        train: Sequence[str],
    ) -> None:
        self.source = source
        self.file = file = TaskFile(path, options)
        self._name = name
        self._reload = partial(Task, name, source, path, options, train)
        with file.running("checking the task"):
            self.parts = parts = find_parts(file)
            function_name = parts.seed.__name__
            template, self.template_lines = cut_template(file, parts.seed_module, function_name)
        self.train = self.read_set(train) if train else self._own_train_set()
        self.shared = shared_arguments(parts, template)
        brief = TaskBrief(
            name=name,
            description=parts.description,
            function_name=function_name,
            template=template,
            features=parts.features,
            minimise=parts.minimise,
        )
        self.starts = find_starts(file, parts, brief)
        starts = tuple(start.program for start in self.starts)
        programs = [template, *(start.code for start in starts)]
        used = () if file.built_in else used_packages(file, parts, programs, self.train.instances)
        packages = tuple(dict.fromkeys((*parts.packages, *used)))
        self.brief = replace(brief, packages=packages, starts=starts)
        self.sources = file.read_sources()  # making instances may have imported more siblings
        self.sources |= {start.name: start.text for start in self.starts if start.text}

    def read_set(self, paths: Sequence[str]) -> InstanceSet:
        """The instances of all the files, weighted so that none dominates through its units."""
        instances = [instance for path in paths for instance in self._read(path)]
        return self._scaled_set("+".join(Path(path).stem for path in paths), instances)

    def read_sets(self, paths: Sequence[str]) -> list[InstanceSet]:
        """One set for each file, named after it."""
        sets, taken = [], Counter[str]()
        for path in paths:
            name = stem = Path(path).stem
            while name in taken:
                taken[stem] += 1
                name = f"{stem}-{taken[stem]}"
            taken[name] = 1
            sets.append(self._scaled_set(name, self._read(path)))
        return sets

    def test_sets(self, which: TestSets) -> list[InstanceSet]:
        """The task's own test sets; there may be none."""
        if which == "none":
            return []
        split = self.parts.full_test_split if which == "full" else "test"
        call = f"instances({split!r})"
        with self.file.running(f"calling {call}"):
            answer = self.parts.instances(split)
            named = answer if isinstance(answer, Mapping) else {"test": answer}
            lists = {
                str(name).encode(errors="replace").decode(): self._listed(
                    value, self.parts.instances, call
                )
                for name, value in named.items()
                if value is not None
            }
        return [
            InstanceSet(name, instances, self._measure("weight_in_test", instances))
            for name, instances in lists.items()
            if instances
        ]

    def work(self, instances: InstanceSet) -> list[float]:
        """How long each instance takes, relative to the task's other instances."""
        if declared := self._measure("relative_work", instances.instances):
            return declared()
        # Frames that ask once for each element, and show all that are left, are quadratic.
        return [float(size) ** 2 for size in self.file.sizes(instances.instances)]

    def reloaded(self) -> "Task":
        """A copy to run the seed on. That may change its globals, which travel to the sandbox."""
        return self if self.file.built_in else self._reload()

    def sample_calls(self) -> list[HeuristicCall]:
        """A few dozen calls of the seed, spread over its runs on the smallest train instances."""
        from dgs_evaluators.calls import record_calls

        task = self.reloaded()
        work = task.work(task.train)
        smallest = sorted(range(len(work)), key=work.__getitem__)[:_SAMPLED_INSTANCES]
        most = _SAMPLED_CALLS // len(smallest)
        frame, seed = task.parts.frame, task.parts.seed
        with task.file.running("running the seed heuristic"):
            runs = [record_calls(frame, seed, task.train.instances[i], most) for i in smallest]
        return [call for run in runs for call in run]

    def workload(self, instances: Sequence[Any], frame: Frame | None = None) -> Workload:
        return pack(self.file, self.brief, frame or self.parts.frame, instances, self.shared)

    def advice(self, failure: Failure, outcome: Outcome) -> str | None:
        """What to do when a heuristic of the task's own fails so, or None if that is no error."""
        fixes = (fix for sign, fix in _FIXES.items() if sign in failure.kind + failure.message)
        return next(fixes, "Correct the task, so that its own heuristic gets a score.")

    def setup_error(self, failure: Failure, outcome: Outcome) -> InputError:
        return InputError(
            f"{outcome.location or self.file.path}: the task fails before it comes to any program "
            f"({failure.kind}): {failure.message.rstrip('.')}. {self.advice(failure, outcome)}"
        )

    def _own_train_set(self) -> InstanceSet:
        call = "instances('train')"
        with self.file.running(f"calling {call}"):
            instances = self._listed(self.parts.instances("train"), self.parts.instances, call)
        if not instances:
            raise self._fault(self.parts.instances, f"{call} is empty. Return at least one.")
        return InstanceSet("train", instances)

    def _read(self, name: str) -> list[Any]:
        read = getattr(self.file.module, "read", None)
        if not callable(read):
            fix = "Leave them out." if self.file.built_in else "Add `def read(path)` to the task."
            raise InputError(f"The task {self._name} reads no instance files. {fix}")
        path = _readable_file(Path(name).expanduser(), "instance file")
        with self.file.running(f"reading {path}", "Correct that file, or the task's read()."):
            instances = self._listed(read(path), read, "read(path)")
        if not instances:
            raise InputError(f"{path} holds no instances. Give a file that does.")
        return instances

    def _scaled_set(self, name: str, instances: list[Any]) -> InstanceSet:
        scales = self._measure("scale", instances)
        if scales is None:
            return InstanceSet(name, instances)
        return InstanceSet(name, instances, lambda: [1 / scale for scale in scales()])

    def _measure(self, name: str, instances: Sequence[Any]) -> Callable[[], list[float]] | None:
        """Applies the task's optional function of that name to each instance, when called."""
        function = getattr(self.file.module, name, None)
        if not callable(function):
            return None

        def measure() -> list[float]:
            with self.file.running(f"calling {name}(instance)"):
                values = [function(deepcopy(instance)) for instance in instances]
            for value in values:
                if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                    fault = f"{name} returned {value!r:.60}. Return a finite number above zero."
                    raise self._fault(function, fault)
            return [float(value) for value in values]

        return measure

    def _listed(self, answer: Any, function: Any, call: str) -> list[Any]:
        if not isinstance(answer, Iterable) or isinstance(answer, str | bytes | Mapping | set):
            fault = f"{call} returned a {type(answer).__name__}. Return a list of instances."
            raise self._fault(function, fault)
        instances = list(islice(answer, MAX_INSTANCES + 1))
        if len(instances) > MAX_INSTANCES:
            fault = f"{call} gives more than {MAX_INSTANCES:,} instances. Return fewer."
            raise self._fault(function, fault)
        return instances

    def _fault(self, function: Any, message: str) -> InputError:
        return InputError(f"{self.file.definition(function)}: {message}")


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a name that is too long, or a folder that may not be entered
        return False


def _readable_file(path: Path, what: str) -> Path:
    if not _exists(path):
        raise InputError(f"The {what} {path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"The {what} {path} is not a plain file. Name the file itself.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"The {what} {path} cannot be read: {error.strerror}.") from error
    return path
