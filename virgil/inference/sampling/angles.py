"""Unwrapping of periodic parameters, so that means and intervals are meaningful."""

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior

BRANCH_CUT_COUNT = 36


def unwrap_angles(
    posterior: Posterior, draws: np.ndarray, modes: np.ndarray | None = None
) -> np.ndarray:
    """`draws` (..., parameter), with each angle's branch cut chosen to minimise its variance.

    An angle near 0° then runs from, say, -5 to 5. With `modes`, a label for each draw, every mode
    has a separate branch cut.
    """
    result = draws.copy()
    if modes is not None:
        for mode in np.unique(modes):
            result[modes == mode] = unwrap_angles(posterior, draws[modes == mode])
        return result
    priors = core.split_prior_table(posterior.prior_table)
    for index in np.flatnonzero(posterior.has_prior("angle")):
        low, high = priors.low[index], priors.high[index]
        period = high - low
        cuts = low + period * np.arange(BRANCH_CUT_COUNT) / BRANCH_CUT_COUNT
        candidates = [cut + (draws[..., index] - cut) % period for cut in cuts]
        variances = np.array([candidate.var() for candidate in candidates])
        # A nearly uniform angle keeps the range of its prior.
        angles = candidates[variances.argmin() if variances.min() < 0.8 * variances[0] else 0]
        result[..., index] = angles - period * np.floor((angles.mean() - low) / period)
    return result
