"""Phrases that notes and refusals share."""

from collections.abc import Sequence

from latentia.arrays import Ints


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed_rows(rows: Sequence[int] | Ints) -> str:
    shown = ", ".join(str(row) for row in rows[:5])
    return ("row " if len(rows) == 1 else "rows ") + shown + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'
