"""The sampler coordinates in which format-1 checkpoints store their draws.

This module defines that format, including the columns of its prior table, so it must not follow
changes to the sampler. It evaluates no likelihood. A draw z maps to the unconstrained coordinates
x = centre + factor z. Each reparameterisation then transforms the latents of a radial Gaussian
process, and the priors map x to parameter values.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.errors import VirgilWarning
from virgil.likelihood.posterior import Posterior
from virgil.models.profiles import RadialGP
from virgil.models.radial import RadialProcess

UNIFORM, LOG_UNIFORM, NORMAL, LOG_NORMAL, BETA, ISOTROPIC, ANGLE = range(7)
MIN_SIGNAL_TO_NOISE = 0.3
MIN_PRIOR_CURVATURE = 0.3
SCALE_STANDARD_DEVIATION = 0.5


@dataclass(frozen=True)
class _LatentReparameterization:
    """A transform of the latents of `process`, whose fields have their values at the centre."""

    process: Any
    columns: np.ndarray
    scale_indices: dict[str, int]
    """The parameter indices of whichever of `sigma` and `ell` are free, in that order."""
    reference: np.ndarray
    """B₀, where B₀B₀ᵀ is the likelihood's curvature among the latents at the centre."""

    def transform_latents(self, x: np.ndarray, vectors: np.ndarray) -> None:
        """Add B (I + BᵀB)⁻¹ (B₀ - B)ᵀ z to the latents z in each row of `x`."""
        scales = {"sigma": self.process.sigma, "ell": self.process.ell}
        measured_patterns = np.linalg.solve(self._compute_factor(**scales).T, self.reference)
        for row, vector in zip(x, vectors, strict=True):
            scales |= {name: vector[index] for name, index in self.scale_indices.items()}
            response = self._compute_factor(**scales).T @ measured_patterns
            gram = np.eye(response.shape[1]) + response.T @ response
            shift = (self.reference - response).T @ row[self.columns]
            row[self.columns] += response @ np.linalg.solve(gram, shift)

    def _compute_factor(self, sigma: float, ell: float) -> np.ndarray:
        """The Cholesky factor of the process's Matérn covariance."""
        process, count, nu = self.process, len(self.columns), self.process.nu
        if isinstance(process, RadialGP):
            positions = (np.polynomial.legendre.leggauss(count)[0] + 1) / 2
        else:
            positions = np.linspace(0, 1, count)
        distance = np.abs(positions - positions[:, None]) * (process.r_out - process.r_in) / ell
        if np.isinf(nu):
            correlation = np.exp(-(distance**2) / 2)
        else:
            d = np.sqrt(2 * nu) * distance
            correlation = np.exp(-d) * (1 + (nu > 1) * d + (nu > 2) * d**2 / 3)
        return sigma * np.linalg.cholesky(correlation + max(process.jitter, 1e-9) * np.eye(count))


def unwhiten_draws(z: np.ndarray, laplace: Mapping[str, Any], posterior: Posterior) -> np.ndarray:
    """The parameter values (chain, draw, parameter) of `z`, given the stored `laplace` fields."""
    table, factor = laplace["prior_table"], laplace["factor"]
    widths = 1 + (table[:, 0] == ANGLE)
    first_columns = np.cumsum(widths) - widths
    reparameterizations = (
        _rebuild_reparameterizations(laplace, posterior, first_columns) if factor.size else []
    )
    if reparameterizations:
        scale_columns = [
            first_columns[list(item.scale_indices.values())].tolist()
            for item in reparameterizations
        ]
        factor = _separate_scales(factor, scale_columns)
    rows = z.reshape(-1, z.shape[-1])
    x = laplace["centre"] + (rows @ factor.T if factor.size else rows)
    for reparameterization in reparameterizations:
        reparameterization.transform_latents(x, _constrain_points(table, first_columns, x))
    return _constrain_points(table, first_columns, x).reshape(*z.shape[:2], -1)


