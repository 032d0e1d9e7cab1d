"""The CPU time of a default `fit` and of PMOIRED's grid search, on binaries in real files.

    python benchmarks/global_fits/versus_pmoired.py [--step FRINGES] [NAME ...]

A fringe is the shortest wavelength over the longest baseline. PMOIRED's time is inversely
proportional to the square of the step, and a step of over one fringe can miss the companion.
"""

import argparse
import math
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from problems import DATA_DIRECTORY, make_binary
from run import draw_start

import virgil as vg

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import run_side

MAS_PER_RADIAN = np.degrees(3.6e6)
CASES = {
    "iota_peg_4t": ("iota_peg/iota_peg4t.oifits", 12, True, (-0.78, 10.28)),
    "contest_2008": ("contest_2008_binary/contest-2008-binary.oifits", 8, True, (2.5, 4.33)),
    "ax_cir": ("ax_cir/AXCir.oifits", 35, False, (6.23, -28.5)),
}
"""The file, the field's half width in mas, whether the companion is resolved, and its position."""
TRIAL_COUNT = 5
POSITION_TOLERANCE = 0.2  # mas


def compare_searches(name: str, step_in_fringes: float) -> str:
    path, half_width, is_resolved, expected = CASES[name]
    problem = _, priors, data = make_binary(
        vg.OIData(DATA_DIRECTORY / path), half_width, is_resolved
    )

    def is_expected_position(position: list[float]) -> bool:
        return math.dist(position, expected) < POSITION_TOLERANCE

    vg.fit(*problem, progress=False)  # imports and compilation
    success_count, cpu_start = 0, time.process_time()
    for seed in range(TRIAL_COUNT):
        start = draw_start(problem, np.random.default_rng(seed))
        result = vg.fit(start, priors, data, seed=seed, progress=False)
        success_count += is_expected_position(result.model.get(["comp.dra", "comp.ddec"]))
    cpu_seconds = (time.process_time() - cpu_start) / TRIAL_COUNT
    step = step_in_fringes * MAS_PER_RADIAN / data["v2"].spatial_frequency.max()
    grid = {"half_width": half_width, "step": step, "is_resolved": is_resolved}
    peer_result = run_side(
        "pmoired", "pmoired_side.time_grid_fit", path=DATA_DIRECTORY / path, **grid
    )
    return (
        f"| {name} | {cpu_seconds:.2f} | {success_count}/{TRIAL_COUNT} | {peer_result['cpu']:.0f} "
        f"| {'yes' if is_expected_position(peer_result['position']) else 'no'} "
        f"|{peer_result['cpu'] / cpu_seconds:.0f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--step", type=float, default=1.0, help="PMOIRED's grid step, in fringes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", vg.VirgilWarning)
    print("| Problem | virgil, CPU s | Found | PMOIRED, CPU s | Found | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.names or CASES:
        print(compare_searches(name, arguments.step), flush=True)
