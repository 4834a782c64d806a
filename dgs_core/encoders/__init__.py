"""Frozen maps from code to vectors. Choosing one imports neither torch nor transformers."""

import os
import re
from pathlib import Path

from dgs_core.errors import InputError, unknown_name
from dgs_core.protocols import Encoder

__all__ = ["AUTO", "BEHAVIOUR", "MODERNBERT", "make_encoder"]

# What a program decides. That takes a task and its sandbox; without them, n-grams stand in.
BEHAVIOUR = "behaviour"
# Behaviour or n-grams, once the task is known.
AUTO = "auto"
MODERNBERT = "answerdotai/ModernBERT-base"
_MODEL_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def make_encoder(name: str) -> Encoder:
    """`modernbert`, `ngrams`, a Hugging Face model as `owner/name`, or a model's folder."""
    from dgs_core.encoders.ngrams import NgramEncoder
    from dgs_core.encoders.pretrained import PretrainedEncoder

    if name.lower() in ("ngrams", BEHAVIOUR, AUTO):
        return NgramEncoder()
    if name.lower() == "modernbert":
        return PretrainedEncoder(MODERNBERT)
    # Unlike pathlib's, these calls take any string: an unknown ~user, a name that is too long.
    folder = Path(os.path.expanduser(name))  # noqa: PTH111
    exists = bool(name) and os.path.exists(folder)  # noqa: PTH110
    if exists and (folder / "config.json").is_file():
        return PretrainedEncoder(folder.resolve())
    if _MODEL_NAME.fullmatch(name) and not exists:
        return PretrainedEncoder(name)
    if Path(name).name != name or exists:
        raise InputError(
            f"The encoder {name!r} is not a folder with a config.json. "
            "Name a folder that `save_pretrained` wrote, or a Hugging Face model as owner/name."
        )
    error = unknown_name("encoder", name, ["modernbert", "ngrams", BEHAVIOUR, AUTO])
    raise InputError(f"{error} A Hugging Face model as owner/name, or its folder, works too.")
