"""Writes train.csv and test.csv. The traces are synthetic.

They mix a catalogue of lasting popularity, items that are popular for a short while, and a crawler
that asks for each thing once.
"""

import random
from pathlib import Path

CATALOGUE = 400


def trace(seed: int, length: int = 3200) -> str:
    rng, sizes = random.Random(seed), {}
    popularity = [1 / rank**0.9 for rank in range(1, CATALOGUE + 1)]
    lines = ["key,size"]
    for now in range(length):
        if now % 400 >= 360:
            key = f"c{now}"
        elif rng.random() < 0.3:
            key = f"n{int(now / 15 + 20 - rng.expovariate(0.5))}"
        else:
            key = f"p{rng.choices(range(CATALOGUE), popularity)[0]}"
        lines.append(f"{key},{sizes.setdefault(key, round(rng.lognormvariate(8.5, 0.9)))}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("train.csv").write_text(trace(1))
    Path(__file__).with_name("test.csv").write_text(trace(2))
