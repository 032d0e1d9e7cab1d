"""Problems written after the search was tuned, to measure how well it generalises."""

import numpy as np
from problems import (
    DATA_DIRECTORY,
    Problem,
    make_companion_priors,
    make_orbit_priors,
    make_rim,
    make_rotator,
    make_spotted_star,
)

import virgil as vg
from virgil.dist import Angle, LogUniform, Uniform


def make_masking_binary() -> Problem:
    scene = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.004, 107, 101))
    return (
        scene,
        make_companion_priors("comp", 400, 1e-4),
        vg.OIData(DATA_DIRECTORY / "niriss_ami_binary"),
    )


def make_offset_ellipse() -> Problem:
    cloud = vg.EllipticalGaussian(3.0, 0.35, 65, 0.25, -9, 13)
    scene = vg.System(star=vg.UniformDisk(1.1), cloud=cloud)
    priors = {"star.diam": Uniform(0.1, 4), "cloud.fwhm": LogUniform(0.3, 15)}
    priors |= {"cloud.ratio": Uniform(0.1, 1), "cloud.pa": Angle(period=180)}
    priors |= make_companion_priors("cloud", 25)
    return scene, priors, vg.simulate(scene, vg.vlti("medium"), seed=21)


def make_quadruple() -> Problem:
    values = {"b": (0.4, 3, 8), "c": (0.15, -10, -2), "d": (0.04, 7, -12)}
    companions = {name: vg.PointSource(*x) for name, x in values.items()}
    scene, priors = vg.System(star=vg.PointSource(), **companions), {}
    for name in companions:
        priors |= make_companion_priors(name, 15)
    return scene, priors, vg.simulate(scene, "vlti", seed=22)


def make_rim_with_two_harmonics() -> Problem:
    scene, priors, _ = make_rim(harmonic_count=2)
    scene = scene.set(["rim.diam", "rim.fwhm", "rim.inc"], [14, 1.0, 65])
    return scene, priors, vg.simulate(scene, vg.vlti(["small", "medium"]), seed=23)


def make_eccentric_orbit() -> Problem:
    elements = vg.KeplerOrbit(131, -40, 0.7, 35, 310, 20, 6, t_ref=60000)
    scene = vg.System(star=vg.UniformDisk(0.6), comp=vg.Attached(vg.PointSource(0.2), elements))
    layout = vg.vlti(hour_angles=[0], dates=60000 + np.array([-90, -55, -36, -4, 21, 60, 88, 140]))
    return scene, make_orbit_priors((60, 250), (2, 15)), vg.simulate(scene, layout, seed=25)


def make_closure_phase_binary() -> Problem:
    scene = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.6, -13, 17))
    data = vg.simulate(scene, vg.vlti(observables=["cp"]), seed=26)
    return scene, make_companion_priors("comp", 30), data


HELD_OUT_PROBLEMS = {
    "niriss_binary": make_masking_binary,
    "polaris_spot": lambda: make_spotted_star(
        vg.OIData(DATA_DIRECTORY / "zoo/mircx_polaris.oifits"), 1.5
    ),
    "iras17216": lambda: make_rim(vg.OIData(DATA_DIRECTORY / "zoo/gravity_iras17216.fits"), 15),
    "mwc480": lambda: make_rim(vg.OIData(DATA_DIRECTORY / "zoo/mircx_mwc480.oifits"), 12),
    "spica_rotator": lambda: make_rotator(
        vg.OIData(DATA_DIRECTORY / "zoo/spica_fast_rotator_sim.fits"), 4
    ),
    "offset_ellipse": make_offset_ellipse,
    "quadruple": make_quadruple,
    "rim_two_harmonics": make_rim_with_two_harmonics,
    "eccentric_orbit": make_eccentric_orbit,
    "closure_phase_binary": make_closure_phase_binary,
}
