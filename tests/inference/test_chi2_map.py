"""Profiles of χ² over one or two parameters."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import virgil as vg
from virgil.dist import LogUniform, Uniform

TRUTH = vg.System(star=vg.UniformDisk(1.2), comp=vg.PointSource(0.02, 6.0, -4.0))
PRIORS = {
    "star.diam": Uniform(0.1, 3),
    "comp.flux": LogUniform(1e-4, 1),
    "comp.dra": Uniform(-8, 8),
    "comp.ddec": Uniform(-8, 8),
}


@pytest.fixture(scope="module")
def best():
    return vg.fit(TRUTH, PRIORS, vg.simulate(TRUTH, "vlti", seed=3), noise="quoted", starts=1)


def test_compute_chi2_map_is_quadratic_in_standard_errors(best):
    sigmas = np.linspace(-2, 2, 5)
    grid = best.values["comp.flux"] + sigmas * best.errors["comp.flux"]
    result = vg.compute_chi2_map(best, {"comp.flux": grid})
    assert result.delta_chi2 == pytest.approx(sigmas**2, abs=0.05)
    assert result.values["comp.flux"] == pytest.approx(grid)


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_compute_chi2_map_uses_inflated_errors():
    data = vg.simulate(TRUTH, "vlti", 1, vg.Noise(v2_gain=0.03, cp_offset=1.0))
    best = vg.fit(TRUTH, PRIORS, data, starts=1)
    assert best.posterior.temperature > 2
    grid = best.values["comp.flux"] + np.array([-1, 1]) * best.errors["comp.flux"]
    result = vg.compute_chi2_map(best, {"comp.flux": grid})
    assert result.delta_chi2 == pytest.approx([1, 1], abs=0.1)


def test_compute_chi2_map_matches_fits_with_fixed_parameters(best):
    axes = {"comp.dra": [5.7, 6.0, 6.4], "comp.ddec": [-3.8, -4.3]}
    result = vg.compute_chi2_map(best, axes)
    priors = {name: prior for name, prior in PRIORS.items() if name not in axes}
    for i, j in np.ndindex(3, 2):
        scene = best.model.set(list(axes), [axes["comp.dra"][i], axes["comp.ddec"][j]])
        expected = vg.fit(scene, priors, best.posterior.data, noise="quoted", starts=1)
        assert result.delta_chi2[i, j] == pytest.approx(expected.chi2 - best.chi2, abs=0.02)
        assert result.values["comp.flux"][i, j] == pytest.approx(expected.model.comp.flux, rel=0.01)


def test_compute_chi2_map_accepts_fixed_parameter(best):
    flux_fit = vg.fit(best.model, {"comp.flux": PRIORS["comp.flux"]}, best.posterior.data, starts=1)
    diam = best.values["star.diam"]
    result = vg.compute_chi2_map(flux_fit, {"star.diam": [diam - 0.1, diam, diam + 0.1]})
    assert result.delta_chi2[1] == pytest.approx(0, abs=0.01) and result.delta_chi2[::2].min() > 100


def test_chi2_map_plot_labels_axes(best):
    axis = np.linspace(-8, 8, 9)
    surface_axes = vg.plots.chi2_map(
        vg.compute_chi2_map(best, {"comp.dra": axis, "comp.ddec": axis})
    )
    assert surface_axes.get_ylabel() == "comp.ddec (mas)" and surface_axes.xaxis_inverted()
    profile_axes = vg.plots.chi2_map(
        vg.compute_chi2_map(best, {"comp.flux": np.geomspace(1e-3, 1, 9)})
    )
    assert profile_axes.get_xscale() == "log" and profile_axes.get_ylabel() == "Δχ²"
    plt.close("all")


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        ({}, "one or two parameters"),
        ({"comp.flx": [0.1, 0.2]}, "did you mean 'comp.flux'"),
        ({"comp.dra": [1, 3, 2]}, "ascending or descending"),
        ({"comp.dra": [0, 9]}, r"within the prior's range \[-8, 8\], got 0 to 9"),
        ({"comp.dra": [0, np.nan]}, "must be finite"),
        (dict.fromkeys(["comp.dra", "comp.ddec"], np.linspace(0, 1, 2000)), "at most 1,000,000"),
    ],
)
def test_compute_chi2_map_raises_on_invalid_grids(best, grids, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.compute_chi2_map(best, grids)
