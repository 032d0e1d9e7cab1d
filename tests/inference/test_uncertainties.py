"""Default uncertainties and evidences."""

import io
import zipfile

import numpy as np
import pytest
from astropy.io import fits
from scipy.optimize import least_squares
from scipy.special import j1

import virgil as vg
from virgil.dist import Angle, LogUniform, Normal, Uniform
from virgil.inference.optimization.objective import Objective

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

RADIANS_PER_MAS = np.pi / 180 / 3.6e6
DISK_PRIORS = {"diam": Uniform(0.5, 12), "alpha": Uniform(0, 2)}


def compute_z_scores(truth, priors, data_sets, path):
    results = [vg.fit(truth, priors, data, starts=1) for data in data_sets]
    return np.array([(fit.values[path] - truth.get(path)) / fit.errors[path] for fit in results])


def test_fit_errors_have_nominal_coverage_with_correlated_noise():
    star = vg.UniformDisk(1.0)
    layout = vg.vlti(wavel=np.linspace(2e-6, 2.4e-6, 200), hour_angles=[-2, 0, 2])
    noise = vg.Noise(v2_scale=0.3, v2_gain=0.01)
    data_sets = [vg.simulate(star, layout, seed=seed, noise=noise) for seed in range(60)]
    z_scores = compute_z_scores(star, {"diam": Uniform(0, 3)}, data_sets, "diam")
    assert 0.55 < np.mean(abs(z_scores) < 1) < 0.85


def test_fit_errors_do_not_decrease_with_larger_data_errors(shared_data):
    data = vg.OIData(shared_data / "zoo/mircx_pionier_v1295_aql.oifits", observables="v2")
    rim = vg.ModulatedGaussianRim(3, 1.4, 0, 0, flux=vg.PowerLaw(1.2, 0))
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(1, -4)), rim=rim, halo=vg.Resolved(0.1))
    priors = {f"rim.{name}": Uniform(0, 9) for name in ("diam", "fwhm", "flux.ratio")}
    priors |= {"rim.flux.index": Uniform(-6, 6), "halo.flux": Uniform(0, 1)}
    scales = (0.9, 1.0, 1.06, 1.2, 2.0)
    errors = [
        vg.fit(scene, priors, data.with_errors(scale=scale), starts=1).errors["rim.diam"]
        for scale in scales
    ]
    assert all(np.diff(errors) > -0.05 * errors[0])


def read_zipped_night(path):
    """Workaround for the reader faults that test_input.py covers."""
    archive = zipfile.ZipFile(path)
    hdus = fits.open(io.BytesIO(archive.read(archive.namelist()[0])))
    for hdu in hdus:
        if hdu.name in ("OI_VIS", "OI_VIS2", "OI_T3", "OI_FLUX"):
            hdu.data["TARGET_ID"] = hdus["OI_TARGET"].data["TARGET_ID"][0]
    return vg.OIData(hdus).select(wavel=(2.05e-6, 2.4e-6)).bin_channels(50)


def test_fit_position_errors_match_orbit_residuals(shared_data):
    orbit = vg.KeplerOrbit(42.38252, 0.4798, 0.62295, 71.003, 114.147, 77.406, 3.7464, 59785)
    priors = {"b.dra": Uniform(-8, 8), "b.ddec": Uniform(-8, 8)}
    priors |= {"a.diam": Uniform(0, 2), "b.flux": Uniform(0, 1)}
    nights = []
    for path in sorted(shared_data.glob("hd210763/*.fits")):
        data = read_zipped_night(path)
        mjd = data["v2"].mjd.mean()
        companion = vg.UniformDisk(0.1, 0.37, *orbit.relative(mjd)[:2])
        result = vg.fit(vg.System(a=vg.UniformDisk(0.3), b=companion), priors, data, starts=1)
        position = np.array([result.values["b.dra"], result.values["b.ddec"]])
        nights.append((mjd, position, np.linalg.cholesky(result.covariance[:2, :2])))
    paths = ["period", "dt_peri", "ecc", "inc", "omega", "Omega", "a_mas"]

    def compute_residuals(elements):
        trial = orbit.set(paths, list(elements))
        return np.ravel(
            [
                np.linalg.solve(factor, position - trial.relative(mjd)[:2])
                for mjd, position, factor in nights
            ]
        )

    start = [orbit.get(path) for path in paths]
    chi2 = 2 * least_squares(compute_residuals, start, x_scale="jac").cost
    assert 5 < chi2 < 30  # 15 degrees of freedom


