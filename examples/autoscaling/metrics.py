"""Reads a dashboard's CSV export: a time and the requests per second on each line.

A time is a date and a time of day, or Unix seconds or milliseconds. The date only tells one day
from another, so it may be written in any way. If there are more than two columns, a header must
name them `time` and `requests_per_second`.
"""

import csv
import re
from collections import defaultdict
from pathlib import Path

_CLOCK = re.compile(
    r"(.*\d)[\sT,]+(\d\d?):(\d\d)(?::(\d\d))?[.,\d]*\s*([AP]M)?(?:[\sZ+-].*)?", re.I
)
_UNIX = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?")
_RATE = re.compile(r"(\d+[.,]?\d*|\.\d+)(e[-+]?\d\d?)?", re.I)
_GROUPED = re.compile(r"[1-9]\d?\d?([.,])\d\d\d")


def _day_and_hour(text: str) -> tuple[object, float] | None:
    if unix := _UNIX.fullmatch(text):
        day, seconds = divmod(int(unix[1]), 86_400)
        return day, seconds / 3600
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    day, hour, minute, second, half = clock.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return day, (3600 * hours + 60 * int(minute) + int(second or 0)) / 3600


def read_days(path: Path) -> list[list[tuple[float, float]]]:
    """Each day's hours and rates, earliest first. A reading with no value is left out."""
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    last = next((line for line in reversed(lines) if re.search(r"\d:\d|\d{10}", line)), "")
    delimiter = next((mark for mark in ";\t|" if mark in last), ",")
    time_at, rate_at, width = 0, 1, 2
    days: dict[object, list[tuple[float, float]]] = defaultdict(list)
    for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
        cells = [cell.strip() for cell in row]
        names = [cell.lower().replace(" ", "_") for cell in cells]
        if not any(cells) or cells[0].startswith("# "):
            continue
        if {"time", "requests_per_second"} <= set(names):
            time_at, rate_at = names.index("time"), names.index("requests_per_second")
            width = len(names)
            continue
        when = _day_and_hour(cells[time_at]) if len(cells) > max(time_at, rate_at) else None
        if when is None and not days:  # a title or a header
            continue
        if when is None:
            raise ValueError(
                f"line {number}: expected a date and time, and a rate, but got {cells}"
            )
        if any(cells[width:]):
            raise ValueError(
                f"line {number} has more cells than expected. Put a header above the columns, "
                "with `time` and `requests_per_second` in it"
            )
        if (rate := cells[rate_at]).lower() not in ("", "nan", "null", "n/a"):
            grouped = _GROUPED.fullmatch(rate)
            if not _RATE.fullmatch(rate) or (grouped and (grouped[1] == "," or delimiter == ";")):
                raise ValueError(
                    f"line {number}: expected a rate with no unit and no mark that may set off "
                    f"thousands, but got {rate!r}"
                )
            days[when[0]].append((when[1], float(rate.replace(",", "."))))
    if not days:
        raise ValueError("expected UTF-8 text with lines such as `2030-01-31 14:05,812.5`")
    return [sorted(day) for day in days.values()]
