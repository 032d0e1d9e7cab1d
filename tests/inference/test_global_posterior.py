"""Posteriors with several modes, plateaus and symmetries, from starts that carry no information."""

import csv
import functools
import io
import json
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pytest
from scipy import special

import virgil as vg
from virgil.api import sampling
from virgil.dist import Angle, IsotropicInclination, LogUniform, Uniform
from virgil.inference.evidences import mode_masses

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

SHORT_RUN = {"draws": 300, "tune": 200, "chains": 2, "progress": False}
BINARY = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.05, 6, -4))


def make_binary_priors(half_width):
    position = Uniform(-half_width, half_width)
    priors = {"star.diam": Uniform(0.1, 3), "comp.flux": LogUniform(1e-4, 1)}
    return priors | {"comp.dra": position, "comp.ddec": position}


def test_mirror_modes_have_equal_posterior_mass():
    data = vg.simulate(BINARY, vg.vlti(observables=["v2"]))
    dra = vg.sample(BINARY, make_binary_priors(20), data).posterior["comp.dra"]
    assert float((dra > 0).mean()) == pytest.approx(0.5, abs=0.05)


def test_sample_does_not_stay_at_a_fringe_alias():
    truth = BINARY.set("comp.flux", 0.01)
    data = vg.simulate(truth, vg.vlti(hour_angles=[0]), seed=11)
    start = truth.set(["comp.dra", "comp.ddec"], [6.97, -7.09])
    dra = vg.sample(start, make_binary_priors(20), data).posterior["comp.dra"]
    assert float((abs(dra - 6) < 0.5).mean()) > 0.5


def test_sample_finds_the_visible_pole_of_achernar(shared_data):
    priors = {"diam_eq": Uniform(1, 3), "omega": Uniform(0, 0.99), "pa": Angle()}
    priors["inc"] = IsotropicInclination(0, 90)
    start = vg.GravityDarkenedStar(2.0, t_pole=17000)
    pa = vg.sample(start, priors, vg.OIData(shared_data / "achernar")).posterior["pa"]
    assert float((abs(pa % 360 - 217) < 30).mean()) > 0.7


@pytest.fixture(scope="module")
def mirror_problem():
    return BINARY, make_binary_priors(8), vg.simulate(BINARY, vg.vlti(observables=["v2"]))


@pytest.fixture(scope="module")
def mirror_result(mirror_problem):
    return vg.sample(*mirror_problem, **SHORT_RUN, log_likelihood=True)


@pytest.fixture
def without_mixture(monkeypatch):
    """Make small problems use the algorithm for those with many latents."""
    monkeypatch.setattr(mode_masses, "MAX_MIXTURE_DIMENSION", 0)


def integrate_on_grid(posterior, sizes):
    """The midpoints of a grid in the unit cube as vectors, their masses, and ln Z."""
    axes = [(np.arange(size) + 0.5) / size for size in sizes]
    vectors = posterior.transform_unit_cube(np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)))
    log_likelihoods = posterior.compute_log_likelihoods(vectors)
    log_total = special.logsumexp(log_likelihoods)
    return vectors, np.exp(log_likelihoods - log_total), log_total - np.log(len(vectors))


def make_faint_problem(flux):
    data = vg.simulate(BINARY.set("comp.flux", flux), vg.vlti(hour_angles=[0]), seed=11)
    priors = {"comp.flux": LogUniform(1e-4, 0.1), "comp.dra": Uniform(-10, 10)}
    return BINARY, priors | {"comp.ddec": Uniform(-10, 10)}, data


@pytest.mark.parametrize("flux", [0.006, 0.0045, 1e-5], ids=["aliases", "marginal", "plateau"])
def test_faint_companion_matches_quadrature(flux):
    problem = make_faint_problem(flux)
    vectors, masses, expected = integrate_on_grid(vg.Posterior(*problem), (40, 80, 80))
    idata = vg.sample(*problem, noise="quoted", progress=False)
    draws = np.transpose([idata.posterior[path].values.ravel() for path in problem[1]])
    # No edge crosses the true peak, which the grid could not divide accurately.
    edges = [1e-4, 1e-3, 0.1], *[np.linspace(-10, 10, 5)] * 2
    actual = np.histogramdd(draws, edges)[0] / len(draws)
    assert actual == pytest.approx(np.histogramdd(vectors, edges, weights=masses)[0], abs=0.03)
    assert vg.log_evidence(idata) == pytest.approx(expected, abs=0.1)