@pytest.mark.parametrize("name", ["mircx_polaris.oifits", "mirc_az_cyg.oifits.gz"])
def test_fit_errors_beyond_first_null_match_v2_only_errors(shared_data, name):
    data, start = vg.OIData(shared_data / "zoo" / name), vg.PowerLawLimbDarkenedDisk(3.3, 0.2)
    full_fit = vg.fit(start, DISK_PRIORS, data)
    amplitude_fit = vg.fit(start, DISK_PRIORS, data.select(observables="v2"))
    for path, expected in amplitude_fit.errors.items():
        assert expected / 3 < full_fit.errors[path] < 3 * expected
        assert abs(full_fit.values[path] - amplitude_fit.values[path]) < 3 * expected


def test_fit_errors_beyond_first_null_are_calibrated():
    z_scores = []
    for seed in range(40):
        star = vg.PowerLawLimbDarkenedDisk(3.5 + 0.085 * seed, 0.2)
        start = star.set(["diam", "alpha"], [1.02 * star.diam, 0.15])
        result = vg.fit(start, DISK_PRIORS, vg.simulate(star, "vlti", seed=seed), starts=1)
        assert result.converged
        z_scores.append((result.values["diam"] - star.diam) / result.errors["diam"])
    assert 0.7 < np.std(z_scores) < 1.35


def test_sample_beyond_first_null_does_not_diverge():
    star = vg.UniformDisk(4.0)
    data = vg.simulate(star, "vlti")
    idata = vg.sample(star, {"diam": Uniform(3, 5)}, data, draws=300, tune=300, chains=2)
    assert idata["sample_stats"]["diverging"].mean() < 0.01


def test_log_evidence_prefers_better_nested_model(shared_data):
    data = vg.OIData(shared_data / "alpha_cen_a", observables="v2")
    start = vg.PowerLawLimbDarkenedDisk(8.4, 0.18)
    fixed_alpha_fit = vg.fit(start, {"diam": DISK_PRIORS["diam"]}, data)  # chi2 = 1683
    free_alpha_fit = vg.fit(start, DISK_PRIORS, data)  # chi2 = 1401
    assert vg.log_evidence(free_alpha_fit) > vg.log_evidence(fixed_alpha_fit)


def test_log_evidence_detects_limb_darkening_of_arcturus(shared_data):
    data, priors = vg.OIData(shared_data / "arcturus"), {"diam": Uniform(0, 50)}
    uniform_fit = vg.fit(vg.UniformDisk(5), priors, data)
    limb_darkened_fit = vg.fit(
        vg.PowerLawLimbDarkenedDisk(5, 1), priors | {"alpha": Uniform(0, 2)}, data
    )
    assert limb_darkened_fit.values == pytest.approx({"diam": 20.63, "alpha": 0.171}, abs=0.018)
    assert limb_darkened_fit.errors["alpha"] > 0.018
    assert vg.log_evidence(limb_darkened_fit) > vg.log_evidence(uniform_fit)


DISC_AND_STAR = vg.System(
    star=vg.PointSource(), disc=vg.GaussianDisk(2.0, flux=vg.Nodes([1.0, 1.0], [3e-6, 4e-6]))
)
DISC_AND_STAR_PRIORS = {
    "disc.sigma": LogUniform(0.1, 200),
    "disc.flux.values": LogUniform(0.01, 100),
}


