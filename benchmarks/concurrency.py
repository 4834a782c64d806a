"""200 samples of each DGS on TSP at its defaults, from an endpoint that takes 4 s a reply."""

import json
import time

from benchmarks.evaluation import TEN_LINES
from benchmarks.meters import DGS, command, scratch
from support.endpoint import MODEL, ScriptedEndpoint, delay

RUNS = (("dgs-plus", 8), ("dgs", 8), ("dgs", 1))


def script(index, body):
    code = TEN_LINES["tsp"].replace("0.3", f"{index * 0.618 % 1:.4f}")
    return delay(4, f"{{Idea {index}.}}\n```python\n{code}```")


def measure():
    with scratch(), ScriptedEndpoint(script) as endpoint:
        run = [DGS, "run", "tsp", "--llm", MODEL, "--base-url", endpoint.url, "--json"]
        command(*run, "--budget", 1)
        figures = {f"{m}_concurrency_{n}_s": seconds(run, m, n) for m, n in RUNS}
    return figures | {
        "dgs_speed_up": figures["dgs_concurrency_1_s"] / figures["dgs_concurrency_8_s"]
    }


def seconds(run, method, concurrency):
    start = time.perf_counter()
    done = json.loads(command(*run, "--method", method, "--concurrency", concurrency))
    assert done["valid"] == 200
    return time.perf_counter() - start
