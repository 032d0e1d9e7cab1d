"""Real files, read and fitted, against the values in the data directory's README."""

import numpy as np
import pytest

import virgil as vg
from virgil import dist

LEAST_SQUARES_OPTIONS = {"closure": "independent", "bandwidth": False}
OMI_LEO = "omi_leo/GRAVI.2022-02-28*"


def make_binary(dra, ddec, flux, primary=None, secondary=None):
    """Return a scene and its priors. A star without a diameter is unresolved."""
    scene = vg.System(
        a=vg.UniformDisk(primary or 0), b=vg.UniformDisk(secondary or 0, flux, dra, ddec)
    )
    priors = {"b.dra": dist.Uniform(dra - 9, dra + 9), "b.ddec": dist.Uniform(ddec - 9, ddec + 9)}
    priors["b.flux"] = dist.Uniform(0, 1)
    diameters = {"a.diam": primary, "b.diam": secondary}
    return scene, priors | {path: dist.Uniform(0, 3) for path, diam in diameters.items() if diam}


def run_fit(scene, priors, data, noise="quoted"):
    result = vg.fit(scene, priors, data, noise=noise, starts=1, progress=False)
    assert result.converged
    return result


def test_posterior_and_gradient_are_finite_for_zoo_files(shared_data, manifest):
    zoo_files = [
        name for name, file in manifest.items() if file["case"] == "zoo" and file["counts"]
    ]
    assert len(zoo_files) == 24
    for name in zoo_files:
        data = vg.OIData(shared_data / name, target=manifest[name]["targets"], observables="all")
        default_observables = [observable for observable in ("v2", "cp") if observable in data]
        for data_set in (data, data.select(observables=default_observables or None)):
            posterior = vg.Posterior(*make_binary(3, 4, 0.1, 1), data_set)
            value, gradient = posterior.value_and_grad(posterior.start)
            assert -1e13 < value < np.inf and np.isfinite(gradient).all() and gradient.any(), name


def test_oidata_replaces_rounding_errors(shared_data):
    path = shared_data / "zoo/mwc275_tdim.oifits"
    data = vg.OIData(path, target="MWC 275", observables="visamp")
    assert data["visamp"].error.min() > 1e-9
    assert "zero to rounding" in str(data)


@pytest.mark.parametrize(
    "path, start, values, errors, reduced_chi2",
    [
        ("94_aqr", (19, -152, 0.08), (19.047, -152.37, 0.0946), (0.049, 0.06, 7e-4), 1.115),
        (
            "iota_peg/*4t*",
            (-0.745, 10.278, 0.2, 1, 0.6),
            (-0.784, 10.282, 0.224, 1.036, 0.66),
            (4e-3, 3e-3, 4e-3, 4e-3, 0.02),
            0.510,
        ),
        (
            "iota_peg/*6t*",
            (1.183, -7.922, 0.2, 1, 0.6),
            (1.1931, -7.8103, 0.2135, 1.013, 0.559),
            (7e-4, 6e-4, 9e-4, 2e-3, 7e-3),
            7.98,
        ),
        # 147.1 mas at PA 46.9°
        ("niriss_ami_binary", (100, 105, 0.01), (107.4, 100.5, 0.00407), (0.7, 0.7, 3e-5), 1.157),
    ],
)
def test_fit_matches_least_squares_for_binaries(
    shared_data, path, start, values, errors, reduced_chi2
):
    result = run_fit(*make_binary(*start), vg.OIData(shared_data / path, **LEAST_SQUARES_OPTIONS))
    assert np.all(np.abs(result.vector - values) < errors)
    assert result.reduced_chi2 == pytest.approx(reduced_chi2, rel=2e-3)


@pytest.mark.filterwarnings("ignore:χ² is too large")
@pytest.mark.parametrize("noise", ["quoted", "auto"])
def test_fit_recovers_omi_leo_with_defaults(shared_data, noise):
    result = run_fit(*make_binary(-1, 3.5, 0.2, 1.2, 0.7), vg.OIData(shared_data / OMI_LEO), noise)
    assert result.vector[:2] == pytest.approx([-0.920, 3.556], abs=0.01)
    assert result.values["b.flux"] == pytest.approx(0.253, abs=0.004)


def test_fit_recovers_omi_leo_lines_from_differential_phases(shared_data):
    data = vg.OIData(shared_data / OMI_LEO, observables="visphi").select(wavel=(2.15e-6, 2.18e-6))
    scene, priors = make_binary(-0.920, 3.556, 0.253, 1.255, 0.66)[0], {}
    continuum_chi2 = np.sum(vg.whitened_residuals(scene, data) ** 2)
    for star, continuum_flux in {"a": 1.0, "b": 0.253}.items():
        line = vg.LorentzianLine(-0.1 * continuum_flux, 2.1662e-6, 2e-9)
        scene = scene.set(f"{star}.flux", vg.Sum(continuum=continuum_flux, line=line))
        priors |= {
            f"{star}.flux.line.amplitude": dist.Uniform(-0.9 * continuum_flux, continuum_flux),
            f"{star}.flux.line.line_wavel": dist.Uniform(2.16e-6, 2.172e-6),
            f"{star}.flux.line.fwhm": dist.Uniform(2e-10, 1e-8),
        }
    result = run_fit(scene, priors, data)
    assert result.reduced_chi2 < 1 and continuum_chi2 - result.chi2 > 500
    for star in "ab":
        path = f"{star}.flux.line."
        assert result.values[path + "amplitude"] < -2 * result.errors[path + "amplitude"]
        assert result.values[path + "line_wavel"] == pytest.approx(
            2.16612e-6, abs=7e-10
        )  # 100 km/s


def test_fit_recovers_as209_geometry_and_flux(shared_data):
    data = vg.OIData.from_uv_table(shared_data / "as209_alma/test_datafile.txt")
    priors = {"fwhm": dist.Uniform(100, 3000), "ratio": dist.Uniform(0.1, 1), "pa": dist.Angle()}
    values = run_fit(vg.EllipticalGaussian(500, 0.7, 60), priors, data).values
    assert np.degrees(np.arccos(values["ratio"])) == pytest.approx(32, abs=5)
    assert values["pa"] == pytest.approx(86, abs=9)
    assert values["noise.total_flux"] == pytest.approx(0.210, abs=0.007)


@pytest.mark.parametrize("nu", [4, dist.LogUniform(1, 100)], ids=["fixed", "fitted"])
def test_student_t_ignores_the_outliers_of_the_2008_contest(shared_data, nu):
    problem = (*make_binary(2.4, 4.4, 0.1, 1, 0.6), vg.OIData(shared_data / "contest_2008_binary"))
    assert abs(run_fit(*problem).values["b.flux"] - 0.112) > 0.004
    result = run_fit(*problem, vg.Noise(student_nu=nu))
    assert result.values["b.flux"] == pytest.approx(0.112, abs=0.002)