def test_allowance_of_secondary_mode_adds_no_spurious_peak(shared_data):
    data = vg.OIData(min(shared_data.glob("hd179218/*")))
    best = vg.fit(DISC_AND_STAR, DISC_AND_STAR_PRIORS, data)
    local_fit = vg.fit(best.model, DISC_AND_STAR_PRIORS, data, starts=1)
    assert len(best.posterior.allowance.anchors) > 1
    assert vg.log_evidence(best) == pytest.approx(vg.log_evidence(local_fit), abs=0.5)


def test_error_scales_ignore_suffixes_of_merged_files(shared_data):
    data = vg.OIData(shared_data / "zoo/mirc_eps_aur.oifits")
    best = vg.fit(vg.UniformDisk(2.2), {"diam": Uniform(1, 3)}, data, starts=1)
    assert set(best.error_scales) == {"v2", "cp"}


@pytest.mark.parametrize(
    "pattern, scene, priors",
    [
        (
            "zoo/mircx_cl_lac.fits",
            vg.PowerLawLimbDarkenedDisk(1.0, 0.1),
            {"diam": Uniform(0.1, 10), "alpha": Uniform(0, 5)},
        ),
        ("hd179218/*", DISC_AND_STAR, DISC_AND_STAR_PRIORS),
    ],
    ids=["cl_lac", "hd179218"],
)
def test_fit_of_symmetric_scene_does_not_taper_asymmetric_phases(
    shared_data, pattern, scene, priors
):
    for path in shared_data.glob(pattern):
        data = vg.OIData(path)
        expected = vg.fit(scene, priors, data.select(observables="v2"))
        errors = np.sqrt(expected.covariance.diagonal())
        assert np.all(abs(vg.fit(scene, priors, data).vector - expected.vector) < errors)


def test_log_evidence_does_not_penalize_tapered_correlated_phases(shared_data):
    data = vg.OIData(shared_data / "lambda_and" / "2011Sep14.lam_And_prepped.oifits")
    differences = []
    for subset in data, data.select(observables="v2"):
        uniform_fit = vg.fit(vg.UniformDisk(1.0), {"diam": DISK_PRIORS["diam"]}, subset)
        limb_darkened_fit = vg.fit(vg.PowerLawLimbDarkenedDisk(1.0, 1.0), DISK_PRIORS, subset)
        differences.append(vg.log_evidence(limb_darkened_fit) - vg.log_evidence(uniform_fit))
    # Both discs predict the same phases, and the limb-darkened one tapers 34 more of them.
    assert differences[0] == pytest.approx(differences[1], abs=10)


@pytest.mark.parametrize("max_diam", [2, 20])
def test_fit_error_of_unresolved_diameter_increases_chi2_by_one(max_diam):
    star, layout = vg.UniformDisk(1.0), vg.vlti("small")
    noiseless_data = vg.simulate(vg.PointSource(), layout, noise=None)
    data = layout.with_values(
        {"v2": noiseless_data["v2"].value + 1e-5, "cp": noiseless_data["cp"].value}
    )
    best = vg.fit(star, {"diam": Uniform(0, max_diam)}, data)
    diameters = np.linspace(0, 2, 400)
    chi2 = [np.sum(vg.whitened_residuals(star.set("diam", x), data) ** 2) for x in diameters]
    expected = np.interp(chi2[0] + 1, chi2, diameters)
    assert best.errors["diam"] == pytest.approx(expected, rel=0.2)


def test_calibration_term_does_not_disable_error_inflation(shared_data):
    data = vg.OIData(shared_data / "alpha_cen_a", observables="v2")
    start = vg.PowerLawLimbDarkenedDisk(8.4, 0.2)
    expected = vg.fit(start, DISK_PRIORS, data).errors["alpha"]
    noise = vg.Noise(wavel_scale=Normal(1.00481, 0.0041))
    assert vg.fit(start, DISK_PRIORS, data, noise=noise).errors["alpha"] > 0.9 * expected


