"""The likelihood, as a function of the vector of free parameters."""

from typing import Any, NamedTuple

import numpy as np

from virgil.runtime import Handle
from virgil.runtime.calls import call

from .entry_points import entry_point, monitored_entry_point


class Residuals(NamedTuple):
    """The log-likelihood, before any allowance, is `log_normalization` - Σ `values`² / 2."""

    values: np.ndarray
    log_normalization: float


class ResidualLayout(NamedTuple):
    """The residuals of one likelihood term."""

    observables: list[str]
    codes: np.ndarray
    """For each residual, the index of its observable in `observables`."""
    is_data: np.ndarray
    """False for a phase's second residual, which is not a degree of freedom."""


class PointwiseLogLikelihoods(NamedTuple):
    """Log-likelihoods whose sum along the last axis is the total."""

    observables: list[list[str]]
    """For each likelihood term, the observable of each of its columns."""
    values: np.ndarray
    """The axes are (draw, column)."""


class LinkedTerm(NamedTuple):
    """A likelihood term, with the scene and the noise parameters at which it is evaluated."""

    scene: Handle
    graph: Handle
    term: Handle
    fixed_noise: dict[str, float]
    links: dict[str, np.ndarray]
    """For each free path, the index of each element (in column-major order) in the free vector."""


def build_interferometric_term(scene: Handle, data: Handle, method: str = "auto") -> Handle:
    """Build the term of `data`. `method` is "direct", "table", or "auto" for the faster."""
    return call("build_interferometric_term", scene, data, method)


@entry_point
def build_measurement_term(
    observable: str, expression: Handle, value: float, error: float, period: float
) -> Handle:
    """Build the term that measures a scalar `expression`. `period` is 0 unless it is an angle."""


@entry_point
def build_constraint_term(description: str, margins: Handle) -> Handle:
    """Build the term that rejects parameters at which an output of `margins` is negative."""


def build_likelihood(terms: list[LinkedTerm], regularizers: list[Handle], dimension: int) -> Handle:
    """Build the sum of `terms` (interferometric ones first), a function of `dimension` scalars."""
    return call("build_likelihood", list(map(list, terms)), regularizers, dimension)


@entry_point
def attach_allowance(likelihood: Handle, allowance: dict[str, Any]) -> Handle:
    """Copy `likelihood`, with an allowance for correlated residuals."""


@entry_point
def compute_log_likelihood(likelihood: Handle, vector: np.ndarray) -> float:
    """The log-likelihood minus any penalties. Invalid parameters raise `VirgilError`."""


@monitored_entry_point
def compute_log_likelihoods(likelihood: Handle, vectors: np.ndarray) -> np.ndarray:
    """`compute_log_likelihood` of each row, on threads. Invalid parameters give -inf."""


@monitored_entry_point
def compute_pointwise_log_likelihoods(
    likelihood: Handle, vectors: np.ndarray
) -> PointwiseLogLikelihoods:
    """The log-likelihood of each independent group of points, at each row of `vectors`."""


@entry_point
def compute_residuals(likelihood: Handle, vector: np.ndarray) -> Residuals:
    """The whitened residuals of all terms, concatenated."""


@entry_point
def compute_residual_rows(likelihood: Handle, vectors: np.ndarray) -> np.ndarray:
    """The whitened residuals at each row of `vectors`, as rows."""


def get_residual_layouts(likelihood: Handle) -> list[ResidualLayout]:
    """The layout of the residuals of each term."""
    return [ResidualLayout(*layout) for layout in call("get_residual_layouts", likelihood)]


@entry_point
def compute_tapered_dof(likelihood: Handle, vector: np.ndarray) -> np.ndarray:
    """For each residual, the degrees of freedom that the taper of phases near a null removes."""


@entry_point
def compute_predictions(likelihood: Handle, vector: np.ndarray) -> list[dict[str, np.ndarray]]:
    """For each term, the model value of every point, by observable."""


@entry_point
def simulate_data(likelihood: Handle, vector: np.ndarray, seed: int) -> list[dict[str, np.ndarray]]:
    """`compute_predictions`, plus noise drawn from each term's noise model."""


def compute_derived_values(likelihood: Handle, vectors: np.ndarray) -> dict[str, np.ndarray]:
    """The derived quantities of the first term's scene, by path, at each row of `vectors`."""
    paths, table = call("compute_derived_values", likelihood, vectors)
    return dict(zip(paths, table.T, strict=True))


@entry_point
def compute_penalty(regularizer: Handle, scene: Handle) -> float:
    """The penalty of `regularizer` on `scene`."""
