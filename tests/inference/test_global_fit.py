"""Global fits from uninformative starting values."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import virgil as vg
from virgil.dist import Angle, IsotropicInclination, LogUniform, Normal, Uniform
from virgil.inference.modes import global_search
from virgil.inference.modes.thinning import thin_posterior
from virgil.likelihood.posterior import count_points

BINARY = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.05, 6, -4))
DISPLACED_BINARY = BINARY.set(["star.diam", "comp.dra", "comp.ddec"], [2.5, -3, -9])
ignore_inflation = pytest.mark.filterwarnings("ignore:.*(χ² is too large|residuals are correlated)")


def make_binary_priors(half_width):
    position = Uniform(-half_width, half_width)
    priors = {"star.diam": Uniform(0.1, 3), "comp.flux": LogUniform(1e-4, 1)}
    return priors | {"comp.dra": position, "comp.ddec": position}


def get_position(result):
    return result.values["comp.dra"], result.values["comp.ddec"]


@pytest.fixture(scope="module")
def data():
    return vg.simulate(BINARY, "vlti")


@ignore_inflation
def test_fit_finds_a_faint_real_companion(shared_data):
    result = vg.fit(BINARY, make_binary_priors(50), vg.OIData(shared_data / "ax_cir"))
    assert get_position(result) == pytest.approx((6.25, -28.55), abs=0.2)


@ignore_inflation
@pytest.mark.parametrize("diam", [1.0, 8.148, 20.0])
def test_fit_finds_the_diameter_of_a_resolved_star(shared_data, diam):
    priors = {"diam": Uniform(0.1, 25), "alpha": Uniform(0, 1)}
    data = vg.OIData(shared_data / "alpha_cen_a")
    result = vg.fit(vg.PowerLawLimbDarkenedDisk(diam, 0.15), priors, data)
    assert result.values["diam"] == pytest.approx(8.457, abs=0.02)


@pytest.mark.filterwarnings("ignore:.*(χ² is too large|does not describe the data)")
def test_fit_repeated_search_retains_previous_modes(shared_data):
    scene = vg.System(star=vg.UniformDisk(1.0), comp=vg.UniformDisk(1.0, 0.5, -3, 1))
    priors = {"star.diam": Uniform(0.05, 3), "comp.diam": Uniform(0.05, 3)}
    priors |= {"comp.flux": LogUniform(1e-3, 1)}
    priors |= {"comp.dra": Uniform(-8, 8), "comp.ddec": Uniform(-8, 8)}
    data = vg.OIData(shared_data / "contest_2008_binary")
    for seed in (1, 2):
        position = vg.fit(scene, priors, data, seed=seed).model.get(["comp.dra", "comp.ddec"])
        assert position == pytest.approx([2.5, 4.33], abs=0.02)


def test_fit_best_mode_is_global_under_its_error_scales(shared_data):
    """Closure phases near nulls have 10σ residuals, which bias the profiled scales."""
    scene = vg.System(star=vg.PowerLawLimbDarkenedDisk(6.0, 0.2), spot=vg.GaussianDisk(0.3, 0.03))
    priors = {"star.diam": Uniform(0.1, 10), "star.alpha": Uniform(0, 1)}
    priors |= {"spot.flux": LogUniform(1e-3, 1)}
    priors |= dict.fromkeys(["spot.dra", "spot.ddec"], Uniform(-2.5, 2.5))
    result = vg.fit(scene, priors, vg.OIData(shared_data / "zoo/mirc_az_cyg.oifits.gz"))
    assert result.vector == pytest.approx([3.93, 0.411, 0.016, 1.083, 2.5], abs=0.01)
    # At a temperature of 60, spots elsewhere are nearly as probable.
    assert result.weight < 0.2 and sum(mode.weight > 0.01 for mode in result.modes) >= 8


def test_fit_with_underestimated_errors_needs_no_extra_runs(shared_data):
    scene = BINARY.set("comp", vg.UniformDisk(0.5, 0.1, 1, 1))
    priors = make_binary_priors(20) | {"comp.diam": Uniform(0.05, 3)}
    data = vg.OIData(shared_data / "iota_peg/iota_peg6t.oifits")
    result = vg.fit(scene, priors, data, noise="quoted")
    assert get_position(result) == pytest.approx((1.19, -7.81), abs=0.01)
    assert result.search["agreeing_runs"] >= 3 and result.search["evaluations"] < 150_000


def test_fit_lists_orbit_periastra_and_nodes_as_copies():
    elements = vg.KeplerOrbit(20.0, 4, 0.3, 130, 40, 200, 3.5, t_ref=60000)
    truth = vg.System(star=vg.PointSource(), comp=vg.Attached(vg.PointSource(0.3), elements))
    data = vg.simulate(truth, vg.vlti(hour_angles=[0], dates=60000 + np.array([0, 3, 7, 12, 35])))
    priors = {"period": LogUniform(18, 22), "dt_peri": Uniform(-30, 30)}
    priors |= {"omega": Angle(), "Omega": Angle()}
    result = vg.fit(truth, {f"comp.orbit.{name}": prior for name, prior in priors.items()}, data)
    times = sorted([result.vector[1], *(copy["vector"][1] for copy in result.copies)])
    assert times == pytest.approx([-16, -16, 4, 4, 24, 24], abs=0.1)


@pytest.mark.parametrize(("noise", "expected"), [("auto", True), ("quoted", False)])
def test_fit_without_data_sets_is_inflated_from_noise(noise, expected):
    result = vg.fit(vg.UniformDisk(1.0), {"diam": Normal(2, 0.1)}, None, noise=noise)
    assert result.is_inflated == expected


def test_fit_is_global_by_default_and_local_with_one_start(data):
    expected = vg.fit(BINARY, make_binary_priors(12), data, starts=1)
    result = vg.fit(DISPLACED_BINARY, make_binary_priors(12), data)
    assert result.vector == pytest.approx(expected.vector, rel=1e-5)
    assert result.search["agreeing_runs"] >= 3 and result.hits >= 3
    for best in result, expected:
        assert [(mode.weight, mode.chi2) for mode in best.modes] == [(1, best.chi2)]
    local_fit = vg.fit(DISPLACED_BINARY, make_binary_priors(12), data, starts=1, noise="quoted")
    assert local_fit.chi2 > 2 * result.chi2 and not local_fit.search


@pytest.mark.parametrize("diam", [0.4, 2.0, 5.5, 11.0])
def test_fit_scans_one_parameter_in_few_evaluations(diam):
    data = vg.simulate(vg.UniformDisk(diam), vg.vlti(errors={"v2": 1e-3, "cp": 2.0}))
    result = vg.fit(vg.UniformDisk(20.0), {"diam": Uniform(0.1, 25)}, data, noise="quoted")
    assert result.values["diam"] == pytest.approx(diam, abs=4 * result.errors["diam"])
    assert result.search["evaluations"] < 1500


@pytest.mark.parametrize("sign", [1, -1])
def test_fit_returns_nearest_of_two_mirror_modes(sign):
    data = vg.simulate(BINARY, vg.vlti(observables=["v2"]))
    start = BINARY.set(["comp.dra", "comp.ddec"], [2 * sign, -8 * sign])
    result = vg.fit(start, make_binary_priors(12), data)
    positions = np.array([get_position(mode) for mode in result.modes])
    assert positions == pytest.approx(sign * np.array([[6, -4], [-6, 4]]), abs=0.05)
    assert [mode.weight for mode in result.modes] == pytest.approx([0.5, 0.5], abs=0.03)
    assert f"weight {result.modes[1].weight:.3g}" in str(result)
    assert f"comp.dra = {positions[1, 0]:.4g}" in str(result)


def test_fit_weights_mirror_modes_by_normal_prior():
    data = vg.simulate(BINARY, vg.vlti(observables=["v2"]))
    result = vg.fit(DISPLACED_BINARY, make_binary_priors(12) | {"comp.dra": Normal(3, 6)}, data)
    assert result.weight == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


def test_fit_lists_180_degree_rotation_as_copy():
    truth = vg.System(star=vg.PointSource(), halo=vg.EllipticalGaussian(3, 0.5, 40.0))
    priors = {"halo.pa": Angle(), "halo.fwhm": Uniform(0.5, 8)}
    result = vg.fit(truth.set("halo.pa", 250), priors, vg.simulate(truth, "vlti"))
    assert len(result.modes) == 1 and result.weight == pytest.approx(1)
    assert [result.vector[0], result.copies[0]["vector"][0]] == pytest.approx([220, 40], abs=1)


def test_fit_lists_swapped_components_as_copy():
    truth = vg.System(
        star=vg.PointSource(), b=vg.PointSource(0.2, 4, -3), c=vg.PointSource(0.05, -5, 1)
    )
    fields = {"flux": LogUniform(0.01, 0.5), "dra": Uniform(-7, 7), "ddec": Uniform(-7, 7)}
    priors = {f"{name}.{field}": prior for name in "bc" for field, prior in fields.items()}
    result = vg.fit(truth, priors, vg.simulate(truth, "vlti"))
    assert len(result.modes) == len(result.copies) == 1
    assert result.vector == pytest.approx(truth.get(list(priors)), abs=0.05)
    assert result.copies[0]["vector"] == pytest.approx(np.roll(result.vector, 3), abs=1e-3)


def test_fit_lists_supplementary_inclination_as_copy():
    truth = vg.GravityDarkenedStar(2.8, 0.9, 55, 140, t_pole=8500)
    data = vg.simulate(truth, vg.chara(hour_angles=[-2, 2], wavel=[1.6e-6]))
    result = vg.fit(truth, {"inc": IsotropicInclination(), "pa": Angle()}, data)
    assert len(result.modes) == len(result.copies) == 1
    assert result.vector[0] + result.copies[0]["vector"][0] == pytest.approx(180, abs=0.1)


def test_fit_lists_many_modes_at_low_signal_to_noise():
    data = vg.simulate(BINARY.set("comp.flux", 0.001), vg.vlti(hour_angles=[-1, 1]), seed=2)
    result = vg.fit(BINARY, make_binary_priors(10) | {"comp.flux": Uniform(0, 0.1)}, data)
    weights = np.array([mode.weight for mode in result.modes])
    assert weights.sum() == pytest.approx(1) and np.sum(weights > 1e-3) > 10
    axis = np.linspace(-10, 10, 81)
    grid = vg.compute_chi2_map(result, {"comp.dra": axis, "comp.ddec": axis}, progress=False)
    assert grid.delta_chi2.min() > -0.01


def test_fit_on_curved_ridge_needs_no_extra_runs():
    """Two nearly unresolved components constrain only the flux-weighted sum of squared sizes."""
    truth = vg.System(a=vg.GaussianDisk(0.1), b=vg.GaussianDisk(0.12, 0.5))
    data = vg.simulate(truth, vg.vlti("medium", observables=["v2"], errors={"v2": 1e-4}))
    priors = dict.fromkeys(["a.sigma", "b.sigma"], LogUniform(0.01, 0.3))
    result = vg.fit(truth, priors | {"b.flux": LogUniform(0.01, 100)}, data, noise="quoted")
    assert result.search["runs"] == 3 and result.search["unseen_mass"] == 0


def test_fit_is_reproducible_with_executor(data):
    expected = vg.fit(DISPLACED_BINARY, make_binary_priors(12), data, seed=4)
    with ThreadPoolExecutor(3) as executor:
        result = vg.fit(DISPLACED_BINARY, make_binary_priors(12), data, seed=4, executor=executor)
    np.testing.assert_array_equal(result.vector, expected.vector)
    assert (result.hits, result.search) == (expected.hits, expected.search)


def test_fit_warns_on_incomplete_search(data, monkeypatch):
    monkeypatch.setattr(global_search, "MAX_RUN_COUNT", 3)
    monkeypatch.setattr("virgil.inference.modes.search_run.MAX_SCAN_SIZE", 200)
    with pytest.warns(vg.VirgilWarning, match="global search reached its limit.*Narrower priors"):
        vg.fit(DISPLACED_BINARY, make_binary_priors(500), data, noise="quoted")


def test_fit_searches_thinned_data_and_refines_on_full_data():
    layout = vg.vlti(wavel=np.linspace(2e-6, 2.4e-6, 100))
    data, priors = vg.simulate(BINARY, layout), make_binary_priors(12)
    assert count_points(thin_posterior(vg.Posterior(BINARY, priors, data), 500)) < 700
    expected = vg.fit(BINARY, priors, data, starts=1)
    assert vg.fit(DISPLACED_BINARY, priors, data).vector == pytest.approx(expected.vector, rel=1e-5)


def test_fit_finds_companion_in_scene_with_latents():
    disk = vg.MultipoleDisk(vg.RadialGP(0.5, 4, sigma=0.5, ell=1.5), n_r=12, flux=0.5)
    scene = vg.System(star=vg.PointSource(), disk=disk, comp=BINARY.comp)
    truth = scene.set("disk.profile.z", np.random.default_rng(0).standard_normal(12))
    priors = vg.gp_priors(scene) | {"comp.dra": Uniform(-9, 9), "comp.ddec": Uniform(-9, 9)}
    start = scene.set(["comp.dra", "comp.ddec"], [-2, 7])
    result = vg.fit(start, priors, vg.simulate(truth, "vlti"))
    assert get_position(result) == pytest.approx((6, -4), abs=0.05)


def test_fit_convergence_warning_names_max_iterations(data):
    with pytest.warns(vg.VirgilWarning, match="limited to max_iterations=1: raise") as record:
        vg.fit(
            DISPLACED_BINARY,
            make_binary_priors(12),
            data,
            starts=1,
            max_iterations=1,
            noise="quoted",
        )
    assert not any("starts" in str(warning.message) for warning in record)


@ignore_inflation
def test_fit_each_on_threads_leaves_warning_filters_unchanged():
    star, priors = vg.UniformDisk(2.0), {"diam": Uniform(0.1, 5)}
    data_sets = [vg.simulate(star, "vlti", seed=seed) for seed in range(20)]
    vg.fit(star, priors, data_sets[0])
    expected = list(warnings.filters)
    for _ in range(5):
        with ThreadPoolExecutor(8) as executor:
            vg.fit_each(star, priors, data_sets, executor=executor)
        assert warnings.filters == expected


def test_fit_limits_evaluations_of_fully_tapered_modes(shared_data):
    scene = vg.System(star=vg.UniformDisk(2.0), comp=vg.UniformDisk(2.0, 0.5, 1, 1))
    priors = dict.fromkeys(["star.diam", "comp.diam"], Uniform(0.01, 5))
    priors |= dict.fromkeys(["comp.dra", "comp.ddec"], Uniform(-20, 20))
    priors["comp.flux"] = LogUniform(1e-3, 1)
    data = vg.OIData(shared_data / "iota_peg" / "iota_peg6t.oifits")
    best = vg.fit(scene, priors, data, seed=4)
    assert get_position(best) == pytest.approx((1.19, -7.8), abs=0.03)
    assert best.search["evaluations"] < 300_000
