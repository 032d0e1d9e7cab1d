"""Posteriors, from whichever engine is the default."""

import json
import pickle

import arviz as az
import numpy as np
import pytest
from scipy import stats

import virgil as vg
from tests.inference.test_fit import PRIORS, START, TRUTH
from tests.parameters.test_dist import PRIORS as REFERENCE_DISTRIBUTIONS
from virgil import dist
from virgil.inference.sampling.diagnostics import diagnose_chains

SHORT_RUN = {"draws": 30, "tune": 60, "progress": False}


@pytest.fixture(scope="module")
def data():
    return vg.simulate(TRUTH, "vlti", seed=3)


@pytest.fixture(scope="module")
def idata(data):
    return vg.sample(START, PRIORS, data, progress=False)


def test_sample_agrees_with_fit(idata, data):
    best = vg.fit(START, PRIORS, data)
    for path, value in best.values.items():
        draws, error = idata.posterior[path].values, best.errors[path]
        assert draws.shape == (4, 1000)
        assert draws.mean() == pytest.approx(value, abs=0.1 * error)
        assert draws.std() == pytest.approx(error, rel=0.07)
        assert az.rhat(idata)[path] < 1.01
    assert not idata.sample_stats["diverging"].any()


def test_sample_records_units_data_and_provenance(idata, data):
    assert idata.posterior["star.diam"].attrs["units"] == "mas"
    assert idata.observed_data["v2"].size == data.counts["v2"]
    assert idata.posterior.attrs["inference_library"] == "virgil"
    assert json.loads(idata.posterior.attrs["warnings"]) == []
    assert (
        pickle.loads(pickle.dumps(idata)).posterior["comp.dra"].equals(idata.posterior["comp.dra"])
    )


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_sample_is_determined_by_seed(data):
    draws, repeated_draws, reseeded_draws = (
        vg.sample(START, PRIORS, data, seed=seed, **SHORT_RUN).posterior["comp.dra"].values
        for seed in (5, 5, 6)
    )
    assert np.array_equal(draws, repeated_draws)
    assert not np.isin(draws, reseeded_draws).any()
    assert not np.isin(draws[0], draws[1]).any()


def test_sample_recovers_every_prior_without_data():
    expected = REFERENCE_DISTRIBUTIONS | {dist.Angle(): stats.uniform(0, 360)}
    scene = vg.System({f"p{k}": vg.PointSource(dra=0.5) for k in range(len(expected))})
    priors = {f"p{k}.dra": prior for k, prior in enumerate(expected)}
    posterior = vg.sample(scene, priors, draws=2500, target_accept=0.95, progress=False).posterior
    for path, prior in priors.items():
        values = posterior[path].values.ravel()
        values = values % 360 if prior.kind == "angle" else values
        assert stats.kstest(values, expected[prior].cdf).statistic < 0.04, prior


def test_sample_warns_on_low_ess(data):
    with pytest.warns(vg.VirgilWarning) as warning_records:
        vg.sample(START, PRIORS, data, **SHORT_RUN)
    assert any("effective sample size" in str(warning.message) for warning in warning_records)


def test_diagnose_chains_reports_disagreement_and_divergences():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[0, :, 1] += 5
    statistics = {"diverging": np.eye(4, 500, dtype=bool), "tree_depth": np.ones((4, 500))}
    messages = " ".join(diagnose_chains(draws, ["fine", "split"], statistics, 10))
    assert "4 of 2000 steps diverged" in messages
    assert "chains disagree: their means of split" in messages


@pytest.mark.parametrize(
    "invalid_option",
    [{"draws": 0}, {"chains": 1.5}, {"engine": "emcee"}, {"target_accept": 1}, {"starts": 0}],
)
def test_sample_raises_on_invalid_option(data, invalid_option):
    with pytest.raises(vg.VirgilError, match=next(iter(invalid_option))):
        vg.sample(START, PRIORS, data, **invalid_option)


def test_diagnose_chains_omits_settings_in_use():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[..., 1] = draws[..., 0] + 0.01 * draws[..., 1]
    statistics = {"diverging": draws[..., 0] < -2.3, "tree_depth": np.full((4, 500), 10)}

    def get_advice(size, *settings):
        return " ".join(diagnose_chains(draws[..., :size], ["a", "b"], statistics, 10, *settings))

    assert "from 0.85 to 0.95" in get_advice(2, 0.85, "diagonal")
    assert "from 0.95 to 0.99" in get_advice(2, 0.95, "diagonal")
    assert "target_accept" not in get_advice(2, 0.99, "diagonal")
    assert "cluster at low a" in get_advice(1, 0.99, "diagonal")
    assert "a and b are nearly degenerate" in get_advice(2, 0.85, "diagonal")
    assert "dense" in get_advice(2, 0.85, "diagonal") and "dense" not in get_advice(
        2, 0.85, "dense"
    )
    assert "degenerate" not in get_advice(1, 0.85, "diagonal")