def test_fit_is_invariant_to_grouping_of_instruments(shared_data):
    rim = vg.ModulatedGaussianRim(14, 6, 50, 70, 0.5, 340, flux=vg.BlackBody(1.3, 1400))
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(1.0, -4)), rim=rim, halo=vg.Resolved(0.1))
    priors = {"rim.inc": Uniform(0, 85), "rim.pa": Angle(period=180), "rim.az_pas": Angle()}
    priors |= {"rim.diam": Uniform(1, 40), "rim.fwhm": Uniform(0.1, 30), "halo.flux": Uniform(0, 2)}
    priors |= {"rim.flux.ratio": LogUniform(0.1, 10), "rim.flux.temperature": Uniform(300, 3000)}
    data_sets = [vg.OIData(str(shared_data / "fs_cma" / glob)) for glob in ("PIONI*", "2018*")]
    merged_fit, split_fit = (
        vg.fit(scene, priors, data, starts=1)
        for data in (vg.OIData(shared_data / "fs_cma"), data_sets)
    )
    for path in ("rim.inc", "rim.diam", "rim.flux.temperature"):
        assert abs(merged_fit.values[path] - split_fit.values[path]) < 0.2 * split_fit.errors[path]


BINARY = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.05, 6, -4))
BINARY_PRIORS = {"star.diam": Uniform(0.1, 3), "comp.flux": Uniform(0, 1)}
BINARY_PRIORS |= {"comp.dra": Uniform(0, 12), "comp.ddec": Uniform(-10, 2)}
GAIN_NOISE = vg.Noise(v2_gain=0.05)


@pytest.fixture(scope="module")
def correlated_fit():
    return vg.fit(BINARY, BINARY_PRIORS, vg.simulate(BINARY, "vlti", 1, GAIN_NOISE), starts=1)


def test_fit_covariance_matches_delete_one_spectrum_jackknife():
    star, priors = vg.UniformDisk(1.5), {"diam": Uniform(0, 3)}
    data = vg.simulate(star, vg.vlti(observables=["v2"]), 0, GAIN_NOISE)
    best, rows = vg.fit(star, priors, data, starts=1), data["v2"].row
    refits = [
        vg.fit(star, priors, data.select(mask={"v2": rows != row}), noise="quoted", starts=1)
        for row in np.unique(rows)
    ]
    expected = np.linalg.norm([refit.values["diam"] - best.values["diam"] for refit in refits])
    assert best.errors["diam"] == pytest.approx(expected, rel=0.02)


def test_allowance_does_not_change_estimates(correlated_fit):
    posterior = correlated_fit.posterior
    scaled_fit = vg.fit(BINARY, BINARY_PRIORS, posterior.data, noise=correlated_fit.noise, starts=1)
    assert correlated_fit.vector == pytest.approx(scaled_fit.vector, rel=1e-5)
    assert correlated_fit.errors["star.diam"] > 1.8 * scaled_fit.errors["star.diam"]
    assert correlated_fit.errors["comp.dra"] < 1.3 * scaled_fit.errors["comp.dra"]


def test_sample_standard_deviations_match_fit_errors(correlated_fit):
    idata = vg.sample(BINARY, BINARY_PRIORS, correlated_fit.posterior.data, starts=1)
    for path, expected in correlated_fit.errors.items():
        assert float(idata.posterior[path].std()) == pytest.approx(expected, rel=0.1)


def assert_gradient_matches_differences(posterior, x, step):
    differences = [
        (posterior(x + dx) - posterior(x - dx)) / (2 * step) for dx in step * np.eye(x.size)
    ]
    value, gradient = posterior.value_and_grad(x)
    assert value == pytest.approx(posterior(x), rel=1e-12)
    assert gradient == pytest.approx(differences, rel=1e-4, abs=1e-3)


