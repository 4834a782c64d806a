"""How soon the commands answer, against importing a library that they might have needed."""

import statistics
import subprocess
import sys
import time

from benchmarks.meters import DGS, command, median_seconds, scratch
from support.endpoint import MODEL, ScriptedEndpoint
from support.runs import reply

PAPERS = "--method", "dgs"


def seconds(*words, repeats=15):
    return median_seconds(lambda: command(*words), repeats)


def launch_to_first_sample():
    arrivals, waits = [], []

    def script(index, body):
        arrivals.append(time.perf_counter())
        return reply(index)

    with ScriptedEndpoint(script) as endpoint:
        run = [DGS, "run", "tardiness.py", *PAPERS, "--llm", MODEL, "--base-url", endpoint.url]
        command(*run, "--budget", 1)
        for _ in range(5):
            arrivals.clear()
            start = time.perf_counter()
            # All else is at its default, so ModernBERT loads and MLflow is mirrored meanwhile.
            with subprocess.Popen(run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as dgs:
                while not arrivals and dgs.poll() is None:
                    time.sleep(0.005)
                dgs.terminate()
            waits.append(arrivals[0] - start)
    return statistics.median(waits)


def measure():
    with scratch():
        options = "--encoder", "ngrams", "--engine", "inline", "--test-sets", "none"
        command(DGS, "run", "kp", *PAPERS, *options)
        numpy = seconds(sys.executable, "-c", "import numpy")
        figures = {"import_numpy_ms": 1000 * numpy}
        for words in ("--help", "runs", "show latest", "lineage latest"):
            figures[f"{words.split()[0]}_over_import_numpy"] = seconds(DGS, *words.split()) / numpy
        launch = launch_to_first_sample()
        prefect = seconds(
            sys.executable, "-c", "import prefect; from prefect import flow", repeats=5
        )
    return figures | {
        "import_prefect_s": prefect,
        "first_sample_s": launch,
        "first_sample_over_import_prefect": launch / prefect,
    }
