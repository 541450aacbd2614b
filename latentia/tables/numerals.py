"""Numbers as people spell them: decimal commas, thousands separators and typographic signs."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from latentia.arrays import Flags
from latentia.tables.cells import flags, matches

PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
WITH_POINT = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?)$"  # noqa: RUF001
WITH_COMMA = r"^[-+]?((\d+(,\d+)?|,\d+)([eE][-+]?\d+)?|[1-9]\d{0,2}([. '’]\d{3})+(,\d+)?)$"  # noqa: RUF001


@dataclass(frozen=True)
class Numerals:
    """The distinct cells of a column, and which of them are numbers under each decimal mark."""

    original: pa.Array
    cells: pa.Array
    with_point: Flags
    with_comma: Flags

    @classmethod
    def among(cls, original: pa.Array) -> "Numerals":
        cells = original
        if not flags(pc.string_is_ascii(cells)).all():
            cells = pc.replace_substring_regex(cells, "^[\u2212\u2013]", "-")
            cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
        return cls(original, cells, matches(cells, WITH_POINT), matches(cells, WITH_COMMA))

    @property
    def is_mostly_numbers(self) -> bool:
        count = int((self.with_point | self.with_comma).sum())
        return count > 0 and 2 * count >= len(self.cells)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves: 1.5 proves the point, and 1.500 proves nothing."""
        proofs = {".": self.with_point & ~self.with_comma, ",": self.with_comma & ~self.with_point}
        return {mark for mark, proof in proofs.items() if proof.any()}

    @property
    def has_ungrouped_thousands(self) -> bool:
        return bool(matches(self.cells, r"^[-+]?\d{4}")[self.with_point | self.with_comma].any())

    def first_ambiguous(self, marks: str = ".,") -> int | None:
        """The first cell such as 1.234 or 1,234 that is written with one of these marks."""
        ambiguous = matches(self.cells, rf"^[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
        return int(ambiguous.argmax()) if ambiguous.any() else None

    def respelled(self, mark: str) -> pa.Array:
        """The cells, with those that are numbers under this decimal mark in their plain spelling."""
        is_number = self.with_point if mark == "." else self.with_comma
        separator = "," if mark == "." else "."
        plain = pc.replace_substring_regex(self.cells, f"[{separator} '\u2019]", "")
        return pc.if_else(pa.array(is_number), pc.replace_substring(plain, ",", "."), self.original)


def implied_mark(ambiguous_cell: str, file_marks: set[str], has_semicolons: bool) -> str | None:
    """The decimal mark of a column with only cells such as 1.234 or 1,234, if the rest of the file settles it."""
    written = "." if "." in ambiguous_cell else ","
    usual = "," if has_semicolons else "."
    if file_marks in ({written}, {usual}):
        return next(iter(file_marks))
    return "." if written == usual == "." and not file_marks else None
