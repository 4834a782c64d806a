"""What the Linux kernel enforces on a program: system calls by seccomp, files by Landlock."""

import ctypes
import errno
import os
import re
import signal
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
PR_SET_CHILD_SUBREAPER = 36
_SECCOMP_MODE_FILTER = 2
_CLONE_THREAD = 0x10000
_MADV_HWPOISON = 100  # From here up, advice lets root take the machine's memory out of service.
_FCNTL_COMMANDS = (0, 1, 2, 3, 4, 1030)  # duplicate a descriptor; get and set its flags
_IOCTL_COMMANDS = (0x5401, 0x5450, 0x5451)  # is it a terminal; close on exec

# Anything else fails: sockets, processes, signals to others, links, owners, modes, IPC, limits.
_SYSTEM_CALLS = """
    read readv pread64 preadv write writev pwrite64 pwritev lseek close close_range dup dup2 dup3
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat
    renameat2 ftruncate fsync fdatasync umask pipe pipe2 poll ppoll select pselect6
    brk mmap munmap mremap mprotect msync membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall pause alarm getitimer setitimer nanosleep clock_nanosleep
    clock_gettime clock_getres gettimeofday time times getrusage getrlimit getrandom uname sysinfo
    getpid getppid gettid getuid geteuid getgid getegid exit exit_group
"""
# Another tool's evaluator may also run programs, and talk to them. `Gate` rations the first four.
_FAMILY_CALLS = """
    fork vfork kill tgkill execve arch_prctl wait4 waitid getpgid getpgrp getsid setpgid setsid
    epoll_create1 epoll_ctl epoll_wait epoll_pwait sendto recvfrom getsockname shutdown
"""
# These report success and do nothing: `shutil.copy` insists on them, and Landlock ignores them.
_IDLE_CALLS = "chmod fchmod fchmodat utimensat listxattr llistxattr flock setrlimit"
# All that `fork` and `posix_spawn` ask of `clone`, besides SIGCHLD. No namespace is among them.
_FORK_FLAGS = 0x100 | 0x4000 | 0x200000 | 0x1000000
_FIONBIO, _SET_MODE_FILTER, _NEW_LISTENER = 0x5421, 1, 8
_SYSTEM_FILES = "/lib /lib64 /usr/lib /usr/lib64 /etc/ld.so.cache /dev/urandom /usr/share/zoneinfo"


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def open_prctl() -> Callable[..., None]:
    function = ctypes.CDLL(None, use_errno=True).prctl
    function.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)

    def prctl(option: int, first: int, second: int = 0) -> None:
        if function(option, first, second, 0, 0):
            raise OSError(ctypes.get_errno(), f"the kernel refused prctl option {option}")

    return prctl


def system_call_filter(*, family: bool = False) -> Callable[[], None]:
    """Compile the filter once, and return what applies it to the calling process.

    Args:
        family: For a process that has passed a `Gate`, and may start others.
    """
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in _SYSTEM_CALLS.split():
        # An old libseccomp lacks the newest names.
        with suppress(OSError):
            rules.add_rule(seccomp.ALLOW, name)
    for name, commands in (("fcntl", _FCNTL_COMMANDS), ("ioctl", _IOCTL_COMMANDS)):
        for command in commands:
            rules.add_rule(seccomp.ALLOW, name, seccomp.Arg(1, seccomp.EQ, command))
    # Before Linux 6.2, Landlock lets a file be emptied by opening it other than for writing.
    for name, flags in (("open", 1), ("openat", 2)):
        for mask, value in ((os.O_TRUNC, 0), (3, os.O_WRONLY), (3, os.O_RDWR)):
            with suppress(OSError):  # ARM has no `open`.
                rules.add_rule(
                    seccomp.ALLOW, name, seccomp.Arg(flags, seccomp.MASKED_EQ, mask, value)
                )
    rules.add_rule(seccomp.ALLOW, "madvise", seccomp.Arg(2, seccomp.LT, _MADV_HWPOISON))
    rules.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(2, seccomp.EQ, 0))
    thread = seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD)
    rules.add_rule(seccomp.ALLOW, "clone", thread)
    # A filter cannot see clone3's flags. This answer makes the C library use clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    if family:
        _add_family_rules(rules)
    return _applier(_compiled(rules))


