"""Seconds for each command and for its Python function, on small and large inputs.

The function is timed on its second call, so without the imports.
"""

import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import dgs
from benchmarks.meters import DGS, command, median_seconds, scratch
from dgs_core.store.events import Ended, Started
from dgs_core.store.journal import JournalReader, create_journal
from dgs_core.store.workspace import Workspace
from support.endpoint import MODEL, ScriptedEndpoint
from support.runs import TASK, reply

INLINE = {"method": "dgs", "engine": "inline", "encoder": "ngrams", "test_sets": "none"}


def write_inputs():
    rng = np.random.default_rng(2027)
    for cities in (50, 1000):
        rows = "".join(
            f"{i + 1} {x} {y}\n" for i, (x, y) in enumerate(rng.integers(0, 9999, (cities, 2)))
        )
        head = f"TYPE: TSP\nDIMENSION: {cities}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
        Path(f"{cities}.tsp").write_text(head + rows)
    for items in (100, 10_000):
        sizes = "\n".join(map(str, rng.integers(20, 100, items)))
        Path(f"{items}.bpp").write_text(f"{items}\n150\n{sizes}\n")
        rows = "".join(f"{value} {weight}\n" for value, weight in rng.integers(1, 1000, (items, 2)))
        Path(f"{items}.kp").write_text(f"{items} {125 * items}\n{rows}")
    for instances in (1, 1000):
        Path(f"instances_{instances}.py").write_text(
            TASK.replace("range(6)", f"range({instances})")
        )


def copy_run(run_id, workspace, count):
    entries = list(JournalReader(Workspace().find(run_id).journal).read())
    for number in range(count):
        name, copy = f"c{number:011d}", []
        for entry in entries:
            if isinstance(event := entry.event, Started):
                event = replace(event, run_id=name)
            elif isinstance(event, Ended):
                event = replace(event, summary=replace(event.summary, run_id=name))
            copy.append(replace(entry, time=time.time(), event=event))
        create_journal(Workspace(workspace).run_folder(name).journal, copy)


def long_reply(index, body):
    terms = "".join(
        f" \\\n        + {(index + k) % 97 / 1e4} * due / (now + {k + 1})" for k in range(110)
    )
    return reply(index, "weight / duration" + terms)


def both_ways(name, function, *arguments, **options):
    words = [DGS, function.__name__, *arguments]
    for option, value in options.items():
        values = [f"{k}={v}" for k, v in value.items()] if option == "set" else np.ravel(value)
        words += [f"--{option.replace('_', '-')}", *values]
    by_command = median_seconds(lambda: command(*words), 1)
    function(*arguments, **options)
    by_function = median_seconds(lambda: function(*arguments, **options), 1)
    return {f"{name}: command": by_command, f"{name}: function": by_function}


def measure():
    figures = {}
    with scratch(), ScriptedEndpoint(long_reply) as endpoint:
        write_inputs()
        # The first use of Docker may build its image.
        dgs.eval("tardiness.py")
        for task, file in [
            ("tsp", "50.tsp"),
            ("tsp", "1000.tsp"),
            ("obp", "100.bpp"),
            ("obp", "10000.bpp"),
            ("kp", "100.kp"),
            ("kp", "10000.kp"),
        ]:
            figures |= both_ways(f"eval {task} {file}", dgs.eval, task, instances=[file])
        llm = {"llm": MODEL, "base_url": endpoint.url, "encoder": "modernbert", "budget": 22}
        searches = {
            "run 22, 1000.tsp": ("tsp", {"train": ["1000.tsp"], "budget": 22}),
            "run 22, 2,000-token programs": ("tardiness.py", llm),
            "run 50, 1,000 instances": ("instances_1000.py", {"budget": 50}),
            "run 50, 1 instance": ("instances_1.py", {"budget": 50}),
            "run 200, K = 30": ("tardiness.py", {"set": {"pool_size": 30}}),
            "run 200, K = 10": ("tardiness.py", {}),
        }
        for name, (task, options) in searches.items():
            figures |= both_ways(name, dgs.run, task, **INLINE | options)
        run_id = dgs.show("latest").run_id
        for function in (dgs.show, dgs.lineage, dgs.replay, dgs.pack, dgs.resume):
            figures |= both_ways(f"{function.__name__}, 200 samples", function, run_id)
        figures |= both_ways("rerun the last 10", dgs.rerun, run_id, from_step=190)
        for count in (1, 500):
            copy_run(run_id, f"many-{count}", count)
            figures |= both_ways(f"runs, of {count}", dgs.runs, workspace=f"many-{count}")
            figures |= both_ways(
                f"show latest, of {count}", dgs.show, "latest", workspace=f"many-{count}"
            )
    return figures
