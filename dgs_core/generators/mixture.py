"""Several models at one endpoint, each asked in proportion to its weight."""

import math
import random
from collections.abc import Mapping

from dgs_core.errors import InputError
from dgs_core.protocols import Generator
from dgs_core.records import BUILT_IN, Reply, Request, Usage

MAX_MODELS = 32


def model_weights(models: str) -> dict[str, float]:
    """Reads `name`, `a,b` or `a=0.8,b=0.2`. A colon would not do: Ollama's names hold one."""
    entries = [entry.partition("=") for entry in models.split(",") if entry.strip()]
    weights: dict[str, float] = {}

    def refusal(fault: str) -> InputError:
        return InputError(f"--llm {models!r:.200} {fault}. Write it as in: small=0.8,large=0.2")

    if len(entries) > MAX_MODELS:
        raise refusal(f"names more than {MAX_MODELS} models")
    for name, has_weight, text in ((n.strip(), e, t) for n, e, t in entries):
        try:
            weight = float(text) if has_weight else 1.0
        except ValueError:
            weight = math.nan
        if not name or (name.isdecimal() and len(entries) > 1):
            raise refusal("holds a weight without a model")
        if not 0 <= weight < 1e12:
            raise refusal(f"gives {name} the weight {text.strip()!r}, not a number from 0 up")
        if name in weights:
            raise refusal(f"names {name} twice")
        if name == BUILT_IN:
            raise refusal("mixes in the built-in generator, which runs only on its own")
        weights[name] = weight
    if len({has_weight for _, has_weight, _ in entries}) > 1:
        raise refusal("gives a weight to only some of its models")
    if not any(weights.values()):
        raise refusal("leaves no model to ask")
    return {name: weight for name, weight in weights.items() if weight}


def models_as_text(models: object) -> object:
    """A dict of weights or a list of names, from Python or TOML, as it is typed and stored."""
    if isinstance(models, Mapping):
        return ",".join(f"{name}={weight}" for name, weight in models.items())
    return ",".join(map(str, models)) if isinstance(models, list | tuple) else models


class Mixture:
    """A request's seed picks its model, so a retry or a resume asks the one that was reserved."""

    def __init__(self, weighted: Mapping[Generator, float]) -> None:
        self._generators, self._weights = list(weighted), list(weighted.values())

    def check(self) -> None:
        # They share the address and the key, which is all that a check can try.
        self._generators[0].check()

    def ceiling(self, request: Request) -> Usage | None:
        return self._chosen_for(request).ceiling(request)

    def generate(self, request: Request) -> Reply:
        return self._chosen_for(request).generate(request)

    def _chosen_for(self, request: Request) -> Generator:
        return random.Random(request.seed).choices(self._generators, self._weights)[0]
