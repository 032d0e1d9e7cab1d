"""The companion search and contrast limits."""

import dataclasses
import functools
import multiprocessing
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import virgil as vg
from virgil import dist
from virgil.inference.tasks import run_tasks
from virgil.search import scan as scan_module
from virgil.search.grid import Grid
from virgil.search.map_estimate import fit_locally
from virgil.search.peaks import find_local_maxima
from virgil.search.scan import CompanionScan
from virgil.search.significance import Calibration, convert_to_sigma

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

STAR = vg.UniformDisk(0.8)
CALIBRATION_NOISE = vg.Noise(v2_scale=1.5, cp_scale=1.5, v2_gain=0.03, cp_offset=1.5)
run_serially = functools.partial(run_tasks, executor=None, progress=False)


@pytest.fixture(scope="module")
def layout():
    return vg.vlti(hour_angles=[-2, 0, 2])


def build_binary(flux, dra=4.0, ddec=-6.0, star=STAR):
    return vg.System(star=star, comp=vg.PointSource(flux, dra, ddec))


@pytest.fixture(scope="module")
def faint_binary_data(layout):
    return vg.simulate(build_binary(0.02), layout, seed=1)


@pytest.fixture(scope="module")
def faint_binary_search(faint_binary_data):
    return vg.find_companion(faint_binary_data, 10)


def build_scan(scene, data, priors=None, noise="quoted", max_sep=8.0):
    posterior = vg.Posterior(scene, priors or {}, data, noise=noise)
    grid = Grid.for_data(posterior.data_sets, None, max_sep, None)
    return CompanionScan(fit_locally(posterior, posterior.start_values), grid)


def compute_chi2(scene, data, noise="quoted"):
    return np.sum(vg.whitened_residuals(scene, data, noise=noise) ** 2)


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ({}, "quoted"),
        ({}, vg.Noise(cp_offset=1.0, v2_relative_floor=0.02, wavel_scale=1.02)),
        ({}, vg.Noise(student_nu=4)),
        ({"bandwidth": "integrate"}, "quoted"),
        ({"observables": ("v2", "t3amp", "visphi")}, "quoted"),
    ],
    ids=["default", "shared errors", "student", "integrated", "differential"],
)
def test_compute_chi2_map_matches_likelihood(options, noise):
    components = {"star": STAR, "disc": vg.GaussianDisk(1.0, vg.PowerLaw(0.3, 2.0))}

    def build_scene(*companion):
        companion_components = {"comp": vg.PointSource(*companion)} if companion else {}
        return vg.System(components | companion_components, dra=0.3)

    data = vg.simulate(build_scene(0.03, 4, -3), vg.vlti(hour_angles=[0, 2], **options), seed=2)
    scan = build_scan(build_scene(), data, noise=noise, max_sep=6.0)
    values, flux, null_chi2 = scan.compute_chi2_map(run_serially)
    assert null_chi2 == pytest.approx(compute_chi2(build_scene(), data, noise), rel=1e-10)
    for i, j in find_local_maxima(-values)[:3]:
        position = scan.grid.axis[j], scan.grid.axis[i]
        expected = [
            compute_chi2(build_scene(flux[i, j] * k, *position), data, noise) for k in (0.9, 1, 1.1)
        ]
        assert null_chi2 - values[i, j] == pytest.approx(null_chi2 - expected[1], rel=0.02)
        assert np.argmin(expected) == 1


def test_compute_chi2_map_refits_scene(faint_binary_data):
    priors = {"star.diam": dist.Normal(0.8, 0.05)}
    scan = build_scan(vg.System(star=STAR), faint_binary_data, priors)
    values, flux, _ = scan.compute_chi2_map(run_serially)
    i, j = find_local_maxima(-values)[0]
    scene = build_binary(flux[i, j], scan.grid.axis[j], scan.grid.axis[i])
    best = vg.fit(scene, priors, faint_binary_data, noise="quoted")
    prior_chi2 = ((best.values["star.diam"] - 0.8) / 0.05) ** 2
    assert values[i, j] == pytest.approx(best.chi2 + prior_chi2, abs=2)


def test_find_companion_detects_faint_companion(faint_binary_search):
    assert (faint_binary_search.dra, faint_binary_search.ddec) == pytest.approx((4, -6), abs=0.1)
    assert faint_binary_search.flux == pytest.approx(0.02, rel=0.15)
    assert faint_binary_search.fit.values["star.diam"] == pytest.approx(0.8, abs=0.05)
    assert (
        faint_binary_search.detected
        and faint_binary_search.significance > 10
        and not faint_binary_search.warnings()
    )
    assert faint_binary_search.peaks[0].delta_chi2 > faint_binary_search.peaks[1].delta_chi2 + 20
    i, j = find_local_maxima(faint_binary_search.delta_chi2_map)[0]
    assert (faint_binary_search.grid.axis[j], faint_binary_search.grid.axis[i]) == pytest.approx(
        (4, -6), abs=faint_binary_search.grid.step
    )
    assert "A companion at" in repr(faint_binary_search)


