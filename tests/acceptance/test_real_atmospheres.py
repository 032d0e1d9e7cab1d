"""The diameter of α Cen A under three limb-darkening laws, against an independent fit."""

import numpy as np
import pytest

import virgil as vg
from virgil import dist

H_BAND_COLUMN = 5


def read_atmosphere(path, **options):
    table = np.loadtxt(path)
    return vg.TabulatedLimbDarkenedDisk(1.0, table[:, 0], table[:, H_BAND_COLUMN], **options)


@pytest.mark.parametrize(
    "build_scene, expected_diam, expected_error",
    [
        (
            lambda _: vg.ClaretLimbDarkenedDisk(1.0, [0.7127, -0.0452, -0.2643, 0.1311]),
            8.4951,
            0.0023,
        ),
        (lambda directory: read_atmosphere(directory / "ld_t5800g425_surface.dat"), 8.4415, 0.0021),
        (
            lambda directory: read_atmosphere(
                directory / "ld_satlas_surface.2t5800g425m11.dat", diam_ratio=0.998241
            ),
            8.5104,
            0.0025,
        ),
    ],
    ids=["claret", "planar", "spherical"],
)
def test_fit_recovers_alpha_cen_a_diameter(shared_data, build_scene, expected_diam, expected_error):
    directory = shared_data / "alpha_cen_a_nights"
    paths = sorted(directory.glob("*.fits"))
    # The independent fit counts the repeated exposures of these files twice.
    data = vg.OIData(paths, observables=("v2",), bandwidth=False, drop_duplicates=False)
    points = data["v2"]
    data = data.with_errors(v2=np.maximum(points.error, 0.01 * np.abs(points.value)))
    assert data.counts == {"v2": 432}
    result = vg.fit(build_scene(directory), {"diam": dist.Uniform(0.1, 30)}, data, noise="quoted")
    assert result.values["diam"] == pytest.approx(expected_diam, abs=expected_error)
