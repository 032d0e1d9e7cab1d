"""Convergence of default `sample` for Gaussian-process discs with free scales, on real data.

python benchmarks/validation/gp_disc_convergence.py DATA_DIRECTORY [--targets ...] [--models ...]
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import arviz as az
import numpy as np

import virgil as vg
from virgil import dist


class Target(NamedTuple):
    """A file glob, the profile's range (mas), and the disc's initial values and bounds."""

    pattern: str
    r_in: float
    r_out: float
    ell: float
    ell_bounds: tuple[float, float]
    inc: float
    pa: float


TARGETS = {
    "v1295_aql": Target("zoo/mircx_pionier_v1295_aql.oifits", 0.05, 8, 1.5, (0.2, 10), 20, 50),
    "hd100453": Target("zoo/gravity_hd100453.fits", 0.05, 10, 1.5, (0.2, 10), 45, 80),
    "fs_cma": Target("fs_cma/PIONI*", 1, 30, 4, (1, 15), 55, 64),
}
MODELS = ("radial", "kernel", "field")


def build_problem(target: Target, model: str) -> tuple[vg.System, dict[str, Any]]:
    """Build a star, a halo and a `RadialGP` disc, with the kernel or field that `model` names."""
    kernel = vg.MultipoleKernel(target.ell, target.ell * 4 / 3, 0.3)
    disk = vg.MultipoleDisk(
        vg.RadialGP(target.r_in, target.r_out, sigma=1.5, ell=target.ell),
        vg.Harmonics(degree=2, prior=kernel) if model == "kernel" else None,
        inc=target.inc,
        pa=target.pa,
        flux=vg.PowerLaw(1.2, 0),
    )
    components = {
        "star": vg.PointSource(vg.PowerLaw(1.0, -4)),
        "disk": disk,
        "halo": vg.Resolved(0.02),
    }
    priors: dict[str, Any] = {
        "disk.inc": dist.IsotropicInclination(0, 85),
        "disk.pa": dist.Angle(period=180),
        "disk.flux.ratio": dist.LogUniform(0.1, 10),
        "disk.flux.index": dist.Uniform(-6, 6),
        "halo.flux": dist.Uniform(0, 1),
    }
    if model == "field":
        field = vg.MultipoleField.from_disk(
            disk, np.zeros((10, 16)), (48, 48), 0.6 * target.r_out, "disk", length_r=target.ell
        )
        components["residual"] = vg.Image(field, 1.3 * target.r_out / 48, flux=vg.PowerLaw(0.2, 0))
        priors["residual.flux.ratio"] = dist.LogUniform(0.01, 3)
    scene = vg.System(**components)
    ell_theta = {"radial": None, "kernel": (0.3, 10), "field": (0.3, 3)}[model]
    return scene, vg.gp_priors(scene, (0.3, 5), target.ell_bounds, ell_theta) | priors


def measure_convergence(data_directory: Path, name: str, model: str) -> bool:
    """Sample one problem, print a table row, and return whether it converged."""
    data = vg.OIData(sorted(data_directory.glob(TARGETS[name].pattern)))
    start = time.perf_counter()
    idata = vg.sample(*build_problem(TARGETS[name], model), data, progress=False)
    seconds, stats = time.perf_counter() - start, idata["sample_stats"]
    summary = az.summary(idata, kind="diagnostics", round_to="none")
    r_hat, ess = np.nanmax(summary["r_hat"]), np.nanmin(summary["ess_bulk"])
    divergent_fraction, mean_step_count = (
        float(stats["diverging"].mean()),
        float(stats["n_steps"].mean()),
    )
    print(
        f"| {name} | {model} | {r_hat:.3f} | {ess:.0f} | {divergent_fraction:.2%} "
        f"| {mean_step_count:.0f} | {seconds:.0f} |"
    )
    return bool(r_hat < 1.01 and ess > 400 and divergent_fraction < 0.005)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    print("| Target | Model | R-hat | Bulk ESS | Divergent | Gradients per draw | Time (s) |")
    convergence_flags = [
        measure_convergence(options.data_directory, name, model)
        for model in options.models
        for name in options.targets
    ]
    sys.exit(not all(convergence_flags))


if __name__ == "__main__":
    main()
