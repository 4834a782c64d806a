"""What `dgs-plus` tells an LLM beyond the parents' code. The built-in generator reads none."""

from dgs_core.methods.editor import stated_idea
from dgs_core.operators import fenced, operator_named, sample_prompt, shown
from dgs_core.records import Action, Candidate
from dgs_core.search.context import Context

_RECENT_STEPS = 200
_IDEAS_SHOWN = 8


def informed_prompt(context: Context, action: Action) -> str:
    archive = context.archive
    sections = ["Each heuristic below comes with its score. A higher score is better."]
    for place, parent in enumerate(action.parents, 1):
        title = f"Heuristic {place}, score {archive.scores[parent]:.8g}"
        sections.append(shown(title, archive.programs[parent]))
    bar = archive.scores[action.parents[0]]
    inherited = {stated_idea(archive.programs[parent].idea) for parent in action.parents}
    failed = dict.fromkeys(
        child.program.idea
        for child in archive.candidates[-_RECENT_STEPS:]
        if child.sample is not None and child.program and child.program.idea
        if child.best_guess is not None and child.best_guess < bar
        if child.program.idea not in inherited
    )
    if ideas := list(failed)[-_IDEAS_SHOWN:]:
        listed = "".join(f"\n- {idea}" for idea in ideas)
        sections.append(f"These ideas were tried, and did worse. Do not repeat them:{listed}")
    sections.append(operator_named(action.operator).instruction)
    return sample_prompt(context.task.brief, sections)


def repair_prompt(context: Context, broken: Candidate) -> str:
    assert broken.program and broken.failure
    sections = [
        shown("This heuristic failed", broken.program),
        f"The error:\n{fenced(broken.failure.message)}",
        "Correct the fault, and keep the idea.",
    ]
    return sample_prompt(context.task.brief, sections)
