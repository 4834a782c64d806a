"""From a chosen definition to a stand-alone module. Text is moved, never regenerated."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dgs_core.extraction.choice import Choice, version
from dgs_core.extraction.syntax import Module, Rejected, Statement, check_compiles


def assemble(
    choice: Choice, function_name: str, blocks: Sequence[Module], shown: Sequence[Module]
) -> str:
    """The chosen block without its demonstration, plus what it lacks.

    Args:
        blocks: The reply's other blocks. The last to define a missing name supplies it.
        shown: The parents, then the template. They supply what no block does.
    """
    template = shown[-1]
    own = _without_demonstration(_without_other_versions(choice, function_name), choice)
    bound = Module(own).bound
    imports = [s for s in template.statements if s.is_import and not (s.binds - {"*"}) & bound]
    own_texts = {statement.text.strip() for statement in own if statement.is_import}
    imports = [statement for statement in imports if statement.text.strip() not in own_texts]
    # In the prompt, the function's name stands for an earlier version: that is never pulled in.
    helpers = [Module([s for s in m.statements if function_name not in s.binds]) for m in shown]
    sources = [*reversed(blocks), *helpers]
    statements = with_missing(own, sources, imports)
    defined = Module(statements).bound
    for name in sorted({name for s in statements for name in s.reads} - defined):
        if version(name, function_name) is not None:
            raise Rejected("ambiguous", f"The code calls `{name}`, which it does not define.")
    return render(with_name(statements, choice.name, function_name))


def with_name(statements: Sequence[Statement], old: str, new: str) -> Sequence[Statement]:
    """Rename a global. One that has the new name already makes way."""
    if old == new:
        return statements
    defined, displaced = Module(statements).bound, f"{new}_base"
    while displaced in defined:
        displaced += "_"
    return [_renamed(statement, {old: new, new: displaced}) for statement in statements]


def render(statements: Sequence[Statement]) -> str:
    """The module's source, checked."""
    code = "".join(s.text if s.text.endswith("\n") else f"{s.text}\n" for s in statements)
    code = code.lstrip("\n").rstrip() + "\n"
    check_compiles(code)
    return code


def is_main_guard(statement: Statement) -> bool:
    match statement.node:
        case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]), orelse=[]):
            return any(getattr(side, "id", "") == "__name__" for side in (left, right))
    return False


def _without_other_versions(choice: Choice, function_name: str) -> list[Statement]:
    """Drop drafts and echoed parents, unless the chosen function builds on them."""
    statements = choice.module.statements
    aliased = any(
        isinstance(statement.node, ast.Assign) and choice.name in statement.reads
        for statement in statements[: statements.index(choice.statement)]
    )
    rivals = {
        statement
        for statement in statements
        if isinstance(statement.node, ast.FunctionDef)
        and statement is not choice.statement
        and (
            statement.node.name == choice.name
            or version(statement.node.name, function_name) is not None
        )
    }
    if not rivals:
        return list(statements)
    replaced = {
        rival
        for rival in rivals
        if choice.name in rival.binds
        and not (aliased and rival.first_line < choice.statement.first_line)
    }
    rest = Module([statement for statement in statements if statement not in replaced])
    needed = set(rest.needed_by([choice.statement]))
    return [s for s in rest.statements if s in needed or s not in rivals]


def _without_demonstration(statements: list[Statement], choice: Choice) -> list[Statement]:
    """Drop main guards, printing, calls of the heuristic, and what only they use."""
    module = Module(list(_without_obvious_demonstration(statements, choice.name)))
    needed = set(module.needed_by([choice.statement, *module.makers.get(choice.name, ())]))
    needed_data = {name for s in needed if not s.is_import for name in s.binds}
    # The heuristic, the versions that were dropped, and all that is computed from them.
    tainted = (choice.module.bound - module.bound) | {choice.name}
    readers = defaultdict(list)
    for statement in module.statements:
        for name in statement.reads:
            readers[name].append(statement)
    pending, callers = list(tainted), set()
    while pending:
        for statement in readers.pop(pending.pop(), ()):
            if statement not in callers and statement not in needed:
                callers.add(statement)
                pending += statement.binds

    dropped = set(statements).difference(module.statements)
    started = False
    for statement in module.statements:
        if statement in needed or statement.is_import or statement.is_definition:
            continue
        started = started or statement in callers
        idle = started and not statement.binds and not statement.reads & needed_data
        if statement in callers or idle or _prints(statement):
            dropped.add(statement)
    if not dropped:
        return statements

    shown = {name for statement in dropped for name in statement.reads}
    # Functions such as `main`, which call the heuristic and which only the demonstration calls.
    drivers = {s for s in callers if s.is_definition and s.binds & shown}
    drivers -= set(module.needed_by(set(module.statements) - dropped - drivers))
    dropped |= drivers
    shown |= {name for statement in drivers for name in statement.reads}
    definitions = (s for s in module.statements if s.is_definition and s not in drivers)
    used = {name for statement in definitions for name in statement.reads}
    kept = []
    for statement in reversed(module.statements):
        made = statement.binds | statement.alters
        only_shown = made & shown and not made & used and not statement.is_definition
        if statement in dropped or (only_shown and statement not in needed):
            shown |= statement.reads
        else:
            used |= statement.reads
            kept.append(statement)
    return kept[::-1]


