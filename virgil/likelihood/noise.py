"""The noise model: what inflates, correlates or rescales the quoted errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from virgil import dist
from virgil.data import OIData
from virgil.data.configurations import get_configuration_names
from virgil.data.contents import KIND_CORRELATED_FLUX, OBSERVABLES
from virgil.data.flux_units import get_units_in_use, has_absolute_correlated_flux
from virgil.data.tellurics import has_template
from virgil.errors import VirgilError
from virgil.units import convert_units, has_units

__all__ = ["DEFAULTS", "NOISE_NAMES", "UNITS", "Noise"]

_TOTAL_FLUX_RANGE = 1e3
_MAX_TELLURIC_EXPONENT = 5.0
#: The terms that are in the unit of the data, with the observables that give that unit.
_FLUX_TERMS: dict[str, tuple[str, ...]] = {
    "total_flux": ("vis_re", "vis_im", "visamp"),
    **{f"{name}_floor": (name,) for name in ("flux", "visamp", "vis_re", "vis_im")},
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Noise:
    """The noise model of a data set. A number fixes a parameter, and a prior fits it.

    A point's error is ``sqrt((scale * quoted)**2 + floor**2 + (relative_floor * model)**2)``.

    Unless a scale, a floor or `student_nu` is given, `fit` and `sample` inflate the errors as
    by default. `Noise()`, with no arguments, keeps the quoted errors.

    Parameters
    ----------
    v2_scale, cp_scale, t3amp_scale, visamp_scale : float, Prior or dict, default 1
        The factor on the quoted errors. A dict has a number for each instrument configuration,
        named as in `FitResult.error_scales`.
    visphi_scale, flux_scale, vis_re_scale, vis_im_scale : float, Prior or dict, default 1
        The same, for these observables.
    v2_floor, cp_floor, t3amp_floor, visamp_floor : float or Prior, default 0
        An error added in quadrature, in the unit of the observable (degrees for phases).
    visphi_floor, flux_floor, vis_re_floor, vis_im_floor : float or Prior, default 0
        The same, for these observables.
    v2_relative_floor, t3amp_relative_floor : float or Prior, default 0
        An error added in quadrature, as a fraction of the model.
    visamp_relative_floor, flux_relative_floor : float or Prior, default 0
        The same, for these observables.
    v2_gain, t3amp_gain, visamp_gain : float or Prior, default 0
        The fractional rms of a calibration error that the channels of one baseline or triangle
        share in each frame.
    v2_frame_gain : float or Prior, default 0
        The same, shared by all the baselines of a frame.
    cp_offset, visphi_offset : float or Prior, default 0
        The rms, in degrees, of a phase error that the channels of one triangle or baseline share
        in each frame.
    student_nu : float or Prior, default inf
        The degrees of freedom of Student's t, which tolerates outliers; about 4 is usual.
        Infinity is Gaussian.
    total_flux : float or Prior, optional
        The scene's flux in the middle channel, in the unit of the correlated fluxes or radio
        visibilities. By default it is fitted if the data contain any.
    wavel_scale : float or Prior, default 1
        The ratio of the true wavelengths to the quoted ones.
    calibrator_diam : float or Prior, default 0
        The calibrator's true uniform-disc diameter in mas, usually a `Normal`. Every amplitude of
        the data set shares its error. 0 omits this term.
    assumed_calibrator_diam : float, default 0
        The diameter in mas with which the data were calibrated. 0 takes the median of
        `calibrator_diam`.
    flux_calibration : float or Prior, optional
        The ratio of calibrated fluxes and correlated fluxes to the scene's, which is then F_λ in
        W m⁻² µm⁻¹. By default it is 1 for a scene in absolute units, and unused otherwise.
    telluric_exponent : float or Prior, optional
        The exponent of the template of `OIData.with_tellurics`. By default it is fitted for each
        data set that has one, from 0 to 5.

    Raises
    ------
    VirgilError
        If a value is neither a prior nor a number in its valid range.

    Examples
    --------
    >>> vg.Noise(v2_scale=dist.LogUniform(1, 10), cp_floor=0.5).cp_floor
    0.5
    """

    v2_scale: Any = 1.0
    cp_scale: Any = 1.0
    t3amp_scale: Any = 1.0
    visamp_scale: Any = 1.0
    visphi_scale: Any = 1.0
    flux_scale: Any = 1.0
    vis_re_scale: Any = 1.0
    vis_im_scale: Any = 1.0
    v2_floor: Any = 0.0
    cp_floor: Any = 0.0
    t3amp_floor: Any = 0.0
    visamp_floor: Any = 0.0
    visphi_floor: Any = 0.0
    flux_floor: Any = 0.0
    vis_re_floor: Any = 0.0
    vis_im_floor: Any = 0.0
    v2_relative_floor: Any = 0.0
    t3amp_relative_floor: Any = 0.0
    visamp_relative_floor: Any = 0.0
    flux_relative_floor: Any = 0.0
    v2_gain: Any = 0.0
    t3amp_gain: Any = 0.0
    visamp_gain: Any = 0.0
    v2_frame_gain: Any = 0.0
    cp_offset: Any = 0.0
    visphi_offset: Any = 0.0
    student_nu: Any = math.inf
    total_flux: Any = None
    wavel_scale: Any = 1.0
    calibrator_diam: Any = 0.0
    assumed_calibrator_diam: Any = 0.0
    flux_calibration: Any = None
    telluric_exponent: Any = None

    def __post_init__(self) -> None:
        for name, value in self._get_non_defaults().items():
            if name not in _FLUX_TERMS:
                object.__setattr__(self, name, value := _convert_term(name, value, UNITS[name]))
            elif has_units(value) and np.ndim(value) == 0:
                continue  # `slots` converts it to the unit of the data
            if value is None or isinstance(value, bool | str | list | tuple | np.ndarray):
                raise VirgilError(f"noise.{name} must be a number or a prior, got {value!r}")
            if isinstance(value, Real):
                _check_number(name, float(value))
                object.__setattr__(self, name, float(value))
            if isinstance(value, Mapping):
                object.__setattr__(self, name, _check_scales(name, value))
        self._check_calibrator()
        if self.total_flux is not None and self.flux_calibration is not None:
            raise VirgilError(
                "noise.total_flux is for a scene in relative units, and noise.flux_calibration for "
                "one in absolute units; give only one"
            )

    def _check_calibrator(self) -> None:
        diam, assumed_diam = self.calibrator_diam, self.assumed_calibrator_diam
        prior = getattr(diam, "prior", diam)
        if not isinstance(assumed_diam, float):
            raise VirgilError(
                f"noise.assumed_calibrator_diam must be a number, got {assumed_diam!r}"
            )
        if isinstance(prior, dist.Prior) and not assumed_diam:
            object.__setattr__(self, "assumed_calibrator_diam", float(prior.quantile(0.5)))
        elif bool(diam) != bool(assumed_diam):
            raise VirgilError(
                f"noise.calibrator_diam={diam!r} and assumed_calibrator_diam={assumed_diam!r}: "
                "give both, or only a prior such as calibrator_diam=dist.Normal(0.8, 0.02)"
            )

    @property
    def has_only_calibration_terms(self) -> bool:
        """Whether it has non-default parameters, and none describes the errors of single points."""
        names = self._get_non_defaults().keys() - {"wavel_scale"}
        is_pointwise = any(name.endswith(("_scale", "_floor", "student_nu")) for name in names)
        return bool(self._get_non_defaults()) and not is_pointwise

    def get_scales(self) -> dict[str, Any]:
        """Get the error scale of each observable.

        Returns
        -------
        dict
            A number, a prior, or numbers by instrument configuration, for each observable.
        """
        return {name: getattr(self, f"{name}_scale") for name in OBSERVABLES}

    def get_scale(self, observable: str, configuration: str) -> float:
        """Get one fixed error scale.

        Parameters
        ----------
        observable : str
            A name such as "v2".
        configuration : str
            The name of an instrument configuration.

        Returns
        -------
        float
            The factor on the quoted errors.
        """
        scale = getattr(self, f"{observable}_scale")
        return scale[configuration] if isinstance(scale, dict) else scale

    def compute_point_scales(self, data: OIData) -> dict[str, np.ndarray]:
        """Expand the scales that are given by instrument configuration.

        Parameters
        ----------
        data : OIData
            The data set.

        Returns
        -------
        dict
            The scale of each point, for each observable that has such scales.
        """
        scales = {k: x for k, x in self.get_scales().items() if isinstance(x, dict) and k in data}
        names, result = get_configuration_names(data) if scales else [], {}
        for observable, scale in scales.items():
            setup = data[observable].setup
            if missing := {names[index] for index in np.unique(setup)} - scale.keys():
                raise VirgilError(
                    f"noise.{observable}_scale has no entry for the configuration {min(missing)!r}"
                )
            result[observable] = np.array([scale.get(name, 1.0) for name in names])[setup]
        return result

    def __repr__(self) -> str:
        return f"Noise({', '.join(f'{k}={v!r}' for k, v in self._get_non_defaults().items())})"

    def _get_non_defaults(self) -> dict[str, Any]:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {
            field.name: value
            for field, value in values
            if not (type(value) is type(field.default) and value == field.default)
        }

    def slots(self, data: OIData) -> dict[str, Any]:
        """Get every noise parameter for one data set.

        Parameters
        ----------
        data : OIData
            The data set.

        Returns
        -------
        dict
            A number or a prior by name, in the units of `data`.
        """
        values = {name: getattr(self, name) for name in NOISE_NAMES}
        values |= {name: 1.0 for name, value in values.items() if isinstance(value, dict)}
        for name, observables in _FLUX_TERMS.items():
            if not isinstance(values[name], float | None):
                values[name] = _convert_term(name, values[name], _get_flux_unit(data, observables))
        if self.total_flux is None:
            values["total_flux"] = _build_total_flux_prior(data)
        if self.flux_calibration is None:
            values["flux_calibration"] = DEFAULTS["flux_calibration"]
        if self.telluric_exponent is None:
            is_fitted = has_template(data._contents)
            values["telluric_exponent"] = (
                dist.Uniform(0, _MAX_TELLURIC_EXPONENT) if is_fitted else 0.0
            )
        return values

    def start(self, name: str, data: OIData) -> float:
        """Choose the starting value of a fitted noise parameter.

        Parameters
        ----------
        name : str
            The name of the parameter.
        data : OIData
            The data set.

        Returns
        -------
        float
            The starting value, in the unit of the parameter.
        """
        if name == "calibrator_diam":
            return self.assumed_calibrator_diam
        if name == "total_flux":
            return _estimate_total_flux(data) or 1.0
        if name == "student_nu":
            return 5.0
        if name == "telluric_exponent":
            return 1.0
        if name.endswith(("_gain", "_relative_floor")):
            return 0.02
        if name.endswith(("_floor", "_offset")):
            observable = name.rpartition("_")[0]
            return 0.5 * float(np.median(data[observable].error)) if observable in data else 0.01
        return DEFAULTS[name]


def _check_scales(name: str, scales: Mapping[str, Any]) -> dict[str, float]:
    if name.removesuffix("_scale") not in OBSERVABLES:
        raise VirgilError(f"noise.{name} must be a number or a prior, got {scales!r}")
    for configuration, scale in scales.items():
        if not isinstance(scale, Real):
            raise VirgilError(f"noise.{name}[{configuration!r}] must be a number, got {scale!r}")
        _check_number(name, float(scale))
    return {configuration: float(scale) for configuration, scale in scales.items()}


def _get_flux_unit(data: OIData, observables: tuple[str, ...]) -> str:
    """The unit that `observables` share in `data`; empty if they have none, or several."""
    units_by_observable = get_units_in_use(data._contents)
    units = {unit for name in observables for unit in units_by_observable.get(name, ())}
    return units.pop() if len(units) == 1 else ""


def _convert_term(name: str, value: Any, unit: str) -> Any:
    """A number or a prior, with its Quantities converted to `unit`."""
    if isinstance(value, dist.Prior | dist.PerSet):
        return value.convert_units(unit, f"noise.{name}")
    if isinstance(number := convert_units(value, unit, f"noise.{name}"), float):
        _check_number(name, number)
    return number


def _check_number(name: str, value: float) -> None:
    allows_zero = DEFAULTS[name] == 0
    if not (value >= 0 if allows_zero else value > 0):
        raise VirgilError(f"noise.{name} must be {'>= 0' if allows_zero else '> 0'}, got {value}")
    if math.isinf(value) and name != "student_nu":
        raise VirgilError(f"noise.{name} must be finite, got {value}")


def _estimate_total_flux(data: OIData) -> float | None:
    """The flux on the shortest tenth of the baselines, or None if no point is in flux units."""
    levels = []
    for name in {"visamp", "vis_re", "vis_im"} & set(data):
        table = data[name]
        length = table.spatial_frequency
        mask = table.kind == KIND_CORRELATED_FLUX if name == "visamp" else length >= 0
        if mask.any():
            mask &= length <= np.quantile(length[mask], 0.1)
            weights = table.error[mask] ** -2.0
            mean = np.average(table.value[mask], weights=weights)
            levels.append(max(abs(float(mean)), float(weights.sum()) ** -0.5))
    return max(levels, default=None)


def _build_total_flux_prior(data: OIData) -> Any:
    flux = _estimate_total_flux(data)
    if flux is None or has_absolute_correlated_flux(data._contents):
        return DEFAULTS["total_flux"]
    return dist.LogUniform(flux / _TOTAL_FLUX_RANGE, flux * _TOTAL_FLUX_RANGE)


#: The value of each parameter that leaves the quoted errors as they are.
DEFAULTS: dict[str, float] = {
    field.name: field.default if isinstance(field.default, float) else 1.0
    for field in fields(Noise)
} | {"telluric_exponent": 0.0}
NOISE_NAMES: tuple[str, ...] = tuple(DEFAULTS)
#: Each parameter's unit; empty if it has none, or has that of the data's fluxes.
UNITS: dict[str, str] = {
    name: "deg" if name in ("cp_floor", "visphi_floor", "cp_offset", "visphi_offset") else ""
    for name in NOISE_NAMES
} | {"calibrator_diam": "mas", "assumed_calibrator_diam": "mas"}
