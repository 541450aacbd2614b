"""Ready models. A parameter's comment may end with `starts at` and a formula in the scales of the data."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from latentia.errors import InputError


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    code: str

    @property
    def start_formulas(self) -> dict[str, str]:
        return dict(re.findall(r"^param (\w+) .*; starts at (.+)$", self.code, re.MULTILINE))


@cache
def entries() -> dict[str, Entry]:
    texts = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("*.model"))}
    return {name: Entry(name, code.splitlines()[0].strip("# ."), code) for name, code in texts.items()}


def entry(name: str) -> Entry:
    if name not in entries():
        raise InputError(f"The library has no model `{name[:80]}`. It has {', '.join(entries())}.")
    return entries()[name]
