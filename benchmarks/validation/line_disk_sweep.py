"""Check random line discs against a brute-force sum, to 1e-6, at every inclination and width."""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.line_sweep import draw_disk, measure_errors  # noqa: E402

INCLINATIONS = (0, 5, 30, 60, 85, 90)
SPEEDS_PER_WIDTH = (0.3, 2, 6, 20, 50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=4, help="discs for each inclination and width")
    disk_count, max_error = parser.parse_args().count, 0.0
    print("| Projected speed / width | Discs | Largest error of `model` | In a likelihood |")
    print("|--:|--:|--:|--:|")
    for index, speed_per_width in enumerate(SPEEDS_PER_WIDTH):
        errors = [
            measure_errors(
                *draw_disk(np.random.default_rng([index, inc, seed]), inc, speed_per_width), 16
            )
            for inc, seed in itertools.product(INCLINATIONS, range(disk_count))
        ]
        model_error, likelihood_error = np.max(errors, axis=0)
        print(f"| {speed_per_width} | {len(errors)} | {model_error:.0e} | {likelihood_error:.0e} |")
        max_error = np.max([max_error, model_error, likelihood_error])
    sys.exit(not max_error < 1e-6)


if __name__ == "__main__":
    main()
