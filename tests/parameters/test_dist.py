"""Priors, against SciPy's."""

import numpy as np
import pytest
from scipy import integrate, stats

import virgil as vg
from virgil import dist


class Isotropic(stats.rv_continuous):
    def _cdf(self, degrees):
        return 1 - np.cos(np.radians(degrees))


PRIORS = {
    dist.Uniform(-1, 3): stats.uniform(-1, 4),
    dist.LogUniform(1e-3, 5): stats.loguniform(1e-3, 5),
    dist.Normal(2, 3): stats.norm(2, 3),
    dist.TruncatedNormal(1, 2, 0, 2): stats.truncnorm(-0.5, 0.5, 1, 2),
    dist.TruncatedNormal(1, 2, high=2): stats.truncnorm(-np.inf, 0.5, 1, 2),
    dist.HalfNormal(2): stats.halfnorm(0, 2),
    dist.LogNormal(-1, 0.5): stats.lognorm(0.5, scale=np.exp(-1)),
    dist.Beta(2, 5): stats.beta(2, 5),
    dist.IsotropicInclination(0, 90): Isotropic(a=0, b=90),
}


def build_prior_only_posterior(prior):
    return vg.Posterior(vg.PointSource(dra=0.5), {"dra": prior})


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_unconstrained_density_matches_normalised_prior(prior):
    posterior, probabilities = build_prior_only_posterior(prior), [0.1, 0.5, 0.9]
    values = PRIORS[prior].ppf(probabilities)
    assert prior.quantile(probabilities) == pytest.approx(values)
    x = [posterior.unconstrain({"dra": value})[0] for value in values]
    assert posterior.values(np.array(x)[:, None])["dra"] == pytest.approx(values)
    mass = [
        integrate.quad(lambda coordinate: np.exp(posterior([coordinate])), *limits)[0]
        for limits in [(-30, 30), sorted(x[:2]), sorted(x[1:])]
    ]
    assert mass == pytest.approx([1, 0.4, 0.4], abs=1e-7)


def test_angle_is_normalised_and_continuous_at_wraparound():
    posterior = build_prior_only_posterior(dist.Angle())
    mass = integrate.quad(lambda r: 2 * np.pi * r * np.exp(posterior([r, 0])), 0.1, 10)[0]
    assert mass == pytest.approx(1)
    below_wrap, above_wrap = (posterior.unconstrain({"dra": angle}) for angle in (359.999, 0.001))
    assert np.linalg.norm(above_wrap - below_wrap) < 1e-4
    assert posterior.values(below_wrap)["dra"] == pytest.approx(359.999)


def test_prior_broadcasts_over_array_parameter():
    disk = vg.LimbDarkenedDisk(1, [0.1, 0.2])
    assert vg.Posterior(disk, {"u": dist.Normal(0, 1)}).start == pytest.approx([0.1, 0.2])
    elementwise_posterior = vg.Posterior(disk, {"u": dist.Normal([0, 0.1], [1, 0.5])})
    assert elementwise_posterior.start == pytest.approx([0.1, 0.2])
    with pytest.raises(vg.VirgilError, match="does not fit 'u'"):
        vg.Posterior(disk, {"u": dist.Normal([0, 0, 0], 1)})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dist.Uniform(3, 1), "low < high"),
        (lambda: dist.Uniform(0, np.inf), "finite bounds"),
        (lambda: dist.LogUniform(0, 1), "low > 0"),
        (lambda: dist.Normal(0, 0), "scale > 0"),
        (lambda: dist.Normal(np.nan, 1), "finite"),
        (lambda: dist.Beta(-1, 1), "alpha > 0 and beta > 0"),
        (lambda: dist.IsotropicInclination(0, 200), "between 0 and 180"),
        (lambda: dist.Normal("a"), "must be numeric"),
    ],
)
def test_prior_raises_on_invalid_arguments(build, message):
    with pytest.raises(vg.VirgilError, match=message):
        build()
