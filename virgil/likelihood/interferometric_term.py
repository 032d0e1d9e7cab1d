"""The likelihood term of one `OIData`."""

from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.data import OIData
from virgil.models import Component
from virgil.runtime import Handle

from .noise import DEFAULTS, Noise
from .terms import LikelihoodTerm, Observations
from .variables import is_fixed


@dataclass(frozen=True, eq=False)
class InterferometricTerm(LikelihoodTerm):
    """One data set with its noise model."""

    data: OIData
    noise: Noise
    scene_index: int

    def build_handle(self, scene: Component) -> Handle:
        handle = self.data.handle
        if factors := self.noise.compute_point_scales(self.data):
            handle = core.rescale_errors(handle, factors)
        return core.build_interferometric_term(scene.handle, handle)

    def get_observations(self) -> dict[str, Observations]:
        observations = {}
        for name in self.data:
            table = self.data[name]
            coordinates = {"wavel": (table.wavel, "m"), "mjd": (table.mjd, "d")}
            observations[name] = Observations(table.value, table.error, table.unit, coordinates)
        return observations

    def get_fixed_noise(self) -> dict[str, float]:
        values = self.noise.slots(self.data)
        return {k: float(x) for k, x in values.items() if is_fixed(x) and x != DEFAULTS[k]}

    def get_pointwise_indices(self) -> dict[str, np.ndarray]:
        return core.get_pointwise_indices(self.data.handle)
