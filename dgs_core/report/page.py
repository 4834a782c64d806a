"""What all reports share: tables, the template with its security policy, and saving."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dgs_core.errors import InputError
from dgs_core.report.plain import printable
from dgs_core.store.files import write_atomically, writing

REPORT = "report.html"
# Every report begins with this, and nothing else is ever overwritten.
_OPENING = "<!doctype html>\n<!-- A report by dgs, which may overwrite it. -->\n"
_SCRIPTS = ("dom", "charts", "graph", "inspector", "main")


@dataclass(frozen=True)
class Cell:
    """A table's entry that is more than text.

    Attributes:
        tone: A class of the style sheet.
        bar: A share from 0 to 1, drawn beside the text.
        program: The id of a program that the text links to.
    """

    text: str
    tone: str = ""
    bar: float | None = None
    program: str | None = None


@dataclass(frozen=True)
class Table:
    """`numbers` names the columns that are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    numbers: Sequence[int] = ()
    caption: str = ""


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: object) -> str:
    style = _static("report.css")
    script = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; img-src data:; style-src {_allow(style)}; "
        f"script-src {_allow(script)}; base-uri 'none'; form-action 'none'"
    )
    own = {"style": Markup(style), "script": Markup(script), "policy": policy}
    return _OPENING + _environment().get_template(template).render(own | values)


def save(report: str, path: Path) -> Path:
    """Replaces an earlier report, and no other file."""
    with writing(path):
        if path.exists() and not _is_report(path):
            raise InputError(
                f"{path} exists and is not a report by dgs. Remove it, or choose another name."
            )
    write_atomically(path.resolve(), report.encode())
    return path


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_OPENING)) == _OPENING


def _static(name: str) -> str:
    return (files("dgs_core.report") / "static" / name).read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("dgs_core.report"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
