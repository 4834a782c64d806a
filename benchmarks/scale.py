"""A 2,000-sample run of DGS against a 200-sample one, with Prefect and MLflow on."""

import os
import subprocess
import time
from pathlib import Path

import psutil

import dgs
from benchmarks.commands import seconds
from benchmarks.meters import DGS, scratch
from dgs_core.store.events import Committed, Opened
from dgs_core.store.journal import JournalReader
from dgs_core.store.workspace import Workspace
from support.runs import TASK

# 64 instances, as the built-in tasks have.
SMALL_INSTANCES = TASK.replace("range(6)", "range(64)").replace("14", "8")


def megabytes(folder):
    files = {file.st_ino: file.st_blocks for file in map(os.stat, Path(folder).rglob("*"))}
    return sum(files.values()) * 512 / 1e6


def peak_memory_mb(process):
    """Of the command and what it has started, the Prefect server and the mirror included."""
    peak = 0
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.5)
    assert process.returncode == 0
    return peak / 1e6


def times_of(kind, workspace):
    journal = Workspace(workspace).find("latest").journal
    return [entry.time for entry in JournalReader(journal).read() if isinstance(entry.event, kind)]


def one_run(samples):
    place = ["--workspace", f"workspace-{samples}"]
    run = [DGS, "run", "wide.py", "--method", "dgs", "--budget", str(samples), *place]
    run += ["--test-sets", "none"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    figures = {"memory_mb": peak_memory_mb(psutil.Popen([*run, "--encoder", "ngrams"], **quiet))}
    dgs.stop(workspace=place[1])
    commits = times_of(Committed, place[1])
    figures["last_100_steps_ms"] = 10 * (commits[-1] - commits[-101])
    figures["disk_mb"] = megabytes(place[1])
    for name in ("show", "lineage", "report"):
        figures[f"{name}_ms"] = 1000 * seconds(DGS, name, "latest", *place, repeats=7)
    start = time.time()
    resume = [DGS, "resume", "latest", "--budget", str(samples + 1), "--engine", "inline", *place]
    subprocess.run(resume, check=True, **quiet)
    assert len(times_of(Opened, place[1])) == 2
    figures["resume_to_next_step_s"] = times_of(Committed, place[1])[-1] - start
    return figures


def measure():
    with scratch():
        Path("wide.py").write_text(SMALL_INSTANCES)
        small, large = one_run(200), one_run(2000)
    figures = {}
    for name in small:
        figures |= {f"{name}_at_200": small[name], f"{name}_at_2000": large[name]}
        figures[f"{name}_ratio"] = large[name] / small[name]
    return figures
