"""`Measurement`, as the first likelihood term that is not interferometric."""

import pickle

import astropy.units as units
import numpy as np
import pytest
from scipy import stats

import virgil as vg
from tests.support.gradients import compute_gradient_error
from virgil import dist

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

STAR = vg.UniformDisk(1.0)
PRIORS = {"diam": dist.Uniform(0.1, 3)}


@pytest.fixture(scope="module")
def night():
    return vg.simulate(STAR, "vlti", seed=1)


@pytest.fixture(scope="module")
def correlated_night():
    """Gains that the quoted errors omit, so that the default error model inflates the errors."""
    layout = vg.vlti(wavel=np.linspace(1.5e-6, 1.8e-6, 20), observables=["v2"])
    return vg.simulate(STAR, layout.with_errors(v2=0.003), seed=2, noise=vg.Noise(v2_gain=0.03))


def test_measurement_adds_a_normalised_gaussian(night):
    data = [vg.Measurement("diam", 1.2, 0.1), night]
    difference = vg.model_loglike(STAR, data) - vg.model_loglike(STAR, night)
    assert difference == pytest.approx(stats.norm.logpdf(1.2, 1.0, 0.1), rel=1e-10)
    assert vg.whitened_residuals(STAR, data)[-1] == pytest.approx(-2)
    measured, interferometric = vg.predict(STAR, data)
    assert measured == {"measured.diam": [1.0]} and list(interferometric) == list(night)


def test_gradient_matches_finite_differences_with_an_allowance(correlated_night):
    data = [correlated_night, vg.Measurement("diam", 1.05, 0.02)]
    posterior = vg.fit(STAR, PRIORS, data).posterior
    assert posterior.temperature > 2
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_default_error_model_does_not_inflate_a_measurement(correlated_night):
    reference_fit = vg.fit(STAR, PRIORS, correlated_night)
    value, error = reference_fit.values["diam"], reference_fit.errors["diam"]
    assert reference_fit.allowance_range[0] > 2
    data = [correlated_night, vg.Measurement("diam", value, error)]
    best = vg.fit(STAR, PRIORS, data)
    assert best.errors["diam"] == pytest.approx(error / np.sqrt(2), rel=0.02)
    draws = vg.sample(STAR, PRIORS, data, draws=2000, seed=1, engine="nutpie").posterior["diam"]
    assert float(draws.std()) == pytest.approx(error / np.sqrt(2), rel=0.1)
    # A Gaussian prior is the same factor, without the density of the uniform one.
    with_prior = vg.fit(STAR, {"diam": dist.Normal(value, error)}, correlated_night)
    expected = vg.log_evidence(with_prior) - np.log(2.9)
    assert vg.log_evidence(best) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("sigmas", [2, 20])
def test_fit_and_sample_give_the_weighted_mean_with_correlated_data(correlated_night, sigmas):
    reference_fit = vg.fit(STAR, PRIORS, correlated_night)
    value, error = reference_fit.values["diam"], reference_fit.errors["diam"]
    data = [correlated_night, vg.Measurement("diam", value + sigmas * error, error)]
    best = vg.fit(STAR, PRIORS, data)
    assert best.converged and best.error_scales == reference_fit.error_scales
    assert (best.values["diam"] - value) / error == pytest.approx(sigmas / 2, rel=0.1)
    assert any("measured.diam conflicts" in note for note in best.warnings()) == (sigmas == 20)
    draws = vg.sample(STAR, PRIORS, data, seed=1, engine="nutpie").posterior["diam"]
    assert float(draws.mean()) == pytest.approx(best.values["diam"], abs=0.1 * error)


def test_fit_weighs_a_gaussian_prior_against_the_inflated_errors(correlated_night):
    reference_fit = vg.fit(STAR, PRIORS, correlated_night)
    value, error = reference_fit.values["diam"], reference_fit.errors["diam"]
    best = vg.fit(STAR, {"diam": dist.Normal(value + 2 * error, error)}, correlated_night)
    assert (best.values["diam"] - value) / error == pytest.approx(1, rel=0.1)


