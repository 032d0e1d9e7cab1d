"""A read-only view of the points of one observable."""

from functools import reduce

import numpy as np

from .contents import PHASE_OBSERVABLES, Contents, compute_leg_lengths, get_stations
from .continua import compute_degrees


class Table:
    """The points of one observable, as returned by `data["v2"]`.

    Every column is an attribute with one entry per point: `value` and `error` (degrees for phases);
    `wavel`, `band` and `spread`, the FWHM of a Gaussian line spread or 0 (m); `mjd`; `int_time`
    (s); `u` and `v`, or `u1`, `v1`, `u2` and `v2` for a triangle (m); `frame`; and `row`, which is
    shared by the points of one spectrum. visamp, visphi, flux and other differential quantities
    also have `kind` (0 absolute, 1 differential, 2 correlated flux), `continuum`, `degree`, and
    `order`, the degree of the polynomial that a pipeline removed. flux also has `transmission`, its
    telluric template, and `is_corrected`, which is true if it needs none.

    Parameters
    ----------
    name : str
        The observable.
    contents : Contents
        The state of the data set.
    """

    def __init__(self, name: str, contents: Contents) -> None:
        self.name = name
        self.unit = "deg" if name in PHASE_OBSERVABLES else ""
        self.columns = dict(contents.points[name])
        self._stations = contents.stations
        self._setups = contents.setups

    def __getattr__(self, key: str) -> np.ndarray:
        try:
            return self.__dict__["columns"][key]
        except KeyError:
            raise AttributeError(f"This table has no column {key!r}.") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.columns]

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} {self.name} points: {', '.join(self.columns)}>"

    @property
    def degree(self) -> np.ndarray:
        """The degree of the marginalised polynomial of a differential spectrum."""
        if "degree" not in self.columns:
            raise AttributeError("degree")
        return compute_degrees(self.name, self.columns, self._setups)

    @property
    def baseline(self) -> np.ndarray:
        """Projected length in metres: the longest leg of a triangle, and 0 for a flux."""
        lengths = compute_leg_lengths(self.name, self.columns)
        return np.max(lengths, axis=0) if lengths else np.zeros(len(self))

    @property
    def spatial_frequency(self) -> np.ndarray:
        """`baseline / wavel`, in cycles per radian."""
        return self.baseline / self.wavel

    @property
    def stations(self) -> np.ndarray:
        """Station names joined by hyphens, such as "A0-G1-J2"; "" for a calibrated flux."""
        names = np.array([station.name for station in self._stations] + [""])
        parts = names[get_stations(self.name, self.columns)]
        return reduce(lambda left, right: left + "-" + right, parts)

    @property
    def insname(self) -> np.ndarray:
        """The name of the instrument setup."""
        return np.array([setup.insname for setup in self._setups])[self.setup]