def _add_family_rules(rules: Any) -> None:
    import pyseccomp as seccomp

    for action, names in ((seccomp.ALLOW, _FAMILY_CALLS), (seccomp.ERRNO(0), _IDLE_CALLS)):
        for name in names.split():
            with suppress(OSError):
                rules.add_rule(action, name)
    rules.add_rule(seccomp.ERRNO(0), "prlimit64", seccomp.Arg(2, seccomp.NE, 0))
    rules.add_rule(seccomp.ALLOW, "ioctl", seccomp.Arg(1, seccomp.EQ, _FIONBIO))
    plain = seccomp.Arg(0, seccomp.MASKED_EQ, ~_FORK_FLAGS % 2**32, signal.SIGCHLD)
    rules.add_rule(seccomp.ALLOW, "clone", plain)
    # Unlike datagram sockets, the two ends of a stream can reach nothing but each other.
    stream = seccomp.Arg(1, seccomp.MASKED_EQ, 0xF, socket.SOCK_STREAM)
    rules.add_rule(seccomp.ALLOW, "socketpair", seccomp.Arg(0, seccomp.EQ, socket.AF_UNIX), stream)


def _compiled(rules: Any) -> _Filter:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        instructions = file.read()
    return _Filter(len(instructions) // 8, instructions)


def _applier(compiled: _Filter) -> Callable[[], None]:
    prctl = open_prctl()

    def apply() -> None:
        prctl(PR_SET_NO_NEW_PRIVS, 1)
        prctl(PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(compiled))

    return apply


class Gate:
    """Makes each fork and each signal of a process and its descendants wait for the worker's word.

    Attributes:
        signal_calls: The numbers of the system calls that send a signal.
    """

    def __init__(self, *, can_open: bool) -> None:
        import pyseccomp as seccomp

        def rules(action: int) -> _Filter:
            gated = seccomp.SyscallFilter(seccomp.ALLOW)
            gated.add_rule(action, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, 0))
            for name in _FAMILY_CALLS.split()[:4]:
                with suppress(OSError):  # ARM has no `fork`.
                    gated.add_rule(action, name)
            return _compiled(gated)

        def number(name: str) -> int:
            return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

        self._asking = None
        with suppress(OSError):  # An old libseccomp.
            self._asking = rules(seccomp.NOTIFY) if can_open else None
        self._shut = _applier(rules(seccomp.ERRNO(errno.EPERM)))
        self._seccomp, self.signal_calls = (
            number("seccomp"),
            frozenset(map(number, ("kill", "tgkill"))),
        )

    def enter(self, line: socket.socket) -> None:
        """Send the worker its end. Where the kernel has none to give, the answer is always no."""
        open_prctl()(PR_SET_NO_NEW_PRIVS, 1)
        listener = -1
        if self._asking:
            arguments = map(ctypes.c_long, (self._seccomp, _SET_MODE_FILTER, _NEW_LISTENER))
            listener = ctypes.CDLL(None).syscall(*arguments, ctypes.byref(self._asking))
        if listener < 0:
            self._shut()
        else:
            socket.send_fds(line, [b"g"], [listener])
            os.close(listener)


def file_rules(
    scratch: Path, libraries: Iterable[Path], *, family: bool = False
) -> Callable[[], None]:
    """Return what limits the calling process to reading libraries and writing to `scratch`.

    Args:
        family: It may also run Python and the shell.
    """
    from landlock import FSAccess, Ruleset

    rules = Ruleset()
    standard = Path(sysconfig.get_path("stdlib"))
    # Python's own folders may hold other packages, or sit among the user's files.
    readable = {
        *libraries,
        *map(Path, _SYSTEM_FILES.split()),
        *(path for path in standard.iterdir() if not path.name.endswith("-packages")),
        *(Path(entry) for entry in sys.path if entry.endswith("lib-dynload")),
        *Path(sys.base_prefix, "lib").glob("*.so*"),
        *Path("/usr/local/lib").glob("*.so*"),
    }
    for path in filter(os.path.exists, readable):
        listing = FSAccess.READ_DIR if path.is_dir() else 0
        rules.allow(path, rules=FSAccess.READ_FILE | listing)
    rules.allow(standard, rules=FSAccess.READ_DIR)
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    rules.allow(scratch)
    if family:
        loaders = re.findall(r"/\S*/ld[-.]\S*", Path("/proc/self/maps").read_text())
        for program in filter(os.path.exists, {sys.executable, "/bin/sh", *loaders}):
            rules.allow(program, rules=FSAccess.READ_FILE | FSAccess.EXECUTE)

    def apply() -> None:
        ctypes.set_errno(0)  # The binding would take an earlier call's error for its own.
        rules.apply()

    return apply
