"""A stored run, open for reading: from a workspace, or from one packed file."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgs_core.errors import DamagedRunError, InputError
from dgs_core.stages import ENCODE, SCORE_ACTIONS, TRAIN_TRANSITION, TRAIN_UTILITY, Stage, blobs_of
from dgs_core.store.blobs import Blobs, checked
from dgs_core.store.files import write_atomically
from dgs_core.store.history import History
from dgs_core.store.journal import Chain
from dgs_core.store.workspace import RunFolder, Workspace

PACK_SUFFIX = ".dgs"
MAX_PACKED_FILE_BYTES = 2**30
_STORING_STAGES: tuple[Stage[Any], ...] = (ENCODE, TRAIN_UTILITY, TRAIN_TRANSITION, SCORE_ACTIONS)


@dataclass(frozen=True)
class StoredRun:
    """
    Attributes:
        winner: The exported file as it is now, if it is still there.
        folder: None for a packed run, which may be a stranger's.
    """

    history: History
    blobs: Blobs
    winner: bytes | None
    folder: RunFolder | None

    def blob_names(self) -> Iterator[tuple[int | None, str]]:
        """Every blob that the run refers to, with the step that made it."""
        history = self.history
        yield from ((None, name) for name in history.started.task.sources.values())
        yield from ((None, name) for name in history.pictures.values())
        for step, call in sorted({(step, call) for step, _, call in history.staged}):
            for stage in _STORING_STAGES:
                yield from ((step, name) for name in blobs_of(history.result(stage, step, call)))


def is_pack(name: str) -> bool:
    """A run's name holds neither a dot nor a slash."""
    return not name.strip().isalnum() and (name.endswith(PACK_SUFFIX) or Path(name).is_file())


def open_run(name: str, workspace: Workspace) -> StoredRun:
    if is_pack(name):
        return _open_pack(Path(name))
    folder = workspace.find(name)
    winner = folder.winner.read_bytes() if folder.winner.is_file() else None
    return StoredRun(folder.history(), workspace.blobs, winner, folder)


def pack(run: StoredRun, destination: Path | None) -> Path:
    if run.folder is None:
        raise InputError("That run is packed already.")
    if run.folder.is_locked():
        raise InputError(f"Run {run.history.run_id} is still running. Pack it once it has ended.")
    name = run.history.run_id + PACK_SUFFIX
    destination = destination / name if destination and destination.is_dir() else destination
    destination = destination or Path(name)
    destination = destination if destination.suffix else destination.with_suffix(PACK_SUFFIX)
    if destination.exists() and destination.name != name:
        raise InputError(f"{destination} exists. Remove it, or choose another name.")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(run.folder.journal, "journal.jsonl")
        if run.winner is not None:
            archive.writestr("best.py", run.winner)
        for blob in dict.fromkeys(blob for _, blob in run.blob_names()):
            archive.writestr(f"blobs/{blob}", run.blobs.get(blob))
    write_atomically(destination, packed.getvalue())
    return destination


class _Pack:
    """Read in place. Nothing is ever extracted, so a member's name can lead nowhere."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a run made by `dgs pack`: {error}") from None

    def __contains__(self, member: str) -> bool:
        return member in self._archive.namelist()

    def read(self, member: str) -> bytes:
        size = self._archive.getinfo(member).file_size
        if size > MAX_PACKED_FILE_BYTES:
            raise InputError(f"{self._path} holds a file of {size:,} bytes; the limit is 1 GiB.")
        try:
            with self._archive.open(member) as file:
                return file.read(size)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise DamagedRunError(f"{self._path} is damaged: {error}") from None

    def get(self, name: str) -> bytes:
        return checked(name, lambda name: self.read(f"blobs/{name}"))

    def put(self, data: bytes) -> str:
        raise TypeError("A packed run is read-only.")


def _open_pack(path: Path) -> StoredRun:
    packed = _Pack(path)
    if "journal.jsonl" not in packed:
        raise InputError(f"{path} is not a run made by `dgs pack`: it holds no journal.")
    history = History(Chain(str(path)).read(io.BytesIO(packed.read("journal.jsonl"))))
    return StoredRun(history, packed, packed.read("best.py") if "best.py" in packed else None, None)
