import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from latentia.checks.synthetic import synthetic_report
from latentia.errors import DataError
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, rows)
    return pd.DataFrame(
        {
            "height": height,
            "weight": np.where(rng.random(rows) < 0.1, np.nan, height - 100 + rng.normal(0, 3, rows)),
            "site": "Leeds",
            "sex": np.where(height + rng.normal(0, 4, rows) > 170, "M", "F"),
        }
    )


TRAINING, HELD_OUT = patients(400, 0), patients(300, 1)


def report(synthetic, training=TRAINING, held_out=HELD_OUT, target="sex"):
    made = synthetic_report(
        training=training, held_out=held_out, synthetic=synthetic, seed=2**62, runtime=Runtime(), target=target
    )
    return json.loads(json.dumps(made, allow_nan=False))


def test_rows_from_the_same_law_score_as_real_rows_do():
    made = report(patients(400, 2))
    realism, privacy = made["realism"], made["privacy"]
    assert realism["real_or_synthetic_auc"] == pytest.approx({"synthetic": 0.5, "real": 0.5}, abs=0.08)
    assert realism["train_on_synthetic"][0]["synthetic"] > 0.9
    assert privacy["copied_rows"] == {"synthetic": 0, "real": 0}
    median = privacy["nearest_record_distance"]["median"]
    assert median["synthetic"] == pytest.approx(median["real"], rel=0.25)
    assert made["warnings"] == []


def test_shuffled_columns_pass_the_marginals_and_fail_the_rest():
    rng = np.random.default_rng(3)
    realism = report(patients(400, 2).apply(lambda cells: rng.permutation(cells.to_numpy())))["realism"]
    assert realism["marginals"]["mean_distance"]["synthetic"] < 0.07
    assert realism["pairs"]["worst"][0]["columns"] == ["height", "weight"]
    assert realism["real_or_synthetic_auc"]["synthetic"] > 0.85
    assert realism["train_on_synthetic"][0]["synthetic"] < 0.7 < realism["train_on_synthetic"][0]["real"]


def test_marginal_distances_have_their_known_values():
    shifted = patients(400, 2).assign(height=lambda table: table["height"] + 20, sex="F", weight=np.nan)
    height, weight, _, sex = report(shifted)["realism"]["marginals"]["columns"]
    assert height["synthetic"] == pytest.approx(ks_2samp(shifted["height"], HELD_OUT["height"]).statistic)
    assert sex["synthetic"] == pytest.approx((HELD_OUT["sex"] == "M").mean())
    assert (weight["synthetic"], weight["empty_share"]["synthetic"]) == (None, 1)


def test_copies_are_counted_and_near_copies_are_noticed():
    assert report(pd.concat([TRAINING[:37], patients(100, 2)]))["privacy"]["copied_rows"]["synthetic"] == 37
    made = report(TRAINING.assign(height=TRAINING["height"] + 0.01))
    assert made["privacy"]["copied_rows"]["synthetic"] == 0
    distance = made["privacy"]["nearest_record_distance"]["median"]["synthetic"]
    assert distance == pytest.approx(0.01 / TRAINING["height"].std())
    assert "disclose" in made["warnings"][0]


def test_blurred_pictures_are_told_from_sharp_ones():
    def scans(seed, grain):
        rng = np.random.default_rng(seed)
        bright = rng.integers(0, 2, 60)
        pixels = 0.3 + 0.4 * bright[:, None, None, None] + grain * rng.normal(size=(60, 1, 6, 6))
        return pd.DataFrame({"image": encode_pictures(pixels), "label": bright})

    realism = report(scans(2, 0.02), scans(0, 0.1), scans(1, 0.1), target=None)["realism"]
    assert realism["real_or_synthetic_auc"]["synthetic"] > 0.95 > 0.7 > realism["real_or_synthetic_auc"]["real"]
    assert realism["train_on_synthetic"][0]["real"] > 0.95


def test_held_out_rows_that_cannot_serve():
    with pytest.raises(DataError, match="no column sex"):
        report(TRAINING, held_out=HELD_OUT.drop(columns="sex"))
    with pytest.raises(DataError, match="too few rows: 4"):
        report(TRAINING, held_out=HELD_OUT[:4])
    assert "also training rows" in report(HELD_OUT, held_out=TRAINING[:20])["warnings"][0]
