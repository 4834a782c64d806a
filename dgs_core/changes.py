"""Which settings a resumed or forked run may change, and from which stage a change is felt."""

import math
from collections.abc import Iterable

from dgs_core.config import Settings
from dgs_core.configure import Values, check_felt, to_settings, values_of
from dgs_core.encoders import AUTO, BEHAVIOUR
from dgs_core.errors import InputError
from dgs_core.methods import is_tuning, makes_edits
from dgs_core.plurals import counted
from dgs_core.stages import (
    ASK,
    ENCODE,
    EVALUATE,
    GENERATE,
    SCORE_ACTIONS,
    STAGE_NAMES,
    TRAIN_TRANSITION,
    TRAIN_UTILITY,
    moment,
)
from dgs_core.store.events import Epoch, Fork
from dgs_core.store.history import History

_CAPS = ("budget", "max_evals", "max_tokens", "max_cost", "sandbox")
_FIRST_STAGES = ((ENCODE.name, 0), (ASK.name, 1))
# The first match holds. Anything else decides what the whole step sees.
_FIRST_READERS = {
    (*_CAPS, "timeout", "memory_mb", "test"): EVALUATE.name,
    ("llm.",): GENERATE.name,
    (
        "search.pool_size",
        "search.operators",
        "surrogate.beta",
        "surrogate.transition_weight",
        "surrogate.draws",
        "surrogate.screening",
    ): SCORE_ACTIONS.name,
    (
        "surrogate.transition_prediction",
        "surrogate.base_variance",
        "surrogate.refit_steps",
        "surrogate.min_log_variance",
        "surrogate.max_log_variance",
    ): TRAIN_TRANSITION.name,
    ("surrogate.", "search.full_update_every", "seed"): TRAIN_UTILITY.name,
}
# Under another value of these, the earlier scores would not be comparable.
_FIXED = ("task", "method", "train", "options.")
_IDLE_IN_TUNING = ("method", "budget", "max_tokens", "max_cost")
_CHANGEABLE_ON_RESUME = (
    *_CAPS,
    "llm.base_url",
    "llm.retries",
    "llm.request_timeout",
    "llm.input_price",
    "llm.output_price",
)


def check_for_tuning(given: Iterable[str]) -> None:
    """Refuse the settings that only a generator would feel."""
    idle = [key for key in given if key in _IDLE_IN_TUNING or key.startswith("llm.")]
    if idle:
        name = "--llm" if "llm.model" in idle else idle[0]
        raise InputError(
            f"{name} has no effect on tuning, which asks no generator. Leave it out: "
            "--max-evals sets how long tuning goes on."
        )


def _is_read_before(key: str, stage: str) -> bool:
    return STAGE_NAMES.index(_first_reader(key)) < STAGE_NAMES.index(stage)


def _first_reader(key: str) -> str:
    return next((s for keys, s in _FIRST_READERS.items() if key.startswith(keys)), ENCODE.name)


def surrogate_settings_read_by(stage: str, settings: Settings) -> Values:
    """For a cache key that a change to a later stage's setting leaves alone."""
    return {
        key: value
        for key, value in values_of(settings).items()
        if key.startswith("surrogate.")
        and (_first_reader(key) == stage or _is_read_before(key, stage))
    }


def _differences(before: Settings, after: Settings) -> list[str]:
    if before.encoder != after.encoder and {before.encoder, after.encoder} & {AUTO, BEHAVIOUR}:
        raise InputError(
            f"A run cannot change to or from the encoder {BEHAVIOUR}, whose probes count among "
            f"its evaluations, nor to {AUTO}. Keep {before.encoder}, or start a new run."
        )
    old, new = values_of(before), values_of(after)
    return [key for key in old | new if old.get(key) != new.get(key)]


def _changed(values: Values, changes: Values) -> Settings:
    if changes.get("llm.model", values["llm.model"]) != values["llm.model"]:
        # Another model has other prices.
        values = values | {"llm.input_price": None, "llm.output_price": None}
    return to_settings(values | changes)


