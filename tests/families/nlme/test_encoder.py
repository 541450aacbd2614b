"""Amortized encoding, against the exact search and against closed forms."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from latentia.errors import InputError
from latentia.families.nlme.encoder import guessing, training
from latentia.families.nlme.encoder.features import DECAYS, Scales, sample_features
from latentia.families.nlme.encoder.network import SetNetwork
from latentia.families.nlme.model import NlmeModel
from latentia.networks.devices import seeded
from latentia.networks.weights import weights_of
from latentia.runtime import Runtime
from latentia.solver.design import bind
from tests.support import BOLUS, define, example, fit, result, run, table, trial

SATURABLE = """
param vm = 10 positive
latent eta_vm, eta_v ~ Normal(var=0.1)
covariate WT
cp = central / (WT / 3 * exp(eta_v))
central' = -vm * exp(eta_vm) * cp / (2 + cp)
observe DV ~ LogNormal(log(cp), sd=0.15)
"""
TWO_DOSES = "TIME,AMT,II,ADDL\n0,200,12,1\n1,,,\n4,,,\n11,,,\n14,,,\n20,,,\n30,,,"
EVERYTHING = """
latent eta_k, eta_v ~ Normal(var=0.06)
latent kappa ~ Normal(var=0.03) per OCC
latent group ~ Categorical([0.6, 0.4])
cp = central / (10 * exp(eta_v))
central' = -if(group == 1, 0.08, 0.3) * exp(eta_k + kappa) * central
observe DV ~ Normal(cp, sd=0.05 + 0.15 * cp) lloq=0.5 when DVID == 1
observe DV ~ Bernoulli(logit=cp / 4 - 1) when DVID == 2
"""
OCCASIONS = """
    TIME,AMT,EVID,OCC,DVID,SS,II,RATE
    0,100,1,1,,1,12,100
    2,,0,1,1,,,
    2,,0,1,2,,,
    11,,0,1,1,,,
    24,100,4,2,,,,
    25,,0,2,1,,,
    36,,0,2,1,,,
"""


@contextmanager
def briefly(subjects, epochs):
    """With less effort than usual, which the check of each guess must make up for."""
    effort = {"SUBJECTS": subjects, "EPOCHS": epochs, "CLOSED_FORM_EFFORT": 1, "HELD_OUT": 600}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in effort.items():
            patch.setattr(training, name, value)
        yield


def trained(code, data, subjects=8000, epochs=5):
    with briefly(subjects, epochs):
        return define(code).with_encoder(data, 1, Runtime())


def patients(count, seed):
    rng = np.random.default_rng(seed)
    data = trial(SATURABLE, TWO_DOSES, count, seed, WT=rng.uniform(50, 100, count))
    return data[data["DV"].isna() | (rng.random(len(data)) < 0.7)]


def compared(model, data, **options):
    """The amortized result, the exact table, and each subject's worst error in posterior standard deviations."""
    quick, exact = result(model, "encode", data, method="amortized", **options), run(model, "encode", data, **options)
    names = [name for name in exact if f"{name}_sd" in exact]
    gaps = (quick.table[names] - exact[names]).abs() / exact[[f"{name}_sd" for name in names]].to_numpy()
    pd.testing.assert_frame_equal(quick.table[exact.columns].isna(), exact.isna())
    assert quick.facts["refined"] == quick.table["refined"].sum()
    return quick, exact, gaps.max(axis=1)


@pytest.fixture(scope="module")
def model():
    return trained(SATURABLE, patients(150, 1))


def test_new_subjects_are_near_their_exact_answers_and_the_report_says_how_near(model):
    stored = NlmeModel.from_artifact(model.spec, model.to_artifact())
    quick, exact, errors = compared(stored, patients(1000, 2), keep=["WT"])
    assert (quick.facts["method"], quick.facts["embedding"]) == ("amortized", ["eta_vm", "eta_v"])
    assert list(quick.table.columns.drop("refined")) == list(exact.columns)
    assert errors.median() < 0.05
    assert errors.quantile(0.99) < 0.5
    assert (quick.table["eta_v_sd"] / exact["eta_v_sd"] - 1).abs().median() < 0.03
    assert quick.facts["refined"] < 50

    report = model.summary["encoder"]
    assert 0.5 < report["held_out"]["error"]["median"] / errors.median() < 2
    assert report["held_out"]["error"]["median"] < report["held_out"]["guess_error"]["median"] < 0.5
    assert report["observed"]["subjects"] == 29  # a fifth of the 149 that have a sample


@pytest.mark.parametrize(("column", "factor"), [("AMT", 10), ("WT", 4), ("TIME", 5)])
def test_subjects_unlike_the_training_data_get_the_exact_answer(model, column, factor):
    data = trial(SATURABLE, TWO_DOSES, 40, WT=np.full(40, 70.0))
    is_odd = data["ID"].astype(int) % 2 == 0
    data[column] = data[column].where(~is_odd, factor * data[column])
    quick, _, errors = compared(model, data)
    assert quick.facts["refined_as"]["unfamiliar"] == 20
    assert quick.table["refined"][1::2].all()
    assert errors[1::2].max() < 1e-9


def test_a_subject_that_the_model_cannot_describe_gets_the_exact_answer(model):
    data = trial(SATURABLE, TWO_DOSES, 30, WT=np.full(30, 70.0))
    data["DV"] *= data["TIME"].map({1: 0.4, 4: 2}).fillna(1)
    quick, _, errors = compared(model, data)
    assert quick.facts["refined_as"]["improbable"] > 15
    assert errors.max() < 0.25
    assert "needed the exact search" in quick.facts["warnings"][0]