def _rebuild_reparameterizations(
    laplace: Mapping[str, Any], posterior: Posterior, first_columns: np.ndarray
) -> list[_LatentReparameterization]:
    """Rebuild the reparameterisations, which were not stored, from the curvature in `laplace`."""
    table, center = laplace["prior_table"], laplace["centre"]
    scenes = posterior.scenes_at(_constrain_points(table, first_columns, center))
    variables_by_target = {
        target: variable for variable in posterior.variables for target in variable.targets
    }
    reparameterizations = []
    for latents in posterior.variables:
        data_set_index, path = latents.targets[0]
        process_path, _, name = path.rpartition(".")
        if name != "z" or not process_path or latents.per_set:
            continue
        process: Any = scenes[data_set_index].get(process_path)
        scale_indices = {
            field: int(variables_by_target[target].get_indices(data_set_index))
            for field in ("sigma", "ell")
            if (target := (data_set_index, f"{process_path}.{field}")) in variables_by_target
        }
        if not (isinstance(process, RadialProcess) and process.sigma > 0 and scale_indices):
            continue
        # factor factorᵀ is the inverse of the sum of the prior's and the likelihood's curvatures.
        columns = first_columns[latents.indices]
        root = np.linalg.inv(laplace["factor"])[:, columns]
        prior_curvatures = [
            _compute_prior_curvature(table[k], center[first_columns[k]]) for k in latents.indices
        ]
        eigenvalues, eigenvectors = np.linalg.eigh(root.T @ root - np.diag(prior_curvatures))
        is_measured = eigenvalues > MIN_SIGNAL_TO_NOISE**2
        if is_measured.any():
            if np.isfinite(table[latents.indices, 1:3]).any():  # the bounds
                warnings.warn(
                    f"The draws of {latents.name} are approximate: a format-1 checkpoint does not "
                    "store enough to recover latents with a bounded prior exactly.",
                    VirgilWarning,
                    stacklevel=2,
                )
            reference = eigenvectors[:, is_measured] * np.sqrt(eigenvalues[is_measured])
            reparameterizations.append(
                _LatentReparameterization(process, columns, scale_indices, reference)
            )
    return reparameterizations


def _separate_scales(factor: np.ndarray, scale_columns: list[list[int]]) -> np.ndarray:
    """`factor` with a last axis for each coupled scale, and the rest conditional on the scales."""
    scales = sorted({column for columns in scale_columns for column in columns})
    null_space = np.linalg.svd(factor[scales])[2][len(scales) :].T
    axes = np.eye(len(factor))
    for columns in scale_columns:
        if len(set(columns)) == 2:
            axes[:, columns] = axes[:, columns] @ np.array([[1, -1], [1, 1]]) / np.sqrt(2)
    return np.hstack([factor @ null_space, SCALE_STANDARD_DEVIATION * axes[:, scales]])


def _constrain_points(table: np.ndarray, first_columns: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The parameter values at the coordinates `x`, which may have leading axes."""
    values = []
    for prior, column in zip(table, first_columns, strict=True):
        kind, low, high = prior[:3]
        if kind == ANGLE:
            turns = np.arctan2(x[..., column + 1], x[..., column]) / (2 * np.pi)
            values.append(low + (high - low) * (turns % 1))
        else:
            values.append(_constrain_scalar(prior, x[..., column]))
    return np.stack(values, axis=-1)


def _constrain_scalar(prior: np.ndarray, x: np.ndarray) -> np.ndarray:
    kind, low, high, a, b = prior
    if kind == LOG_NORMAL:
        return np.exp(a + b * x)
    if np.isinf(low):
        return a + b * x if np.isinf(high) else high - b * np.exp(x)
    if np.isinf(high):
        return low + b * np.exp(x)
    fraction = np.exp(-np.logaddexp(0, -x))
    return low * (high / low) ** fraction if kind == LOG_UNIFORM else low + (high - low) * fraction


def _compute_prior_curvature(prior: np.ndarray, x: float) -> float:
    """The prior's term in the stored curvature of a latent whose coordinate is `x` at the centre.

    It is exactly 1 for a Normal. For a bounded prior it also included the likelihood's gradient,
    which at the centre, a mode, is minus that of the prior.
    """
    kind, low, high, a, b = prior
    if np.isinf(low) and np.isinf(high):
        return 1.0
    step = 1e-3
    points = x + step * np.array([-1.0, 0.0, 1.0])
    values = _constrain_scalar(prior, points)
    if kind == LOG_NORMAL:
        log_density = -(points**2) / 2
    elif np.isinf(low) or np.isinf(high):
        log_density = points
    else:
        alpha, beta = (a, b) if kind == BETA else (1, 1)
        log_density = -alpha * np.logaddexp(0, -points) - beta * np.logaddexp(0, points)
    if kind == NORMAL:
        log_density = log_density - ((values - a) / b) ** 2 / 2
    total = log_density - values * (log_density[2] - log_density[0]) / (values[2] - values[0])
    return max(-np.diff(total, 2)[0] / step**2, MIN_PRIOR_CURVATURE)
