"""Fits to real OIFITS files reproduce published stellar parameters."""

import arviz as az
import pytest

import virgil as vg
from virgil import dist


def test_fit_and_sample_recover_ax_cir_companion(shared_data):
    data = vg.OIData(shared_data / "ax_cir")
    scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.01, 6.0, -28.0))
    priors = {
        "star.diam": dist.Uniform(0.1, 3),
        "comp.flux": dist.LogUniform(1e-4, 1),
        "comp.dra": dist.Normal(6, 5),
        "comp.ddec": dist.Normal(-28, 5),
    }
    result = vg.fit(scene, priors, data, noise="quoted")
    assert data.counts == {"v2": 900, "cp": 600}
    assert result.values["comp.dra"] == pytest.approx(6.25, abs=0.1)
    assert result.values["comp.ddec"] == pytest.approx(-28.52, abs=0.1)
    assert result.values["comp.flux"] == pytest.approx(0.009, abs=0.0005)
    assert result.values["star.diam"] == pytest.approx(0.82, abs=0.015)

    idata = vg.sample(scene, priors, data, noise="quoted", progress=False)
    assert not idata.sample_stats["diverging"].any()
    for path, error in result.errors.items():
        assert az.rhat(idata)[path] < 1.01
        assert idata.posterior[path].values.mean() == pytest.approx(
            result.values[path], abs=error / 4
        )
        assert idata.posterior[path].values.std() == pytest.approx(error, rel=0.1)


def test_fit_recovers_alpha_cen_a_limb_darkening(shared_data):
    data = vg.OIData(shared_data / "alpha_cen_a", observables=("v2",), bandwidth=False)
    priors = {"diam": dist.Uniform(5, 12), "alpha": dist.Uniform(0, 1)}
    result = vg.fit(vg.PowerLawLimbDarkenedDisk(8.3, 0.2), priors, data, noise="quoted")
    assert result.values["diam"] == pytest.approx(8.457, abs=0.01)
    assert result.values["alpha"] == pytest.approx(0.136, abs=0.005)
