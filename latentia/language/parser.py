"""Text to statements. The text is parsed, never executed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from lark import Lark, Tree, UnexpectedCharacters, UnexpectedToken
from lark.exceptions import VisitError

from latentia.errors import LimitError, ModelError
from latentia.language.expressions import Expression
from latentia.language.scope import Scope
from latentia.language.statements import Statement
from latentia.language.transformer import StatementBuilder

MAX_CHARACTERS = 100_000
DECLARATIONS = ("latent", "covariates", "network")
_QUOTED = r'"[^"\n]*"|`[^`\n]*`'
_HINTS = {
    r"d\s*/\s*dt|(?i:dadt)": "Write a differential equation as `state' = expression`.",
    r"<-": "Assign with `=`.",
    r"&|\|": "Write `and` and `or`.",
    r";": "Put one statement on each line, and start comments with `#`.",
    r"[=!]=\s*'": 'Put text in double quotes, as in `SEX == "male"`.',
    r"^\s*network\s": "A network is written `network name(3 -> 8 -> 1, activation=tanh) ~ Normal(0, sd=1)`.",
    r"^\s*param\s": "A parameter is written `param name = 1`, then `positive`, `in (0, 1)` or `fixed` if needed.",
    r"^\s*latent\s": "A latent is written `latent name ~ Normal(var=0.1)`.",
    r"^\s*observe\s": "A response is written `observe DV ~ Normal(mean, sd=sigma)`.",
}


def parse_statements(code: str) -> list[Statement]:
    _require_short(code)
    trees = [(_parse(text, line, "statement"), line) for line, text in _split(code)]
    # Vectors and networks may be declared below the lines that use them.
    declarations = (_build(tree, line, Scope()) for tree, line in trees if _declares(tree))
    scope = Scope.of(statement for declared in declarations for statement in declared)
    return [statement for tree, line in trees for statement in _build(tree, line, scope)]


def parse_expression(text: str) -> Expression:
    _require_short(text)
    return _build(_parse(text, 1, "expression"), 1, Scope())


def _declares(tree: Tree) -> bool:
    """A cluster is no vector, and its probabilities may call networks."""
    is_cluster = any(draw.children[0] == "Categorical" for draw in tree.find_data("draw"))
    return tree.data in DECLARATIONS and not is_cluster


def _require_short(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"The text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it.")


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start=["statement", "expression"])


def _split(code: str) -> Iterator[tuple[int, str]]:
    """Each statement without its comments, and its first line."""
    held: list[str] = []
    depth = number = 0
    for number, line in enumerate(re.split(r"\r\n|\r|\n", code.removeprefix("\ufeff")), 1):
        held.append(re.sub(rf"({_QUOTED})|#.*", r"\1", line))
        bare = re.sub(_QUOTED, "", held[-1])
        depth += sum(map(bare.count, "([")) - sum(map(bare.count, ")]"))
        if depth <= 0:
            if (text := "\n".join(held)).strip():
                yield number - len(held) + 1, text
            held, depth = [], 0
    if held:
        raise ModelError("a bracket opened here is never closed. Close it.", number - len(held) + 1)


def _parse(text: str, line: int, start: str) -> Tree:
    try:
        return _parser().parse(text, start=start)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        found = error.char if isinstance(error, UnexpectedCharacters) else error.token
        what = f"unexpected `{found[:40]}` at column {error.column}" if found else "the text ends too early"
        hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, text))
        remedy = next(hints, "Look for a missing operator, comma or bracket.")
        raise ModelError(f"{what}. {remedy}", line + max(error.line, 1) - 1) from None


def _build(tree: Tree, line: int, scope: Scope) -> Any:
    try:
        return StatementBuilder(line, scope).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None