def test_evidence_finds_a_plateau_that_has_no_optimum():
    problem = make_faint_problem(0.003)
    local_result = vg.fit(BINARY.set("comp.flux", 0.003), *problem[1:], noise="quoted", starts=1)
    expected = integrate_on_grid(local_result.posterior, (40, 80, 80))[2]
    assert vg.log_evidence(local_result) == pytest.approx(expected, abs=0.2)


def test_mode_weights_count_a_repeated_mode_once(mirror_problem):
    scenes = BINARY, BINARY, BINARY.set(["comp.dra", "comp.ddec"], [-6, 4])
    modes = [vg.fit(scene, *mirror_problem[1:], noise="quoted", starts=1) for scene in scenes]
    assert mode_masses.compute_mode_weights(modes) == pytest.approx([0.25, 0.25, 0.5], abs=0.03)


def test_sample_labels_and_diagnoses_modes_separately(mirror_result):
    dra, modes = (
        mirror_result.posterior["comp.dra"].values,
        mirror_result.sample_stats["mode"].values,
    )
    assert np.array_equal(
        modes == 0, np.sign(dra) == np.sign(vg.best_fit_of(mirror_result).values["comp.dra"])
    )
    assert json.loads(mirror_result.attrs["mode_weights"]) == pytest.approx([0.5, 0.5], abs=0.02)
    assert "has 2 modes" in mirror_result.attrs["warnings"]
    assert az.rhat(mirror_result)["comp.dra"] < 1.03
    second_mode = vg.select_mode(mirror_result, 1)
    assert second_mode.posterior["comp.dra"].std() < 0.02
    assert second_mode.log_likelihood.sizes["draw"] == second_mode.posterior.sizes["draw"] >= 145
    with pytest.raises(vg.VirgilError, match=r"mode must be one of \[0, 1\]"):
        vg.select_mode(mirror_result, 2)


def test_table_lists_modes_separately(mirror_result, tmp_path):
    table = vg.table(vg.load(vg.save(mirror_result, tmp_path / "run.nc")), truth=BINARY)
    rows = table["comp.dra"], table["comp.dra", 1]
    assert sorted(row.value for row in rows) == pytest.approx([-6, 6], abs=0.05)
    assert all(row.error < 0.02 and row.r_hat < 1.05 and row.truth == 6 for row in rows)
    assert "Mode 1 (" in str(table) and r"\%)" in table.to_latex()
    assert [row["mode"] for row in csv.DictReader(io.StringIO(table.to_csv()))] == [*"000000111111"]


def test_plots_show_modes_separately(mirror_result):
    import matplotlib.pyplot as plt

    figure = vg.plots.corner(mirror_result, ["comp.dra", "comp.ddec"])
    assert [text.get_text()[:6] for text in figure.legends[0].get_texts()] == ["Mode 0", "Mode 1"]
    assert abs(float(figure.axes[0].get_title().split()[0])) == pytest.approx(6, abs=0.05)
    ax = vg.plots.image(mirror_result, 40, 20.0)
    pixels = ax.images[0].get_array()
    assert (
        ax.get_title().startswith("Mode 0")
        and min(pixels[:, :15].sum(), pixels[:, 25:].sum()) < 1e-3
    )
    plt.close("all")


def test_arviz_checks_tree_depth_and_prior_sensitivity(mirror_result, mirror_problem):
    depth_limited_result = vg.sample(*mirror_problem, **SHORT_RUN, starts=1, max_depth=1)
    results = az.diagnose(depth_limited_result, show_diagnostics=False, return_diagnostics=True)[1]
    assert results["treedepth"]["pct"] > 50
    expected = -np.log(mirror_result.posterior["comp.flux"].values * np.log(1e4))
    assert mirror_result.log_prior["comp.flux"].values == pytest.approx(expected)
    sensitivity = az.psense_summary(mirror_result).loc["comp.flux"]
    assert sensitivity["prior"] < 0.05 < sensitivity["likelihood"]


