"""The limits, symmetries and node counts that define the rim, the arc, the cone and the disc."""

import numpy as np
import pytest

import virgil as vg
from tests.support.reference_rings import MAS, compute_reference_visibility
from virgil import harmonics

U, V = np.random.default_rng(0).uniform(-100, 100, (2, 30))
WAVEL = 1.6e-6
MODULATION = {"az_amps": [0.4, 0.3], "az_pas": [200.0, 35.0]}
CONE = vg.TruncatedCone(1.5, 50, 2, 2.5, 0.8, 35, 110, **MODULATION)


def compute_max_difference(scene, other_scene):
    return np.abs(scene.model(U, V, WAVEL) - other_scene.model(U, V, WAVEL)).max()


def test_arc_with_large_radius_equals_elliptical_gaussian():
    arc = vg.GaussianArc(1e6, 1.0, 3.0, pa=90, dra=-1e6)
    assert (
        compute_max_difference(arc, vg.EllipticalGaussian(np.hypot(3, 1), 1 / np.hypot(3, 1), 0))
        < 1e-5
    )


def test_long_arc_equals_uniform_ring():
    assert (
        compute_max_difference(
            vg.GaussianArc(4, 0.8, 1e5, 70), vg.ModulatedGaussianRim(8, 0.8, 0, 0)
        )
        < 1e-7
    )


def test_short_arc_uses_quadrature():
    long_arc, short_arc = vg.GaussianArc(20, 0.5, 1.1), vg.GaussianArc(20, 0.5, 0.9)
    series_arc = short_arc.set("degree", 400)
    assert (long_arc.quadrature, short_arc.quadrature, series_arc.quadrature) == (
        False,
        True,
        False,
    )
    assert compute_max_difference(short_arc, series_arc) < 1e-7
    assert (
        compute_max_difference(short_arc, short_arc.set("nodes", 128))
        < 1e-7
        < compute_max_difference(short_arc, short_arc.set("nodes", 5))
    )
    assert compute_max_difference(long_arc, long_arc.set("degree", 3)) > 0.01


def test_arc_equals_thin_von_mises_ring():
    ring = vg.MultipoleDisk(vg.ThinRing(5), vg.VonMises(8 * np.log(2) * (5 / 4) ** 2, 200))
    assert compute_max_difference(vg.GaussianArc(5, 0.7, 4, 200), ring.set("blur_fwhm", 0.7)) < 1e-6


def test_negating_cone_tilt_mirrors_azimuths():
    flipped_cone = CONE.set("tilt", -35.0)
    assert (
        compute_max_difference(flipped_cone, CONE.set("az_pas", 2 * CONE.pa + 180 - CONE.az_pas))
        < 1e-12
    )
    assert compute_max_difference(flipped_cone, CONE) > 0.01
    assert (
        compute_max_difference(flipped_cone.set("az_amps", [0, 0]), CONE.set("az_amps", [0, 0]))
        < 1e-12
    )


def compute_peak_pa(symmetric_shape):
    """Return the position angle (radians) towards which a first harmonic shifts the flux."""
    residual_image = symmetric_shape.set("az_amps", 0.8).render(101, 30) - symmetric_shape.render(
        101, 30
    )
    axis = -np.arange(101)
    return np.arctan2(residual_image.sum(0) @ axis, residual_image.sum(1) @ axis)


@pytest.mark.parametrize(
    ("tilt", "azimuth", "expected_pa"), [(40, 90, 90), (40, 0, 0), (-40, 0, 180)]
)
def test_cone_modulation_peaks_at_expected_pa(tilt, azimuth, expected_pa):
    cone = vg.TruncatedCone(0, 60, 2, 1, 0.5, tilt, pa=0, az_amps=0.0, az_pas=azimuth)
    assert np.cos(compute_peak_pa(cone) - np.radians(expected_pa)) > 0.999


def test_rim_azimuth_is_measured_in_rim_plane():
    angle = compute_peak_pa(vg.ModulatedGaussianRim(20, 1, 60, 30, 0.0, 30 + 50)) - np.radians(30)
    assert np.tan(angle) == pytest.approx(0.5 * np.tan(np.radians(50)), rel=1e-3)


