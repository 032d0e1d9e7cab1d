"""Scenes as trees of parameters, and their errors on invalid input."""

import dataclasses

import astropy.units
import numpy as np
import pytest

import virgil as vg


def build_binary():
    return vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(vg.PowerLaw(0.1, 1), 6, -28))


def test_set_returns_a_copy():
    scene = build_binary()
    modified_scene = scene.set(["comp.dra", "comp.flux.index"], [1.0, -2.0])
    assert modified_scene.get(["comp.dra", "comp.flux.index"]) == [1.0, -2.0]
    assert scene == build_binary() != modified_scene
    assert scene.set("comp.flux", 0.02).comp.flux == 0.02
    with pytest.raises(dataclasses.FrozenInstanceError):
        scene.star.diam = 1


def test_constructor_copies_arrays():
    u = np.array([0.3, 0.1])
    disk = vg.LimbDarkenedDisk(1.0, u)
    u[0] = 0.9
    assert disk.u[0] == 0.3


def test_repr_round_trips():
    assert eval(repr(build_binary()), vars(vg)) == build_binary()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: build_binary().get("comp.dre"), "did you mean 'comp.dra'"),
        (lambda: build_binary().set("diam", 1), "did you mean 'star.diam'"),
        (lambda: build_binary().set(["star.diam"], [1, 2]), "1 paths but 2 values"),
        (lambda: build_binary().set("star.diam", np.nan), "diam must be finite"),
        (lambda: vg.UniformDisk("wide"), "diam must be a real number"),
        (lambda: vg.UniformDisk([1, 2]), "diam must be a scalar"),
        (lambda: vg.UniformDisk(1 * astropy.units.m), "diam must be convertible to mas"),
        (lambda: vg.System(), "at least one"),
        (lambda: vg.System(model=vg.PointSource()), "cannot name a part"),
        (
            lambda: build_binary().set("star.diam", -1).model(1, 1, 2e-6),
            "star.diam must be >= 0, got -1",
        ),
        (lambda: vg.System(a=vg.PointSource(0)).model(1, 1, 2e-6), "all be zero"),
        (lambda: build_binary().model([1, 2], [1, 2, 3], 2e-6), "broadcast"),
        (lambda: build_binary().model(1, 1, 0), "wavel must be finite and > 0"),
        (lambda: build_binary().render(10**6), "npix must be between"),
        (lambda: vg.Resolved().render(8), "no flux"),
    ],
)
def test_scene_raises_on_invalid_input(action, message):
    with pytest.raises(vg.VirgilError, match=message):
        action()


def test_dir_lists_component_names():
    scene = build_binary()
    assert {"star", "comp", "flux", "model"} <= set(dir(scene))
    assert "continuum" in dir(vg.Sum(continuum=1.0))
    assert "star" not in dir(scene.star)
