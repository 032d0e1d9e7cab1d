"""The results of companion searches and contrast limits."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from virgil.inference.result import (
    FitResult,
    format_chi2_lines,
    format_columns,
    format_value_and_error,
)
from virgil.units import convert_units

from .grid import Grid
from .scenes import get_star_diameter
from .significance import Calibration

AMBIGUOUS_DELTA_CHI2 = 9.0
"""A second peak within this Δχ² of the best, times the temperature, cannot be ruled out."""
PRINTED_RING_COUNT = 12


def convert_to_magnitudes(flux: np.ndarray | float) -> np.ndarray:
    """Convert flux ratios to magnitude differences; NaN where the flux is infinite."""
    return -2.5 * np.log10(np.where(np.isfinite(flux), flux, np.nan))


class Peak(NamedTuple):
    """A refined peak of the map. Offsets are in mas; `delta_chi2` is relative to no companion."""

    dra: float
    ddec: float
    flux: float
    delta_chi2: float

    @property
    def separation(self) -> float:
        """The separation in mas."""
        return math.hypot(self.dra, self.ddec)

    @property
    def pa(self) -> float:
        """The position angle in degrees, from North through East."""
        return math.degrees(math.atan2(self.dra, self.ddec)) % 360

    @property
    def magnitude(self) -> float:
        """The magnitude difference."""
        return float(convert_to_magnitudes(self.flux))


@dataclass(frozen=True, eq=False)
class CompanionSearch:
    """The result of `find_companion`: the best peak, which is noise unless `detected` is true.

    Parameters
    ----------
    fit : FitResult
        The fit of the scene with the companion.
    name : str
        Name of the companion in that scene, such as "comp".
    statistic : float
        Twice the log likelihood ratio to no companion: Δχ² under the scaled errors of `fit`,
        minus the part that an alternative scene or calibration errors could explain.
    calibration : Calibration
        Distribution of `statistic` in simulations with no companion.
    peaks : tuple of Peak
        The best peak, then alternative positions of the same companion. Each has `dra` and `ddec`
        in mas, `flux` and `delta_chi2`.
    grid : Grid
        The cells of the maps. `grid.axis` gives both axes in mas.
    delta_chi2_map : numpy.ndarray
        Decrease in χ² for a companion in each cell. Row 0 is North, and column 0 is East.
    flux_map : numpy.ndarray
        Best-fitting flux in each cell.
    notes : tuple of str, default ()
        Warnings from the search, which `warnings` includes.
    """

    fit: FitResult
    name: str
    statistic: float
    calibration: Calibration
    peaks: tuple[Peak, ...]
    grid: Grid
    delta_chi2_map: np.ndarray
    flux_map: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def dra(self) -> float:
        """The offset to the East, in mas."""
        return self.peaks[0].dra

    @property
    def ddec(self) -> float:
        """The offset to the North, in mas."""
        return self.peaks[0].ddec

    @property
    def flux(self) -> float:
        """The flux in the scene's units: the ratio to a primary whose flux is 1."""
        return self.peaks[0].flux

    @property
    def separation(self) -> float:
        """The separation in mas."""
        return self.peaks[0].separation

    @property
    def pa(self) -> float:
        """The position angle in degrees, from North through East."""
        return self.peaks[0].pa

    @property
    def false_alarm_probability(self) -> float:
        """The probability of a peak this high anywhere in the field, with no companion."""
        return math.exp(self.calibration.compute_log_false_alarm(self.statistic))

    @property
    def significance(self) -> float:
        """`false_alarm_probability` in Gaussian σ, which stays finite when that underflows."""
        return self.calibration.compute_significance(self.statistic)

    @property
    def detected(self) -> bool:
        """Whether the significance is at least 3σ."""
        return self.calibration.is_significant(self.statistic)

    def warnings(self) -> list[str]:
        """List the conditions that could make this search unreliable.

        Returns
        -------
        list of str
            One message for each, such as an ambiguous position or a peak at the field's edge.
        """
        notes, (best, *other_peaks) = list(self.notes), self.peaks
        is_on_disk = 2 * best.separation < get_star_diameter(self.fit.values)
        if is_on_disk and self.calibration.is_significant(best.delta_chi2):
            notes.append("The best peak lies on the star's disc: it may be a spot.")
        if not self.detected:
            return [note for note in (*notes, self.fit.error_model_note) if note]
        margin = AMBIGUOUS_DELTA_CHI2 * self.fit.posterior.temperature
        if ambiguous_count := sum(
            best.delta_chi2 - peak.delta_chi2 < margin for peak in other_peaks
        ):
            notes.append(
                f"The position is ambiguous: {ambiguous_count} other peak(s) fit almost as well."
            )
        if not self.grid.min_sep * (1 + 1e-6) < best.separation < self.grid.max_sep * (1 - 1e-6):
            notes.append(
                "The best fit lies on the edge of the field, where its position was fixed: "
                "lower min_sep or raise max_sep."
            )
        return notes + self.fit.warnings()

    def __repr__(self) -> str:
        best, errors = self.peaks[0], self.fit.errors
        status = "A companion at" if self.detected else "No detection. The best peak has"
        probability = self.false_alarm_probability
        lines = [
            f"{status} {self.significance:.1f}σ (false-alarm probability "
            f"{f'{probability:.2g}' if probability > 1e-300 else 'under 1e-300'}, from "
            f"{self.grid.min_sep:.3g} to {self.grid.max_sep:.4g} mas):",
            f"separation {best.separation:.5g} mas, position angle {best.pa:.2f}°, "
            f"contrast {best.magnitude:.2f} mag",
            "",
        ]
        rows = []
        for name, value in self.fit.values.items():
            if np.size(value) == 1:
                error = np.ravel(errors[name])[0]
                value_text, error_text = format_value_and_error(np.ravel(value)[0], error)
                rows.append((name, value_text, "±", error_text, self.fit.posterior.unit(name)))
        lines += [format_columns(rows, "<><<<"), ""]
        lines += format_chi2_lines(self.fit.chi2_by_observable, self.fit.channel_correlation)
        table = [("peak", "dra", "ddec", "flux", "Δχ²")]
        for k, (dra, ddec, flux, delta_chi2) in enumerate(self.peaks, 1):
            table.append((str(k), f"{dra:.3f}", f"{ddec:.3f}", f"{flux:.3g}", f"{delta_chi2:.1f}"))
        return "\n".join([*lines, "", format_columns(table, "<>>>>"), *self.warnings()])


