"""Reference ring models as dense point sets, from their definitions, without Bessel functions."""

import numpy as np
from scipy import special

import virgil as vg

MAS = np.pi / 180 / 3600e3
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
PANEL_RULE = np.polynomial.legendre.leggauss(16)


def evaluate_matern(distance, nu):
    if np.isinf(nu):
        return np.exp(-(distance**2) / 2)
    d = np.sqrt(2 * nu) * np.abs(distance)
    return {0.5: 1, 1.5: 1 + d, 2.5: 1 + d + d**2 / 3}[nu] * np.exp(-d)


def compute_cholesky_factor(nodes, ell, nu, jitter=1e-6):
    correlation = evaluate_matern((nodes - nodes[:, None]) / ell, nu)
    return np.linalg.cholesky(correlation + jitter * np.eye(nodes.size))


def evaluate_radial_function(function, r):
    match function:
        case vg.RadialLinear():
            return function.value + function.slope * (r - function.r_ref)
        case vg.RadialPower():
            return function.value * (r / function.r_ref) ** function.index
        case vg.RadialGPFunction():
            nodes = np.linspace(function.r_in, function.r_out, function.z.size)
            return np.interp(
                r,
                nodes,
                function.mu
                + function.sigma
                * compute_cholesky_factor(nodes, function.ell, function.nu)
                @ function.z,
            )
        case vg.Cone():
            return r / np.tan(np.radians(function.alpha)) - function.tip
        case vg.PowerLawHeight():
            return function.h_ref * (r / function.r_ref) ** function.psi
    return (function or 0.0) + 0 * r


def build_dense_rule(low, high, step, edges=()):
    """Return radii and weights r dr on panels of width <= `step`, graded towards r = 0."""
    graded_edges = high * 0.4 ** np.arange(1, 60)
    edges = np.concatenate([np.arange(low, high, step), [high], graded_edges, edges])
    edges = np.unique(edges[(edges >= low) & (edges <= high)])
    half_widths = np.diff(edges)[:, None] / 2
    r = edges[:-1, None] + half_widths * (1 + PANEL_RULE[0])
    return r.ravel(), (half_widths * PANEL_RULE[1] * r).ravel()


def compute_ring_fluxes(profile, step, edges=()):
    """Return the ring radii of `profile` and the flux of each ring."""

    def add_gaussian_edges(centre, sigma):
        return np.concatenate([edges, centre + sigma * np.arange(-7.5, 8, 2.5)])

    match profile:
        case vg.ThinRing():
            return np.array([profile.radius]), np.ones(1)
        case vg.GaussianRing(radius=radius, sigma=sigma):
            low, high = max(radius - 6.5 * sigma, 0), radius + 6.5 * sigma
            r, area = build_dense_rule(low, high, step, add_gaussian_edges(radius, sigma))
            return r, area * np.exp(-(((r - radius) / sigma) ** 2) / 2)
        case vg.RadialPowerLaw(r_in=low, r_out=high, edge_sigma=None):
            r, area = build_dense_rule(low, high, step, edges)
            return r, area * r**profile.index
        case vg.RadialPowerLaw(r_in=low, r_out=high, edge_sigma=sigma):
            edges = np.concatenate(
                [add_gaussian_edges(low, sigma), add_gaussian_edges(high, sigma)]
            )
            r, area = build_dense_rule(max(low - 6 * sigma, 0), high + 6 * sigma, step, edges)
            taper = special.ndtr((r - low) / sigma) * special.ndtr((high - r) / sigma)
            return r, area * taper * r**profile.index
        case vg.ExpTail(r_in=low, scale_length=length):
            high = low + (profile.cutoff or 22) * length
            r, area = build_dense_rule(low, high, min(step, 4 * length), edges)
            return r, area * np.exp((low - r) / length)
        case vg.Gap(radius=radius, sigma=sigma):
            r, flux = compute_ring_fluxes(profile.base, step, add_gaussian_edges(radius, sigma))
            return r, flux * (1 - profile.depth * np.exp(-(((r - radius) / sigma) ** 2) / 2))
        case vg.RadialSum():
            parts = [
                (part.weight, *compute_ring_fluxes(part, step, edges))
                for part in profile.parts.values()
            ]
            return np.hstack([(r, weight * flux / flux.sum()) for weight, r, flux in parts])
    x, w = np.polynomial.legendre.leggauss(profile.z.size)
    r = profile.r_in + (profile.r_out - profile.r_in) * (x + 1) / 2
    return r, w * r * np.exp(
        profile.sigma * compute_cholesky_factor(r, profile.ell, profile.nu) @ profile.z
    )


