"""Accuracy of crescents, spirals and atmospheres, and their recovery by the default fit."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import virgil as vg
from virgil import dist

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.shape_sweep import FAMILIES, measure_error  # noqa: E402

type Problem = tuple[vg.Component, dict[str, dist.Prior], dict[str, float]]
"""An uninformed start, its priors, and the true values."""

MAX_CHI2_EXCESS = 1.0
WAVEL = np.linspace(1.52e-6, 1.77e-6, 6)


def draw_lazareff_ring(rng: np.random.Generator) -> Problem:
    disk = vg.Inclined(vg.Blurred(vg.MultipoleDisk(vg.ThinRing(1.0)), 1.0, 0.5), 30, 0)
    parameters = {
        "disk.inc": (dist.IsotropicInclination(0, 90), rng.uniform(20, 70)),
        "disk.pa": (dist.Angle(180), rng.uniform(0, 180)),
        "disk.source.fwhm": (dist.LogUniform(0.1, 30), rng.uniform(1, 4)),
        "disk.source.lorentzian_fraction": (dist.Uniform(0, 1), rng.uniform(0.1, 0.9)),
        "disk.source.source.profile.radius": (dist.LogUniform(0.1, 30), rng.uniform(1, 8)),
        "disk.source.source.flux": (dist.LogUniform(0.01, 100), rng.uniform(0.5, 3)),
    }
    return build_problem(vg.System(star=vg.PointSource(), disk=disk), parameters)


def draw_crescent(rng: np.random.Generator) -> Problem:
    r_out = rng.uniform(2, 8)
    parameters = {
        "r_out": (dist.Uniform(0.1, 20), r_out),
        "r_in": (dist.Uniform(0, 20), r_out * rng.uniform(0.3, 0.9)),
        "ecc": (dist.Uniform(0, 1), rng.uniform(0.1, 0.9)),
        "fade": (dist.Uniform(0, 1), rng.uniform(0.1, 0.9)),
        "pa": (dist.Angle(), rng.uniform(0, 360)),
    }
    return build_problem(vg.Crescent(1.0, 0.5, 0.5, 0.5), parameters)


def draw_spiral(rng: np.random.Generator) -> Problem:
    parameters = {
        "pitch": (dist.Uniform(-15, 15), rng.choice([-1, 1]) * rng.uniform(3, 8)),
        "turns": (dist.Uniform(0.3, 4), rng.uniform(1, 2.5)),
        "width": (dist.LogUniform(0.2, 10), rng.uniform(1, 2)),
        "pa": (dist.Angle(), rng.uniform(0, 360)),
        "inc": (dist.IsotropicInclination(0, 90), rng.uniform(10, 60)),
        "node": (dist.Angle(180), rng.uniform(0, 180)),
        "fade": (dist.Uniform(0, 4), rng.uniform(0.3, 2)),
    }
    return build_problem(vg.ArchimedeanSpiral(1.0, 1.0, 1.0, inc=30, fade=1.0), parameters)


def draw_claret_disk(rng: np.random.Generator) -> Problem:
    star = vg.ClaretLimbDarkenedDisk(1.0, [0.71, -0.05, -0.26, 0.13])
    return build_problem(star, {"diam": (dist.Uniform(0.1, 50), rng.uniform(2, 25))})


def draw_tabulated_disk(rng: np.random.Generator) -> Problem:
    mu = np.linspace(1, 0.01, 100)
    star = vg.TabulatedLimbDarkenedDisk(1.0, mu, [mu**0.3, mu**0.2], [1.5e-6, 1.7e-6])
    return build_problem(star, {"diam": (dist.Uniform(0.1, 50), rng.uniform(2, 25))})


def build_problem(start: vg.Component, parameters: dict[str, tuple[dist.Prior, float]]) -> Problem:
    priors = {path: prior for path, (prior, _) in parameters.items()}
    return start, priors, {path: value for path, (_, value) in parameters.items()}


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "Inclined(Blurred(ring))": draw_lazareff_ring,
    "Crescent": draw_crescent,
    "ArchimedeanSpiral": draw_spiral,
    "ClaretLimbDarkenedDisk": draw_claret_disk,
    "TabulatedLimbDarkenedDisk": draw_tabulated_disk,
}


def measure_chi2_excess(name: str, seed: int) -> float:
    """Return χ² of the default fit minus that of the truth, both with the quoted errors."""
    start, priors, values = PROBLEMS[name](np.random.default_rng(seed))
    truth = start.set(list(values), values.values())
    layouts = [vg.vlti(configuration, wavel=WAVEL) for configuration in ("small", "large")]
    data = [vg.simulate(truth, layout, seed=2 * seed + k) for k, layout in enumerate(layouts)]
    with warnings.catch_warnings(action="ignore"):
        model = vg.fit(start, priors, data, progress=False).model
    return 2 * sum(vg.model_loglike(truth, x) - vg.model_loglike(model, x) for x in data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="random shapes of each model")
    parser.add_argument("--fits", type=int, default=10, help="default fits of each model")
    arguments = parser.parse_args()
    for family in FAMILIES if arguments.count else ():
        error = np.max([measure_error(family, seed) for seed in range(arguments.count)])
        print(f"{family}: worst error in V of {arguments.count} shapes: {error:.1e}")
    for name in PROBLEMS:
        excesses = [measure_chi2_excess(name, seed) for seed in range(arguments.fits)]
        count = sum(excess < MAX_CHI2_EXCESS for excess in excesses)
        print(f"{name}: {count} of {arguments.fits} fits recovered the truth")


if __name__ == "__main__":
    main()
