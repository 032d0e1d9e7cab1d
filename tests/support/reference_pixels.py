"""Reference pixel models, implemented from their equations independently of virgil."""

import numpy as np
from scipy import fft, special
from scipy.interpolate import RegularGridInterpolator

import virgil as vg


def compute_pixel_offsets(shape, pixel_scale):
    """Return the East and North offsets of each pixel."""
    rows, columns = (((n - 1) / 2 - np.arange(n)) * pixel_scale for n in shape)
    return np.meshgrid(columns, rows)


def rotate_to_sky(parallel_offset, perpendicular_offset, pa):
    """Return East and North from offsets along and across `pa`. The map is its own inverse."""
    sin, cos = np.sin(np.radians(pa)), np.cos(np.radians(pa))
    return (
        parallel_offset * sin + perpendicular_offset * cos,
        parallel_offset * cos - perpendicular_offset * sin,
    )


def deproject_to_plane(east, north, inc, pa):
    parallel_offset, perpendicular_offset = rotate_to_sky(east, north, pa)
    return parallel_offset, perpendicular_offset / np.cos(np.radians(inc))


def compute_flared_intensity(disk, x, y):
    z = disk.aspect * disk.radius * (np.hypot(x, y) / disk.radius) ** disk.flaring
    r = np.sqrt(x**2 + (y + z * np.sin(np.radians(disk.inc))) ** 2 + z**2)
    t, theta = (r - disk.radius) / disk.fwhm * np.sqrt(8 * np.log(2)), np.arctan2(x, y)
    if isinstance(disk, vg.FlaredDiskHG):
        phase = (1 - disk.g**2) / (4 * np.pi * (1 + disk.g**2 - 2 * disk.g * np.cos(theta)) ** 1.5)
    elif isinstance(disk, vg.FlaredDiskGaussian):
        phase = np.exp(-((theta / np.radians(disk.sigma_theta)) ** 2) / 2)
    else:
        phase = np.cos(theta / 2) ** disk.n
    return (phase + disk.symmetric) * np.exp(-(t**2) / 2) * special.ndtr(disk.skew * t)


def build_flared_points(disk, npix=None, nodes=240):
    """Return the disc as points: its pixels or, without a grid, a polar Gauss-Legendre rule."""
    if disk.pixel_scale_mas:
        east, north = compute_pixel_offsets([npix or disk.npix] * 2, disk.pixel_scale_mas)
        weight = compute_flared_intensity(disk, *deproject_to_plane(east, north, disk.inc, disk.pa))
    else:
        t, w = special.roots_legendre(nodes)
        rho = ((t + 1) / 2 * (disk.radius + 3 * disk.fwhm) * (1 + abs(disk.aspect)))[:, None]
        half_azimuths = np.pi / 2 * (1 + np.sin(np.pi / 2 * t))
        theta, widths = np.r_[-half_azimuths, half_azimuths], np.tile(w * np.cos(np.pi / 2 * t), 2)
        x, y = rho * np.sin(theta), rho * np.cos(theta)
        weight = compute_flared_intensity(disk, x, y) * rho * w[:, None] * widths
        east, north = rotate_to_sky(x, y * np.cos(np.radians(disk.inc)), disk.pa)
    return east + disk.dra, north + disk.ddec, weight


def evaluate_gaussian_field(field, pixel_scale):
    row_eigenvalues, column_eigenvalues = (
        (2 / pixel_scale * np.sin(np.pi * np.arange(n) / (2 * n))) ** 2 for n in field.latent.shape
    )
    row_length, column_length = np.broadcast_to(field.length_mas, 2)
    power = (
        1 + row_length**2 * row_eigenvalues[:, None] + column_length**2 * column_eigenvalues
    ) ** -field.order
    power[0, 0] = 0
    return field.sigma * fft.idctn(np.sqrt(power / power.mean()) * field.latent, norm="ortho")


def evaluate_matern(distance, nu):
    d = np.sqrt(2 * nu) * np.abs(distance) + 1e-30
    return 2 ** (1 - nu) / special.gamma(nu) * d**nu * special.kv(nu, d)


def compute_angular_power(field):
    azimuth_count, nu = field.latent.shape[1], field.nu_theta or field.nu
    orders = np.abs(fft.fftfreq(azimuth_count, 1 / azimuth_count))
    power = (1 + (orders * field.length_theta) ** 2 / (2 * nu)) ** (-nu - 0.5)
    return orders, power / power.mean()


def evaluate_multipole_field(field, pixel_scale):
    (radius_count, azimuth_count), (orders, power) = (
        field.latent.shape,
        compute_angular_power(field),
    )
    radii = field.r_min_mas + field.spacing * np.arange(-1, radius_count + 1)
    r = radii[1:-1, None]
    cholesky_factor = np.linalg.cholesky(
        evaluate_matern((r - r.T) / field.length_r, field.nu) + 1e-6 * np.eye(radius_count)
    )
    taper = np.tanh(r / field.spacing) ** orders if field.r_min_mas == 0 else 1
    nodes = (
        field.sigma
        * fft.ifft(fft.fft(cholesky_factor @ field.latent) * np.sqrt(power) * taper).real
    )
    nodes = np.pad(np.c_[nodes, nodes[:, 0]], [(1, 1), (0, 0)], constant_values=field.outside)
    grid = radii, np.linspace(0, 2 * np.pi, azimuth_count + 1)
    east, north = compute_pixel_offsets(field.image_shape, pixel_scale)
    x, y = deproject_to_plane(east - field.dra, north - field.ddec, field.inc, field.pa)
    interpolator = RegularGridInterpolator(
        grid, nodes, bounds_error=False, fill_value=field.outside
    )
    return interpolator((np.hypot(x, y), np.arctan2(y, x) % (2 * np.pi)))


def build_image_points(image):
    log_brightness, pixel_scale = image.log_brightness, image.pixel_scale_mas
    if not isinstance(log_brightness, np.ndarray):
        evaluate_field = (
            evaluate_gaussian_field
            if isinstance(log_brightness, vg.GaussianField)
            else evaluate_multipole_field
        )
        template = (
            1
            if log_brightness.mean is None
            else log_brightness.mean / log_brightness.mean.max() + log_brightness.mean_floor
        )
        log_brightness = evaluate_field(log_brightness, pixel_scale) + np.log(template)
    perpendicular_offset, parallel_offset = compute_pixel_offsets(log_brightness.shape, pixel_scale)
    east, north = rotate_to_sky(parallel_offset, perpendicular_offset, image.rotation_deg)
    weight = np.exp(log_brightness) * (1 if image.support is None else image.support)
    return east + image.dra, north + image.ddec, weight