@pytest.mark.parametrize(("flux", "diam"), [(0.3, 1.5), (0.9, 0.1), (0.9, 2.2)])
def test_find_companion_detects_bright_companion(layout, flux, diam):
    data = vg.simulate(build_binary(flux, star=vg.UniformDisk(diam)), layout, seed=3)
    search = vg.find_companion(data, 10, nulls=50)
    assert (search.dra, search.ddec, search.flux) == pytest.approx((4, -6, flux), abs=0.03)


def test_find_companion_fits_diameter_of_resolved_companion(layout):
    scene = vg.System(star=vg.UniformDisk(1.5), comp=vg.UniformDisk(1.2, 0.4, 4, -6))
    search = vg.find_companion(vg.simulate(scene, layout, seed=3), 10, nulls=50)
    assert (search.fit.values["comp.diam"], search.flux) == pytest.approx((1.2, 0.4), rel=0.05)


def test_significance_increases_with_flux(layout):
    data = [vg.simulate(build_binary(flux), layout, seed=1) for flux in (0.01, 0.05, 0.25)]
    low, middle, high = (
        vg.find_companion(data_set, 10, noise="quoted").significance for data_set in data
    )
    assert low < middle < high < np.inf and high > 100


def test_false_alarm_probability_is_calibrated(layout):
    probabilities = [
        vg.find_companion(
            vg.simulate(STAR, layout, k), 6, noise="quoted", nulls=100, peaks=2, seed=k + 100
        ).false_alarm_probability
        for k in range(40)
    ]
    assert np.mean(probabilities) == pytest.approx(0.5, abs=0.14)  # three standard errors


def test_find_companion_ignores_underestimated_errors(layout):
    data = vg.simulate(STAR, layout, seed=4, noise=CALIBRATION_NOISE)
    assert vg.find_companion(data, 10, noise="quoted").significance > 5
    with pytest.warns(vg.VirgilWarning, match="they were scaled.*residuals are correlated"):
        search = vg.find_companion(data, 10)
    assert not search.detected and "No detection" in repr(search)
    assert not vg.find_companion(data, 10, noise=CALIBRATION_NOISE).detected
    free_noise = dataclasses.replace(CALIBRATION_NOISE, cp_offset=dist.LogUniform(0.1, 10))
    search = vg.find_companion(data, 10, noise=free_noise)
    assert not search.detected and 0.5 < search.fit.values["noise.cp_offset"] < 3


def test_find_companion_limits_false_alarms_for_one_miscalibrated_frame():
    layout, noise = vg.vlti(hour_angles=[0]), vg.Noise(v2_gain=0.03, cp_offset=1.0)
    data_sets = [vg.simulate(STAR, layout, seed, noise) for seed in range(500, 512)]
    probabilities = [vg.find_companion(data, 15).false_alarm_probability for data in data_sets]
    assert np.sum(np.less(probabilities, 0.05)) <= 2
    assert vg.find_companion(vg.simulate(build_binary(0.03), layout, 1), 15).detected


def test_find_companion_rejects_single_frames_of_alpha_cen_a(shared_data):
    paths = sorted(shared_data.glob("alpha_cen_a_nights/PIONI*.fits"))
    assert [vg.find_companion(vg.OIData(path)).detected for path in paths] == [False] * 3


def test_find_companion_fits_background_despite_large_disk_minimum(shared_data):
    targets = vg.OIData.split_targets(shared_data / "zoo/pionier_18_targets.fits")
    values = vg.find_companion(targets["HD142527"]).fit.values
    assert values["background.flux"] > 0.2 and values["star.diam"] < 2
    assert not vg.find_companion(targets["HD98922"]).detected


def test_find_companion_rejects_resolved_flux(layout):
    data = vg.simulate(vg.System(star=STAR, halo=vg.Resolved(0.05)), layout, seed=5)
    search = vg.find_companion(data, 10)
    assert not search.detected


def test_find_companion_rejects_limb_darkening(layout):
    star = vg.PowerLawLimbDarkenedDisk(6.0, 0.3)
    search = vg.find_companion(vg.simulate(star, layout.with_errors(v2=0.001), seed=5), 10)
    assert not search.detected and search.fit.values["star.alpha"] == pytest.approx(0.3, abs=0.1)


