"""Fixtures that several test packages share."""

import json
import sys

import pytest

import virgil as vg
from virgil import dist

TRUTH = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.1, 4.0, -3.0))
PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.LogUniform(1e-3, 1),
    "comp.dra": dist.Normal(4, 1),
    "comp.ddec": dist.Normal(-3, 1),
}


@pytest.fixture(scope="session")
def binary():
    """The scene, priors and data of a small simulated observation."""
    return TRUTH, PRIORS, vg.simulate(TRUTH, vg.vlti(hour_angles=[-2, 0, 2]), seed=1)


@pytest.fixture(scope="session")
def binary_fit(binary):
    return vg.fit(*binary, seed=5)


@pytest.fixture(scope="session")
def chains(binary):
    return vg.sample(*binary, draws=400, tune=200, chains=2, seed=3, engine="nutpie")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


OBSERVABLE_NAMES = {
    "V2": "v2",
    "T3PHI": "cp",
    "T3AMP": "t3amp",
    "VISAMP": "visamp",
    "VISPHI": "visphi",
}


@pytest.fixture(scope="session")
def manifest(shared_data):
    """The manifest entry of each OIFITS file by path, with counts by virgil's observable names."""

    def rename_observables(counts):
        return {OBSERVABLE_NAMES[key]: count for key, count in counts.items() if count}

    files = json.loads((shared_data / "manifest.json").read_text())["files"]
    files = {file["path"]: file for file in files if file["format"] == "OIFITS"}
    for file in files.values():
        file["counts"] = rename_observables(file["counts"])
        for key in ("counts_by_target", "counts_by_insname"):
            file[key] = {
                name: rename_observables(counts) for name, counts in file.get(key, {}).items()
            }
    return files
