"""`Photometry` against astropy's units and brute-force integrals, and through every result."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy import units
from astropy.table import QTable, Table
from scipy import stats

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.scenes.spectra import compute_stellar_flux
from virgil import dist

WAVEL = np.array([2.2e-6, 0.55e-6, 10e-6, 2.2e-6])
SCENE = vg.System(
    star=vg.UniformDisk(1.0, vg.StellarSpectrum(6000, 1.0)),
    dust=vg.GaussianDisk(2.0, vg.StellarSpectrum(900, 9.0)),
)
PRIORS = {"star.flux.diam": dist.Uniform(0.1, 5), "dust.flux.temperature": dist.Uniform(300, 2000)}


def compute_scene_flux(wavel):
    return compute_stellar_flux(wavel, 6000, 1.0) + compute_stellar_flux(wavel, 900, 9.0)


def convert_flux(flux, wavel, unit):
    return (flux * units.Unit("W / (m2 um)")).to_value(
        unit, units.spectral_density(wavel * units.m)
    )


def predict_fluxes(scene, wavel, **options):
    return vg.predict(scene, vg.Photometry(wavel, np.ones(len(wavel)), 1, **options))["photometry"]


def draw_filter(rng, center):
    nodes = center * np.sort(np.r_[0.8, 1.3, rng.uniform(0.8, 1.3, 9)])
    return nodes, rng.random(11)


@pytest.fixture(scope="module")
def photometry():
    flux = convert_flux(compute_scene_flux(WAVEL), WAVEL, "Jy")
    return vg.Photometry(WAVEL, flux * [1.02, 0.99, 1.03, 0.97], 0.03 * flux)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("mJy", "mJy"),
        ("F_lambda", "W / (m2 um)"),
        ("F_nu", "W / (m2 Hz)"),
        ("lambda F_lambda", "W / m2"),
        ("erg / (s cm2 AA)", "erg / (s cm2 AA)"),
        (units.ph / units.s / units.m**2 / units.nm, "ph / (s m2 nm)"),
    ],
)
def test_prediction_matches_astropy_in_each_unit(name, unit):
    expected = convert_flux(compute_scene_flux(WAVEL), WAVEL, unit)
    np.testing.assert_allclose(predict_fluxes(SCENE, WAVEL, unit=name), expected, rtol=1e-9)


def test_log_likelihood_is_a_normalised_gaussian_of_quantities(photometry):
    flux, error = photometry.flux * units.Jy, 1e3 * photometry.error * units.mJy
    frequencies = (WAVEL * units.m).to(units.THz, units.spectral())
    expected = stats.norm.logpdf(photometry.flux, predict_fluxes(SCENE, WAVEL), photometry.error)
    actual = vg.model_loglike(SCENE, vg.Photometry(frequencies, flux, error, unit="F_nu"))
    assert actual == pytest.approx(expected.sum(), rel=1e-9)


@pytest.mark.parametrize("unit", ["Jy", "W / m2", "W / (m2 um)"])
@pytest.mark.parametrize("node_count", [2, 40, 20000])
def test_filtered_flux_matches_the_photon_weighted_mean(unit, node_count):
    rng = np.random.default_rng(node_count)
    nodes, values = np.geomspace(1.5e-6, 3e-6, node_count), rng.random(node_count)
    line = vg.GaussianLine(3e-9, 2.1e-6, 1e-9)
    spectrum = vg.Sum(template=vg.TabulatedSpectrum(nodes, values, 1e-10), line=line)
    scene = vg.System(**SCENE.components, gas=vg.PointSource(spectrum))
    filters = [draw_filter(rng, WAVEL[0]), None, *(draw_filter(rng, x) for x in WAVEL[2:])]

    def compute_flux(w):
        line_flux = 3e-9 * np.exp(-4 * np.log(2) * ((w - 2.1e-6) / 1e-9) ** 2)
        return compute_scene_flux(w) + 1e-10 * np.interp(w, nodes, values) + line_flux

    def average_flux(filter_nodes, response):
        low, high = filter_nodes[[0, -1]]
        edges = np.union1d(np.r_[filter_nodes, np.linspace(low, high, 4000)], nodes.clip(low, high))
        x, weights = np.polynomial.legendre.leggauss(4)
        w = edges[:-1, None] + np.diff(edges)[:, None] * (x + 1) / 2
        photons = np.diff(edges)[:, None] * weights * np.interp(w, filter_nodes, response) * w
        return np.sum(photons * compute_flux(w)) / np.sum(photons / convert_flux(1.0, w, unit))

    expected = [
        average_flux(*curve) if curve else convert_flux(compute_flux(wavel), wavel, unit)
        for curve, wavel in zip(filters, WAVEL, strict=True)
    ]
    actual = predict_fluxes(scene, WAVEL, unit=unit, filters=filters)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_gradient_matches_finite_differences_with_filters(photometry):
    filters = [draw_filter(np.random.default_rng(0), WAVEL[0]), None, None, None]
    data = vg.Photometry(WAVEL, photometry.flux, photometry.error, filters=filters)
    posterior = vg.Posterior(SCENE, PRIORS, data)
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_times_are_required_only_by_a_variable_flux():
    orbit = vg.KeplerOrbit(10, 0, 0.1, 40, 0, 0, 3)
    binary = vg.System(a=SCENE.star, b=vg.Attached(SCENE.dust, orbit))
    np.testing.assert_allclose(predict_fluxes(binary, WAVEL), predict_fluxes(SCENE, WAVEL))
    variable = vg.PointSource(vg.MJD - 60000)
    actual = predict_fluxes(variable, WAVEL, unit="F_lambda", mjd=[60003, 60001, 60003, 60002])
    np.testing.assert_allclose(actual, [3, 1, 3, 2])
    with pytest.raises(vg.VirgilError, match="mjd is required"):
        predict_fluxes(variable, WAVEL)


def test_fit_of_photometry_alone_matches_the_analytic_evidence(photometry):
    scene, shape = vg.PointSource(1e-10), convert_flux(1.0, WAVEL, "Jy")
    data = vg.Photometry(WAVEL, 2e-10 * shape * [1.1, 0.9, 1, 1], 2e-11 * shape)
    best = vg.fit(scene, {"flux": dist.Uniform(0, 1e-9)}, data)
    assert (best.values["flux"] / 2e-10, best.errors["flux"] / 1e-11) == pytest.approx((1, 1), 0.01)
    log_width = np.log(np.sqrt(2 * np.pi) * 1e-11 / 1e-9)
    expected = stats.norm.logpdf(data.flux, 2e-10 * shape, data.error).sum() + log_width
    assert vg.log_evidence(best) == pytest.approx(expected, abs=0.05)
    assert [ax.get_xlabel() for ax in vg.plots.summary(best).axes] == ["Wavelength (µm)"]
    plt.close("all")


def test_results_with_photometry_can_be_saved_checked_and_plotted(photometry, tmp_path):
    filters = [draw_filter(np.random.default_rng(0), WAVEL[0]), None, None, None]
    filtered = vg.Photometry(WAVEL, photometry.flux, 2 * photometry.error, filters=filters)
    data = [vg.simulate(SCENE, vg.vlti(hour_angles=[0]), seed=1), filtered]
    idata = vg.sample(SCENE, PRIORS, data, draws=200, chains=2, seed=1, engine="nutpie")
    loaded = vg.load(vg.save(idata, tmp_path / "run.nc"))
    best = vg.best_fit_of(loaded)
    assert best.posterior.data[1].filters == filtered.filters
    assert "photometry" in str(vg.table(loaded))

    checked = vg.posterior_predictive(loaded)
    assert checked.observed_data["photometry"].attrs["units"] == "Jy"
    scatter = checked.posterior_predictive["photometry"].std(("chain", "draw")) / filtered.error
    assert 0.85 < scatter.min() and scatter.max() < 1.4
    assert vg.bootstrap(best, 10).draws["star.flux.diam"].std() > 0

    (ax,) = (x for x in vg.plots.summary(loaded).axes if x.get_xscale() == "log")
    lines = {line.get_label(): line.get_xydata().T for line in ax.lines}
    assert {"total", "star", "dust"} < lines.keys() and len(ax.collections) == 3
    microns, total = lines["total"]
    expected = microns * compute_scene_flux(1e-6 * microns)
    np.testing.assert_allclose(total, expected, rtol=0.1)
    plt.close("all")


@pytest.mark.parametrize(
    "text",
    [
        "1.25 3.0 0.3 \n2.2  4.0 0.2\n\n\n",
        "\ufeffwavelength,F,dF\r\n1.25,3,0.3\r\n2.2,4,0.2\r\n",
        "# error flux wavel\n0.3 3 1.25\n0.2 4 2.2\n",
        "# Fluxes of a star\n1.25\t3\t0.3\n2.2\t4\t0.2\n",
    ],
)
def test_from_table_reads_text_files(text, tmp_path):
    (tmp_path / "sed.txt").write_text(text, encoding="utf-8", newline="")
    data = vg.Photometry.from_table(tmp_path / "sed.txt", "mJy", wavel_unit="um")
    actual = data.wavel, data.flux, data.error
    np.testing.assert_allclose(actual, [[1.25e-6, 2.2e-6], [3, 4], [0.3, 0.2]])
    assert data.unit == "mJy"


def test_from_table_uses_the_units_of_columns():
    table = QTable({"band": ["J"], "l": [1250] * units.nm, "f": [3] * units.Jy})
    table["df"] = [300] * units.mJy
    data = vg.Photometry.from_table(table, columns=("l", "f", 3)).with_errors(scale=2, floor=0.1)
    np.testing.assert_allclose((data.wavel, data.flux, data.error), [[1.25e-6], [3], [0.6]])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Table([[1.2], [3], [1]]), {"unit": "Jy"}, "pass wavel_unit"),
        (Table([[1e-6], [3], [1]]), {}, "fluxes have no unit"),
        (Table([[1e-6], [3], [1], [2]]), {}, "pass columns"),
        (Table([[1e-6], [3], [1]]), {"columns": (0, 1, "e")}, "no column 'e'"),
        (Table([[1e-6], ["<3"], [1]]), {}, "'col1' must have one number in each row"),
        (Table([[1e-6], np.ma.masked_all(1), [1]]), {}, "'col1' has no finite value in row 0"),
        ("missing.txt", {}, "missing.txt cannot be read"),
    ],
)
def test_from_table_raises_on_ambiguous_table(source, options, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.Photometry.from_table(source, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wavel": [1.2, 2.2]}, "must be in metres"),
        ({"flux": [1, 2, 3]}, r"flux must have the shape of wavel, \(2,\)"),
        ({"error": [0.1, 0]}, "error must be > 0, got 0.0 at index 1"),
        ({"unit": "K"}, "must be a linear flux density"),
        ({"flux": [8, 9] * units.ABmag}, "must be a linear flux density"),
        ({"filters": [None]}, "list of 2 curves"),
        ({"filters": [None, ([1e-6, 2e-6], [1, 1])]}, r"filters\[1\] spans"),
        ({"filters": [None, ([2e-6, 3e-6], [1, -1])]}, "responses >= 0"),
    ],
)
def test_photometry_raises_on_invalid_arguments(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.Photometry(**{"wavel": [1.2e-6, 2.2e-6], "flux": [1, 2], "error": 0.1} | changes)
