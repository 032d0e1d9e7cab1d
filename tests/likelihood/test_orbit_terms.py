"""Radial velocities and positions as likelihood terms."""

import pickle

import numpy as np
import pytest
from astropy import units as u
from scipy import stats
from scipy.integrate import quad

import virgil as vg
from tests.support.gradients import compute_gradient_error
from virgil import Astrometry, RadialVelocities, dist, plots

pytestmark = pytest.mark.filterwarnings("ignore:The errors are absent or too small")

ORBIT = vg.KeplerOrbit(42, 5, 0.6, 70, 110, 77, 3.7, 59500, k_primary=50, k_secondary=58, gamma=15)
PRIORS = {path: dist.Uniform(0.7 * x, 1.3 * x) for path, x in ORBIT.parameters().items() if x}
MJD = 59500 + np.sort(np.random.default_rng(0).uniform(0, 200, 24))
VELOCITIES = dict(zip(("primary", "secondary"), ORBIT.radial_velocities(MJD), strict=True))
COVARIANCE = 1e-4 * np.array([[4.0, 1.5], [1.5, 1.0]])
LOCAL = {"starts": 1, "progress": False}


def simulate_velocities(star, scatter, error, offset=0, seed=1, **options):
    values = np.random.default_rng([seed, len(star)]).normal(VELOCITIES[star] + offset, scatter)
    return RadialVelocities(MJD, values, error, star, **options)


def simulate_positions(covariance=COVARIANCE, **options):
    noise = np.random.default_rng(2).multivariate_normal([0, 0], COVARIANCE, MJD.size)
    return Astrometry(MJD, *(ORBIT.relative(MJD)[:2] + noise.T), covariance, **options)


def simulate_all(error=0.5, covariance=COVARIANCE):
    velocities = [simulate_velocities(star, 0.5, error) for star in VELOCITIES]
    return [simulate_positions(covariance), *velocities]


@pytest.fixture(scope="module")
def instrument_fit():
    """A fit to two spectrographs, of which the second has an offset and underestimated errors."""
    names = np.resize(["A", "$B"], MJD.size)
    options = np.where(names == "A", 0.3, 2), 0.3, 4 * (names != "A")
    velocities = [simulate_velocities(star, *options, instrument=names) for star in VELOCITIES]
    with pytest.warns(vg.VirgilWarning, match=r"km/s for RadialVelocities\[\$B primary\]"):
        return vg.fit(ORBIT, PRIORS, [simulate_positions(), *velocities], **LOCAL)


def test_log_likelihood_is_gaussian():
    positions, velocities = simulate_positions(jitter=0.01), simulate_velocities("primary", 1, 0.7)
    residuals = np.transpose([positions.dra, positions.ddec]) - np.transpose(
        ORBIT.relative(MJD)[:2]
    )
    expected = stats.multivariate_normal(cov=COVARIANCE + 1e-4 * np.eye(2)).logpdf(residuals).sum()
    expected += stats.norm(VELOCITIES["primary"], 0.7).logpdf(velocities.value).sum()
    assert vg.model_loglike(ORBIT, [positions, velocities]) == pytest.approx(expected)


def test_offset_is_marginalised():
    first, second = (simulate_velocities("primary", 1, 1, offset, offset) for offset in (0, 3))

    def compute_likelihood(offset):
        return stats.norm(VELOCITIES["primary"] + offset, 1).pdf(second.value).prod() / 200

    expected = vg.model_loglike(ORBIT, first) + np.log(quad(compute_likelihood, 0, 6, epsabs=0)[0])
    assert vg.model_loglike(ORBIT, [first, second]) == pytest.approx(expected)
    fixed = simulate_velocities("primary", 1, 1, offset=3)
    assert vg.predict(ORBIT, RadialVelocities(MJD, fixed.value, 1, offset=3))[
        "rv"
    ] == pytest.approx(VELOCITIES["primary"] + 3)


def test_gradient_matches_finite_differences():
    orbit = ORBIT.set(["k_secondary", "parallax"], [None, 10.5])
    priors = {path: dist.Normal(x, 0.01) for path, x in orbit.parameters().items()}
    data = [*simulate_all(), simulate_velocities("secondary", 1, 1, 3, instrument="B")]
    posterior = vg.Posterior(orbit, priors, data)
    assert compute_gradient_error(posterior, posterior.start, step=1e-4) < 1e-6


@pytest.mark.parametrize(("error", "covariance"), [(0.05, COVARIANCE / 100), (None, None)])
def test_small_or_absent_errors_give_the_errors_of_correct_ones(error, covariance):
    expected = vg.fit(ORBIT, PRIORS, simulate_all(), noise="quoted", **LOCAL)
    actual = vg.fit(ORBIT, PRIORS, simulate_all(error, covariance), **LOCAL)
    for name in ("mass_primary", "mass_secondary", "parallax"):
        assert 0.75 < actual.derived_errors[name] / expected.derived_errors[name] < 1.4
        assert abs(actual.derived[name] - expected.derived[name]) < expected.derived_errors[name]


