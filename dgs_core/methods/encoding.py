"""The stage in which a guided method's newest candidates become vectors."""

from collections.abc import Sequence

from dgs_core.records import Candidate
from dgs_core.search.context import Context
from dgs_core.search.recorder import Job
from dgs_core.stages import ENCODE, Encoded


def encoded_news(
    context: Context, known: int, encoder: str | None
) -> tuple[list[Candidate], Encoded]:
    """The candidates after the first `known`, or all of them if `encoder` is no longer in use."""
    candidates, stage = context.archive.candidates, context.recorder.stage
    new = candidates[known:]
    encoded = stage(ENCODE, context.step, lambda: _encoding(context, new))
    if encoder not in (None, encoded.encoder):
        # Two encoders' vectors cannot share a table.
        new = candidates[:]
        encoded = stage(ENCODE, context.step, lambda: _encoding(context, new), 1)
    return new, encoded


def _encoding(context: Context, candidates: Sequence[Candidate]) -> Job[Encoded]:
    encoder = context.services.encoder(context.settings.encoder)
    names = tuple(candidate.id for candidate in candidates)
    # A probe would run the text of a reply that was refused as a program.
    text_of, probes = context.recorder.history.text_of, context.task.probe_share
    texts = ["" if probes and not each.program else text_of(each) for each in candidates]

    def compute() -> Encoded:
        vectors = encoder.encode(texts).tobytes() if texts else b""
        return Encoded(names, context.services.blobs.put(vectors), encoder.fingerprint)

    return Job((names, texts, encoder.fingerprint), compute)
