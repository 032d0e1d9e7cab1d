"""The position of the companion on each night, and its residual from the fitted orbit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from virgil import dist
from virgil.inference.fit import fit_posterior
from virgil.inference.result import FitResult
from virgil.likelihood.astrometry import compute_error_ellipses
from virgil.likelihood.posterior import Posterior

from .night_positions import NightPositions

COLUMN_UNITS = {
    "mjd": "d",
    "dra": "mas",
    "ddec": "mas",
    "separation": "mas",
    "pa": "deg",
    "major": "mas",
    "minor": "mas",
    "ellipse_pa": "deg",
    "dra_residual": "mas",
    "ddec_residual": "mas",
}


def measure_offset(fit: FitResult, measured: NightPositions) -> tuple[np.ndarray, np.ndarray]:
    """Fit one night's offset from the orbit of `fit`; return its position and covariance.

    The companion moves along the orbit during the night, which would bias a static fit.
    """
    night, scene = measured.night, fit.posterior.scenes_at(fit.vector)[0]
    offset_prior = dist.Uniform(-night.grid.resolution, night.grid.resolution)
    priors: dict[str, Any] = dict.fromkeys(
        ("comp.component.dra", "comp.component.ddec"), offset_prior
    )
    priors |= {path: x for path, x in fit.posterior.priors.items() if path == "background.flux"}
    result = fit_posterior(Posterior(scene, priors, night.data), True)
    prediction = scene.get("comp.orbit").relative(night.mjd)[:2]
    return result.vector[:2] + prediction, result.covariance[:2, :2]


def collect_positions(
    fit: FitResult, nights: Sequence[NightPositions], is_used: np.ndarray, is_determined: bool
) -> dict[str, Any]:
    """The columns of `OrbitSearch.positions`, in types that can be stored."""
    if not nights:
        return {}
    rows = [
        measure_offset(fit, x) if is_determined and flag else (x.positions[0], x.covariance)
        for x, flag in zip(nights, is_used, strict=False)
    ]
    positions, covariances = map(np.array, zip(*rows, strict=True))
    mjd, (dra, ddec) = np.array([x.night.mjd for x in nights]), positions.T
    prediction = fit.posterior.scenes_at(fit.vector)[0].get("comp.orbit").relative(mjd)
    polar = np.hypot(dra, ddec), np.degrees(np.arctan2(dra, ddec)) % 360
    residuals = dra - prediction[0], ddec - prediction[1]
    columns = mjd, dra, ddec, *polar, *compute_error_ellipses(covariances), *residuals
    return dict(zip(COLUMN_UNITS, columns, strict=True)) | {
        "instrument": [x.night.configuration for x in nights],
        "detected": np.array([x.null_probability < 0.01 for x in nights]),
        "used": is_used[: len(nights)],
    }
