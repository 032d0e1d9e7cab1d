"""The values that figures plot: data, with a result's errors and predictions."""

import functools
from typing import Any

import numpy as np
from matplotlib.colors import Normalize

from virgil import core
from virgil.data import OIData
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.data.table import Table
from virgil.errors import VirgilError
from virgil.inference.run import Run
from virgil.inference.sampling.mode_selection import select_first_mode
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.terms import LikelihoodTerm
from virgil.models import Component
from virgil.search.grid import MAS_PER_RADIAN, list_tables
from virgil.storage.record import get_run

AVERAGED_DRAW_COUNT = 32


def wrap_degrees(degrees: np.ndarray) -> np.ndarray:
    """Wrap angles to the range from -180 to 180."""
    return (degrees + 180) % 360 - 180


def get_first_mode_run(result: Any) -> tuple[Run, str]:
    """Get the `Run` of the first mode of `result`, and a caption if there are other modes."""
    result, caption = select_first_mode(result)
    return get_run(result), caption


def compute_central_scenes(posterior: Posterior, vectors: np.ndarray) -> list[Component]:
    """Build the scenes of the row of `vectors` that is nearest to their median."""
    deviations = (vectors - np.median(vectors, axis=0)) / np.maximum(vectors.std(axis=0), 1e-300)
    return posterior.scenes_at(vectors[np.argmin(np.sum(deviations**2, axis=1))])


class PlotData:
    """The concatenated `OIData` of `source`, with the model of a result or of `scene`."""

    def __init__(self, source: Any, scene: Component | None = None) -> None:
        self.posterior: Posterior | None = None
        if isinstance(source, OIData | LikelihoodTerm):
            source = [source]
        if isinstance(source, list | tuple):
            self.data_sets = [item for item in source if not isinstance(item, LikelihoodTerm)]
            if not all(isinstance(data, OIData) for data in self.data_sets):
                raise VirgilError(
                    f"source must be an OIData, a list of data or a result, got {source!r}"
                )
            if scene is not None:
                self.posterior = Posterior(scene, {}, source, drop_duplicates=False)
                self.vectors = np.empty((1, 0))
        elif scene is not None:
            raise VirgilError("scene must be None if source is a result, which has its own scene")
        else:
            run = get_first_mode_run(source)[0]
            self.posterior, self.vectors = run.posterior, run.select_vectors(AVERAGED_DRAW_COUNT)
            self.data_sets = run.posterior.data_sets
        if not self.data_sets:
            raise VirgilError("source must have at least one OIData for this figure, got none")

    @classmethod
    def from_source(cls, source: Any, scene: Component | None = None) -> PlotData:
        """Convert `source`, unless a multi-panel figure has already done so."""
        return source if isinstance(source, PlotData) else cls(source, scene)

    @property
    def observables(self) -> list[str]:
        """The names of the observables in any data set."""
        return list(dict.fromkeys(name for data in self.data_sets for name in data))

    @functools.cached_property
    def scenes(self) -> list[Component]:
        """The scene of each data set, for a posterior at a central draw; empty without a model."""
        if self.posterior is None:
            return []
        return compute_central_scenes(self.posterior, self.vectors)

    def _find_tables(self, name: str) -> list[tuple[int, Table]]:
        """Find the observable's tables, each with the index of its data set."""
        if name not in self.observables:
            raise VirgilError(
                f"the data have no {name!r}; name must be one of {', '.join(self.observables)}"
            )
        return [(k, data[name]) for k, data in enumerate(self.data_sets) if name in data]

    def get_column(self, name: str, key: str) -> np.ndarray:
        """Get the column `key` of the observable's `Table`."""
        return np.concatenate([getattr(table, key) for _, table in self._find_tables(name)])

    def get_spectrum_ids(self, name: str) -> np.ndarray:
        """Get an integer for each point that identifies its spectrum."""
        count = len(self.data_sets)
        return np.concatenate([table.row * count + k for k, table in self._find_tables(name)])

    @functools.cached_property
    def wavelength_norm(self) -> Normalize:
        """The range of wavelengths in µm, which sets the colours of every panel."""
        wavelengths = np.concatenate([data.wavelengths for data in self.data_sets]) * 1e6
        return Normalize(wavelengths.min(), wavelengths.max())

    @functools.cached_property
    def _predictions(self) -> list[Any]:
        if self.posterior is None:
            raise VirgilError("residuals need a result as source, or data with a scene")
        return [
            core.compute_predictions(self.posterior.likelihood, vector) for vector in self.vectors
        ]

    def _average_predictions(self, name: str, k: int) -> np.ndarray:
        draws = np.array([tables[k][name] for tables in self._predictions])
        if name in PHASE_OBSERVABLES:
            return np.angle(np.exp(1j * np.radians(draws)).sum(axis=0), deg=True)
        return draws.mean(axis=0)

    def compute_model(self, name: str) -> np.ndarray:
        """Compute the model value of each point; for a posterior, its mean."""
        return np.concatenate(
            [self._average_predictions(name, k) for k, _ in self._find_tables(name)]
        )

    def compute_errors(self, name: str) -> np.ndarray:
        """Compute each error with the noise model's scales and floors, ignoring correlation."""
        if self.posterior is None:
            return self.get_column(name, "error")
        noises, errors = self.posterior.noises_at(np.median(self.vectors, axis=0)), []
        for k, table in self._find_tables(name):
            scale, floor, relative_floor = (
                getattr(noises[k], f"{name}_{term}", 0.0)
                for term in ("scale", "floor", "relative_floor")
            )
            scale = noises[k].compute_point_scales(self.data_sets[k]).get(name, scale)
            model = self._average_predictions(name, k)
            errors.append(
                np.sqrt((scale * table.error) ** 2 + floor**2 + (relative_floor * model) ** 2)
            )
        return np.concatenate(errors)

    def compute_residuals(self, name: str) -> np.ndarray:
        """Compute (data - model) / error."""
        difference = self.get_column(name, "value") - self.compute_model(name)
        if name in PHASE_OBSERVABLES:
            difference = wrap_degrees(difference)
        return difference / self.compute_errors(name)


def compute_resolution(data_sets: list[OIData]) -> float | None:
    """Compute λ/2B of the highest spatial frequency, in mas; None without baselines."""
    max_frequency = max((x.spatial_frequency.max() for x in list_tables(data_sets)), default=0)
    return float(MAS_PER_RADIAN / (2 * max_frequency)) if max_frequency else None
