"""Crescents, spirals, and the Claret and tabulated limb-darkened discs."""

import tomllib

import numpy as np
import pytest

import virgil as vg
from tests.models.test_smearing import draw_baselines, predict_visibilities, sum_over_channels
from tests.support.scenes.shapes import MU, ROW_WAVEL, ROWS
from tests.support.shape_sweep import FAMILIES, measure_error
from virgil import dist
from virgil.cli.toml_values import NodeReader

U, V = np.random.default_rng(0).uniform(-100, 100, (2, 24))
Tabulated = vg.TabulatedLimbDarkenedDisk


@pytest.mark.parametrize("family", FAMILIES)
def test_random_shapes_match_brute_force_sum(family):
    assert np.max([measure_error(family, seed) for seed in range(12)]) < 1e-6


@pytest.mark.parametrize(
    "scene, expected_scene",
    [
        (vg.Crescent(4, 0), vg.UniformDisk(8)),
        (vg.Crescent(4, 4 - 1e-7), vg.MultipoleDisk(vg.ThinRing(4))),
        (vg.ArchimedeanSpiral(0, 2, 3), vg.EllipticalGaussian(3)),
        (vg.ClaretLimbDarkenedDisk(8, [0, 0.6, 0, 0]), vg.LimbDarkenedDisk(8, [0.6])),
        (Tabulated(8, [1, 0], [5, 2]), vg.LimbDarkenedDisk(8, [0.6])),
        (Tabulated(8, [0.3], [2]), vg.UniformDisk(8)),
        (Tabulated(8, [0, 0.6, 0.6, 1], [0, 0, 1, 1]), vg.UniformDisk(6.4)),
        (Tabulated(0, MU, ROWS, ROW_WAVEL), vg.PointSource()),
    ],
)
def test_limiting_shape_matches_simpler_model(scene, expected_scene):
    assert np.abs(scene.model(U, V, 2e-6) - expected_scene.model(U, V, 2e-6)).max() < 1e-6


@pytest.mark.parametrize("row_count", [3, 80])
def test_smeared_atmosphere_matches_channel_average(row_count):
    rng, wavel, band = np.random.default_rng(2), np.array([1.6e-6, 2.1e-6]), np.array([2e-7, 3e-7])
    row_wavel = np.linspace(1.55e-6, 2.15e-6, row_count)
    disk = Tabulated(9, MU, rng.random((row_count, len(MU))), row_wavel)
    u, v = draw_baselines(rng, 130)
    expected = sum_over_channels(
        lambda samples: (disk.model(u, v, samples), np.ones_like(samples)),
        wavel,
        band,
        row_wavel,
        interval_count=2,
    )
    assert np.abs(predict_visibilities(disk, u, v, wavel, band) - expected).max() < 1e-5


def test_fit_of_tabulated_disk_survives_saving(tmp_path):
    truth = Tabulated(4.0, MU, ROWS, ROW_WAVEL)
    data = vg.simulate(truth, vg.vlti("large"), seed=0)
    result = vg.fit(truth.set("diam", 1.0), {"diam": dist.Uniform(0.1, 30)}, data)
    assert result.values["diam"] == pytest.approx(4.0, abs=4 * result.errors["diam"])
    result.save(tmp_path / "fit.nc")
    assert vg.load(tmp_path / "fit.nc").model == result.model


@pytest.mark.parametrize(
    "scene, message",
    [
        (vg.Crescent(2, 3), "r_out must be > r_in=3.0, got 2.0"),
        (vg.Crescent(3, 2, ecc=1.5), r"ecc must be in \[-1, 1\]"),
        (vg.ArchimedeanSpiral(3, 0, 1), "turns must be > 0"),
        (vg.ArchimedeanSpiral(300, 1e4, 0), "more than the limit of 65536 nodes"),
        (vg.ClaretLimbDarkenedDisk(3, [0.5, 0.1]), "a must be a vector of 4 coefficients"),
        (Tabulated(3, MU, ROWS), r"shape \(1, 5\), got \(3, 5\)"),
        (Tabulated(3, MU, np.transpose(ROWS), ROW_WAVEL), r"shape \(3, 5\), got \(5, 3\)"),
        (Tabulated(3, [], []), "intensity must not be empty"),
        (Tabulated(3, [0, 1, 0.5], [1, 1, 1]), "mu must be ascending or descending"),
        (Tabulated(3, [0, 45, 90], [1, 1, 1]), r"mu must be in \[0, 1\], got 90"),
        (Tabulated(3, MU, ROWS, [2e-6, 2e-6, 3e-6]), "wavel must be > 0, and strictly"),
        (Tabulated(3, [0, 1], [0, 0]), "total flux of each row of intensity must be > 0"),
        (Tabulated(3, [0, 1], [1, 1], diam_ratio=0), "diam_ratio must be > 0"),
        (Tabulated(1e6, [0, 1], [1, 1]), "limit of 1303 fringes"),
    ],
)
def test_model_raises_on_invalid_shape(scene, message):
    with pytest.raises(vg.VirgilError, match=message):
        scene.model(100, 0, 2e-6)


@pytest.mark.parametrize(
    "scene",
    [
        vg.Crescent(3, 1, fade=1.2),
        vg.ClaretLimbDarkenedDisk(3, [1.2, 0, 0, 0]),
        Tabulated(3, [0, 1], [-0.1, 1]),
    ],
)
def test_negative_brightness_is_unphysical(scene):
    assert not scene.is_physical()


def test_toml_table_builds_modified_atmosphere(tmp_path):
    text = """
    type = "Blurred"
    fwhm = 1.5
    [source]
    type = "TabulatedLimbDarkenedDisk"
    diam = 3
    mu = [1, 0.2]
    intensity = [[1, 0.5], [1, 0.7]]
    wavel = [1.6e-6, 2.2e-6]
    """
    scene = NodeReader(tmp_path, allow_julia=False).build_node(tomllib.loads(text), "scene")
    disk = Tabulated(3, [1, 0.2], [[1, 0.5], [1, 0.7]], [1.6e-6, 2.2e-6])
    assert scene == vg.Blurred(disk, 1.5)


@pytest.mark.parametrize(
    "build_scene",
    [
        lambda scale: Tabulated(6 * scale, MU, ROWS, ROW_WAVEL),
        lambda scale: vg.Blurred(vg.Crescent(4, 2 * scale, 0.5), scale, 0.3 * scale),
        lambda scale: vg.Inclined(vg.ArchimedeanSpiral(3 * scale, 1.2, 1), 40 * scale, 20),
    ],
    ids=["atmosphere", "blurred crescent", "inclined spiral"],
)
def test_chromatic_shape_matches_shape_at_each_wavelength(build_scene):
    wavel = np.linspace(1.55e-6, 2.2e-6, U.size)
    expected = [build_scene(w / 2e-6).model(u, v, w) for u, v, w in zip(U, V, wavel, strict=True)]
    assert np.abs(build_scene(vg.WAVELENGTH / 2e-6).model(U, V, wavel) - expected).max() < 1e-6