def test_gradient_matches_differences_with_two_anchors():
    data = vg.simulate(BINARY, vg.vlti(observables=["v2"]), 1, vg.Noise(v2_gain=0.02))
    priors = BINARY_PRIORS | {"comp.dra": Uniform(-8, 8), "comp.ddec": Uniform(-8, 8)}
    best = vg.fit(BINARY, priors, data)
    assert len(best.posterior.allowance.anchors) >= 2
    assert [mode.weight for mode in best.modes[:2]] == pytest.approx([0.5, 0.5], abs=0.03)
    for offset in (0.01, 0.5):
        x = best.posterior.unconstrain(best.values) + offset * np.array([1, -1, 0.3, 0.5])
        assert_gradient_matches_differences(best.posterior, x, 1e-6)


@pytest.mark.parametrize("observables", [["v2", "cp"], ["cp"], ["visamp", "visphi"]])
@pytest.mark.parametrize("terms", [{}, {"cp_offset": 2.0, "student_nu": 5.0, "visphi_floor": 20.0}])
def test_gradient_matches_differences_near_nulls(observables, terms):
    scene = vg.System(star=vg.UniformDisk(4.0), comp=vg.PointSource(0.01, 2, 1))
    data = vg.simulate(scene, vg.vlti(observables=observables))
    noise = vg.Noise(cp_scale=LogUniform(0.1, 10), calibrator_diam=Normal(1, 0.1), **terms)
    priors = {"star.diam": Uniform(3, 5), "comp.flux": Uniform(0, 0.1)}
    posterior = vg.Posterior(scene, priors, data, noise=noise)
    assert_gradient_matches_differences(posterior, posterior.start + 0.02, 1e-6)


def make_triangle(phase):
    legs = {"u1": [120.0], "v1": [0.0], "u2": [-60.0], "v2": [20.0]}
    return vg.OIData.from_arrays(cp=legs | {"wavel": 1.65e-6, "value": [phase], "error": 2.0})


def test_single_phase_density_is_uniform_and_continuous_at_null():
    null_diam = 3.8317059702 * 1.65e-6 / (np.pi * 120 * RADIANS_PER_MAS)
    for phase in (0.0, 70.0, 180.0):
        for factor in (1 - 1e-4, 1, 1 + 1e-4):
            log_likelihood = vg.model_loglike(
                vg.UniformDisk(factor * null_diam), make_triangle(phase)
            )
            assert log_likelihood == pytest.approx(-np.log(2 * np.pi), abs=1e-6)


def test_phases_in_second_lobe_are_not_tapered():
    star = vg.UniformDisk(4.6)
    assert -0.14 < star.model(120.0, 0.0, 1.65e-6).real < -0.05
    assert np.sum(vg.whitened_residuals(star, make_triangle(178.0)) ** 2) == pytest.approx(
        1, abs=1e-3
    )


def test_calibrator_term_matches_a_miscalibration():
    star, layout = vg.UniformDisk(1.5), vg.vlti(observables=["v2"], bandwidth=False)
    x = np.pi * layout["v2"].spatial_frequency * RADIANS_PER_MAS
    assumed_v2, true_v2 = ((2 * j1(x * diam) / (x * diam)) ** 2 for diam in (1.0, 1.001))
    expected = vg.predict(star, layout)["v2"] * (assumed_v2 / true_v2 - 1)
    noise = vg.Noise(calibrator_diam=1.001, assumed_calibrator_diam=1.0)
    actual = vg.predict(star, layout, noise=noise)["v2"] - vg.predict(star, layout)["v2"]
    assert actual == pytest.approx(expected, rel=3e-3)


def test_fit_propagates_calibrator_error_to_diameter():
    star = vg.UniformDisk(1.0)
    noise = vg.Noise(calibrator_diam=Normal(1.0, 0.05))
    best = vg.fit(star, {"diam": Uniform(0, 3)}, vg.simulate(star, "vlti", noise=None), noise=noise)
    assert best.errors["diam"] == pytest.approx(0.05, rel=0.01)
    with pytest.raises(vg.VirgilError, match="assumed_calibrator_diam"):
        vg.Noise(calibrator_diam=1.0)


