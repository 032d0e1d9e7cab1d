"""`LineDisk` against direct sums and identities. test_line_spread.py has its channel averages."""

import astropy.units as u
import numpy as np
import pytest

import virgil as vg
from tests.support.line_sweep import draw_disk, measure_errors
from tests.support.reference_lines import BRACKETT_GAMMA, SPEED_OF_LIGHT, ReferenceDisk

PROFILE = vg.RadialPowerLaw(0.4, 2.5, -2)
U, V = np.random.default_rng(0).uniform(-100, 100, (2, 6))


def make_disk(**changes):
    fields = {"profile": PROFILE, "line_wavel": BRACKETT_GAMMA, "strength": 2e-9, "v_in": 250}
    return vg.LineDisk(**fields | {"r_in": 0.4, "width": 60, "inc": 50, "pa": 200} | changes)


def to_wavelength(velocity):
    return BRACKETT_GAMMA * (1 + np.asarray(velocity) / SPEED_OF_LIGHT)


def compute_max_error(scene, references):
    """Return the largest error of `scene`, which is a unit point and the discs of `references`."""
    errors = []
    for wavel in to_wavelength([-170, -40, 10, 110]):
        baselines = np.append(U, 0), np.append(V, 0)
        fluxes = 1 + sum(x.compute_coherent_flux(*baselines, wavel) for x in references)
        errors.append(np.abs(scene.model(U, V, wavel) - fluxes[:-1] / fluxes[-1]))
    return np.max(errors)


@pytest.mark.parametrize(("inc", "speed_per_width"), [(0, 5), (40, 0.5), (65, 8), (90, 50)])
def test_random_disk_matches_brute_force_sum(inc, speed_per_width):
    disk, reference = draw_disk(np.random.default_rng(inc), inc, speed_per_width)
    assert max(measure_errors(disk, reference, 5)) < 1e-6


def test_two_lines_and_a_radial_width_match_brute_force_sum():
    def compute_width(r):
        return np.maximum(70 * (r / 0.4) ** -0.5, 40)

    first, second = make_disk(width=compute_width(vg.RADIUS)), make_disk(v_in=-100, v_sys=90, dra=1)
    scene = vg.System(star=vg.PointSource(), first=first, second=second)
    first_points = ReferenceDisk(first, width=compute_width, shape=(200, 96))
    assert compute_max_error(scene, [first_points, ReferenceDisk(second)]) < 1e-6


def test_laws_continue_inside_r_in():
    disk = make_disk(r_in=1.0, v_in=150, v_0=20, v_inf=100)
    scene = vg.System(star=vg.PointSource(), gas=disk)
    assert compute_max_error(scene, [ReferenceDisk(disk)]) < 1e-6


@pytest.mark.parametrize(
    "profile",
    [
        vg.ThinRing(1.0),
        vg.GaussianRing(0, 1.0),
        vg.RadialSum(ring=vg.ThinRing(0.6), tail=vg.Gap(vg.ExpTail(0.4, 0.3), 1.0, 0.1)),
    ],
    ids=["ring", "centred", "sum"],
)
def test_integral_over_the_line_is_the_multipole_disk(profile):
    harmonics = vg.VonMises(0.8, 70)
    disk = make_disk(profile=profile, harmonics=harmonics, width=100)
    wavel = to_wavelength(np.arange(-1200, 1200, 25.0))[:, None]
    fluxes = disk.compute_flux(wavel) * np.diff(wavel[:2, 0])
    assert fluxes.sum() == pytest.approx(disk.strength, rel=1e-8, abs=0)
    # These baselines keep the spatial frequency constant.
    visibilities = disk.model(U * wavel / 2e-6, V * wavel / 2e-6, wavel)
    expected = vg.MultipoleDisk(profile, harmonics, inc=50, pa=200).model(U, V, 2e-6)
    assert np.abs((fluxes * visibilities).sum(0) / disk.strength - expected).max() < 1e-6


