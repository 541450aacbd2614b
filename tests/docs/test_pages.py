import re

import pytest

from latentia.language.model import parse_model
from latentia.language.parser import parse_statements
from tests.docs.pages import PAGES, README, ROOT, blocks, prose
from tests.support import example, fit

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
STATEMENT = r"`((?:param|latent|observe|initial|dose|network) [^`]*[=~][^`]*|covariate [^`]+|\w+' = [^`]+)`"


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    targets = re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'\b(?:src|srcset|href)="([^"]+)"', text)
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    """As GitHub names them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_model_text_parses(page):
    for code in blocks(page, ""):
        (parse_model if "observe" in code else parse_statements)(code)


@pytest.mark.parametrize("name", ["model-language.md", "phrase-book.md"])
def test_the_statements_in_reference_tables_parse(name):
    statements = [found for found in re.findall(STATEMENT, prose(ROOT / "docs" / name)) if "..." not in found]
    assert len(statements) > 10
    for statement in statements:
        parse_statements(statement)


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/[^)#]+)\)", prose(README), re.MULTILINE)
    assert sorted({str(page.relative_to(ROOT)) for page in PAGES if page != README} - set(listed)) == []


def test_the_translated_model_ends_at_the_objective_that_the_phrase_book_gives():
    page = ROOT / "docs" / "phrase-book.md"
    [code] = blocks(page, "")
    assert f"an objective of {fit(code, example('theophylline')[1]).summary['ofv']:.2f}:" in prose(page)
