"""A fit with expressions to real data, against the values of oimodeler's example."""

import numpy as np
import pytest

import virgil as vg
from virgil import dist


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
@pytest.mark.parametrize("is_default", [False, True])
def test_hd179218_matches_published_fit(shared_data, is_default):
    flux = np.interp(vg.WAVELENGTH, [3e-6, 4e-6], vg.Parameter("fluxes", [0.5, 0.5]))
    scene = vg.System(
        star=vg.PointSource(1 - vg.Reference("disk.flux")),
        disk=vg.EllipticalGaussian(fwhm=5.0, ratio=1.0, pa=0.0, flux=flux),
    )
    priors = {"fluxes": dist.Uniform(0, 1), "disk.fwhm": dist.Uniform(0, 200)}
    data = vg.OIData(shared_data / "hd179218", observables=["visamp"], bandwidth=is_default)
    best = vg.fit(scene, priors, data, noise="auto" if is_default else "quoted")
    errors = np.sqrt(best.covariance.diagonal())
    assert np.all(np.abs(best.vector - [0.8424, 0.9114, 57.34]) < errors)
    assert best.reduced_chi2 == pytest.approx(13.36, abs=0.3 if is_default else 0.01)
