"""The noise model and the likelihood, through `fit`, `sample` and `log_evidence`."""

import numpy as np
import pytest
from astropy.io import fits
from scipy.special import logsumexp

import virgil as vg
from virgil import Noise, dist
from virgil.data.contents import OBSERVABLES
from virgil.likelihood.noise import NOISE_NAMES, UNITS

pytestmark = pytest.mark.filterwarnings(
    "ignore:χ² is too large", "ignore:The residuals are", "ignore:The draws of"
)

TRUTH = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.05, 6, -4))
PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.Uniform(0, 1),
    "comp.dra": dist.Uniform(0, 12),
    "comp.ddec": dist.Uniform(-10, 2),
}
TRUE_NOISE = Noise(v2_scale=2, cp_scale=1.5, v2_gain=0.05, cp_offset=0.5)
FITTED_NOISE = Noise(
    v2_scale=dist.LogUniform(0.3, 10),
    cp_scale=dist.LogUniform(0.3, 10),
    v2_gain=dist.Uniform(0, 0.3),
    cp_offset=dist.Uniform(0, 5),
)


@pytest.fixture(scope="module")
def night():
    return vg.vlti()


@pytest.mark.parametrize(
    "true_noise, noise",
    [
        pytest.param("quoted", "auto", id="quoted errors"),
        pytest.param(TRUE_NOISE, FITTED_NOISE, id="fitted gains and understated errors"),
        pytest.param(TRUE_NOISE, "auto", id="the same, by default"),
        pytest.param(Noise(v2_frame_gain=0.03), "auto", id="a gain for each frame, by default"),
    ],
)
@pytest.mark.slow
def test_intervals_cover_the_truth(night, true_noise, noise):
    truth, covered = [TRUTH.get(path) for path in PRIORS], []
    for seed in range(200):
        data = vg.simulate(TRUTH, night, seed, true_noise)
        best = vg.fit(TRUTH, PRIORS, data, noise=noise, starts=1, progress=False)
        covered.append(np.abs(best.vector[:4] - truth) < np.sqrt(np.diag(best.covariance))[:4])
    assert np.mean(covered, axis=0) == pytest.approx(0.68, abs=0.07)


@pytest.fixture(scope="module")
def full_night():
    """A night with every observable. Two channels keep visphi absolute, and so open to offsets."""
    return vg.vlti(
        observables=OBSERVABLES, wavel=[1.6e-6, 1.7e-6], hour_angles=np.linspace(-3, 3, 13)
    )


# The calibrator's diameter, and the terms after it, have tests of their own.
@pytest.mark.parametrize("name", NOISE_NAMES[: NOISE_NAMES.index("calibrator_diam")])
def test_noise_parameter_is_fitted_sampled_and_integrated(full_night, name):
    observable = next((o for o in OBSERVABLES if name.startswith(f"{o}_")), "v2")
    typical_value = 2.0 if name.endswith("_scale") else 1.5 if UNITS[name] else 0.04
    true_value = {"student_nu": 2.0, "total_flux": 2.0, "wavel_scale": 1.01}.get(
        name, typical_value
    )
    template = full_night.select(observables="vis_re" if name == "total_flux" else observable)

    def build_noise(value):
        return Noise(**{"total_flux": 1.0, name: value})

    data = vg.simulate(TRUTH, template, 1, build_noise(true_value))
    noise = build_noise(dist.LogUniform(true_value / 5, true_value * 5))

    best = vg.fit(TRUTH, {}, data, noise=noise, progress=False)
    (value,), error = best.vector, best.errors[f"noise.{name}"]
    assert best.converged and abs(value - true_value) < 4 * error < 2 * true_value

    grid = np.geomspace(
        max(true_value / 4.99, value - 9 * error), min(true_value * 4.99, value + 20 * error), 60
    )
    loglike = np.array([vg.model_loglike(TRUTH, data, noise=build_noise(x)) for x in grid])
    log_evidence = logsumexp(loglike) + np.log(np.log(grid[1] / grid[0]) / np.log(25))
    assert vg.log_evidence(best) == pytest.approx(log_evidence, abs=0.1)

    idata = vg.sample(TRUTH, {}, data, noise=noise, draws=400, tune=100, chains=1, progress=False)
    mean = np.average(grid, weights=np.exp(loglike - loglike.max()))
    assert float(idata.posterior[f"noise.{name}"].mean()) == pytest.approx(mean, abs=0.4 * error)


