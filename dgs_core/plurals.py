"""A number with its noun."""


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}" + "s" * (number != 1)
