"""`dgs new` and `dgs doctor`, as text."""

import shutil
import textwrap
from collections import Counter
from pathlib import Path

from dgs.api.starting import as_typed
from dgs.checkup.findings import Checkup
from dgs.cli.text import table

_MOST_COLUMNS = 110
_FEWEST_COLUMNS = 40


def describe_new(path: Path) -> str:
    name = as_typed(path)
    commands = [(f"dgs doctor {name}", "# check it"), (f"dgs run {name}", "# search")]
    opening = f"Wrote {name}, a task that works as it stands. Edit it into your own problem, then:"
    return "\n".join([opening, *table(commands, "  ")])


def describe(checkup: Checkup) -> str:
    heads = table([(check.status, check.name, "") for check in checkup.checks])
    margin = max(map(len, heads)) + 2
    width = max(min(shutil.get_terminal_size().columns, _MOST_COLUMNS) - margin, _FEWEST_COLUMNS)
    lines = []
    for head, check in zip(heads, checkup.checks, strict=True):
        for paragraph in check.message.splitlines():
            # A path or an option stays whole, so that it can be clicked or copied.
            whole = textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
            for line in whole:
                lines.append(head.ljust(margin) + line)
                head = ""
    return "\n".join([*lines, "", _verdict(checkup)])


def _verdict(checkup: Checkup) -> str:
    counts = Counter(check.status for check in checkup.checks)
    if failed := counts["failed"]:
        return f"{failed} of {len(checkup.checks)} checks failed. Mend that, and check again."
    warned = f", but mind the warning{'s' * (counts['warning'] > 1)}" if counts["warning"] else ""
    more = "" if checkup.task else " To check a task too: dgs doctor TASK"
    return f"No check failed{warned}.{more}"