def test_quoted_and_fixed_errors_are_kept():
    with pytest.warns(vg.VirgilWarning, match="conflicts"):
        expected = vg.fit(ORBIT, PRIORS, simulate_all(0.05), noise="quoted", **LOCAL)
    data = [simulate_velocities(star, 0.5, 0.05, jitter=0) for star in VELOCITIES]
    with pytest.warns(vg.VirgilWarning, match="conflicts"):
        actual = vg.fit(ORBIT, PRIORS, [simulate_positions(jitter=0), *data], **LOCAL)
    assert actual.errors == pytest.approx(expected.errors, rel=1e-3)


def test_instruments_have_their_own_offsets_and_jitters(instrument_fit):
    table = vg.tabulate_instruments(instrument_fit)
    first, second = table[table["instrument"] == "A"], table[table["instrument"] == "$B"]
    assert not first["offset"].any() and (first["jitter"] < 0.4).all()
    assert (abs(second["offset"] - 4) < 3 * second["offset_error"]).all()
    assert np.array(second["jitter"]) == pytest.approx([2, 2], rel=0.5)
    assert abs(instrument_fit.values["gamma"] - 15) < 3 * instrument_fit.errors["gamma"] < 0.4
    assert instrument_fit.dof == pytest.approx(4 * MJD.size - len(PRIORS) - 2, abs=0.05)


def test_velocities_beside_interferometry_have_a_jitter():
    scene = vg.System(star=vg.PointSource(), comp=vg.Attached(vg.PointSource(0.4), ORBIT))
    data = vg.simulate(scene, vg.vlti(hour_angles=[0], dates=MJD[::4]))
    priors = {f"comp.orbit.{path}": prior for path, prior in PRIORS.items()}
    best = vg.fit(scene, priors, [data, *simulate_all(None)[1:]], **LOCAL)
    assert np.array(vg.tabulate_instruments(best)["jitter"]) == pytest.approx([0.5, 0.5], rel=0.4)
    assert best.derived["comp.orbit.mass_primary"] == pytest.approx(1.81, abs=0.04)
    assert "Orbital phase" in [ax.get_xlabel() for ax in plots.summary(best).axes]


@pytest.mark.parametrize("free_name", ["parallax", "k_secondary"])
def test_measured_parallax_gives_both_masses_of_a_single_lined_pair(free_name):
    data = simulate_all()
    expected = vg.fit(ORBIT, PRIORS, data, **LOCAL).derived
    orbit, priors = ORBIT.set("k_secondary", 50), PRIORS
    if free_name == "parallax":
        orbit = ORBIT.set(["k_secondary", "parallax"], [None, 10])
        priors = {"parallax": dist.Uniform(5, 20), **PRIORS}
        del priors["k_secondary"]
    parallax = vg.Measurement("parallax", expected["parallax"], 0.05)
    best = vg.fit(orbit, priors, [*data[:2], parallax], **LOCAL)
    for name in ("mass_primary", "mass_secondary"):
        assert abs(best.derived[name] - expected[name]) < best.derived_errors[name] < 0.06


def test_elements_may_be_expressions():
    ratio = vg.Parameter("ratio", 58 / 50)
    orbit = ORBIT.set(["k_secondary", "gamma"], [vg.Reference("k_primary") * ratio, 15])
    priors = {"k_primary": PRIORS["k_primary"], "ratio": dist.Uniform(0.5, 2)}
    best = vg.fit(orbit, priors, simulate_all(), **LOCAL)
    assert best.values["ratio"] == pytest.approx(58 / 50, abs=0.02)
    assert vg.predict_positions(best, MJD[0])["rv_secondary"][0] == pytest.approx(
        VELOCITIES["secondary"][0], abs=1
    )
    assert len(plots.summary(best).axes) == 4
    drifting = vg.Attached(vg.PointSource(), ORBIT.set("gamma", 15 + 0.1 * (vg.MJD - 59500)))
    actual = vg.predict(drifting, simulate_all()[1])["rv"]
    assert actual == pytest.approx(VELOCITIES["primary"] + 0.1 * (MJD - 59500))


def test_results_are_saved_resampled_and_compared(instrument_fit, tmp_path):
    loaded = vg.load(instrument_fit.save(tmp_path / "fit.nc"))
    for result in (loaded, pickle.loads(pickle.dumps(instrument_fit))):
        actual = result.posterior.compute_log_likelihoods(result.vector)
        assert actual == instrument_fit.posterior.compute_log_likelihoods(result.vector)
    errors = vg.bootstrap(instrument_fit, 30, progress=False).errors
    assert errors == pytest.approx(instrument_fit.errors, rel=0.5)
    replicas = vg.posterior_predictive(instrument_fit, 300)["posterior_predictive"]
    offsets = np.stack([replicas[name].values[0] for name in ("dra", "ddec")])
    deviations = (offsets - offsets.mean(axis=1, keepdims=True)).reshape(2, -1)
    expected = instrument_fit.posterior.terms[0].total_covariance[0]
    assert np.cov(deviations) == pytest.approx(expected, rel=0.1)
    priors = {path: prior for path, prior in PRIORS.items() if path != "ecc"}
    wrong = vg.fit(ORBIT.set("ecc", 0.4), priors, instrument_fit.posterior.data, **LOCAL)
    assert vg.compare_models({"wrong": wrong, "free": instrument_fit})["difference"][1] < -30


