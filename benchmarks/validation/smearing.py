"""The effect of smearing on fits of real data, and its error against a brute-force average."""

import sys
from pathlib import Path

import numpy as np

import virgil as vg
from virgil.dist import Angle, Uniform

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
MAX_ERROR = 1e-5  # in |V|


def make_companion_priors(flux: float, dra: float, ddec: float) -> dict:
    position = {"comp.dra": Uniform(dra - 5, dra + 5), "comp.ddec": Uniform(ddec - 5, ddec + 5)}
    return position | {"comp.flux": Uniform(0, 10 * flux)}


CASES = {
    "ax_cir": (
        vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.01, 6, -28.4)),
        make_companion_priors(0.01, 6, -28.4) | {"star.diam": Uniform(0, 3)},
        None,
    ),
    "94_aqr": (
        vg.System(star=vg.PointSource(), comp=vg.PointSource(0.09, 19, -152.4)),
        make_companion_priors(0.09, 19, -152.4),
        None,
    ),
    "alpha_cen_a": (
        vg.PowerLawLimbDarkenedDisk(8.4, 0.14),
        {"diam": Uniform(5, 10), "alpha": Uniform(0, 1)},
        "v2",
    ),
    "fs_cma/PIONI*": (
        vg.System(
            star=vg.PointSource(vg.PowerLaw(1.0, -4)),
            rim=vg.ModulatedGaussianRim(14, 6, 55, 65, [0.8], [330], vg.PowerLaw(1.0, 2)),
            halo=vg.Resolved(0.3),
        ),
        {
            "rim.diam": Uniform(1, 40),
            "rim.fwhm": Uniform(0.1, 30),
            "rim.inc": Uniform(0, 89),
            "rim.pa": Uniform(0, 180),
            "rim.az_amps": Uniform(0, 1),
            "rim.az_pas": Angle(),
            "rim.flux.ratio": Uniform(0, 10),
            "rim.flux.index": Uniform(-5, 10),
            "halo.flux": Uniform(0, 5),
        },
        None,
    ),
}


def compute_amplitude_error(scene: vg.Component, data: vg.OIData) -> float:
    """The largest difference in |V| from a 48-node average of the monochromatic model."""
    points, (nodes, weights) = data["v2"], np.polynomial.legendre.leggauss(48)
    wavel = points.wavel[:, None] + points.band[:, None] * nodes / 2
    components = scene.components.values() if isinstance(scene, vg.System) else [scene]
    total_flux = weights * sum(
        p.flux(wavel) if callable(p.flux) else p.flux + 0 * wavel for p in components
    )
    coherent_flux = total_flux * scene.model(points.u[:, None], points.v[:, None], wavel)
    expected = abs(coherent_flux.sum(1) / total_flux.sum(1))
    return float(abs(np.sqrt(vg.predict(scene, data)["v2"]) - expected).max())


def main() -> None:
    max_error = 0.0
    for pattern, (scene, priors, observables) in CASES.items():
        data = vg.OIData(DATA_DIRECTORY / pattern, observables=observables)
        monochromatic_fit, smeared_fit = fits = [
            vg.fit(
                scene,
                priors,
                data.with_bandwidth(bandwidth),
                noise="quoted",
                starts=1,
                progress=False,
            )
            for bandwidth in (False, True)
        ]
        print(f"\n{pattern:<16}{'False':>11}{'True':>11}{'error':>11}  shift, σ")
        errors = smeared_fit.covariance.diagonal() ** 0.5
        shifts = (smeared_fit.vector - monochromatic_fit.vector) / errors
        for k, label in enumerate(smeared_fit.labels):
            values = "".join(f"{result.vector[k]:11.6g}" for result in fits)
            print(f"{label:<16}{values}{errors[k]:11.2g}{shifts[k]:+10.2f}")
        print(f"{'reduced χ²':<16}" + "".join(f"{result.reduced_chi2:11.4g}" for result in fits))
        error = compute_amplitude_error(smeared_fit.model, data)
        print(f"largest error in |V|: {error:.1e}")
        max_error = max(max_error, error)
    if max_error > MAX_ERROR:
        sys.exit(f"the channel-average error in |V| must be <= {MAX_ERROR:g}, got {max_error:.1e}")


if __name__ == "__main__":
    main()
