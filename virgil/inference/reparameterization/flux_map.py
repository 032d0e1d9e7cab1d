"""Fits the flux map, a change of variables that Julia applies, to a posterior's draws.

The residuals are modelled as Yᵀ∇ψ, where ∇ψ holds the flux fractions of each process and the values
of the bounded scalar parameters. Y comes from a ridge regression of their Jacobians on Ψ, the
Hessian of ψ.
"""

from typing import Any

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from .linearization import Linearization
from .minor_fluxes import find_minor_fluxes
from .process_layout import SCALE_NAMES, Description, get_first_coordinates, select_kinds

RIDGE_PENALTY = 0.03
"""The regression excludes directions in which Ψ is smaller, whose flux is negligible."""
MIN_SIGNAL_TO_NOISE = 1.0
"""A pattern is used if a unit step of the latents changes it by this many standard deviations."""
MAX_PATTERN_COUNT = 32
"""The cost of the map grows as the square of this count."""
MIN_LOGISTIC_DERIVATIVE = 0.02


def fit_flux_map(
    posterior: Posterior,
    handle: Handle,
    descriptions: list[Description],
    draws: np.ndarray,
    linearizations: list[Linearization],
) -> list[Description]:
    """The flux map about the mean of `draws`, or an empty list if the data measure no flux."""
    from scipy.linalg import block_diag, solve_triangular
    from scipy.special import softmax

    blocks: list[dict[str, Any]] = [
        block | {"weight": 1.0} for block in select_kinds(descriptions, "softmax")
    ]
    curves = [curve for block in blocks for curve in block["curves"]]
    if not curves:
        return []
    center, minor_fluxes = draws.mean(axis=0), find_minor_fluxes(posterior, blocks, draws)
    fixed_coordinates = [flux.coordinate for flux in minor_fluxes]
    scalars, scalar_blocks = _describe_scalars(posterior, descriptions, center, fixed_coordinates)
    blocks += scalar_blocks
    columns = np.concatenate([*(curve["latents"] for curve in curves), scalars])
    logits = block_diag(*(block["logits"] for block in blocks))
    offsets = np.concatenate([block["offsets"] for block in blocks])
    bounds = np.cumsum([0, *(block["offsets"].size for block in blocks)])
    weights: np.ndarray = np.array([block["weight"] for block in blocks])

    def compute_factor(point: np.ndarray) -> np.ndarray:
        factors = (core.compute_curve_factor(handle, curve, point) for curve in curves)
        return block_diag(*factors, np.eye(scalars.size))

    # The regression is in the latents at the scales of `center`, so its patterns are smooth.
    reference = compute_factor(center)
    design = logits @ reference
    points = np.array([linearization.point for linearization in linearizations])
    ratios = np.ones((len(linearizations), len(blocks)))
    flux_block_indices = [
        np.flatnonzero([flux.is_factor_of(x) for x in blocks]) for flux in minor_fluxes
    ]
    for flux, indices in zip(minor_fluxes, flux_block_indices, strict=True):
        ratios[:, indices] *= flux.compute_ratios(points)[:, None]
    block_rows = list(map(slice, bounds[:-1], bounds[1:], strict=True))
    positions, gradients, hessians, moments = [], [], [], []
    for linearization, draw_weights in zip(linearizations, weights * ratios, strict=True):
        rescaling = solve_triangular(compute_factor(linearization.point), reference, lower=True)
        positions.append(solve_triangular(rescaling, linearization.point[columns], lower=True))
        gradient: list[np.ndarray] = []
        hessian = np.zeros((columns.size, columns.size))
        for weight, rows in zip(draw_weights, block_rows, strict=True):
            fractions = softmax(design[rows] @ positions[-1] + offsets[rows])
            mean = fractions @ design[rows]
            deviations = (design[rows] - mean) * np.sqrt(weight * fractions)[:, None]
            gradient.append(mean)
            hessian += deviations.T @ deviations
        gradients.append(gradient)
        hessians.append(hessian)
        moments.append(hessian @ (linearization.projection[:, columns] @ rescaling).T)
    gram = np.mean([hessian @ hessian for hessian in hessians], axis=0)
    response = np.linalg.solve(
        gram + RIDGE_PENALTY**2 * np.eye(columns.size), np.mean(moments, axis=0)
    )
    patterns, singular_values, residual_patterns = np.linalg.svd(response, full_matrices=False)
    snr = singular_values * np.sqrt(np.abs(np.sum(patterns * (gram @ patterns), axis=0)))
    pattern_indices = [
        k for k in np.argsort(-snr)[:MAX_PATTERN_COUNT] if snr[k] > MIN_SIGNAL_TO_NOISE
    ]
    if not pattern_indices:
        return []
    # With this scaling, one standard deviation of the data is a unit step of the latents.
    directions = (patterns * np.sqrt(singular_values))[:, pattern_indices]
    linear_term = np.mean(hessians, axis=0) @ directions
    # Qᵀ∇ψ by draw and block, with each flux at its mean.
    sums: np.ndarray = weights[:, None] * (np.array(gradients) @ directions)
    block_fluxes: list[Description] = []
    for flux, indices in zip(minor_fluxes, flux_block_indices, strict=True):
        # A constant in the first block, whose weight is 1, completes the response to the flux.
        constants = np.zeros((indices.size, len(pattern_indices)))
        derivative = residual_patterns @ flux.fit_response(linearizations)
        constants[0] = derivative[pattern_indices] / np.sqrt(singular_values[pattern_indices])
        constants[0] -= sums.mean(0)[indices].sum(0)
        sums[:, indices] += constants
        weights[indices] /= flux.mean
        block_fluxes += [
            {"block": int(index), "flux": flux.softmax["flux"], "response": constant}
            for index, constant in zip(indices, constants, strict=True)
        ]
    mean_sums = np.einsum("db,dbk->k", ratios, sums) / len(sums)
    description = {
        "kind": "flux",
        "curves": curves,
        "scalars": scalars,
        "logits": logits,
        "offsets": offsets,
        "block_bounds": bounds,
        "weights": weights,
        "block_fluxes": block_fluxes,
        "directions": reference @ directions,
        "center": mean_sums - np.mean(positions, 0) @ linear_term,
        "linear_term": solve_triangular(reference, linear_term, lower=True, trans="T"),
    }
    return [description]


