"""Writes train.csv and test.csv. The orders are synthetic: a busy shop with tight due times."""

import random
from pathlib import Path

MACHINES = ["drill", "grind", "lathe", "mill", "paint", "saw"]


def orders(weeks: range) -> str:
    lines = ["week,job,step,machine,hours,release,due,weight"]
    for week in weeks:
        rng, release = random.Random(week), 0.0
        for job in range(1, 31):
            release += rng.expovariate(1 / 2.5) if job > 8 else 0.0
            route = rng.sample(MACHINES, rng.randint(3, 5))
            hours = [round(rng.uniform(0.5, 8), 1) for _ in route]
            due = release + sum(hours) * rng.uniform(1.3, 3)
            terms = f"{release:.1f},{due:.1f},{rng.choice((1, 2, 2, 2, 4))}"
            for step, (machine, taken) in enumerate(zip(route, hours, strict=True), 1):
                lines.append(f"{week},J{job:02},{step},{machine},{taken},{terms}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("train.csv").write_text(orders(range(1, 13)))
    Path(__file__).with_name("test.csv").write_text(orders(range(13, 25)))
