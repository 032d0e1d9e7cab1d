"""The parts that radial velocities and positions share: dates, instruments, jitter and an orbit."""

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from virgil.errors import VirgilError
from virgil.io.dates import convert_to_mjd
from virgil.models import KeplerOrbit
from virgil.parameters.node import Node
from virgil.parameters.paths import find_nodes
from virgil.parameters.validation import to_float_array
from virgil.units import convert_units

from .terms import LikelihoodTerm
from .variables import Variable


@dataclass(frozen=True, eq=False, repr=False)
class OrbitTerm(LikelihoodTerm):
    """Dated measurements of an orbit. Each row has one or two values, and an instrument.

    A row's variance is its quoted one plus the square of its jitter.
    """

    mjd: Any
    _: KW_ONLY
    instrument: Any = None
    orbit: str | None = None
    jitter: Any = None
    time_format: str | None = None
    fitted_jitter: Any = None

    unit: ClassVar[str]
    orbit_path = ""
    """The path of the orbit in its scene, which `bind` sets."""

    def _convert_common_fields(self) -> None:
        name = type(self).__name__
        mjd = convert_to_mjd(self.mjd, self.time_format, f"{name}.mjd")
        if mjd.ndim != 1 or not mjd.size:
            raise VirgilError(f"{name}.mjd must be a non-empty 1-D array, got shape {mjd.shape}")
        if not isinstance(self.orbit, str | None):
            raise VirgilError(f'{name}.orbit must be a path such as "b.orbit", got {self.orbit!r}')
        vars(self).update(mjd=mjd, time_format="mjd")
        vars(self)["instrument"] = self._convert_labels(self.instrument, "instrument")
        vars(self)["jitter"] = self._convert_by_instrument("jitter", minimum=0)

    def _broadcast_rows(self, array: np.ndarray, field: str, shape: tuple[int, ...] = ()) -> Any:
        try:
            return np.broadcast_to(array, (self.mjd.size, *shape)).copy()
        except ValueError:
            raise VirgilError(
                f"{type(self).__name__}.{field} must have the shape {(self.mjd.size, *shape)}, "
                f"with a row for each date, got {array.shape}"
            ) from None

    def _convert_values(self, field: str) -> np.ndarray:
        label = f"{type(self).__name__}.{field}"
        values = np.atleast_1d(to_float_array(getattr(self, field), label, unit=self.unit))
        if values.shape != self.mjd.shape:
            raise VirgilError(f"{label} has shape {values.shape}, for {self.mjd.size} dates")
        return values

    def _convert_labels(self, labels: Any, field: str) -> str | tuple[str, ...]:
        """One string if all rows have the same label, and otherwise one for each row."""
        array = self._broadcast_rows(np.asarray("" if labels is None else labels, str), field)
        return str(array[0]) if (array == array[0]).all() else tuple(array.tolist())

    def _convert_by_instrument(self, field: str, minimum: float = -np.inf) -> Any:
        value, label = getattr(self, field), f"{type(self).__name__}.{field}"

        def convert_number(number: Any) -> float:
            array = to_float_array(number, label, unit=self.unit)
            if array.ndim or array < minimum:
                raise VirgilError(f"{label} must be one number >= {minimum}, got {number!r}")
            return float(array)

        if not isinstance(value, Mapping):
            return None if value is None else convert_number(value)
        names = list(dict.fromkeys(self.instruments.tolist()))
        if unknown_names := [name for name in value if name not in names]:
            raise VirgilError(
                f"the keys of {label} must be among {names}, got {unknown_names[0]!r}"
            )
        return {name: convert_number(number) for name, number in value.items()}

    def _expand_by_instrument(self, value: Any) -> np.ndarray:
        """A number, or numbers by instrument, for each row; NaN where none is given."""
        if isinstance(value, dict):
            return np.array([value.get(name, np.nan) for name in self.instruments.tolist()])
        return np.full(self.mjd.size, np.nan if value is None else value)

    def _replace(self, **changes: Any) -> Self:
        """A copy that keeps the attributes that `bind` set."""
        result = copy.copy(self)
        vars(result).update(changes)
        return result

    @property
    def instruments(self) -> np.ndarray:
        """The instrument of each row."""
        return np.broadcast_to(self.instrument, self.mjd.shape)

    @property
    def group_names(self) -> np.ndarray:
        """A name for each row. The rows of one name share a jitter."""
        return self.instruments

    @property
    @abstractmethod
    def quoted_variances(self) -> np.ndarray:
        """The quoted variance along each principal axis of each row; 0 where there is none."""

    @property
    def has_free_jitter(self) -> np.ndarray:
        """Whether the default error model sets the jitter of each row."""
        return np.isnan(self._expand_by_instrument(self.jitter))

    @property
    def lacks_errors(self) -> np.ndarray:
        """Whether each row has neither a quoted error nor a fixed jitter."""
        return self.has_free_jitter & ~self.quoted_variances.any(axis=1)

    @property
    def spread(self) -> float:
        """The standard deviation of the values, or 1 if they are all equal."""
        variances = [np.var(x.value) for x in self.get_observations().values()]
        return float(np.sqrt(np.mean(variances))) or 1.0

    @property
    def jitters(self) -> np.ndarray:
        """The jitter of each row. Until it is fitted, a row that lacks errors has `spread`."""
        fitted = self.fitted_jitter
        fitted = self.spread * self.lacks_errors if fitted is None else fitted
        return np.where(self.has_free_jitter, fitted, self._expand_by_instrument(self.jitter))

    @abstractmethod
    def _project_residuals(self, predictions: Mapping[str, np.ndarray]) -> np.ndarray:
        """Data minus `predictions`, along the axes of `quoted_variances`."""

    def _check_errors_exist(self) -> None:
        if (~self.has_free_jitter & (self.jitters == 0) & ~self.quoted_variances.any(axis=1)).any():
            raise VirgilError(f"{type(self).__name__}.jitter must be > 0 for rows with no error")

    def bind(self, scenes: Sequence[Node], variables: Sequence[Variable]) -> Self:
        index, path = select_orbit(scenes, variables, self.orbit)
        return self._replace(scene_index=index, orbit_path=path)

    def __repr__(self) -> str:
        names = ", ".join(filter(None, dict.fromkeys(self.group_names.tolist())))
        dates = f"MJD {self.mjd.min():.1f} to {self.mjd.max():.1f}"
        return f"<{type(self).__name__}: {self.mjd.size} rows, {dates}{names and f' ({names})'}>"


