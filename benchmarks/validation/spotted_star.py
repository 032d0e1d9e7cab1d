"""The largest error of `SpottedStar` in seeded sweeps, against a dense sum over its disc.

Run from the repository's root: `python -m benchmarks.validation.spotted_star [STAR_COUNT]`.
"""

import sys

import numpy as np

from tests.support.scenes import compute_fourier_sum
from tests.support.scenes.spotted import build_spotted_points, draw_spotted_star

# edge_sigma, the smallest radius (degrees), and the size of the reference grid
SWEEPS = [(0.5, 2, 1100), (1.5, 5, 500), (3, 0, 900), (8, 0, 700), (20, 0, 500)]


def measure_error(
    rng: np.random.Generator, edge_sigma: float, min_radius: float, grid_size: int
) -> float:
    """The largest error of one star at two of 60 times, which the model interpolates."""
    star = draw_spotted_star(rng, edge_sigma, min_radius)
    mjd = star.t_ref + star.period * rng.uniform(-0.01, 0.01, (60, 1))
    u, v = rng.uniform(-100, 100, (2, 60, 5))
    wavel = np.full(5, 1.6e-6)
    actual = star.model(u, v, wavel, mjd=mjd)
    errors = []
    for k in (0, mjd.argmax()):
        points = build_spotted_points(star, mjd[k, 0], grid_size)
        expected = compute_fourier_sum(lambda _, points=points: points, u[k], v[k], wavel)
        errors.append(np.abs(actual[k] - expected).max())
    return max(errors)


if __name__ == "__main__":
    star_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    generator = np.random.default_rng(0)
    for sweep in SWEEPS:
        max_error = max(measure_error(generator, *sweep) for _ in range(star_count))
        print(f"edge_sigma {sweep[0]:4}°: {star_count} stars, largest error {max_error:.1e}")
