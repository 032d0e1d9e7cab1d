"""Channel averages against brute-force sums over wavelength."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import j0, j1

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.methods import force_method
from tests.support.scenes import MAS, collect_cases
from virgil.dist import Normal
from virgil.parameters.expressions.expansion import fold_expressions

CASES = collect_cases()
TOLERANCE = 1e-5
LINE_WAVEL = 2.166e-6


def average_over_channels(data, compute_fluxes):
    """Replace V² by a top-hat average; `compute_fluxes` returns coherent and total flux."""
    points, offsets = data["v2"], (np.arange(801) + 0.5) / 801 - 0.5
    wavel = points.wavel[:, None] + points.band[:, None] * offsets
    scale = MAS / wavel
    coherent_flux, total_flux = compute_fluxes(
        points.u[:, None] * scale, points.v[:, None] * scale, wavel
    )
    return data.with_values(v2=abs(coherent_flux.mean(1) / total_flux.mean(1)) ** 2)


def compute_ring_fluxes(u, v, wavel):
    q = np.hypot(u, v)
    ring = j0(np.pi * 40 * q) * np.exp(-2 * (np.pi * 0.5 / 2.35482 * q) ** 2)
    return 1 + ring, np.full_like(q, 2)


def compute_giant_fluxes(u, v, wavel):
    x = np.pi * 20 * np.hypot(u, v)
    return 2 * j1(x) / x, np.ones_like(x)


def compute_line_fluxes(u, v, wavel):
    flux = 0.1 + np.exp(-4 * np.log(2) * ((wavel - 2.166e-6) / 1e-9) ** 2)
    return 1 + flux * np.exp(-2j * np.pi * (2 * u + v)), 1 + flux


LOW_RESOLUTION = {"wavel": [1.55e-6, 1.65e-6, 1.75e-6], "resolving_power": 16.5}
LINE_SPECTRUM = vg.Sum(continuum=0.1, line=vg.GaussianLine(1.0, 2.166e-6, 1e-9))


@pytest.mark.parametrize("bandwidth", [True, "integrate"])
@pytest.mark.parametrize(
    "scene, layout, compute_fluxes",
    [
        (
            vg.System(star=vg.PointSource(), rim=vg.ModulatedGaussianRim(40, 0.5, 0, 0)),
            LOW_RESOLUTION,
            compute_ring_fluxes,
        ),
        (vg.UniformDisk(20), LOW_RESOLUTION, compute_giant_fluxes),
        (
            vg.System(star=vg.PointSource(), comp=vg.PointSource(LINE_SPECTRUM, 2, 1)),
            {"wavel": 2.166e-6 * (1 + (np.arange(-3, 4) + 0.2) / 500)},
            compute_line_fluxes,
        ),
    ],
    ids=["ring", "giant", "narrow_line"],
)
def test_default_smearing_matches_the_channel_average(scene, layout, compute_fluxes, bandwidth):
    data = vg.vlti(observables=["v2"], bandwidth=bandwidth, **layout)
    data = average_over_channels(data, compute_fluxes)
    assert vg.predict(scene, data)["v2"] == pytest.approx(data["v2"].value, abs=2e-5)


def draw_baselines(rng, max_length, count=12):
    """Columns of u and v (m), with lengths evenly spaced up to `max_length`."""
    baselines = (
        max_length * np.arange(1, count + 1) / count * np.exp(2j * np.pi * rng.random(count))
    )
    return baselines.real[:, None], baselines.imag[:, None]


def predict_visibilities(scene, u, v, wavel, band, mjd=0.0, noise="quoted"):
    """The complex visibility, with a row for each baseline and a column for each channel."""
    shape = (len(u), len(wavel))
    columns = {"u": u.ravel(), "v": v.ravel(), "wavel": wavel, "band": band, "mjd": mjd}
    columns |= {"value": np.zeros(shape), "error": 1.0}
    data = vg.OIData.from_arrays(visamp=columns, visphi=columns)
    prediction = vg.predict(scene, data, noise=noise)
    return (prediction["visamp"] * np.exp(1j * np.radians(prediction["visphi"]))).reshape(shape)


def sum_over_channels(compute_fluxes, wavel, band, edges=(), interval_count=40):
    """Return mean coherent flux over mean total flux, by Gauss rules also split at `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    columns = []
    for centre, width in zip(wavel, band, strict=True):
        breakpoints = centre + width * np.linspace(-0.5, 0.5, interval_count + 1)
        breakpoints = np.sort(np.r_[breakpoints, np.clip(edges, breakpoints[0], breakpoints[-1])])
        lengths = np.diff(breakpoints)[:, None] if width else np.ones((len(breakpoints) - 1, 1))
        samples = (breakpoints[:-1, None] + np.diff(breakpoints)[:, None] * (nodes + 1) / 2).ravel()
        coherent_flux, total_flux = compute_fluxes(samples)
        columns.append(
            coherent_flux @ (lengths * weights).ravel() / (total_flux @ (lengths * weights).ravel())
        )
    return np.transpose(columns)


def draw_spectrum(rng, width):
    """Return a random spectrum, its formula, and the breakpoints that its quadrature needs."""
    continuum, kind = 10 ** rng.uniform(-2, 0), rng.integers(7)
    centre, fwhm = LINE_WAVEL + width * rng.uniform(-1, 1), width * 10 ** rng.uniform(-3, 0.5)
    amplitude = continuum * rng.choice([-0.9, 1, 30])
    line_edges = centre + fwhm * np.sinh(np.linspace(-8, 8, 81))
    if kind <= 1:
        return continuum, lambda w: np.full_like(w, continuum), []
    if kind == 2:
        index = rng.uniform(-6, 6)
        return vg.PowerLaw(continuum, index, 2e-6), lambda w: continuum * (w / 2e-6) ** index, []
    if kind == 3:
        temperature = 10 ** rng.uniform(2.3, 4)

        def compute_planck(w):
            return w**-5 / np.expm1(0.014387768775039337 / (w * temperature))

        spectrum = vg.BlackBody(continuum, temperature, 2e-6)
        return spectrum, lambda w: continuum * compute_planck(w) / compute_planck(2e-6), []
    if kind == 4:
        knots, values = np.sort(centre + width * rng.uniform(-2, 2, 7)), continuum * rng.random(7)
        return vg.Nodes(values, knots), lambda w: np.interp(w, knots, values), knots
    line, profile = [
        (vg.GaussianLine, lambda x: np.exp(-4 * np.log(2) * x**2)),
        (vg.LorentzianLine, lambda x: 1 / (1 + 4 * x**2)),
    ][kind - 5]
    spectrum = vg.Sum(continuum=continuum, line=line(amplitude, centre, fwhm))
    return spectrum, lambda w: continuum + amplitude * profile((w - centre) / fwhm), line_edges


def draw_component(rng, width, u, v, depth=0):
    """A random component, a function of wavelength for its V and flux, and its spectral edges."""
    spectrum, compute_flux, edges = draw_spectrum(rng, width)
    size, kind = 10 ** rng.uniform(-1.5, 1.8), rng.integers(5 if depth == 0 else 4)
    dra, ddec = rng.choice([0, 1, 1]) * 10 ** rng.uniform(-1, 2.5) * rng.normal(size=2)
    if kind == 4:
        parts, compute_fluxes, child_edges = draw_parts(rng, width, u, v, depth + 1)
        component = vg.System(**parts, flux=spectrum, dra=dra, ddec=ddec)
        edges = [*edges, *child_edges]
    else:
        shape, arguments = [
            (vg.PointSource, ()),
            (vg.UniformDisk, (size,)),
            (vg.GaussianDisk, (size,)),
            (vg.ModulatedGaussianRim, (size, 0.0, 0, 0)),
        ][kind]
        component = shape(*arguments, flux=spectrum, dra=dra, ddec=ddec)

    def compute_visibility_and_flux(w):
        x = np.pi * size * np.hypot(u, v) * MAS / w
        if kind == 4:
            centered_visibility = np.divide(*compute_fluxes(w))
        else:
            centered_visibility = [1.0, 2 * j1(x) / x, np.exp(-2 * x**2), j0(x)][kind]
        return centered_visibility * np.exp(
            -2j * np.pi * MAS / w * (u * dra + v * ddec)
        ), compute_flux(w)

    return component, compute_visibility_and_flux, edges


def draw_parts(rng, width, u, v, depth=0):
    """Return named components, their coherent and total flux function, and spectral edges."""
    components = [draw_component(rng, width, u, v, depth) for _ in range(rng.integers(1, 4))]

    def compute_fluxes(w):
        values = [evaluate_component(w) for _, evaluate_component, _ in components]
        return sum(flux * visibility for visibility, flux in values), sum(f for _, f in values)

    parts = {f"part{k}": component for k, (component, _, _) in enumerate(components)}
    return parts, compute_fluxes, [edge for _, _, edges in components for edge in edges]


def compute_sweep_error(seed):
    rng = np.random.default_rng(seed)
    width = LINE_WAVEL / 10 ** rng.uniform(0.9, 3.7)
    wavel, band = LINE_WAVEL + width * np.arange(-1.5, 2), width * rng.uniform(0.7, 2, 4)
    u, v = draw_baselines(rng, rng.choice([40, 130, 330]))
    parts, compute_fluxes, edges = draw_parts(rng, width, u, v)
    expected = sum_over_channels(compute_fluxes, wavel, band, edges, interval_count=60)
    return abs(predict_visibilities(vg.System(**parts), u, v, wavel, band) - expected).max()


def test_random_scenes_match_a_brute_force_average():
    errors = {seed: compute_sweep_error(seed) for seed in range(150)}
    assert {seed: error for seed, error in errors.items() if not error < TOLERANCE} == {}


def compute_total_flux(scene, wavel, mjd):
    """The monochromatic spectrum of `scene`, to within a factor."""
    columns = {"value": np.ones((1, len(wavel))), "error": 1.0, "wavel": wavel, "mjd": mjd}
    baseline = {"u": [100.0], "v": [0.0], "value": [1.0], "error": 1.0, "wavel": 2e-6, "mjd": mjd}
    data = vg.OIData.from_arrays(flux=columns, v2=baseline).with_continuum_degree({"flux": 0})
    return vg.predict(scene, data)["flux"]


def compute_model_error(scene, resolving_power, mjd=60000.0):
    """The largest difference from the average of the monochromatic `scene.model`."""
    u, v = draw_baselines(np.random.default_rng(0), 130)
    wavel = np.array([1.55e-6, 1.75e-6, 2.2e-6])
    band = wavel / resolving_power

    def compute_fluxes(w):
        total_flux = compute_total_flux(scene, w, mjd)
        return total_flux * scene.model(u, v, w, mjd=mjd), total_flux

    centres = [x for path, x in scene.parameters().items() if path.endswith("gas.line_wavel")]
    edges = np.outer(centres, 1 + np.linspace(-2e-3, 2e-3, 21)).ravel()
    expected = sum_over_channels(compute_fluxes, wavel, band, edges, interval_count=8)
    return abs(predict_visibilities(scene, u, v, wavel, band, mjd) - expected).max()


@pytest.mark.parametrize("name", CASES)
def test_every_model_matches_the_average_of_its_monochromatic_form(name):
    case = CASES[name]
    shifted_scene = vg.System(source=fold_expressions(case.scene), dra=9.0, ddec=-14.0)
    for method in ("auto", *case.methods):
        with force_method(method):
            for scene, resolving_power in [
                (case.scene, 15),
                (shifted_scene, 30),
                (case.scene, 1000),
            ]:
                assert (
                    compute_model_error(scene, resolving_power, case.mjd or 60000.0) < TOLERANCE
                ), method


@pytest.mark.parametrize("size", [3.0, 8.0, 14.0, 25.0])
def test_ring_in_many_narrow_channels_matches_its_average(size):
    """These sizes span the change from one node, which is chosen by measurement, to two."""
    u, v = draw_baselines(np.random.default_rng(5), 130, count=4)
    wavel = np.linspace(2e-6, 2.4e-6, 90)
    ring = vg.ModulatedGaussianRim(size, 0.5, 40, 20, 0.6, 50)

    def compute_fluxes(w):
        return ring.model(u, v, w), np.ones_like(w)

    expected = sum_over_channels(compute_fluxes, wavel, wavel / 500, interval_count=1)
    assert abs(predict_visibilities(ring, u, v, wavel, wavel / 500) - expected).max() < 4e-6


def test_julia_shape_with_faint_distant_flux_matches_its_average():
    shape = vg.julia_shape("""
    @shape struct FaintPair
        separation
        fraction
    end
    Virgil.visibility(pair::FaintPair, u, v) =
        (1 - pair.fraction) * exp(-hypot(u, v)) + pair.fraction * cos(2π * pair.separation * u)
    """)
    for separation, fraction, resolving_power in itertools.product(
        [3, 40, 400], [1e-3, 0.5], [15, 500]
    ):
        assert compute_model_error(shape(separation, fraction), resolving_power) < TOLERANCE


@pytest.mark.parametrize(
    ("separation", "resolving_power"), [(150, 34), (300, 5), (300, 4000), (5000, 20)]
)
def test_wide_chromatic_binary_matches_a_brute_force_average(separation, resolving_power):
    u, v = draw_baselines(np.random.default_rng(1), 130)
    wavel, dra, ddec = np.array([1.6e-6, 1.7e-6]), 0.6 * separation, 0.8 * separation
    scene = vg.System(a=vg.PointSource(), b=vg.PointSource(vg.PowerLaw(0.5, 3), dra, ddec))

    def compute_fluxes(w):
        flux = 0.5 * (w / 1.65e-6) ** 3
        return 1 + flux * np.exp(-2j * np.pi * MAS / w * (u * dra + v * ddec)), 1 + flux

    expected = sum_over_channels(compute_fluxes, wavel, wavel / resolving_power, interval_count=200)
    assert (
        abs(predict_visibilities(scene, u, v, wavel, wavel / resolving_power) - expected).max()
        < 1e-6
    )


def test_channels_of_different_widths_at_one_wavelength_are_averaged_separately():
    u, v = draw_baselines(np.random.default_rng(2), 130)
    wavel, band = np.full(3, LINE_WAVEL), np.array([4e-9, 0.0, 1e-7])
    scene = vg.System(star=vg.PointSource(), comp=vg.PointSource(LINE_SPECTRUM, 2, 1))
    expected = sum_over_channels(
        lambda w: compute_line_fluxes(u * MAS / w, v * MAS / w, w), wavel, band, interval_count=200
    )
    assert abs(predict_visibilities(scene, u, v, wavel, band) - expected).max() < 1e-6


def test_flux_is_the_channel_mean_of_a_narrow_line():
    wavel = LINE_WAVEL + 2e-8 * np.arange(-1, 2)
    columns = {"value": np.ones((1, 3)), "error": 1.0, "wavel": wavel, "band": 2e-8}
    flux = vg.predict(vg.PointSource(LINE_SPECTRUM), vg.OIData.from_arrays(flux=columns))["flux"]
    line_mean = 1e-9 * np.sqrt(np.pi / (4 * np.log(2))) / 2e-8
    assert flux / flux[0] == pytest.approx([1, 1 + line_mean / 0.1, 1], rel=1e-7)


def test_wavelength_scale_rescales_the_averaged_baselines():
    u, v = draw_baselines(np.random.default_rng(3), 130)
    wavel, scene = np.array([1.6e-6]), vg.System(a=vg.UniformDisk(9), b=vg.PointSource(0.3, 40, 9))
    actual = predict_visibilities(scene, u, v, wavel, wavel / 20, noise=vg.Noise(wavel_scale=0.8))
    expected = predict_visibilities(scene, u / 0.8, v / 0.8, wavel, wavel / 20)
    assert abs(actual - expected).max() < 1e-6


def test_first_order_option_equals_smeared_model():
    scene = vg.System(a=vg.UniformDisk(9), b=vg.PointSource(0.3, 40, 9))
    data = vg.vlti(observables=["v2"], **LOW_RESOLUTION)
    first_order_data = vg.OIData.from_contents(replace(data._contents, smearing="first_order"))
    points = data["v2"]
    expected = abs(vg.smeared_model(scene, points.u, points.v, points.wavel, points.band)) ** 2
    assert vg.predict(scene, first_order_data)["v2"] == pytest.approx(expected, abs=1e-12)


def test_predict_raises_on_exceeding_node_limit():
    with pytest.raises(vg.VirgilError, match="more than 512 nodes"):
        vg.predict(vg.UniformDisk(1e6), vg.vlti())


@pytest.mark.parametrize("resolving_power", [20, 500])
def test_visibility_is_continuous_across_quadrature_rules(resolving_power):
    """Every error is below 3e-6, which bounds any step where the quadrature rule changes."""
    u, v = draw_baselines(np.random.default_rng(4), 130)
    wavel = np.array([1.6e-6])
    for diam in np.geomspace(0.02, 30, 60):

        def compute_fluxes(w, diam=diam):
            x = np.pi * diam * np.hypot(u, v) * MAS / w
            return 2 * j1(x) / x, np.ones_like(w)

        expected = sum_over_channels(
            compute_fluxes, wavel, wavel / resolving_power, interval_count=2
        )
        prediction = predict_visibilities(
            vg.UniformDisk(diam), u, v, wavel, wavel / resolving_power
        )
        assert abs(prediction - expected).max() < 3e-6


NARROW_FEATURES = vg.Sum(
    continuum=vg.Nodes([0.3, 0.5, 0.2], [2.12e-6, 2.17e-6, 2.19e-6]),
    emission=vg.GaussianLine(2.0, 2.166e-6, 8e-9),
    absorption=vg.LorentzianLine(-0.1, 2.143e-6, 6e-9),
)
GRADIENT_SCENES = {
    "wide_binary": vg.System(a=vg.UniformDisk(1.0), b=vg.UniformDisk(0.6, 0.3, 120, -70)),
    "chromatic_binary": vg.System(
        a=vg.PointSource(vg.PowerLaw(1, -4)),
        b=vg.EllipticalGaussian(2, 0.5, 30, vg.BlackBody(0.4, 1500), 12, -30),
    ),
    "offset_ring": vg.System(
        a=vg.PointSource(), b=vg.ModulatedGaussianRim(70, 0.8, 40, 20, 0.4, 50, 0.5, 30, 20)
    ),
    "close_lines": vg.System(a=vg.UniformDisk(1.0), b=vg.UniformDisk(2.0, NARROW_FEATURES, 2, 1)),
    "wide_lines": vg.System(a=vg.UniformDisk(1.0), b=vg.PointSource(NARROW_FEATURES, 200, 90)),
}


@pytest.mark.parametrize("name", GRADIENT_SCENES)
@pytest.mark.parametrize("observables", [("v2", "cp"), ("v2", "t3amp", "visphi", "flux")])
def test_gradient_of_the_average_matches_finite_differences(name, observables):
    scene = GRADIENT_SCENES[name]
    layout = vg.vlti(wavel=[2.1e-6, 2.15e-6, 2.2e-6], hour_angles=[-2, 1], observables=observables)
    priors = {
        path: Normal(value, 1e-9 if "wavel" in path or ".fwhm" in path[3:] else 0.02)
        for path, value in scene.parameters().items()
    }
    priors |= {p: Normal(scene.get(p), 50) for p in priors if p.endswith("temperature")}
    posterior = vg.Posterior(scene, priors, vg.simulate(scene, layout, seed=1), noise="quoted")
    assert compute_gradient_error(posterior, posterior.start) < 1e-6
