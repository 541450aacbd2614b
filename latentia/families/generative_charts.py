"""The charts of the families that make up rows or pictures."""

from dataclasses import replace

import pandas as pd

from latentia.checks import data_charts
from latentia.checks.charts import MAX_POINTS, PALETTE
from latentia.checks.latent_chart import latent_chart
from latentia.families.base import Result
from latentia.families.views import Scene, View, with_cautions
from latentia.features.kinds import kind_of
from latentia.tables.columns import require_column

MOST_ENCODED_ROWS = 1000  # a GAN searches for each row's latents


def latent_space(scene: Scene) -> Result:
    scene, cautions = _sampled(scene)
    return with_cautions(placed(scene.run("encode"), scene.rows, list(scene.rows.columns)), cautions)


def clusters(scene: Scene) -> Result:
    """A mixture's latent is a label, so the rows are placed by their own measurements."""
    scene, cautions = _sampled(scene)
    encoded, measured = scene.run("encode"), _modelled(scene).select_dtypes("number")
    measured = ((measured - measured.mean()) / measured.std()).dropna(axis=1, how="all").fillna(0)
    places = encoded.table[encoded.facts["embedding"]] if measured.empty else measured.add_suffix(", standardised")
    return with_cautions(replace(encoded, chart=latent_chart(places, encoded.table["cluster"])), cautions)


def placed(encoded: Result, data: pd.DataFrame, colours: list[str]) -> Result:
    """Coloured by the first of these columns that has a few levels."""
    levelled = (name for name in colours if kind_of(name, data[name]) in ("category", "count"))
    name = next((name for name in levelled if data[name].nunique(dropna=False) <= len(PALETTE)), None)
    groups = None if name is None else data.loc[encoded.table["row"], name]
    return replace(encoded, chart=latent_chart(encoded.table[encoded.facts["embedding"]], groups))


def real_vs_synthetic(scene: Scene) -> Result:
    real = _modelled(scene)
    made = _made_up(scene, MAX_POINTS)
    table, chart, cautions = data_charts.distributions({"Real": real, "Synthetic": made.table[list(real)]})
    return with_cautions(Result(table, made.facts, chart), cautions)


def samples(scene: Scene) -> Result:
    made, name = _made_up(scene, data_charts.SHOWN_PICTURES), scene.model.modelled[0].name
    pictures = {"Synthetic": made.table[name]}
    if scene.data is not None:
        pictures["Real"] = _modelled(scene)[name]
    return Result(made.table, made.facts, data_charts.pictures(pictures))


def _made_up(scene: Scene, count: int) -> Result:
    # With data, a conditional model would copy its conditions, and they would match for no merit of its own.
    return replace(scene, data=None).run("simulate", n=count)


def _sampled(scene: Scene) -> tuple[Scene, list[str]]:
    if len(rows := scene.rows) <= MOST_ENCODED_ROWS:
        return scene, []
    caution = f"{MOST_ENCODED_ROWS:,} of {len(rows):,} rows are shown, chosen at random."
    return replace(scene, data=rows.sample(MOST_ENCODED_ROWS, random_state=0).sort_index()), [caution]


def _modelled(scene: Scene) -> pd.DataFrame:
    rows, why = scene.rows, "the model was fitted to it"
    return pd.DataFrame({name: rows[require_column(rows, name, why)] for name in scene.model.columns})


LATENT_SPACE = {"latent_space": View("Latent space", latent_space)}
CLUSTERS = {"latent_space": View("Clusters", clusters)}
REAL_VS_SYNTHETIC = {"real_vs_synthetic": View("Real against synthetic", real_vs_synthetic)}
SAMPLES = {"samples": View("Sample pictures", samples, lambda _: True)}
