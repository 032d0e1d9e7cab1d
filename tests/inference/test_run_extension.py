"""How `sample` extends the default draws of a Gaussian-process disc."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.signal import lfilter

import virgil as vg
from virgil.inference.sampling import run_extension
from virgil.inference.sampling.run_extension import needs_more_draws

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")


def simulate_chains(autocorrelation_time, length=1000):
    """Four stationary AR(1) chains of one parameter."""
    correlation = (autocorrelation_time - 1) / (autocorrelation_time + 1)
    noise = np.random.default_rng(0).normal(size=(4, 2 * length, 1))
    return lfilter([1], [1, -correlation], noise, axis=1)[:, length:]


@pytest.mark.parametrize(
    ("autocorrelation_time", "length", "step_count", "expected"),
    [
        pytest.param(1, 1000, 15, False, id="converged"),
        pytest.param(16, 1000, 63, True, id="low ESS"),
        pytest.param(16, 1000, 127, False, id="gradient limit"),
        pytest.param(100, 4000, 15, False, id="draw limit"),
        pytest.param(200, 1000, 15, False, id="ESS cannot pass within the limits"),
    ],
)
def test_needs_more_draws(autocorrelation_time, length, step_count, expected):
    assert needs_more_draws(simulate_chains(autocorrelation_time, length), step_count) is expected


def test_needs_more_draws_if_only_r_hat_fails():
    draws = simulate_chains(1)
    draws[0] *= 2
    assert needs_more_draws(draws, 15)


def test_default_draws_are_extended_reproducibly(tmp_path, monkeypatch):
    for module in (run_extension, sys.modules["virgil.api.sampling"]):
        monkeypatch.setattr(module, "DRAW_COUNT", 20)
    disk = vg.MultipoleDisk(vg.RadialGP(0.5, 3, ell=1.5, z=np.zeros(12)), inc=30)
    scene = vg.System(star=vg.PointSource(), disk=disk)
    problem = scene, vg.gp_priors(scene), vg.simulate(scene, vg.vlti("medium"))

    def sample_latents(required_length, **options):
        monkeypatch.setattr(
            run_extension, "needs_more_draws", lambda draws, _: draws.shape[1] < required_length
        )
        idata = vg.sample(*problem, chains=2, tune=30, starts=1, progress=False, **options)
        assert idata.attrs["max_depth"] == 7
        return idata.posterior["disk.profile.z"].values

    expected, path = sample_latents(60), tmp_path / "chains.nc"
    assert expected.shape == (2, 60, 12)
    assert np.array_equal(sample_latents(60, draws=20), expected[:, :20])
    assert np.array_equal(sample_latents(40, checkpoint=path), expected[:, :40])
    with ThreadPoolExecutor(1) as executor:
        assert np.array_equal(sample_latents(60, checkpoint=path, executor=executor), expected)
