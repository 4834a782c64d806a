"""The winner as a stand-alone file, whose header leads back to its run."""

import re
import subprocess
import textwrap
from itertools import dropwhile
from pathlib import Path

from dgs_core.errors import InputError
from dgs_core.gains import Gain
from dgs_core.plurals import counted
from dgs_core.records import BUILT_IN, Program
from dgs_core.store.history import EDITED, GIVEN
from dgs_core.summary import Best, RunSummary
from dgs_core.text_files import read_text

_ORIGIN = re.compile(r"^# dgs run (\w+), program (\w+)\s*$", re.MULTILINE)
_WRITERS = {BUILT_IN: "the built-in generator", GIVEN: "the task's author", EDITED: "free edits"}
_LINE_LENGTH = 100


def format_score(score: float | None) -> str:
    return "failed" if score is None else f"{score:.6g}"


def format_gain(gain: Gain | None) -> str:
    if gain is None:
        return ""
    if gain.low is None:
        return f"{gain.mean:+.4g} on one instance"
    interval = f"95% interval {gain.low:+.4g} to {gain.high:+.4g}"
    return f"{gain.mean:+.4g} ({interval}, {gain.instances:,} instances)"


def score_rows(run: RunSummary, best: Best) -> list[tuple[str, str, str, str]]:
    """Each set's name, with the winner's score, the seed's and, on a test set, the gain."""
    rows = [("train", format_score(best.score), format_score(run.seed_score), "")]
    for name, score in best.test_scores.items():
        label = name if name == "test" else f"test {name}"
        seed, gain = run.seed_test_scores.get(name), best.test_gains.get(name)
        rows.append((label, format_score(score), format_score(seed), format_gain(gain)))
    return rows


def in_words(generator: str) -> str:
    return " and ".join(_WRITERS.get(name, name) for name in generator.split(" + "))


def effort(run: RunSummary) -> str:
    samples = "" if run.generator == EDITED else f"{counted(run.samples, 'sample')} and "
    return samples + counted(round(run.evaluations, 1), "evaluation")


def winner_file(run: RunSummary, best: Best, program: Program) -> str:
    writer = in_words(best.generator)
    if best.generator == EDITED != run.generator:
        writer += f" of programs by {in_words(run.generator)}"
    paragraphs = [
        f"dgs run {run.run_id}, program {best.id}",
        # Python reads an encoding declaration from the second line too, so that one stays ours.
        "Scores are signed so that higher is better.",
        f"Task {run.task}, method {run.method}, written by {writer} at step {best.step}.",
        f"The search began on {run.started[:10]} with --seed {run.seed}, and took {effort(run)}.",
        *(
            f"{name}: {score} (seed {seed})" + (f", gain {gain}" if gain else "")
            for name, score, seed, gain in score_rows(run, best)
        ),
        f"Warning: {best.warning}" if best.warning else "",
        f"Idea: {program.idea}" if program.idea else "",
    ]
    width = _LINE_LENGTH - len("# ")
    lines = [line for text in paragraphs for line in textwrap.wrap(_one_line(text), width)]
    return "".join(f"# {line}\n" for line in lines) + "\n" + _formatted(program.code)


def _formatted(code: str) -> str:
    from ruff import find_ruff_bin

    command = [find_ruff_bin(), "format", "--isolated", f"--line-length={_LINE_LENGTH}", "-"]
    done = subprocess.run(command, input=code, capture_output=True, encoding="utf-8", check=False)
    # Python has run this program, so it is the winner even if the formatter cannot parse it.
    return code.rstrip() + "\n" if done.returncode else done.stdout


def origin_of(path: Path) -> tuple[str, str]:
    """The run and the program that an exported file names."""
    if (match := _ORIGIN.search(read_text(path))) is None:
        raise InputError(
            f"{path} lacks the line `# dgs run ID, program ID` that dgs writes. "
            "Name the run instead."
        )
    return match[1], match[2]


def without_header(text: str) -> str:
    """An exported file's header would misstate the run and the scores of a changed copy."""
    if not _ORIGIN.match(text):
        return text
    return "".join(dropwhile(lambda line: line.startswith("# "), text.splitlines(keepends=True)))


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
