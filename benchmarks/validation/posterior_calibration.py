"""Simulation-based calibration of `sample` (Talts et al. 2018). Exits with 1 on failure.

    python benchmarks/validation/posterior_calibration.py [SIMULATIONS]

True and initial values are independent draws of broad priors. For a correct posterior, the rank of
the truth among the draws is uniform, for each parameter and for the log-likelihood.
"""

import sys
import warnings

import numpy as np
from scipy import stats

import virgil as vg
from virgil.dist import LogUniform, Uniform

MIN_P_VALUE = 0.001
SCENE = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.01, 1, 1))
CASES = {
    "low signal-to-noise": (LogUniform(3e-4, 0.02), {"hour_angles": [0]}),
    "high signal-to-noise, V² only": (
        LogUniform(0.03, 0.8),
        {"hour_angles": [-2, 0, 2], "observables": ["v2"]},
    ),
}


def compute_ranks(flux_prior, layout, seed):
    position, rng = Uniform(-15, 15), np.random.default_rng(seed)
    priors = {"star.diam": Uniform(0.1, 2), "comp.flux": flux_prior}
    priors |= {"comp.dra": position, "comp.ddec": position}
    truth, start = ([float(prior.sample(seed=rng)) for prior in priors.values()] for _ in range(2))
    data = vg.simulate(SCENE.set(list(priors), truth), vg.vlti(**layout), seed=seed)
    options = {"draws": 200, "tune": 200, "chains": 2, "seed": seed, "progress": False}
    idata = vg.sample(SCENE.set(list(priors), start), priors, data, noise="quoted", **options)
    draws = np.transpose([idata.posterior[path].values.ravel() for path in priors])
    vectors = np.vstack([truth, draws])
    values = np.column_stack(
        [vectors, vg.best_fit_of(idata).posterior.compute_log_likelihoods(vectors)]
    )
    ranks = ((values[1:] < values[0]).sum(axis=0) + rng.random(values.shape[1])) / len(values)
    return dict(zip([*priors, "log-likelihood"], ranks, strict=True))


def main():
    simulation_count, has_passed = int(sys.argv[1]) if len(sys.argv) > 1 else 200, True
    warnings.simplefilter("ignore", vg.VirgilWarning)
    for case, settings in CASES.items():
        simulations = [compute_ranks(*settings, seed) for seed in range(simulation_count)]
        print(f"{case}, {simulation_count} simulations:")
        for name in simulations[0]:
            ranks = np.array([simulation[name] for simulation in simulations])
            p_value = stats.kstest(ranks, "uniform").pvalue
            coverage_68, coverage_95 = (
                np.mean(np.abs(ranks - 0.5) < level / 2) for level in (0.68, 0.95)
            )
            print(
                f"  {name}: KS p = {p_value:.3f}; "
                f"68% and 95% cover {coverage_68:.0%} and {coverage_95:.0%}",
                flush=True,
            )
            has_passed &= p_value > MIN_P_VALUE
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
