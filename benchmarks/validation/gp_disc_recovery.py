"""Recover an asymmetric gapped disc by NUTS, with a 64-node RadialGP and free sigma and ell."""

import sys
import time

import arviz as az
import numpy as np

import virgil as vg
from virgil import dist

INNER_RADIUS, OUTER_RADIUS = 1.5, 13.0


def build_scene(profile: vg.Profile, w: list[complex], **disc_options: float) -> vg.System:
    return vg.System(
        star=vg.PointSource(), disc=vg.MultipoleDisk(profile, vg.Harmonics(w=w), **disc_options)
    )


def main() -> None:
    gapped_profile = vg.Gap(vg.RadialPowerLaw(INNER_RADIUS, OUTER_RADIUS, -1.0), 6.0, 1.0, 0.8)
    truth = build_scene(gapped_profile, [0.2 - 0.1j, 0.05 + 0.1j], inc=45, pa=70, flux=0.7)
    layout = vg.vlti(["small", "large"], hour_angles=np.linspace(-3, 3, 5))
    data = vg.simulate(truth, layout, seed=0)
    start = build_scene(
        vg.RadialGP(INNER_RADIUS, OUTER_RADIUS, ell=2.0), [0, 0], inc=40, pa=60, flux=0.5
    )
    disc_priors = {
        "disc.harmonics.re": dist.Normal(0, 0.5),
        "disc.harmonics.im": dist.Normal(0, 0.5),
        "disc.inc": dist.Uniform(0, 80),
        "disc.pa": dist.Uniform(0, 180),
        "disc.flux": dist.LogUniform(0.05, 5),
    }
    start_time = time.perf_counter()
    idata = vg.sample(start, vg.gp_priors(start, sigma=(0.1, 3), ell=(0.5, 10)) | disc_priors, data)
    seconds, stats = time.perf_counter() - start_time, idata.sample_stats

    r_hat = max(float(x.max()) for x in az.rhat(idata).data_vars.values())
    ess = min(float(x.min()) for x in az.ess(idata).data_vars.values())
    divergent_fraction = float(stats["diverging"].mean())
    radii = np.linspace(INNER_RADIUS, OUTER_RADIUS, 100)
    paths = [f"disc.profile.{name}" for name in ("z", "sigma", "ell")]
    thinned_draws = zip(
        *(np.concatenate(idata.posterior[path].values)[::10] for path in paths), strict=True
    )
    profiles = [start.set(paths, values).disc.radial_profile(radii) for values in thinned_draws]
    low, high = np.quantile(profiles, [0.025, 0.975], axis=0)
    true_profile = truth.disc.radial_profile(radii)
    coverage = np.mean((low <= true_profile) & (true_profile <= high))
    draws = {path: idata.posterior[path].values for path in disc_priors}
    max_z_score = max(
        np.max(abs(x.mean((0, 1)) - truth.get(path)) / x.std((0, 1))) for path, x in draws.items()
    )
    print(f"R-hat {r_hat:.4f}, minimum ESS {ess:.0f}, {divergent_fraction:.2%} divergent")
    print(f"{seconds:.0f} s, {float(stats['n_steps'].mean()):.0f} steps per draw")
    print(f"the true profile is inside the 95% band at {coverage:.0%} of radii")
    print(f"the other parameters lie within {max_z_score:.1f} standard deviations of the truth")
    sys.exit(
        not (r_hat < 1.01 and divergent_fraction < 0.01 and coverage >= 0.9 and max_z_score < 3.5)
    )


if __name__ == "__main__":
    main()
