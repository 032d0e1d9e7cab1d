"""Effective draws per CPU second from the 149 positions of δ Sco, against orbitize!.

Usage: python benchmarks/orbit_sampling.py [steps of each orbitize! walker]
"""

import sys
from typing import Any

import numpy as np
from harness import DATA_DIRECTORY, format_table, run_side

POSITIONS_PATH = DATA_DIRECTORY / "delta_sco" / "delsco_position.dat"
WALKER_COUNT = 32
DEFAULT_STEP_COUNT = 5000
"""The posterior is a curved ridge. With few steps, the independent starts would set the ESS."""
MIN_RATIO = 20


def compute_min_ess(result: dict[str, Any]) -> float:
    import arviz

    return min(float(arviz.ess(np.array(draws))) for draws in result["draws"].values())


def check_agreement(ours: dict[str, Any], peer: dict[str, Any]) -> None:
    """Exit unless both posteriors have the same means, within half a standard deviation."""
    for name, draws in ours["draws"].items():
        difference = abs(np.mean(draws) - np.mean(peer["draws"][name])) / np.std(draws)
        if difference > 0.5:
            raise SystemExit(f"means of {name} differ by {difference:.1f} σ, expected <= 0.5")


def measure_orbit_sampling(step_count: int = DEFAULT_STEP_COUNT) -> tuple[str, float]:
    """Return the table, and the lowest ratio of virgil's rate to the peer's."""
    results = {
        f"virgil, {engine}": run_side(
            "virgil", "orbit_sampling.sample_with_virgil", path=POSITIONS_PATH, engine=engine
        )
        for engine in sorted(run_side("virgil", "virgil_side.get_runtime_info")["engines"])
    }
    ours = next(iter(results.values()))
    peer = run_side(
        "orbitize",
        "orbit_sampling.sample_with_orbitize",
        path=POSITIONS_PATH,
        best=ours["best"],
        covariance=ours["covariance"],
        steps=step_count,
        walkers=WALKER_COUNT,
    )
    rows, peer_rate = [], compute_min_ess(peer) / peer["seconds"]
    for name, result in (results | {"orbitize!, emcee": peer}).items():
        check_agreement(result, peer)
        ess, seconds = compute_min_ess(result), result["seconds"]
        rows.append([name, seconds, ess, ess / seconds, ess / seconds / peer_rate])
    header = ["Sampler", "CPU seconds", "Least ESS", "ESS/s", "Ratio"]
    return format_table(header, rows), min(row[-1] for row in rows[:-1])


if __name__ == "__main__":
    table, min_ratio = measure_orbit_sampling(*map(int, sys.argv[1:]))
    print(table)
    sys.exit(min_ratio < MIN_RATIO)
