"""Makes random numbers repeat, even those of a generator that is given no seed."""

import random
from types import ModuleType

entropy = random.Random(0)


def tame_python() -> None:
    """Generators made without a seed draw it from `entropy`."""
    seed = random.Random.seed

    def repeatable(self: random.Random, a: object = None, version: int = 2) -> None:
        seed(self, entropy.getrandbits(128) if a is None else a, version)  # type: ignore[arg-type]

    random.Random.seed = repeatable  # type: ignore[method-assign]
    random.seed = vars(random)["_inst"].seed


def tame_numpy(numpy_random: ModuleType) -> None:
    vars(numpy_random.bit_generator)["randbits"] = entropy.getrandbits
