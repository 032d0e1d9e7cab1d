"""A common view of the results of `fit` and `sample`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior

from .arviz_groups import get_parameter_draws
from .result import FitResult
from .tasks import check_count


@dataclass(frozen=True, eq=False)
class Run:
    """A fit and its draws. `storage.record.get_run` builds one from either kind of result."""

    best: FitResult
    """The fit, or the one from which the chains started."""
    vectors: np.ndarray
    """The free parameters: (chain, draw, parameter). A fit counts as one draw."""
    is_sampled: bool

    @classmethod
    def from_draws(cls, fit_result: FitResult, result: Any) -> Run:
        """The view of the ArviZ object `result`, whose chains started from `fit_result`."""
        draws, columns = get_parameter_draws(result), []
        for variable in fit_result.posterior.variables:
            name, shape = variable.name, variable.start.shape
            if name not in draws or draws[name].shape[2:] != shape:
                raise VirgilError(f"the posterior group must contain {name!r} with shape {shape}")
            columns.append(draws[name].values.reshape(*draws[name].shape[:2], -1))
        return cls(fit_result, np.concatenate(columns, axis=-1), is_sampled=True)

    @property
    def posterior(self) -> Posterior:
        """The scene, priors, data and noise, with any inflated errors."""
        return self.best.posterior

    def select_vectors(self, count: int) -> np.ndarray:
        """Up to `count` parameter vectors, evenly spaced over all the chains."""
        rows = self.vectors.reshape(-1, self.vectors.shape[-1])
        return rows[select_spaced_indices(len(rows), count)]


def select_spaced_indices(length: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices in `range(length)`."""
    check_count("draws", count)
    count = min(count, length)
    return (2 * np.arange(count) + 1) * length // (2 * count)
