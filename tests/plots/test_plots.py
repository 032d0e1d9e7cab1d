import io
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import virgil as vg
from virgil import dist


def get_scatter_points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_import_loads_no_slow_library():
    script = "import sys, virgil.cli; print({'matplotlib', 'arviz', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_image_has_east_left_and_north_up():
    scene = vg.System(a=vg.GaussianDisk(0.5, dra=6, ddec=3), b=vg.PointSource(1e-6, -20, 0))
    ax = vg.plots.image(scene, 100, colorbar=False)
    ax.figure.canvas.draw()
    brightness = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].sum(axis=2)
    source_pixel, opposite_pixel, center_pixel = ax.transData.transform(
        [(6, 3), (-6, -3), (0, 0)]
    ).astype(int)
    assert source_pixel[0] < center_pixel[0] and source_pixel[1] > center_pixel[1]
    assert (
        brightness[source_pixel[1], source_pixel[0]] > 400
        and brightness[opposite_pixel[1], opposite_pixel[0]] < 50
    )
    assert 20 < ax.get_xlim()[0] < 30 and "b" in [text.get_text() for text in ax.texts]


def test_observable_and_residuals_match_fit(binary_fit, binary):
    table, model = binary[2]["v2"], vg.predict(binary_fit.model, binary[2])["v2"]
    ax = vg.plots.observable(binary_fit, "v2", x="baseline")
    assert np.allclose(get_scatter_points(ax), np.c_[table.baseline, table.value])
    assert np.allclose(ax.lines[-1].get_ydata(), model)
    ax = vg.plots.residuals(binary_fit, "v2", x="wavelength")
    assert np.allclose(get_scatter_points(ax)[:, 0], table.wavel * 1e6)
    assert np.sum(get_scatter_points(ax)[:, 1] ** 2) == pytest.approx(
        binary_fit.chi2_by_observable["v2"].chi2
    )


def test_residuals_wrap_phases_and_use_noise_model(binary):
    scene, priors, data = binary
    shifted_data = data.with_values(cp=data["cp"].value + 360)
    best = vg.fit(scene, priors, shifted_data, noise=vg.Noise(cp_scale=3, cp_floor=2.0))
    expected = (data["cp"].value - vg.predict(best.model, data)["cp"]) / 2.5
    assert np.allclose(get_scatter_points(vg.plots.residuals(best, "cp"))[:, 1], expected)


def test_uv_coverage_includes_conjugate_baselines(binary):
    table, ax = binary[2]["v2"], vg.plots.uv_coverage(binary[2])
    assert ax.xaxis_inverted() and len(get_scatter_points(ax)) == 2 * len(table)
    assert (
        np.abs(get_scatter_points(ax) + [table.u[0], table.v[0]] / table.wavel[0] / 1e6)
        .sum(1)
        .min()
        < 1e-6
    )


def test_posterior_image_matches_mean_and_std_of_renderings(chains):
    figure = vg.plots.posterior_image(chains, 32, 16.0, draws=6)
    images = np.array([scene.render(32, 16.0) for scene in vg.scene_draws(chains, 6)]) / 0.25
    for ax, expected in zip(figure.axes, [images.mean(0), images.std(0)], strict=True):
        assert np.allclose(ax.images[0].get_array(), expected, atol=1e-9)


def test_corner_marks_truth_and_credible_region(chains, binary):
    figure = vg.plots.corner(chains, ["comp.dra", "star.diam"], truth=binary[0])
    pair_ax = figure.axes[1]
    assert (pair_ax.get_xlabel(), pair_ax.get_ylabel()) == ("comp.dra (mas)", "star.diam (mas)")
    assert (pair_ax.lines[0].get_xdata()[0], pair_ax.lines[1].get_ydata()[0]) == (4.0, 1.0)
    draws = np.stack(
        [chains["posterior"][name].values.ravel() for name in ("comp.dra", "star.diam")]
    )
    enclosed_fraction = pair_ax.collections[0].get_paths()[1].contains_points(draws.T).mean()
    assert enclosed_fraction == pytest.approx(0.68, abs=0.08)


