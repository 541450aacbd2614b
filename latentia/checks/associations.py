"""Rank tests of each latent against each covariate."""

import numpy as np
import pandas as pd
from scipy import stats


def is_grouping(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "if" or cells.nunique() <= 2


def associations(latents: pd.DataFrame, covariates: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation for a number; for a grouping, Kruskal-Wallis and the ranks' multiple correlation."""
    rows = []
    for latent in latents:
        for covariate in covariates:
            known = latents[latent].notna() & covariates[covariate].notna()
            values, cells = latents[latent][known], covariates[covariate][known]
            test, correlation, p_value = "kruskal" if is_grouping(cells) else "spearman", np.nan, np.nan
            if min(values.nunique(), cells.nunique()) > 1 and test == "spearman":
                correlation, p_value = stats.spearmanr(values, cells)
            elif min(values.nunique(), cells.nunique()) > 1:
                statistic, p_value = stats.kruskal(*(group for _, group in values.groupby(cells)))
                correlation = np.sqrt(max(statistic, 0) / (len(values) - 1))
            rows.append((latent, covariate, len(values), test, correlation, p_value))
    return pd.DataFrame(rows, columns=["latent", "covariate", "subjects", "test", "correlation", "p_value"])
