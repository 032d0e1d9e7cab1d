"""Tables of an orbit's predicted motion, and of the instruments that measured it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.inference.run import Run
from virgil.likelihood.astrometry import compute_error_ellipses
from virgil.likelihood.orbit_term import OrbitTerm, select_orbit
from virgil.likelihood.velocities import STARS, RadialVelocities

if TYPE_CHECKING:
    from astropy.table import Table

DIFFERENCE_STEP = 1e-4  # in standard errors
MAX_DRAW_COUNT = 500


def propagate_errors(
    run: Run, function: Callable[[np.ndarray], np.ndarray], angle_row: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The estimate of `function(vector)`, and deviations whose Gram matrix is its covariance.

    A posterior gives the mean over its draws, and a fit is linearised. The row `angle_row` of the
    function's value is in degrees, and is unwrapped.
    """
    if run.is_sampled:
        vectors = run.select_vectors(MAX_DRAW_COUNT)
    else:
        best = run.best
        steps = DIFFERENCE_STEP * (errors := np.sqrt(best.covariance.diagonal()))
        steps[best.vector + steps > core.split_prior_table(run.posterior.prior_table).high] *= -1
        vectors = best.vector + np.vstack([np.zeros(steps.size), np.diag(steps)])
    values = np.array([function(vector) for vector in vectors])
    if angle_row is not None:
        angles = values[:, angle_row]
        center = np.angle(np.exp(1j * np.radians(angles)).sum(axis=0), deg=True) % 360
        angles -= 360 * np.round((angles - center) / 360)
    if run.is_sampled:
        mean = values.mean(axis=0)
        return mean, (values - mean) / np.sqrt(max(len(values) - 1, 1))
    variances, axes = np.linalg.eigh(best.covariance / np.outer(errors, errors))
    factor = (errors / steps)[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    return values[0], np.tensordot(factor.T, values[1:] - values[0], 1)


def build_position_table(run: Run, mjd: np.ndarray, orbit: str | None, barycentric: bool) -> Table:
    """The rows of `predict_positions` for the one mode of `run`."""
    from astropy.table import Table

    posterior = run.posterior
    index, path = select_orbit(posterior.scenes, posterior.variables, orbit)

    def compute_motion(vector: np.ndarray) -> np.ndarray:
        scene = posterior.scenes_at(vector)[index]
        dra, ddec, *velocities = core.compute_orbit_motion(scene.handle, path, barycentric, mjd)
        pa = np.degrees(np.arctan2(dra, ddec))
        return np.array([dra, ddec, np.hypot(dra, ddec), pa, *velocities])

    values, deviations = propagate_errors(run, compute_motion, angle_row=3)
    values[3] %= 360
    errors = np.linalg.norm(deviations, axis=0)
    covariance = np.einsum("kin,kjn->nij", deviations[:, :2], deviations[:, :2])
    table = Table({"mjd": mjd})
    units = {"dra": "mas", "ddec": "mas", "separation": "mas", "pa": "deg"}
    units |= {f"rv_{star}": "km/s" for star in STARS}
    for (name, unit), value, error in zip(units.items(), values, errors, strict=True):
        if np.isfinite(value).all():
            _add_column(table, name, value, unit, error)
            _add_column(table, f"{name}_error", error, unit, error)
    major, minor, angle = compute_error_ellipses(covariance)
    _add_column(table, "major", major, "mas", minor)
    _add_column(table, "minor", minor, "mas", minor)
    _add_column(table, "ellipse_pa", angle, "deg", np.ones(1))
    table["mjd"].format = ".4f"
    return table


def _add_column(table: Table, name: str, values: Any, unit: str, errors: np.ndarray) -> None:
    """Add a column that prints two significant figures of the smallest of `errors`."""
    smallest_error = np.min(errors, initial=10.0, where=errors > 0) if errors.any() else 1e-3
    table[name] = values
    table[name].unit = unit
    table[name].format = f".{min(1 - int(np.floor(np.log10(smallest_error))), 9)}f"


def build_instrument_table(run: Run) -> Table:
    """The rows of `tabulate_instruments` for the one mode of `run`."""
    from astropy.table import Table

    posterior, rows = run.posterior, []
    predictions = core.compute_predictions(posterior.likelihood, run.best.vector)
    for k, term in enumerate(posterior.terms):
        if not isinstance(term, OrbitTerm):
            continue
        residuals = term._project_residuals(predictions[k])
        offsets = offset_errors = np.zeros(term.mjd.size)
        stars = np.full(term.mjd.size, "")
        if isinstance(term, RadialVelocities):
            offsets, offset_errors = _estimate_offsets(run, term)
            stars = np.broadcast_to(term.star, term.mjd.shape)
        labels = list(zip(term.group_names.tolist(), term.jitters.tolist(), strict=True))
        for label in dict.fromkeys(labels):
            indices = [index for index, other in enumerate(labels) if other == label]
            first = indices[0]
            rows.append(
                {
                    "data": type(term).__name__,
                    "instrument": term.instruments[first],
                    "star": stars[first],
                    "count": len(indices),
                    "offset": offsets[first],
                    "offset_error": offset_errors[first],
                    "jitter": term.jitters[first],
                    "rms": np.sqrt(np.mean(residuals[indices] ** 2)),
                    "unit": term.unit,
                }
            )
    if not rows:
        raise VirgilError("result must have RadialVelocities or Astrometry among its data")
    table = Table(rows)
    for name in ("offset", "offset_error", "jitter", "rms"):
        table[name].format = ".4g"
    return table


def _estimate_offsets(run: Run, term: RadialVelocities) -> tuple[np.ndarray, np.ndarray]:
    """The offset of each row of `term`, and its standard error."""
    posterior, is_free = run.posterior, term.has_free_offset
    fixed_offsets = np.nan_to_num(term._expand_by_instrument(term.offset))
    if not is_free.any():
        return fixed_offsets, np.zeros(term.mjd.size)
    same_instrument = term.instruments[:, None] == np.unique(term.instruments)
    weights = same_instrument * term.total_errors[:, None] ** -2

    def compute_offsets(vector: np.ndarray) -> np.ndarray:
        scene = posterior.scenes_at(vector)[term.scene_index]
        motion = core.compute_orbit_motion(scene.handle, term.orbit_path, True, term.mjd)
        velocities = np.where(term.is_secondary, motion.secondary, motion.primary)
        return (term.value - velocities) @ weights / weights.sum(axis=0)

    offsets, deviations = propagate_errors(run, compute_offsets)
    errors = np.sqrt(np.sum(deviations**2, axis=0) + 1 / weights.sum(axis=0))
    return (
        np.where(is_free, same_instrument @ offsets, fixed_offsets),
        np.where(is_free, same_instrument @ errors, 0),
    )
