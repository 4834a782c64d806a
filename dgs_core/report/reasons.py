"""Why a step was taken, in words. The journal holds the choice, and the method is the rule."""

from dgs_core.methods import PRESETS
from dgs_core.operators import REPAIR
from dgs_core.records import Candidate
from dgs_core.stages import SCORE_ACTIONS
from dgs_core.store.history import SEED, START, History

OPERATOR_MEANINGS = {
    SEED: "the task's own",
    START: "yours, to start from",
    "i1": "a new heuristic",
    "m1": "add a mechanism",
    "m2": "change constants",
    "e1": "another principle",
    "e2": "combine two",
    "s1": "best of a line",
    "repair": "correct a fault",
    "tune": "free edit: other constants",
    "splice": "free edit: another's term",
}

_BY_RANK = "The parents were drawn from the best programs, the better the likelier."
_UNGUIDED = {
    "funsearch": "FunSearch drew an island at random, and from it programs by a softmax of their "
    "scores, favouring shorter code.",
    "eoh": f"It was this operator's turn in EoH's generation. {_BY_RANK}",
    "reevo": "ReEvo improves on the seed at first. Each generation then crosses random pairs of "
    "its population, and mutates the best program so far.",
    "mcts-ahd": "MCTS-AHD descended its tree by upper confidence bounds, and expanded or widened "
    "a node on the way.",
    "h1": f"It was this operator's turn. {_BY_RANK}",
    "h2": f"The operator was drawn at random. {_BY_RANK}",
    "h3": "This operator had the highest upper confidence bound on beating its parents. "
    + _BY_RANK,
    "tune": "CMA-ES proposed these constants, from the scores of its earlier proposals.",
    "eoh-edits": f"EoH's next operator, or a free edit drawn at random. {_BY_RANK}",
    "hill-climb": "The operator was drawn at random, and applied to the best programs so far.",
}
_GUIDED = {
    "dgs-plus": "The budget's pace called for this kind of step. Among such actions, this one had "
    "the highest expected improvement under a random draw from the surrogates.",
    "h5": "The surrogates gave this operator the highest utility, averaged over its sets of "
    f"parents. {_BY_RANK}",
    "h6": "The operator was drawn at random, and the surrogates gave these parents the highest "
    "mean utility.",
}


def reason_for(history: History, candidate: Candidate) -> str:
    operator, step = candidate.action.operator, candidate.step
    if operator == SEED:
        return "The task's own heuristic, which the search sets out to beat."
    if operator == START:
        return "One of the task's starting heuristics. They take the place of the first samples."
    if operator == REPAIR:
        return "Its parent failed with an error, which the model was asked to correct."
    settings = history.settings_at(step, SCORE_ACTIONS.name)
    method = settings.method
    if method not in PRESETS:
        return f"Chosen by your method, {method}."
    if (step, SCORE_ACTIONS.name, 0) in history.staged:
        return _GUIDED.get(
            method,
            "The surrogates valued every operator on every set of parents among the best "
            "programs. This action had the highest acquisition value.",
        )
    if method == "iid":
        return "This method takes every sample afresh, with no parent."
    if not candidate.action.parents:
        return "A sample with no parent, to give the search programs to start from."
    if method == "dgs-plus" and not settings.search.guided:
        return "Drawn at random among the actions of its kind, as `guided` is off."
    if PRESETS[method].is_guided:
        return (
            "Warm-up: drawn at random among all actions, to give the surrogates their first data."
        )
    return _UNGUIDED.get(method, f"Chosen by the rules of {method}.")
