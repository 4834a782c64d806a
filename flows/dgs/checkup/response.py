"""Whether the score depends on what the heuristic answers, and points the right way."""

import ast
import inspect
from random import Random

from dgs.checkup import scrambling
from dgs.checkup.findings import Checkup, checking
from dgs.checkup.trials import Subject
from dgs_core.errors import InputError
from dgs_core.export import format_score
from dgs_core.generators.builtin.source import nudge_floats
from dgs_core.records import Evaluation
from dgs_evaluators.loading import NATIVE

# The share of instances on which spoilt answers must win, for the sign to be in doubt.
_MOST = 0.75


def check_response(checkup: Checkup, subject: Subject) -> None:
    seed, place = subject.seed, subject.place(subject.task.parts.frame)

    def moves(evaluation: Evaluation) -> bool:
        return not evaluation.failure and evaluation.instance_scores != seed.instance_scores

    with checking(checkup, "response") as note:
        brief = subject.task.brief
        is_function = bool(brief.function_name) and brief.form != "class"
        spoilt = [_scrambled(subject, way) for way in ("reverse", "shuffle") if is_function]
        # Other tools fix the sign themselves, and their templates are often poor on purpose.
        if subject.task.format == NATIVE and all(_mostly_beats(each, seed) for each in spoilt):
            reverse, shuffle = (format_score(each.score) for each in spoilt)
            note.warn(
                f"{place}: the seed's answers score better when reversed ({reverse}) and when "
                f"shuffled ({shuffle}) than as they are ({format_score(seed.score)}). Unless "
                "the seed is that poor, the sign is wrong: MINIMISE = True goes with a cost, and "
                "only with a cost."
            )
            return
        others = [*spoilt, *(trial.evaluation for trial in subject.generated)]
        if not any(map(moves, others)):
            spoilt += [_scrambled(subject, "nudge")] if is_function else []
            others += [*spoilt, _with_other_constants(subject)]
        if scores := [each.score for each in others if moves(each) and each.score is not None]:
            span = " to ".join(dict.fromkeys(map(format_score, (min(scores), max(scores)))))
            note.ok(f"Other answers than the seed's score {span}.")
        elif is_function and _is_ignored(_scrambled(subject, "fail"), seed):
            raise InputError(
                f"{place}: a heuristic that raises an error gets the seed's score, so it is never "
                f"called. Call the one that is passed in, not {brief.function_name}."
            )
        elif any(not each.failure for each in spoilt) and not _is_ignored(
            _scrambled(subject, "fail on change"), seed
        ):
            raise InputError(
                f"{place}: every instance keeps its score when the heuristic's answers are "
                "scrambled, so a search has nothing to go by. Make the score depend on them."
            )
        else:
            note.warn(
                "No other legal answers than the seed's could be made up, so it is not known "
                "whether the score responds. Try a second heuristic: dgs eval TASK FILE."
            )


def _scrambled(subject: Subject, way: str) -> Evaluation:
    brief = subject.task.brief
    name = brief.function_name
    # In a namespace of its own, since the template may use any name.
    return subject.evaluator.evaluate(
        f"{brief.template}\n_scrambling = {{}}\n"
        f"exec({inspect.getsource(scrambling)!r}, _scrambling)\n"
        f"{name} = _scrambling['scrambled']({name}, {way!r})\n"
    )


def _with_other_constants(subject: Subject) -> Evaluation:
    module = ast.parse(subject.task.brief.template)
    if not nudge_floats(Random(0), module, [0.5, 1.7, 0.6]):
        return subject.seed
    return subject.evaluator.evaluate(ast.unparse(module))


def _is_ignored(evaluation: Evaluation, seed: Evaluation) -> bool:
    return not evaluation.failure and evaluation.instance_scores == seed.instance_scores


def _mostly_beats(evaluation: Evaluation, seed: Evaluation) -> bool:
    pairs = zip(evaluation.instance_scores, seed.instance_scores, strict=False)
    return sum(new > old for new, old in pairs) >= _MOST * len(seed.instance_scores)
