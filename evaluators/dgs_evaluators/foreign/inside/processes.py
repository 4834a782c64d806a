"""Lets `multiprocessing` work without /dev/shm, which other programs on the machine share."""

import ctypes
import mmap
import os
from typing import Any

_MOST_WORKERS = 4
_SEMAPHORE_BYTES = 64
_semaphores: list[mmap.mmap] = []


def adapt_multiprocessing() -> None:
    import _multiprocessing  # type: ignore[import-not-found]
    import multiprocessing.heap
    import multiprocessing.synchronize

    named: Any = _multiprocessing.SemLock

    def unnamed(kind: int, value: int, most: int, name: str, unlink: bool) -> Any:
        """In memory that forks inherit."""
        _semaphores.append(mmap.mmap(-1, _SEMAPHORE_BYTES))
        address = ctypes.addressof(ctypes.c_char.from_buffer(_semaphores[-1]))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        return named._rebuild(address, kind, most, None)

    vars(_multiprocessing)["SemLock"] = unnamed
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    multiprocessing.set_start_method("fork", force=True)
    # A pool has a process for each core by default, which may be more than the sandbox allows.
    vars(os).update(cpu_count=lambda: _MOST_WORKERS, process_cpu_count=lambda: _MOST_WORKERS)
