"""True parameter values, for comparison with estimates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior
from virgil.parameters.node import Node
from virgil.parameters.paths import build_unknown_path_error
from virgil.parameters.validation import to_float_array

Truth = Node | Mapping[str, Any] | None


def get_true_values(
    posterior: Posterior, truth: Truth, estimates: Mapping[str, float]
) -> dict[str, float]:
    """Get the values in `truth` by label. Each angle is unwrapped to lie nearest its estimate."""
    variables = {variable.name: variable for variable in posterior.variables}
    if isinstance(truth, Node):
        parameters = truth.parameters()
        paths = {name: variable.targets[0][1] for name, variable in variables.items()}
        truth = {name: parameters[path] for name, path in paths.items() if path in parameters}
    elif not isinstance(truth, Mapping):
        raise VirgilError(f"truth must be a scene or a dict of values, got {type(truth).__name__}")
    values: dict[str, float] = {}
    for name, value in truth.items():
        if name in variables:
            labels, shape = variables[name].get_labels(), variables[name].start.shape
        elif name in estimates:
            labels, shape = [name], ()
        else:
            raise build_unknown_path_error(name, variables)
        array = to_float_array(value, f"the truth of {name}", unit=posterior.unit(name))
        try:
            values.update(zip(labels, np.broadcast_to(array, shape).ravel().tolist(), strict=True))
        except ValueError:
            raise VirgilError(
                f"the truth of {name} must have the shape {shape}, got {np.shape(array)}"
            ) from None
    labels, priors = posterior.labels, core.split_prior_table(posterior.prior_table)
    for k in np.flatnonzero(posterior.has_prior("angle")):
        label, period = labels[k], float(priors.high[k] - priors.low[k])
        if label in values and label in estimates:
            values[label] += period * round((estimates[label] - values[label]) / period)
    return values
