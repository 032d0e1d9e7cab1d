"""Random ring models over wide parameter ranges, and their errors against brute force."""

import numpy as np

import virgil as vg
from tests.support.methods import force_method
from tests.support.reference_rings import compute_reference_visibility

METHODS = ("auto", "direct", "table")


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def call_random_factory(rng, *factories):
    return factories[rng.integers(len(factories))]()


def draw_profile(rng, size, depth=0):
    def draw_power_law():
        r_in = call_random_factory(
            rng, lambda: 0.0, lambda: size * draw_log_uniform(rng, 1e-3, 0.9)
        )
        edge_sigma = call_random_factory(
            rng, lambda: None, lambda: size * draw_log_uniform(rng, 3e-3, 0.1)
        )
        min_index = -1.5 if r_in <= 6 * (edge_sigma or 0) else -6
        return vg.RadialPowerLaw(r_in, size, rng.uniform(min_index, 6), edge_sigma)

    def draw_gap():
        base = draw_profile(rng, size, depth + 1)
        return vg.Gap(
            base, size * rng.uniform(), size * draw_log_uniform(rng, 3e-3, 0.3), rng.uniform()
        )

    def draw_sum():
        smooth_part = (draw_profile(rng, size, depth + 1), rng.uniform(0.1, 3))
        return vg.RadialSum(thin=vg.ThinRing(size * rng.uniform()), smooth=smooth_part)

    def draw_gp():
        nu, z = rng.choice([0.5, 1.5, 2.5, np.inf]), rng.normal(size=int(6 * size) + 40)
        return vg.RadialGP(
            size * rng.uniform(0, 0.5), size, 1.5, size * draw_log_uniform(rng, 0.03, 1), 2, z, nu
        )

    def draw_exp_tail():
        cutoff = call_random_factory(rng, lambda: None, lambda: rng.uniform(1, 8))
        return vg.ExpTail(
            size * rng.uniform(0, 0.3), size * draw_log_uniform(rng, 0.01, 0.1), cutoff=cutoff
        )

    def draw_gaussian_ring():
        return vg.GaussianRing(size * rng.uniform(0, 0.7), size * draw_log_uniform(rng, 1e-3, 0.2))

    return call_random_factory(
        rng,
        draw_gaussian_ring,
        draw_power_law,
        draw_exp_tail,
        draw_gp,
        *[draw_gap, draw_sum] * (depth < 2),
    )


def draw_radial_function(rng, size, amplitude):
    value = amplitude * rng.normal()
    return call_random_factory(
        rng,
        lambda: value,
        lambda: vg.RadialLinear(value, amplitude * rng.normal() / size, size / 2),
        lambda: vg.RadialPower(value, rng.uniform(0.1, 1.5), size),
        lambda: vg.RadialGPFunction(sigma=amplitude, ell=size / 3, z=rng.normal(size=5)),
    )


def draw_harmonics(rng, size):
    degree = int(rng.integers(1, 5))

    def draw_coefficients(amplitude):
        return [draw_radial_function(rng, size, amplitude) for _ in range(degree)]

    def draw_kernel_harmonics():
        kernel = vg.MultipoleKernel(size / 3, size / 2, 0.5, n=5)
        form, z = str(rng.choice(["linear", "positive"])), rng.normal(size=(2, degree, 5))
        return vg.Harmonics(degree=degree, prior=kernel, form=form, z=z)

    return call_random_factory(
        rng,
        lambda: None,
        lambda: vg.Harmonics(w=rng.normal(size=3 * degree) + 1j * rng.normal(size=3 * degree)),
        lambda: vg.Harmonics(draw_coefficients(0.2), draw_coefficients(0.2)),
        lambda: vg.Harmonics(re=draw_coefficients(0.6), im=draw_coefficients(0.6)),
        lambda: vg.VonMises(draw_log_uniform(rng, 0.01, 300), rng.uniform(0, 360)),
        lambda: vg.VonMises(
            vg.RadialLinear(rng.uniform(0, 9), 8 / size), draw_radial_function(rng, size, 150)
        ),
        draw_kernel_harmonics,
    )


def draw_disk(rng, size):
    height = call_random_factory(
        rng,
        *[lambda: None] * 2,
        lambda: vg.Cone(rng.uniform(30, 90), size * rng.normal() / 4),
        lambda: vg.PowerLawHeight(size * rng.normal() / 4, size, rng.uniform(0.5, 1.8)),
    )
    return vg.MultipoleDisk(
        draw_profile(rng, size),
        draw_harmonics(rng, size),
        height,
        inc=rng.choice([0, 90, *rng.uniform(0, 180, 6)]),
        pa=rng.uniform(0, 360),
        blur_fwhm=call_random_factory(rng, lambda: None, lambda: draw_log_uniform(rng, 0.05, 15)),
        spectral_index=call_random_factory(
            rng, lambda: None, lambda: draw_radial_function(rng, size, 2)
        ),
        wavel0=1.9e-6,
    )


def draw_shape(kind, rng, max_size):
    size, pa, degree = (
        draw_log_uniform(rng, 0.05, max_size),
        rng.uniform(0, 360),
        int(rng.integers(0, 7)),
    )
    modulation = {"az_amps": rng.uniform(0, 0.5, degree), "az_pas": rng.uniform(0, 360, degree)}
    width = draw_log_uniform(rng, 0.01, 12)
    if kind == "rim":
        return vg.ModulatedGaussianRim(8 * size, width, rng.uniform(0, 180), pa, **modulation)
    if kind == "arc":
        return vg.GaussianArc(4 * size, width, 4 * size * draw_log_uniform(rng, 0.005, 30), pa)
    if kind == "disk":
        return draw_disk(rng, size)
    alpha, tilt, ratio = rng.uniform(1, 89), rng.uniform(-90, 90), draw_log_uniform(rng, 0.3, 2)
    tip, start, length = size * rng.normal() / 4, size * rng.uniform(0, 0.5), size / 5
    return vg.TruncatedCone(tip, alpha, start, length, width, tilt, pa, ratio, **modulation)


def compute_max_error(shape, rng, sample_count, reference_count=10):
    """Return the maximum error of any method, for `sample_count` baselines of up to 150 m."""
    length, angle = 150 * rng.uniform(size=sample_count), rng.uniform(0, 2 * np.pi, sample_count)
    length[:4] = 0, 150, 150, 150
    angle[2:4] = np.radians(shape.pa + np.array([0, 90]))
    u, v = length * np.sin(angle), length * np.cos(angle)
    wavel = rng.choice(np.linspace(1.5e-6, 2.4e-6, 30), sample_count)
    wavel[:reference_count] = reference_wavel = rng.choice([1.5e-6, 1.5e-6, 1.83e-6])
    expected = compute_reference_visibility(
        shape, u[:reference_count], v[:reference_count], reference_wavel
    )
    visibilities, errors = [], []
    for method in METHODS:
        with force_method(method):
            visibilities.append(shape.model(u, v, wavel))
        errors += [
            abs(visibilities[-1][:reference_count] - expected).max(),
            abs(visibilities[-1] - visibilities[0]).max(),
        ]
    return np.max(errors)
