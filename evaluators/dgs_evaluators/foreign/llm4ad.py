"""LLM4AD's folders: `evaluation.py`, `template.py` and perhaps `paras.yaml`."""

from dgs_evaluators.foreign.layout import Layout, Plan, Suggestions, read_yaml


def suggest(layout: Layout) -> Suggestions:
    """Nothing: all of `paras.yaml` goes to the constructor."""
    return Suggestions()


def plan(layout: Layout) -> Plan:
    paras = layout.folder / "paras.yaml"
    return Plan(layout.main, read_yaml(paras) if paras.is_file() else {})
