"""The result of an orbit search."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from virgil.errors import VirgilError
from virgil.inference.result import FitResult, format_columns
from virgil.likelihood.astrometry import Astrometry
from virgil.models import KeplerOrbit

from .positions_table import COLUMN_UNITS

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure
    from xarray import DataTree

MIN_MIRROR_WEIGHT = 0.01
PRINTED_ALIAS_COUNT = 6
PRINTED_QUANTILES = 0.025, 0.16, 0.5, 0.84, 0.975


@dataclass(frozen=True, eq=False)
class Alias:
    """One period that is consistent with the data, in `OrbitSearch.aliases`.

    Parameters
    ----------
    orbit : KeplerOrbit
        The best orbit of this alias.
    weight : float
        Its fraction of the posterior mass, including its `twin` and its mirror image.
    period_range : tuple of float
        The central 95% interval of the period within this alias (days).
    mirror_weight : float
        The fraction of `weight` that has the companion on the opposite side of the primary. Equal
        stars, or data without phases, leave it near 0.5.
    fit : FitResult or None
        The fit to all the data. Only the four best aliases have one, if their weight is over 5%.
    """

    orbit: KeplerOrbit
    weight: float
    period_range: tuple[float, float]
    mirror_weight: float
    fit: FitResult | None = field(repr=False)

    @property
    def period(self) -> float:
        """The period of `orbit`, in days."""
        return self.orbit.period

    @property
    def twin(self) -> KeplerOrbit | None:
        """The orbit with 180° added to `omega` and `Omega`; None if velocities exclude it."""
        orbit = self.orbit
        if orbit.k_primary is not None or orbit.k_secondary is not None:
            return None
        angles = {"omega": (orbit.omega + 180) % 360, "Omega": (orbit.Omega + 180) % 360}
        return dataclasses.replace(orbit, **angles)


@dataclass(frozen=True, eq=False)
class OrbitSearch:
    """The result of `find_orbit`. It prints a summary.

    Parameters
    ----------
    aliases : tuple of Alias
        The periods that have over 0.1% of the posterior mass, best first; at most 100.
    is_determined : bool
        Whether 95% of the posterior lies near one orbit: within 15% in period and `a_mas`, 0.15 in
        `ecc` and cos `inc` and, with velocities, 15% in sin `inc`. If not, `orbit` is one of many,
        and only `sample` gives meaningful errors.
    position_columns : dict
        The columns of `positions`.
    vectors : numpy.ndarray
        Draws of the parameters of `fit`, over all the aliases, given the nightly positions.
    notes : tuple of str, default ()
        Warnings from the search, which `warnings` includes.
    """

    aliases: tuple[Alias, ...]
    is_determined: bool
    position_columns: dict[str, Any]
    vectors: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def fit(self) -> FitResult:
        """The fit of the best alias to all the data. Its orbit has the path "comp.orbit"."""
        assert self.aliases[0].fit is not None
        return self.aliases[0].fit

    @property
    def orbit(self) -> KeplerOrbit:
        """The orbit of `fit`."""
        return self.aliases[0].orbit

    @property
    def twin(self) -> KeplerOrbit | None:
        """The orbit with the same positions and opposite velocities; None if there are any."""
        return self.aliases[0].twin

    @property
    def positions(self) -> Table:
        """The position of each night, with its 1σ error ellipse and its residual from `orbit`."""
        from astropy.table import Table

        if not self.position_columns:
            raise VirgilError("positions needs a search of OIData, but this one had none")
        table = Table(self.position_columns, units=COLUMN_UNITS)
        for name, unit in COLUMN_UNITS.items():
            table[name].format = (
                ".1f" if name == "ellipse_pa" else ".3f" if unit == "deg" else ".4f"
            )
        return table

    @property
    def astrometry(self) -> Astrometry:
        """The rows of `positions` that the fit used, as data for other fits and for plots."""
        table = self.positions[self.positions["used"]]
        names = "mjd", "dra", "ddec", "major", "minor", "ellipse_pa"
        columns = (table[name].value for name in names)
        return Astrometry.from_ellipse(*columns, instrument=table["instrument"].tolist())

    def sample(self, **options: Any) -> DataTree:
        """Sample the posterior.

        If `is_determined`, this is the posterior of `fit`, by importance sampling, or by NUTS where
        that is inefficient. Otherwise it has the search's 4,000 draws over all the aliases.

        Parameters
        ----------
        **options
            Keyword arguments of `virgil.sample`, for a determined orbit. Any besides `seed` and
            `progress`, such as `draws` or `engine`, selects NUTS.

        Returns
        -------
        xarray.DataTree
            An ArviZ object, as from `virgil.sample`.
        """
        from virgil.api.orbit_posterior import sample_orbit_search

        return sample_orbit_search(self, options)

    def plot(self) -> Figure:
        """Plot the orbit and the velocities with their residuals; if undetermined, the posterior.

        Returns
        -------
        matplotlib.figure.Figure
            The figure of `virgil.plots.orbit_search`.
        """
        from virgil.plots.orbit_aliases import orbit_search

        return orbit_search(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the search as one netCDF file, which `virgil.load` reads.

        Parameters
        ----------
        path : str or os.PathLike
            The output file.

        Returns
        -------
        pathlib.Path
            The path of the written file.
        """
        from virgil.storage.files import save

        return save(self, path)

    def warnings(self) -> list[str]:
        """List the conditions that could make this search unreliable.

        Returns
        -------
        list of str
            One message for each, such as an undetermined orbit or a rejected night.
        """
        if not self.is_determined:
            return [*self._describe_ambiguity(), *self.notes]
        return [*self._describe_ambiguity(), *self.notes, *self.fit.warnings()]

    def _describe_ambiguity(self) -> list[str]:
        if not self.is_determined:
            return [
                "The data do not determine the orbit: `orbit` is one of many, and the errors of "
                "`fit` describe only its neighbourhood. `sample()` gives the whole posterior."
            ]
        if (weight := self.aliases[0].mirror_weight) < MIN_MIRROR_WEIGHT:
            return []
        return [
            f"The companion may be on the opposite side of the primary (probability {weight:.0%}), "
            "which adds 180° to Omega."
        ]

    def _format_aliases(self) -> str:
        rows = [("alias", "weight", "period (d)", "95% interval", "ecc", "a_mas")]
        for k, alias in enumerate(self.aliases[:PRINTED_ALIAS_COUNT], 1):
            interval = "{:.6g} to {:.6g}".format(*alias.period_range)
            elements = f"{alias.orbit.ecc:.3f}", f"{alias.orbit.a_mas:.4g}"
            rows.append((str(k), f"{alias.weight:.1%}", f"{alias.period:.6g}", interval, *elements))
        remainder = 1 - sum(alias.weight for alias in self.aliases[:PRINTED_ALIAS_COUNT])
        if remainder >= 0.001:
            rows.append(("others", f"{remainder:.1%}", "", "", "", ""))
        return format_columns(rows, "<>>>>>")

    def _format_quantiles(self) -> str:
        """The elements whose distribution is meaningful across aliases."""
        rows = [("", *(f"{level:.1%}" for level in PRINTED_QUANTILES), "")]
        for label, values in zip(self.fit.labels, self.vectors.T, strict=True):
            name = label.removeprefix("comp.orbit.")
            if name in ("period", "ecc", "inc", "a_mas", "k_primary", "k_secondary"):
                quantiles = (f"{x:.5g}" for x in np.quantile(values, PRINTED_QUANTILES))
                rows.append((name, *quantiles, self.fit.posterior.unit(label)))
        return format_columns(rows, "<>>>>><")

    def __repr__(self) -> str:
        if not self.is_determined:
            sections = ["The orbit is not determined. Quantiles of the posterior:"]
            sections += [self._format_quantiles(), self._format_aliases()]
            return "\n\n".join([*sections, "\n".join(self.warnings())])
        sections = [f"An orbit of {self.orbit.period:.6g} days:", repr(self.fit)]
        notes = [*self._describe_ambiguity(), *self.notes]
        if (twin := self.twin) is not None:
            notes.append(
                f"The twin with omega = {twin.omega:.2f}° and Omega = {twin.Omega:.2f}° has the "
                "same positions. Only radial velocities distinguish the two."
            )
        if not self.orbit.a_mas:
            notes.append("There are no positions, so inc is fixed at 90° and masses are M sin³ i.")
        return "\n\n".join([*sections, self._format_aliases(), "\n".join(notes)]).rstrip()
