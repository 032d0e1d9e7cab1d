"""The temperature disc from its definition, by dense quadrature, and random instances of it."""

import numpy as np
from scipy import constants, special

import virgil as vg

from .reference_rings import MAS, build_azimuths, build_dense_rule, compute_azimuthal_factor
from .ring_sweep import call_random_factory, draw_log_uniform

H_L_N_WAVELENGTHS = 1e-6 * np.r_[1.5:1.8:4j, 3.0:4.0:5j, 8.0:13.0:12j]


def evaluate_opacity(opacity, wavel):
    match opacity:
        case vg.Nodes():
            return np.interp(wavel, opacity.wavel, opacity.values)
        case vg.PowerLaw():
            return opacity.ratio * (wavel / opacity.wavel0) ** opacity.index
        case vg.GaussianLine():
            offset = (wavel - opacity.line_wavel) / opacity.fwhm
            return opacity.amplitude * 16.0 ** -(offset**2)
        case vg.Sum():
            return sum(evaluate_opacity(part, wavel) for part in opacity.parts.values())
    return 1.0 if opacity is None else opacity


def compute_intensity(disk, r, wavel):
    """Return I_λ in W m⁻² µm⁻¹ sr⁻¹. `r` and `wavel` broadcast."""
    temperature = disk.t_in * (r / disk.r_in) ** disk.t_index
    x = constants.h * constants.c / (constants.k * wavel * temperature)
    planck = 2e-6 * constants.h * constants.c**2 / wavel**5 * np.exp(-x) / -np.expm1(-x)
    if disk.tau_in is None:
        return planck
    depth = disk.tau_in * (r / disk.r_in) ** disk.tau_index * evaluate_opacity(disk.opacity, wavel)
    return planck * -np.expm1(-depth / abs(np.cos(np.radians(disk.inc))))


def build_disk_rule(disk, frequency, edges=()):
    edges = np.r_[np.geomspace(disk.r_in, disk.r_out, 12), edges]
    return build_dense_rule(disk.r_in, disk.r_out, 2 / max(frequency, 1e-9), edges)


def compute_fluxes(disk, u, v, wavel):
    """Return the coherent and the total flux of an axisymmetric disc. The arguments broadcast."""
    east, north, wavel = np.broadcast_arrays(u * MAS / wavel, v * MAS / wavel, wavel)
    s, c = np.sin(np.radians(disk.pa)), np.cos(np.radians(disk.pa))
    axis_ratio = abs(np.cos(np.radians(disk.inc)))
    q = np.hypot(s * east + c * north, axis_ratio * (c * east - s * north))
    r, area = build_disk_rule(disk, q.max())
    fluxes = 2 * np.pi * axis_ratio * MAS**2 * area * compute_intensity(disk, r, wavel[..., None])
    shift = np.exp(-2j * np.pi * (east * disk.dra + north * disk.ddec))
    return shift * np.sum(fluxes * special.j0(2 * np.pi * q[..., None] * r), -1), fluxes.sum(-1)


def make_sky_function(disk, frequency=0.45, edges=()):
    """Return the `Case.sky` function of `disk`."""

    def compute_points(wavel):
        r, area = (column[:, None] for column in build_disk_rule(disk, frequency, edges))
        theta = build_azimuths(disk.r_out, frequency)
        x, y = r * np.cos(theta), r * np.sin(theta) * np.cos(np.radians(disk.inc))
        flux = area * compute_intensity(disk, r, wavel)
        flux = flux * compute_azimuthal_factor(disk.harmonics, r, theta)
        s, c = np.sin(np.radians(disk.pa)), np.cos(np.radians(disk.pa))
        return s * x + c * y + disk.dra, c * x - s * y + disk.ddec, flux

    return compute_points


def draw_opacity(rng):
    def draw_table():
        wavel = np.sort(rng.uniform(1e-6, 14e-6, 40))
        return vg.Nodes(np.exp(2 * rng.normal(size=wavel.size)), wavel)

    def draw_feature():
        line = vg.GaussianLine(draw_log_uniform(rng, 1, 100), rng.uniform(8e-6, 12e-6), 3e-7)
        return vg.Sum(continuum=draw_log_uniform(rng, 1e-3, 1), line=line)

    return call_random_factory(
        rng, lambda: None, lambda: vg.PowerLaw(1, rng.uniform(-2, 0)), draw_table, draw_feature
    )


def draw_temperature_disk(rng, max_radius=150):
    r_out = draw_log_uniform(rng, 0.5, max_radius)
    return vg.TemperatureDisk(
        r_in=r_out * draw_log_uniform(rng, 1e-3, 0.95),
        r_out=r_out,
        t_in=draw_log_uniform(rng, 100, 5000),
        t_index=rng.uniform(-1.5, 0.3),
        inc=rng.uniform(0, 89),
        pa=rng.uniform(0, 360),
        tau_in=call_random_factory(
            rng, lambda: None, *[lambda: draw_log_uniform(rng, 1e-4, 1e3)] * 3
        ),
        tau_index=rng.uniform(-2.5, 1),
        opacity=draw_opacity(rng),
    )


def compute_max_error(disk, rng, sample_count=40):
    """Return the maximum error in V, on baselines of up to 130 m in the H, L and N bands."""
    baselines = 130 * rng.uniform(size=sample_count) ** 2 * np.exp(7j * rng.random(sample_count))
    u, v, wavel = baselines.real, baselines.imag, rng.choice(H_L_N_WAVELENGTHS, sample_count)
    coherent_flux, total_flux = compute_fluxes(disk, u, v, wavel)
    errors = disk.model(u, v, wavel) - coherent_flux / total_flux
    # A single wavelength takes another path.
    errors = np.r_[errors, disk.model(u[0], v[0], wavel[0]) - coherent_flux[0] / total_flux[0]]
    return np.abs(errors).max()
