"""Kinds, units and roles come from annotations."""

import pytest

import virgil as vg
from virgil.parameters.metadata import Kind, Mas, Setting, Vector, Wavelength, parse_annotation

ORBIT = vg.KeplerOrbit(100, 10, 0.2, 40, 30, 60, 12.0)
SCENE = vg.System(
    star=vg.GravityDarkenedStar(1.0, t_pole=9000),
    disk=vg.MultipoleDisk(vg.RadialGP(1, 5), vg.VonMises(2.0)),
    comp=vg.Attached(vg.EllipticalGaussian(1.0), ORBIT, bind={"pa": "line_pa"}),
    halo=vg.GaussianDisk(5.0, vg.GaussianLine(1.0, 2e-6, 1e-9)),
    user=vg.JuliaShape("", "Shape", "{}", {"radius": 1.0, "size": 1.0, "wavel0": 2e-6}),
)


def test_parse_annotation_expands_nested_aliases():
    field = parse_annotation(Setting[Mas | None])
    assert (field.kind, field.unit) == (Kind.SCALAR, "mas")
    assert field.is_setting and field.is_optional and not field.is_wavelength
    field = parse_annotation(Wavelength[Vector])
    assert (field.kind, field.unit, field.is_wavelength) == (Kind.VECTOR, "m", True)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("star.omega", ""),
        ("star.t_eq", "K"),
        ("star.oblateness", ""),
        ("comp.orbit.omega", "deg"),
        ("comp.orbit.t_peri", "MJD"),
        ("comp.offsets.pa", "deg"),
        ("disk.profile.sigma", ""),
        ("disk.harmonics.theta0", "deg"),
        ("halo.sigma", "mas"),
        ("halo.flux.fwhm", "m"),
        ("user.radius", "mas"),
        ("user.size", ""),
    ],
)
def test_unit_matches_annotation(path, expected):
    assert SCENE.unit(path) == expected


def test_is_hyperparameter_selects_process_scales():
    paths = [path for path in SCENE.paths() if SCENE.is_hyperparameter(path)]
    assert paths == ["disk.profile.sigma", "disk.profile.ell"]


def test_set_raises_on_julia_shape_wavelength_in_microns():
    with pytest.raises(vg.VirgilError, match="wavel0 must be in metres"):
        SCENE.set("user.wavel0", 1.65)
