"""Check random rims, arcs, cones and discs against a brute-force sum, to 1e-6, by every method."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.ring_sweep import compute_max_error, draw_shape  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="shapes of each kind")
    shape_count, has_failed = parser.parse_args().count, False
    for kind, multiplier in {"rim": 1, "arc": 1, "cone": 1, "disk": 3}.items():
        errors = []
        for seed in range(1000, 1000 + multiplier * shape_count):
            rng = np.random.default_rng(seed)
            shape = draw_shape(kind, rng, 25.0)
            errors.append(compute_max_error(shape, rng, 10_000 if seed % 4 == 0 else 100))
            if not errors[-1] < 1e-6:
                has_failed = True
                print(f"  seed {seed} has error {errors[-1]:.1e}: {shape}")
        print(f"{kind}: {len(errors)} shapes, maximum error {np.max(errors):.1e}")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