def compute_coefficient_pairs(harmonics, r):
    if (kernel := harmonics.prior) is None:
        is_linear = harmonics.form == "linear"
        pair = (harmonics.c, harmonics.s) if is_linear else (harmonics.re, harmonics.im)
        return [[evaluate_radial_function(entry, r) for entry in entries] for entries in pair]
    nodes, nu = np.linspace(kernel.r_in, kernel.r_out, kernel.n), kernel.nu_theta
    frequencies = np.arange(1, harmonics.degree + 1) * kernel.ell_theta / nodes.mean()
    power = (1 + frequencies**2 / (2 * nu)) ** (-nu - 0.5)
    values = harmonics.z @ compute_cholesky_factor(nodes, kernel.ell_r, kernel.nu_r).T
    values *= kernel.sigma * np.sqrt(power / power[0])[:, None]
    return [[np.interp(r, nodes, row) for row in rows] for rows in values]


def compute_azimuthal_factor(harmonics, r, theta):
    """Return the intensity over the ring mean, at radii `r` (a column) and azimuths `theta`."""
    if harmonics is None:
        return np.ones_like(theta)
    if isinstance(harmonics, vg.VonMises):
        kappa, peak = (
            evaluate_radial_function(harmonics.kappa, r),
            np.radians(evaluate_radial_function(harmonics.theta0, r)),
        )
        return np.exp(kappa * np.cos(theta - peak) - abs(kappa)) / special.i0e(kappa)
    pairs = enumerate(zip(*compute_coefficient_pairs(harmonics, r), strict=True), 1)
    if harmonics.form == "linear":
        return 1 + sum(c * np.cos(m * theta) + s * np.sin(m * theta) for m, (c, s) in pairs)
    h = np.ones_like(theta + r, dtype=complex)
    for m, (re, im) in pairs:
        k = np.tanh(np.hypot(re, im)) * np.exp(1j * np.arctan2(im, re))
        h = h + k * np.exp(1j * m * theta) * h.conj()
    return abs(h) ** 2 / np.mean(abs(h) ** 2, axis=1, keepdims=True)


def compute_modulation(shape, azimuth):
    terms = enumerate(zip(shape.az_amps, np.radians(shape.az_pas), strict=True), 1)
    return 1 + sum(amplitude * np.cos(m * (azimuth - angle)) for m, (amplitude, angle) in terms)


def build_azimuths(radius, frequency, extra_count=0):
    count = int(7.5 * radius * frequency + extra_count + 48)
    return np.arange(count) * 2 * np.pi / count


def compute_disk_points(disk, frequency, wavel):
    parts = [part for _, part in disk.walk()]
    interpolated_parts = [
        p for p in parts if isinstance(p, vg.RadialGPFunction | vg.MultipoleKernel)
    ]
    knots = [x for p in interpolated_parts for x in np.linspace(p.r_in, p.r_out, p.n or p.z.size)]
    is_asymmetric = disk.height is not None or disk.harmonics is not None
    r, flux = compute_ring_fluxes(
        disk.profile, min(1 / frequency, 2) / (1 + is_asymmetric), np.array(knots)
    )
    if disk.spectral_index is not None:
        flux = flux * (wavel / disk.wavel0) ** evaluate_radial_function(disk.spectral_index, r)
    r, inc = r[:, None], np.radians(disk.inc)
    kappa = np.abs(evaluate_radial_function(getattr(disk.harmonics, "kappa", 0), r)).max()
    theta = build_azimuths(r.max(), frequency, 7 * np.sqrt(kappa))
    minor_offset = r * np.sin(theta) * np.cos(inc) + evaluate_radial_function(
        disk.height, r
    ) * np.sin(inc)
    return (
        r * np.cos(theta),
        minor_offset,
        flux[:, None] * compute_azimuthal_factor(disk.harmonics, r, theta),
    )


