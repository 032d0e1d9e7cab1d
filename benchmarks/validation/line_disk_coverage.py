"""The coverage of default errors for line discs, with a line spread, a continuum and tellurics.

Each trial draws a disc, observes it at GRAVITY's high resolution, and fits it from the truth.
"""

import argparse
import warnings

import numpy as np

import virgil as vg
from virgil import dist

LINE_WAVEL = 2.1661178e-6
CHANNEL_WAVELENGTHS = LINE_WAVEL + 2.6e-10 * np.arange(-24, 24)
TELLURIC_LINES = {2.1635e-6: 0.25, 2.1668e-6: 0.1, 2.1687e-6: 0.3}  # depths by wavelength
ERRORS = {"v2": 0.01, "visphi": 0.5, "flux": 0.01}
PRIORS = {
    "gas.strength": dist.Uniform(0, 5e-9),
    "gas.profile.index": dist.Uniform(-5, 1),
    "gas.v_in": dist.Uniform(0, 800),
    "gas.v_sys": dist.Uniform(-200, 200),
    "gas.width": dist.Uniform(5, 200),
    "gas.inc": dist.IsotropicInclination(0, 90),
    "gas.pa": dist.Angle(),
}


def compute_transmission(wavel: np.ndarray) -> np.ndarray:
    """Return the atmosphere's transmission at the instrument's resolution."""
    depths = [
        depth * np.exp(-(((wavel - x) / 3.5e-10) ** 2)) for x, depth in TELLURIC_LINES.items()
    ]
    return 1 - np.sum(depths, axis=0)


def simulate_trial(seed: int) -> tuple[vg.System, vg.OIData]:
    rng = np.random.default_rng(seed)
    gas = vg.LineDisk(
        vg.RadialPowerLaw(0.4, 3.0, rng.uniform(-2.5, -1.5)),
        LINE_WAVEL,
        strength=rng.uniform(0.7e-9, 1.5e-9),
        v_in=rng.uniform(250, 450),
        r_in=0.4,
        width=rng.uniform(50, 90),
        inc=rng.uniform(30, 65),
        pa=rng.uniform(20, 340),
        v_sys=rng.uniform(-50, 50),
    )
    scene = vg.System(star=vg.UniformDisk(0.8), gas=gas)
    layout = vg.vlti(
        hour_angles=[-2, 0, 2], wavel=CHANNEL_WAVELENGTHS, line_spread=5.4e-10, errors=ERRORS
    )
    data = vg.simulate(scene, layout.select(observables=list(ERRORS)), seed=seed)
    fluxes = data["flux"]
    offsets = (fluxes.wavel - LINE_WAVEL) / np.ptp(CHANNEL_WAVELENGTHS)
    continuum = np.polyval([rng.uniform(-0.6, 0.6), rng.uniform(-0.3, 0.3), 1], offsets)
    response = continuum * compute_transmission(fluxes.wavel) ** rng.uniform(0.7, 1.5)
    noiseless = vg.simulate(scene, data, noise=None)["flux"].value
    data = data.with_values(flux=noiseless * response + fluxes.error * rng.normal(size=len(fluxes)))
    return scene, data.with_tellurics(
        CHANNEL_WAVELENGTHS, compute_transmission(CHANNEL_WAVELENGTHS)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60, help="the number of trials")
    warnings.simplefilter("ignore", vg.VirgilWarning)
    deviates = []
    for seed in range(parser.parse_args().count):
        scene, data = simulate_trial(seed)
        best = vg.fit(scene, PRIORS, data, starts=1, progress=False)
        deviates.append([(best.values[x] - scene.get(x)) / best.errors[x] for x in PRIORS])
    coverages = np.mean(np.abs(deviates) < 1, axis=0)
    for path, coverage, bias in zip(PRIORS, coverages, np.mean(deviates, axis=0), strict=True):
        print(f"{path}: {coverage:.0%} within 1σ; mean deviation {bias:+.2f}σ")
    print(f"All parameters of {len(deviates)} trials: {coverages.mean():.1%}")


if __name__ == "__main__":
    main()