def test_noise_is_shared_or_per_data_set(night):
    nights = [vg.simulate(TRUTH, night, k, Noise(v2_scale=k)) for k in (1, 3)]
    noise = Noise(v2_scale=dist.LogUniform(0.1, 10))
    shared = vg.fit(TRUTH, PRIORS, nights, noise=noise)
    assert shared.values["noise.v2_scale"] == pytest.approx(np.sqrt(5), rel=0.1)
    separate = vg.fit(TRUTH, PRIORS, nights, noise=[Noise(v2_scale=noise.v2_scale) for _ in nights])
    assert [n.v2_scale for n in separate.noise] == pytest.approx([1, 3], rel=0.15)
    assert vg.log_evidence(separate) > vg.log_evidence(shared) + 50


def test_gains_increase_channel_correlation(night):
    clean, with_gains = (
        vg.fit(TRUTH, PRIORS, vg.simulate(TRUTH, night, 0, noise), starts=1).channel_correlation[
            "v2"
        ]
        for noise in ("quoted", Noise(v2_gain=0.05))
    )
    assert abs(clean) < 0.2 and with_gains > 0.8


def permute_oifits(hdus, rng):
    """Renumber stations, shuffle rows, reverse baselines, permute triangles and add whole turns."""
    v2, t3 = hdus["OI_VIS2"].data, hdus["OI_T3"].data
    for k in np.flatnonzero(rng.random(len(v2)) < 0.5):
        v2["STA_INDEX"][k] = v2["STA_INDEX"][k, ::-1].copy()
        v2["UCOORD"][k] *= -1
        v2["VCOORD"][k] *= -1
    for k in range(len(t3)):
        order = rng.permutation(3)
        t3["STA_INDEX"][k] = t3["STA_INDEX"][k, order]
        for axis in "UV":
            corners = np.cumsum([0, t3[f"{axis}1COORD"][k], t3[f"{axis}2COORD"][k]])
            t3[f"{axis}1COORD"][k], t3[f"{axis}2COORD"][k] = np.diff(corners[order])
        t3["T3PHI"][k] *= np.linalg.det(np.eye(3)[order])
    t3["T3PHI"] += 360 * rng.integers(-2, 3, t3["T3PHI"].shape)
    numbers = rng.permutation(20) + 1
    for hdu in (hdus["OI_ARRAY"], hdus["OI_VIS2"], hdus["OI_T3"]):
        hdu.data["STA_INDEX"] = numbers[hdu.data["STA_INDEX"]]
        hdu.data = hdu.data[rng.permutation(len(hdu.data))]
    return hdus


@pytest.mark.parametrize("array", ["vlti", "chara"])
def test_loglike_is_invariant_to_oifits_ordering(tmp_path, array):
    rng = np.random.default_rng(0)
    data = vg.simulate(TRUTH, array)
    data = data.with_errors(cp=rng.uniform(0.3, 2, data.counts["cp"]))
    path, scene = data.write(tmp_path / "night.fits"), TRUTH.set("comp.flux", 0.06)
    with fits.open(path, memmap=False) as hdus:
        permuted_data = vg.OIData(permute_oifits(hdus, rng))
    for noise in ("quoted", TRUE_NOISE, Noise(student_nu=4, cp_floor=1)):
        expected = vg.model_loglike(scene, vg.OIData(path), noise=noise)
        assert vg.model_loglike(scene, permuted_data, noise=noise) == pytest.approx(
            expected, rel=1e-9
        )
