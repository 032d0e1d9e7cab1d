"""The fit of one alias to the visibilities, the velocities and the positions together."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil import dist
from virgil.data import OIData
from virgil.inference.fit import build_base_posterior, fit_posterior
from virgil.inference.result import FitResult
from virgil.likelihood.astrometry import Astrometry
from virgil.likelihood.measurement import Measurement
from virgil.models import Attached, KeplerOrbit, PointSource, Resolved, System, UniformDisk
from virgil.search.grid import DEFAULT_FRINGE_COUNT
from virgil.search.scenes import AMPLITUDE_OBSERVABLES
from virgil.spectra import PowerLaw
from virgil.units import convert_units

from .aliases import DrawGroup
from .grid_search import MAX_ECC
from .night_positions import NightPositions
from .night_search import (
    INITIAL_BACKGROUND,
    MAX_BACKGROUND_FLUX,
    MAX_FITTED_FLUX,
    MAX_PRIMARY_DIAMETER,
    MIN_DIAMETER,
    MIN_FLUX,
)
from .nights import SEARCH_CHANNELS_PER_FRINGE, Series, bin_to_resolving_power
from .problem import OrbitProblem

ORBIT_PATH = "comp.orbit"
FIT_CHANNELS_PER_FRINGE = 30
"""The binned resolving power per fringe of separation. Binning then changes V² by under 0.1%."""
MAX_GREY_WAVELENGTH_RATIO = 1.3
"""Data that span more than one band get a flux ratio that is a power law in wavelength."""
MAX_SPECTRAL_INDEX = 10.0
PARALLAX_RANGE = 1e-3, 1e3  # mas


def build_scene(orbit: KeplerOrbit, **components: Any) -> System:
    """Build the scene of a binary. "comp" is the component that follows `orbit`."""
    components = {"star": PointSource(), "comp": PointSource()} | components
    return System(components | {"comp": Attached(components["comp"], orbit)})


@dataclass(frozen=True)
class Refinement:
    """The inputs that the fits of all aliases share. `terms` are the data besides `OIData`."""

    series: list[Series]
    nights: list[NightPositions]
    terms: list[Any]
    problem: OrbitProblem
    periods: tuple[float, float]
    is_determined: bool

    def select_epochs(self, group: DrawGroup) -> np.ndarray:
        """Whether each epoch is fitted. Those that contradict the orbit are not.

        A night with no detection of its own still constrains the orbit.
        """
        is_used = group.compute_mean(group.draws.peak_indices >= 0) > 0.5
        is_used[: len(self.nights)] |= np.array([x.null_probability for x in self.nights]) > 0.5
        return is_used if is_used.any() else ~is_used

    def fit_alias(self, group: DrawGroup) -> FitResult:
        """Run a local fit with the default error model, from the best draw of `group`."""
        orbit, is_used = group.build_orbit(self.problem.t_ref), self.select_epochs(group)
        orbit, priors = self._build_orbit_priors(orbit, group)
        nights = [night for night, flag in zip(self.nights, is_used, strict=False) if flag]
        data_sets = [
            self._build_data(series, members, orbit)
            for index, series in enumerate(self.series)
            if (members := [x for x in nights if x.night.series_index == index])
        ]
        components, star_priors = _build_stars(nights, data_sets) if nights else ({}, {})
        data = [*data_sets, *_select_positions(self.terms, is_used[len(self.nights) :])]
        priors = {f"{ORBIT_PATH}.{name}": prior for name, prior in priors.items()} | star_priors
        scene = build_scene(orbit, **components)
        return fit_posterior(*build_base_posterior(scene, priors, data, "auto", (), None))

    def _build_orbit_priors(
        self, orbit: KeplerOrbit, group: DrawGroup
    ) -> tuple[KeplerOrbit, dict[str, dist.Prior]]:
        """The starting orbit and the priors, which cover every draw unless it is determined."""
        elements, (low, high) = group.draws.elements, self.periods
        if self.is_determined:
            # Limits of a few cycles over the span keep finite differences accurate.
            margin = min(2 * orbit.period / self.problem.span, 0.7)
            low, high = (
                max(low, orbit.period / (1 + margin)),
                min(high, orbit.period / (1 - margin)),
            )
        max_delay = orbit.period / 2 if self.is_determined else float(elements["period"].max())
        priors: dict[str, dist.Prior] = {
            "period": dist.LogUniform(low, high),
            "dt_peri": dist.Uniform(orbit.dt_peri - max_delay, orbit.dt_peri + max_delay),
            "ecc": dist.Uniform(0, MAX_ECC),
            "inc": dist.IsotropicInclination(),
            "omega": dist.Angle(),
            "Omega": dist.Angle(),
            "a_mas": dist.LogUniform(*self.problem.axis_range.tolist()),
        }
        if not self.problem.epochs:  # The derived masses are then M sin³ i.
            orbit = dataclasses.replace(orbit, inc=90.0, Omega=0.0, a_mas=0.0)
            priors = {name: priors[name] for name in ("period", "dt_peri", "ecc", "omega")}
        amplitude_names = [name for name in ("k_primary", "k_secondary") if name in elements]
        max_speed = 10 * self.problem.amplitude_scale
        priors |= dict.fromkeys(amplitude_names, dist.Uniform(0, max_speed))
        if amplitude_names:
            mean = float(self.problem.velocities[:, 1].mean())
            priors["gamma"] = dist.Uniform(mean - 2 * max_speed, mean + 2 * max_speed)
        if len(amplitude_names) < 2 and (parallax := find_measured_parallax(self.terms)):
            orbit = dataclasses.replace(orbit, parallax=parallax)
            priors["parallax"] = dist.LogUniform(*PARALLAX_RANGE)
        return orbit, priors

    def _build_data(
        self, series: Series, nights: Sequence[NightPositions], orbit: KeplerOrbit
    ) -> OIData:
        """The binned points of `nights`, with errors scaled to each night's own residuals."""
        separations = orbit.separation_pa([x.night.mjd for x in nights])[0]
        resolving_power = FIT_CHANNELS_PER_FRINGE * separations.max() / series.grid.resolution
        data = series.binned_data
        if resolving_power > SEARCH_CHANNELS_PER_FRINGE * DEFAULT_FRINGE_COUNT:
            data = bin_to_resolving_power(series.data, resolving_power)
        masks, errors = {}, {}
        for name in data:
            scales, times = np.zeros(len(data[name])), data[name].mjd
            for measured in nights:
                is_in_night = (times >= measured.night.start) & (times <= measured.night.stop)
                scales[is_in_night] = measured.error_scales.get(name, 1.0)
            masks[name] = scales > 0
            errors[name] = data[name].error * np.where(masks[name], scales, 1)
        return data.with_errors(errors).select(mask=masks)


