"""Check the rotator's memory use, accuracy and continuity, and its posterior for Achernar."""

import resource
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np

import virgil as vg
from tests.support.methods import force_method
from virgil import GravityDarkenedStar as Star
from virgil import dist

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))
from tests.support.scenes import compute_fourier_sum  # noqa: E402
from tests.support.scenes.stars import build_rotator_points  # noqa: E402

STAR_COUNT = 300
BANDS = ([1.5e-6, 1.65e-6, 1.8e-6], [0.55e-6, 0.9e-6, 2.4e-6])


def check_limit(label: str, value: float, limit: float) -> bool:
    print(f"{label}: {value:.3g} (limit {limit:g})")
    return value < limit


def simulate_large_data(star: Star) -> vg.OIData:
    """Simulate 10⁵ samples, with errors of 0.01 in V² and 1° in closure phase."""
    layout = vg.vlti(hour_angles=np.linspace(-3, 3, 80), wavel=np.linspace(2e-6, 2.45e-6, 210))
    return vg.simulate(star, layout.with_errors(v2=0.01, cp=1.0))


def build_normal_posterior(scene: vg.Component, paths: list[str], data: vg.OIData) -> vg.Posterior:
    priors = {path: dist.Normal(scene.get(path), 0.01 * scene.get(path)) for path in paths}
    return vg.Posterior(scene, priors, data)


def check_memory(star: Star, data: vg.OIData) -> bool:
    paths, peaks = ["diam_eq", "omega", "inc", "pa", "t_pole"], []
    small_posterior = build_normal_posterior(star, paths, vg.simulate(star, "vlti"))
    for posterior in (small_posterior, build_normal_posterior(star, paths, data)):
        for _ in range(300):
            posterior.value_and_grad(posterior.start)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return check_limit("MB added by Planck gradients at 10⁵ samples", peaks[1] - peaks[0], 100)


def check_continuity(star: Star, data: vg.OIData) -> bool:
    """Check the steps in the log posterior at rule changes, against its integrated gradient."""
    max_step = 0.0
    for path in ("diam_eq", "omega", "inc"):
        posterior = build_normal_posterior(star, [path], data)
        x, step = np.linspace(-1, 1, 400, retstep=True)
        values, derivatives = zip(
            *(posterior.value_and_grad(posterior.start + k) for k in x), strict=True
        )
        derivatives = np.ravel(derivatives)
        expected_increments = (
            step
            / 24
            * (13 * (derivatives[1:-2] + derivatives[2:-1]) - derivatives[:-3] - derivatives[3:])
        )
        max_step = max(max_step, np.abs(np.diff(values)[1:-1] - expected_increments).max())
    return check_limit("Largest step in the log posterior at 10⁵ samples", max_step, 0.01)


def check_accuracy() -> bool:
    rng, max_error = np.random.default_rng(0), 0.0
    for k in range(STAR_COUNT):
        star = Star(
            diam_eq=10 ** rng.uniform(-1, 1.2),
            omega=rng.choice([rng.uniform(0, 0.99), rng.uniform(0.9, 0.99), 0.99]),
            inc=rng.choice([*rng.uniform(0, 90, 3), rng.uniform(87, 90), 0, 90]),
            pa=rng.uniform(0, 360),
            t_pole=rng.uniform(3500, 30000) if k % 2 else None,
            u=rng.uniform(0, 0.3, k % 4),
        )
        wavel = np.resize(BANDS[k % 3 == 0], 10_000 if k % 5 == 0 else 360)
        u, v = rng.uniform(-1, 1, (2, wavel.size)) * wavel * 100 / 1.5e-6
        expected = compute_fourier_sum(
            lambda w, s=star: build_rotator_points(s, w, 96), u[:12], v[:12], wavel[:12]
        )
        for method in ("direct", "table"):
            with force_method(method):
                max_error = max(max_error, np.abs(star.model(u, v, wavel)[:12] - expected).max())
    return check_limit(f"Largest error in V over {STAR_COUNT} stars", max_error, 1e-6)


def check_achernar() -> bool:
    start_time = time.perf_counter()
    data = vg.OIData(sorted((ROOT.parent / "shared" / "data" / "achernar").glob("*.fits")))
    priors = {
        "diam_eq": dist.Uniform(1, 3),
        "omega": dist.Uniform(0, 0.99),
        "inc": dist.IsotropicInclination(0, 90),
        "pa": dist.Angle(),
    }
    result = vg.fit(Star(2, t_pole=17000), priors, data, starts=16, noise="quoted")
    priors["inc"] = dist.IsotropicInclination(50, 90)  # as in the tutorial
    idata = vg.sample(result.model, priors, data, noise="quoted")
    seconds, summary = time.perf_counter() - start_time, az.summary(idata, round_to=4)
    print(result, summary, *((mode.values, mode.chi2) for mode in result.modes), sep="\n")
    published_values = {"diam_eq": (1.99, 0.04), "pa": (216.7, 3), "omega": (0.81, 0.05)}
    checks = [
        check_limit(
            f"Achernar's {path}, distance from {value}", abs(summary["mean"][path] - value), limit
        )
        for path, (value, limit) in published_values.items()
    ]
    checks.append(check_limit("R-hat", summary["r_hat"].max(), 1.01))
    return all([*checks, check_limit("Seconds from files to posterior", seconds, 60)])


if __name__ == "__main__":
    planck_star = Star(3.2, 0.75, 62, 40, t_pole=8500)
    large_data = simulate_large_data(planck_star)
    sys.exit(
        not all(
            [
                check_memory(planck_star, large_data),
                check_continuity(planck_star, large_data),
                check_accuracy(),
                check_achernar(),
            ]
        )
    )
