"""An ancestry as a tree for the terminal, or as a Mermaid graph."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent, shorten

from dgs_core.audit.lineage import Ancestor
from dgs_core.export import format_score
from dgs_core.records import BUILT_IN
from dgs_core.report.plain import printable
from dgs_core.report.words import DROPPED, spend
from dgs_core.stages import Acquisition
from dgs_core.store.history import EDITED, GIVEN

# Even within quotes, Mermaid reads `direction LR` as a statement and `www.` as a link.
_MERMAID_SYNTAX = re.compile(r"[^\w .,()-]|_|(?<=direction) |(?<=www)\.", re.IGNORECASE)


def _outcome(ancestor: Ancestor) -> str:
    if ancestor.error:
        return f"invalid ({ancestor.error.kind})"
    if ancestor.dropped:
        return DROPPED[ancestor.dropped]
    return f"score {format_score(ancestor.score)}"


def _action(row: Acquisition) -> str:
    return f"{row.action.operator}({', '.join(row.action.parents)})"


def _node(ancestor: Ancestor, newest: Ancestor) -> Iterator[str]:
    predicted = ancestor.predicted_score
    yield (
        f"{ancestor.id}  step {ancestor.step}  {ancestor.operator}({', '.join(ancestor.parents)})  "
        + _outcome(ancestor)
        + ("" if predicted is None else f", predicted {format_score(predicted)}")
        + ("" if ancestor.run_id == newest.run_id else f"  [run {ancestor.run_id}]")
    )
    if said := (ancestor.error.message if ancestor.error else ancestor.idea):
        yield shorten(said[:1000], 160)
    if (chosen := ancestor.acquisition) and ancestor.surrogates:
        yield (
            f"surrogate version {ancestor.surrogates.version}: acquisition {chosen.value:.4g} = "
            f"utility {chosen.utility:.4g} + its uncertainty {chosen.utility_bonus:.4g} "
            f"+ the transition's {chosen.transition_bonus:.4g}"
        )


def as_tree(ancestors: Sequence[Ancestor], *, full: bool) -> str:
    """Each program stands once. Its best parent follows below it; the others branch off."""
    by_id, newest = {ancestor.id: ancestor for ancestor in ancestors}, ancestors[-1]
    lines: list[str] = []
    placed, unvisited = {newest.id}, [(newest.id, "", "")]
    while unvisited:
        name, opening, margin = unvisited.pop()
        title, *notes = _node(by_id[name], newest)
        parents = [parent for parent in by_id[name].parents if parent not in placed]
        placed.update(parents)
        lines.append(f"{opening}● {title}")
        lines += [f"{margin}{'│' if parents else ' '} {note}" for note in notes]
        unvisited += [(parent, margin, margin) for parent in parents[:1]]
        unvisited += [(parent, f"{margin}├─", f"{margin}│ ") for parent in parents[1:]]
    for ancestor in reversed(ancestors) if full else [newest]:
        lines += _details(ancestor, with_texts=full)
    if not full:
        lines += ["", "--full shows every ancestor's details, with prompts and replies."]
    return "\n".join(lines)


def _details(ancestor: Ancestor, *, with_texts: bool) -> Iterator[str]:
    free = dict.fromkeys(("", GIVEN), "the task's author")
    free[BUILT_IN] = "the built-in generator, at no cost"
    free[EDITED] = "a free edit of its parents"
    runners_up = (f"{_action(row)}  {row.value:.4g}" for row in ancestor.runners_up)
    links = [f"{stage}: {page}" for stage, page in ancestor.prefect.items()]
    links += [f"MLflow: {ancestor.mlflow}"] if ancestor.mlflow else []
    sections = {
        "Written by": free.get(ancestor.model)
        or f"{ancestor.model}: {spend(ancestor.tokens, ancestor.cost_usd)}",
        "Failure": ancestor.error and ancestor.error.message,
        "Runners-up": "\n".join(runners_up),
        "Scores by instance": " ".join(map(format_score, ancestor.instance_scores)),
        "Prompt": with_texts and ancestor.prompt,
        "Reply": (with_texts or ancestor.error) and ancestor.reply,
        "Diff from its best parent": ancestor.diff,
        "Code": not ancestor.diff and ancestor.code,
        "It printed": ancestor.output,
        "Links": "\n".join(links),
    }
    yield f"\n== {ancestor.id}, step {ancestor.step} of run {ancestor.run_id} =="
    for title, body in sections.items():
        if isinstance(body, str) and body:
            yield f"{title}:\n{indent(body.rstrip(), '    ')}"


def _mermaid_text(text: str) -> str:
    # It typesets what stands between double dollar signs, even if they are written as entities.
    text = re.sub(r"\$(?=\$)", "$ ", printable(text))
    return _MERMAID_SYNTAX.sub(lambda found: f"#{ord(found[0])};", text)


def as_mermaid(ancestors: Sequence[Ancestor]) -> str:
    node = {ancestor.id: f"n{index}" for index, ancestor in enumerate(ancestors)}
    lines = ["flowchart TD"]
    for ancestor in ancestors:
        label = [
            f"{ancestor.id}, step {ancestor.step}",
            f"{ancestor.operator}, {_outcome(ancestor)}",
        ]
        label += [shorten(ancestor.idea[:1000], 60)] if ancestor.idea else []
        lines.append(f'    {node[ancestor.id]}["{"<br>".join(map(_mermaid_text, label))}"]')
        lines += [f"    {node[parent]} --> {node[ancestor.id]}" for parent in ancestor.parents]
    return "\n".join(lines)