def test_find_companion_rejects_phase_at_visibility_null(shared_data):
    assert not vg.find_companion(vg.OIData(shared_data / "alpha_cen_a"), 15).detected


def test_find_companion_reports_default_fit_values(shared_data):
    search = vg.find_companion(vg.OIData(shared_data / "94_aqr"))
    assert (search.dra, search.ddec) == pytest.approx((19.047, -152.367), abs=0.12)


@pytest.mark.parametrize("name", ["arcturus", "achernar"])
def test_find_companion_rejects_single_resolved_star(shared_data, name):
    assert not vg.find_companion(vg.OIData(shared_data / name)).detected


def test_find_companion_rarely_warns_on_pure_noise():
    layout = vg.vlti(observables=["v2"])
    data_sets = [vg.simulate(vg.UniformDisk(1.0), layout, seed=seed) for seed in range(40)]
    assert sum(bool(vg.find_companion(data, 20).warnings()) for data in data_sets) <= 5


@pytest.mark.parametrize("noise", ["auto", vg.Noise(v2_frame_gain=0.01)], ids=["auto", "gain"])
def test_find_companion_matches_default_fit(layout, noise):
    data = vg.simulate(build_binary(0.1), layout, seed=4, noise=CALIBRATION_NOISE)
    search = vg.find_companion(data, 10, noise=noise, nulls=50)
    expected = vg.fit(build_binary(0.1), search.fit.posterior.priors, data, noise=noise, starts=1)
    assert search.detected and search.fit.is_inflated and search.fit.error_scales
    assert search.fit.values == pytest.approx(expected.values, rel=1e-3)
    assert search.fit.errors == pytest.approx(expected.errors, rel=0.02)


def test_find_companion_confines_peaks_to_field(faint_binary_data):
    with pytest.warns(vg.VirgilWarning, match="edge of the field"):
        search = vg.find_companion(faint_binary_data, 7, nulls=50)  # the companion is at 7.2 mas
    assert all(search.grid.min_sep <= peak.separation <= 7 for peak in search.peaks)
    assert (search.dra, search.ddec) == pytest.approx((4, -6), abs=0.3)


@pytest.mark.parametrize("dra", [4.0, 2.0])
def test_find_companion_warns_on_motion_between_nights(layout, faint_binary_data, dra):
    later_layout = vg.vlti(hour_angles=[-2, 0, 2], dates=[60003])
    data = [faint_binary_data, vg.simulate(build_binary(0.02, dra), later_layout, seed=2)]
    notes = vg.find_companion(data, 10, nulls=50).warnings()
    assert any("moving companion" in note for note in notes) == (dra != 4.0)


def test_find_companion_detects_second_companion(layout):
    triple_scene = vg.System(**build_binary(0.1).components, third=vg.PointSource(0.02, -5, 2))
    data = vg.simulate(triple_scene, layout, seed=6)
    second_search = vg.find_companion(data, 10, scene=vg.find_companion(data, 10))
    assert second_search.name == "comp2" and second_search.detected
    assert (second_search.dra, second_search.ddec) == pytest.approx((-5, 2), abs=0.15)
    assert second_search.fit.values["comp.flux"] == pytest.approx(0.1, rel=0.05)


def test_find_companion_accepts_fit_of_several_data_sets(layout):
    star = vg.EllipticalGaussian(1.0, 0.5, 30.0)
    data = [vg.simulate(build_binary(0.02, star=star), layout, seed=k) for k in (1, 2)]
    priors = {"fwhm": vg.PerSet(dist.Uniform(0.1, 3)), "pa": dist.Angle()}
    search = vg.find_companion(data, 10, scene=vg.fit(star, priors, data))
    assert (search.dra, search.ddec) == pytest.approx((4, -6), abs=0.1)
    assert search.fit.values["star.fwhm"] == pytest.approx([1, 1], abs=0.05)


def test_compute_chi2_map_treats_measurement_as_gaussian_prior(faint_binary_data):
    scene, flat_prior = vg.System(star=STAR), {"star.diam": dist.Uniform(0, 100)}
    data = [faint_binary_data, vg.Measurement("star.diam", 0.7, 0.01)]
    scans = (
        build_scan(scene, data, flat_prior),
        build_scan(scene, faint_binary_data, {"star.diam": dist.Normal(0.7, 0.01)}),
        build_scan(scene, faint_binary_data, flat_prior),
    )
    actual, expected, unconstrained = (scan.compute_chi2_map(run_serially)[0] for scan in scans)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
    assert np.nanmin(actual) > np.nanmin(unconstrained) + 10


