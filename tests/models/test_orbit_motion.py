"""Velocities, masses, apsidal motion, hierarchies and Doppler shifts."""

import numpy as np
import pytest
from astropy import constants
from astropy import units as u
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.scenes import compute_fourier_sum
from tests.support.scenes import orbit_motion as reference
from tests.support.scenes.orbits import compute_position
from virgil import dist
from virgil.spectra import GaussianLine, Nodes, Sum, TabulatedSpectrum

U, V = np.random.default_rng(2).uniform(-100, 100, (2, 6))
WAVEL = np.resize([1.63e-6, 1.75e-6], 6)
TIMES = np.array([60020.25, 60111.0, 60310.5])
ELEMENTS = 42.38252, 0, 0.62295, 71, 114.15, 77.41, 3.746, 59785.48
BINARY = vg.KeplerOrbit(*ELEMENTS, k_primary=50.31, k_secondary=58.76, gamma=14.93)


def compute_derived(orbit):
    data = vg.Astrometry([60000.0], [0.0], [0.0], np.eye(2))
    posterior = vg.Posterior(orbit, {"ecc": dist.Uniform(0, 1)}, data)
    return {name: float(x) for name, x in posterior.derived(posterior.start_values).items()}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0, 0.95), st.floats(0, 360), st.floats(5, 175), st.floats(-300, 300))
def test_velocities_are_derivatives_of_the_depth(ecc, omega, inc, days):
    orbit = BINARY.set(["ecc", "omega", "inc"], [ecc, omega, inc])
    expected = [
        reference.compute_velocity(orbit, 59785 + days, x) for x in ("primary", "secondary")
    ]
    assert orbit.radial_velocities(59785 + days) == pytest.approx(expected, abs=1e-3)


def test_masses_satisfy_keplers_third_law_and_match_a_published_orbit():
    values = compute_derived(BINARY)
    period, axis = BINARY.period * u.day, values["a_au"] * u.au
    total = (4 * np.pi**2 * axis**3 / (constants.G * period**2)).to_value(u.solMass)
    assert values["mass_total"] == pytest.approx(total, rel=1e-7)
    actual = [values[name] for name in ("mass_primary", "mass_secondary", "parallax")]
    assert actual == pytest.approx([1.738, 1.488, 10.657], abs=0.002)


@pytest.mark.parametrize("omitted", [["k_primary"], ["k_secondary"], ["k_primary", "k_secondary"]])
def test_parallax_replaces_an_amplitude(omitted):
    expected = compute_derived(BINARY) | BINARY.parameters()
    orbit = BINARY.set([*omitted, "parallax"], [None] * len(omitted) + [expected["parallax"]])
    values = compute_derived(orbit)
    names = ["mass_primary", "mass_secondary", *omitted] if len(omitted) == 1 else []
    assert set(values) == {"t_peri", "a_au", "mass_total", *names}
    assert values == pytest.approx({name: expected[name] for name in values})


def test_one_amplitude_gives_the_mass_function():
    masses, sine = compute_derived(BINARY), np.sin(np.radians(BINARY.inc))
    expected = (masses["mass_secondary"] * sine) ** 3 / masses["mass_total"] ** 2
    orbit = BINARY.set("k_secondary", None)
    assert compute_derived(orbit)["mass_function"] == pytest.approx(expected)
    assert np.isnan(orbit.radial_velocities(60000)[1])


def test_inconsistent_amplitudes_and_parallax_are_reported():
    assert "parallax must be omitted" in BINARY.set("parallax", 10).unphysical_reason()
    assert "k_primary must be >= 0" in BINARY.set("k_primary", -1).unphysical_reason()
    too_near = BINARY.set(["k_secondary", "parallax"], [None, 100])
    assert "k_primary must be <= 11.6" in too_near.unphysical_reason()


def test_apsidal_motion_advances_omega_from_periastron():
    orbit = BINARY.set(["omega_dot", "dt_peri"], [0.05, 7])
    for mjd in TIMES:
        fixed = orbit.set(["omega_dot", "omega"], [0, orbit.omega + 0.05 * (mjd - 59792.48)])
        assert orbit.relative(mjd) == pytest.approx(compute_position(fixed, mjd))
        assert orbit.radial_velocities(mjd) == pytest.approx(fixed.radial_velocities(mjd))


