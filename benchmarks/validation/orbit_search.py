"""Blind orbit searches of simulated binaries: the rank of the true orbit, and mass coverage.

python benchmarks/validation/orbit_search.py [--first-seed 1000] [--count 100] [--no-velocities]
"""

import argparse
import dataclasses
import time
import warnings

import numpy as np

import virgil as vg

PERIOD_RANGE = 2, 5000
NOISE = vg.Noise(v2_gain=0.02, cp_offset=0.3)
VELOCITY_COUNT, VELOCITY_ERROR = 12, 0.3
BAD_NIGHT_PROBABILITY = 0.2
EARTH_SPEED = 29.7847  # km/s
MAX_PHASE_DRIFT = 0.1
"""An alias is the true one if its phase drifts by under this many cycles over the span."""


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def simulate_system(seed):
    """Return the data, the true orbit and the true masses."""
    rng = np.random.default_rng(seed)
    period, ecc, flux = (
        draw_log_uniform(rng, 3, 3000),
        rng.uniform(0, 0.95),
        10 ** rng.uniform(-2, 0),
    )
    inc, masses = (
        np.arccos(rng.uniform(-1, 1)),
        rng.uniform(1, 3) * np.array([1, rng.uniform(0.4, 1)]),
    )
    speed = EARTH_SPEED * (masses.sum() * 365.25 / period) ** (1 / 3)
    k_secondary, k_primary = speed * np.sin(inc) / np.sqrt(1 - ecc**2) * masses / masses.sum()
    orbit = vg.KeplerOrbit(
        *(period, rng.uniform(0, period), ecc, np.degrees(inc), *rng.uniform(0, 360, 2)),
        a_mas=draw_log_uniform(rng, 2, 15),
        t_ref=60000,
        k_primary=k_primary,
        k_secondary=k_secondary,
        gamma=rng.normal(0, 20),
    )
    diameter = rng.uniform(0.3, 1.5)
    secondary = vg.UniformDisk(diameter * np.sqrt(flux), flux)

    def simulate_nights(orbit, dates):
        scene = vg.System(star=vg.UniformDisk(diameter), comp=vg.Attached(secondary, orbit))
        return vg.simulate(scene, vg.vlti(hour_angles=[-1, 1], dates=dates), seed, noise=NOISE)

    span = int(max(rng.uniform(1, 2) * period, rng.uniform(100, 700)))
    dates = 60000 + np.sort(rng.choice(span, rng.integers(6, 16), replace=False))
    data = simulate_nights(orbit, dates)
    if rng.random() < BAD_NIGHT_PROBABILITY:  # One night has its companion at a wrong position.
        other = simulate_nights(dataclasses.replace(orbit, Omega=orbit.Omega + 100), dates)
        date = rng.choice(dates)
        data = data.with_values(
            {
                name: np.where(
                    abs(data[name].mjd - date) < 0.5, other[name].value, data[name].value
                )
                for name in data
            }
        )
    mjd = (
        60000 + rng.choice(span, VELOCITY_COUNT, replace=False) + rng.normal(0, 0.1, VELOCITY_COUNT)
    )
    values = rng.normal(np.concatenate(orbit.radial_velocities(mjd)), VELOCITY_ERROR)
    stars = np.repeat(["primary", "secondary"], VELOCITY_COUNT)
    velocities = vg.RadialVelocities(np.tile(mjd, 2), values, VELOCITY_ERROR, stars)
    return [data, velocities], orbit, masses


def is_true_alias(alias, orbit, span):
    low, high = alias.period_range
    drift = abs(1 / alias.period - 1 / orbit.period) * span
    return drift < MAX_PHASE_DRIFT or low <= orbit.period <= high


def compute_mass_intervals(search):
    """The 68% interval of each mass: the fit's if the orbit is determined, or the posterior's."""
    paths = ["comp.orbit.mass_primary", "comp.orbit.mass_secondary"]
    if search.is_determined:
        fit = search.fit
        return [fit.derived[x] + np.array([-1, 1]) * fit.derived_errors[x] for x in paths]
    draws = search.sample().posterior
    return [np.quantile(draws[path], [0.16, 0.84]) for path in paths]


def run_trial(seed, has_velocities):
    """Return whether the orbit is determined, whether it is right, and each mass's coverage."""
    data, orbit, masses = simulate_system(seed)
    start = time.process_time()
    search = vg.find_orbit(data[: 1 + has_velocities], PERIOD_RANGE, progress=False)
    is_found = is_true_alias(search.aliases[0], orbit, np.ptp(data[0].epochs))
    intervals = compute_mass_intervals(search) if has_velocities else np.full((2, 2), np.nan)
    offsets = [
        (2 * mass - low - high) / (high - low)
        for mass, (low, high) in zip(masses, intervals, strict=True)
    ]
    print(
        f"{seed}: P={orbit.period:.1f} e={orbit.ecc:.2f} i={orbit.inc:.0f} a={orbit.a_mas:.1f} "
        f"used={search.positions['used'].sum()}/{len(search.positions)} "
        f"determined={search.is_determined} found={is_found} "
        f"weight={search.aliases[0].weight:.2f} mass offsets={np.round(offsets, 1)} "
        f"{time.process_time() - start:.1f} s",
        flush=True,
    )
    return search.is_determined, is_found, *(np.abs(offsets) < 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--no-velocities", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", vg.VirgilWarning)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    trials = [run_trial(seed, not arguments.no_velocities) for seed in seeds]
    is_determined, is_found, *is_covered = np.transpose(trials)
    print(f"The top alias is the true one in {is_found.sum()} of {is_found.size} systems,")
    print(
        f"and in {is_found[is_determined].sum()} of the {is_determined.sum()} that are determined."
    )
    if not arguments.no_velocities:
        print(
            "68% intervals cover the masses in {:.0%} and {:.0%}.".format(*np.mean(is_covered, 1))
        )
