"""Summaries for a terminal and for a notebook. In both, the user's text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any


def plain(text: str) -> str:
    """With control codes spelled out, so that a terminal obeys none."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def cell(value: Any, digits: int = 4) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return f"({len(value):,} bytes)" if isinstance(value, bytes) else plain(str(value))


def text_table(rows: Sequence[Mapping[str, Any]], digits: int = 4) -> list[str]:
    columns = []
    for name in rows[0] if rows else ():
        texts = [plain(name), *(cell(row[name], digits) for row in rows)]
        align = str.ljust if any(isinstance(row[name], str) for row in rows) else str.rjust
        width = max(map(len, texts))
        columns.append([align(text, width) for text in texts])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def html_table(rows: Sequence[Mapping[str, Any]]) -> str:
    head = "".join(f"<th>{escape(cell(name))}</th>" for name in (rows[0] if rows else ()))
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell(v))}</td>' for v in row.values())}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if rows else ""


def listed(facts: Mapping[str, Any]) -> str:
    """Those that are single values. Objectives are compared by their differences, so they keep more digits."""
    single = {name: value for name, value in facts.items() if isinstance(value, str | int | float)}
    return ", ".join(f"{plain(name)} {cell(value, digits=7)}" for name, value in single.items())


@dataclass(frozen=True)
class Card:
    title: str
    lines: Sequence[str] = ()
    rows: Sequence[Mapping[str, Any]] = ()
    warnings: Sequence[str] = ()

    def text(self) -> str:
        head = [plain(line) for line in (self.title, *self.lines) if line]
        parts = [head, text_table(self.rows), [f"Warning: {plain(warning)}" for warning in self.warnings]]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        lines = "".join(f"<br>{escape(line)}" for line in self.lines if line)
        warnings = "".join(f"<p><strong>Warning:</strong> {escape(warning)}</p>" for warning in self.warnings)
        # The classes keep notebooks from reading text between dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.title)}</strong>{lines}</p>'
            f"{html_table(self.rows)}{warnings}</div>"
        )


class Shown:
    """Prints as its card."""

    def card(self) -> Card:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.card().text()

    def _repr_html_(self) -> str:
        return self.card().html()
