"""Continuum polynomials, absolute fluxes, tellurics and barycentric lines in the likelihood."""

import astropy.units as u
import numpy as np
import pytest
from numpy.polynomial import legendre

import virgil as vg
from tests.support.gradients import compute_gradient_error
from virgil import Noise, dist

WAVELENGTHS = np.linspace(2.15e-6, 2.18e-6, 40)
ABSCISSAE = np.interp(1 / WAVELENGTHS, 1 / WAVELENGTHS[[-1, 0]], [-1, 1])
TRANSMISSION = 1 - 0.4 * np.sin(np.arange(40) / 1.7) ** 8
AMPLITUDES = ("v2", "t3amp", "visamp", "flux")
PRIORS = {
    "a.diam": dist.Uniform(0.1, 3),
    "b.dra": dist.Uniform(-5, 5),
    "b.flux.line.amplitude": dist.Uniform(0, 1),
    "b.flux.line.line_wavel": dist.Uniform(2.16e-6, 2.17e-6),
}


def build_binary(line_wavel=2.166e-6):
    spectrum = vg.Sum(continuum=0.2, line=vg.GaussianLine(0.3, line_wavel, 4e-9))
    return vg.System(a=vg.UniformDisk(1.0), b=vg.PointSource(spectrum, 1.0, -2.0))


def build_night(observables, **options):
    options = {"hour_angles": [-1, 1], "bandwidth": False} | options
    return vg.vlti(wavel=WAVELENGTHS, observables=observables, **options)


def compute_chi2(scene, data, **options):
    return np.sum(vg.whitened_residuals(scene, data, **options) ** 2)


