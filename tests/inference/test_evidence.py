"""Evidences, against direct integration."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import special, stats

import virgil as vg
from virgil import dist

TRUTH = vg.System(star=vg.UniformDisk(1.2), halo=vg.EllipticalGaussian(4, 0.5, 358.0, 0.2))


@pytest.fixture(scope="module")
def data():
    return vg.simulate(TRUTH, "vlti", seed=4)


def integrate_on_grid(best, compute_log_integrand):
    """The log of the integral, on a grid that spans ±6 standard errors."""
    steps = np.linspace(-6, 6, 25)
    factor = np.linalg.cholesky(best.covariance)
    points = best.vector + np.array(list(itertools.product(steps, repeat=len(factor)))) @ factor.T
    log_cell_volume = np.log(np.diag(factor) * (steps[1] - steps[0])).sum()
    return special.logsumexp([compute_log_integrand(*point) for point in points]) + log_cell_volume


def test_log_evidence_matches_quadrature_for_flux_and_angle(data):
    best = vg.fit(TRUTH, {"halo.flux": dist.LogUniform(0.01, 1), "halo.pa": dist.Angle()}, data)

    def compute_log_integrand(flux, pa):
        scene = TRUTH.set(["halo.flux", "halo.pa"], [flux, pa])
        return vg.model_loglike(scene, data) - np.log(flux * np.log(100) * 360)

    # The prior contains the axis twice, 180 degrees apart, and the grid covers one copy.
    expected = integrate_on_grid(best, compute_log_integrand) + np.log(2)
    assert vg.log_evidence(best) == pytest.approx(expected, abs=0.05)


def test_log_evidence_matches_quadrature_with_fitted_noise(data):
    noise = vg.Noise(v2_scale=dist.Uniform(0.5, 3))
    best = vg.fit(TRUTH, {"star.diam": dist.Normal(1, 0.5)}, data, noise=noise)

    def compute_log_integrand(diam, scale):
        log_likelihood = vg.model_loglike(
            TRUTH.set("star.diam", diam), data, noise=vg.Noise(v2_scale=scale)
        )
        return log_likelihood + stats.norm.logpdf(diam, 1, 0.5) - np.log(2.5)

    assert vg.log_evidence(best) == pytest.approx(
        integrate_on_grid(best, compute_log_integrand), abs=0.05
    )


def test_scan_evidence_peaks_at_true_values(data):
    best = vg.fit(TRUTH, {"halo.flux": dist.LogUniform(0.01, 1)}, data, noise="quoted")
    scan = vg.scan_evidence(best, {"halo.fwhm": [3, 4, 5], "star.diam": [1.0, 1.2]}, progress=False)
    assert scan.shape == (3, 2)
    assert float(scan.max()) == float(scan.sel({"halo.fwhm": 4, "star.diam": 1.2}))
    assert float(scan.max()) == pytest.approx(vg.log_evidence(best), abs=1e-3)


@pytest.mark.parametrize(
    "prior",
    [
        dist.Uniform(1.2, 3),
        dist.LogUniform(0.5, 1.19),
        dist.TruncatedNormal(1, 0.3, low=1.1),
        dist.LogNormal(0, 0.3),
        dist.IsotropicInclination(0, 3),
    ],
    ids=repr,
)
def test_log_evidence_is_normalized_for_each_prior_and_at_bounds(data, prior):
    best = vg.fit(
        TRUTH.set("star.diam", prior.quantile(0.5)), {"star.diam": prior}, data, noise="quoted"
    )
    vectors = prior.quantile((np.arange(20_000) + 0.5) / 20_000)[:, None]
    expected = special.logsumexp(best.posterior.compute_log_likelihoods(vectors), b=1 / 20_000)
    evidence = pickle.loads(pickle.dumps(vg.log_evidence(best)))
    assert isinstance(evidence, float) and 0 < evidence.error < 0.03
    assert evidence == pytest.approx(expected, abs=4 * evidence.error + 0.01)


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_compare_models_ranks_fits_and_posteriors(data):
    priors = {"star.diam": dist.Uniform(0.1, 3)}
    true_posterior = vg.sample(TRUTH, priors, data, draws=100, tune=100, progress=False)
    biased_fit = vg.fit(TRUTH.set("halo.fwhm", 3.8), priors, data)
    table = vg.compare_models(
        {"wrong": biased_fit, "right": true_posterior, "same": vg.best_fit_of(true_posterior)}
    )
    assert table["model"][2] == "wrong" and table["difference"][2] < -5
    assert table["log_evidence"][2] == vg.log_evidence(biased_fit)
    assert table["probability"].tolist() == pytest.approx([0.5, 0.5, 0], abs=0.02)
    other_data_fit = vg.fit(TRUTH, priors, vg.simulate(TRUTH, "vlti", seed=5))
    with pytest.raises(vg.VirgilError, match="'a' and 'b' were fitted to different data"):
        vg.compare_models({"a": true_posterior, "b": other_data_fit})
    with pytest.raises(vg.VirgilError, match="'b' uses the default error model and 'a' does not"):
        vg.compare_models({"a": vg.fit(TRUTH, priors, data, noise="quoted"), "b": true_posterior})
    with pytest.raises(vg.VirgilError, match="takes a dict"):
        vg.compare_models([true_posterior, biased_fit])


def test_log_evidence_matches_quadrature_where_prior_vanishes():
    scene = vg.ModulatedGaussianRim(4.0, 1.0, 5.0, 30.0)
    data = vg.simulate(scene.set(["inc", "diam"], [0.0, 4.005]), "vlti", noise=None)
    best = vg.fit(scene, {"inc": dist.IsotropicInclination(0, 90)}, data, noise="quoted")
    inclinations = (np.arange(1000) + 0.5) / 100
    values = best.posterior.compute_log_likelihoods(inclinations[:, None])
    expected = special.logsumexp(values, b=np.sin(np.radians(inclinations)) * np.radians(0.01))
    assert best.values["inc"] < 0.5
    assert vg.log_evidence(best) == pytest.approx(expected, abs=0.06)
