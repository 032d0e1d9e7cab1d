"""Properties of `GravityDarkenedStar` that the shared contract tests do not cover."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy import constants, units
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.gradients import compute_gradient_error, simulate_case
from tests.support.methods import force_method
from tests.support.scenes import Case, compute_fourier_sum
from tests.support.scenes.basic import evaluate_planck
from tests.support.scenes.stars import (
    build_rotator_points,
    compute_bolometric_flux,
    compute_gravity,
)
from virgil import GravityDarkenedStar as Star
from virgil import dist

U, V = np.random.default_rng(1).uniform(-100, 100, (2, 18))
WAVEL = np.resize([0.7e-6, 1.65e-6, 2.2e-6], 18)


def compute_visibilities(scene):
    return scene.model(U, V, WAVEL)


def compute_max_difference(scene, other_scene):
    return np.abs(compute_visibilities(scene) - compute_visibilities(other_scene)).max()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    diam_eq=st.floats(0.05, 6),
    omega=st.floats(0, 0.99),
    inc=st.sampled_from([0.0, 89.0, 90.0]) | st.floats(0.5, 90),
    t_pole=st.none() | st.floats(3500, 30000),
    u=st.lists(st.floats(0, 0.3), max_size=3),
    beta=st.none() | st.floats(0, 0.3),
)
def test_model_matches_surface_integral(diam_eq, omega, inc, t_pole, u, beta):
    star = Star(diam_eq, omega, inc, 70, t_pole=t_pole, u=u, beta=beta)
    expected = compute_fourier_sum(lambda wavel: build_rotator_points(star, wavel), U, V, WAVEL)
    for method in ("direct", "table"):
        with force_method(method):
            assert np.abs(compute_visibilities(star) - expected).max() < 1e-6


@pytest.mark.parametrize("u", [(), (0.4,), (0.3, 0.2, -0.1)])
@pytest.mark.parametrize("t_pole", [None, 6000])
def test_nonrotating_star_equals_limb_darkened_disk(u, t_pole):
    assert (
        compute_max_difference(Star(4, 0, 37, 20, t_pole=t_pole, u=u), vg.LimbDarkenedDisk(4, u))
        < 1e-6
    )


def test_model_has_inclination_and_pa_symmetries():
    star = Star(3, 0.9, 40, 25)
    assert compute_max_difference(star.set("inc", 140), star.set("pa", 205)) < 1e-7
    assert compute_max_difference(star.set("inc", -40), star.set("pa", 205)) < 1e-7
    assert compute_max_difference(star.set("inc", 0), star.set(["inc", "pa"], [0, 100])) < 1e-6
    assert np.abs(compute_visibilities(star.set("inc", 90)).imag).max() < 1e-6


def test_render_peaks_along_pa():
    image = Star(4, 0.9, 60, 90).render(41, 5)
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert row == 20 and column < 15


def test_grey_model_depends_only_on_spatial_frequency():
    star = Star(3, 0.8, 50, 10)
    assert np.abs(star.model(2 * U, 2 * V, 2 * WAVEL) - compute_visibilities(star)).max() < 1e-12


def test_pole_contrast_increases_at_short_wavelengths():
    star = Star(4, 0.9, 0, t_pole=9000)
    rows = (star.render(21, 4.2, wavel=wavel)[10] for wavel in (0.5e-6, 1e-6, 2.2e-6))
    short_contrast, medium_contrast, long_contrast = (row[10] / row[2] for row in rows)
    assert short_contrast > medium_contrast > long_contrast > 1


@pytest.mark.parametrize("n_lat", [None, 64])
def test_t_pole_sets_spectrum_in_system(n_lat):
    star = Star(1.0, 0.9, 45, flux=2, t_pole=9000, n_lat=n_lat)
    system = vg.System(star=star, companion=vg.PointSource(vg.BlackBody(0.01, 3000)))
    star_fluxes = np.array(
        [build_rotator_points(star, wavel)[2].sum() for wavel in (*WAVEL, star.wavel0)]
    )
    ratio = (
        0.01
        * evaluate_planck(WAVEL, 3000)
        / evaluate_planck(1.65e-6, 3000)
        / (2 * star_fluxes[:-1] / star_fluxes[-1])
    )
    error = np.abs(
        compute_visibilities(system) - (compute_visibilities(star) + ratio) / (1 + ratio)
    ).max()
    assert error < (1e-6 if n_lat else 1e-8)


def test_mesh_converges_at_second_order():
    star = Star(2, 0.9, 45, 30)
    sizes = (32, 64, 128)
    for exact_star in (star, star.set("t_pole", 9000)):
        errors = np.array(
            [compute_max_difference(exact_star.set("n_lat", n_lat), exact_star) for n_lat in sizes]
        )
        assert errors[:-1] / errors[1:] == pytest.approx(4, rel=0.1)
        assert errors[0] < 6e-3 and errors[2] < 3.4e-4


@pytest.mark.parametrize(
    ("omega", "inc"), [(0.02, 30), (0.8, 0), (0.8, 90), (0.8, 89.5), (0.8, 130), (0.985, 60)]
)
def test_gradient_matches_finite_differences_at_parameter_bounds(omega, inc):
    star = Star(3, omega, inc, 30, t_pole=8000, u=(0.2,))
    widths = {"diam_eq": 0.1, "omega": 0.003, "inc": 1, "pa": 1, "t_pole": 300, "u": 0.05}
    priors = {path: dist.Normal(star.get(path), width) for path, width in widths.items()}
    posterior = vg.Posterior(star, priors, simulate_case(Case(star)))
    assert compute_gradient_error(posterior, posterior.start) < 1e-4


def test_gradient_is_finite_at_zero_omega_and_zero_diameter():
    for star in (Star(2, 0, 0, t_pole=8000), Star(0, 0.5, 40)):
        priors = {path: dist.Normal(star.get(path), 1) for path in ("diam_eq", "omega", "inc")}
        posterior = vg.Posterior(star, priors, simulate_case(Case(star)))
        value, gradient = posterior.value_and_grad(posterior.start)
        assert np.isfinite([value, *gradient]).all()


def test_fit_reports_derived_quantities():
    truth = Star(3, 0.9, 60, 30, t_pole=9000)
    data = vg.simulate(truth, vg.vlti(), noise=None)
    derived_values = vg.fit(
        truth.set("omega", 0.85), {"omega": dist.Uniform(0, 0.99)}, data
    ).derived
    # The ratio of temperatures is equation 32 of ELR11.
    temperature_ratio = (2 / 2.81) ** 0.5 * 0.19 ** (1 / 12) * np.exp(-4 / 3 * 0.81 / 2.81**3)
    flux = compute_bolometric_flux(0.9, np.array([np.pi / 2 - 1e-4, 1e-6]))
    assert (flux[0] / flux[1]) ** 0.25 == pytest.approx(temperature_ratio, rel=1e-5)
    expected = {
        "diam_pole": 3 / 1.405,
        "oblateness": 0.405 / 1.405,
        "t_eq": 9000 * temperature_ratio,
        "beta": np.log(temperature_ratio) / np.log(0.19 / 1.405**2),
        "omega_roche": 0.9 * (27 / 8) ** 0.5 * 1.405**-1.5,
    }
    assert derived_values == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("beta", [None, 0.19])
def test_fit_reports_physical_scale(beta):
    star = Star(3.67, 0.7, 57, 300, t_pole=8450, beta=beta, parallax=194.95, period=0.36)
    data = vg.simulate(star, vg.vlti(), noise=None)
    actual = vg.fit(star, {"pa": dist.Normal(300, 1)}, data, starts=1).derived
    radius = 3.67 / 2 / 194.95 * units.au
    speed = 2 * np.pi * radius / (0.36 * units.day)
    mass = speed**2 * radius / (0.7**2 * constants.G)
    theta = (np.arange(2000) + 0.5) * np.pi / 4000
    r, g_cylindrical, g_axial = compute_gravity(0.7, theta)
    tilt = (g_cylindrical * np.sin(theta) + g_axial * np.cos(theta)) / np.hypot(
        g_cylindrical, g_axial
    )
    areas = 4 * np.pi * (r * radius) ** 2 * np.sin(theta) / tilt * np.pi / 4000
    flux = compute_bolometric_flux(0.7, theta, beta)
    power = (areas * flux / flux[0]).sum() * (8450 * units.K) ** 4
    expected = {
        "radius_eq": radius.to_value("solRad"),
        "radius_pole": radius.to_value("solRad") / 1.245,
        "luminosity": (constants.sigma_sb * power).to_value("solLum"),
        "t_eff": ((power / areas.sum()) ** 0.25).to_value("K"),
        "v_eq": speed.to_value("km/s"),
        "vsini": speed.to_value("km/s") * np.sin(np.radians(57)),
        "mass": mass.to_value("solMass"),
        "logg_pole": np.log10((constants.G * mass * (1.245 / radius) ** 2).to_value("cm/s2")),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert ("beta" in actual) == (beta is None)


def test_measured_vsini_determines_period_and_mass():
    star = Star(3.67, 0.7, 57, 300, t_pole=8450, parallax=194.95, period=1.0)
    priors = {"period": dist.LogUniform(0.1, 3), "parallax": dist.Normal(194.95, 0.57)}
    measurement = vg.Measurement(vg.Reference("vsini"), 240, 5)
    best = vg.fit(star, priors, [measurement])
    assert best.derived["vsini"] == pytest.approx(240, abs=0.1)
    assert best.derived_errors["mass"] / best.derived["mass"] == pytest.approx(10 / 240, rel=0.02)
    names = {"mass": 1.8, "luminosity": 11.0, "logg_pole": 4.3, "beta": 0.2}
    measurements = [vg.Measurement(vg.Reference(name), x, 0.1) for name, x in names.items()]
    posterior = vg.Posterior(star, priors | {"omega": dist.Uniform(0, 0.9)}, measurements)
    assert compute_gradient_error(posterior, posterior.start) < 1e-6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"omega": 1.0}, "omega must be"),
        ({"omega": -0.1}, "omega must be"),
        ({"diam_eq": -1}, "diam_eq must be >= 0"),
        ({"diam_eq": 1e5}, "the limit is"),
        ({"n_lat": 2}, "n_lat must be"),
        ({"n_lat": 10**6}, "n_lat must be"),
        ({"t_pole": 0}, "t_pole must be"),
        ({"t_pole": 20}, "too cold"),
        ({"t_pole": 9000, "flux": vg.PowerLaw(1, -4)}, "determines the spectrum"),
        ({"beta": 0.6}, "beta must be in"),
        ({"parallax": -1}, "parallax must be > 0"),
        ({"period": 0.5}, "parallax must be set if period is set"),
        ({"u": (5,)}, "total flux > 0"),
    ],
)
def test_star_raises_on_invalid_parameters(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        compute_visibilities(Star(**{"diam_eq": 2, "omega": 0.5, **changes}))


def test_negative_limb_intensity_is_unphysical():
    assert "negative" in Star(2, 0.5, u=(1.2,)).unphysical_reason()


def test_plot_surface_draws_projected_intensity():
    star = Star(4, 0.9, 60, 90, t_pole=9000)
    ax = star.plot_surface()
    mesh = ax.collections[0]
    east, north = np.concatenate([path.vertices for path in mesh.get_paths()]).T
    intensities = mesh.get_array()
    plt.close(ax.figure)
    assert ax.xaxis_inverted() and np.abs(north).max() == pytest.approx(2, abs=0.01)
    assert intensities.max() == pytest.approx(1)
    pole_offset = 2 / 1.405 * np.sin(np.pi / 3)
    assert (east[intensities.argmax()], north[intensities.argmax()]) == pytest.approx(
        (pole_offset, 0), abs=1e-6
    )
    with pytest.raises(vg.VirgilError, match="must be a GravityDarkenedStar"):
        vg.plots.plot_surface(vg.UniformDisk(1))


def test_fit_recovers_achernar_parameters(shared_data):
    data = vg.OIData(sorted((shared_data / "achernar").glob("*.fits")))
    priors = {
        "diam_eq": dist.Uniform(1, 3),
        "omega": dist.Uniform(0, 0.99),
        "inc": dist.IsotropicInclination(0, 90),
        "pa": dist.Angle(),
    }
    result, mirror_result = (
        vg.fit(Star(2, 0.7, 60, pa, t_pole=17000), priors, data, noise="quoted", starts=1)
        for pa in (200, 20)
    )
    assert result.values["diam_eq"] == pytest.approx(1.99, abs=0.04)
    assert result.values["pa"] == pytest.approx(216.7, abs=3)
    assert result.values["omega"] == pytest.approx(0.81, abs=0.05)
    assert mirror_result.values["pa"] == pytest.approx(36.7, abs=3)
    assert mirror_result.chi2 > result.chi2