def draw_polynomials(data, name, degree, rng):
    """One polynomial for each spectrum. Those of closure phases come from their baselines."""
    if name != "cp":
        return legendre.legval(ABSCISSAE, rng.normal(size=(degree + 1, data.counts[name] // 40)))
    phases = legendre.legval(ABSCISSAE, rng.normal(size=(degree + 1, data.n_frames, 9, 9)))
    frame, a, b, c = (data[name].columns[key][::40] for key in ("frame", "sta1", "sta2", "sta3"))
    return phases[frame, a, b] + phases[frame, b, c] - phases[frame, a, c]


@pytest.mark.parametrize("name", [*AMPLITUDES, "visphi", "cp"])
@pytest.mark.parametrize("degree", [1, 5])
def test_polynomial_continuum_is_marginalised(name, degree):
    data = vg.simulate(build_binary(), build_night(name), noise=None)
    polynomials = draw_polynomials(data, name, degree, np.random.default_rng(0)).ravel()
    value = data[name].value
    value = value * (1 + 0.05 * polynomials) if name in AMPLITUDES else value + 10 * polynomials
    data = data.with_values({name: value})
    data = data if name == "flux" else data.to_differential()
    data = data.with_continuum_degree(degree)
    assert compute_chi2(build_binary(), data) < 1e-10
    np.testing.assert_allclose(vg.predict(build_binary(), data)[name], value, atol=1e-7)
    assert compute_chi2(build_binary(), data.with_continuum_degree(degree - 1)) > 1
    row_count = data.counts[name] // 40 * (0.75 if name == "cp" else 1)
    penalty_count = data.counts[name] * (name not in AMPLITUDES)
    residual_count = vg.whitened_residuals(build_binary(), data).size
    assert residual_count == row_count * (40 - degree - 1) + penalty_count


@pytest.mark.parametrize("name", ["flux", "v2"])
def test_amplitude_chi2_matches_least_squares(name):
    night, rng = build_night(name), np.random.default_rng(1)
    model = vg.simulate(build_binary(), night, noise=None)[name].value
    error = rng.uniform(0.01, 0.03, model.size)
    data = night.with_values({name: model + error * rng.normal(size=model.size)})
    data = data.with_errors({name: error})
    data = (data if name == "flux" else data.to_differential()).with_continuum_degree(3)
    expected = sum(
        np.linalg.lstsq(legendre.legvander(ABSCISSAE, 3) * shape[:, None], value)[1][0]
        for shape, value in zip(
            (model / error).reshape(-1, 40), (data[name].value / error).reshape(-1, 40), strict=True
        )
    )
    assert compute_chi2(build_binary(), data) == pytest.approx(expected, rel=1e-9)


def test_closure_phase_chi2_matches_least_squares():
    night = build_night("cp", hour_angles=0, errors={"cp": 0.01})
    model = vg.simulate(build_binary(), night, noise=None)["cp"].value
    data = vg.simulate(build_binary(), night, seed=2)
    deviations = (data["cp"].value - model).reshape(4, 40).T / 0.01
    # With equal errors, three quarters of the triangles' χ² is independent.
    expected = 0.75 * np.linalg.lstsq(legendre.legvander(ABSCISSAE, 2), deviations)[1].sum()
    data = data.to_differential().with_continuum_degree(2)
    assert compute_chi2(build_binary(), data) == pytest.approx(expected, rel=1e-5)


def build_calibrated_data(scale=1.0):
    """The flux and the correlated flux of `build_binary`, read as W m⁻² µm⁻¹, in Jy."""
    scene = build_binary()
    flux = (1 + scene.b.flux(WAVELENGTHS)) * scale * u.Unit("W / (m2 um)")
    flux = flux.to("Jy", u.spectral_density(WAVELENGTHS * u.m))
    columns = {"wavel": WAVELENGTHS, "error": 0.01 * flux}
    visamp = columns | {"u": 60.0, "v": 20.0, "kind": "correlated flux"}
    visamp["value"] = flux * abs(scene.model(60.0, 20.0, WAVELENGTHS))
    return vg.OIData.from_arrays(flux=columns | {"value": flux}, visamp=visamp)


def test_flux_calibration_compares_absolute_fluxes():
    data, noise = build_calibrated_data(1.1), Noise(flux_calibration=1.1)
    assert compute_chi2(build_binary(), data, noise=noise) < 1e-15
    chi2 = compute_chi2(build_binary(), data, noise=Noise(flux_calibration=1.0))
    assert chi2 == pytest.approx(
        sum(np.sum((data[x].value / data[x].error / 11) ** 2) for x in data)
    )
    noise = Noise(flux_calibration=dist.Uniform(0.8, 1.2))
    best = vg.fit(build_binary(), {"a.diam": PRIORS["a.diam"]}, data, noise=noise, starts=1)
    assert best.values == pytest.approx({"a.diam": 1.0, "noise.flux_calibration": 1.1}, abs=1e-4)


def test_relative_scene_has_free_flux_scales():
    posterior = vg.Posterior(build_binary(), {}, build_calibrated_data(1e-12))
    assert posterior.labels == ["noise.total_flux"]
    flux = build_calibrated_data(1e-12).select(observables="flux")
    assert compute_chi2(build_binary(), flux) < 1e-15


def test_flux_calibration_raises_on_counts_or_total_flux():
    with pytest.raises(vg.VirgilError, match="flux_unit"):
        vg.predict(build_binary(), build_night("flux"), noise=Noise(flux_calibration=1))
    with pytest.raises(vg.VirgilError, match="only one"):
        Noise(flux_calibration=1, total_flux=2)


def test_telluric_exponent_is_fitted_for_each_data_set():
    data_sets = []
    for exponent in (0.7, 1.6):
        data = vg.simulate(build_binary(), build_night("flux", dates=60000 + exponent), noise=None)
        response = TRANSMISSION**exponent * (1 + 0.1 * ABSCISSAE - 0.2 * ABSCISSAE**2)
        data = data.with_values(flux=(data["flux"].value.reshape(-1, 40) * response).ravel())
        data_sets.append(data.with_tellurics(WAVELENGTHS, TRANSMISSION))
    name = "b.flux.line.amplitude"
    scene = build_binary().set(name, 0.1)
    best = vg.fit(scene, {name: PRIORS[name]}, data_sets, noise="quoted", starts=1)
    expected = {name: 0.3, "noise.0.telluric_exponent": 0.7, "noise.1.telluric_exponent": 1.6}
    assert best.values == pytest.approx(expected, abs=2e-3)


def test_fit_warns_on_flux_without_telluric_correction():
    value = 1 + build_binary().b.flux(WAVELENGTHS)
    data = vg.OIData.from_arrays(flux={"wavel": WAVELENGTHS, "value": value, "error": 0.01})
    priors = {"b.flux.line.amplitude": dist.Uniform(0, 1)}
    with pytest.warns(vg.VirgilWarning, match="no telluric correction.*bias"):
        vg.fit(build_binary(), priors, data, starts=1)


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_gradient_matches_finite_differences(is_calibrated):
    if is_calibrated:
        data, noise = build_calibrated_data(), Noise(flux_calibration=dist.Uniform(0.5, 2))
    else:
        night = build_night([*AMPLITUDES, "visphi", "cp"], ra=100.0, bandwidth=True)
        data = vg.simulate(build_binary(2.167e-6), night).to_differential()
        noise = Noise(cp_scale=dist.Uniform(0.5, 3), v2_floor=dist.Uniform(0, 0.1))
    data = data.with_tellurics(WAVELENGTHS, TRANSMISSION)
    posterior = vg.Posterior(build_binary(), PRIORS, data, noise=noise)
    x, steps = posterior.start + 0.05, 1e-5 * np.eye(posterior.ndim)
    expected = [(posterior(x + step) - posterior(x - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(posterior.value_and_grad(x)[1], expected, rtol=2e-5)


def test_barycentric_frame_shifts_spectra_and_not_spatial_frequencies():
    night = build_night(["v2", "cp", "flux"], ra=100.0, dates=[60000, 60180], hour_angles=0)
    night = night.with_continuum_degree(0)
    predicted = vg.predict(build_binary(), night)
    assert np.ptp(night.barycentric_velocities) > 20
    for index, velocity in enumerate(night.barycentric_velocities):
        factor = 1 + velocity / 299_792.458
        scene = build_binary(2.166e-6 / factor).set("b.flux.line.fwhm", 4e-9 / factor)
        frame = night.take_frames(index).with_velocity_frame("topocentric")
        for name, expected in vg.predict(scene, frame).items():
            is_in_frame = night[name].frame == index
            np.testing.assert_allclose(predicted[name][is_in_frame], expected, atol=1e-8)


def test_scene_without_lines_has_no_doppler_shift():
    night = build_night("v2", ra=100.0)
    scene = vg.UniformDisk(1.0, vg.Nodes([1.0, 2.0], [2e-6, 2.4e-6]))
    assert vg.Posterior(scene, {}, night).data_sets[0] is night
    first, second = (vg.Posterior(build_binary(), {}, night).data_sets[0] for _ in range(2))
    assert first is second is not night


@pytest.mark.parametrize(
    ("ra", "frame", "expected"),
    [
        (100.0, "barycentric", "are barycentric."),
        (100.0, "topocentric", "are topocentric."),
        (None, "barycentric", "topocentric (the data lack the target's coordinates)"),
    ],
)
def test_result_states_its_velocity_frame(ra, frame, expected):
    data = vg.simulate(build_binary(), build_night("v2", ra=ra).with_velocity_frame(frame))
    best = vg.fit(build_binary(), {"a.diam": PRIORS["a.diam"]}, data, noise="quoted", starts=1)
    assert expected in str(best)


def test_flux_is_read_at_the_epoch_of_each_point():
    def build_scene(growth):
        companion_flux = 0.2 + vg.Parameter("growth", growth) * (vg.MJD - 60000)
        return vg.System(a=vg.UniformDisk(1.0), b=vg.PointSource(companion_flux, 1.0, -2.0))

    columns = {"wavel": WAVELENGTHS[:3], "error": 0.01, "mjd": [60000, 60002, 60005]}
    flux = np.array([[1.2], [1.4], [1.7]]).repeat(3, axis=1)
    visibility = [build_scene(0.1).model(60, 20, WAVELENGTHS[:3], mjd=t) for t in columns["mjd"]]
    visamp = {"u": 60, "v": 20, "kind": "correlated flux", "value": flux * np.abs(visibility)}
    data = vg.OIData.from_arrays(
        flux=columns | {"value": flux}, visamp=columns | visamp, flux_unit="W / (m2 um)"
    )
    noise = Noise(flux_calibration=1)
    assert compute_chi2(build_scene(0.1), data, noise=noise) < 1e-15
    # `total_flux` is that of the first epoch.
    correlated_flux = data.select(observables="visamp")
    assert compute_chi2(build_scene(0.1), correlated_flux, noise=Noise(total_flux=1.2)) < 1e-15
    posterior = vg.Posterior(build_scene(0.15), {"growth": dist.Uniform(0, 1)}, data, noise=noise)
    assert compute_gradient_error(posterior, posterior.start) < 1e-6


@pytest.mark.parametrize("bandwidth", [False, True])
def test_variable_scene_with_shifted_channels_matches_its_snapshots(bandwidth):
    def build_scene(mjd):
        disk = vg.LineDisk(vg.GaussianRing(1.0, 0.2), 2.16e-6, 1e-9, 200.0, 0.5, 100.0, inc=40)
        scene = vg.System(**build_binary().components, gas=disk)
        return scene.set("b.flux.continuum", 0.2 + 1e-3 * (mjd - 60000))

    night = build_night(
        ["v2", "flux"], ra=100.0, dates=[60000, 60090], hour_angles=0, line_spread=1.5e-9
    ).with_bandwidth(bandwidth)
    predicted = vg.predict(build_scene(vg.MJD), night)
    for index, mjd in enumerate(night.epochs):
        for name, expected in vg.predict(build_scene(mjd), night.take_frames(index)).items():
            is_in_frame = night[name].frame == index
            np.testing.assert_allclose(predicted[name][is_in_frame], expected, atol=1e-5)
    priors = PRIORS | {"gas.v_sys": dist.Uniform(-50, 50)}
    posterior = vg.Posterior(build_scene(vg.MJD), priors, night)
    assert compute_gradient_error(posterior, posterior.start) < 1e-5