def test_sample_with_one_start_covers_only_the_nearest_mode(mirror_result, mirror_problem):
    local_result = vg.sample(*mirror_problem, **SHORT_RUN, starts=1)
    assert (local_result.posterior["comp.dra"] > 0).all() and not local_result.sample_stats[
        "mode"
    ].any()
    assert vg.log_evidence(local_result).method == "bridge"
    assert vg.log_evidence(mirror_result) - vg.log_evidence(local_result) == pytest.approx(
        np.log(2), abs=0.1
    )


def test_bridge_sampling_estimates_unequal_mode_weights(mirror_problem, without_mixture):
    scene, priors, data = mirror_problem
    prior = vg.dist.TruncatedNormal(1.0, 4.0, -8, 8)
    idata = vg.sample(scene, priors | {"comp.dra": prior}, data, **SHORT_RUN, starts=40)
    expected = special.expit(2 * 6 * 1.0 / 4.0**2)
    assert float((idata.posterior["comp.dra"] > 0).mean()) == pytest.approx(expected, abs=0.03)
    evidence, reference = vg.log_evidence(idata), vg.log_evidence(vg.best_fit_of(idata))
    assert evidence.method == "bridge" and evidence == pytest.approx(reference, abs=0.1)


def test_bridge_sampling_counts_overlapping_runs_once(without_mixture):
    data = vg.simulate(BINARY.set("comp.flux", 1e-5), vg.vlti(hour_angles=[0]), seed=11)
    problem = BINARY.set("comp.flux", 0.001), {"comp.dra": Uniform(-7, 7)}, data
    idata = vg.sample(*problem, noise="quoted", starts=20, draws=12_000, progress=False)
    vectors, masses, expected = integrate_on_grid(vg.Posterior(*problem), [2000])
    assert len(vg.best_fit_of(idata).modes) > 1
    assert vg.log_evidence(idata) == pytest.approx(expected, abs=0.1)
    negative_fraction = float((idata.posterior["comp.dra"] < 0).mean())
    assert negative_fraction == pytest.approx(masses[vectors[:, 0] < 0].sum(), abs=0.05)


def test_sample_merges_axial_copies_and_counts_both_in_evidence():
    scene = vg.EllipticalGaussian(2.0, 0.6, pa=30)
    data = vg.simulate(scene, "vlti")
    full_period_result, half_period_result = (
        vg.sample(scene, {"pa": Angle(period=x)}, data, **SHORT_RUN) for x in (360, 180)
    )
    assert (
        not full_period_result.sample_stats["mode"].any()
        and full_period_result.posterior["pa"].std() < 1
    )
    assert vg.log_evidence(full_period_result) == pytest.approx(
        vg.log_evidence(half_period_result), abs=0.05
    )


def test_sample_merges_swapped_components():
    scene = vg.System(star=vg.PointSource(), a=vg.PointSource(0.1, 2), b=vg.PointSource(0.1, -3))
    priors = {"a.dra": Uniform(-5, 5), "b.dra": Uniform(-5, 5)}
    idata = vg.sample(scene, priors, vg.simulate(scene, "vlti"), **SHORT_RUN)
    assert not idata.sample_stats["mode"].any() and idata.posterior["a.dra"].std() < 0.1


def test_sample_merges_inclinations_across_90_degrees():
    scene = vg.GravityDarkenedStar(2.0, omega=0.9, inc=90, pa=40)
    priors = {"inc": IsotropicInclination(), "pa": Angle()}
    idata = vg.sample(
        scene, priors, vg.simulate(scene, "vlti", noise=None), **SHORT_RUN, noise="quoted"
    )
    assert not idata.sample_stats["mode"].any() and idata.posterior["pa"].std() < 2
    assert float((idata.posterior["inc"] > 90).mean()) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("flux", [0.006, 1e-5], ids=["aliases", "plateau"])
