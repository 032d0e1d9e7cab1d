"""The model of α Col of Meilland et al. (2012, A&A 538, A110), with wide priors."""

import numpy as np

import virgil as vg
from virgil import dist

STAR_DIAMETER = 0.67432  # mas
LINE_WAVEL = 2.16612e-6
WINDOW = (2.1625e-6, 2.1685e-6)
CHANNEL_SPEED = 13.1  # km/s


def compute_pmoired_width():
    """Return PMOIRED's local width (km/s), which grows with the rotation speed."""
    rotation = vg.Reference("gas.v_in") * np.sqrt(STAR_DIAMETER / 2 / vg.RADIUS)
    return np.sqrt(2) * np.hypot(CHANNEL_SPEED, rotation / 4)


def build_problem(data_directory):
    """Return the scene, the priors and the data. The start has the wrong side receding."""
    data = vg.OIData(
        sorted(data_directory.glob("alpha_col/*.fits")),
        observables=["v2", "visphi"],
        velocity_frame="topocentric",
    ).select(wavel=WINDOW)
    radius, line_fwhm = STAR_DIAMETER / 2, STAR_DIAMETER * vg.Parameter("line_size", 3.0)
    emissivity = np.exp(-4 * np.log(2) * (vg.RADIUS / line_fwhm) ** 2)
    profile = vg.RadialExpression(emissivity, radius, 2 * line_fwhm)
    scene = vg.System(
        star=vg.UniformDisk(STAR_DIAMETER, flux=0.75),
        continuum=vg.EllipticalGaussian(
            STAR_DIAMETER * vg.Parameter("continuum_size", 4.0),
            np.cos(np.deg2rad(vg.Reference("gas.inc"))),
            vg.Reference("gas.pa"),
            flux=0.25,
        ),
        gas=vg.LineDisk(profile, LINE_WAVEL, 3e-10, 200, radius, 60, inc=70, pa=190),
    )
    priors = {
        "continuum_size": dist.Uniform(0.5, 10),
        "line_size": dist.Uniform(1, 15),
        "gas.strength": dist.Uniform(0, 5e-9),
        "gas.v_in": dist.Uniform(0, 800),
        "gas.v_sys": dist.Uniform(-200, 200),
        "gas.width": dist.Uniform(5, 150),
        "gas.inc": dist.IsotropicInclination(0, 90),
        "gas.pa": dist.Angle(),
    }
    return scene, priors, data
