"""Clocks, and the scratch folder that the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import dgs
from support.runs import TASK

DGS = str(Path(sys.executable).with_name("dgs"))


@dataclass
class Cost:
    cpu: float = 0.0
    wall: float = 0.0


def _busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0)


@contextmanager
def machine_cost(*, with_this_process=True):
    """CPU time of the whole machine, so that servers, workers and containers all count."""
    cost = Cost()
    busy, own, wall = _busy_seconds(), time.process_time(), time.perf_counter()
    yield cost
    cost.wall = time.perf_counter() - wall
    cost.cpu = _busy_seconds() - busy - (0 if with_this_process else time.process_time() - own)


def median_seconds(work, repeats=5, clock=time.perf_counter):
    def once():
        start = clock()
        work()
        return clock() - start

    return statistics.median(once() for _ in range(repeats))


def command(*words):
    """Run to the end, or fail with what the command printed."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=1800)
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


@contextmanager
def scratch():
    """A new working folder that holds the tiny task `tardiness.py`, and no outside services."""
    for name in [n for n in os.environ if n.startswith(("OPENAI_", "PREFECT_", "MLFLOW_"))]:
        del os.environ[name]
    os.environ.pop("DGS_WORKSPACE", None)
    before = Path.cwd()
    # A server that has just been stopped may still be closing its files.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        Path("tardiness.py").write_text(TASK)
        try:
            yield Path(folder)
        finally:
            dgs.stop()
            os.chdir(before)
