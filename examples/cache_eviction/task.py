"""Choose what a full cache evicts, so that as few requests as possible miss.

Objects differ in size, and the cache holds a fixed number of bytes. A missed object is always
stored, after as many evictions as it takes to make room. Time is counted in requests.
"""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

OPTIONS = {
    # The cache's size, as a share of the bytes of all objects in an instance.
    "cache_share": 0.15,
    # A trace is cut into this many instances, each starting with an empty cache.
    "pieces": 4,
}
KEY_COLUMNS = ("key", "object", "object_id", "obj_id", "url", "path", "block", "id")
SIZE_COLUMNS = ("size", "bytes", "object_size", "obj_size")


def choose_victim(idle: np.ndarray, uses: np.ndarray, size: np.ndarray, age: np.ndarray) -> int:
    """Return the position of the object to evict. Each array has an entry for each cached object.

    Args:
        idle: The time since its last request.
        uses: Its requests since it was stored, the first included.
        size: Its share of the cache's bytes.
        age: The time since it was stored.
    """
    # Least recently used.
    return int(np.argmax(idle))


HEURISTIC = choose_victim
MINIMISE = True


class Trace(NamedTuple):
    capacity: float
    requests: list[tuple[str, int]]


def read(path: Path) -> list[Trace]:
    """Requests in order: a key on each line, or a table with a key column and perhaps a size."""
    requests = _requests(path.read_text("utf-8-sig", "backslashreplace").splitlines())
    length = max(1, -(-len(requests) // OPTIONS["pieces"]))
    pieces = [requests[start : start + length] for start in range(0, len(requests), length)]
    return [Trace(OPTIONS["cache_share"] * sum(dict(piece).values()), piece) for piece in pieces]


def _requests(lines: list[str]) -> list[tuple[str, int]]:
    kept = [(n, text) for n, line in enumerate(lines, 1) if (text := line.strip(" \xa0"))]
    kept = [(number, text) for number, text in kept if not text.startswith("# ")]
    for place, (_, text) in enumerate(kept[:20]):
        delimiter = next((mark for mark in ",;\t|" if mark in text), " ")
        names = [name.lower() for name in _cells(text, delimiter)]
        key = next((names.index(name) for name in KEY_COLUMNS if name in names), None)
        if key is not None and (delimiter != " " or _is_bare(names)):
            size = next((names.index(name) for name in SIZE_COLUMNS if name in names), None)
            if size is None and re.search("size|bytes|length", text, re.I):
                raise ValueError("name the column that holds the objects' sizes `size`")
            rows = [(number, _cells(text, delimiter)) for number, text in kept[place + 1 :]]
            return [_request(n, row, len(names), key, size) for n, row in rows if any(row)]
    for number, text in kept:
        if set(text) & set(",;\t| \0"):
            raise ValueError(
                f"line {number} holds more than a key. Start the file with a header such as "
                "`time,key,size`, and save it as UTF-8"
            )
    return [(text, 1) for _, text in kept]


def _is_bare(names: list[str]) -> bool:
    """Whether these words are columns, and not a title that happens to hold `key`."""
    return len(names) == 1 or bool({"time", "timestamp", *SIZE_COLUMNS}.intersection(names))


def _cells(text: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _request(line: int, row: list[str], width: int, key: int, size: int | None) -> tuple[str, int]:
    if len(row) <= max(key, size or 0) or any(row[width:]) or not row[key]:
        raise ValueError(f"line {line}: expected {width} cells with a key among them, got {row}")
    digits = "1" if size is None else row[size].removesuffix(".0")
    if not digits.isdecimal():
        raise ValueError(f"line {line}: the size must be bytes in plain digits, not {digits!r}")
    return row[key], max(int(digits), 1)


def instances(split: str) -> list[Trace]:
    return read(Path(__file__).parent / f"{split}.csv")


def evaluate(heuristic, trace: Trace) -> float:
    """The percentage of requests that miss."""
    # The cached objects fill the first columns of the table.
    table = np.zeros((4, len(trace.requests)))
    last_use, uses, sizes, stored_at = table
    keys, place_of = [], {}
    free, misses = trace.capacity, 0
    for now, (key, size) in enumerate(trace.requests):
        if (place := place_of.get(key)) is not None:
            last_use[place] = now
            uses[place] += 1
            continue
        misses += 1
        if size > trace.capacity:
            continue
        while keys and free < size:
            n = len(keys)
            shares = sizes[:n] / trace.capacity
            victim = range(n)[heuristic(now - last_use[:n], uses[:n], shares, now - stored_at[:n])]
            free += sizes[victim]
            place_of[keys[-1]] = victim
            del place_of[keys[victim]]
            keys[victim], table[:, victim] = keys[-1], table[:, n - 1]
            keys.pop()
        place_of[key] = len(keys)
        table[:, len(keys)] = now, 1, size, now
        keys.append(key)
        free -= size
    return 100 * misses / len(trace.requests)
