"""Fits and posteriors with expressions, constraints, derived quantities and simplex priors."""

import numpy as np
import pytest

import virgil as vg
from virgil import WAVELENGTH, Parameter, Reference, dist

TRUTH = vg.System(star=vg.UniformDisk(1.2), comp=vg.PointSource(0.1, -0.02, 12.0))
CARTESIAN_PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.Uniform(0, 1),
    "comp.dra": dist.Uniform(-20, 20),
    "comp.ddec": dist.Uniform(-20, 20),
}
SAMPLE_OPTIONS = {"engine": "nutpie", "draws": 300, "chains": 2, "progress": False}


@pytest.fixture(scope="module")
def data():
    return vg.simulate(TRUTH, "vlti", seed=3)


@pytest.fixture(scope="module")
def cartesian_fit(data):
    return vg.fit(TRUTH, CARTESIAN_PRIORS, data, noise="quoted", starts=1)


def test_polar_parameters_match_derived_polar_offset(data, cartesian_fit, tmp_path):
    separation, angle = Parameter("separation", 3.0, "mas"), np.deg2rad(Parameter("angle", 100.0))
    companion = vg.PointSource(0.5, separation * np.sin(angle), separation * np.cos(angle))
    priors = dict(list(CARTESIAN_PRIORS.items())[:2])
    priors |= {"separation": dist.Uniform(0, 25), "angle": dist.Angle()}
    derived = {"east": "comp.dra", "ratio": separation / Reference("star.diam")}
    best = vg.fit(TRUTH.set("comp", companion), priors, data, noise="quoted", derived=derived)
    for name, path in (("separation", "comp.separation"), ("angle", "comp.position_angle")):
        error = cartesian_fit.derived_errors[path]
        assert best.values[name] == pytest.approx(cartesian_fit.derived[path], abs=0.02 * error)
        assert best.errors[name] == pytest.approx(error, rel=0.02)
    assert best.derived_errors["east"] == pytest.approx(cartesian_fit.errors["comp.dra"], rel=0.02)
    assert best.derived["ratio"] == pytest.approx(
        best.values["separation"] / best.values["star.diam"]
    )
    loaded = vg.load(best.save(tmp_path / "run.nc"))
    assert loaded.model == best.model and repr(loaded) == repr(best)


def test_error_ellipse_reproduces_covariance(cartesian_fit):
    major, minor, pa = cartesian_fit.error_ellipses["comp"]
    sine, cosine = np.sin(np.deg2rad(pa)), np.cos(np.deg2rad(pa))
    axes = np.array([[major * sine, minor * cosine], [major * cosine, -minor * sine]])
    np.testing.assert_allclose(axes @ axes.T, cartesian_fit.covariance[2:, 2:], rtol=1e-9)
    assert "Error ellipse of comp" in repr(cartesian_fit)


def test_sample_keeps_position_angle_continuous_across_north():
    truth = TRUTH.set("comp.dra", 0.0)
    idata = vg.sample(
        truth, CARTESIAN_PRIORS, vg.simulate(truth, "vlti"), starts=1, **SAMPLE_OPTIONS
    )
    draws = idata.posterior
    assert draws["comp.dra"].min() < 0 < draws["comp.dra"].max()
    expected = np.rad2deg(np.arctan2(draws["comp.dra"], draws["comp.ddec"]))
    assert float(draws["comp.position_angle"].std()) == pytest.approx(float(expected.std()))


def test_measurement_of_expression_frees_its_own_parameter():
    distance = Parameter("distance", 50.0, "pc")
    radius = Reference("diam") * distance / 9.305
    data = [vg.simulate(vg.UniformDisk(2.0), "vlti"), vg.Measurement(radius, 4.0, 0.04)]
    priors = {"diam": dist.Uniform(0.1, 5), "distance": dist.Uniform(1, 100)}
    best = vg.fit(vg.UniformDisk(1.0), priors, data, noise="quoted")
    assert best.values["distance"] == pytest.approx(4 * 9.305 / best.values["diam"], rel=1e-5)
    relative_error = np.hypot(0.01, best.errors["diam"] / best.values["diam"])
    assert best.errors["distance"] / best.values["distance"] == pytest.approx(
        relative_error, rel=0.01
    )


