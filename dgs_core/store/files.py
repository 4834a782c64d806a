"""Writes that either happen whole or not at all, and by one process at a time."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgs_core.errors import DgsError, InfrastructureError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk, or a folder that may not be written, into a message."""
    try:
        yield
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write {path}: {error.strerror}. Make room or allow writing, then try again."
        ) from error


@contextmanager
def only_writer(lock_file: Path, what: str) -> Iterator[None]:
    """Be the one writer of a run or a study. The system frees the lock when the process dies."""
    from filelock import FileLock, Timeout

    # The wait outlasts a reader that is only asking whether it is locked.
    lock = FileLock(lock_file, timeout=1)
    with writing(lock_file):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise DgsError(
                f"{what} is running in another process. Wait for it, or stop it."
            ) from None
    try:
        yield
    finally:
        lock.release()


def write_atomically(path: Path, data: bytes, *, mode: int = 0o644) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