def test_scales_by_configuration_equal_scaled_errors():
    data_sets = [
        vg.simulate(BINARY, vg.vlti(wavel=[wavel, 1.02 * wavel])) for wavel in (1.6e-6, 2.2e-6)
    ]
    rescaled_sets = [data_sets[0], data_sets[1].with_errors(scale=0.25)]
    best = vg.fit(BINARY, BINARY_PRIORS, rescaled_sets, starts=1)
    low, high = best.noise[0].v2_scale.values()
    assert low < 1.2 and 3.3 < high < 4.7
    expected = vg.model_loglike(
        BINARY, [data_sets[0], rescaled_sets[1].with_errors(scale={"v2": 4})]
    )
    noise = vg.Noise(v2_scale=dict(zip(best.noise[0].v2_scale, (1, 4), strict=True)))
    assert vg.model_loglike(BINARY, rescaled_sets, noise=noise) == pytest.approx(
        expected, rel=1e-12
    )


def test_fit_report_states_inflation_once_and_flags_poor_model(correlated_fit):
    report = str(correlated_fit)
    assert report.count("were scaled: v2 by") == report.count("parameters' errors by") == 1
    assert "does not describe" not in report
    data = vg.simulate(BINARY.set("comp.flux", 0.5), "vlti")
    assert "does not describe the data" in str(vg.fit(BINARY.star, {"diam": Uniform(0, 5)}, data))


def test_log_evidence_of_white_noise_matches_quoted_errors():
    data = vg.simulate(BINARY, "vlti", 0)
    default_evidence, quoted_evidence = (
        vg.log_evidence(vg.fit(BINARY, BINARY_PRIORS, data, noise=noise, starts=1))
        for noise in ("auto", "quoted")
    )
    assert default_evidence == pytest.approx(quoted_evidence, abs=0.1)


def test_log_evidence_rejects_spurious_component_with_correlated_noise():
    star = vg.System(star=vg.UniformDisk(1.0))
    halo_scene = vg.System(star=vg.UniformDisk(1.0), halo=vg.Resolved(0.01))
    priors, log_bayes_factors = {"star.diam": Uniform(0, 3)}, []
    layout = vg.vlti(observables=["v2"], wavel=np.linspace(1.5e-6, 1.8e-6, 30))
    for seed in range(12):
        data = vg.simulate(star, layout, seed, vg.Noise(v2_gain=0.03, v2_frame_gain=0.03))
        halo_fit = vg.fit(halo_scene, priors | {"halo.flux": Uniform(0, 0.3)}, data, starts=1)
        log_bayes_factors.append(
            vg.log_evidence(halo_fit) - vg.log_evidence(vg.fit(star, priors, data, starts=1))
        )
    assert max(log_bayes_factors) < 5 and np.median(log_bayes_factors) < 0


def test_bootstrap_of_one_frame_resamples_baselines():
    star = vg.UniformDisk(1.0)
    data = vg.simulate(star, vg.chara(hour_angles=[0]), 0, GAIN_NOISE)
    best = vg.fit(star, {"diam": Uniform(0, 3)}, data, starts=1)
    assert vg.bootstrap(best, 60).errors["diam"] == pytest.approx(best.errors["diam"], rel=0.4)
    with pytest.raises(vg.VirgilError, match="more than one frame"):
        vg.bootstrap(best, by="frames")


def test_jacobian_raises_on_column_that_cannot_be_evaluated():
    posterior = vg.Posterior(
        vg.UniformDisk(1.0), {"diam": Normal(1, 1)}, vg.simulate(BINARY, "vlti")
    )
    with pytest.raises(vg.VirgilError, match="cannot be differentiated"):
        Objective(posterior).compute_jacobian(np.array([-3.0]), np.array([0]))
