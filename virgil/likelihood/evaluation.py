"""One scene evaluated against data, with no free parameters."""

import numpy as np

from virgil import core
from virgil.data import OIData

from .posterior import Data, NoiseModels, Posterior, Scenes

type Values = dict[str, np.ndarray]


def model_loglike(scene: Scenes, data: Data, *, noise: NoiseModels = "quoted") -> float:
    """Compute the normalised log-likelihood of a scene.

    Parameters
    ----------
    scene : Component or list of Component
        The model; a list has one for each `OIData`.
    data : OIData or list
        One data set, or a list of data sets and `Measurement` objects.
    noise : "quoted", Noise or list of Noise, default "quoted"
        The noise model; a list has one for each `OIData`.

    Returns
    -------
    float
        The natural logarithm of the probability density of `data`.
    """
    posterior = Posterior(scene, {}, data, noise=noise)
    return core.compute_log_likelihood(posterior.likelihood, posterior.start_values)


def whitened_residuals(scene: Scenes, data: Data, *, noise: NoiseModels = "quoted") -> np.ndarray:
    """Compute the residuals whose sum of squares is χ².

    Correlated points are mixed by the whitening, so use `predict` for plots.

    Parameters
    ----------
    scene, data, noise : object
        As for `model_loglike`.

    Returns
    -------
    numpy.ndarray
        The dimensionless residuals of each `OIData` in turn, then those of other data.
    """
    posterior = Posterior(scene, {}, data, noise=noise)
    return core.compute_residuals(posterior.likelihood, posterior.start_values).values


def predict(scene: Scenes, data: Data, *, noise: NoiseModels = "quoted") -> Values | list[Values]:
    """Compute the model value of each data point.

    Parameters
    ----------
    scene, data, noise : object
        As for `model_loglike`.

    Returns
    -------
    dict or list of dict
        An array for each observable, in the unit of the data (degrees for phases). A list of data
        gives a list in the same order.
    """
    posterior = Posterior(scene, {}, data, noise=noise, drop_duplicates=False)
    tables = core.compute_predictions(posterior.likelihood, posterior.start_values)
    results = [
        {name: table[name] for name in term.get_observations()}
        for term, table in zip(posterior.terms, tables, strict=True)
    ]
    if not isinstance(data, list | tuple):
        return results[0] if results else []
    # The terms of the `OIData` come first.
    order = np.argsort([not isinstance(item, OIData) for item in data], kind="stable")
    return [results[index] for index in np.argsort(order)]