def _describe_scalars(
    posterior: Posterior,
    descriptions: list[Description],
    center: np.ndarray,
    fixed_coordinates: list[int],
) -> tuple[np.ndarray, list[Description]]:
    """The coordinates of the bounded scalars, and a two-row softmax that approximates each value.

    They include the flux of a star or a halo, which is degenerate with the innermost or outermost
    rings. `fixed_coordinates` are excluded.
    """
    from scipy.special import expit, logit

    coordinates = get_first_coordinates(posterior)
    is_logarithmic = posterior.has_prior("log_uniform")
    priors = core.split_prior_table(posterior.prior_table)
    excluded_coordinates = fixed_coordinates + [
        tilt["inc"] for tilt in select_kinds(descriptions, "tilt")
    ]
    for curve in select_kinds(descriptions, "curve"):
        excluded_coordinates += [*curve["latents"], *(curve[name][2] for name in SCALE_NAMES)]
    is_scalar = posterior.has_prior("uniform", "log_uniform") & ~np.isin(
        coordinates, excluded_coordinates
    )
    blocks = []
    for index in np.flatnonzero(is_scalar):
        position, logit_scale = center[coordinates[index]], 1.0
        fraction = expit(position)
        if is_logarithmic[index]:
            # A logistic function with the same ratio of second to first derivative as the value.
            log_range = np.log(priors.high[index] / priors.low[index])
            ratio = 1 - 2 * fraction + log_range * fraction * (1 - fraction)
            logit_scale = 1 + abs(ratio)
            fraction = (1 - ratio / logit_scale) / 2
        blocks.append(
            {
                "parameter": index,
                "logits": np.array([[0.0], [logit_scale]]),
                "offsets": np.array([0.0, logit(fraction) - logit_scale * position]),
                "weight": 1
                / (logit_scale**2 * max(fraction * (1 - fraction), MIN_LOGISTIC_DERIVATIVE)),
            }
        )
    return coordinates[is_scalar], blocks