@pytest.mark.parametrize(
    ("path", "options"),
    [("star.diam", {}), ("diam", {"scene": STAR, "priors": {"diam": dist.Uniform(0, 3)}})],
    ids=["default star", "scene"],
)
def test_find_companion_uses_measurement(faint_binary_data, faint_binary_search, path, options):
    later_data = vg.simulate(build_binary(0.02), vg.vlti(hour_angles=[0], dates=[60003]), seed=2)
    data = [vg.Measurement(path, 0.79, 1e-4), faint_binary_data, later_data]
    search = vg.find_companion(data, 10, nulls=50, **options)
    assert search.detected and (search.dra, search.ddec) == pytest.approx((4, -6), abs=0.1)
    assert search.fit.values["star.diam"] == pytest.approx(0.79, abs=2e-4)
    assert search.fit.errors["star.diam"] < 0.1 * faint_binary_search.fit.errors["star.diam"]


def test_find_companion_uses_measurement_with_only_closure_phases(faint_binary_data):
    data = [faint_binary_data.select(observables="cp"), vg.Measurement("star.diam", 0.8, 0.01)]
    search = vg.find_companion(data, 10, nulls=50)
    assert search.fit.values["star.diam"] == pytest.approx(0.8, abs=0.01)


def test_contrast_limits_deepen_near_star_with_measurement(layout):
    data = vg.simulate(STAR, layout.select(observables="v2"), seed=1)
    options = {"scene": STAR, "priors": {"diam": dist.Uniform(0, 3)}, "injections": 20, "nulls": 50}
    baseline_limits, limits = (
        vg.contrast_limits([data, *terms], 4, noise="quoted", **options)
        for terms in ([], [vg.Measurement("diam", 0.8, 1e-4)])
    )
    assert limits.model.star.diam == pytest.approx(0.8, abs=1e-4)
    assert limits.at(1.5) > baseline_limits.at(1.5) + 0.3


def test_find_companion_raises_on_measurement_without_oidata():
    with pytest.raises(vg.VirgilError, match="data must be one OIData"):
        vg.find_companion([vg.Measurement("star.diam", 0.8, 0.01)])


def test_find_companion_accepts_only_closure_phases(faint_binary_data):
    search = vg.find_companion(faint_binary_data.select(observables="cp"), 10)
    assert (search.dra, search.ddec) == pytest.approx((4, -6), abs=0.2)
    assert "star.diam" not in search.fit.values


def test_find_companion_warns_on_ambiguity_without_phases(faint_binary_data):
    with pytest.warns(vg.VirgilWarning, match="ambiguous"):
        search = vg.find_companion(faint_binary_data.select(observables="v2"), 10)
    assert (abs(search.dra), abs(search.ddec)) == pytest.approx((4, 6), abs=0.2)


def test_find_companion_is_independent_of_executor(
    faint_binary_data, faint_binary_search, monkeypatch
):
    monkeypatch.setattr(scan_module, "TASK_CELL_RANGE", (150, 150))
    with ThreadPoolExecutor(3) as pool:
        threaded_search = vg.find_companion(faint_binary_data, 10, executor=pool)
    assert threaded_search.significance == vg.find_companion(faint_binary_data, 10).significance
    assert threaded_search.significance == pytest.approx(
        faint_binary_search.significance, abs=0.01
    )  # in one band
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process_search = pickle.loads(
            pickle.dumps(vg.find_companion(faint_binary_data, 10, executor=pool))
        )
    assert (
        repr(process_search) == repr(threaded_search)
        and process_search.significance == threaded_search.significance
    )
    np.testing.assert_array_equal(process_search.delta_chi2_map, faint_binary_search.delta_chi2_map)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_find_companion_stops_on_keyboard_interrupt(faint_binary_data, faint_binary_search):
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            vg.find_companion(faint_binary_data, 500, nulls=20_000)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert vg.find_companion(faint_binary_data, 10).significance == faint_binary_search.significance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_sep": 1e6}, "field is too large.*at most"),
        ({"max_sep": 10, "step": 1e-6}, "field is too large"),
        ({"max_sep": -1}, "max_sep must be a positive number"),
        ({"max_sep": np.nan}, "max_sep must be a positive number"),
        ({"max_sep": "50"}, "max_sep must be a positive number"),
        ({"max_sep": 5, "min_sep": 6}, "must exceed min_sep"),
        ({"step": 5}, "would miss peaks"),
        ({"nulls": 3}, "nulls must be an integer"),
        ({"nulls": 10**9}, "nulls can be at most"),
        ({"peaks": 0}, "peaks must be an integer"),
        ({"seed": -1}, "seed must be"),
        ({"noise": "loud"}, "noise must be"),
        ({"scene": "disc"}, "scene must be"),
        ({"priors": {"diam": dist.Uniform(0, 1)}}, "need the scene"),
        ({"executor": 2}, "executor must be"),
    ],
)
def test_find_companion_raises_on_invalid_options(faint_binary_data, options, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.find_companion(faint_binary_data, **options)


def test_search_functions_raise_on_invalid_data_and_limit_options(faint_binary_data):
    with pytest.raises(vg.VirgilError, match="data must be one OIData"):
        vg.find_companion("night.fits")
    for name, value in ("sigma", 0), ("completeness", 90), ("injections", 1):
        with pytest.raises(vg.VirgilError, match=f"{name} must be"):
            vg.contrast_limits(faint_binary_data, **{name: value})


def test_compute_significance_extrapolates_null_tail():
    """Maxima of 500 independent cells have a known tail, slightly thinner than a smooth field's."""
    maxima = np.random.default_rng(0).normal(size=(1000, 500)).max(axis=1)
    calibration = Calibration(np.sort(maxima**2))
    for z, tolerance in (2.8, 0.1), (3.7, 0.15), (7.0, 0.25):
        expected = convert_to_sigma(np.log(-np.expm1(500 * np.log1p(-ndtr(-z)))))
        assert calibration.compute_significance(z**2) == pytest.approx(expected, abs=tolerance)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(1.2, 30), st.floats(1, 5))