def test_other_values_and_a_missing_encoder_give_the_exact_answer_and_say_so(model):
    for asked, options, words in ((model, {"values": {"vm": 20}}, "other `values`"), (define(SATURABLE), {}, "Train")):
        quick, _, errors = compared(asked, patients(20, 3), **options)
        assert (quick.facts["method"], quick.facts["refined"], errors.max()) == ("exact", 20, 0)
        assert words in quick.facts["warnings"][0]


def test_threads_change_no_digit(model):
    data = patients(1000, 2)
    pd.testing.assert_frame_equal(
        *(run(model, "encode", data, threads=threads, method="amortized") for threads in (1, 2)), check_exact=True
    )


def test_clusters_occasions_censoring_infusions_and_two_responses():
    data = trial(EVERYTHING, OCCASIONS, 300)
    model = trained(EVERYTHING, data)
    assert data["CENS"].mean() > 0.05
    quick, exact, errors = compared(model, data[(data["ID"].astype(int) > 50) | (data["OCC"] == 1)])
    assert quick.facts["refined"] < 60
    assert (quick.table["group"] == exact["group"]).all()
    assert (quick.table["group_prob_1"] - exact["group_prob_1"]).abs().max() < 0.05
    assert (quick.table["eta_v_sd"] / exact["eta_v_sd"] - 1).abs().quantile(0.9) < 0.02
    assert errors.quantile(0.99) < 0.25

    fewer, _, errors = compared(model, data[data["OCC"] == 1].head(200))
    assert fewer.facts["refined"] < 25
    assert errors.median() < 0.05
    more = compared(model, data.head(70).assign(OCC=lambda rows: rows["OCC"] + (rows["TIME"] > 30)))[0]
    assert more.facts["refined_as"]["unfamiliar"] == 10


def test_subjects_with_several_modes_are_not_left_in_the_wrong_one():
    code = "latent eta ~ Normal(var=1)\nobserve DV ~ Normal(eta^2 + 0.05 * eta + 0.2 * t * eta^3, sd=0.3)"
    model = trained(code, trial(code, "TIME\n0\n0.5", 50))
    assert (compared(model, trial(code, "TIME\n0\n0.5", 1000, seed=2))[2] > 1).mean() < 0.005


def test_a_plan_with_many_covariates_in_any_units_gives_the_linear_gaussian_posterior():
    names = [f"x{k}" for k in range(30)]
    code = f"latent a ~ Normal(var=4e8)\ncovariate {', '.join(names)}\n"
    code += f"observe DV ~ Normal(a + {' + '.join(names)}, sd=1e4)"
    rng = np.random.default_rng(0)
    covariates = 1e3 * (rng.standard_normal((30, 200)) + rng.standard_normal(200))
    data = trial(code, "TIME\n1\n2\n3", 200, **dict(zip(names, covariates, strict=True)))
    model = trained(code, data.drop(columns="DV"), subjects=3000, epochs=3)
    assert model.summary["encoder"]["observed"] is None
    assert model.summary["encoder"]["held_out"]["guess_error"]["median"] < 0.5

    quick = run(model, "encode", data, method="amortized")
    residuals = data["DV"].to_numpy().reshape(200, 3).mean(axis=1) - covariates.sum(axis=0)
    np.testing.assert_allclose(quick["a"], residuals * 3 / 3.25, atol=1e-3)
    np.testing.assert_allclose(quick["a_sd"], 1e4 / 3.25**0.5)
    assert quick["refined"].mean() < 0.1


def test_a_fit_trains_the_encoder_that_its_seed_gives_afterwards_on_any_threads():
    code, data = example("theophylline")
    with briefly(subjects=2000, epochs=2):
        fitted = fit(code, data, threads=2, encoder=True)
        again = replace(fitted, encoder=None).with_encoder(data, 1, Runtime())
    assert fitted.encoder.state == again.encoder.state
    for name, array in fitted.encoder.arrays.items():
        np.testing.assert_array_equal(array, again.encoder.arrays[name], name)


def test_the_network_serves_in_numpy_as_it_trains_in_torch():
    network, counts = SetNetwork(5, 2, 3, seeded(0)).requires_grad_(False), np.array([3, 0, 1, 7])
    features = np.random.default_rng(0).standard_normal((11, 5), np.float32)
    wanted = network(torch.tensor(features), torch.tensor(np.arange(7) < counts[:, None]))
    for ours, theirs in zip(guessing.guess(weights_of(network), features, counts), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_steady_state_has_the_features_of_its_doses_written_out():
    rows = "ID,TIME,AMT,II,ADDL,SS,DV\n1,0,50,12,,1,\n1,5,,,,,1\n2,0,50,12,99,,\n2,1193,,,,,1"
    design = bind(define(BOLUS).definition, table(rows))
    scales = replace(Scales.of(design), time=np.array([1.0, 24.0]))
    sums = np.sinh(sample_features(design, scales, np.arange(2))[0][6 : 6 + DECAYS]) / 100
    wanted = np.exp(-np.outer(4.0 ** np.arange(DECAYS), 5 + 12 * np.arange(100)) / 24).sum(axis=1)
    np.testing.assert_allclose(sums.T, [wanted, wanted], rtol=1e-4)


def test_a_model_without_latents_takes_no_encoder():
    with pytest.raises(InputError, match="no normal latents"):
        define(BOLUS).with_encoder(example("theophylline")[1], 1, Runtime())
