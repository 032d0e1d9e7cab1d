"""Mode weights and ln Z of `sample`, against quadrature or nautilus. Exits with 1 on failure.

    python benchmarks/validation/posterior_masses.py quadrature
    python benchmarks/validation/posterior_masses.py nautilus [--quick] [--cache DIRECTORY]
        [--case NAME]

Masses are compared in each mode and below each parameter's median. Times are CPU seconds.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import qmc

import virgil as vg
from virgil.core import split_prior_table
from virgil.dist import Angle, IsotropicInclination, LogUniform, Normal, Uniform
from virgil.inference.sampling.nested_draws import run_nested_sampling

MAX_MASS_ERROR, MAX_EVIDENCE_ERROR, MIN_SPEEDUP = 0.03, 0.2, 20
DRAW_COUNT = 4000
CELLS_PER_AXIS, PILOT_TEMPERATURE = 32, 4.0
QUICK_NAUTILUS_OPTIONS = {"n_live": 600, "n_networks": 1}
SNAPSHOT_LAYOUT = {"hour_angles": [0]}


def make_binary(flux, half_width, layout, is_diameter_free=False, **overrides):
    scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(flux, 6, -4))
    position = Uniform(-half_width, half_width)
    priors = {"comp.flux": LogUniform(1e-4, 0.1), "comp.dra": position, "comp.ddec": position}
    priors |= {"star.diam": Uniform(0.1, 3)} if is_diameter_free else {}
    priors |= {f"comp.{name}": prior for name, prior in overrides.items()}
    data = vg.simulate(scene, vg.vlti(**layout), seed=11)
    return scene.set("comp.flux", 0.01), priors, data


def make_rotator():
    scene = vg.GravityDarkenedStar(2.0, omega=0.9, inc=60, pa=40)
    priors = {"diam_eq": Uniform(1, 3), "omega": Uniform(0, 0.99)}
    priors |= {"inc": IsotropicInclination(0, 90), "pa": Angle()}
    return scene, priors, vg.simulate(scene, vg.vlti(**SNAPSHOT_LAYOUT, observables=["v2"]), seed=3)


def make_rim():
    rim = vg.ModulatedGaussianRim(5, 1.5, 45, 120, [0.4], [70.0], 0.5)
    scene = vg.System(star=vg.PointSource(), rim=rim)
    priors = {"rim.diam": Uniform(1, 12), "rim.fwhm": Uniform(0.2, 5), "rim.flux": Uniform(0, 2)}
    priors |= {"rim.inc": IsotropicInclination(0, 85), "rim.pa": Angle(period=180)}
    priors |= {"rim.az_amps": Uniform(0, 1), "rim.az_pas": Angle()}
    return scene, priors, vg.simulate(scene, vg.vlti(hour_angles=[-2, 2], observables=["v2"]))


V2_ONLY_LAYOUT = {"hour_angles": [-2, 2], "observables": ["v2"]}
PROBLEMS = {
    "quadrature": {
        "undetected": lambda: make_binary(1e-5, 15, SNAPSHOT_LAYOUT),
        "hinted": lambda: make_binary(0.003, 15, SNAPSHOT_LAYOUT),
        "marginal": lambda: make_binary(0.0045, 15, SNAPSHOT_LAYOUT),
        "aliases": lambda: make_binary(0.006, 15, SNAPSHOT_LAYOUT),
        "unequal mirror": lambda: make_binary(0.008, 15, V2_ONLY_LAYOUT, dra=Normal(2, 5)),
    },
    "nautilus": {
        "unequal mirror": lambda: make_binary(0.015, 8, V2_ONLY_LAYOUT, True, dra=Normal(2, 5)),
        "aliases": lambda: make_binary(0.006, 20, SNAPSHOT_LAYOUT, True),
        "hinted": lambda: make_binary(0.003, 20, SNAPSHOT_LAYOUT, True),
        "rotator": make_rotator,
        "rim": make_rim,
    },
}


def integrate_by_quadrature(posterior):
    """Integrate on a Sobol sequence, which unlike a product grid resolves any cut of a mode.

    A narrow mode contains few points of a uniform sequence, so a first pass scores the cells of a
    grid and the second is denser in the high-scoring cells. Neither uses the fit's modes.
    """
    dimension = len(posterior.labels)
    shape, cell_count = (CELLS_PER_AXIS,) * dimension, CELLS_PER_AXIS**dimension
    quantiles = qmc.Sobol(dimension, rng=0).random_base2(18)
    values = posterior.compute_log_likelihoods(posterior.transform_unit_cube(quantiles))
    cells = np.ravel_multi_index((quantiles * CELLS_PER_AXIS).astype(int).T, shape)
    peaks = np.full(cell_count, -np.inf)
    np.maximum.at(peaks, cells, values)
    probabilities = 0.8 * softmax(peaks / PILOT_TEMPERATURE) + 0.2 / cell_count

    sequence = qmc.Sobol(dimension + 1, rng=1).random_base2(20)
    cells = np.searchsorted(np.cumsum(probabilities)[:-1], sequence[:, 0])
    quantiles = (np.transpose(np.unravel_index(cells, shape)) + sequence[:, 1:]) / CELLS_PER_AXIS
    vectors = posterior.transform_unit_cube(quantiles)
    values = posterior.compute_log_likelihoods(vectors) - np.log(cell_count * probabilities[cells])
    return {
        "vectors": vectors,
        "weights": softmax(values),
        "ln_z": logsumexp(values) - np.log(values.size),
    }


def run_nautilus(posterior, is_quick):
    sample = run_nested_sampling(
        posterior, DRAW_COUNT, 0, **QUICK_NAUTILUS_OPTIONS if is_quick else {}
    )
    return {"vectors": sample.points, "weights": sample.weights, "ln_z": sample.log_integral}


def compute_mass_error(idata, posterior, reference):
    """The largest difference in mass: of a mode, or below the median of a parameter in mode 0."""
    columns = [idata.posterior[v.name].values.reshape(DRAW_COUNT, -1) for v in posterior.variables]
    draws, labels = np.hstack(columns), idata.sample_stats["mode"].values.ravel()
    centers = [np.median(draws[labels == mode], axis=0) for mode in np.unique(labels)]
    is_angle, priors = posterior.has_prior("angle"), split_prior_table(posterior.prior_table)
    periods = np.where(is_angle, priors.high - priors.low, 1.0)

    def compute_masses(vectors, weights):
        offsets = np.array([vectors - center for center in centers])
        offsets -= is_angle * periods * np.round(offsets / periods)
        nearest_mode = np.square(offsets / draws.std(axis=0)).sum(axis=2).argmin(axis=0)
        return np.concatenate(
            [np.bincount(nearest_mode, weights, len(centers)), weights @ (offsets[0] < 0)]
        )

    vectors, weights = reference["vectors"], reference["weights"]
    vectors, weights = vectors[weights > 1e-9], weights[weights > 1e-9]
    actual = compute_masses(draws, np.full(DRAW_COUNT, 1 / DRAW_COUNT))
    return np.abs(actual - compute_masses(vectors, weights)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", choices=PROBLEMS)
    parser.add_argument("--cache", type=Path, help="cache directory for the reference results")
    parser.add_argument(
        "--quick", action="store_true", help=f"run nautilus with {QUICK_NAUTILUS_OPTIONS}"
    )
    parser.add_argument("--case", action="append", help="run only this case; may be repeated")
    arguments, has_passed = parser.parse_args(), True
    warnings.simplefilter("ignore", vg.VirgilWarning)
    vg.sample(*make_binary(0.006, 8, SNAPSHOT_LAYOUT), progress=False)  # imports and compilation
    for name in arguments.case or PROBLEMS[arguments.reference]:
        problem = PROBLEMS[arguments.reference][name]()
        posterior, start = vg.Posterior(*problem), time.process_time()
        idata = vg.sample(*problem, noise="quoted", progress=False)
        seconds, start = time.process_time() - start, time.process_time()
        path = arguments.cache and arguments.cache / f"{arguments.reference} {name}.npz"
        if path and path.exists():
            reference = dict(np.load(path))
        else:
            if arguments.reference == "nautilus":
                reference = run_nautilus(posterior, arguments.quick)
            else:
                reference = integrate_by_quadrature(posterior)
            reference["seconds"] = time.process_time() - start
            if path:
                np.savez(path, **reference)
        mass_error = compute_mass_error(idata, posterior, reference)
        evidence, speedup = vg.log_evidence(idata), reference["seconds"] / seconds
        print(
            f"{name}: {np.unique(idata.sample_stats['mode']).size} mode(s), mass error "
            f"{mass_error:.3f}, ln Z error {evidence - reference['ln_z']:+.3f} (stated "
            f"{evidence.error:.3f}), {seconds:.1f} s against {reference['seconds']:.0f} s: "
            f"{speedup:.0f}x; "
            f"the reference's ESS is {1 / np.square(reference['weights']).sum():.0f}",
            flush=True,
        )
        has_passed &= mass_error < MAX_MASS_ERROR
        has_passed &= abs(evidence - reference["ln_z"]) < MAX_EVIDENCE_ERROR
        has_passed &= arguments.reference != "nautilus" or arguments.quick or speedup > MIN_SPEEDUP
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
