"""Coverage of the default 68% intervals of `fit` and `sample`, on simulated noise.

python benchmarks/validation/interval_coverage.py [--count 600] [--sample] [CASE ...]
"""

import argparse
import warnings

import numpy as np
from scipy.signal import lfilter

import virgil as vg
from virgil import Noise, dist

BINARY = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.05, 6, -4))
BINARY_PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.Uniform(0, 1),
    "comp.dra": dist.Uniform(0, 12),
    "comp.ddec": dist.Uniform(-10, 2),
}
GIANT_PRIORS = {"diam": dist.Uniform(0.5, 12), "alpha": dist.Uniform(0, 2)}
GAINS = Noise(v2_gain=0.05, cp_offset=1.0)
AUTOREGRESSION = 0.9
TWENTY_HOUR_ANGLES = np.linspace(-3, 3, 20)


def simulate_autoregressive(scene, layout, seed):
    """Add noise of the quoted size, with correlation `AUTOREGRESSION` between channels."""
    noiseless_data, noisy_data = (
        vg.simulate(scene, layout, noise=None),
        vg.simulate(scene, layout, seed),
    )
    values, gain = {}, np.sqrt(1 - AUTOREGRESSION**2)
    for name in layout:
        white_noise = (noisy_data[name].value - noiseless_data[name].value).reshape(
            -1, len(layout.wavelengths)
        )
        white_noise[:, 0] /= gain
        values[name] = (
            noiseless_data[name].value + lfilter([gain], [1, -AUTOREGRESSION], white_noise).ravel()
        )
    return layout.with_values(values)


CASES = {
    "quoted": (vg.vlti, {}, "quoted"),
    "quoted-1-frame": (vg.vlti, {"hour_angles": [0]}, "quoted"),
    "quoted-6-telescopes": (vg.chara, {}, "quoted"),
    "understated": (vg.vlti, {}, Noise(v2_scale=3, cp_scale=2)),
    "grey-gains": (vg.vlti, {}, Noise(v2_gain=0.05)),
    "grey-gains-1-frame": (vg.vlti, {"hour_angles": [0]}, Noise(v2_gain=0.05)),
    "gains": (vg.vlti, {}, GAINS),
    "gains-1-frame": (vg.vlti, {"hour_angles": [0]}, GAINS),
    "gains-20-frames": (vg.vlti, {"hour_angles": TWENTY_HOUR_ANGLES}, GAINS),
    "gains-6-telescopes": (vg.chara, {}, GAINS),
    "gains-6-telescopes-1-frame": (vg.chara, {"hour_angles": [0]}, GAINS),
    "frame-gains": (vg.vlti, {}, Noise(v2_frame_gain=0.03)),
    "frame-gains-20-frames": (
        vg.vlti,
        {"hour_angles": TWENTY_HOUR_ANGLES},
        Noise(v2_frame_gain=0.03),
    ),
    "autoregressive": (vg.vlti, {"wavel": np.linspace(1.5e-6, 1.8e-6, 30)}, None),
    "past-null": (vg.vlti, {}, "quoted"),
}


def measure_coverage(case, simulation_count, use_sampler):
    """Return, per parameter, the coverage and the median error relative to noise="quoted"."""
    make_layout, options, noise = CASES[case]
    layout, scene, priors = make_layout(**options), BINARY, BINARY_PRIORS
    coverage_flags, ratios = [], []
    for seed in range(simulation_count):
        if case == "past-null":
            scene, priors = (
                vg.PowerLawLimbDarkenedDisk(3.5 + 3.4 * seed / simulation_count, 0.3),
                GIANT_PRIORS,
            )
        if noise is None:
            data = simulate_autoregressive(scene, layout, seed)
        else:
            data = vg.simulate(scene, layout, seed, noise)
        truth = np.array([scene.get(path) for path in priors])
        if use_sampler:
            idata = vg.sample(
                scene, priors, data, draws=300, tune=150, chains=1, starts=1, seed=seed
            )
            draws = [idata.posterior[path].values.ravel() for path in priors]
            low, high = np.quantile(draws, [0.1587, 0.8413], axis=1)
        else:
            result = vg.fit(scene, priors, data, starts=1)
            low, high = result.vector + np.outer([-1, 1], np.sqrt(result.covariance.diagonal()))
        coverage_flags.append((low < truth) & (truth < high))
        if noise == "quoted":
            quoted_result = vg.fit(scene, priors, data, noise="quoted", starts=1)
            ratios.append((high - low) / 2 / np.sqrt(quoted_result.covariance.diagonal()))
    return np.mean(coverage_flags, axis=0), np.median(ratios, axis=0) if ratios else []


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--sample", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", vg.VirgilWarning)
    for name in arguments.cases:
        coverage, ratio = measure_coverage(name, arguments.count, arguments.sample)
        print(
            f"{name:28}", *(f"{x:.0%}" for x in coverage), *(f"{x:.2f}" for x in ratio), flush=True
        )
