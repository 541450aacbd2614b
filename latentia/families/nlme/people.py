"""The covariates of new people."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import DataError, InputError
from latentia.families.nlme.simulation import COVARIATE_STREAM
from latentia.families.trial_options import Covariates
from latentia.language.expressions import suggestion
from latentia.language.filters import equals_text
from latentia.tables.columns import find_column, require_column


def draw_people(
    needed: list[str],
    tests: list[tuple[str, str]],
    source: pd.DataFrame | None,
    given: Covariates,
    count: int,
    seed: int,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Whole people are drawn, so that their covariates keep their correlations.

    `tests` holds the names and texts that the request compares, which must be spelt as the people's are.
    """
    spelling = {name.casefold(): name for name in needed}
    if unknown := [name for name in given.values if name.casefold() not in spelling]:
        raise InputError(f"Nothing reads the covariate `{unknown[0]}`.{suggestion(unknown[0], needed)} Remove it.")
    fixed = {spelling[name.casefold()]: value for name, value in given.values.items()}
    people, pool, facts = pd.DataFrame(index=range(count)), pd.DataFrame(), {}
    if drawn := [name for name in needed if name not in fixed]:
        if source is None:
            raise InputError(
                f"New subjects need {', '.join(drawn)}. Give `covariates`: `values`, a `dataset` or a `model`."
            )
        pool = pd.DataFrame(
            {name: source[require_column(source, name, "new subjects take it from there")] for name in drawn}
        )
        if (ids := find_column(source, "ID")) and given.model is None:
            pool = pool.groupby(source[ids], sort=False).first()
        if (complete := pool.dropna()).empty:
            raise DataError(
                f"Nobody has values for all of {', '.join(drawn)}. Fill them in, or give `covariates.values`."
            )
        is_ready = given.model is not None and len(complete) == count
        chosen = (
            np.arange(count)
            if is_ready
            else np.random.default_rng([seed, COVARIATE_STREAM]).choice(len(complete), count)
        )
        people = complete.iloc[chosen].reset_index(drop=True)
        facts = {"people_drawn_from": len(complete), "people_incomplete": len(pool) - len(complete)}
    for written, text in tests:
        name = spelling.get(written.casefold(), "")
        held = [fixed[name]] if name in fixed else pool[name].dropna().unique().tolist() if name in pool else [text]
        if name in pool or str(held[0]).casefold() == text.casefold():
            require_held(written, text, held)
    return people.assign(**fixed), facts


def require_held(name: str, text: str, held: list[Any]) -> None:
    """A misspelt level would fail its comparison for everybody."""
    if not equals_text(pd.Series(held), text).any():
        raise InputError(f'Nobody has {name} "{text}". Use one of {", ".join(map(str, held[:20]))}.')
