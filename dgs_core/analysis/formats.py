"""A table as CSV, Markdown or LaTeX. Names from users' files stay text in each."""

import math
import re

import pandas as pd

from dgs_core.report.plain import printable

# Where a spreadsheet would begin a formula. In many languages it splits a line at semicolons.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    # After a row's end, LaTeX would take these for its arguments.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, as people read them."""
    rows = table.itertuples(index=False, name=None)
    return [[_shown(value) for value in row] for row in (table.columns, *rows)]


def _shown(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return one_line(str(value))


def to_csv(table: pd.DataFrame) -> str:
    safe = table.map(_no_formula).rename(columns=_no_formula)
    return str(safe.to_csv(index=False, lineterminator="\r\n"))


def _no_formula(value: object) -> object:
    return _FORMULA.sub("'", printable(value)) if isinstance(value, str) else value


def is_numeric(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    header, *rows = ([_markdown(cell) for cell in row] for row in cells(table))
    rule = ["--:" if is_number else "---" for is_number in is_numeric(table)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", _markdown(one_line(caption)), ""])


def _markdown(text: str) -> str:
    # An underscore within a word is no emphasis.
    return re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """It needs the packages booktabs and longtable."""
    header, *rows = (" & ".join(c.translate(_LATEX) for c in row) + r" \\" for row in cells(table))
    columns = "".join("r" if is_number else "l" for is_number in is_numeric(table))
    lines = [
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{one_line(caption).translate(_LATEX)}}} \\",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"
