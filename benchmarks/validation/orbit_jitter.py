"""Coverage of the 68% intervals on masses, when quoted errors are right, too small or absent."""

import sys
import warnings

import numpy as np

import virgil as vg
from virgil import dist

ORBIT = vg.KeplerOrbit(42, 5, 0.6, 70, 110, 77, 3.7, 59500, k_primary=50, k_secondary=58, gamma=15)
PRIORS = {path: dist.Uniform(0.7 * x, 1.3 * x) for path, x in ORBIT.parameters().items() if x}
POSITION_COUNT, POSITION_SCATTER = 8, 0.02
VELOCITY_SCATTERS, VELOCITY_OFFSETS = np.repeat([0.3, 0.9], 7), np.repeat([0, 2], 7)
QUOTED_FRACTIONS = {
    "right": 1,
    "1.5 times too small": 1 / 1.5,
    "5 times too small": 0.2,
    "absent": 0,
}
MASS_NAMES = ("mass_primary", "mass_secondary")


def simulate_data(quoted_fraction: float, rng: np.random.Generator) -> list:
    mjd = 59500 + rng.uniform(0, 200, POSITION_COUNT)
    offsets = rng.normal(ORBIT.relative(mjd)[:2], POSITION_SCATTER)
    covariance = (quoted_fraction * POSITION_SCATTER) ** 2 * np.eye(2)
    data: list = [vg.Astrometry(mjd, *offsets, covariance)]
    mjd = 59500 + rng.uniform(0, 200, VELOCITY_SCATTERS.size)
    for star, velocities in zip("ab", ORBIT.radial_velocities(mjd), strict=True):
        values = rng.normal(velocities + VELOCITY_OFFSETS, VELOCITY_SCATTERS)
        errors = quoted_fraction * VELOCITY_SCATTERS
        data.append(vg.RadialVelocities(mjd, values, errors, star, instrument=VELOCITY_OFFSETS))
    return data


def main(trial_count: int = 300) -> bool:
    warnings.simplefilter("ignore", vg.VirgilWarning)
    rng, coverages = np.random.default_rng(0), []
    posterior = vg.Posterior(ORBIT, PRIORS, simulate_data(1, rng))
    truth = posterior.derived(posterior.start_values)
    for label, fraction in QUOTED_FRACTIONS.items():
        deviations = []
        for _ in range(trial_count):
            best = vg.fit(ORBIT, PRIORS, simulate_data(fraction, rng), starts=1, progress=False)
            deviations += [
                (best.derived[x] - truth[x]) / best.derived_errors[x] for x in MASS_NAMES
            ]
        coverages.append(np.mean(np.abs(deviations) < 1))
        print(f"Errors {label}: {coverages[-1]:.0%} within 1σ, rms {np.std(deviations):.2f}σ")
    return bool(np.all(np.abs(np.array(coverages) - 0.68) < 0.09))


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