def test_measurement_of_built_in_derived_quantity_has_gradient():
    from tests.support.gradients import compute_gradient_error

    star = vg.GravityDarkenedStar(2.0, 0.6, 60, 10)
    priors = {"omega": dist.Uniform(0, 0.9), "diam_eq": dist.Uniform(1, 3)}
    name, value = next(
        iter(vg.fit(star, priors, vg.Measurement("omega", 0.6, 1), starts=1).derived.items())
    )
    posterior = vg.Posterior(star, priors, vg.Measurement(name, 1.1 * value, 0.1 * value))
    assert np.any(
        posterior.value_and_grad(posterior.start)[1]
        != vg.Posterior(star, priors).value_and_grad(posterior.start)[1]
    )
    assert compute_gradient_error(posterior, posterior.start) < 1e-6


@pytest.mark.parametrize("noise", ["quoted", "auto"])
def test_fit_finds_optimum_on_constraint(data, noise):
    constraint = vg.Constraint(Reference("star.diam") < 10 * Reference("comp.flux"))
    start = TRUTH.set(["star.diam", "comp.flux", "comp.dra"], [0.5, 0.6, 0.4])
    priors = {path: CARTESIAN_PRIORS[path] for path in ("star.diam", "comp.flux")}
    priors["comp.dra"] = dist.Uniform(-0.5, 0.5)
    best = vg.fit(start, priors, [data, constraint], noise=noise)
    tied_priors = dict(list(priors.items())[1:])
    tied_scene = TRUTH.set("star.diam", 10 * Reference("comp.flux"))
    expected = vg.fit(tied_scene, tied_priors, data, noise=noise, starts=1)
    assert best.converged and len(best.modes) == 1 and "limit" not in " ".join(best.notes)
    assert "on the boundary of the constraint star.diam < 10 * comp.flux" in " ".join(best.notes)
    assert best.values["star.diam"] <= 10 * best.values["comp.flux"]
    for path, value in expected.values.items():
        assert best.values[path] == pytest.approx(value, abs=0.1 * expected.errors[path])


def test_constraint_truncates_posterior_and_keeps_evidence_normalized(tmp_path):
    scene, prior = vg.PointSource(dra=0.5, ddec=0.2), dist.Uniform(-10, 10)
    data = [vg.Measurement("dra", 0, 1), vg.Measurement("ddec", 0, 1), vg.Constraint("dra > ddec")]
    idata = vg.sample(scene, {"dra": prior, "ddec": prior}, data, **SAMPLE_OPTIONS)
    difference = idata.posterior["dra"] - idata.posterior["ddec"]
    assert difference.min() > 0
    assert float(difference.mean()) == pytest.approx(2 / np.sqrt(np.pi), abs=0.25)
    assert vg.log_evidence(idata) == pytest.approx(-np.log(400), abs=0.1)
    assert (
        vg.best_fit_of(vg.load(vg.save(idata, tmp_path / "run.nc"))).posterior.constraints
        == data[2:]
    )
    with pytest.raises(vg.VirgilError, match="constraint dra > ddec is violated"):
        vg.fit(scene.set("dra", 0.0), {"dra": prior}, data)


def build_fraction_scene(values):
    star, disk, halo = Parameter("fractions", values)
    return vg.System(
        star=vg.PointSource(star), disk=vg.GaussianDisk(1.5, disk), halo=vg.Resolved(halo)
    )


def test_simplex_prior_is_uniform():
    posterior = vg.Posterior(build_fraction_scene([0.2, 0.3, 0.5]), {"fractions": dist.Simplex()})
    assert posterior.model(posterior.start).get("fractions") == pytest.approx([0.2, 0.3, 0.5])
    vectors = posterior.transform_unit_cube(np.random.default_rng(0).random((4000, 2)))
    fractions = np.array(list(posterior.derived(vectors).values()))
    np.testing.assert_allclose(fractions.sum(axis=0), 1)
    np.testing.assert_allclose((fractions > 0.5).mean(axis=1), 0.25, atol=0.025)


