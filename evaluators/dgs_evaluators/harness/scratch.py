"""The one folder that a program may write to. It may have left anything there."""

import os
import stat
from itertools import count
from pathlib import Path

from .wire import ENTRY_BYTES, MAX_SCRATCH_BYTES


def is_overfull(scratch: Path, given: int) -> bool:
    """`given` is the bytes that were there before the program began."""
    used, folders = -given, [str(scratch)]
    while folders and used <= MAX_SCRATCH_BYTES:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    used += max(entry.stat(follow_symlinks=False).st_size, ENTRY_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True  # Locked or too deep to measure.
    return used > MAX_SCRATCH_BYTES


def empty(scratch: Path) -> None:
    """Unlike `shutil.rmtree`, copes with locked folders and with any depth."""
    names = (scratch / f"lifted-{os.urandom(8).hex()}" for _ in count())
    while entries := list(scratch.iterdir()):
        for entry in entries:
            if not _unlock_folder(entry):
                entry.unlink()
                continue
            for inner in list(entry.iterdir()):
                _unlock_folder(inner)
                inner.rename(next(names))
            entry.rmdir()


def _unlock_folder(path: Path) -> bool:
    is_folder = stat.S_ISDIR(path.lstat().st_mode)
    if is_folder:
        path.chmod(0o700)
    return is_folder
