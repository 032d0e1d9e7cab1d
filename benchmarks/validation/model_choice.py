"""How often the default evidence favours a companion, absent or at 10σ, under correlated noise.

python benchmarks/validation/model_choice.py [--count 100]
"""

import argparse
import warnings

import numpy as np
from interval_coverage import GAINS, simulate_autoregressive

import virgil as vg
from virgil import dist

STAR = vg.System(star=vg.UniformDisk(1.0))
BINARY = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.05, 6, -4))
STAR_PRIORS = {"star.diam": dist.Uniform(0.1, 3)}
BINARY_PRIORS = STAR_PRIORS | {"comp.flux": dist.Uniform(0, 0.2)}
BINARY_PRIORS |= {"comp.dra": dist.Uniform(2, 10), "comp.ddec": dist.Uniform(-8, 0)}
LAYOUT = vg.vlti(wavel=np.linspace(1.5e-6, 1.8e-6, 12))
SIMULATORS = {
    "gains": lambda scene, seed: vg.simulate(scene, LAYOUT, seed, GAINS),
    "autoregressive": lambda scene, seed: simulate_autoregressive(scene, LAYOUT, seed),
}


def compute_log_bayes_factor(data):
    star_fit, binary_fit = vg.fit(STAR, STAR_PRIORS, data), vg.fit(BINARY, BINARY_PRIORS, data)
    return vg.log_evidence(binary_fit) - vg.log_evidence(star_fit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    simulation_count = parser.parse_args().count
    warnings.simplefilter("ignore", vg.VirgilWarning)
    for name, simulate in SIMULATORS.items():
        fits = [vg.fit(BINARY, BINARY_PRIORS, simulate(BINARY, k), starts=1) for k in range(40)]
        flux = 10 * np.std([fit.values["comp.flux"] for fit in fits])
        for label, scene in (("absent", STAR), ("10 sigma", BINARY.set("comp.flux", flux))):
            log_bayes_factors = np.array(
                [compute_log_bayes_factor(simulate(scene, k)) for k in range(simulation_count)]
            )
            print(
                f"{name:16}{label:10} ln Z gain > 5 in {np.mean(log_bayes_factors > 5):.0%};"
                f" median {np.median(log_bayes_factors):.1f},"
                f" range {log_bayes_factors.min():.1f} to {log_bayes_factors.max():.1f}",
                flush=True,
            )
