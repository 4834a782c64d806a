"""Another tool's task behind the interface of `Task`: one instance, and no test set."""

import ast
import hashlib
import os
import pickle
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Annotated, Any, NoReturn

import msgspec
from msgspec import Meta, Struct

from dgs_core.errors import InfrastructureError, InputError
from dgs_core.extraction import regions
from dgs_core.extraction.syntax import Rejected
from dgs_core.keys import digest
from dgs_core.records import Failure, HeuristicCall, TaskBrief
from dgs_evaluators.foreign import template as templates
from dgs_evaluators.foreign.folder import Folder
from dgs_evaluators.foreign.inside import calls, entry
from dgs_evaluators.foreign.layout import Layout, Plan
from dgs_evaluators.foreign.modules import TOOLS, Modules, imports_of
from dgs_evaluators.harness import wire
from dgs_evaluators.instance_sets import InstanceSet
from dgs_evaluators.loading import Task
from dgs_evaluators.needs import installed_packages
from dgs_evaluators.requirements import import_names
from dgs_evaluators.sandboxes import Limits, Outcome, Sandbox, Workload, open_sandbox
from dgs_evaluators.starts import line_origins
from dgs_evaluators.task_file import TaskFile
from dgs_evaluators.task_parts import TaskParts

_SECONDS, _MOST_SECONDS, _MEMORY_MB = 300.0, 86_400.0, 2048
_WHILE_LOADING = Limits(wire.SETUP_SECONDS, 8192)
_STARTUP = "dgs_evaluators.foreign.inside.startup"
_NO_FILE = "The sandbox holds a copy of the task's folder, and no other file. Put it in there."
_NO_MODULE = "Install that package, and if no file imports it, list it in requirements.txt."
# By a sign in a failure's message: these are no fault of the seed's.
_FIXES = {
    "No module named": _NO_MODULE,
    "No such file": _NO_FILE,
    "Permission denied": _NO_FILE,
    "Operation not permitted": "The sandbox allows no network, nor much else outside it.",
    "cannot import name": "Of the other tools, dgs offers only the classes that tasks extend.",
    "options.component": "",
}


class Facts(Struct):
    """What only running a task's constructor reveals."""

    template: str = ""
    function_name: str = ""
    description: str = ""
    timeout: Annotated[float, Meta(ge=0)] | None = None
    packages: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    stages: int = 1


class _UnrunFile(TaskFile):
    """The evaluator's file. Its `module` stays empty."""

    def __init__(self, path: Path, sources: dict[str, str]) -> None:
        self.path, self.folder, self.sources = path, path.parent, sources
        self.built_in, self.siblings, self.module = False, {}, ModuleType(path.stem)

    def read_sources(self) -> dict[str, str]:
        return self.sources

    def definition(self, function: object) -> str:
        return str(self.path)

    def held_data(self, function: object) -> str:
        return ""


def _out_of_reach(*_: object) -> NoReturn:
    raise InputError(
        "Another tool's task runs only as a whole, in the sandbox. This needs a task file."
    )


