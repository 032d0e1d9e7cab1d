"""Reparameterisations in which the posterior of a Gaussian process is nearly a unit normal."""

import dataclasses

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from ..optimization import compute_triangular_factor
from .flux_map import fit_flux_map
from .laplace import Laplace
from .linearization import Linearization, Transform, linearize_draws
from .process_layout import Description, describe_processes, has_free_scale, select_kinds

MIN_SIGNAL_TO_NOISE = 0.3
"""A pattern that is measured at a lower signal-to-noise ratio remains non-centred."""
MAX_PRIOR_FRACTION = 0.5
"""The prior's largest fraction of the curvature along a direction that the data inform."""


def add_reparameterizations(laplace: Laplace, posterior: Posterior) -> Laplace:
    """`laplace` with reparameterisations fitted at its centre, unless it has or needs none."""
    if laplace.reparameterizations or not (laplace.factor.size and posterior.data_sets):
        return laplace
    if not describe_processes(posterior):
        return laplace
    return fit_coordinates(laplace, posterior, laplace.center[None], 1)[0]


def fit_coordinates(
    laplace: Laplace, posterior: Posterior, draws: np.ndarray, jacobian_count: int
) -> tuple[Laplace, np.ndarray]:
    """Fit the reparameterisations to `draws`, and whiten by their mean Gauss-Newton curvature.

    The rows of `draws` are unconstrained coordinates, of which `jacobian_count` are linearised.
    Returns the whitening, and orthonormal columns that span its informed subspace, where the
    curvature exceeds the prior's or the prior is not normal. The rest is a unit normal.
    """
    handle = core.build_posterior(posterior.likelihood, laplace.prior_table)
    descriptions, center = describe_processes(posterior), draws.mean(axis=0)
    selected_draws = draws[np.linspace(0, len(draws) - 1, jacobian_count).astype(int)]
    linearizations = linearize_draws(handle, laplace.prior_table, descriptions, selected_draws)

    flux_maps = fit_flux_map(posterior, handle, descriptions, draws, linearizations)
    flux_transform = Transform(handle, flux_maps)
    linearizations = [_pull_back(item, flux_transform) for item in linearizations]
    curves = filter(has_free_scale, select_kinds(descriptions, "curve"))
    mapped_latents = {curve["latents"][0] for flux_map in flux_maps for curve in flux_map["curves"]}
    fitted_curves = [
        _fit_curve(curve, handle, center, linearizations, curve["latents"][0] not in mapped_latents)
        for curve in curves
    ]
    reparameterizations = [curve for curve in fitted_curves if curve["reference"].size]
    linearizations = [
        _pull_back(item, Transform(handle, reparameterizations)) for item in linearizations
    ]
    reparameterizations += flux_maps + select_kinds(descriptions, "tilt", "rotation")

    # Factoring the stacked roots preserves the precision that forming the curvature would lose.
    prior_curvature = np.mean([item.prior_curvature for item in linearizations], axis=0)
    roots = [item.root / np.sqrt(jacobian_count) for item in linearizations]
    prior_root = np.linalg.cholesky(prior_curvature).T
    _, precisions, axes = np.linalg.svd(compute_triangular_factor(np.vstack([prior_root, *roots])))
    factor = (axes.T / precisions) @ axes
    _, prior_scales, directions = np.linalg.svd(prior_root @ factor)
    is_normal = np.repeat(posterior.has_prior("normal"), 1 + posterior.has_prior("angle"))
    informed_directions = np.vstack(
        [directions[prior_scales**2 < MAX_PRIOR_FRACTION], factor[~is_normal]]
    )
    whitening = dataclasses.replace(
        laplace,
        center=Transform(handle, reparameterizations).invert(draws).mean(axis=0),
        factor=factor,
        log_volume=float(-np.log(precisions).sum()),
        reparameterizations=tuple(reparameterizations),
    )
    return whitening, np.linalg.qr(informed_directions.T)[0]


def _pull_back(linearization: Linearization, transform: Transform) -> Linearization:
    """`linearization` in the coordinates that precede `transform`."""
    derivative = transform.differentiate(linearization.point)
    return Linearization(
        transform.invert(linearization.point[None])[0],
        linearization.root @ derivative,
        linearization.projection @ derivative,
        derivative.T @ linearization.prior_curvature @ derivative,
    )


def _compute_marginal_root(linearization: Linearization, columns: np.ndarray) -> np.ndarray:
    """A root of the data's information on `columns`, with all other coordinates marginalised."""
    other_columns = np.setdiff1d(np.arange(linearization.point.size), columns)
    prior_root = np.linalg.cholesky(
        linearization.prior_curvature[np.ix_(other_columns, other_columns)]
    ).T
    data_root = linearization.root[:, np.concatenate([other_columns, columns])]
    stacked_roots = np.vstack([np.pad(prior_root, [(0, 0), (0, columns.size)]), data_root])
    return compute_triangular_factor(stacked_roots)[other_columns.size :, other_columns.size :]


def _fit_curve(
    curve: Description,
    handle: Handle,
    center: np.ndarray,
    linearizations: list[Linearization],
    is_marginal: bool,
) -> Description:
    """`curve`, with the patterns of its values that the data measure on average over the draws.

    With `is_marginal`, patterns that are degenerate with other coordinates are excluded. A kernel's
    curves are mutually degenerate, and centring all their patterns makes a funnel at large `sigma`.
    The curves of a flux map need the conditional information, or their scales would be stiff.
    """
    from scipy.linalg import solve_triangular

    factor = core.compute_curve_factor(handle, curve, center)
    latents = curve["latents"]
    roots = [
        (_compute_marginal_root(item, latents) if is_marginal else item.root[:, latents])
        @ solve_triangular(core.compute_curve_factor(handle, curve, item.point), factor, lower=True)
        for item in linearizations
    ]
    root = compute_triangular_factor(np.vstack(roots)) / np.sqrt(len(roots))
    _, signal_to_noise, patterns = np.linalg.svd(root, full_matrices=False)
    reference = (patterns.T * signal_to_noise)[:, signal_to_noise > MIN_SIGNAL_TO_NOISE]
    measured_patterns = solve_triangular(factor, reference, lower=True, trans="T")
    return curve | {"reference": reference, "measured": measured_patterns}
