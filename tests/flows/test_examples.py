"""The example tasks: their searches, their scoring and their readers."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import dgs
from dgs_evaluators.loading import load_task
from support.runs import SANDBOX
from support.task_files import write

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def example(name):
    return load_task(str(EXAMPLES / name))


def read(name, folder, text):
    return example(name).read_set([write(folder, "mine.csv", text)]).instances


@pytest.mark.parametrize(
    ("name", "budget"), [("job_shop", 30), ("cache_eviction", 30), ("autoscaling", 60)]
)
def test_a_short_search_beats_the_seed_on_train_and_test(name, budget, workspace):
    options = {"engine": "inline", "sandbox": SANDBOX}
    run = dgs.run(EXAMPLES / name, budget=budget, workspace=workspace, **options)
    assert (run.method, run.generator) == ("dgs-plus", "built-in") and run.valid > 0.9 * budget
    assert run.best.score > run.seed_score
    assert run.best.test_scores["test"] > run.seed_test_scores["test"]


def test_the_job_shop_passes_every_check_with_its_starts_and_its_chart():
    checkup = dgs.doctor(EXAMPLES / "job_shop", sandbox=SANDBOX)
    statuses = {check.name: check.status for check in checkup.checks if check.name != "sandbox"}
    assert set(statuses.values()) == {"ok"} and {"starts", "draw"} <= set(statuses)


@pytest.mark.parametrize("name", ["job_shop", "cache_eviction", "autoscaling"])
def test_the_data_is_what_the_script_beside_it_makes(name, tmp_path):
    script = write(tmp_path, "make_data.py", (EXAMPLES / name / "make_data.py").read_text())
    runpy.run_path(script, run_name="__main__")
    for file in ("train.csv", "test.csv"):
        assert (tmp_path / file).read_text() == (EXAMPLES / name / file).read_text()


ORDERS = """\
job,step,machine,hours,due,weight
a,1,saw,2.5,4,1
a,2,drill,1,4,1
#7,1,saw,1,2,3
#7,2,drill,2,2,3
"""


def test_a_schedule_that_fits_on_paper_is_scored_and_a_forged_one_is_refused(tmp_path):
    task, (week,) = example("job_shop").parts, read("job_shop", tmp_path, ORDERS)
    starts = task.frame(task.seed, week)
    assert starts == [0, 1, 1, 3.5]
    assert task.score(week, starts) == 3 * (3 - 2) + 1 * (4.5 - 4)
    for forged in ([0, 0, 1, 3.5], [0, 1, 0, 3.5], [0, 1, 1], [0, 1, 1, float("nan")]):
        with pytest.raises(ValueError):
            task.score(week, forged)


def test_the_caches_seed_misses_just_what_a_plain_lru_misses():
    task = example("cache_eviction")
    trace, held, misses = task.train.instances[0], {}, 0
    for key, size in trace.requests:
        misses += held.pop(key, None) is None
        held[key] = size
        while sum(held.values()) > trace.capacity:
            del held[next(iter(held))]
    assert task.parts.frame(task.parts.seed, trace) == 100 * misses / len(trace.requests)


def test_a_new_replica_is_paid_for_before_it_serves():
    day = [(0.0, load) for load in [2.0] * 12 + [4.0] * 5]
    # For three intervals, two are warming up and two are lacking.
    cost = example("autoscaling").parts.frame(lambda *_: 4, day)
    assert cost == pytest.approx(3 * (2 + 20 * 2) / 5)


def readings(form):
    return "".join(
        form(hour, minute) + "\n" for hour in range(11, 14) for minute in range(0, 60, 5)
    )


TRACE = "key,size\nx,100\ny,250\nx,100\nz,70\n"
TRAFFIC = readings(lambda h, m: f"2030-01-02 {h}:{m:02},{h}{m}.5")
SAME = [
    (
        "job_shop",
        ORDERS,
        "\ufeffOrders\r\n\r\nDue;Job;Step;Machine;Hours;Weight;Note\r\n"
        ';A;2;"Drill ";1;;\r\n2;#7;2;drill;2;3;x\r\n;;;;;;\r\n4;a;1;SAW;2,5;1\r\n2;#7;1;saw;1;3',
    ),
    ("cache_eviction", TRACE, "# log\ntime  id  size\n1 x 100\n2  y 250\n\n3 x 100\n4 z 70"),
    ("cache_eviction", TRACE, '\ufeffBytes;URL\r\n100;"x"\r\n250;y\r\n100;x\r\n70;z\r\n;\r\n'),
    ("cache_eviction", "key\nx\ny\nx\n", "x\ny\nx\n"),
    (
        "autoscaling",
        TRAFFIC,
        'sep=;\n"Time";"sum(rate)"\n'
        + readings(lambda h, m: f"1/2/30 {(h - 1) % 12 + 1}:{m:02}:00 {'AP'[h > 11]}M;{h}{m},5"),
    ),
    (
        "autoscaling",
        TRAFFIC,
        "pod,requests_per_second,time\n"
        + readings(
            lambda h, m: f"a,{24 - h}{55 - m}.5,{1893542400 + (24 - h) * 3600 + (55 - m) * 60}"
        ),
    ),
]


@pytest.mark.parametrize(("name", "clean", "saved"), SAME, ids=[case[0] for case in SAME])
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, clean, saved, tmp_path):
    np.testing.assert_equal(read(name, tmp_path, saved), read(name, tmp_path, clean))


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("job_shop", ORDERS.replace("2.5", '"1,250"'), "line 2: hours '1,250' is ambiguous"),
        ("job_shop", ORDERS.replace("2.5", "2,5"), "line 2: there are more cells"),
        ("job_shop", ORDERS.replace("2.5", "-1"), "line 2: hours cannot be -1"),
        ("job_shop", ORDERS.replace("1,4,1", "1,9,1"), "line 3: due differs"),
        ("job_shop", ORDERS.replace("a,2", "a,1"), "line 3: job a has step 1 twice"),
        ("job_shop", ORDERS.replace("due", "deadline"), "header that names"),
        ("cache_eviction", "1,x\n2,y\n", "line 1 holds more than a key"),
        ("cache_eviction", TRACE.replace("250", "2 kB"), "line 3: the size"),
        ("cache_eviction", TRACE.replace("size", "size_kb"), "name the column"),
        ("autoscaling", TRAFFIC + "Total,900\n", "line 37: expected a date"),
        ("autoscaling", TRAFFIC.replace(".5", ",5"), "line 1 has more cells"),
        ("autoscaling", TRAFFIC.partition("\n")[0], "no day has more than 24 readings"),
    ],
    ids=lambda value: value[:14],
)
def test_a_file_that_could_be_misread_is_refused_with_its_line(name, text, reason, tmp_path):
    with pytest.raises(dgs.InputError, match=reason):
        read(name, tmp_path, text)