def test_fit_of_measurements_alone_is_their_weighted_mean():
    data = [vg.Measurement("diam", 1.0, 0.03), vg.Measurement("diam", 1.1, 0.04)]
    best = vg.fit(vg.UniformDisk(2.5), PRIORS, data)
    assert best.values["diam"] == pytest.approx(1.036, abs=1e-5)
    assert best.errors["diam"] == pytest.approx(0.024, rel=0.01)
    assert list(best.chi2_by_observable) == ["measured.diam[0]", "measured.diam[1]"]
    assert (best.chi2, best.dof) == pytest.approx((4, 1), abs=0.01)
    expected = stats.norm.logpdf(0.1, 0, 0.05) - np.log(2.9)
    assert vg.log_evidence(best) == pytest.approx(expected, abs=0.05)


def test_measurement_selects_one_of_two_mirror_modes():
    truth = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.2, 4.0, -3.0))
    data = vg.simulate(truth, vg.vlti(observables=["v2"]), seed=3)
    priors = {"comp.dra": dist.Uniform(-10, 10), "comp.ddec": dist.Uniform(-10, 10)}
    best = vg.fit(truth, priors, [data, vg.Measurement("comp.dra", -5, 1.5)])
    assert best.values["comp.dra"] == pytest.approx(-4, abs=0.1) and best.weight > 0.99


def test_measurement_converts_quantities_and_wraps_angles():
    scene, priors = vg.EllipticalGaussian(2, 0.5, 100), {"pa": dist.Angle()}
    data = [
        vg.Measurement("pa", 358, 2),
        vg.Measurement("pa", np.deg2rad(6) * units.rad, 120 * units.arcmin),
    ]
    assert vg.fit(scene, priors, data).values["pa"] == pytest.approx(2, abs=1e-3)


def test_results_with_a_measurement_can_be_saved_checked_and_plotted(night, tmp_path):
    data = [night, vg.Measurement("diam", 1e-3 * units.arcsec, 10 * units.uas)]
    options = {"draws": 200, "chains": 2, "seed": 1, "engine": "nutpie"}
    idata = vg.sample(STAR, PRIORS, data, checkpoint=tmp_path / "checkpoint.nc", **options)
    loaded = vg.load(vg.save(idata, tmp_path / "run.nc"))
    best = vg.best_fit_of(loaded)
    assert best.posterior.data[1] == data[1] == pickle.loads(pickle.dumps(data[1]))
    assert "measured.diam" in str(vg.table(loaded))

    checked = vg.posterior_predictive(vg.with_log_likelihood(loaded))
    assert checked.observed_data["measured.diam"].item() == pytest.approx(1.0)
    assert 0.009 < float(checked.posterior_predictive["measured.diam"].std()) < 0.016
    expected = stats.norm.logpdf(1.0, loaded.posterior["diam"], 0.01)
    np.testing.assert_allclose(checked.log_likelihood["data"][..., -1], expected)
    assert vg.plots.summary(loaded).axes
    assert vg.bootstrap(best, 10).draws["diam"].std() > 0

    with pytest.raises(vg.VirgilError, match="different data"):
        vg.compare_models({"with": best, "without": vg.fit(STAR, PRIORS, night)})
    with pytest.raises(vg.VirgilError, match="data"):
        changed = [night, vg.Measurement("diam", 1.1, 0.01)]
        vg.sample(STAR, PRIORS, changed, checkpoint=tmp_path / "checkpoint.nc", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 1, 0.1), "expression must be an expression or a path"),
        (("diam", np.nan, 0.1), "value must be finite"),
        (("diam", [1, 2], 0.1), "value must be one number"),
        (("diam", 1, 0), "error must be one number > 0, got 0"),
        (("dima", 1, 0.1), "did you mean 'diam'"),
        (("diam", 1 * units.m, 0.1 * units.m), "measured value of diam"),
        (("diam", 1 * units.arcsec, 0.1), "must both be Quantities"),
    ],
)
def test_measurement_raises_on_invalid_arguments(arguments, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.Posterior(STAR, PRIORS, vg.Measurement(*arguments))


def test_measurement_raises_on_per_set_parameter(night):
    data = [night, vg.simulate(STAR, "chara"), vg.Measurement("diam", 1, 0.1)]
    with pytest.raises(vg.VirgilError, match="'diam' is PerSet"):
        vg.Posterior(STAR, {"diam": vg.PerSet(PRIORS["diam"])}, data)