@pytest.mark.parametrize(
    ("scene", "build_points"),
    [
        (reference.INNER_PRIMARY, reference.build_inner_primary_points),
        (reference.INNER_SECONDARY, reference.build_inner_secondary_points),
    ],
)
def test_triples_with_lines_match_the_direct_sum(scene, build_points):
    visibilities = scene.model(U, V, WAVEL, mjd=TIMES[:, None])
    for mjd, actual in zip(TIMES, visibilities, strict=True):
        expected = compute_fourier_sum(lambda x, mjd=mjd: build_points(x, mjd), U, V, WAVEL)
        assert actual == pytest.approx(expected, abs=1e-8)
        assert scene.model(U, V, WAVEL, mjd=mjd) == pytest.approx(expected, abs=1e-8)
        assert scene.at(mjd).model(U, V, WAVEL) == pytest.approx(expected, abs=1e-8)
    snapshot = scene.at(TIMES[0]).render(32, 30, wavel=1.63e-6)
    assert scene.render(32, 30, wavel=1.63e-6, mjd=TIMES[0]) == pytest.approx(snapshot)


@pytest.mark.parametrize(
    ("scene", "inner_path", "host", "sign"),
    [
        (reference.INNER_PRIMARY, "ab", "primary", 1),
        (reference.INNER_SECONDARY, "b.component.ab.orbit", "secondary", -1),
    ],
)
def test_terms_of_a_triple_include_the_other_orbit(scene, inner_path, host, sign):
    zeros = np.zeros(3)
    data = [
        vg.RadialVelocities(TIMES, zeros, 1, "secondary", orbit=inner_path),
        vg.Astrometry(TIMES, zeros, zeros, np.eye(2), orbit="b"),
        vg.Astrometry(TIMES, zeros, zeros, np.eye(2), orbit="b", barycentric=True),
    ]
    velocities, stars, barycentres = vg.predict(scene, data)
    for k, mjd in enumerate(TIMES):
        expected = reference.compute_velocity(reference.INNER_ORBIT, mjd, "secondary")
        expected += reference.compute_velocity(reference.OUTER_ORBIT, mjd, host)
        assert velocities["rv"][k] == pytest.approx(expected, abs=1e-4)
        for actual, factor in ((stars, sign), (barycentres, 0)):
            expected = reference.compute_outer_offset(mjd, factor)
            assert [actual["dra"][k], actual["ddec"][k]] == pytest.approx(expected)
    priors = {
        path: dist.Normal(x, 0.02) for path, x in scene.parameters().items() if "orbit" in path
    }
    posterior = vg.Posterior(scene, priors, data)
    assert compute_gradient_error(posterior, posterior.start, step=1e-5) < 1e-6


@pytest.mark.parametrize("spectrum_type", [Nodes, TabulatedSpectrum])
def test_tabulated_spectra_are_shifted(spectrum_type):
    nodes, values = np.array([1.6e-6, 1.7e-6, 1.8e-6]), [0.2, 0.9, 0.1]
    spectrum = Nodes(values, nodes) if spectrum_type is Nodes else TabulatedSpectrum(nodes, values)
    scene = vg.System(a=vg.PointSource(), b=vg.Attached(vg.PointSource(spectrum), BINARY))
    factor = 1 + BINARY.radial_velocities(60000)[1] / reference.SPEED_OF_LIGHT
    flux = np.interp(WAVEL / factor, nodes, values)
    companion = vg.Attached(vg.PointSource(), BINARY).model(U, V, WAVEL, mjd=60000)
    assert scene.model(U, V, WAVEL, mjd=60000) == pytest.approx((1 + flux * companion) / (1 + flux))


def test_attached_raises_on_an_unknown_sibling():
    scene = vg.System(a=vg.Attached(vg.PointSource(), "c", "primary"), b=vg.PointSource())
    with pytest.raises(vg.VirgilError, match='must name an Attached .* got "c"'):
        scene.model(10, 10, 2e-6, mjd=60000)


def test_lines_and_fringes_give_masses():
    def build_star(flux):
        return vg.PointSource(Sum(continuum=flux, line=GaussianLine(-0.5 * flux, 2.1661e-6, 6e-10)))

    truth = vg.System(
        a=vg.Attached(build_star(1), "b", "primary"), b=vg.Attached(build_star(0.4), BINARY)
    )
    wavel = 2.1661e-6 + 2e-10 * np.arange(-10, 11)
    layout = vg.vlti(
        hour_angles=[0], dates=59780 + 9 * np.arange(5), wavel=wavel, resolving_power=10000
    )
    data = vg.simulate(truth, layout.with_errors(v2=0.005, cp=0.5))
    priors = {f"b.orbit.{name}": dist.Uniform(20, 90) for name in ("k_primary", "k_secondary")}
    priors |= {"b.orbit.gamma": dist.Uniform(-30, 30), "b.orbit.a_mas": dist.Uniform(3, 5)}
    best = vg.fit(truth.set(list(priors), [40, 40, 0, 3.7]), priors, data, starts=1)
    for name, expected in (("b.orbit.mass_primary", 1.738), ("b.orbit.mass_secondary", 1.488)):
        assert abs(best.derived[name] - expected) < 3 * best.derived_errors[name] < 0.3
    assert compute_gradient_error(best.posterior, best.posterior.start, step=1e-4) < 1e-5
