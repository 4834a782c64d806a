"""Reads the files that go to the sandbox with another tool's task. Secrets stay behind."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgs_core.errors import InputError
from dgs_core.secrets import MASK, scrub

MAX_BYTES = 200 * 2**20
MAX_FILES = 5_000

_NOT_THE_TASKS = re.compile(
    r"\..*|__pycache__|node_modules|mlruns|dgs-workspace|openevolve_output.*|.*\.(dgs|pyc)"
)
_SECRET_FILE = re.compile(
    r".*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|(credentials?|secrets?|(\w*[_-])?api[_-]?keys?)(\.\w+)?",
    re.I,
)
_WORKSPACE_PARTS = {"runs", "blobs", "cache", "prefect", "tracking", "studies", "gp-ucb", "tasks"}
_WORKSPACE_SIGNS = ("runs/*/journal.jsonl", "prefect/prefect.db", "tracking/mlflow.db")
_LARGEST_MASKED = 2**20
_KEY_NAME = r"""(api[_-]?key["']?\]?(?:[ \t]*:[ \t]*str)?[ \t]*[:=][ \t]*)"""
_QUOTED_KEY = re.compile(rf"""{_KEY_NAME}(["'])(?!\$)[^"'\r\n]+\2""", re.I)
_BARE_KEY = re.compile(rf"""{_KEY_NAME}(?![$"'&*|>]|null\b)[\w.+/=-]+""", re.I)
_BARE_KEYS_IN = {".yaml", ".yml", ".ini", ".cfg", ".sh", ".md"}
_LIKE_A_KEY = re.compile(r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}")


class Folder:
    """A task's folder, as the sandbox sees it.

    Args:
        secrets: Keys and addresses from the task's configuration.

    Attributes:
        files: Contents by path within the folder.
        withheld: What the user might expect the sandbox to get, and why it does not.
    """

    def __init__(self, path: Path, secrets: Sequence[str]) -> None:
        self.path, self._secrets = path, secrets
        self.withheld: list[str] = []
        try:
            self.files = {name: self.read(file) for name, file in self._within_limits().items()}
        except OSError as error:
            fault = f"{error.filename} cannot be read: {error.strerror}"
            raise InputError(f"{fault}. Move it out of the task's folder.") from None

    def read(self, file: Path) -> bytes:
        """The content, with any key in it masked."""
        content = file.read_bytes()
        if len(content) > _LARGEST_MASKED or b"\0" in content:
            return content
        text = content.decode(errors="surrogateescape")
        text = scrub(text, *(secret for secret in self._secrets if "://" in secret))
        for secret in self._secrets:
            if "://" not in secret and len(secret) >= 12:  # a short one may be a common word
                text = text.replace(secret, MASK)
        text = _QUOTED_KEY.sub(rf"\1\2{MASK}\2", _LIKE_A_KEY.sub(MASK, text))
        if file.suffix in _BARE_KEYS_IN:
            text = _BARE_KEY.sub(rf"\1{MASK}", text)
        return text.encode(errors="surrogateescape")

    def _within_limits(self) -> dict[str, Path]:
        found, size = {}, 0
        for file in self._walk(self.path):
            found[file.relative_to(self.path).as_posix()] = file
            size += file.stat().st_size
            if size > MAX_BYTES or len(found) > MAX_FILES:
                raise InputError(
                    f"{self.path} holds more than {MAX_BYTES >> 20} MB or {MAX_FILES:,} files, the "
                    "limit for a folder that is copied into the sandbox. Move out what the "
                    "evaluator does not need."
                )
        return found

    def _walk(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        is_workspace = _is_workspace(folder)
        if above and (is_workspace or (folder / "pyvenv.cfg").exists()):
            return
        above = (*above, folder.resolve())
        for entry in sorted(folder.iterdir()):
            name, real = entry.relative_to(self.path).as_posix(), Path(os.path.realpath(entry))
            if _NOT_THE_TASKS.fullmatch(entry.name) or (is_workspace and name in _WORKSPACE_PARTS):
                continue
            if not real.is_relative_to(self.path):
                self.withheld.append(f"{name} (a link out of the folder)")
            elif any(map(_SECRET_FILE.fullmatch, (entry.name, real.name))):
                self.withheld.append(f"{name} (it may hold a secret)")
            elif any(map(_NOT_THE_TASKS.fullmatch, real.relative_to(self.path).parts)):
                self.withheld.append(f"{name} (a link to a hidden file)")
            elif entry.is_file():
                yield entry
            elif entry.is_dir() and real not in above:
                yield from self._walk(entry, above)


def _is_workspace(folder: Path) -> bool:
    return any(any(folder.glob(sign)) for sign in _WORKSPACE_SIGNS)
