"""The integral of a density from its draws, by optimal bridge sampling (Meng & Wong 1996)."""

import numpy as np

from ..sampling.diagnostics import compute_rhat_and_ess
from .importance import LogDensity
from .mixture import Mixture, factor_covariance

MIN_DRAW_COUNT = 20


def fit_component(points: np.ndarray, is_periodic: np.ndarray) -> Mixture:
    """One component with the mean and covariance of `points`, with shrunk correlations."""
    phases = np.angle(np.exp(2j * np.pi * points).mean(axis=0)) / (2 * np.pi)
    points = points - is_periodic * np.round(points - phases)
    mean, scales = points.mean(axis=0), np.maximum(points.std(axis=0), np.finfo(float).eps)
    z_scores, identity = (points - mean) / scales, np.eye(mean.size)
    correlations = (z_scores.T @ z_scores / len(points)) * (1 - identity)
    # A correlation's variance is about 1 / ESS, and the ESS about half of the draws.
    noise_variance = 2 * mean.size * (mean.size - 1) / len(points)
    shrinkage = noise_variance / (
        noise_variance + np.square(correlations).sum() + np.finfo(float).tiny
    )
    factor = scales[:, None] * factor_covariance(identity + (1 - shrinkage) * correlations)
    return Mixture(np.ones(1), mean[None], factor[None], is_periodic)


def estimate_log_integral(
    log_density: LogDensity, chains: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the integral of exp(`log_density`), and its standard error.

    `chains` is (chain, draw, coordinate). Their first halves fit the proposal, and their second
    halves, wherever the density is positive, are its draws. Too few of those give (NaN, inf).
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    size = chains.shape[-1]
    training_points, draws = (half.reshape(-1, size) for half in np.array_split(chains, 2, axis=1))
    if len(draws) < MIN_DRAW_COUNT:
        return np.nan, np.inf
    proposal = fit_component(training_points, np.zeros(size, bool))
    draw_ratios, proposal_ratios = (
        log_density(points) - proposal.compute_log_densities(points)[:, 0]
        for points in (draws, proposal.draw_points(len(draws), rng))
    )
    is_inside = np.isfinite(draw_ratios)
    if min(is_inside.sum(), np.isfinite(proposal_ratios).sum()) < MIN_DRAW_COUNT:
        return np.nan, np.inf

    def compute_terms(log_integral: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(proposal_ratios - log_integral), expit(log_integral - draw_ratios[is_inside])

    ratios = np.concatenate([draw_ratios, proposal_ratios])
    ratios = ratios[np.isfinite(ratios)]
    log_integral = brentq(
        lambda value: np.subtract(*map(np.mean, compute_terms(value))),
        ratios.min() - 50,
        ratios.max() + 50,
    )
    proposal_terms, draw_terms = compute_terms(log_integral)
    series = np.where(is_inside, draw_ratios, ratios.min()).reshape(len(chains), -1, 1)
    effective_size = np.fmin(compute_rhat_and_ess(series)[1][0], draw_terms.size)
    variance = proposal_terms.var() / proposal_terms.mean() ** 2 / proposal_terms.size
    variance += draw_terms.var() / draw_terms.mean() ** 2 / effective_size
    return float(log_integral), float(np.sqrt(variance))
