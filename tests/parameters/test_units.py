"""Quantities are converted wherever a unit applies, and wavelengths are in metres."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy import units as u
from astropy.table import Column, MaskedColumn
from astropy.time import Time, TimeDelta

import virgil as vg
from tests.support.scenes import collect_cases
from virgil.dist import Angle, LogNormal, LogUniform, Normal, Uniform
from virgil.search.grid import Grid
from virgil.storage.encoding import decode, encode
from virgil.units import convert_bandwidths, convert_units, convert_wavelengths

STAR = vg.UniformDisk(1.0)
BINARY = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.05, 1.0, -0.7))
CASES = collect_cases()
ALTERNATIVE_UNITS = {"mas": u.arcsec, "deg": u.rad, "rad": u.deg, "m": u.um, "d": u.yr, "K": u.kK}


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (2 * u.arcsec, "mas", 2000.0),
        ([1, 2] * u.km, "m", [1000, 2000]),
        ((1 * u.arcsec, 5), "mas", (1000, 5)),
        ({"cp": np.pi * u.rad}, "deg", {"cp": 180}),
        (5 * u.percent, "", 0.05),
        (Time("2023-02-25"), "MJD", 60000),
        (TimeDelta(12 * u.h), "d", 0.5),
        (Column([1, 2], unit="arcsec"), "mas", [1000, 2000]),
        (MaskedColumn([1, 2], unit="km", mask=[0, 1]), "m", [1000, np.nan]),
        ((1 + 2j) * u.mJy, "Jy", 0.001 + 0.002j),
    ],
)
def test_convert_units_returns_unitless_values(value, unit, expected):
    actual = convert_units(value, unit, "x")
    assert actual == pytest.approx(expected, nan_ok=True)
    assert not hasattr(actual, "unit")


@pytest.mark.parametrize(
    ("value", "unit"),
    [(1 * u.m, "mas"), (1 * u.mas, ""), (Time("2023-02-25"), "d"), (u.GHz * 1, "m")],
)
def test_convert_units_raises_on_incompatible_unit(value, unit):
    with pytest.raises(vg.VirgilError, match="diam must be"):
        convert_units(value, unit, "diam")


def test_convert_wavelengths_converts_and_checks_range():
    assert convert_wavelengths(299.792458 * u.GHz) == pytest.approx(1e-3)
    assert convert_wavelengths((0, np.inf)) == (0, np.inf) and convert_wavelengths(None) is None
    with pytest.raises(vg.VirgilError, match=r"wavel0 must be in metres.*1\.65e-6"):
        convert_wavelengths([2e-6, 1.65], "wavel0")
    assert convert_bandwidths(50 * u.nm, 2e-6) == pytest.approx(5e-8)
    with pytest.raises(vg.VirgilError, match="bandwidth must be in metres"):
        convert_bandwidths(0.05, 2e-6)


def test_unitless_values_do_not_import_astropy():
    script = "import sys, virgil; virgil.PowerLaw(1.0); sys.exit('astropy.units' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_fit_accepts_quantities():
    assert vg.UniformDisk(0.002 * u.arcsec).diam == pytest.approx(2)
    priors = {"diam": Uniform(0 * u.arcsec, 0.005 * u.arcsec)}
    assert vg.fit(STAR, priors, vg.simulate(STAR, "vlti")).values["diam"] == pytest.approx(
        1, abs=0.02
    )


def test_power_law_raises_on_wavel0_in_microns():
    with pytest.raises(vg.VirgilError, match="wavel0"):
        vg.model_loglike(BINARY.set("comp.flux", vg.PowerLaw(0.05, -2, 1.65)), vg.vlti())


def test_angle_takes_period_as_first_argument():
    assert Angle(180) == Angle(period=180)


@pytest.mark.parametrize("name", CASES)
def test_every_parameter_accepts_a_quantity(name):
    scene = CASES[name].scene
    for path, value in scene.parameters().items():
        unit = scene.unit(path)
        unit = "d" if unit == "MJD" else unit
        quantity = u.Quantity(value, unit).to(ALTERNATIVE_UNITS.get(unit, unit))
        assert scene.set(path, quantity).get(path) == pytest.approx(value, rel=1e-12), path


def test_methods_accept_quantities():
    orbit = vg.KeplerOrbit(1 * u.yr, 0, 0.3, 40, 10, 20, 5, t_ref=Time("2023-02-25"))
    scene = vg.System(star=STAR, comp=vg.Attached(vg.PointSource(vg.PowerLaw(0.1, 2)), orbit))
    time = Time("2023-03-07")
    assert (orbit.period, orbit.t_ref) == (365.25, 60000)
    assert scene.at(time) == scene.at(60010)
    expected = vg.smeared_model(scene, 50, 20, 2e-6, 5e-8, mjd=60010)
    actual = vg.smeared_model(scene, 0.05 * u.km, 20 * u.m, 2 * u.um, 50 * u.nm, mjd=time)
    assert actual == pytest.approx(expected)
    image = scene.render(16, 0.02 * u.arcsec, wavel=2 * u.um, mjd=time)
    assert image == pytest.approx(scene.render(16, 20, wavel=2e-6, mjd=60010))
    assert vg.PowerLaw(1, 1, 1 * u.um)([2, 3] * u.um) == pytest.approx([2, 3])
    axes = vg.plots.image(scene, 16, 0.02 * u.arcsec, wavel=2 * u.um, mjd=time)
    assert axes.get_ylim() == pytest.approx((-10, 10))
    plt.close(axes.figure)


@pytest.mark.parametrize(
    ("action", "name"),
    [
        (lambda: STAR.model(50, 0, 1.65), "wavel"),
        (lambda: STAR.render(wavel=1.65), "wavel"),
        (lambda: vg.smeared_model(STAR, 50, 0, 2e-6, 0.05), "bandwidth"),
        (lambda: vg.PowerLaw(1)(1.65), "wavel"),
        (lambda: vg.PowerLaw(1).set("wavel0", 1650), "wavel0"),
        (lambda: vg.Nodes([1, 2], [1.5, 1.8]), "wavel"),
        (lambda: vg.GaussianLine(1, 2.166, 1e-9), "line_wavel"),
        (lambda: vg.GaussianLine(1, 2.166e-6, 0.001), "fwhm"),
        (lambda: vg.GravityDarkenedStar(1, wavel0=1.65), "wavel0"),
        (lambda: vg.MultipoleDisk(vg.ThinRing(1), wavel0=1.65), "wavel0"),
    ],
)
def test_wavelength_argument_raises_on_microns(action, name):
    with pytest.raises(vg.VirgilError, match=f"{name} must be in metres"):
        action()


def test_decode_accepts_stored_wavelength_in_microns():
    spectrum = vg.PowerLaw.from_fields({"ratio": 1.0, "index": 0.0, "wavel0": 1.65})
    assert decode(encode(spectrum)).set("ratio", 2.0).wavel0 == 1.65


def test_posterior_converts_units_of_priors_and_noise():
    data = vg.simulate(BINARY, vg.vlti(hour_angles=[0]))
    priors = {"comp.dra": vg.PerSet(Normal(0.001 * u.arcsec, 2))}
    noise = vg.Noise(cp_floor=np.pi / 360 * u.rad, cp_offset=Uniform(0, 60 * u.arcmin))
    assert noise == vg.Noise(cp_floor=0.5, cp_offset=Uniform(0, 1))
    posterior = vg.Posterior(BINARY, priors, data, noise=noise)
    for candidate in posterior, decode(encode(posterior)):
        assert vars(candidate.variables[0].prior) == pytest.approx(vars(Normal(1, 2)))
    assert posterior.pack({"comp.dra": 0.003 * u.arcsec})[0] == pytest.approx(3)
    for prior in Uniform(0, 5 * u.m), LogNormal(1 * u.mas, 1):
        with pytest.raises(vg.VirgilError, match="prior of diam"):
            vg.Posterior(STAR, {"diam": prior})
    with pytest.raises(vg.VirgilError, match="convert_units"):
        Uniform(0, 5 * u.mas).sample()


def test_noise_converts_flux_terms_to_data_unit(tmp_path):
    np.savetxt(tmp_path / "uv.txt", [[1e5, 2e5, 0.5, 0, 100]])
    data = vg.OIData.from_uv_table(tmp_path / "uv.txt")
    noise = vg.Noise(total_flux=LogUniform(100 * u.mJy, 2 * u.Jy), vis_re_floor=5 * u.mJy)
    slots = decode(encode(noise)).slots(data)
    assert (slots["total_flux"], slots["vis_re_floor"]) == (LogUniform(0.1, 2), 0.005)


def test_search_grid_accepts_quantities():
    grid = Grid.for_data([vg.vlti()], 0.001 * u.arcsec, 0.02 * u.arcsec, 500 * u.uas)
    assert (grid.min_sep, grid.max_sep, grid.step) == pytest.approx((1, 20, 0.5))