def find_measured_parallax(terms: Sequence[Any]) -> float | None:
    """The value in mas of a `Measurement` of the orbit's parallax among `terms`, if any."""
    for term in terms:
        if isinstance(term, Measurement) and str(term.expression) == f"{ORBIT_PATH}.parallax":
            return float(convert_units(term.value, "mas", "the measured parallax"))
    return None


def _build_stars(
    nights: Sequence[NightPositions], data_sets: Sequence[OIData]
) -> tuple[dict[str, Any], dict[str, dist.Prior]]:
    """The components and their priors, starting from the estimates of `nights`."""
    fluxes, *diameters = np.transpose([x.stars for x in nights])
    flux: Any = float(np.median(fluxes))
    flux_prior = dist.LogUniform(MIN_FLUX / 2, 2 * MAX_FITTED_FLUX)
    priors: dict[str, dist.Prior] = {"comp.component.flux": flux_prior}
    wavelengths = np.concatenate([data.wavelengths for data in data_sets])
    if wavelengths.max() > MAX_GREY_WAVELENGTH_RATIO * wavelengths.min():
        flux = PowerLaw(flux, 0.0, float(np.median(wavelengths)))
        index_prior = dist.Uniform(-MAX_SPECTRAL_INDEX, MAX_SPECTRAL_INDEX)
        priors = {"comp.component.flux.ratio": flux_prior, "comp.component.flux.index": index_prior}
    if not any(AMPLITUDE_OBSERVABLES & set(data) for data in data_sets):
        return {"comp": PointSource(flux)}, priors
    resolutions = [x.night.grid.resolution for x in nights]
    # The sharpest configuration measures the diameters best.
    primary, secondary = (
        max(float(x[np.argmin(resolutions)]), MIN_DIAMETER * min(resolutions)) for x in diameters
    )
    diameter_prior = dist.Uniform(0, MAX_PRIMARY_DIAMETER * min(resolutions))
    priors |= {"star.diam": diameter_prior, "comp.component.diam": diameter_prior}
    priors["background.flux"] = dist.Uniform(0, MAX_BACKGROUND_FLUX)
    components = {"star": UniformDisk(primary), "comp": UniformDisk(secondary, flux)}
    return components | {"background": Resolved(INITIAL_BACKGROUND)}, priors


def _select_positions(terms: Sequence[Any], is_used: np.ndarray) -> list[Any]:
    """`terms`, with only the rows of `Astrometry` for which the concatenated `is_used` is true."""
    selected = []
    for term in terms:
        if isinstance(term, Astrometry):
            mask, is_used = np.split(is_used, [term.mjd.size])
            if not mask.any():
                continue
            instruments, jitter = term.instruments[mask], term.jitter
            if isinstance(jitter, dict):
                jitter = {name: value for name, value in jitter.items() if name in instruments}
            rows = {
                name: getattr(term, name)[mask] for name in ("mjd", "dra", "ddec", "covariance")
            }
            term = dataclasses.replace(
                term, **rows, instrument=instruments, jitter=jitter, fitted_jitter=None
            )
        selected.append(term)
    return selected
