"""MLflow is written to from a process of its own, where its chatter and its faults stay."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import psutil

from dgs_core.secrets import reason_of
from dgs_mlflow.link import own_tracking_uri


def run_quietly(work: Callable[[], None]) -> None:
    """If the work fails, print why in one line and exit with status 1."""
    # The next pass or command is the retry. MLflow's own would hold a finished run up for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    process = psutil.Process()
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(process.nice(), 10))
    try:
        with redirect_stdout(sys.stderr):
            work()
    except Exception as error:
        print(reason_of(error, own_tracking_uri()))
        sys.exit(1)