@pytest.mark.parametrize(
    ("ring_count", "max_frequency", "tolerance"), [(24, 0.1, 1e-5), (48, 0.3, 1e-8)]
)
def test_cone_converges_with_n_rings(ring_count, max_frequency, tolerance):
    cone = vg.TruncatedCone(3.8, 62.5, 2.7, 13.8, 2.0, 25, 14)
    length, angle = max_frequency * WAVEL / MAS * np.linspace(0.3, 1, 8), np.arange(8)
    u, v = length * np.sin(angle), length * np.cos(angle)
    expected = compute_reference_visibility(cone, u, v, WAVEL)
    assert np.abs(cone.set("n_rings", ring_count).model(u, v, WAVEL) - expected).max() < tolerance
    assert (
        np.abs(cone.set("n_rings", ring_count // 4).model(u, v, WAVEL) - expected).max()
        > 10 * tolerance
    )


def test_linear_harmonics_reproduce_rim():
    rim = vg.ModulatedGaussianRim(9, 1.1, 50, 110, **MODULATION)
    linear_harmonics = harmonics.from_legacy(rim.az_amps, rim.az_pas, rim.pa)
    assert (
        compute_max_difference(
            rim, vg.MultipoleDisk(vg.ThinRing(4.5), linear_harmonics, None, 50, 110, 1.1)
        )
        < 1e-12
    )


def test_linear_harmonics_reproduce_cone():
    sine = np.sin(np.radians(CONE.alpha))
    disk = vg.MultipoleDisk(
        vg.ExpTail(CONE.s0 * sine, CONE.length * sine, cutoff=5),
        harmonics.from_legacy(CONE.az_amps, CONE.az_pas, CONE.pa, "cone"),
        vg.Cone(CONE.alpha, CONE.tip),
        inc=90 - CONE.tilt,
        pa=CONE.pa - 90,
    )
    assert compute_max_difference(disk, CONE.set("width", 0.0)) < 1e-7


def test_inclined_rim_has_uniform_peak_intensity():
    image = vg.ModulatedGaussianRim(20, 2.5, 60, 90).render(201, 30.15)
    assert image[100].max() == pytest.approx(image[:, 100].max(), rel=0.01)


def test_visibility_is_real_only_for_symmetric_disk():
    disk = vg.MultipoleDisk(vg.RadialPowerLaw(2, 7, -1), inc=55, pa=20)
    values = disk.model(U, V, WAVEL)
    assert not values.imag.any()
    assert values.real.min() < 0
    assert not disk.set("harmonics", vg.Harmonics([0, 0.3])).model(U, V, WAVEL).imag.any()
    for path, value in {"dra": 1, "harmonics": vg.Harmonics(0.3), "height": vg.Cone(70)}.items():
        assert np.abs(disk.set(path, value).model(U, V, WAVEL).imag).max() > 0.01


def test_height_shifts_ring_towards_pa_plus_90():
    ring = vg.MultipoleDisk(vg.ThinRing(4), inc=30, pa=0)
    assert (
        compute_max_difference(
            ring.set("height", vg.PowerLawHeight(3, 4, 1.3)), ring.set("dra", 1.5)
        )
        < 1e-12
    )


def test_cutoff_of_five_removes_under_one_percent_of_flux():
    full_disk, truncated_disk = (vg.MultipoleDisk(vg.ExpTail(1e3, 1, cutoff=x)) for x in (None, 5))
    flux_fraction = full_disk.radial_profile(1001) / truncated_disk.radial_profile(1001)
    assert 1 - flux_fraction == pytest.approx(0.007, abs=5e-4)


@pytest.mark.parametrize(
    "disk",
    [
        vg.MultipoleDisk(vg.RadialPowerLaw(2, 25, -1)),
        vg.MultipoleDisk(vg.Gap(vg.RadialPowerLaw(2, 12), 6, 0.2)),
        vg.MultipoleDisk(vg.ExpTail(2, 3, cutoff=5), height=vg.Cone(15), inc=80),
    ],
    ids=["fringes", "gap", "height"],
)
def test_suggest_n_r_reaches_tolerance(disk):
    data = vg.OIData.from_arrays(v2={"u": U, "v": V, "wavel": WAVEL, "value": 0 * U, "error": 1})
    ring_count = disk.suggest_n_r(data)
    assert (
        ring_count >= np.pi * np.hypot(U, V).max() * MAS / WAVEL * np.ptp(disk.radial_range()) + 12
    )
    assert (
        compute_max_difference(disk, disk.set("n_r", ring_count))
        < 1e-6
        < compute_max_difference(disk, disk.set("n_r", ring_count // 4))
    )


def test_negative_brightness_is_unphysical():
    ring = vg.MultipoleDisk(vg.GaussianRing(5, 0.5), vg.Harmonics([0.6, 0.3], [0, 0.26]))
    assert ring.is_physical()  # the sum of the amplitudes is < 1
    negative_ring = ring.set(
        "harmonics", vg.Harmonics([0.7, -0.7])
    )  # the rms of the amplitudes is < 1
    assert negative_ring.min_intensity() == pytest.approx(-0.4)
    assert "negative" in negative_ring.unphysical_reason()
    assert not ring.set("harmonics", vg.VonMises(20, degree=3)).is_physical()
    assert ring.set("harmonics", vg.VonMises(20)).min_intensity() > -1e-7
    assert not CONE.set("az_amps", [0.9, 0.9]).is_physical()
    assert vg.GaussianArc(20, 1, 2, degree=2).is_physical()


RING = vg.GaussianRing(4, 1)
INVALID_CONSTRUCTORS = {
    "sigma must be > 0": lambda: vg.MultipoleDisk(vg.GaussianRing(4, 0)),
    "r_in < r_out": lambda: vg.MultipoleDisk(vg.RadialPowerLaw(4, 3)),
    "index must be > -2": lambda: vg.MultipoleDisk(vg.RadialPowerLaw(1, 5, -2.5, edge_sigma=0.5)),
    "other than a ThinRing": lambda: vg.MultipoleDisk(vg.Gap(vg.ThinRing(3), 3, 1)),
    "must be a Profile": lambda: vg.MultipoleDisk(vg.RadialLinear(1)),
    "weight must be >= 0": lambda: vg.MultipoleDisk(vg.RadialSum(a=RING, b=(RING, -1))),
    "must be a profile or": lambda: vg.RadialSum(a=3.0),
    "wavel0 must be > 0": lambda: vg.MultipoleDisk(RING, spectral_index=1.0),
    "flux must be a number": lambda: vg.MultipoleDisk(
        RING, flux=vg.PowerLaw(1), spectral_index=1.0, wavel0=2e-6
    ),
    "n_r must be in": lambda: vg.MultipoleDisk(RING, n_r=0),
    "n_r must be <= 150": lambda: vg.MultipoleDisk(vg.ExpTail(1, 1), n_r=200),
    "alpha must be": lambda: CONE.set("alpha", 120),
    "same length": lambda: CONE.set("az_pas", [1.0]),
    "length must be > 0": lambda: vg.GaussianArc(4, 1, 0),
    "belong to the linear form": lambda: vg.Harmonics([0.1], re=[0.1]),
    "cannot have 2 coefficients": lambda: vg.Harmonics([0.1, 0.1], degree=1),
    "needs a degree": lambda: vg.Harmonics(prior=vg.MultipoleKernel(1, 1)),
    "nu must be": lambda: vg.RadialGP(1, 5, nu=2),
    "n_r must equal .*=3, got 8": lambda: vg.MultipoleDisk(vg.RadialGP(1, 5, z=[0, 0, 0]), n_r=8),
}


@pytest.mark.parametrize("message", INVALID_CONSTRUCTORS)
def test_ring_models_raise_on_invalid_arguments(message):
    with pytest.raises(vg.VirgilError, match=message):
        INVALID_CONSTRUCTORS[message]().model(U, V, WAVEL)
