"""The first step of the default error model: scaling the quoted errors to match the residuals."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from virgil import core
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.likelihood.noise import Noise
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.residual_labels import ResidualGroup, group_residuals

from ..optimization import Objective, Optimum, find_optimum
from .chi_squared import count_absorbed_dof
from .jackknife import compute_significance_weight
from .jitter import replace_other_terms, update_jitters

MAX_ROUND_COUNT = 12
SCALE_TOLERANCE = 0.005
"""The refits end when no error would change by more than this fraction."""
TAPERED_WEIGHT_EXPONENT = 4
"""Tapered phases have the weight (tapered fraction)^this.

A model predicts them poorly, so they count only if few other phases remain.
"""
MAX_TAPER_GAIN = 3.0
"""The gain in log density from tapering above which a fit is repeated with scaled phase errors."""

type Scales = dict[tuple[str, str], float]
"""Error scales by observable and instrument configuration."""


def inflate_errors(
    optimum: Optimum, fixed_mask: np.ndarray | None = None, max_iterations: int | None = None
) -> Optimum:
    """Refit `optimum`, which has the quoted errors, with the scales that its residuals require.

    Each scale is the square root of the reduced χ² of one observable and instrument configuration,
    if that is significantly above 1. It depends continuously on the quoted errors.
    """
    base_posterior = optimum.objective.posterior
    scales: Scales = {}
    for _ in range(MAX_ROUND_COUNT):
        required_scales = _estimate_scales(optimum, scales)
        ratios = [scale / scales.get(key, 1) for key, scale in required_scales.items()]
        terms = update_jitters(optimum)
        has_same_terms = terms == optimum.objective.posterior.other_terms
        if has_same_terms and all(abs(ratio - 1) < SCALE_TOLERANCE for ratio in ratios):
            break
        scales, posterior = required_scales, replace_other_terms(base_posterior, terms)
        objective = Objective(_apply_scales(posterior, scales) if scales else posterior)
        optimum = find_optimum(
            objective, optimum.point, fixed_mask=fixed_mask, max_iterations=max_iterations
        )
    return optimum


def _estimate_scales(optimum: Optimum, scales: Scales) -> Scales:
    """The scales that the residuals at `optimum` require, given its current `scales`."""
    posterior, vector = optimum.objective.posterior, optimum.vector
    tapered_dof = optimum.tapered_dof
    absorbed_dof = count_absorbed_dof(optimum)
    squares = core.compute_residuals(posterior.likelihood, vector).values ** 2
    required_scales = {}
    for group in group_residuals(posterior):
        is_tapered = tapered_dof[group.indices].any()
        folded_squares = _compute_folded_squares(posterior, vector, group) if is_tapered else None
        for configuration, mask in group.configurations.items():
            key, indices = (group.observable, configuration), group.indices[mask]
            point_count = group.is_data[mask].sum()
            dof = max(point_count - absorbed_dof[indices].sum(), 1.0)
            variance = scales.get(key, 1) ** 2 * squares[indices].sum() / dof
            if folded_squares is not None and (tapered_total := tapered_dof[indices].sum()):
                # Otherwise a scene could taper every phase that it fits poorly, and avoid a scale.
                weight = min(tapered_total / point_count, 1) ** TAPERED_WEIGHT_EXPONENT
                tapered_variance = tapered_dof[indices] @ folded_squares[mask] / tapered_total
                variance = variance ** (1 - weight) * tapered_variance**weight
                dof += weight * tapered_total
            excess = variance - 1
            excess *= compute_significance_weight(excess * np.sqrt(dof / 2))
            required_scales[key] = float(np.sqrt(1 + excess))
    return required_scales


def _compute_folded_squares(
    posterior: Posterior, vector: np.ndarray, group: ResidualGroup
) -> np.ndarray:
    """(sin Δ / σ)² of each phase in `group`, untapered. It is invariant to a null's 180° jump."""
    name, predictions = group.observable, core.compute_predictions(posterior.likelihood, vector)
    squares = [
        (np.sin(np.deg2rad(data[name].value - model[name])) / np.deg2rad(data[name].error)) ** 2
        for data, model in zip(posterior.data_sets, predictions, strict=False)
        if name in data
    ]
    return np.concatenate(squares)[group.points]


def iterate_error_scales(
    posterior: Posterior, groups: Iterable[ResidualGroup]
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the residual indices and the error scale of each observable and configuration."""
    for group in groups:
        for configuration, mask in group.configurations.items():
            scale = posterior.noises[0].get_scale(group.observable, configuration)
            yield group.indices[mask], scale


def scale_tapered_phases(optimum: Optimum) -> Posterior | None:
    """The posterior of `optimum` with only its phase scales; None unless they matter at a null.

    `optimum` has inflated errors. A tapered phase costs one quoted error, so a fit with the quoted
    errors gains by tapering the phases that it fits poorly. It must be repeated on this posterior.
    """
    posterior = optimum.objective.posterior
    scales = iterate_error_scales(posterior, group_residuals(posterior))
    gain = sum(optimum.tapered_dof[indices].sum() * np.log(scale) for indices, scale in scales)
    if gain < MAX_TAPER_GAIN:
        return None
    keys = [
        (name, "") for name in posterior.noises[0].get_scales() if name not in PHASE_OBSERVABLES
    ]
    return _apply_scales(posterior, dict.fromkeys(keys, 1.0))


def _apply_scales(base_posterior: Posterior, scales: Scales) -> Posterior:
    """`base_posterior` with `scales`. Data sets that shared a `Noise` still share one."""
    changes: dict[str, object] = {}
    for observable in dict.fromkeys(key[0] for key in scales):
        values = {key[1]: scale for key, scale in scales.items() if key[0] == observable}
        changes[f"{observable}_scale"] = values if len(values) > 1 else next(iter(values.values()))
    noises = base_posterior.noises
    new_noises = {id(noise): dataclasses.replace(noise, **changes) for noise in noises}
    noises = [new_noises[id(noise)] for noise in noises]
    return base_posterior.replace(noise=noises[0] if len(new_noises) == 1 else noises)


def list_error_scales(noises: Iterable[Noise]) -> dict[str, float]:
    """The scales above 1, as "v2", or as "v2[PIONIER H]" where there are several configurations."""
    scales: dict[str, float] = {}
    for noise in noises:
        for observable, scale in noise.get_scales().items():
            if isinstance(scale, dict):
                scales |= {f"{observable}[{name}]": value for name, value in scale.items()}
            else:
                scales[observable] = scale
    return {name: scale for name, scale in scales.items() if scale > 1}
