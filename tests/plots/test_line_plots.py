import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import j1

import virgil as vg
from virgil import dist

LINE_WAVEL, SPEED_OF_LIGHT = 2.1661178e-6, 299_792.458
WAVELENGTHS = LINE_WAVEL * (1 + np.linspace(-800, 800, 41) / SPEED_OF_LIGHT)


def create_layout(observables, hour_angles=0, **options):
    return vg.vlti(hour_angles=hour_angles, wavel=WAVELENGTHS, observables=observables, **options)


@pytest.fixture(scope="module")
def disk_problem():
    profile = vg.RadialPowerLaw(0.4, 1.5, index=-2)
    gas = vg.LineDisk(profile, LINE_WAVEL, 1e-9, 300, 0.4, 80, inc=45, pa=90, v_sys=30)
    scene = vg.System(star=vg.UniformDisk(0.8), gas=gas)
    return scene, vg.simulate(scene, create_layout(["v2", "visphi"]), seed=0)


def test_spectra_show_data_model_and_residuals_by_baseline(disk_problem):
    scene, data = disk_problem
    figure = vg.plots.spectra(data, "v2", x="velocity", scene=scene)
    table, model = data["v2"], vg.predict(scene, data)["v2"]
    assert len(figure.axes) == 12 and figure.axes[-1].get_xlabel() == "Topocentric velocity (km/s)"
    for ax, residual_ax in zip(figure.axes[::2], figure.axes[1::2], strict=True):
        mask = table.stations == ax.texts[0].get_text().split(",")[0]
        assert np.allclose(ax.lines[0].get_data(), [np.linspace(-800, 800, 41), table.value[mask]])
        assert np.allclose(ax.lines[1].get_ydata(), model[mask])
        expected = ((table.value - model) / table.error)[mask]
        assert np.allclose(residual_ax.lines[0].get_ydata(), expected)


def test_spectra_paginate_and_apply_barycentric_correction():
    data = create_layout("v2", ra=85.0)
    options = {"x": "velocity", "line_wavel": LINE_WAVEL, "page": 1, "rows_per_page": 5}
    (ax,) = vg.plots.spectra(data, **options).axes
    assert "6–6 of 6" in ax.get_title() and abs(data.barycentric_velocities[0]) > 1
    assert ax.lines[0].get_xdata()[20] == pytest.approx(data.barycentric_velocities[0], abs=1e-3)


def test_photocenter_track_matches_flux_weighted_offset():
    line = vg.GaussianLine(1.0, LINE_WAVEL, 1e-9)
    scene = vg.System(star=vg.PointSource(), spot=vg.PointSource(line, 0.04, -0.02))
    data = vg.simulate(scene, create_layout("visphi").with_bandwidth(False), noise=None)
    ax = vg.plots.photocenter_track(data, scene=scene)
    points = ax.collections[0]
    flux = np.exp(-4 * np.log(2) * (points.get_array() / SPEED_OF_LIGHT * LINE_WAVEL / 1e-9) ** 2)
    expected = np.outer(flux / (1 + flux), [0.04, -0.02])
    assert len(expected) == 11 and ax.xaxis_inverted()
    assert np.allclose(points.get_offsets(), expected, atol=2e-5)
    assert np.allclose(ax.lines[-1].get_xydata(), expected, atol=2e-5)


def test_channel_maps_share_scale_and_place_receding_side_east(disk_problem):
    scene, velocities = disk_problem[0], np.array([-120, 130, 9000])
    figure = vg.plots.channel_maps(scene, velocities=velocities, npix=16, fov_mas=4)
    blue, red, empty = (ax.images[0].get_array() for ax in figure.axes[:3])
    assert red[:, :8].sum() > 0.9 * red.sum() and blue[:, 8:].sum() > 0.9 * blue.sum()
    fluxes = scene.gas.compute_flux(LINE_WAVEL * (1 + velocities / SPEED_OF_LIGHT))
    assert red.sum() / blue.sum() == pytest.approx(fluxes[1] / fluxes[0]) and not empty.any()


def test_velocity_field_is_keplerian_on_major_axis(disk_problem):
    ax = vg.plots.velocity_field(disk_problem[0], npix=5, fov_mas=5)
    speed = 300 * np.sqrt(0.4) * np.sin(np.radians(45))
    assert np.allclose(ax.images[0].get_array()[2, [1, 3]], [30 + speed, 30 - speed])
    assert ax.images[0].get_extent()[0] == 2.5


def test_summary_selects_line_figures_unless_x_is_given(disk_problem):
    scene, data = disk_problem
    best = vg.fit(scene, {"gas.v_in": dist.Uniform(0, 800)}, data, starts=1, noise="quoted")
    line_titles = {"V²", "Photocentre", "Velocity field"}
    assert line_titles <= {ax.get_title() for ax in vg.plots.summary(best).axes}
    assert not line_titles & {ax.get_title() for ax in vg.plots.summary(best, x="baseline").axes}


def test_v2_curves_follow_airy_pattern_on_log_axis():
    scene = vg.UniformDisk(6.0)
    data = vg.simulate(scene, vg.vlti(hour_angles=0), seed=0)
    ax = vg.plots.observable(data, scene=scene, log=True, curves=True)
    frequency, v2 = ax.lines[1].get_data()
    argument = np.pi * 1e6 * frequency * np.radians(6.0 / 3600e3)
    assert np.allclose(v2, (2 * j1(argument) / argument) ** 2)
    assert ax.get_yscale() == "log" and 0 < ax.get_ylim()[0] < 1 < ax.get_ylim()[1]


def test_line_plots_raise_on_invalid_arguments_and_close_figures(disk_problem):
    scene, data = disk_problem
    plots, single_baseline = vg.plots, data.select(baseline=(data["v2"].baseline.max() - 0.1, 1e3))
    invalid_calls = {
        "line_wavel is required": lambda: plots.spectra(data, x="velocity"),
        "x must be": lambda: plots.spectra(data, x="time"),
        "no spectrum for page=1": lambda: plots.spectra(data, page=1),
        "x_range must be": lambda: plots.spectra(data, x_range=(3e-6, 2e-6)),
        "velocity_range is required": lambda: plots.photocenter_track(data, line_wavel=LINE_WAVEL),
        "not parallel": lambda: plots.photocenter_track(single_baseline, scene=scene),
        "no LineDisk": lambda: plots.channel_maps(scene.star),
        "path must be one of 'gas'": lambda: plots.velocity_field(scene, "star"),
        "no flux at": lambda: plots.channel_maps(scene, velocities=[9000], fov_mas=4),
        "log=True needs": lambda: plots.observable(data, "visphi", log=True),
        "curves=True needs": lambda: plots.observable(data, curves=True),
    }
    for message, plot in invalid_calls.items():
        with pytest.raises(vg.VirgilError, match=message):
            plot()
    assert not plt.get_fignums()