def test_simplex_prior_combines_with_per_set_and_ties():
    truths = [[0.6, 0.3, 0.1], [0.2, 0.5, 0.3]]
    data = [vg.simulate(build_fraction_scene(x), "vlti", seed=k) for k, x in enumerate(truths)]
    scene = build_fraction_scene([0.4, 0.3, 0.3]).set(
        "disk.sigma", Parameter("sigma", 3.0) * WAVELENGTH**0
    )
    priors = {"fractions": vg.PerSet(dist.Simplex()), "size": dist.Uniform(0.1, 5)}
    best = vg.fit(scene, priors, data, ties={"size": ["sigma"]})
    for k, truth in enumerate(truths):
        for j, value in enumerate(truth):
            label = f"fractions[{k}][{j}]"
            assert abs(best.derived[label] - value) < 4 * best.derived_errors[label]
            assert best.model[k].get("fractions")[j] == pytest.approx(best.derived[label])


def test_expressions_combine_with_bind_and_geometry_from():
    orbit = vg.KeplerOrbit(20, 1, 0.2, 40, 10, 20, 5, 60000)
    law, inc = WAVELENGTH / 2e-6, Parameter("tilt", 50.0)

    def build_scene(size, inc):
        disk = vg.MultipoleDisk(vg.GaussianRing(3 * size, 1), inc=inc, pa=30)
        latent = np.random.default_rng(0).normal(size=(4, 6))
        field = vg.MultipoleField(latent, (12, 12), 5.0, geometry_from="disk")
        tail = vg.Attached(vg.EllipticalGaussian(2 * size, 0.5, 0), orbit, bind={"pa": "line_pa"})
        return vg.System(disk=disk, halo=vg.Image(field, 1.0), tail=tail)

    wavel, mjd = np.array([1.8e-6, 2.2e-6]), np.array([60001, 60007])
    actual = build_scene(law, inc).model(40, 25, wavel, mjd=mjd)
    expected = [
        build_scene(x / 2e-6, 50).model(40, 25, x, mjd=t) for x, t in zip(wavel, mjd, strict=True)
    ]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_find_companion_accepts_scene_with_references(data):
    star = vg.PowerLawLimbDarkenedDisk(Parameter("size", 1.0), 0 * Reference("flux"))
    constraint = vg.Constraint("diam < 2")
    search = vg.find_companion(
        [data, constraint], 15, scene=star, priors={"size": dist.Uniform(0.1, 3)}, nulls=50
    )
    assert search.fit.values["size"] == pytest.approx(1.2, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"diam": dist.Uniform(0, 9)}}, r"'diam' holds the expression 2 \* size"),
        ({"ties": {"size": "diam"}}, "'diam' holds the expression"),
        ({"derived": {"size": "diam"}}, "'size' is in use"),
        ({"derived": {"x": "dima"}}, "no parameter 'dima'"),
        ({"derived": {"x": WAVELENGTH}}, "cannot depend on WAVELENGTH"),
        ({"derived": {"x": lambda p: p}}, "julia_shape"),
        ({"priors": {"size": dist.Simplex()}}, "needs a vector"),
    ],
)
def test_posterior_raises_on_invalid_expression_arguments(options, message):
    arguments = {"priors": {"size": dist.Uniform(0, 9)}} | options
    with pytest.raises(vg.VirgilError, match=message):
        vg.Posterior(vg.UniformDisk(2 * Parameter("size", 1.0)), **arguments)


def test_radial_profile_shows_chromatic_disk_at_one_wavelength():
    disk = vg.MultipoleDisk(vg.GaussianRing(Parameter("size", 3.0) * WAVELENGTH / 2e-6, 0.3))
    best = vg.fit(disk, {"size": dist.Uniform(1, 5)}, vg.simulate(disk, "vlti"), starts=1)
    for wavel, expected in ((None, 3 * 1.65 / 2), (4e-6, 6)):
        radii, brightness = vg.plots.radial_profile(best, wavel=wavel).lines[0].get_data()
        assert radii[brightness.argmax()] == pytest.approx(expected, rel=0.02)
