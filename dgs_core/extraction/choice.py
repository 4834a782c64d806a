"""Which of a reply's definitions is the answer."""

import ast
import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from dgs_core.extraction.layout import dedent, indent
from dgs_core.extraction.syntax import Module, Rejected, Statement, parse_module
from dgs_core.records import TaskBrief

_DEF = re.compile(r"^[ \t]*+def ", re.M)


@dataclass(frozen=True)
class Choice:
    """The statement that defines the heuristic, and the name that it gives it."""

    module: Module
    statement: Statement
    name: str


@lru_cache(maxsize=64)
def shown_module(code: str) -> Module:
    """A program from the prompt: the template or a parent."""
    try:
        return parse_module(code)
    except Rejected:
        return Module([])


def version(name: str, function_name: str) -> int | None:
    """N for `function_name_vN`, -1 for the name itself, None for any other."""
    if name == function_name:
        return -1
    number = name.removeprefix(f"{function_name}_v")
    return int(number) if number != name and re.fullmatch("[0-9]{1,9}", number) else None


class Chooser:
    """Reads a reply's blocks and picks the definition of the task's function.

    Attributes:
        modules: The blocks that parse, in order.
        error: Why the last block that holds a function does not parse.
    """

    def __init__(self, blocks: Sequence[str], brief: TaskBrief, shown: Sequence[Module]) -> None:
        self._name, self._shown = brief.function_name, shown
        self._wants_class = brief.form == "class"
        self._header, self._arity = _signature(brief.template, brief.function_name)
        self._bodies: list[Module] = []
        self.modules: list[Module] = []
        self.error: Rejected | None = None
        self._has_broken_function = False
        for block in blocks:
            try:
                self._read(block)
            except Rejected as error:
                is_function = error.failure.kind == "too_large" or bool(_DEF.search(block))
                if is_function or ("return" in block and not self._has_broken_function):
                    self.error, self._has_broken_function = error, is_function

    def _read(self, text: str) -> None:
        try:
            module = parse_module(dedent(text))
        except Rejected:
            if _DEF.search(text) or "return" not in text:
                raise
            # A body whose first lines lost their indentation, or never had any, as imports.
            head, *rest = re.split(r"(?m)^(?=[ \t])", text, maxsplit=1)
            tail = "".join(rest)
            margin = "" if head.rstrip().endswith(":") else tail.removesuffix(tail.lstrip(" \t"))
            self._read_body(indent(head, margin or "    ") + tail)
            return
        if self._named(module) or not any(statement.returns for statement in module.statements):
            self.modules.append(module)
        else:
            self._read_body(indent(text) if dedent(text) == text else text)

    def _read_body(self, body: str) -> None:
        self._bodies.append(parse_module(self._header + body.strip("\n")))

    def choose(self, *, complete: bool) -> Choice | None:
        """A new definition; failing that, in a complete reply with no broken code, an echo."""
        if self._wants_class:
            return None if self._has_broken_function else self._class()
        named = [choice for module in self.modules for choice in self._named(module)]
        bodies = [Choice(body, body.statements[0], self._name) for body in self._bodies]
        others = [choice for module in self.modules for choice in _functions(module)]
        others = [choice for choice in others if version(choice.name, self._name) is None]
        if len(named) == 1 and not (bodies or others or self.error) and complete:
            return named[0]
        if new := [choice for choice in named if not self._is_echo(choice)]:
            return self._latest(new)
        if self._has_broken_function:  # what is left may be only its helpers
            return None
        # A fragment quoted from an echoed function is not a new body.
        quoted = "".join("".join(choice.statement.text.split()) for choice in named)
        if bodies and "".join(bodies[-1].statement.text[len(self._header) :].split()) not in quoted:
            return bodies[-1]
        if found := self._sole_compatible([c for c in others if not self._is_echo(c)], named):
            return found
        if named:
            return self._latest(named) if complete and not self.error else None
        return self._assigned() or self._sole_compatible(others, named)

    def _class(self) -> Choice | None:
        """The last class with the task's name, or else the only one that no other uses."""
        classes = [
            Choice(module, statement, statement.node.name)
            for module in self.modules
            for statement in module.statements
            if isinstance(statement.node, ast.ClassDef)
        ]
        named = [choice for choice in classes if version(choice.name, self._name) is not None]
        if named:
            return self._latest([choice for choice in named if not self._is_echo(choice)] or named)
        used = {name for c in classes for name in c.statement.reads if name != c.name}
        return self._only({choice.name: choice for choice in classes if choice.name not in used})

    def _named(self, module: Module) -> list[Choice]:
        return [c for c in _functions(module) if version(c.name, self._name) is not None]

    def _latest(self, choices: list[Choice]) -> Choice:
        """The highest version; but the exact name in the last block is the model's last word."""
        last = [choice for choice in choices if choice.module is choices[-1].module]
        if all(choice.name == self._name for choice in last):
            return last[-1]
        called = {name for c in choices for name in c.statement.reads if name != c.name}
        uncalled = [choice for choice in choices if choice.name not in called] or choices
        return max(reversed(uncalled), key=lambda choice: version(choice.name, self._name) or 0)

    def _sole_compatible(self, choices: list[Choice], named: list[Choice]) -> Choice | None:
        # A function without parameters that calls another is a demonstration of it.
        callers = [c for c in choices + named if _parameters(c.statement).args]
        called = {name for c in callers for name in c.statement.reads if name != c.name}
        fitting = {c.name: c for c in choices if c.name not in called and self._fits(c.statement)}
        return self._only(fitting)

    def _only(self, fitting: dict[str, Choice]) -> Choice | None:
        if len(fitting) > 1:
            names = ", ".join(list(fitting)[:5])[:200]
            raise Rejected("ambiguous", f"Any of these could be `{self._name}`: {names}.")
        return next(iter(fitting.values()), None)

    def _fits(self, statement: Statement) -> bool:
        given = _parameters(statement)
        positional = len(given.posonlyargs) + len(given.args)
        enough = positional >= self._arity or given.vararg is not None
        required = positional - len(given.defaults)
        return enough and required <= self._arity and None not in given.kw_defaults

    def _assigned(self) -> Choice | None:
        """The function as a lambda, a factory's product or a definition under `if` or `try`."""
        for module in reversed(self.modules):
            for statement in reversed(module.makers.get(self._name, ())):
                if self._name in statement.binds and not statement.is_import:
                    return Choice(module, statement, self._name)
        return None

    def _is_echo(self, choice: Choice) -> bool:
        """Whether the function, with all that it needs from its block, is one from the prompt."""
        return any(
            all(
                statement.is_import or _meaning(statement) in known
                for statement in choice.module.needed_by([choice.statement])
            )
            for known in map(_meanings, self._shown)
        )


