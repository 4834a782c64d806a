"""Shares out what is left of the samples and evaluations, so that both last to the end."""

from dataclasses import dataclass
from statistics import fmean

from dgs_core.config import Settings
from dgs_core.search.context import Context

_LATEST = 40
# Free edits are cheap, but not so cheap that a run should be made of nothing else.
_EDITS_PER_EVALUATION = 5
_EDITS_PER_SAMPLE = 10
# Samples bring the terms that edits work on, so they come earlier.
_HASTE = 3
_LEAST_SHARE_OF_EDITS = 0.25


@dataclass(frozen=True)
class Pace:
    """The steps that are still planned, and the share of candidates that can be run."""

    samples: float
    edits: float
    pass_rate: float

    @property
    def chance_of_a_sample(self) -> float:
        return _HASTE * self.samples / (_HASTE * self.samples + self.edits)


def most_edits(settings: Settings) -> float:
    evaluations = settings.max_evals or settings.budget
    most = min(_EDITS_PER_EVALUATION * evaluations, _EDITS_PER_SAMPLE * settings.budget)
    return most if settings.search.edits else 0


def pace_of(context: Context) -> Pace | None:
    """None once nothing is left. Without a cap, the evaluations aim at about the samples."""
    settings, archive, probe = context.settings, context.archive, context.task.probe_share
    allowed = settings.max_evals or settings.budget
    latest = (child.evaluation for child in archive.candidates[-_LATEST:])
    shares = [e.share - probe for e in latest if e and e.dropped not in ("repeat", "screened")]
    cost = max(fmean(shares or [1]), 0.01)
    left = max(allowed - archive.evaluations - len(context.window) * cost, 0)
    least = settings.search.least_pass_rate if probe else 1
    affordable = left / (probe + least * cost)

    samples: float = settings.budget - context.samples
    made = context.step - context.samples
    if settings.max_evals:
        reserved = _LEAST_SHARE_OF_EDITS * affordable
    else:
        # With no cap, these may exceed the aim. Else a task with nothing to save on would get none.
        reserved = _LEAST_SHARE_OF_EDITS * settings.budget - made
    edits = max(min(most_edits(settings) - made, max(affordable - samples, reserved)), 0)
    if settings.max_evals:
        samples = min(samples, max(affordable - edits, 1))
    if not samples and edits < 1:
        return None
    return Pace(samples, edits, min(max((left / (samples + edits) - probe) / cost, least), 1))
