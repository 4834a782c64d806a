"""Writes train.csv and test.csv. The traffic is synthetic: two daily peaks, drift and noise."""

import math
import random
from pathlib import Path


def traffic(days: range) -> str:
    lines = ["time,requests_per_second"]
    for day in days:
        rng, drift = random.Random(100 + day), 0.0
        level, lunch, evening = rng.uniform(0.7, 1.3), rng.gauss(12, 0.7), rng.gauss(20, 0.7)
        for minute in range(0, 24 * 60, 5):
            hour = minute / 60
            peaks = 900 * math.exp(-(((hour - lunch) / 2.5) ** 2))
            peaks += 1300 * math.exp(-(((hour - evening) / 1.8) ** 2))
            drift = 0.9 * drift + rng.gauss(0, 0.03)
            rate = level * (300 + peaks) * math.exp(drift + rng.gauss(0, 0.05))
            lines.append(f"2026-03-{day:02} {minute // 60:02}:{minute % 60:02},{rate:.0f}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("train.csv").write_text(traffic(range(1, 15)))
    Path(__file__).with_name("test.csv").write_text(traffic(range(15, 29)))
