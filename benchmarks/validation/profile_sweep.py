"""Check random formula profiles, tabulated profiles and temperature discs, to 1e-6."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.formula_sweep import compute_profile_errors  # noqa: E402
from tests.support.reference_temperature import (  # noqa: E402
    compute_max_error,
    draw_temperature_disk,
)

DISKS_PER_SEED = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50, help="profiles of each kind")
    errors: dict[str, list[float]] = {}
    for seed in range(1000, 1000 + parser.parse_args().count):
        rng = np.random.default_rng(seed)
        for kind, error in compute_profile_errors(rng).items():
            errors.setdefault(kind, []).append(error)
        errors.setdefault("temperature disc", []).extend(
            compute_max_error(draw_temperature_disk(rng), rng) for _ in range(DISKS_PER_SEED)
        )
    for kind, values in errors.items():
        print(f"{kind}: {len(values)} profiles, maximum error {np.max(values):.1e}")
    sys.exit(not all(np.max(values) < 1e-6 for values in errors.values()))


if __name__ == "__main__":
    main()