def test_sample_resumed_on_an_executor_equals_uninterrupted_run(flux, tmp_path, monkeypatch):
    problem, write = make_faint_problem(flux), sampling.write_checkpoint
    options = SHORT_RUN | {"draws": 100, "tune": 100, "checkpoint_every": 50}
    uninterrupted_run = vg.sample(*problem, **options, checkpoint=tmp_path / "whole.nc")

    def write_and_interrupt(path, state):
        write(path, state)
        if state.draw_count:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sampling, "write_checkpoint", write_and_interrupt)
        vg.sample(*problem, **options, checkpoint=tmp_path / "part.nc")
    with ThreadPoolExecutor(2) as pool:
        resumed_run = vg.sample(*problem, **options, checkpoint=tmp_path / "part.nc", executor=pool)
    for result in resumed_run, vg.load(tmp_path / "part.nc"):
        assert result.posterior["comp.dra"].equals(uninterrupted_run.posterior["comp.dra"])
        assert result.sample_stats["mode"].equals(uninterrupted_run.sample_stats["mode"])


def test_batched_likelihood_and_unit_cube_transform(mirror_problem):
    scene, priors, data = mirror_problem
    posterior = vg.Posterior(scene, priors, data)
    vectors = posterior.transform_unit_cube([[0.5, 0.5, 0.25, 1.0], [0.0, 0.75, 0.5, 0.25]])
    assert vectors == pytest.approx(np.array([[1.55, 0.01, -4, 8], [0.1, 0.1, 0, -4]]))
    expected = [vg.model_loglike(posterior.model_at(vector), data) for vector in vectors]
    assert posterior.compute_log_likelihoods(vectors) == pytest.approx(expected, rel=1e-12)
    assert posterior.compute_log_likelihoods([-1, 0.1, 0, 0]) == -np.inf
    with pytest.raises(vg.VirgilError, match="expected 4 parameters"):
        posterior.compute_log_likelihoods([1, 2])
    with pytest.raises(vg.VirgilError, match="between 0 and 1"):
        posterior.transform_unit_cube([0, 0, 0, 2])


def test_nautilus_agrees_with_quadrature(monkeypatch):
    nautilus = pytest.importorskip("nautilus")
    # Training its networks would take most of a minute.
    small_sampler = functools.partial(nautilus.Sampler, n_live=300, n_networks=0)
    monkeypatch.setattr(nautilus, "Sampler", small_sampler)
    data = vg.simulate(BINARY.set("comp.flux", 1e-5), vg.vlti(hour_angles=[0]), seed=11)
    problem = BINARY.set("comp.flux", 0.001), {"comp.dra": Uniform(-7, 7)}, data
    idata = vg.sample(*problem, noise="quoted", engine="nautilus", **SHORT_RUN)
    vectors, masses, expected = integrate_on_grid(vg.Posterior(*problem), [2000])
    evidence = vg.log_evidence(idata)
    assert evidence.error < 0.05 and evidence == pytest.approx(expected, abs=3 * evidence.error)
    assert float(idata.posterior["comp.dra"].mean()) == pytest.approx(
        masses @ vectors[:, 0], abs=0.5
    )
    with pytest.raises(vg.VirgilError, match="no checkpoint"):
        vg.sample(*problem, engine="nautilus", checkpoint="unused.nc")


def test_sample_merges_axial_copies_with_a_plateau():
    rim = vg.ModulatedGaussianRim(6.0, 1.2, 45, 60, az_amps=0.6, az_pas=150, flux=0.8)
    scene = vg.System(star=vg.UniformDisk(0.4), rim=rim)
    priors = {"rim.diam": Uniform(2, 12), "rim.fwhm": LogUniform(0.1, 5), "rim.pa": Angle()}
    priors |= {"rim.inc": Uniform(0, 90), "rim.az_amps": Uniform(0, 1), "rim.az_pas": Angle()}
    priors["rim.flux"] = LogUniform(0.05, 20)
    idata = vg.sample(scene, priors, vg.simulate(scene, vg.vlti("medium")), **SHORT_RUN)
    assert not idata.sample_stats["mode"].any()
    assert float(abs(idata.posterior["rim.pa"] - 60).max()) < 3
