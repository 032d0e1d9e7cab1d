"""Interferometric data sets and array geometry."""

from typing import Any

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


@entry_point
def build_data(tables: dict[str, Any]) -> Handle:
    """Build a Julia `OIData` from the columns of each observable."""


@entry_point
def rescale_errors(data: Handle, factors: dict[str, np.ndarray]) -> Handle:
    """Copy `data`, with the error of each point of each observable multiplied by its factor."""


@entry_point
def get_residual_points(data: Handle) -> np.ndarray:
    """For each residual, the index of its point in its observable's table."""


@entry_point
def get_pointwise_indices(data: Handle) -> dict[str, np.ndarray]:
    """By observable, the index of the pointwise log-likelihood that includes each point."""


@entry_point
def compute_channel_correlation(data: Handle, predicted: dict[str, np.ndarray]) -> dict[str, float]:
    """By observable, the correlation of residuals between adjacent channels."""


@entry_point
def project_stations(
    positions: np.ndarray, latitude: float, declination: float, hour_angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The u and v (m) of each station at each hour angle. `latitude` and `declination` are deg."""


@entry_point
def compute_hour_angles(mjd: np.ndarray, ra: float, longitude: float) -> np.ndarray:
    """The hour angle at each `mjd`. `ra` and `longitude` are in degrees."""
