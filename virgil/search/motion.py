"""A test for motion of the companion between nights."""

import dataclasses
import math

import numpy as np

from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior, replace_data_sets
from virgil.models import Component

from .detection import Detection, detect_companion
from .null_fit import NullFit

NIGHT_GAP_DAYS = 0.35
MAX_NIGHT_COUNT = 4
NIGHT_PEAK_COUNT = 3
MOTION_SIGMA = 4.0
"""Above the detection threshold, since several nights are tested."""


def describe_motion(joint_detection: Detection) -> list[str]:
    """Return a warning if a search of one night rejects the position of `joint_detection`."""
    setup, companion = joint_detection.setup, joint_detection.setup.companion
    null, position = setup.null, companion.get_position(joint_detection.best)
    posterior = null.estimate.posterior.replace(noise=null.base_noise)
    for mjd_range in _choose_nights(posterior):
        try:
            night_null = NullFit.from_posterior(
                _select_night(posterior, mjd_range), null.is_inflated
            )
            night = detect_companion(dataclasses.replace(setup, null=night_null), NIGHT_PEAK_COUNT)
        except VirgilError:  # a night can have too few data for a search
            continue
        static_fit = companion.fit_at_position(night.best, position)
        delta_chi2 = min(max(static_fit.deviance - night.best.deviance, 0), night.statistic)
        # One night can have too few clusters to show how correlated its errors are.
        night_sigma = night.calibration.compute_significance(delta_chi2)
        if night_sigma > MOTION_SIGMA and joint_detection.calibration.is_significant(delta_chi2):
            dra, ddec = companion.get_position(night.best)
            return [
                f"The nights are consistent with a moving companion: MJD {mjd_range[0]:.1f} alone "
                f"gives dra = {dra:.3f}, ddec = {ddec:.3f} mas, "
                f"{math.dist((dra, ddec), position):.2g} mas from the best peak of all the data. "
                "Search each night separately, or fit an orbit."
            ]
    return []


def _choose_nights(posterior: Posterior) -> list[tuple[float, float]]:
    """Choose MJD ranges of up to `MAX_NIGHT_COUNT` evenly spaced nights; none for one night."""
    times = np.unique(np.concatenate([data.epochs for data in posterior.data_sets]))
    nights = np.split(times, np.flatnonzero(np.diff(times) > NIGHT_GAP_DAYS) + 1)
    indices = np.unique(np.linspace(0, len(nights) - 1, MAX_NIGHT_COUNT).round().astype(int))
    return [(nights[k][0], nights[k][-1]) for k in indices] if len(nights) > 1 else []


def _select_night(posterior: Posterior, mjd_range: tuple[float, float]) -> Posterior:
    (start, end), scene, data_sets = mjd_range, posterior.scene, posterior.data_sets
    indices = [k for k, data in enumerate(data_sets) if any(start <= t <= end for t in data.epochs)]
    return replace_data_sets(
        posterior,
        [data_sets[k].select(mjd=mjd_range) for k in indices],
        scene=scene if isinstance(scene, Component) else [posterior.scenes[k] for k in indices],
        noise=[posterior.noises[k] for k in indices],
    )