def compute_unblurred_points(shape, frequency, wavel):
    """Return offsets along `pa` and `pa` + 90°, their fluxes, and the blur FWHM on each axis."""
    pa, axis_ratio = np.radians(shape.pa), np.cos(np.radians(getattr(shape, "inc", 0)))
    match shape:
        case vg.MultipoleDisk(blur_fwhm=blur):
            return *compute_disk_points(shape, frequency, wavel), (blur or 0) * np.array(
                [1, axis_ratio]
            )
        case vg.ModulatedGaussianRim():
            theta, r = build_azimuths(shape.diam / 2, frequency), shape.diam / 2
            flux, blur = (
                compute_modulation(shape, theta + pa),
                shape.fwhm * np.array([1, axis_ratio]),
            )
            return r * np.cos(theta), r * np.sin(theta) * axis_ratio, flux, blur
        case vg.GaussianArc(radius=r):
            kappa = (FWHM_PER_SIGMA * r / shape.length) ** 2
            theta = build_azimuths(r, frequency, 7 * np.sqrt(kappa))
            flux = np.exp(kappa * (np.cos(theta) - 1))
            return r * np.cos(theta), r * np.sin(theta), flux, np.full(2, shape.width)
    alpha, tilt = np.radians([shape.alpha, shape.tilt])
    max_scale, end = max(shape.ratio, 1), shape.s0 + 5 * shape.length
    s, area = build_dense_rule(shape.s0, end, min(1 / (frequency * max_scale), shape.length))
    s, phi = s[:, None], build_azimuths(end * np.sin(alpha) * max_scale, frequency)
    axial_offset = (s * np.cos(alpha) - shape.tip) * np.cos(tilt)
    axial_offset = axial_offset + s * np.sin(alpha) * np.cos(phi - pa) * shape.ratio * np.sin(tilt)
    flux = area[:, None] * np.exp((shape.s0 - s) / shape.length) * compute_modulation(shape, phi)
    return axial_offset, s * np.sin(alpha) * np.sin(phi - pa), flux, np.full(2, shape.width)


def compute_reference_visibility(shape, u, v, wavel):
    """Return the Fourier sum of `shape` at one wavelength, with its blur applied analytically."""
    east, north = u * MAS / wavel, v * MAS / wavel
    *points, blur = compute_unblurred_points(shape, max(np.hypot(east, north).max(), 1e-3), wavel)
    x, y, flux = (column.ravel() for column in np.broadcast_arrays(*points))
    s, c = np.sin(np.radians(shape.pa)), np.cos(np.radians(shape.pa))
    p, q = s * east + c * north, c * east - s * north
    phases = (2 * np.pi * (a * x + b * y) for a, b in zip(p, q, strict=True))
    unblurred_sum = np.array(
        [flux @ np.cos(phase) - 1j * (flux @ np.sin(phase)) for phase in phases]
    )
    envelope = np.exp(
        -2 * (np.pi / FWHM_PER_SIGMA) ** 2 * ((blur[0] * p) ** 2 + (blur[1] * q) ** 2)
    )
    shift = np.exp(-2j * np.pi * (east * shape.dra + north * shape.ddec))
    return unblurred_sum / flux.sum() * envelope * shift


def make_sky_function(shape, frequency=0.45):
    """Return the `Case.sky` function of `shape`, with the blur expanded into points."""

    def compute_points(wavel):
        x, y, flux, blur = compute_unblurred_points(shape, frequency, wavel)
        x, y, flux = (column.reshape(-1, 1, 1) for column in np.broadcast_arrays(x, y, flux))
        t, w = np.polynomial.hermite_e.hermegauss(12 if blur.any() else 1)
        x, y = x + t * blur[0] / FWHM_PER_SIGMA, y + t[:, None] * blur[1] / FWHM_PER_SIGMA
        s, c = np.sin(np.radians(shape.pa)), np.cos(np.radians(shape.pa))
        return s * x + c * y + shape.dra, c * x - s * y + shape.ddec, flux * w * w[:, None]

    return compute_points
