import numpy as np
import pandas as pd
import pytest
from safetensors.torch import save_file

from latentia.errors import InputError
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures
from tests.families.supervised.fits import fit, numbered, run, spec, stored


def scans(count, seed):
    """Noisy pictures of mixed sizes, three to a subject, each with a bar that is upright or flat, left or right."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        side, is_upright, is_left = rng.integers(12, 17), rng.random() < 0.5, rng.random() < 0.5
        pixels = rng.uniform(0, 0.3, (1, 1, side, side))
        top, left = rng.integers(1, side - 6), 1 if is_left else side - 6
        pixels[..., top : top + (6 if is_upright else 2), left : left + (2 if is_upright else 5)] = 1
        labels = {"bar": "upright" if is_upright else "flat", "side": "left" if is_left else "right"}
        rows.append({"ID": str(number // 3), "TIME": number % 3, "image": encode_pictures(pixels)[0]} | labels)
    return pd.DataFrame(rows)


TRAINING, NEW = scans(240, 0), scans(60, 1)


@pytest.fixture(scope="module")
def model():
    return fit(TRAINING, targets={"bar": "bernoulli"}, ensemble=1, epochs=20)


def test_pictures_alone_are_read_and_subjects_kept_whole(model):
    assert (model.columns, model.summary["kept_whole"]) == (["image"], ["ID"])
    assert (run(stored(model), "predict", NEW).table["bar"] == NEW["bar"]).mean() > 0.95


def test_pictures_are_mirrored_only_if_sides_do_not_matter(model):
    sided = fit(TRAINING, targets={"side": "bernoulli"}, ensemble=1, epochs=20)
    assert "flip" in model.summary["settings"]["augment"]
    assert "flip" not in sided.summary["settings"]["augment"]
    assert (run(sided, "predict", NEW).table["side"] == NEW["side"]).mean() > 0.95


def test_a_missing_picture_gets_no_prediction(model):
    result = run(model, "predict", pd.DataFrame({"image": [None, NEW["image"][0]]}))
    assert result.table["bar_prob_flat"].isna().tolist() == [True, False]
    assert "no picture in row 1" in result.facts["warnings"][0]


def test_the_assessment_gives_baselines_the_pictures(model):
    report = model.assess(numbered(NEW), numbered(TRAINING), 1, Runtime())["targets"]["bar"]
    assert report["metrics"]["auc"] > 0.99
    assert report["baselines"]["nearest_neighbours"]["auc"] > 0.8


def test_a_pretrained_encoder_is_stored_with_the_model(monkeypatch, tmp_path):
    timm = pytest.importorskip("timm")
    name, file, download = "test_resnet.r160_in1k", tmp_path / "model.safetensors", "hf_hub_download"
    weights = timm.create_model(name).state_dict()
    save_file(weights, file)
    monkeypatch.setattr(f"latentia.families.supervised.pretrained.{download}", lambda repository, name: str(file))
    model = fit(TRAINING, targets={"bar": "bernoulli"}, encoder=name, ensemble=1)
    file.unlink()
    np.testing.assert_array_equal(model.to_artifact().arrays["encoder.conv1.0.weight"], weights["conv1.0.weight"])
    predicted = run(stored(model), "predict", NEW).table
    pd.testing.assert_frame_equal(predicted, run(model, "predict", NEW).table)
    assert (predicted["bar"] == NEW["bar"]).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "words"), [("resnet18.unknown", "not one of timm's"), ("vit_large_patch16_224", "limit")]
)
def test_only_timms_own_modest_encoders_are_taken(name, words):
    pytest.importorskip("timm")
    with pytest.raises(InputError, match=words):
        SupervisedModel.check(spec(targets={"bar": "bernoulli"}, encoder=name), numbered(TRAINING))
