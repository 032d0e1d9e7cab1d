"""Effective samples per second, including start-up, against virgil-astro with NumPyro's NUTS."""

import sys
import tempfile
import time
from typing import Any

import numpy as np
from gradients import INACCURATE_PEER_SCENES, LAYOUTS, TITLES, simulate_cases
from harness import format_table, run_side

DEFAULT_OPTIONS = {"chains": 4, "tune": 500, "draws": 1000}
SHORT_OPTIONS = {"chains": 2, "tune": 150, "draws": 300}
"""The same tuning fraction, for scenes on which the peer's default run takes nearly an hour."""
PEER_OPTIONS = {
    "binary": DEFAULT_OPTIONS,
    "rim": DEFAULT_OPTIONS,
    "star_grey": SHORT_OPTIONS,
    "gp_disk": SHORT_OPTIONS,
}


def stack_draws(draws: dict[str, Any]) -> np.ndarray:
    """Return the draws as one array of shape (chain, draw, parameter)."""
    return np.concatenate([np.atleast_3d(values) for values in draws.values()], axis=2)


def compute_min_ess(draws: np.ndarray) -> float:
    import arviz

    return min(float(arviz.ess(parameter_draws)) for parameter_draws in np.moveaxis(draws, 2, 0))


def time_process(side: str, function: str, **options: Any) -> tuple[np.ndarray, float]:
    start_time = time.perf_counter()
    draws = run_side(side, function, {"JAX_ENABLE_X64": "1"}, **options)
    return stack_draws(draws), time.perf_counter() - start_time


def check_posterior(name: str, virgil_draws: np.ndarray, peer_draws: np.ndarray) -> None:
    """Exit unless virgil's mean matches the peer's, or the truth if the peer's mesh is biased."""
    mean, sigma = virgil_draws.mean((0, 1)), virgil_draws.std((0, 1))
    mean_difference = np.abs(mean - peer_draws.mean((0, 1))) / sigma
    if name in INACCURATE_PEER_SCENES:
        truth = np.array(run_side("virgil", "virgil_side.get_true_values", name=name))
        biases = [np.abs(x.mean((0, 1)) - truth) / sigma for x in (virgil_draws, peer_draws)]
        print(f"{name}: bias in σ, virgil and peer: {biases}", file=sys.stderr)
        if biases[0].max() > 3:
            raise SystemExit(f"posterior bias of {name} must be <= 3 σ, got {biases[0].max():.1f}")
    elif mean_difference.max() > 1:
        raise SystemExit(
            f"posterior means of {name} differ by {mean_difference.max():.1f} σ, expected <= 1"
        )


def measure_sampling() -> str:
    rows, engines = [], sorted(run_side("virgil", "virgil_side.get_runtime_info")["engines"])
    with tempfile.TemporaryDirectory() as directory:
        for case in simulate_cases(directory, list(PEER_OPTIONS))[:: len(LAYOUTS)]:
            options, title = case | DEFAULT_OPTIONS, TITLES[case["name"]]
            peer_options = case | PEER_OPTIONS[case["name"]]
            peer_draws, seconds = time_process(
                "virgil-astro", "astro.sample_posterior", **peer_options
            )
            peer_rate = compute_min_ess(peer_draws) / seconds
            rows.append([title, "peer", seconds, compute_min_ess(peer_draws), peer_rate, "", ""])
            for engine in engines:
                options["engine"] = engine
                virgil_draws, seconds = time_process(
                    "virgil", "virgil_side.sample_posterior", **options
                )
                check_posterior(case["name"], virgil_draws, peer_draws)
                warm_result = run_side("virgil", "virgil_side.time_warm_sampling", **options)
                rate = compute_min_ess(virgil_draws) / seconds
                warm_rate = (
                    compute_min_ess(stack_draws(warm_result["draws"])) / warm_result["seconds"]
                )
                rows.append(
                    [
                        title,
                        engine,
                        seconds,
                        compute_min_ess(virgil_draws),
                        rate,
                        rate / peer_rate,
                        warm_rate,
                    ]
                )
    header = ["Scene", "Sampler", "Seconds", "Least ESS", "ESS/s", "Ratio", "ESS/s, once started"]
    return format_table(header, rows)


if __name__ == "__main__":
    print(measure_sampling())
