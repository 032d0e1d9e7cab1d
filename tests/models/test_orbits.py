"""Keplerian orbits and the components attached to them."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.gradients import build_normal_priors, compute_gradient_error
from tests.support.scenes import Case
from tests.support.scenes.orbits import INNER_ORBIT, OUTER_ORBIT, PAIR, compute_position
from virgil import Attached, KeplerOrbit, dist

U, V = np.random.default_rng(2).uniform(-100, 100, (2, 12))
WAVEL = np.resize([1.6e-6, 2.2e-6], 12)
TIMES = np.resize([60310.5, 60020.25, 60111.0], 12)

RIM = vg.ModulatedGaussianRim(3, 0.8, 40, 0, [0.5, 0.2], [0, 0], flux=0.6, dra=0.5)
STAR = vg.GravityDarkenedStar(2, 0.8, 50, flux=0.5, ddec=-0.4)
ROTATED_GAUSSIAN = vg.Rotated(vg.EllipticalGaussian(2, 0.3, flux=0.4, dra=1), 30)
CONE = vg.TruncatedCone(1, 50, 1, 1.5, 0.8, 25, 0, 0.9, az_amps=[0.5], az_pas=[0], flux=0.7)
DISC = vg.MultipoleDisk(
    vg.GaussianRing(2, 0.4), vg.Harmonics(c=[0.3], s=[0.2]), vg.Cone(70), inc=40, dra=0.3
)
IMAGE = vg.Image(np.sin(np.arange(20.0)).reshape(4, 5), 0.6, flux=0.5, dra=0.4)
FLARED_DISC = vg.FlaredDiskHG(
    0.4, radius=2, fwhm=1, inc=40, pa=0, aspect=0.1, symmetric=0.1, ddec=0.3
)
ATTACHED_COMPONENTS = {
    "point": Attached(vg.PointSource(vg.PowerLaw(0.3, 1)), OUTER_ORBIT),
    "pair": Attached(PAIR, OUTER_ORBIT, 0.3),
    "rotated": Attached(ROTATED_GAUSSIAN, OUTER_ORBIT),
    "bound rotation": Attached(ROTATED_GAUSSIAN, OUTER_ORBIT, bind={"rotation_deg": "line_pa"}),
    "rotating pair": Attached(vg.Rotated(PAIR, 0), OUTER_ORBIT, bind={"rotation_deg": "line_pa"}),
    "rotating rim": Attached(
        RIM,
        OUTER_ORBIT,
        bind={"az_pas": "towards_primary", "pa": "line_pa"},
        offsets={"az_pas": [20, 50]},
    ),
    "irradiated rim": Attached(
        RIM, OUTER_ORBIT, bind={"az_pas": "towards_primary", "pa": "node_pa", "inc": "apparent_inc"}
    ),
    "wind cone": Attached(
        CONE,
        OUTER_ORBIT,
        0.8,
        {"pa": "line_pa", "tilt": "line_tilt", "az_pas": "node_pa"},
        {"pa": 9},
    ),
    "rotating cone": Attached(
        CONE, OUTER_ORBIT, bind={"pa": "line_pa", "az_pas": "towards_primary"}
    ),
    "rotating arc": Attached(vg.GaussianArc(3, 0.8, 3, dra=1), OUTER_ORBIT, bind={"pa": "line_pa"}),
    "rotating disc": Attached(DISC, OUTER_ORBIT, bind={"pa": "line_pa"}),
    "rotating image": Attached(IMAGE, OUTER_ORBIT, bind={"rotation_deg": "line_pa"}),
    "rotating flared disc": Attached(FLARED_DISC, OUTER_ORBIT, bind={"pa": "line_pa"}),
    "rotating star": Attached(STAR, OUTER_ORBIT, "primary", {"pa": "line_pa"}),
    "tilting star": Attached(STAR, OUTER_ORBIT, bind={"inc": "line_tilt", "pa": "line_pa"}),
}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    ecc=st.floats(0, 0.999),
    angles=st.tuples(st.floats(0, 180), st.floats(-360, 360), st.floats(0, 360)),
    days=st.floats(-3000, 3000),
)
def test_relative_matches_true_anomaly_reference(ecc, angles, days):
    orbit = KeplerOrbit(123.4, 0, ecc, *angles, 7, t_ref=60000)
    assert orbit.relative(60000 + days) == pytest.approx(
        compute_position(orbit, 60000 + days), abs=1e-7
    )


def test_orbit_follows_sign_and_angle_conventions():
    orbit = KeplerOrbit(100, 10, 0.5, 60, 0, 90, 8, t_ref=60000)
    assert orbit.relative(60010) == pytest.approx((4, 0, 0), abs=1e-12)
    assert orbit.separation_pa(60060) == pytest.approx((12, 270))
    prograde_frame = orbit.frame(60011)
    assert prograde_frame["line_pa"] > 90 and prograde_frame["line_tilt"] > 0
    assert prograde_frame["towards_primary"] == pytest.approx(prograde_frame["line_pa"] + 180)
    retrograde_frame = orbit.set("inc", 120).frame(60011)
    assert retrograde_frame["line_pa"] < 90
    assert [retrograde_frame[name] for name in ("inc", "apparent_inc", "node_pa")] == [120, 60, 90]
    east, north, line_of_sight = orbit.relative(60011)
    tilt = np.degrees(np.arcsin(line_of_sight / np.linalg.norm([east, north, line_of_sight])))
    assert prograde_frame["line_tilt"] == pytest.approx(tilt)


@pytest.mark.parametrize(("name", "expected"), [("4t", (-0.745, 10.278)), ("6t", (1.183, -7.922))])
def test_relative_matches_published_iota_peg_positions(shared_data, name, expected):
    orbit = KeplerOrbit(10.2130253, 0, 0.001764, 95.83, 272.8 - 180, 176.262, 10.329, 52997.378)
    data = vg.OIData(next((shared_data / "iota_peg").glob(f"*{name}*")))
    assert orbit.relative(data["v2"].mjd.mean())[:2] == pytest.approx(expected, abs=1e-3)


def test_opposite_node_preserves_projected_position():
    mirrored_orbit = OUTER_ORBIT.set(
        ["omega", "Omega"], [OUTER_ORBIT.omega + 180, OUTER_ORBIT.Omega + 180]
    )
    expected = np.array(OUTER_ORBIT.relative(TIMES)) * [[1], [1], [-1]]
    assert np.array(mirrored_orbit.relative(TIMES)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ATTACHED_COMPONENTS)
def test_model_matches_snapshot_at_each_sample_time(name):
    scene = vg.System(a=vg.UniformDisk(0.7), b=ATTACHED_COMPONENTS[name])
    actual = vg.smeared_model(scene, U, V, WAVEL, 5e-8, mjd=TIMES)
    for mjd in np.unique(TIMES):
        expected = vg.smeared_model(scene.at(mjd), U, V, WAVEL, 5e-8)
        assert np.abs(actual - expected)[mjd == TIMES].max() < 1e-6
    assert scene.render(32, 30, mjd=60111) == pytest.approx(scene.at(60111).render(32, 30))


@pytest.mark.parametrize("name", ATTACHED_COMPONENTS)
def test_gradient_matches_finite_differences_across_epochs(name):
    scene = vg.System(a=vg.UniformDisk(0.7), b=ATTACHED_COMPONENTS[name])
    layout = vg.vlti(hour_angles=[-1, 1], dates=np.unique(TIMES) // 1, wavel=[1.6e-6, 2.2e-6])
    data = vg.simulate(scene, layout.with_errors(v2=0.02, cp=5.0))
    posterior = vg.Posterior(scene, build_normal_priors(Case(scene)), data)
    assert compute_gradient_error(posterior, posterior.start, step=1e-4) < 1e-6


def test_gradient_is_deterministic_with_many_epochs():
    scene = vg.System(a=vg.UniformDisk(0.7), b=ATTACHED_COMPONENTS["irradiated rim"])
    layout = vg.vlti(hour_angles=[0], dates=60000 + 5 * np.arange(70), wavel=[1.6e-6, 2.2e-6])
    data = vg.simulate(scene, layout.with_errors(v2=0.02, cp=5.0))
    posterior = vg.Posterior(scene, build_normal_priors(Case(scene)), data)
    first_gradient, *other_gradients = (
        posterior.value_and_grad(posterior.start)[1] for _ in range(10)
    )
    assert all(np.array_equal(gradient, first_gradient) for gradient in other_gradients)
    assert compute_gradient_error(posterior, posterior.start, step=1e-4) < 1e-6


@pytest.mark.parametrize(("ecc", "inc"), [(0.0, 40), (0.3, 0), (0.3, 90), (0.97, 180)])
def test_gradient_matches_finite_differences_at_element_bounds(ecc, inc):
    orbit = OUTER_ORBIT.set(["ecc", "inc"], [ecc, inc])
    scene = vg.System(
        a=vg.PointSource(), b=dataclasses.replace(ATTACHED_COMPONENTS["rotating rim"], orbit=orbit)
    )
    data = vg.simulate(scene, vg.vlti(hour_angles=[0], dates=[60020, 60055, 60200]))
    priors = {f"b.orbit.{name}": dist.Normal(orbit.get(name), 0.01) for name in orbit.paths()}
    posterior = vg.Posterior(scene, priors, data)
    assert np.isfinite(posterior.value_and_grad(posterior.start)[1]).all()
    assert compute_gradient_error(posterior, posterior.start + 0.01) < 1e-5


@pytest.mark.parametrize("shape", [RIM.set("inc", 65), CONE, CONE.set("tilt", -40)])
def test_bound_azimuth_matches_sky_position_angle(shape):
    snapshot = Attached(shape.set("pa", 20), OUTER_ORBIT, "primary", {"az_pas": "line_pa"}).at(
        60111
    )
    # On short baselines the phase gives the centroid, which shifts towards the modulation peak.
    east, north = (
        np.angle(
            snapshot.set("az_amps", 0 * snapshot.az_amps).model(u, v, 2e-6)
            / snapshot.model(u, v, 2e-6)
        )
        for u, v in 0.1 * np.eye(2)
    )
    angle = np.degrees(np.arctan2(east, north)) % 360
    assert angle == pytest.approx(OUTER_ORBIT.frame(60111)["line_pa"], abs=0.05)


def test_attached_applies_anchor_and_offsets():
    east, north, _ = OUTER_ORBIT.relative(60111)
    for anchor, fraction in {"primary": 0, "secondary": 1, -0.25: -0.25}.items():
        snapshot = Attached(vg.PointSource(dra=1), OUTER_ORBIT, anchor).at(60111)
        assert (snapshot.dra, snapshot.ddec) == pytest.approx(
            (1 + fraction * east, fraction * north)
        )
    bound_star = Attached(STAR, OUTER_ORBIT, bind={"pa": "node_pa"})
    assert bound_star.set("offsets.pa", 12).at(60111).pa == OUTER_ORBIT.Omega + 12
    assert bound_star.set("bind", {"inc": "inc"}).at(60111).inc == OUTER_ORBIT.inc
    assert "orbit.t_ref" not in bound_star.paths()


def test_fit_recovers_orbital_elements():
    truth = vg.System(a=vg.PointSource(), b=Attached(vg.PointSource(0.2), OUTER_ORBIT))
    data = vg.simulate(truth, vg.vlti(hour_angles=[0], dates=60000 + 47 * np.arange(8)), seed=3)
    priors = {
        f"b.orbit.{x}": dist.Normal(OUTER_ORBIT.get(x), 0.1 * OUTER_ORBIT.get(x))
        for x in ("period", "dt_peri", "ecc", "inc", "omega", "Omega", "a_mas")
    }
    result = vg.fit(
        truth.set(["b.orbit.a_mas", "b.orbit.dt_peri"], [9.2, 53]), priors, data, starts=1
    )
    for path in priors:
        assert result.values[path] == pytest.approx(truth.get(path), abs=4 * result.errors[path])
    assert result.derived["b.orbit.t_peri"] == pytest.approx(60055, abs=1)


@pytest.mark.parametrize(
    ("build_component", "message"),
    [
        (lambda: Attached(RIM, OUTER_ORBIT.set("ecc", 1)), "ecc must be"),
        (lambda: Attached(RIM, OUTER_ORBIT.set("period", 0)), "period must be > 0"),
        (lambda: Attached(RIM, OUTER_ORBIT.set("a_mas", -1)), "a_mas must be >= 0"),
        (
            lambda: Attached(RIM, dataclasses.replace(OUTER_ORBIT, t_ref=2460000.5)),
            "must both be MJD",
        ),
        (lambda: Attached(OUTER_ORBIT, RIM), "must be a Component"),
        (lambda: Attached(RIM, OUTER_ORBIT, "barycentre"), "anchor must be"),
        (lambda: Attached(RIM, OUTER_ORBIT, [0.1, 0.2]), "anchor must be"),
        (lambda: Attached(RIM, OUTER_ORBIT, bind="pa"), "must be a dict"),
        (lambda: Attached(RIM, OUTER_ORBIT, bind={"tilt": "inc"}), "no angle tilt"),
        (lambda: Attached(RIM, OUTER_ORBIT, bind={"pa": "line"}), "it has line_pa"),
        (lambda: Attached(RIM, OUTER_ORBIT, offsets={"pa": 3}), "is not bound"),
        (
            lambda: Attached(RIM, OUTER_ORBIT, bind={"pa": "inc"}, offsets={"pa": [1, 2]}),
            "one number",
        ),
        (
            lambda: Attached(
                vg.ModulatedGaussianRim(3, 1, 0, 0), INNER_ORBIT, bind={"az_pas": "inc"}
            ),
            "give az_amps",
        ),
        (
            lambda: Attached(STAR.set("t_pole", 9000), OUTER_ORBIT, bind={"inc": "line_tilt"}),
            "change the spectrum",
        ),
    ],
)
def test_attached_raises_on_invalid_arguments(build_component, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.System(a=vg.PointSource(), b=build_component()).model(U, V, WAVEL, mjd=TIMES)


def test_tied_image_follows_attached_disc():
    field = vg.MultipoleField.from_disk(DISC, np.ones((4, 6)), (8, 8), geometry_from="disc")
    image, inclined_disc = vg.Image(field, 1.0), DISC.set("inc", 60)
    attached_system = Attached(vg.System(disc=inclined_disc, image=image), OUTER_ORBIT)
    expected = attached_system.at(60111).resolved().model(U, V, WAVEL)
    assert np.abs(attached_system.model(U, V, WAVEL, mjd=60111) - expected).max() < 1e-9
    with pytest.raises(vg.VirgilError, match="contains both"):
        vg.System(disc=inclined_disc, image=Attached(image, OUTER_ORBIT)).model(
            U, V, WAVEL, mjd=60111
        )


def test_time_dependent_scene_raises_on_missing_mjd():
    scene = ATTACHED_COMPONENTS["point"]
    for evaluate_scene in (lambda: scene.model(U, V, WAVEL), scene.render):
        with pytest.raises(vg.VirgilError, match="needs a time"):
            evaluate_scene()
    untimed_columns = {"value": [0.5], "error": [0.1], "wavel": [2e-6], "u": [10.0], "v": [20.0]}
    with pytest.raises(vg.VirgilError, match="without times"):
        vg.model_loglike(scene, vg.OIData.from_arrays(v2=untimed_columns))
