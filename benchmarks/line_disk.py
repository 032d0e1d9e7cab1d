"""Time the fit of α Col's line disc against PMOIRED's, and a gradient against the number of files.

python benchmarks/line_disk.py [fits] [files]
"""

import argparse
import functools
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import arviz as az
import numpy as np
from harness import DATA_DIRECTORY, ROOT, format_table, publish_table, run_side

import virgil as vg

sys.path.insert(0, str(ROOT))
from tests.support.alpha_col import build_problem, compute_pmoired_width  # noqa: E402

PMOIRED_START = {
    "continuum_size": 2.0,
    "line_size": 5.5,
    "gas.v_sys": -70.0,
    "gas.v_in": 350.0,
    "gas.inc": 35.0,
    "gas.pa": 10.0,
    "gas.strength": 0.7e-9,
}
FILE_COUNTS = (1, 2, 5, 10, 20, 50)
GRAVITY_WAVELENGTHS = np.linspace(1.97e-6, 2.43e-6, 1740)


def compare_fits() -> str:
    paths = sorted(DATA_DIRECTORY.glob("alpha_col/*.fits"))
    peer = run_side("pmoired", "pmoired_line_disk.time_fit", paths=paths)
    rows = [["PMOIRED, local fit", peer["seconds"], 1.0, f"inc {peer['inc']:.1f}°"]]

    scene, priors, data = build_problem(DATA_DIRECTORY)
    start = scene.set(list(PMOIRED_START), PMOIRED_START.values())
    local_problems = {
        "Local fit of the same model": (
            start.set("gas.width", compute_pmoired_width()),
            {path: prior for path, prior in priors.items() if path != "gas.width"},
            data.with_bandwidth(False),
        ),
        "Local fit, with a free width and the line spread": (start, priors, data),
    }
    for name, problem in local_problems.items():
        run_fit = functools.partial(vg.fit, *problem, starts=1, progress=False)
        note, seconds = (
            f"inc {run_fit().values['gas.inc']:.1f}°",
            min(timeit.repeat(run_fit, number=1)),
        )
        rows.append([name, seconds, peer["seconds"] / seconds, note])

    vg.sample(start, priors, data, starts=1, draws=20, tune=20, progress=False)  # imports
    start_time = time.perf_counter()
    draws = vg.sample(scene, priors, data, progress=False)
    seconds = time.perf_counter() - start_time
    summary = az.summary(draws, var_names=list(priors), kind="diagnostics", round_to="none")
    note = f"R̂ ≤ {summary['r_hat'].max():.3f}, ESS ≥ {summary['ess_bulk'].min():.0f}"
    rows.append(["Global fit and posterior of that", seconds, peer["seconds"] / seconds, note])
    return format_table(["Task", "Seconds", "Speed-up", "Result"], rows)


def measure_scaling() -> str:
    profile = vg.RadialPowerLaw(0.35, 4.0, -2)
    gas = vg.LineDisk(profile, 2.1661178e-6, 1e-9, 380, 0.35, 30, inc=40, pa=10)
    scene = vg.System(star=vg.UniformDisk(0.7), gas=gas)
    paths = ["star.diam", "gas.strength", "gas.v_in", "gas.width", "gas.inc", "gas.pa"]
    priors = {path: vg.dist.Uniform(0, 2 * scene.get(path)) for path in paths}
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, f"{index}.fits") for index in range(max(FILE_COUNTS))]
        for index, file in enumerate(files):
            layout = vg.vlti(
                hour_angles=index % 7 - 3,
                dates=[60000 + 5 * index],
                # Barycentric corrections give each night its own channels.
                wavel=GRAVITY_WAVELENGTHS * (1 + 1e-4 * np.sin(index / 12)),
                line_spread=5.4e-10,
                observables=["v2", "cp", "visphi"],
            )
            vg.simulate(scene, layout, seed=index).write(file)
        for count in FILE_COUNTS:
            data = vg.OIData(files[:count], observables=["v2", "cp", "visphi"])
            posterior = vg.Posterior(scene, priors, data)
            run_gradient = functools.partial(posterior.value_and_grad, posterior.start)
            milliseconds = 1e3 * min(timeit.repeat(run_gradient, number=1, repeat=10))
            rows.append(
                [count, f"{sum(data.counts.values()):,}", milliseconds, milliseconds / count]
            )
    return format_table(["Files", "Points", "Gradient, ms", "For each file, ms"], rows)


if __name__ == "__main__":
    benchmarks = {"fits": compare_fits, "files": measure_scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(benchmarks), help="by default both")
    parser.add_argument("--publish", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", vg.VirgilWarning)
    for benchmark_name in arguments.names or benchmarks:
        print(table := benchmarks[benchmark_name](), flush=True)
        if arguments.publish:
            publish_table(f"line-disk-{benchmark_name}", table)
