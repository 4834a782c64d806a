"""The order of the checks."""

from contextlib import ExitStack

from msgspec.structs import replace

from dgs.attending import in_own_places
from dgs.checkup.findings import Checkup, checking
from dgs.checkup.outlook import check_spend, check_time
from dgs.checkup.response import check_response
from dgs.checkup.sets import check_repeatable, check_test_sets
from dgs.checkup.surroundings import check_encoder, check_endpoint, check_sandboxes, note_sandbox
from dgs.checkup.trials import Subject, check_built_in_generator
from dgs.environment import prepare_environment
from dgs.equipment import open_bench, task_of
from dgs_core.config import Settings
from dgs_core.export import format_score
from dgs_core.plurals import counted
from dgs_core.secrets import scrub
from dgs_evaluators.loading import NATIVE, suggested_settings


def examine(settings: Settings, base_url: str | None) -> Checkup:
    """`settings.task` is empty where there is none."""
    prepare_environment()
    checkup = Checkup(settings.task or None)
    subject = None
    with ExitStack() as stack:
        if not settings.task:
            check_sandboxes(checkup, settings)
        elif subject := _admit(checkup, settings, stack):
            _check_task(checkup, subject)
    check_encoder(checkup, settings)
    endpoint = check_endpoint(checkup, settings, base_url) if settings.llm.model else None
    if endpoint:
        check_spend(checkup, settings, endpoint, subject.task.brief if subject else None)
    if subject:
        check_time(checkup, subject)
    checkup.checks = [
        replace(check, message=scrub(in_own_places(check.message), base_url or ""))
        for check in checkup.checks
    ]
    return checkup


def _admit(checkup: Checkup, settings: Settings, stack: ExitStack) -> Subject | None:
    """The checks that all others of a task rest on."""
    with checking(checkup, "task") as note:
        task = task_of(settings)
        checkup.task = task.brief.name
        if task.format == NATIVE:
            note.ok(f"{checkup.task} loads, with {counted(len(task.train), 'training instance')}.")
        else:
            note.ok(f"{checkup.task} loads, as a task in the format of {task.format}.")
    if not checkup.ok:
        return None
    if ignored := [*suggested_settings(settings.task).ignored, *task.ignored]:
        with checking(checkup, "settings") as note:
            note.warn(f"These have no effect: {', '.join(ignored)}.")
    with checking(checkup, "sandbox") as note:
        trusted = settings.llm.model is None
        bench = stack.enter_context(open_bench(task, settings.sandbox, trusted=trusted))
        checkup.sandbox = bench.sandbox.kind
        note_sandbox(note, bench.sandbox)
    if not checkup.ok:
        return None
    with checking(checkup, "seed") as note:
        subject = Subject(settings, bench)
        checkup.seed_score = subject.seed.score
        if failure := subject.seed.failure:
            note.warn(
                f"The template has no score ({failure.kind}): {failure.message.rstrip('.')}. A "
                "search needs none, but without one, little else can be checked."
            )
        else:
            note.ok(
                f"It scores {format_score(checkup.seed_score)}, signed so that higher is better."
            )
        return subject
    return None


def _check_task(checkup: Checkup, subject: Subject) -> None:
    test_sets = check_test_sets(checkup, subject)
    _check_optional_parts(checkup, subject)
    is_steady = not subject.seed.failure and check_repeatable(checkup, subject, test_sets)
    if not subject.settings.llm.model:
        check_built_in_generator(checkup, subject)
    if is_steady:
        check_response(checkup, subject)


def _check_optional_parts(checkup: Checkup, subject: Subject) -> None:
    task, evaluator = subject.task, subject.evaluator
    if task.starts:
        with checking(checkup, "starts") as note:
            pairs = zip(task.starts, evaluator.check_starts(), strict=True)
            note.ok(", ".join(f"{s.name} scores {format_score(e.score)}" for s, e in pairs) + ".")
    if task.parts.draw:
        with checking(checkup, "draw") as note:
            evaluator.picture(task.brief.template)
            note.ok("It draws the seed's solution.")
