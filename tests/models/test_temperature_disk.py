"""`TemperatureDisk` against worked values and dense quadrature."""

import numpy as np
import pytest
from scipy import constants

import virgil as vg
from tests.models.test_smearing import draw_baselines, predict_visibilities, sum_over_channels
from tests.support.gradients import build_normal_priors, compute_gradient_error
from tests.support.reference_temperature import (
    H_L_N_WAVELENGTHS,
    compute_fluxes,
    compute_max_error,
    draw_temperature_disk,
)
from tests.support.scenes import Case

SILICATE_OPACITY = vg.Nodes(
    [1.0, 0.4, 0.3, 1.2, 4.0, 3.0, 3.8, 1.0],
    1e-6 * np.r_[1.61, 3.41, 8.1, 8.9, 9.8, 10.6, 11.2, 12.8],
)
DUST_DISK = vg.TemperatureDisk(1.1, 30, 1400, -0.54, 52, 74, 2.3, -1, SILICATE_OPACITY)


def build_worked_example():
    """T = 350 K (r/au)^-0.45 and Σ = 10^-3.25 g/cm² (r/au)^-0.58 from 0.1 to 30 au, at 121 pc."""
    mas_per_au = 1e3 / 121
    return vg.TemperatureDisk(
        r_in=0.1 * mas_per_au,
        r_out=30 * mas_per_au,
        t_in=350 * 0.1**-0.45,
        t_index=-0.45,
        inc=np.degrees(np.arccos(0.4)),
        tau_in=10**-3.25 * 0.1**-0.58,
        tau_index=-0.58,
        opacity=vg.Nodes([738.823, 631.189], [3.5e-6, 10.5e-6]),
    )


def measure_flux(disk, wavel):
    """Return the flux of `disk`, from its contrast with a resolved component of known flux."""
    reference_flux = 1e-13
    fraction = vg.System(disk=disk, halo=vg.Resolved(reference_flux)).model(1e-6, 0, wavel).real
    return reference_flux * fraction / (1 - fraction)


def test_worked_example_has_the_expected_fluxes_and_visibilities():
    disk, wavel = build_worked_example(), np.array([3.5e-6, 10.5e-6])
    janskys = measure_flux(disk, wavel) * 1e6 * wavel**2 / constants.c * 1e26
    assert janskys == pytest.approx([0.70097, 4.4975], rel=1.2e-5)
    assert disk.model(0, 50, wavel) == pytest.approx([0.78609, 0.60108], abs=5e-6)


@pytest.mark.parametrize("seed", range(25))
def test_random_disk_matches_dense_quadrature(seed):
    rng = np.random.default_rng(seed)
    assert compute_max_error(draw_temperature_disk(rng), rng) < 1e-6


def test_flux_matches_dense_quadrature_from_the_optical_to_the_millimetre():
    wavel = np.geomspace(1e-6, 1e-3, 12)
    expected = compute_fluxes(DUST_DISK, 0.0, 0.0, wavel)[1]
    assert measure_flux(DUST_DISK, wavel) == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("offset", [0.0, 4.0])
@pytest.mark.parametrize("resolving_power", [12, 300])
def test_channel_average_is_exact_with_opacity_kinks_inside_channels(offset, resolving_power):
    disk, wavel = DUST_DISK.set("dra", offset), np.array([1.6e-6, 3.4e-6, 9.8e-6, 11.2e-6])
    u, v = draw_baselines(np.random.default_rng(0), 130, count=5)
    star = vg.PowerLaw(3e-11, -4)

    def compute_channel_fluxes(samples):
        coherent_flux, total_flux = compute_fluxes(disk, u, v, samples)
        return coherent_flux + star(samples), total_flux[0] + star(samples)

    band = wavel / resolving_power
    expected = sum_over_channels(compute_channel_fluxes, wavel, band, disk.opacity.wavel, 2)
    scene = vg.System(star=vg.PointSource(star), disk=disk)
    assert np.abs(predict_visibilities(scene, u, v, wavel, band) - expected).max() < 1e-6


def test_channel_average_of_a_blurred_disk_matches_the_sum_over_wavelength():
    scene, wavel = vg.Blurred(DUST_DISK, 2.0, 0.5), np.array([1.6e-6, 9.8e-6])
    u, v = draw_baselines(np.random.default_rng(0), 130, count=5)

    def compute_channel_fluxes(samples):
        total_flux = compute_fluxes(DUST_DISK, 0.0, 0.0, samples)[1]
        return total_flux * scene.model(u, v, samples), total_flux

    expected = sum_over_channels(compute_channel_fluxes, wavel, wavel / 20, [1.61e-6], 2)
    assert np.abs(predict_visibilities(scene, u, v, wavel, wavel / 20) - expected).max() < 1e-6


@pytest.mark.parametrize("bandwidth", [False, True])
def test_gradient_matches_finite_differences_across_three_bands(bandwidth):
    disk = DUST_DISK.set(["harmonics", "dra"], [vg.Harmonics(w=[0.2 + 0.1j]), 0.3])
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(3e-11, -4)), disk=disk)
    layout = vg.vlti(
        hour_angles=[0], wavel=H_L_N_WAVELENGTHS, resolving_power=30, bandwidth=bandwidth
    )
    data = vg.simulate(scene, layout.with_errors(v2=0.02, cp=5.0), seed=1)
    posterior = vg.Posterior(scene, build_normal_priors(Case(scene)), data)
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


@pytest.mark.parametrize(
    "changes", [{"t_in": 5.0}, {"inc": 90.0}, {"tau_in": 0.0}, {"opacity": 0.0}, {"t_index": 0.0}]
)
def test_limiting_cases_have_normalized_visibilities(changes):
    disk = DUST_DISK.set(list(changes), changes.values())
    visibilities = disk.model([[0.0], [20.0]], 0, [1.6e-6, 1e-5])
    assert visibilities[0] == pytest.approx(1, abs=1e-6)
    assert np.all(np.abs(visibilities[1]) < 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"r_in": 0.0}, "r_in must be > 0"),
        ({"r_out": 1.0}, "r_out must be > r_in"),
        ({"t_in": -1.0}, "t_in must be > 0"),
        ({"t_index": -60.0}, "t_index must be small enough"),
        ({"tau_in": -1.0}, "tau_in must be >= 0"),
        ({"opacity": vg.Nodes([1, -1], [1e-6, 3e-6])}, "opacity must be >= 0.* at wavel=1.0e-5"),
        ({"r_out": 1e5, "t_index": 0.0, "tau_index": 0.0}, "Resolved"),
    ],
)
def test_model_raises_on_invalid_parameters(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        DUST_DISK.set(list(changes), changes.values()).model(100, 0, [1.6e-6, 1e-5])


def test_is_physical_detects_negative_opacity_and_brightness():
    assert (
        "opacity" in DUST_DISK.set("opacity", vg.Nodes([1, -1], [2e-6, 3e-6])).unphysical_reason()
    )
    assert "negative" in DUST_DISK.set("harmonics", vg.Harmonics([1.5])).unphysical_reason()


def test_harmonic_processes_span_the_disk_by_default():
    harmonics = vg.Harmonics(degree=1, prior=vg.MultipoleKernel(3, 4))
    disk = vg.TemperatureDisk(1, 9, 1500, -0.5, harmonics=harmonics)
    assert disk.get(["harmonics.prior.r_in", "harmonics.prior.r_out"]) == [1, 9]