class ForeignTask(Task):
    """Its constructor runs once here, in a sandbox, and again before each program."""

    def __init__(self, layout: Layout, plan: Plan, options: Mapping[str, Any]) -> None:
        self.format, self.source, self._name = layout.format, str(plan.source), layout.folder.name
        folder = Folder(layout.folder, plan.secrets)
        self._modules = modules = Modules(folder, [layout.main.name, *filter(None, [plan.program])])
        self.file = _UnrunFile(layout.main, modules.sources)
        self._request = {
            "entry": entry.__name__,
            "startup": _STARTUP,
            "format": layout.format,
            "name": self._name,
            "home": str(layout.folder),
            "options": dict(options),
            "settings": plan.settings,
        }
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in modules.files.items()}
        self.contents = digest(hashes, repr(self._request))
        self.train = InstanceSet("train", [self._instance(hashes)])
        self._packages = [*installed_packages(modules.imported), *_required(modules.files)]
        facts = self._facts = self._describe()
        if plan.program:
            facts.template = modules.sources[plan.program]
        self.brief = self._brief(plan, facts)
        self.sources, self.starts, self.shared = modules.sources, [], None
        self.template_lines = self._origins(plan.program)
        self.ignored = (*facts.ignored, *folder.withheld)
        self.parts = TaskParts(
            description=self.brief.description,
            seed=_out_of_reach,
            seed_module=self.file.module,
            instances=lambda split: None,
            frame=_out_of_reach,
            score=None,
            options=dict(options),
            timeout=min(facts.timeout or plan.timeout or _SECONDS, _MOST_SECONDS),
            memory_mb=_MEMORY_MB,
        )

    def workload(self, instances: Sequence[Any], frame: object = None) -> Workload:
        return self._workload(entry.SCORE, self._facts.stages)

    def sample_calls(self) -> list[HeuristicCall]:
        """None where the seed is no function, runs in a second process, or is given objects."""
        brief = self.brief
        if not brief.function_name or brief.form == "class":
            return []
        workload = self._workload(entry.RECORD, self._facts.stages, brief.function_name)
        with closing(_own_sandbox(brief.packages)) as sandbox:
            limits = Limits(self.parts.timeout, _WHILE_LOADING.memory_mb)
            answers = sandbox.run(brief.template, workload, limits).answers
        return [HeuristicCall(*call) for answer in answers for call in calls.restored(answer)]

    def advice(self, failure: Failure, outcome: Outcome) -> str | None:
        """A template need not work, so the seed's failure is an error only if it has a cause."""
        for sign, fix in _FIXES.items():
            if sign in failure.message:
                return fix
        if outcome.in_setup:
            return "Correct the task, or its options."
        if failure.kind in ("timeout", "memory") and not templates.is_placeholder(
            self.brief.template
        ):
            return super().advice(failure, outcome)
        is_slip = outcome.slip and outcome.slip[0] in ("name", "module")
        return "Correct the task there." if is_slip else None

    def _read(self, name: str) -> NoReturn:
        raise InputError(f"The task {self._name} makes its own instances. Leave out {name}.")

    def _workload(self, wanted: str, stages: int, function_name: str = "") -> Workload:
        modules = self._modules
        request = self._request | {"wanted": wanted, "function_name": function_name}
        files = modules.files | modules.bytecode
        sizes = map(len, (*files.values(), *_inside().values()))
        folders = {parent for name in files for parent in Path(name).parents}
        early = [name for name, is_at_top in modules.imported.items() if is_at_top]
        offered = {"numpy", "scipy", *self._packages}
        foreign: wire.Foreign = {
            "imports": sorted(name for name in early if name.partition(".")[0] in offered),
            "room": sum(max(size, wire.ENTRY_BYTES) for size in sizes)
            + len(folders) * wire.ENTRY_BYTES,
            "stages": stages,
        }
        payload = pickle.dumps((_inside(), files, request))
        return Workload(digest(self.contents, wanted), payload, 1, function_name, foreign=foreign)

    def _describe(self) -> Facts:
        with closing(_own_sandbox(self._packages)) as sandbox:
            outcome = sandbox.run("", self._workload(entry.DESCRIBE, 0), _WHILE_LOADING)
        if failure := outcome.failure:
            if failure.kind == "illegal_answer" and not outcome.location:  # a refusal, with its fix
                raise InputError(f"{self.file.path}: {failure.message}")
            raise self.setup_error(failure, replace(outcome, in_setup=True))
        try:
            return msgspec.convert(outcome.answers[0], Facts)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.file.path}: {error}. Correct the task.") from None

    def _brief(self, plan: Plan, facts: Facts) -> TaskBrief:
        fields: dict[str, Any] = {
            "description": facts.description,
            "function_name": facts.function_name,
        } | plan.brief
        fields["description"] = fields["description"].encode(errors="replace").decode()
        place = self.file.folder / plan.program if plan.program else self.file.path
        try:
            if plan.program:
                template, most = facts.template, plan.brief["max_characters"]
                fields["function_name"] = regions.sole_function(template)
                if len(template) > most:
                    raise Rejected("too_large", f"It is longer than max_code_length, {most:,}.")
            else:
                template = templates.standing_alone(
                    facts.template, binds_numpy=self.format == "eoh"
                )
                is_class = templates.is_class(template, facts.function_name)
                fields["form"] = "class" if is_class else "function"
        except Rejected as rejected:
            raise InputError(f"{place}: {rejected} Correct that, and try again.") from None
        used = installed_packages(name for name, *_ in imports_of(ast.parse(template)))
        packages = tuple(dict.fromkeys((*self._packages, *used, *facts.packages)))
        return TaskBrief(self._name, template=template, packages=packages, **fields)

    def _instance(self, hashes: Mapping[str, str]) -> object:
        """What a score rests on besides the sources. A log that grows beside them is not that."""
        said = repr((self._request["options"], self._request["settings"]))
        text = " ".join((said, *self._modules.sources.values()))
        words = set(re.findall(r"[\w-]+|\*\.\w+", text))

        def is_named(path: PurePosixPath) -> bool:
            """By itself, by a folder that holds it, or by a pattern."""
            return path.name in text or not words.isdisjoint({*path.parts[:-1], f"*{path.suffix}"})

        data = (name for name in hashes if not name.endswith((".py", ".yaml", ".yml")))
        return said, {name: hashes[name] for name in data if is_named(PurePosixPath(name))}

    def _origins(self, program: str | None) -> dict[int, str]:
        sign = re.compile(rf"(def|class) {re.escape(self.brief.function_name)}\b")
        holders = sorted(self.sources, key=lambda name: not name.endswith("template.py"))
        name = program or next((name for name in holders if sign.search(self.sources[name])), None)
        if name is None:
            return {}
        path = Path(os.path.normpath(self.file.folder / name))
        return line_origins(self.brief.template, path, self.sources[name])


def _own_sandbox(packages: Sequence[str]) -> Sandbox:
    """For the user's own code alone, before a run has chosen one. The local one needs no image."""
    try:
        return open_sandbox("local", packages=packages)
    except InfrastructureError:
        return open_sandbox("auto", packages=packages, trusted=True)


def _required(files: Mapping[str, bytes]) -> list[str]:
    """The packages of requirements.txt that are installed. Any other fails where it is imported."""
    names = []
    for line in files.get("requirements.txt", b"").decode("utf-8-sig", "replace").splitlines():
        with suppress(InputError):
            names += import_names(re.split(r"[\s<>=!~;#\[]", line.strip())[0])
    return [name for name in names if name not in TOOLS]


@cache
def _inside() -> dict[str, bytes]:
    """The modules that run beside the evaluator, under the names that they have here."""
    root = Path(__file__).parents[2]
    shared = [root / f"dgs_evaluators/harness/{name}.py" for name in ("chance", "sampling")]
    paths = [*shared, *sorted(Path(entry.__file__).parent.glob("*.py"))]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
