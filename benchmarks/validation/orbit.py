"""Check that NUTS recovers all seven elements of an orbit from eight nights."""

import sys

import arviz as az
import numpy as np

import virgil as vg
from virgil import dist

ORBIT = vg.KeplerOrbit(400, 55, 0.45, 62, 250, 115, 9, t_ref=60000)
PRIORS = {
    "b.orbit.period": dist.Uniform(300, 500),
    "b.orbit.dt_peri": dist.Uniform(-150, 250),
    "b.orbit.ecc": dist.Uniform(0, 0.95),
    "b.orbit.inc": dist.IsotropicInclination(),
    "b.orbit.omega": dist.Angle(),
    "b.orbit.Omega": dist.Angle(),
    "b.orbit.a_mas": dist.LogUniform(2, 30),
    "b.component.flux": dist.LogUniform(0.01, 1),
}


def main() -> bool:
    truth = vg.System(a=vg.UniformDisk(0.8), b=vg.Attached(vg.PointSource(0.1), ORBIT))
    layout = vg.vlti(hour_angles=[-1, 1], dates=60000 + 47 * np.arange(8))
    data = vg.simulate(truth, layout.with_errors(v2=0.03, cp=2.0), seed=0)
    start = truth.set("b.orbit", vg.KeplerOrbit(390, 50, 0.4, 58, 245, 118, 8.5, t_ref=60000))
    idata = vg.sample(start, PRIORS, data)
    summary = az.summary(idata, var_names=list(PRIORS), round_to=5)
    summary["truth"] = truth.get(list(summary.index))
    summary["z"] = (summary["mean"] - summary["truth"]) / summary["sd"]
    divergent_fraction = float(idata.sample_stats["diverging"].mean())
    print(
        summary[["truth", "mean", "sd", "z", "ess_bulk", "r_hat"]],
        f"\nDivergent: {divergent_fraction:.2%}",
    )
    return (
        summary["z"].abs().max() < 3.5
        and summary["r_hat"].max() < 1.01
        and divergent_fraction < 0.01
    )


if __name__ == "__main__":
    sys.exit(not main())
