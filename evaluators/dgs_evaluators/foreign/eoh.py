"""EoH's folders: `prob.py`, and in version 0.1 `prompts.py`. Both versions minimise."""

from dgs_evaluators.foreign.layout import Layout, Plan, Suggestions


def suggest(layout: Layout) -> Suggestions:
    if not (layout.folder / "runEoH.py").is_file():
        return Suggestions()
    return Suggestions(
        ignored=["runEoH.py (give constructor arguments as --set options.NAME=VALUE)"]
    )


def plan(layout: Layout) -> Plan:
    return Plan(layout.main, brief={"minimise": True})
