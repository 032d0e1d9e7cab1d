"""Run every benchmark, and rewrite the tables and the plot of docs/benchmarks.md."""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

import gradients
import numpy as np
from harness import DATA_DIRECTORY, PAGE_PATH, format_number, publish_table, run_side

PARTS = {
    "machine": "run.describe_machine",
    "gradients": "run.measure_main_gradients",
    "long-baselines": "run.measure_long_baselines",
    "avx2": "run.measure_avx2",
    "other-gradients": "run.measure_other_gradients",
    "pictures": "features.measure_models",
    "expressions": "expressions.measure_expressions",
    "fits": "features.measure_fits",
    "sampling": "sampling.measure_sampling",
    "samples": "scaling.measure_samples",
    "temperature-cost": "temperature_cost.measure_temperature_cost",
    "use": "scaling.measure_resources",
}
REAL_DATA_PARTS = {
    "whole-fits": "whole_fits.measure_whole_fits",
    "search": "search.measure_search",
    "radial-profile": "radial_profile.measure_radial_profile",
    "formula-fit": "disc_peers.measure_formula_fit",
    "temperature-likelihood": "disc_peers.measure_temperature_likelihood",
    "reading": "reading.measure_reading",
}
SCENE_NAMES = list(gradients.TITLES)


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    model, family = (
        re.findall(rf"{key}\s*: (.*)", cpu_info)[0] for key in ("model name", "cpu family")
    )
    runtime = run_side("virgil", "virgil_side.get_runtime_info")
    return (
        f"{os.cpu_count()} cores of an {model} (family {family}, "
        f"{'with' if 'avx512f' in cpu_info else 'without'} AVX-512), under {platform.system()}, "
        f"with Python {platform.python_version()}, "
        f"Julia {runtime['julia']} and the {runtime['bridge']} bridge."
    )


def measure_main_gradients() -> str:
    seconds = gradients.measure_gradients(SCENE_NAMES)
    plot_ratios(seconds["float64"] / seconds["virgil"], gradients.compute_mean_ratio(seconds))
    means = (
        format_number(gradients.compute_mean_ratio(seconds, peer))
        for peer in ("float64", "float32")
    )
    summary = "The geometric mean of the 24 ratios is **{}**, or {} against float32.".format(*means)
    return f"{summary}\n\n{gradients.format_timing_table(SCENE_NAMES, seconds)}"


def measure_long_baselines() -> str:
    names = [name for name in SCENE_NAMES if name not in gradients.INACCURATE_PEER_SCENES]
    return gradients.format_ratio_table(
        names, gradients.measure_gradients(names, "chara", include_float32=False)
    )


def measure_avx2() -> str:
    return gradients.measure_avx2_slowdown(SCENE_NAMES)


def measure_other_gradients() -> str:
    names = list(gradients.OTHER_TITLES)
    return gradients.format_timing_table(
        names, gradients.measure_gradients(names, include_float32=False)
    )


def plot_ratios(ratios: np.ndarray, mean: float) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for column, layout, marker in zip(ratios.T, gradients.LAYOUTS, "osD", strict=True):
        axes.semilogx(column, list(gradients.TITLES.values()), marker, label=f"{layout} samples")
    axes.axvline(mean, color="0.3", linestyle="--", label="geometric mean")
    axes.set_xlabel("Times faster than virgil-astro (value and gradient, float64)")
    axes.set_xlim(left=1)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.legend(loc="lower left")
    figure.savefig(PAGE_PATH.parent / "images" / "speed.png", dpi=110)


def main() -> None:
    parts = PARTS | (REAL_DATA_PARTS if DATA_DIRECTORY.is_dir() else {})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    if not DATA_DIRECTORY.is_dir():
        print(
            f"{DATA_DIRECTORY} is missing, so these parts are skipped: {', '.join(REAL_DATA_PARTS)}"
        )
    for name in parser.parse_args().only:
        module, function = parts[name].split(".")
        text = getattr(importlib.import_module(module), function)()
        print(f"\n{name}\n\n{text}", flush=True)
        publish_table(name, text)


if __name__ == "__main__":
    main()
