"""The whole loop's cost for one more sample, on a tiny task and an endpoint that answers at once.

It is the difference between a long and a short run, so start-up cancels. The endpoint's own time
is left out. The peers take part if `make peers` has installed them.
"""

import json
import statistics
from pathlib import Path

from benchmarks.meters import DGS, command, machine_cost, scratch
from support.endpoint import MODEL, ScriptedEndpoint
from support.runs import reply

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = PEERS / ".venv/bin/python"
ROUNDS = 3


def ours(engine, method):
    def search(url, samples):
        words = "--llm", MODEL, "--base-url", url, "--budget", samples, "--test-sets", "none"
        options = "--method", method, "--engine", engine, "--encoder", "ngrams", "--json"
        return json.loads(command(DGS, "run", "tardiness.py", *words, *options))["best"]["score"]

    return search


def peer(script):
    return lambda url, samples: float(
        command(PEER_PYTHON, PEERS / script, url, samples).split()[-1]
    )


def per_sample(search, few, many, endpoint, seed_score):
    def run(samples):
        before = len(endpoint.requests)
        with machine_cost(with_this_process=False) as cost:
            best = search(endpoint.url, samples)
        assert best > seed_score, "a search that scored nothing proves nothing"
        return cost, len(endpoint.requests) - before

    (short, short_count), (long, long_count) = run(few), run(many)
    extra = long_count - short_count
    return 1000 * (long.cpu - short.cpu) / extra, 1000 * (long.wall - short.wall) / extra


def measure():
    searches = {
        "inline_eoh": (ours("inline", "eoh"), 20, 1020),
        "prefect_eoh": (ours("prefect", "eoh"), 20, 220),
        "prefect_dgs": (ours("prefect", "dgs"), 30, 130),
        # For each sample, with the free edits that come with it.
        "prefect_dgs_plus": (ours("prefect", "dgs-plus"), 30, 130),
    }
    if PEER_PYTHON.exists():
        searches["openevolve"] = peer("run_openevolve.py"), 20, 420
        searches["llm4ad"] = peer("run_llm4ad.py"), 12, 42
    rounds = {name: [] for name in searches}
    with scratch(), ScriptedEndpoint(lambda index, body: reply(index)) as endpoint:
        seed_score = json.loads(command(DGS, "eval", "tardiness.py", "--json"))[0]["score"]
        searches["prefect_eoh"][0](endpoint.url, 2)
        for _ in range(ROUNDS):
            for name, search in searches.items():
                rounds[name].append(per_sample(*search, endpoint, seed_score))
    figures = {}
    for name, costs in rounds.items():
        cpu, wall = map(statistics.median, zip(*costs, strict=True))
        figures |= {f"{name}_cpu_ms": cpu, f"{name}_wall_ms": wall}
    if PEER_PYTHON.exists():
        for name, other in [("inline_eoh", "openevolve"), ("prefect_eoh", "llm4ad")]:
            for clock in ("cpu", "wall"):
                share = figures[f"{name}_{clock}_ms"] / figures[f"{other}_{clock}_ms"]
                figures[f"{name}_as_share_of_{other}_{clock}"] = share
    return figures
