"""Ring models: radial profiles, azimuthal harmonics and Bessel functions. Radii are in mas."""

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


@entry_point
def compute_ring_visibilities(
    u: np.ndarray,
    v: np.ndarray,
    radii: np.ndarray,
    fluxes: np.ndarray,
    inc: float,
    pa: float,
    blur_fwhm: float,
    cosines: np.ndarray,
    sines: np.ndarray,
    heights: np.ndarray,
) -> np.ndarray:
    """The visibilities of thin rings. `cosines` and `sines` have the axes (order, ring)."""


@entry_point
def compute_bessel_jn(max_order: int, x: np.ndarray) -> np.ndarray:
    """Jₘ(x) for m from 0 to `max_order`, with the axes (order, argument)."""


@entry_point
def evaluate_radial_profile(disk: Handle, radii: np.ndarray) -> np.ndarray:
    """The azimuthal mean of the brightness of `disk` at `radii`."""


@entry_point
def get_radial_range(profile: Handle) -> np.ndarray:
    """The inner and outer radius within which `profile` is plotted."""


@entry_point
def suggest_ring_count(disk: Handle, max_frequency: float) -> int:
    """The number of rings that resolves `max_frequency` (cycles per mas)."""


@entry_point
def compute_min_intensity(disk: Handle, angle_count: int) -> float:
    """The minimum of the azimuthal factor of `disk`, sampled at `angle_count` angles."""


@entry_point
def uses_arc_quadrature(arc: Handle) -> bool:
    """Whether a `GaussianArc` is evaluated as points instead of as a Bessel series."""


@entry_point
def evaluate_radial_function(function: Handle, radii: np.ndarray) -> np.ndarray:
    """The values of a radial function at `radii`."""


@entry_point
def get_process_nodes(process: Handle) -> np.ndarray:
    """The radii of the nodes of a radial Gaussian process."""


@entry_point
def evaluate_harmonics(harmonics: Handle, radii: np.ndarray) -> np.ndarray:
    """The rows c₁, s₁, c₂, … with a column for each radius. Constant harmonics need no radii."""


@entry_point
def evaluate_harmonic_curves(harmonics: Handle, radii: np.ndarray) -> np.ndarray:
    """The curves that parameterise `harmonics`, as rows, with a column for each radius."""


@entry_point
def compute_order_variances(kernel: Handle, degree: int) -> np.ndarray:
    """The prior variance of each order from 1 to `degree` of a `MultipoleKernel`."""


@entry_point
def convert_modulation(amplitudes: np.ndarray, angles: np.ndarray, origin: float) -> np.ndarray:
    """The harmonics c₁, s₁, c₂, … of a modulation, with azimuths (deg) measured from `origin`."""


@entry_point
def compute_reflection_coefficients(latents: np.ndarray) -> np.ndarray:
    """Map complex `latents` into the unit disc."""


@entry_point
def run_levinson_recursion(reflections: np.ndarray) -> np.ndarray:
    """The polynomial whose reflection coefficients are `reflections`."""


@entry_point
def compute_autocorrelation(polynomial: np.ndarray) -> np.ndarray:
    """The normalised autocorrelation of the coefficients of `polynomial`, from lag 1."""