def test_summary_keeps_title_literal_and_restores_rc_params(binary_fit):
    original_params = dict(plt.rcParams)
    figure = vg.plots.summary(binary_fit, title=r"$\nonsense{$")
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.get_suptitle() == r"$\nonsense{$" and dict(plt.rcParams) == original_params


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_radial_profile_draws_bands_and_resolution(binary):
    disk = vg.MultipoleDisk(vg.GaussianRing(3.0, 0.6), inc=30)
    data = vg.simulate(disk, binary[2].select(observables="v2"), noise=None)
    priors = {"profile.sigma": dist.Uniform(0.1, 1)}
    result = vg.sample(disk, priors, data, draws=50, tune=50, chains=1, engine="nutpie")
    ax = vg.plots.radial_profile(result, truth=disk)
    (radii, median), (_, truth) = (line.get_data() for line in ax.lines[:2])
    assert np.trapezoid(2 * np.pi * radii * median, radii) == pytest.approx(1, abs=0.02)
    assert np.allclose(median, truth, atol=0.1 * truth.max()) and len(ax.collections) == 2
    resolution = np.degrees(3600e3) / (2 * data["v2"].spatial_frequency.max())
    assert ax.lines[2].get_xdata()[1] == pytest.approx(resolution)


def test_plots_raise_on_invalid_arguments_and_close_figures(binary_fit, chains, binary):
    invalid_calls = {
        "no 'flux'": lambda: vg.plots.observable(binary_fit, "flux"),
        "x must be one of": lambda: vg.plots.data_and_model(binary_fit, x="B"),
        "need a result": lambda: vg.plots.residuals(binary[2]),
        "draws of sample": lambda: vg.plots.corner(binary_fit),
        "did you mean": lambda: vg.plots.corner(chains, ["diam"]),
        "no MultipoleDisk": lambda: vg.plots.radial_profile(chains),
        "positive fov_mas": lambda: vg.plots.image(np.ones((4, 4))),
    }
    for message, plot in invalid_calls.items():
        with pytest.raises(vg.VirgilError, match=message):
            plot()
    assert not plt.get_fignums()


def test_detection_map_peaks_at_companion():
    scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.02, 4.0, -6.0))
    data = vg.simulate(scene, vg.vlti(hour_angles=[-2, 0, 2]), seed=1)
    ax = vg.plots.detection_map(vg.find_companion(data, 10))
    (image,) = ax.images
    values, (left, right, bottom, top) = image.get_array(), image.get_extent()
    row, column = (np.array(np.unravel_index(values.argmax(), values.shape)) + 0.5) / len(values)
    position = left + column * (right - left), top + row * (bottom - top)
    assert position == pytest.approx((4, -6), abs=0.6)
    assert ax.xaxis_inverted() and image.origin == "upper"
    plt.close(ax.figure)
    with pytest.raises(vg.VirgilError, match="the result of contrast_limits"):
        vg.plots.limits(data)


def test_observable_labels_model_in_legend(binary_fit, binary):
    ax = vg.plots.observable(binary_fit, "v2", x="wavelength")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["model"]
    assert vg.plots.observable(binary[2]).get_legend() is None


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_plots_accept_measurement_in_list_and_result(binary):
    scene, _, data = binary
    terms = [vg.Measurement("star.diam", 1.2, 1e-6), data]
    ax = vg.plots.observable(terms, scene=scene)
    assert np.allclose(ax.lines[-1].get_ydata(), vg.predict(scene, data)["v2"])
    best = vg.fit(scene, {"star.diam": dist.Uniform(0.1, 3)}, terms, starts=1)
    expected = vg.predict(scene.set("star.diam", 1.2), data)["v2"]
    assert not np.allclose(expected, ax.lines[-1].get_ydata(), atol=1e-3)
    assert np.allclose(vg.plots.summary(best).axes[0].lines[-1].get_ydata(), expected, atol=1e-4)


def test_plots_raise_on_measurement_without_oidata():
    measurement = vg.Measurement("diam", 2.0, 0.1)
    best = vg.fit(vg.UniformDisk(1.0), {"diam": dist.Uniform(0.1, 3)}, [measurement], starts=1)
    for source in measurement, [measurement], best:
        with pytest.raises(vg.VirgilError, match="at least one OIData"):
            vg.plots.data_and_model(source)
    assert vg.plots.image(best, 16).get_xlim()[0] == pytest.approx(1.2, abs=0.15)
