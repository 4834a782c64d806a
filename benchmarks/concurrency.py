"""200 samples of each DGS on TSP at its defaults, from an endpoint that takes 4 s a reply."""

import json
import time

from benchmarks.evaluation import TEN_LINES
from benchmarks.meters import DGS, command, scratch
from support.endpoint import MODEL, ScriptedEndpoint, delay


def script(index, body):
    code = TEN_LINES["tsp"].replace("0.3", f"{index * 0.618 % 1:.4f}")
    return delay(4, f"{{Idea {index}.}}\n```python\n{code}```")


def measure():
    figures = {}
    with scratch(), ScriptedEndpoint(script) as endpoint:
        run = [DGS, "run", "tsp", "--llm", MODEL, "--base-url", endpoint.url, "--json"]
        command(*run, "--budget", 1)
        for method in ("dgs", "dgs-plus"):
            seconds = {}
            for concurrency in (8, 1):
                start = time.perf_counter()
                done = json.loads(command(*run, "--method", method, "--concurrency", concurrency))
                seconds[concurrency] = time.perf_counter() - start
                assert done["valid"] == 200
            figures |= {f"{method}_concurrency_{n}_s": taken for n, taken in seconds.items()}
            figures[f"{method}_speed_up"] = seconds[1] / seconds[8]
    return figures
