"""How often, and how fast, a default `fit` reaches the best known mode from a random start.

    python benchmarks/global_fits/run.py [--starts 20] [--held-out] [NAME ...]

Each trial has a different seed and starts from a different draw of the priors. The best known mode
is the best of all trials and of a local fit from the values in best_known.json, which `--update`
overwrites.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from held_out import HELD_OUT_PROBLEMS
from problems import PROBLEMS, Problem

import virgil as vg

BEST_KNOWN_PATH = Path(__file__).with_name("best_known.json")
COST_TOLERANCE = 1.0


def compare_results(results: list[vg.FitResult]) -> tuple[vg.FitResult, np.ndarray]:
    """Return the best result, and each one's log-likelihood deficit under its scaled errors.

    Likelihoods under different scales are not comparable where phases are tapered.
    """
    vectors = np.array([result.vector for result in results])
    best_result = max(results, key=lambda result: result.log_posterior)
    for _ in range(2):  # if the best result changes, repeat with its error scales
        log_likelihoods = best_result.posterior.replace(allowance=None).compute_log_likelihoods(
            vectors
        )
        best_result = results[log_likelihoods.argmax()]
    return best_result, log_likelihoods.max() - log_likelihoods


def draw_start(problem: Problem, rng: np.random.Generator) -> Any:
    scene, priors, _ = problem
    while True:
        values = [prior.sample(np.shape(scene.get(path)), rng) for path, prior in priors.items()]
        start = scene.set(list(priors), values)
        if not start.unphysical_reason():
            return start


def measure_problem(problem: Problem, known_values: dict[str, Any], seeds: range) -> dict[str, Any]:
    scene, priors, data = problem
    reference = vg.fit(scene.set(list(known_values), known_values.values()), priors, data, starts=1)
    results, wall_seconds, cpu_seconds = [], [], []
    for seed in seeds:
        start = draw_start(problem, np.random.default_rng(seed))
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        results.append(vg.fit(start, priors, data, seed=seed, progress=False))
        wall_seconds.append(time.perf_counter() - wall_start)
        cpu_seconds.append(time.process_time() - cpu_start)
    best_result, deficits = compare_results([reference, *results])
    is_success = deficits[1:] < COST_TOLERANCE
    has_warning = np.array(
        [any("global search" in warning for warning in x.warnings()) for x in results]
    )
    return {
        "successes": int(is_success.sum()),
        "silent_failures": int(np.sum(~is_success & ~has_warning)),
        "warning_count": int(has_warning.sum()),
        "wall": np.median(wall_seconds),
        "cpu": np.median(cpu_seconds),
        "max_cpu": max(cpu_seconds),
        "evaluations": np.median([result.search["evaluations"] for result in results]),
        "values": {path: np.round(value, 5).tolist() for path, value in best_result.values.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="problems to run; by default the whole set")
    parser.add_argument("--starts", type=int, default=20, help="trials of each problem")
    parser.add_argument("--held-out", action="store_true", help="run the held-out set")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--update", action="store_true", help="save the best values found")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", vg.VirgilWarning)
    best_known = json.loads(BEST_KNOWN_PATH.read_text())
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.starts)

    print(
        "| Problem | Parameters | Points | Successes | Warned | Evaluations "
        "| Wall, s | CPU, s | Longest |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    rows = []
    for name in arguments.names or (HELD_OUT_PROBLEMS if arguments.held_out else PROBLEMS):
        problem = scene, priors, data = (PROBLEMS | HELD_OUT_PROBLEMS)[name]()
        rows.append(row := measure_problem(problem, best_known.get(name, {}), seeds))
        print(
            f"| {name} | {sum(np.size(scene.get(path)) for path in priors)} "
            f"| {sum(data.counts.values())} | {row['successes']}/{len(seeds)} "
            f"| {row['warning_count']} | {row['evaluations']:.0f} | {row['wall']:.2f} "
            f"| {row['cpu']:.2f} | {row['max_cpu']:.1f} |",
            flush=True,
        )
        if arguments.update:
            best_known[name] = row["values"]
            lines = (f" {json.dumps(key)}: {json.dumps(x)}" for key, x in best_known.items())
            BEST_KNOWN_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    success_count, trial_count = sum(row["successes"] for row in rows), len(rows) * len(seeds)
    wall_seconds, cpu_seconds = (np.median([row[key] for row in rows]) for key in ("wall", "cpu"))
    print(
        f"\n{success_count} of {trial_count} fits ({success_count / trial_count:.1%}) "
        "reached the best known mode; "
        f"{sum(row['silent_failures'] for row in rows)} failed without a warning. "
        f"The median problem takes {wall_seconds:.2f} s ({cpu_seconds:.2f} s of CPU)."
    )


if __name__ == "__main__":
    main()
