"""The options of spectral data in a run file."""

import numpy as np
import pytest

import virgil as vg
from virgil.cli.run_file import read_run_file

RUN_TOML = """
[data]
files = "night.fits"
observables = ["v2", "flux"]
differential = "v2"
continuum_degree = { flux = 3 }
line_spread = 1e-9
velocity_frame = "topocentric"
telluric_template = { file = "sky.txt", wavel_unit = "nm" }
[scene]
type = "UniformDisk"
diam = 1
[priors]
diam = { type = "Uniform", low = 0, high = 2 }
"""


def test_read_run_file_applies_spectral_options(tmp_path):
    wavel, transmission = np.linspace(2160, 2170, 21), np.linspace(0.5, 1, 21)
    night = vg.vlti(ra=100.0, hour_angles=0, wavel=1e-9 * wavel, observables=["v2", "flux"])
    night.write(tmp_path / "night.fits")
    np.savetxt(tmp_path / "sky.txt", np.column_stack([wavel, transmission]))
    (path := tmp_path / "run.toml").write_text(RUN_TOML)
    data = read_run_file(path).problem["data"]
    assert data["v2"].kind.all() and data.velocity_frame == "topocentric"
    assert set(data["flux"].degree) == {3} and set(data["flux"].spread) == {1e-9}
    np.testing.assert_allclose(data["flux"].transmission[:21], transmission, atol=1e-3)
    path.write_text(RUN_TOML.replace(', wavel_unit = "nm"', ""))
    with pytest.raises(vg.VirgilError, match="data.telluric_template.*wavel_unit"):
        read_run_file(path)
