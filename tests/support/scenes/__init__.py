"""The shared scenes. Each submodule defines `CASES`, and every contract test runs on all."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MAS = np.pi / 180 / 3600e3


@dataclass
class Case:
    scene: object
    # wavelength -> (east, north, weight): reference points, computed independently of virgil
    sky: Callable | None = None
    methods: tuple = ()  # evaluation methods to force, each in turn
    fov: float | None = 40.0  # contains all the flux, for the render test; None skips that test
    fixed_paths: tuple = ()  # excluded from the gradient tests
    mjd: float | None = None  # the epoch of `sky`, for time-dependent scenes


def compute_fourier_sum(sky, u, v, wavel):
    """Return the normalised Fourier sum over the points of `sky`."""
    visibilities = np.empty(len(u), complex)
    for channel_wavel in np.unique(wavel):
        east, north, weight = (np.ravel(x) for x in np.broadcast_arrays(*sky(channel_wavel)))
        for k in np.flatnonzero(wavel == channel_wavel):
            phase = 2 * np.pi * MAS / channel_wavel * (u[k] * east + v[k] * north)
            visibilities[k] = (
                weight @ np.cos(phase) - 1j * (weight @ np.sin(phase))
            ) / weight.sum()
    return visibilities


def collect_cases():
    cases = {}
    for module in pkgutil.iter_modules(__path__):
        cases |= importlib.import_module(f"{__name__}.{module.name}").CASES
    return cases