def test_posterior_predictions_match_those_of_the_fit(instrument_fit):
    options = {"draws": 200, "tune": 150, "chains": 1, "engine": "nutpie", "log_likelihood": True}
    with pytest.warns(vg.VirgilWarning):
        result = vg.sample(ORBIT, PRIORS, instrument_fit.posterior.data, **options, **LOCAL)
    assert result["log_likelihood"]["data"].shape[-1] == 3 * MJD.size
    expected, actual = (vg.predict_positions(x, [59600, 60400]) for x in (instrument_fit, result))
    for name in ("dra", "ddec", "separation", "pa", "rv_primary", "rv_secondary"):
        errors = np.array(expected[f"{name}_error"])
        assert (abs(actual[name] - expected[name]) < 0.4 * errors).all()
        assert np.array(actual[f"{name}_error"]) == pytest.approx(errors, rel=0.3)
    assert np.hypot(expected["major"], expected["minor"]).value == pytest.approx(
        np.hypot(expected["dra_error"], expected["ddec_error"]).value
    )
    assert len(plots.orbit(result, draws=7).lines) == len(plots.orbit(instrument_fit).lines) + 7


def test_plots_show_the_data_without_offsets(instrument_fit):
    ax = plots.velocities(instrument_fit, x="time")
    ax.figure.draw_without_rendering()
    mjd, values = ax.containers[1].lines[0].get_data()  # the primary with the second instrument
    assert np.mean(values - ORBIT.radial_velocities(np.array(mjd, float))[0]) == pytest.approx(
        0, abs=0.3
    )
    ax = plots.orbit(ORBIT, simulate_positions())
    assert ax.xaxis_inverted()
    assert ax.collections[-1].get_offsets()[:, 0].tolist() == simulate_positions().dra.tolist()
    with pytest.raises(vg.VirgilError, match="must have k_primary or k_secondary"):
        plots.velocities(vg.KeplerOrbit(42, 5, 0.6, 70, 110, 77, 3.7))


def test_error_forms_agree():
    expected = Astrometry.from_errors([60000], [0], [2], 0.3, 0.1).covariance
    assert expected == pytest.approx(np.diag([0.09, 0.01])[None])
    polar = Astrometry.from_polar([60000], [0.002] * u.arcsec, [0], 0.1, 0.15 * u.rad)
    assert [*polar.dra, *polar.ddec] == pytest.approx([0, 2])
    assert polar.covariance == pytest.approx(expected)
    tilted = Astrometry.from_ellipse([60000], [0], [2], 0.3, 0.1, 45).covariance
    assert tilted == pytest.approx(np.array([[[0.05, 0.04], [0.04, 0.05]]]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RadialVelocities(MJD, [1, 2], 1), r"value has shape \(2,\), for 24 dates"),
        (lambda: RadialVelocities([60000], [np.nan], 1), "value must be finite"),
        (lambda: RadialVelocities([60000], [1], -1), "error must be >= 0"),
        (lambda: RadialVelocities([60000], [1] * u.mas, 1), "convertible to km/s"),
        (lambda: RadialVelocities([60000], [1], 1, "c"), "got 'c'"),
        (lambda: RadialVelocities([], [], 1), "non-empty"),
        (lambda: RadialVelocities([60000], [1], jitter=0), "jitter must be > 0"),
        (lambda: RadialVelocities([60000], [1], 1, jitter={"X": 1}), "got 'X'"),
        (lambda: Astrometry([60000], [1], [1], [0.1]), "from_errors"),
        (lambda: Astrometry([60000], [1], [1], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: vg.predict(vg.PointSource(), simulate_positions()), "must contain a KeplerOrbit"),
        (lambda: vg.predict(ORBIT, simulate_positions(orbit="b")), "orbit must be one of"),
        (lambda: vg.predict(ORBIT.set("k_primary", None), simulate_all()), "value for k_primary"),
        (lambda: vg.fit(ORBIT, PRIORS, simulate_all(None), noise="quoted"), "rows with no error"),
        (lambda: vg.fit(ORBIT, PRIORS, RadialVelocities(MJD[:2], [0, 9]), **LOCAL), "too few rows"),
    ],
)
def test_invalid_input_raises(build, message):
    with pytest.raises(vg.VirgilError, match=message):
        build()