def _may_change_on_resume(key: str, history: History) -> bool:
    """A misspelt model or encoder can be put right for as long as it has made nothing."""
    if key != "encoder" and not key.startswith("llm."):
        return key in _CHANGEABLE_ON_RESUME
    stages = (ENCODE.name,) if key == "encoder" else (GENERATE.name, ASK.name)
    return key in _CHANGEABLE_ON_RESUME or not any(
        stage in stages and moment(step, stage) >= history.own_start
        for step, stage, _ in history.staged
    )


def resumed_epoch(history: History, changes: Values) -> Epoch | None:
    before, step = history.settings, len(history.decided)
    if is_tuning(before):
        check_for_tuning(changes)
    check_felt(changes, before.method)
    # The prices that were given with a misspelt model were meant for the right one.
    settings = to_settings(values_of(before) | changes)
    changed = _differences(before, settings)
    for key in changed:
        if not _may_change_on_resume(key, history):
            raise InputError(
                f"A run keeps its {key} when it is resumed. To change it from here on, fork the "
                f"run: dgs rerun {history.run_id} --from-step {len(history.committed)} "
                f"--set {key}=..."
            )
    if settings.budget < (begun := history.samples_before(step)):
        raise InputError(
            f"--budget is the run's total, and it has begun {counted(begun, 'sample')} already."
        )
    if settings.max_evals and settings.max_evals < (before.max_evals or math.inf):
        _check_evaluations(settings, history.evaluations + step - len(history.committed) + 1)
    if settings.max_cost and history.accounts.at_most.cost_usd is None:
        raise InputError(
            "--max-cost is the run's total, and its earlier calls were made at an unknown price. "
            f"Use --max-tokens, or fork it: dgs rerun {history.run_id} --from-step "
            f"{len(history.committed)}"
        )
    # A step that is under way keeps the settings that decided what it sees.
    is_under_way = any((step, stage, call) in history.staged for stage, call in _FIRST_STAGES)
    stage = TRAIN_UTILITY.name if is_under_way else ENCODE.name
    return Epoch(step, stage, settings) if changed else None


def _check_evaluations(settings: Settings, needed: float) -> None:
    if settings.max_evals is not None and settings.max_evals < needed:
        raise InputError(f"--max-evals is the run's total. Give at least {needed:g}.")


def forked_epoch(parent: History, fork: Fork, changes: Values) -> Epoch:
    """The settings that held at that point, under the latest caps, with the changes over them."""
    then = parent.settings_at(fork.step, fork.stage)
    if is_tuning(then):
        check_for_tuning(changes)
    check_felt(changes, then.method)
    is_parents_own = moment(fork.step, fork.stage) >= parent.own_start
    carried = (*_CAPS, "llm.", "encoder") if is_parents_own else _CAPS
    latest = {key: v for key, v in values_of(parent.settings).items() if key.startswith(carried)}
    inherited = values_of(then) | latest
    settings = _changed(inherited, changes)
    keeps_decision = fork.stage in (GENERATE.name, EVALUATE.name)
    for key in _differences(to_settings(inherited), settings):
        if key.startswith(_FIXED):
            raise InputError(
                f"A fork keeps its parent's {key}, since it inherits the scores. Start a new run."
            )
        if not keeps_decision and _is_read_before(key, fork.stage):
            raise InputError(
                f"{key} changes {_first_reader(key)}, which comes before {fork.stage}. "
                f"Use --stage {_first_reader(key)}, or leave --stage out."
            )
    is_new_model = settings.llm.model not in (None, inherited["llm.model"])
    if is_new_model and settings.llm.base_url and "llm.base_url" not in changes:
        raise InputError(
            f"Say where {settings.llm.model} is served, so that your key goes nowhere else: "
            f"--base-url {settings.llm.base_url} if that is still the place."
        )
    # Free edits can go on without a sample, but a decision that is kept may need one.
    samples = parent.samples_before(fork.step)
    needed = parent.samples_before(fork.step + keeps_decision)
    if settings.budget < (needed if makes_edits(settings) else samples + 1):
        raise InputError(
            f"A budget of {settings.budget} leaves nothing to do after the first "
            f"{counted(samples, 'sample')}. Raise it with --budget."
        )
    kept = (c.evaluation for c in parent.candidates.values() if c.step < fork.step)
    _check_evaluations(settings, sum(evaluation.share for evaluation in kept if evaluation) + 1)
    return Epoch(fork.step, fork.stage, settings)
