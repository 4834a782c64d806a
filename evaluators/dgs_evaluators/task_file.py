"""Imports a task file with its sibling modules, apart from every other task in the process."""

import ast
import functools
import importlib
import io
import os
import random
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dgs_core.errors import DgsError, InputError
from dgs_evaluators import tasks
from dgs_evaluators.options import add_overrides

MAX_SOURCE_BYTES = 4 * 2**20

MODULE_NAME = "dgs_task"
_BUILT_IN_FOLDER = Path(tasks.__file__).parent
_imports = threading.RLock()


class EndOfTask(BaseException):
    """A task file that is also a script has come to its own call of dgs. The task is all above."""


class _Diversion:
    """Sends standard output to standard error for as long as any thread is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            # Without standard output, descriptor 1 may be any file.
            if self._inside == 1 and sys.stdout is not None:
                sys.stdout.flush()
                original = os.dup(1)  # child processes and C code write to the descriptor
                os.dup2(2, 1)
                self._undo.callback(os.close, original)
                self._undo.callback(os.dup2, original, 1)
                self._undo.callback(sys.stdout.flush)
                self._undo.enter_context(redirect_stdout(sys.stderr))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


_diversion = _Diversion()


class TaskFile:
    """A task's code, freshly executed.

    Attributes:
        siblings: The modules that it imported from its own folder, by name.
        sources: The text of the file and of those modules, by path within the folder.
    """

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path = path
        self.folder = path.parent
        self.built_in = self.folder == _BUILT_IN_FOLDER
        self.siblings: dict[str, ModuleType] = {}
        self.module = ModuleType(MODULE_NAME)
        self.module.__file__ = str(path)
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MB for a task file. "
                "Keep data in files of their own."
            )
        with self.running("importing the task"):
            importlib.invalidate_caches()
            tree = ast.parse(path.read_bytes(), str(path))
            add_overrides(tree, vars(self.module), options)
            with suppress(EndOfTask):
                exec(compile(tree, str(path), "exec", dont_inherit=True), vars(self.module))
        self.sources = self.read_sources()

    def read_sources(self) -> dict[str, str]:
        paths = [Path(m.__file__) for m in self.siblings.values() if m.__file__]
        if self.built_in:
            imports = ast.walk(ast.parse(self.path.read_bytes()))
            names = {node.module or "" for node in imports if isinstance(node, ast.ImportFrom)}
            shared = (name.split(".")[-1] for name in names if name.startswith(tasks.__name__))
            paths = [self.folder / f"{name}.py" for name in shared]
        return {
            path.relative_to(self.folder).as_posix(): decode_source(path.read_bytes())
            for path in [self.path, *sorted(paths)]
            if path == self.path or path.suffix == ".py"
        }

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Keep the task's printing off standard output, which may carry JSON."""
        with ExitStack() if self.built_in else _diversion:
            yield

    @contextmanager
    def running(
        self, doing: str, fix: str = "Correct the task there.", culprit: object = None
    ) -> Iterator[None]:
        """Run the task's code as its folder's own script; its errors become `InputError`.

        Args:
            culprit: The function to name for an error that passes through none of that code.
        """
        with _imports, self.quiet(), self._importable():
            try:
                yield
            except DgsError:
                raise
            except (Exception, SystemExit) as error:
                raise self._blame(error, doing, fix, culprit) from error

    def location(self, error: BaseException, function: object = None) -> str:
        """`file:line` of the innermost frame in the task's own code, or else of `function`."""
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            frames.append((error.filename, error.lineno))
        own = [f"{name}:{line}" for name, line in frames if line and self.holds(Path(name))]
        return own[-1] if own else self.definition(function)

    def definition(self, function: object) -> str:
        """`file:line` of one of the task's functions."""
        code = getattr(function, "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else str(self.path)

    def sizes(self, values: Iterable[object]) -> list[int]:
        """The bytes that each value takes, without the code of its classes."""
        import cloudpickle

        with self.running("measuring its instances"):
            return [len(cloudpickle.dumps(value)) for value in values]

    def held_data(self, function: object) -> str:
        """A digest of what the function reaches in the task's globals, such as a loaded table."""
        from dgs_evaluators.hashing import stable_digest

        if self.built_in:
            return ""
        try:
            return stable_digest(function, {MODULE_NAME, *self.siblings})
        except Exception:  # it holds a lock, a connection or the like, which has no value to hash
            return ""

    def pickle(self, value: object, met: list[object] | None = None) -> bytes:
        """With the task's own code by value, for a sandbox that cannot import it.

        Args:
            met: Gains the objects that travel, other than plain numbers, text and containers.
        """
        import cloudpickle

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, obj: Any) -> Any:
                # After `from random import gauss`, the function must draw from the sandbox's.
                for module, name in ((random, "_inst"), (np.random.mtrand, "_rand")):
                    if obj is getattr(module, name):
                        return getattr, (module, name)
                if met is not None:
                    met.append(obj)
                if type(obj) is functools.cached_property:  # before Python 3.12 it holds a lock
                    return type(obj), (obj.func,), {"attrname": obj.attrname}
                # A cached function would go by name, and its module does not travel.
                if isinstance(obj, functools._lru_cache_wrapper) and obj.__module__ in own:
                    return functools.lru_cache(**obj.cache_parameters()), (obj.__wrapped__,)
                return super().reducer_override(obj)

        own = {MODULE_NAME: self.module, tasks.__name__: tasks, **self.siblings}
        buffer = io.BytesIO()
        doing = "packing its code and instances for the sandbox"
        fix = "Its globals and instances must be picklable: make that object inside a function."
        with self.running(doing, fix), ExitStack() as undo:
            for module in own.values():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            Pickler(buffer).dump(value)
        return buffer.getvalue()

    def holds(self, path: Path) -> bool:
        """Whether this is the task's file, or one that its folder makes importable."""
        if not path.is_relative_to(self.folder):
            return False
        packages = path.relative_to(self.folder).parts[:-1]
        return all(name.isidentifier() for name in packages)  # not so in an environment

    def _loaded_siblings(self) -> dict[str, ModuleType]:
        """Those from this folder, and the user's others that would be imported in their place."""
        beside = {entry.name.partition(".")[0] for entry in self.folder.iterdir()}
        found = {}
        for name, module in sys.modules.copy().items():
            top = name.partition(".")[0]
            if top in beside and top not in ("__main__", "dgs", "dgs_core", "dgs_evaluators"):
                origin = getattr(module, "__file__", None)
                places = [origin] if origin else list(getattr(module, "__path__", ()))
                if any(self.holds(Path(p)) or self._is_namesake(top, Path(p)) for p in places):
                    found[name] = module
        return found

    def _is_namesake(self, top: str, place: Path) -> bool:
        if top in sys.stdlib_module_names or any(p.endswith("-packages") for p in place.parts):
            return False
        return any((self.folder / file).is_file() for file in (f"{top}.py", f"{top}/__init__.py"))

    @contextmanager
    def _importable(self) -> Iterator[None]:
        with ExitStack() as undo:
            sys.modules[MODULE_NAME] = self.module
            undo.callback(sys.modules.pop, MODULE_NAME, None)
            if not self.built_in:
                undo.callback(sys.modules.update, self._unload_siblings())
                undo.callback(lambda: self.siblings.update(self._unload_siblings()))
                sys.modules.update(self.siblings)
                sys.path.insert(0, str(self.folder))
                undo.callback(sys.path.remove, str(self.folder))
                # Cached bytecode litters the folder, and hides an edit made within a second.
                undo.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
                sys.dont_write_bytecode = True
            yield

    def _unload_siblings(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self._loaded_siblings()}

    def _blame(self, error: BaseException, doing: str, fix: str, culprit: object) -> InputError:
        detail = error.msg if isinstance(error, SyntaxError) else str(error)
        if isinstance(error, ModuleNotFoundError):
            fix = "Install that package, or put the module beside the task file."
        elif isinstance(error, FileNotFoundError):
            fix = "For a file beside the task, write Path(__file__).parent / NAME."
        elif isinstance(error, SystemExit):
            fix = "Put the script's own work under `if __name__ == '__main__':`."
        elif self.built_in:
            fix = "Check the task's options and instance files."
        return InputError(
            f"{self.location(error, culprit)}: {type(error).__name__} while {doing}: "
            f"{detail[:500].rstrip('.')}. {fix}"
        )