def _without_obvious_demonstration(statements: list[Statement], name: str) -> Iterator[Statement]:
    """Skip main guards, and calls of the heuristic that overwrite one of the program's names."""
    bound: set[str] = set()
    for statement in statements:
        calls = name in statement.reads and name not in statement.binds
        overwrites = calls and statement.binds & bound and not statement.is_definition
        if not overwrites and not is_main_guard(statement):
            bound |= statement.binds
            yield statement


def _prints(statement: Statement) -> bool:
    match statement.node:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
            return not statement.binds
    return False


def with_missing(
    own: Sequence[Statement], sources: Sequence[Module], imports: Sequence[Statement] = ()
) -> list[Statement]:
    """Add `imports`, and each name that is read but not bound, from the first source to bind it."""
    makers: dict[str, list[Statement]] = {}
    for source in reversed(sources):
        makers |= source.makers
    known = {name for statement in (*own, *imports) for name in statement.binds}
    pulled, pending = set(imports), list(own)
    while pending:
        for name in pending.pop().reads - known:
            known.add(name)
            fresh = [s for s in makers.get(name, ()) if s not in pulled and not is_main_guard(s)]
            pulled.update(fresh)
            pending += fresh
    if not pulled:
        return list(own)

    added = [s for source in reversed(sources) for s in source.statements if s in pulled]
    top = [_spaced(statement) for statement in added if statement.is_import]
    late_names = {name for statement in own if not statement.is_import for name in statement.binds}
    early, late = [], []
    for statement in added:
        if statement.is_import:
            continue
        # What is computed from the block's own names has to come after them.
        if statement.reads & late_names and not isinstance(statement.node, ast.FunctionDef):
            late_names |= statement.binds
            late.append(_spaced(statement))
        else:
            early.append(_spaced(statement))
    start = next((i for i, s in enumerate(own) if not belongs_on_top(s)), len(own))
    futures = [statement for statement in top if _is_future(statement)]
    head = [*futures, *own[:start], *(s for s in top if s not in futures), *early]
    return [*head, *(_spaced(s, "\n\n") for s in own[start : start + 1]), *own[start + 1 :], *late]


def _is_future(statement: Statement) -> bool:
    return isinstance(statement.node, ast.ImportFrom) and statement.node.module == "__future__"


def belongs_on_top(statement: Statement) -> bool:
    node = statement.node
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or statement.is_import


def _spaced(statement: Statement, gap: str | None = None) -> Statement:
    """The statement with the blank lines that PEP 8 puts above it."""
    if gap is None:
        gap = "" if statement.is_import else "\n\n" if statement.is_definition else "\n"
    text = statement.text.lstrip("\n")
    shift = len(statement.text) - len(text) - len(gap)
    return replace(statement, text=gap + text.rstrip(), first_line=statement.first_line + shift)


def _renamed(statement: Statement, names: dict[str, str]) -> Statement:
    """Rename globals where the parser found them, so that strings and locals stay as they are."""
    lines = [bytearray(line.encode()) for line in statement.text.split("\n")]
    mentions = [mention for mention in statement.mentions if mention.id in names]
    for mention in sorted(mentions, key=lambda name: (name.lineno, name.col_offset), reverse=True):
        line = lines[mention.lineno - statement.first_line]
        place = slice(mention.col_offset, mention.end_col_offset)
        if line[place] == mention.id.encode():  # Python 3.11 misplaces names in some f-strings
            line[place] = names[mention.id].encode()
    node = statement.node
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in names:
        line = lines[node.lineno - statement.first_line]
        line[:] = re.sub(
            rb"(def|class)\s+[^\s(\[:]+", rf"\1 {names[node.name]}".encode(), line, count=1
        )
    return replace(statement, text=b"\n".join(lines).decode())
