"""A tiny task, replies for it, and views of stored runs."""

import sys

from dgs_core.store.workspace import Workspace
from support.endpoint import MODEL

TASK = '''"""Order jobs on one machine so that total weighted tardiness is small."""

import numpy as np


def priority(now: float, duration: np.ndarray, due: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Score each waiting job; the highest runs next."""
    return -due


HEURISTIC = priority


def instances(split):
    rng = np.random.default_rng(0 if split == "train" else 1)
    return [
        (rng.uniform(1, 10, 14), rng.uniform(5, 50, 14), rng.uniform(1, 5, 14)) for _ in range(6)
    ]


def evaluate(heuristic, instance):
    duration, due, weight = instance
    waiting, now, cost = np.arange(len(due)), 0.0, 0.0
    while len(waiting):
        job = waiting[np.argmax(heuristic(now, duration[waiting], due[waiting], weight[waiting]))]
        waiting = waiting[waiting != job]
        now += duration[job]
        cost += weight[job] * max(0.0, now - due[job])
    return -cost
'''

# One instance leaves nothing to race on, and its 1,120 calls make a probe cheap.
ONE_LONG_INSTANCE = (
    TASK
    + """
small_instances, evaluate_small = instances, evaluate


def instances(split):
    return [small_instances(split)[:4] * 20]


def evaluate(heuristic, days):
    return sum(evaluate_small(heuristic, day) for day in days)
"""
)

# Quicker to start than a container. The sandboxes have their own tests.
SANDBOX = "local" if sys.platform == "linux" else "none"
# Guided steps begin at step 6, and steps 6, 9, 12... are full updates.
SHORT = {"initial": 3, "warmup": 3, "full_update_every": 3}
QUICK_STUDY = {"encoder": "ngrams", "sandbox": SANDBOX, "engine": "inline", "set": SHORT}
# Under the paper's method each step is a sample, which keeps a test's sums simple.
QUICK = {"method": "dgs"} | QUICK_STUDY
QUICK_OPTIONS = ["--method", "dgs", "--encoder", "ngrams", "--sandbox", SANDBOX]
QUICK_OPTIONS += ["--set", *(f"{k}={v}" for k, v in SHORT.items())]
PRICES = {"llm.input_price": 1.0, "llm.output_price": 4.0}


def quick(**options):
    """Arguments of `dgs.run` for a short run in line. `method=None` is the default method."""
    is_plus = options.get("method", "dgs") in (None, "dgs-plus")
    short = {"initial": SHORT["initial"]} if is_plus else SHORT
    return QUICK | options | {"set": short | options.get("set", {})}


def paid(endpoint, **options):
    """The same, against a scripted endpoint with known prices."""
    options["set"] = PRICES | options.get("set", {})
    return quick(llm=MODEL, base_url=endpoint.url, **options)


def reply(number, body="weight / duration - {slope} * due"):
    """A valid reply. Different numbers mostly give different scores."""
    slope = round(0.002 + (number * 0.618) % 1 * 0.2, 5)
    return (
        f"{{Idea {number}.}}\n```python\ndef priority(now, duration, due, weight):\n"
        f"    return {body.format(slope=slope)}\n```"
    )


def history(workspace, run_id):
    return Workspace(workspace).find(run_id).history()


def course(workspace, run_id):
    """What a run decided and found, step by step, without its timings."""
    stored = history(workspace, run_id)
    return [
        (c.id, c.action, stored.decided[c.step].prompt, c.program, c.score)
        for c in stored.candidates.values()
    ]


def files_holding(secret, folder):
    return [p for p in folder.rglob("*") if p.is_file() and secret.encode() in p.read_bytes()]
