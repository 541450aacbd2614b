"""The manual, and the code that it shows."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    """Model text is the code that names no language."""
    return [dedent(code) for named, code in FENCE.findall(page.read_text()) if named == language]


def prose(page):
    return FENCE.sub("", page.read_text())