@dataclass(frozen=True, eq=False)
class ContrastLimits:
    """The result of `contrast_limits`: the faintest detectable companion over the field.

    Parameters
    ----------
    grid : Grid
        The cells of the map. `grid.axis` gives both axes in mas.
    flux_map : numpy.ndarray
        Limiting flux in each cell; infinite where no companion is detectable.
    separations : numpy.ndarray
        Separations of the contrast curve, in mas.
    magnitudes : numpy.ndarray
        Limit at each separation for an unknown position angle, in mag; NaN if there is none.
    sigma : float
        Significance that counts as a detection.
    completeness : float
        Probability that a companion at the limit is detected.
    model : Component or list of Component
        The fitted scene into which companions were injected.
    notes : tuple of str, default ()
        Warnings about the error model.
    """

    grid: Grid
    flux_map: np.ndarray
    separations: np.ndarray
    magnitudes: np.ndarray
    sigma: float
    completeness: float
    model: Any
    notes: tuple[str, ...] = ()

    @property
    def magnitude_map(self) -> np.ndarray:
        """`flux_map` as magnitude differences."""
        return convert_to_magnitudes(self.flux_map)

    def at(self, separation: ArrayLike) -> float | np.ndarray:
        """Interpolate the contrast curve.

        Parameters
        ----------
        separation : array_like or Quantity
            Separation in mas.

        Returns
        -------
        float or numpy.ndarray
            The limit in magnitudes; NaN outside the field.
        """
        radii = np.asarray(convert_units(separation, "mas", "separation"), float)
        is_in_field = (radii >= self.grid.min_sep) & (radii <= self.grid.max_sep)
        magnitudes = np.interp(radii, self.separations, self.magnitudes)
        return np.where(is_in_field, magnitudes, np.nan)[()]

    def __repr__(self) -> str:
        rows = [("separation (mas)", "limit (mag)")]
        indices = np.geomspace(1, self.separations.size, PRINTED_RING_COUNT).round().astype(int) - 1
        for k in np.unique(indices):
            limit = self.magnitudes[k]
            rows.append((f"{self.separations[k]:.3g}", f"{limit:.2f}" if limit >= 0 else "none"))
        title = f"Contrast limits: {self.completeness:.0%} are detected at {self.sigma:g}σ"
        return "\n".join([title, format_columns(rows, ">>"), *self.notes])
