"""Whether the test sets are worth having, and all instances and scores are the same each time."""

import os
import subprocess
import sys
from collections.abc import Sequence

import msgspec

from dgs.checkup.findings import Checkup, checking
from dgs.checkup.trials import Subject
from dgs.equipment import Bench, task_of
from dgs_core.config import Settings
from dgs_core.errors import InputError
from dgs_core.export import format_score
from dgs_core.plurals import counted
from dgs_core.records import Evaluation
from dgs_evaluators.hashing import stable_digest
from dgs_evaluators.loading import NATIVE, InstanceSet, Task

_AT_STAKE = "Until then, a run cannot be resumed or replayed"


def _test_sets(task: Task, settings: Settings) -> list[InstanceSet]:
    return task.read_sets(settings.test) if settings.test else task.test_sets(settings.test_sets)


def check_test_sets(checkup: Checkup, subject: Subject) -> list[InstanceSet]:
    """Returns those that could be made."""
    task, settings, sets = subject.task, subject.settings, []
    place = "--test" if settings.test else subject.place(task.parts.instances)
    with checking(checkup, "test set") as note:
        sets = _test_sets(task, settings)
        if not sets:
            advice = " Return other instances from instances('test'), or pass --test FILE."
            is_lacking = task.format == NATIVE and settings.test_sets != "none"
            note.warn(
                "There is none, so nothing will show whether a gain carries over."
                + advice * is_lacking
            )
            return sets
        for each in sets:
            score = subject.bench.evaluator(settings, each).check_seed().score
            checkup.seed_test_scores[each.name] = score
        trained_on = set(map(stable_digest, task.train.instances))
        tested_on = [stable_digest(instance) for each in sets for instance in each.instances]
        if seen := sum(digest in trained_on for digest in tested_on):
            note.warn(
                f"{place}: {seen:,} of {counted(len(tested_on), 'test instance')} are training "
                "instances too, so the test score will flatter the winner. Keep the two apart."
            )
        else:
            scores = ", ".join(map(format_score, checkup.seed_test_scores.values()))
            note.ok(f"{counted(len(tested_on), 'unseen instance')}. The seed scores {scores}.")
    return sets


def check_repeatable(checkup: Checkup, subject: Subject, test_sets: Sequence[InstanceSet]) -> bool:
    """Returns whether two evaluations of one program agree."""
    task, settings = subject.task, subject.settings
    again = subject.seed_again.evaluation
    is_steady = again.instance_scores == subject.seed.instance_scores
    with checking(checkup, "repeatable") as note:
        scorer = subject.place(task.parts.score or task.parts.frame)
        if not is_steady:
            fault = (
                f"{scorer}: {_both(subject.seed, again)} on the same instances. Keep clocks and "
                "unseeded random numbers out of the score, or the search will chase noise."
            )
            if task.format == NATIVE:
                raise InputError(fault)
            note.warn(fault)  # other tools' tasks often score a program's speed on purpose
            return False
        if task.format != NATIVE:  # each evaluation has loaded it afresh
            note.ok("The score comes out the same again.")
            return True
        sets = [task.train, *test_sets]
        fresh = _digests_in_a_new_process(settings, len(sets))
        for each, digest in zip(sets, fresh, strict=False):
            if each.digest != digest:
                raise InputError(
                    f"{subject.place(task.parts.instances)}: the {each.name} instances differ each "
                    "time that the task is loaded. Seed their random numbers, as in "
                    "np.random.default_rng(0), and do not rely on the clock, on hash() or on the "
                    f"order of a set. {_AT_STAKE}."
                )
        if not task.file.built_in:
            reloaded = Bench(task_of(settings), subject.bench.sandbox)
            again = reloaded.evaluator(settings).check_seed()
            if again.instance_scores != subject.seed.instance_scores:
                raise InputError(
                    f"{scorer}: {_both(subject.seed, again)} once the task was loaded again. Seed "
                    f"the random numbers in the task's globals. {_AT_STAKE}."
                )
        if subject.evaluator.keeps_instances_apart(subject.seed):
            note.ok("The scores come out the same again, and so do the instances in a new process.")
        else:
            note.warn(
                f"{scorer}: the seed's score on an instance depends on which other instances ran. "
                "Keep no state between instances: make it inside this function."
            )
    return is_steady


def _both(first: Evaluation, second: Evaluation) -> str:
    then = f"failed ({second.failure.kind})" if second.failure else repr(second.score)
    return f"the seed scored {first.score!r}, and then {then},"


def _digests_in_a_new_process(settings: Settings, count: int) -> list[str]:
    """Only there do `hash("train")` and the order of a set of names come out differently."""
    paths = os.pathsep.join(filter(None, sys.path))
    finished = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=msgspec.json.encode((settings, count)),
        capture_output=True,
        env=os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": paths},
    )
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"The task does not load in a new process. {said}")
    return finished.stdout.decode(errors="replace").split()[-count:]


def _print_digests() -> None:
    settings, count = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Settings, int])
    task = task_of(settings)
    sets = [task.train, *(_test_sets(task, settings) if count > 1 else ())]
    print("", *(each.digest for each in sets))


if __name__ == "__main__":
    _print_digests()
