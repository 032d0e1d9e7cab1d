"""The sampler of the orbit search, against importance sampling from the prior."""

import functools
import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_t

import virgil as vg
from virgil.inference.tasks import run_tasks
from virgil.orbits.grid_search import Beam, draw_posterior_orbits, thin_beam
from virgil.orbits.problem import OUTLIER_PROBABILITY, OrbitProblem

RUNNER = functools.partial(run_tasks, executor=None, progress=False)


def compute_offsets(elements, time):
    """(dra, ddec) at `time` days after t_ref, by the textbook rotation."""
    period, phase, ecc, inc, omega, node, axis = elements
    mean_anomaly = 2 * np.pi * ((time / period - phase) % 1)
    anomaly = np.full_like(ecc, np.pi)
    for _ in range(8):
        anomaly -= (anomaly - ecc * np.sin(anomaly) - mean_anomaly) / (1 - ecc * np.cos(anomaly))
    rotated = (np.cos(anomaly) - ecc + 1j * np.sqrt(1 - ecc**2) * np.sin(anomaly)) * np.exp(
        1j * omega
    )
    sky = axis * (rotated.real + 1j * np.cos(inc) * rotated.imag) * np.exp(1j * node)
    return np.column_stack([sky.imag, sky.real])


def test_draws_match_importance_sampling_from_the_prior():
    mjd, offsets = np.array([60000.0, 60012.0]), np.array([[3.0, 1.0], [0.5, 2.5]])
    covariance, periods, count = np.array([[0.5, 0.2], [0.2, 0.3]]), (15.0, 200.0), 300_000
    problem = OrbitProblem.from_measurements([], [vg.Astrometry(mjd, *offsets.T, covariance)])
    draws = draw_posterior_orbits(problem, periods, 0, RUNNER)

    rng = np.random.default_rng(0)
    period, axis = (np.exp(rng.uniform(*np.log(x), count)) for x in (periods, problem.axis_range))
    ecc, inc = rng.uniform(0, 0.99, count), np.arccos(rng.uniform(-1, 1, count))
    elements = period, rng.random(count), ecc, inc, *rng.uniform(0, 2 * np.pi, (2, count)), axis
    residuals = [compute_offsets(elements, mjd[k] - problem.t_ref) - offsets[k] for k in (0, 1)]
    outlier_density = OUTLIER_PROBABILITY / problem.epochs[0].field_area
    weights = np.full(count, outlier_density**2)
    for size in (1, 2):
        density = multivariate_t(shape=np.kron(np.eye(size), covariance), df=4)
        prior = outlier_density ** (2 - size) * (1 - OUTLIER_PROBABILITY) ** size
        for inliers in itertools.combinations(residuals, size):
            weights += prior * density.pdf(np.hstack(inliers))

    # Orbits smaller than the errors are too rare among the draws to compare.
    weights, draw_weights = weights * (axis > 2), draws.weights * (draws.elements["a_mas"] > 2)
    draw_weights /= draw_weights.sum()
    for name, values, transform in [
        ("period", period, np.log),
        ("ecc", ecc, np.asarray),
        ("a_mas", axis, np.log),
        ("inc", np.degrees(inc), lambda x: np.cos(np.radians(x))),
    ]:
        expected = np.average(transform(values), weights=weights)
        width = np.sqrt(np.cov(transform(values), aweights=weights))
        actual = transform(draws.elements[name])
        assert draw_weights @ actual == pytest.approx(expected, abs=0.12 * width), name
        deviation = np.average(abs(transform(values) - expected), weights=weights)
        assert draw_weights @ abs(actual - expected) == pytest.approx(deviation, rel=0.12), name


def test_thin_beam_is_unbiased_and_keeps_heavy_cells():
    rng = np.random.default_rng(0)
    log_masses = rng.normal(0, 3, 200)
    beam, totals = Beam(np.arange(200), np.zeros(200), log_masses), np.zeros(200)
    for _ in range(500):
        cells, log_factors, thinned_masses = thin_beam(beam, 50, rng)
        assert cells.size == 50 and log_masses.argmax() in cells
        assert np.exp(thinned_masses).sum() == pytest.approx(np.exp(log_masses).sum())
        totals[cells] += np.exp(log_factors) / 500
    np.testing.assert_allclose(totals[log_masses > 1], 1, atol=0.35)
