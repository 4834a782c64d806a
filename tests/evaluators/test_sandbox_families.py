"""Another tool's evaluator may start processes. They are confined with it, and count with it."""

import socket
import textwrap
from contextlib import closing

import psutil
import pytest

from dgs_evaluators.loading import load_task
from dgs_evaluators.sandboxes import open_sandbox
from dgs_evaluators.sandboxes.libraries import Libraries
from dgs_evaluators.sandboxes.pool import Pool
from dgs_evaluators.sandboxes.portable import OneShotLane
from dgs_evaluators.scoring import TaskEvaluator
from support.docker_or_local import CONFINED, LIMITS, program, workload
from support.other_tools import OPENEVOLVE, folder_of

# Each stage does what the program's function of that name does.
EVALUATOR = """
import runpy
def evaluate_stage1(path): return {"combined_score": runpy.run_path(path)["f"](1)}
def evaluate_stage2(path): return {"combined_score": runpy.run_path(path).get("g", int)() or 1}
"""
PRELUDE = """
import concurrent.futures, multiprocessing, os, signal, subprocess, sys, tempfile, time
def python(code, **more):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **more)
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    changes = {"evaluator.py": EVALUATOR, "helper.py": "VALUE = 0.25", "config.yaml": None}
    return load_task(folder_of(tmp_path_factory.mktemp("family"), OPENEVOLVE, changes))


@pytest.fixture(scope="module", params=CONFINED)
def sandbox(request):
    with closing(open_sandbox(request.param)) as opened:
        yield opened


@pytest.fixture
def run(task, sandbox):
    def evaluate(body, more="", **limits):
        code = f"{PRELUDE}def f(x):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n{more}"
        return TaskEvaluator(task, task.train, sandbox, **{"timeout": 20} | limits).evaluate(code)

    return evaluate


USUAL = {
    "a script": """
        with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False) as script:
            script.write("import numpy, openevolve.evaluation_result; print(numpy.sqrt(1 / 16))")
        return float(subprocess.check_output([sys.executable, script.name], env={}))""",
    "a shell": "return float(os.popen('python -c \"import helper; print(helper.VALUE)\"').read())",
    "a script that is given up on": """
        try: python("while True: pass", timeout=0.1, start_new_session=True)
        except subprocess.TimeoutExpired: return 0.25""",
    "an alarm": """
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try: time.sleep(9)
        except ZeroDivisionError: return 0.25""",
    "a thread": "return concurrent.futures.ThreadPoolExecutor().submit(abs, -0.25).result(9)",
    "a queue": """
        queue = multiprocessing.Queue()
        multiprocessing.Process(target=lambda: queue.put(0.25)).start()
        return queue.get()""",
    "a pool": "with multiprocessing.Pool() as pool: return sum(pool.map(abs, [-0.125] * 2))",
    "an executor": "return concurrent.futures.ProcessPoolExecutor().submit(abs, -0.25).result()",
    "a copy": "import shutil; return len(open(shutil.copy2('helper.py', 'b.py')).read()) / 48",
    "asyncio": "import asyncio; return asyncio.run(asyncio.sleep(0, 0.25))",
}


@pytest.mark.parametrize("body", USUAL.values(), ids=USUAL)
def test_what_evaluators_usually_do_works(run, body):
    evaluation = run(body)
    assert (evaluation.failure, evaluation.score) == (None, 0.25)


def test_random_numbers_differ_between_scripts_and_repeat_between_evaluations(run):
    body = """
        draw = "import random; print(random.Random().random())"
        first, second = (float(python(draw).stdout) for _ in range(2))
        third = python("import numpy; print(numpy.random.default_rng().random())").stdout
        return (first - second) * float(third) / 4"""
    assert run(body).score == run(body).score != 0


SPENDTHRIFTS = {
    "a busy script": ("timeout", "python('while True: pass')"),
    "a busy orphan": ("timeout", "os.fork() or os.fork() and os._exit(0)\nwhile True: os.getpid()"),
    "many brief ones": ("timeout", "while True: python('pass')"),
    "too many at once": ("forbidden", "for _ in range(40): os.fork() or time.sleep(99)"),
    "memory in parts": (
        "memory",
        "for _ in range(4): os.fork() or (b'x' * 50 * 2**20, time.sleep(99))\ntime.sleep(99)",
    ),
    "files": ("memory", "for n in range(70): open(f'{n}', 'wb').write(bytes(2**20))"),
    "ending itself": ("crash", "os.kill(os.getpid(), signal.SIGKILL)"),
}


@pytest.mark.parametrize(("kind", "body"), SPENDTHRIFTS.values(), ids=SPENDTHRIFTS)
def test_the_limits_hold_for_all_processes_together(run, kind, body):
    assert run(body, timeout=0.3 if kind == "timeout" else 20, memory_mb=64).failure.kind == kind
    assert run("return len(os.listdir()) / 16").score == 0.25


def test_the_time_limit_is_for_each_stage(run):
    spin = "end = time.process_time() + 0.3\nwhile time.process_time() < end: pass\nreturn 1"
    assert run(spin, "def g(): return f(0) + 1", timeout=0.5).score == 2
    assert run("return 1", "def g():\n    while True: pass", timeout=0.2).failure.kind == "timeout"


def test_no_process_outlives_its_evaluation(run, tmp_path):
    sleeper = f"import time; time.sleep(99) # {tmp_path}"
    body = f"subprocess.Popen([sys.executable, '-c', {sleeper!r}], start_new_session=True)"
    assert run(f"{body}; return 0").score == 0
    assert not [p for p in psutil.process_iter(["cmdline"]) if sleeper in (p.info["cmdline"] or ())]


def test_a_second_process_reaches_no_file_port_or_process_outside(run, tmp_path):
    (tmp_path / "mine.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open({str(tmp_path / 'mine.txt')!r}).read()",
            f"open({str(tmp_path / 'new.txt')!r}, 'w')",
            f"import socket; socket.create_connection({server.getsockname()}, 5)",
            "import os, sys; os.kill(int(sys.stdin.read()), 0)",  # only asks if the worker lives
        ]
        body = f"""
            said = [python(code, input=str(os.getppid())).stderr for code in {attempts!r}]
            return sum("[Errno" in text for text in said) / 16"""
        assert run(body).score == 0.25


def test_a_native_program_on_the_same_worker_still_starts_no_process(run, sandbox):
    assert run("return python('pass').returncode").score == 0
    assert sandbox.run(program("os.fork()"), workload(), LIMITS).failure.kind == "forbidden"


def test_the_plain_worker_of_other_systems_runs_an_evaluator_too(task):
    libraries = Libraries.find(())
    with closing(Pool("none", lambda: OneShotLane(libraries), cores=1, pins=())) as plain:
        code = f"{PRELUDE}def f(x): return float(python('print(0.25)').stdout)"
        assert TaskEvaluator(task, task.train, plain).evaluate(code).score == 0.25
