"""Check the companion search on simulations: false alarms, recovery at the limit, bright binaries.

Usage: python benchmarks/validation/search.py [false_alarms] [recovery] [bright] [--count N]
"""

import argparse
import itertools
import sys
import warnings

import numpy as np

import virgil as vg

STAR = vg.UniformDisk(0.8)
MAX_SEP = 15.0
NOISES = {
    "errors as quoted": "quoted",
    "errors twice the quoted": vg.Noise(v2_scale=2, cp_scale=2),
    "gains and offsets": vg.Noise(v2_scale=1.5, cp_scale=1.5, v2_gain=0.03, cp_offset=1.5),
    "frame gains": vg.Noise(v2_frame_gain=0.03),
    "autoregressive": None,
}
FALSE_ALARM_CASES = [(noise, 7) for noise in NOISES]
FALSE_ALARM_CASES += [("gains and offsets", 2), ("gains and offsets", 1), ("errors as quoted", 1)]
FIRST_SEED = 10_000
"""Lower seeds were used to choose the method."""
CHANNEL_CORRELATION = 0.8


def simulate_data(scene: vg.Component, layout: vg.OIData, seed: int, label: str) -> vg.OIData:
    """Simulate `scene` with `NOISES[label]`; None means AR(1) noise along each spectrum."""
    if NOISES[label] is not None:
        return vg.simulate(scene, layout, seed, NOISES[label])
    rng, values = np.random.default_rng(seed), {}
    noiseless_data = vg.simulate(scene, layout, seed, vg.Noise(v2_scale=1e-9, cp_scale=1e-9))
    noisy_data = vg.simulate(scene, layout, rng.integers(2**31).item())
    for name in layout:
        table = layout[name]
        errors = (noisy_data[name].value - noiseless_data[name].value + 180) % 360 - 180
        order = np.lexsort((table.wavel, table.row, table.frame))
        for previous_index, index in itertools.pairwise(order):
            if (table.frame[previous_index], table.row[previous_index]) == (
                table.frame[index],
                table.row[index],
            ):
                errors[index] *= np.sqrt(1 - CHANNEL_CORRELATION**2)
                errors[index] += CHANNEL_CORRELATION * errors[previous_index]
        values[name] = noiseless_data[name].value + errors
    return layout.with_values(values)


def build_binary(
    flux: float, separation: float, pa: float, star: vg.UniformDisk = STAR
) -> vg.System:
    comp = vg.PointSource(flux, separation * np.sin(pa), separation * np.cos(pa))
    return vg.System(star=star, comp=comp)


def check_rate(label: str, rate: float, low: float, high: float) -> bool:
    print(f"{label}: {rate:.1%} (expected {low:.1%} to {high:.1%})", flush=True)
    return low <= rate <= high


def check_false_alarms(simulation_count: int = 1000) -> list[bool]:
    """Check how often a single star exceeds the 5% and 1% false-alarm levels by default."""
    outcomes, margin = [], 0.015 * max(np.sqrt(1000 / simulation_count), 1)
    for noise, frame_count in FALSE_ALARM_CASES:
        layout = vg.vlti(hour_angles=np.arange(frame_count) - (frame_count - 1) / 2)
        label = f"{noise}, {frame_count} frames"
        searches = (
            vg.find_companion(
                simulate_data(STAR, layout, seed, noise), MAX_SEP, seed=simulation_count + seed
            )
            for seed in range(FIRST_SEED, FIRST_SEED + simulation_count)
        )
        probabilities = np.array([search.false_alarm_probability for search in searches])
        outcomes.append(
            check_rate(
                f"Under 5%, {label}", np.mean(probabilities < 0.05), 0.05 - margin, 0.05 + margin
            )
        )
        outcomes.append(
            check_rate(f"Under 1%, {label}", np.mean(probabilities < 0.01), 0, 0.01 + margin / 1.5)
        )
    return outcomes


def check_recovery(simulation_count: int = 200) -> list[bool]:
    """Check that a blind search detects about 90% of companions at the contrast limit."""
    layout, rng, outcomes = vg.vlti(), np.random.default_rng(0), []
    for label in "errors as quoted", "gains and offsets":
        noise, detections = NOISES[label], []
        # Each limit has the random error of its fitted noise, so average over several data sets.
        for dataset_index in range(5):
            limits = vg.contrast_limits(vg.simulate(STAR, layout, dataset_index, noise), MAX_SEP)
            for k in range(simulation_count // 5):
                separation = rng.uniform(2, MAX_SEP)
                scene = build_binary(
                    10 ** (-0.4 * limits.at(separation)), separation, rng.uniform(0, 7)
                )
                data = vg.simulate(
                    scene, layout, 1000 + simulation_count * dataset_index + k, noise
                )
                detections.append(vg.find_companion(data, MAX_SEP).detected)
        outcomes.append(
            check_rate(f"Recovered at the limit, {label}", np.mean(detections), 0.84, 0.96)
        )
    return outcomes


def check_bright_companions(simulation_count: int = 90) -> list[bool]:
    """Check that a blind search finds the true fit, for flux ratios <= 1 and resolved stars."""
    layouts = vg.vlti(), vg.chara(hour_angles=[-1, 1]), vg.vlti(hour_angles=[0, 1])
    rng, recoveries = np.random.default_rng(1), []
    for k in range(simulation_count):
        layout = layouts[k % 3]
        fringe_mas = 2.063e8 / layout["v2"].spatial_frequency.max()
        star = vg.UniformDisk(fringe_mas * rng.choice([0.05, 0.3, 0.6, 1.0]))
        flux = rng.choice([0.03, 0.1, 0.3, 0.6, 0.9, 1.0])
        scene = build_binary(flux, fringe_mas * rng.uniform(0.4, 5.5), rng.uniform(0, 7), star)
        data = vg.simulate(scene, layout, k)
        search = vg.find_companion(data, 6 * fringe_mas, nulls=50)
        recoveries.append(search.fit.chi2 < np.sum(vg.whitened_residuals(scene, data) ** 2) + 25)
    return [check_rate("Bright companions found", np.mean(recoveries), 0.95, 1)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", vg.VirgilWarning)
    checks = {
        "false_alarms": check_false_alarms,
        "recovery": check_recovery,
        "bright": check_bright_companions,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=checks)
    parser.add_argument("--count", type=int, help="simulations for each case")
    arguments = parser.parse_args()
    sizes = [arguments.count] if arguments.count else []
    sys.exit(
        not all(
            [
                has_passed
                for name in arguments.names or checks
                for has_passed in checks[name](*sizes)
            ]
        )
    )