def get_orbit(scene: Node, path: str) -> KeplerOrbit:
    """The orbit at a path that `select_orbit` returned."""
    orbit: Any = scene.get(path) if path else scene
    return orbit


def select_orbit(
    scenes: Sequence[Node], variables: Sequence[Variable], path: str | None
) -> tuple[int, str]:
    """The index of the first scene that has the orbit at `path`, and the orbit's full path.

    `path` may also be that of an `Attached`. If it is None, the scenes must have one distinct
    orbit; of its copies, the one with the most free parameters is selected.
    """
    orbits = {
        (index, prefix.removesuffix(".")): orbit
        for index, scene in enumerate(scenes)
        for prefix, orbit in find_nodes(scene, KeplerOrbit)
    }
    if not orbits:
        raise VirgilError("the scene must contain a KeplerOrbit, but has none")
    targets = [target for variable in variables for target in variable.targets]
    keys = [key for key in orbits if path is None or key[1] in (path, f"{path}.orbit")]
    keys = [key for key in keys if key[0] == keys[0][0]]
    if len({orbits[key] for key in keys}) != 1:
        paths = ", ".join(dict.fromkeys(repr(key[1]) for key in orbits))
        raise VirgilError(f"orbit must be one of {paths}, got {path!r}")
    return max(keys, key=lambda key: sum(k == key[0] and x.startswith(key[1]) for k, x in targets))


def convert_errors(errors: Any, label: str, unit: str) -> np.ndarray:
    """`errors` as floats in `unit`, with 0 for each that is None, NaN or masked."""
    try:
        array = np.ma.asarray(convert_units(errors, unit, label), dtype=float).filled(np.nan)
    except VirgilError:
        raise
    except TypeError, ValueError:
        raise VirgilError(f"{label} must be a real number or array, got {errors!r}") from None
    return to_float_array(np.where(np.isnan(array), 0, array), label)


def convert_standard_errors(errors: Any, label: str, unit: str) -> np.ndarray:
    """`convert_errors`, for values that must be >= 0."""
    array = convert_errors(errors, label, unit)
    if (array < 0).any():
        raise VirgilError(f"{label} must be >= 0, got {array.min()}")
    return array
