"""Keeps a model's or a file's text from acting on whatever shows it."""

import re

# Escape sequences, carriage returns, what UTF-8 cannot hold, and the invisible marks that reorder
# a line or hide text in it. Joiners stay, since scripts and emoji need them.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    r"""Each such character is spelt out, as in `\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