def test_scene_outside_the_line_is_its_continuum():
    star, data = vg.UniformDisk(0.8), vg.vlti(hour_angles=0)
    scene = vg.System(star=star, gas=make_disk())
    assert np.array_equal(scene.model(U, V, 2e-6), star.model(U, V, 2e-6))
    assert vg.predict(scene, data)["v2"] == pytest.approx(vg.predict(star, data)["v2"], abs=1e-12)


def test_disk_on_an_orbit_matches_its_snapshots():
    orbit = vg.KeplerOrbit(
        period=20, dt_peri=3, ecc=0.2, inc=40, omega=30, Omega=70, a_mas=4, t_ref=60000
    )
    gas = vg.Attached(make_disk(), orbit, bind={"pa": "line_pa"})
    scene = vg.System(star=vg.PointSource(), gas=gas)
    options = {
        "hour_angles": 0,
        "wavel": to_wavelength(np.arange(-300, 300, 40)),
        "line_spread": 6e-10,
    }
    data = vg.vlti(dates=[60000, 60007], **options)
    actual = vg.predict(scene, data)["v2"]
    for mjd in np.unique(data["v2"].mjd):
        rows = data["v2"].mjd == mjd
        assert actual[rows] == pytest.approx(vg.predict(scene.at(mjd), data)["v2"][rows], abs=1e-6)


def test_blur_multiplies_the_visibility():
    wavel = to_wavelength(np.arange(-200, 200, 50))
    data = vg.vlti(hour_angles=0, wavel=wavel, line_spread=6e-10)
    blur = vg.Blurred(vg.PointSource(), 1.0, 0.4)
    scene = vg.System(star=vg.PointSource(), gas=make_disk())
    expected = vg.predict(scene, data)["v2"] * vg.predict(blur, data)["v2"]
    actual = vg.predict(blur.set("source", scene), data)["v2"]
    assert actual == pytest.approx(expected, abs=1e-4)  # the blur varies across a channel


def test_velocity_field_matches_brute_force_points():
    disk = make_disk(v_sys=-30, v_0=10, v_inf=120, gamma=0.8, dra=1, ddec=-2)
    points = ReferenceDisk(disk, shape=(1, 8))
    assert disk.compute_velocity_field(points.east, points.north) == pytest.approx(points.velocity)
    assert np.isnan(disk.compute_velocity_field([1.0, 9.0], -2 * u.mas)).all()


def test_channel_map_is_on_the_receding_side():
    image = make_disk(pa=90).render(41, 6.0, wavel=to_wavelength(130))
    assert image[:, :20].sum() > 0.99  # East


def test_fit_reports_equivalent_width_and_mass():
    absorption = vg.Sum(continuum=0.75, line=vg.GaussianLine(-0.3, BRACKETT_GAMMA, 3e-9))
    halo = vg.Resolved(vg.PowerLaw(0.5, 2, wavel0=BRACKETT_GAMMA / 2))
    scene = vg.System(star=vg.PointSource(absorption), halo=halo, gas=make_disk())
    data = vg.simulate(scene, vg.vlti(hour_angles=0, wavel=to_wavelength(np.arange(-200, 200, 50))))
    priors = {"gas.v_in": vg.dist.Uniform(0, 500), "gas.strength": vg.dist.Uniform(0, 1e-8)}
    best = vg.fit(scene, priors, data, starts=1)
    gas = best.model.gas
    assert best.derived["gas.equivalent_width"] / gas.strength == pytest.approx(1 / 2.75)
    assert best.derived["gas.mass_parallax"] == pytest.approx(0.4 * (gas.v_in / 29.785) ** 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 0}, "width must be > 0"),
        ({"width": 50 - 40 * vg.RADIUS}, "width must be finite and > 0, got .* at the radius"),
        ({"width": 1e-3}, "too many fringes and local line widths"),
        ({"strength": -1e-9}, "strength must be >= 0"),
        ({"r_in": 0}, "r_in must be > 0"),
        ({"v_in": 4e5}, "projected speed must be below c/2"),
        ({"line_wavel": 2.166}, "line_wavel"),
        ({"pa": 1e8 * vg.WAVELENGTH}, "cannot depend on WAVELENGTH"),
    ],
)
def test_model_raises_on_invalid_parameter(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        make_disk(**changes).model(U, V, BRACKETT_GAMMA)