def test_compute_threshold_inverts_significance(sigma, variance):
    maxima = np.random.default_rng(0).normal(size=(200, 100)).max(axis=1)
    calibration = Calibration(variance * np.sort(maxima**2), variance, 50.0)
    assert calibration.compute_significance(calibration.compute_threshold(sigma)) == pytest.approx(
        sigma
    )


def test_contrast_limits_match_recovery_rate(layout, faint_binary_data, faint_binary_search):
    options = {"max_sep": 8, "noise": "quoted", "nulls": 200}
    limits = vg.contrast_limits(
        vg.simulate(STAR, layout), completeness=0.5, injections=50, **options
    )
    rng, detections = np.random.default_rng(0), []
    for k in range(30):
        (i, j) = rng.choice(np.argwhere(limits.flux_map < 0.1))
        scene = build_binary(limits.flux_map[i, j], limits.grid.axis[j], limits.grid.axis[i])
        detections.append(
            vg.find_companion(vg.simulate(scene, layout, k), peaks=2, **options).detected
        )
    assert np.mean(detections) == pytest.approx(0.5, abs=0.25)
    is_in_ring = abs(limits.grid.separations - 6) < 0.5
    assert limits.at(6) == pytest.approx(np.median(limits.magnitude_map[is_in_ring]), abs=0.1)
    assert np.isnan(limits.at(9)) and "50% are detected at 3σ" in repr(
        pickle.loads(pickle.dumps(limits))
    )

    binary_limits = vg.contrast_limits(
        faint_binary_data, scene=faint_binary_search, completeness=0.5, injections=20, **options
    )
    assert binary_limits.at(5) == pytest.approx(limits.at(5), abs=0.2)
    assert binary_limits.model.comp.flux == pytest.approx(faint_binary_search.flux, rel=0.01)


def test_contrast_limits_are_nan_for_insensitive_data(layout):
    data = vg.simulate(STAR, layout.with_errors(v2=50.0).select(observables="v2"))
    limits = vg.contrast_limits(data, 6, noise="quoted", injections=20)
    assert np.isnan(limits.magnitudes).all() and "none" in repr(limits)


@pytest.mark.parametrize(
    ("name", "max_sep", "position", "tolerance", "flux"),
    [
        ("ax_cir", 50, (6.25, -28.5), 0.15, 0.0087),
        ("iota_peg/iota_peg4t.oifits", None, (-0.784, 10.282), 0.02, 0.224),
        ("niriss_ami_binary", None, (107.3, 101.5), 2, 0.004),
        ("niriss_ami_binary", 1200, (107.3, 101.5), 2, 0.004),
    ],
)
def test_find_companion_detects_real_binaries(
    shared_data, name, max_sep, position, tolerance, flux
):
    search = vg.find_companion(vg.OIData(shared_data / name), max_sep)
    assert (search.dra, search.ddec) == pytest.approx(position, abs=tolerance)
    assert search.flux == pytest.approx(flux, rel=0.1) and search.significance > 5