def _functions(module: Module) -> list[Choice]:
    return [
        Choice(module, statement, statement.node.name)
        for statement in module.statements
        if isinstance(statement.node, ast.FunctionDef)
    ]


def _parameters(function: Statement) -> ast.arguments:
    assert isinstance(function.node, ast.FunctionDef)
    return function.node.args


@lru_cache(maxsize=64)
def _meanings(module: Module) -> frozenset[str]:
    return frozenset(map(_meaning, module.statements))


def _meaning(statement: Statement) -> str:
    """The same for code that differs only in layout, comments, or a function's name and hints."""
    if not statement.meaning:
        node = statement.node
        parts: Sequence[ast.AST] = [node]
        if isinstance(node, ast.FunctionDef):
            body = node.body[ast.get_docstring(node, clean=False) is not None :]
            keyword_defaults = filter(None, node.args.kw_defaults)
            parts = [*node.decorator_list, *node.args.defaults, *keyword_defaults, *body]
        try:
            statement.meaning = "\n".join(map(ast.dump, parts))
        except ValueError:  # an integer too long to print
            statement.meaning = statement.text
    return statement.meaning


@lru_cache(maxsize=16)
def _signature(template: str, function_name: str) -> tuple[str, int]:
    """The template's `def` line, and its number of positional parameters."""
    for statement in reversed(shown_module(template).makers.get(function_name, ())):
        if isinstance(statement.node, ast.FunctionDef):
            bare = copy.copy(statement.node)
            bare.body, bare.decorator_list = [], []
            return ast.unparse(bare) + "\n", len(bare.args.posonlyargs) + len(bare.args.args)
    return f"def {function_name}():\n", 0
