"""Time a log posterior and its gradient, from Python, against virgil-astro's log-likelihood."""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from harness import format_number, format_table, run_side

LAYOUTS = {"360": (60, 6), "48 × 210": (48, 210), "1,200 × 8": (1200, 8)}
"""The baseline count and channel count of each layout."""
TITLES = {
    "binary": "disc + companion",
    "rim": "star + rim",
    "arc": "arc",
    "cone": "modulated cone",
    "gp_disk": "64-node GP disc",
    "star_grey": "rotator, grey",
    "star_planck": "rotator, Planck",
    "flared": "FlaredDisk, 96²",
}
OTHER_TITLES = {"image": "Image, 128²", "orbit": "orbit, ten epochs"}
BUDGET_SECONDS = 0.4
INACCURATE_PEER_SCENES = ("star_grey", "star_planck")
"""Scenes whose gradient has an error above 1% in virgil-astro at its default resolution."""


def simulate_cases(
    directory: str, names: Sequence[str], array: str = "vlti"
) -> list[dict[str, str]]:
    """Write an OIFITS file for each scene in each layout."""
    cases = [
        {
            "name": name,
            "path": str(Path(directory, f"{name}{k}.fits")),
            "baseline_count": b,
            "channel_count": c,
        }
        for name in names
        for k, (b, c) in enumerate(LAYOUTS.values())
    ]
    run_side("virgil", "virgil_side.write_files", cases=[case | {"array": array} for case in cases])
    return [{"name": str(case["name"]), "path": str(case["path"])} for case in cases]


def collect_seconds(results: list[dict[str, Any]]) -> np.ndarray:
    """Return the seconds per call, with a row per scene and a column per layout."""
    return np.reshape([result["seconds"] for result in results], (-1, len(LAYOUTS)))


def time_virgil(
    cases: list[dict[str, str]], environment: dict[str, str] | None = None
) -> list[dict[str, Any]]:
    return run_side(
        "virgil",
        "virgil_side.time_gradients",
        environment,
        cases=cases,
        budget_seconds=BUDGET_SECONDS,
    )


def time_peer(cases: list[dict[str, str]], use_float64: bool) -> list[dict[str, Any]]:
    environment = {"JAX_ENABLE_X64": str(int(use_float64))}
    return run_side(
        "virgil-astro",
        "astro.time_gradients",
        environment,
        cases=cases,
        budget_seconds=BUDGET_SECONDS,
    )


def check_agreement(
    case: dict[str, str], virgil_result: dict[str, Any], peer_result: dict[str, Any]
) -> None:
    """Exit unless χ² agrees to 1%, and also the gradient where the peer is accurate."""
    chi2_error = abs(peer_result["chi2"] / virgil_result["chi2"] - 1)
    gradient_error = np.linalg.norm(
        np.sort(virgil_result["gradient"]) - np.sort(peer_result["gradient"])
    )
    gradient_error /= np.linalg.norm(virgil_result["gradient"])
    if chi2_error > 1e-2 or (gradient_error > 1e-2 and case["name"] not in INACCURATE_PEER_SCENES):
        raise SystemExit(
            f"results for {case} differ by > 1e-2: χ² by {chi2_error:.1e}, "
            f"gradient by {gradient_error:.1e}"
        )


def measure_gradients(
    names: Sequence[str], array: str = "vlti", include_float32: bool = True
) -> dict[str, np.ndarray]:
    """Return the seconds per call for each side."""
    with tempfile.TemporaryDirectory() as directory:
        cases = simulate_cases(directory, names, array)
        sides = {"virgil": time_virgil(cases)}
        sides["float64"] = time_peer(cases, use_float64=True)
        for results in zip(cases, *sides.values(), strict=True):
            check_agreement(*results)
        if include_float32:
            sides["float32"] = time_peer(cases, use_float64=False)
    return {side: collect_seconds(results) for side, results in sides.items()}


def compute_mean_ratio(seconds: dict[str, np.ndarray], peer: str = "float64") -> float:
    return statistics.geometric_mean((seconds[peer] / seconds["virgil"]).ravel())


def format_timing_table(names: Sequence[str], seconds: dict[str, np.ndarray]) -> str:
    ratios = seconds["float64"] / seconds["virgil"]
    rows = [
        [(TITLES | OTHER_TITLES)[name], layout]
        + [1e3 * times[i, j] for times in seconds.values()]
        + [f"**{format_number(ratios[i, j])}**"]
        for i, name in enumerate(names)
        for j, layout in enumerate(LAYOUTS)
    ]
    sides = ["virgil, ms", *(f"peer {side}, ms" for side in seconds if side != "virgil")]
    return format_table(["Scene", "Samples", *sides, "Ratio"], rows)


def format_ratio_table(names: Sequence[str], seconds: dict[str, np.ndarray]) -> str:
    ratios = seconds["float64"] / seconds["virgil"]
    rows = [[TITLES[name], *row] for name, row in zip(names, ratios, strict=True)]
    rows.append(["geometric mean", *np.exp(np.log(ratios).mean(axis=0))])
    return format_table(["Scene", *LAYOUTS], rows)


def measure_avx2_slowdown(names: Sequence[str]) -> str:
    """Tabulate the slowdown of a gradient when Julia is restricted to AVX2."""
    with tempfile.TemporaryDirectory() as directory:
        cases = simulate_cases(directory, names)
        # Julia would reuse the native code in the default depot, regardless of the target.
        haswell_environment = {
            "JULIA_CPU_TARGET": "haswell",
            "JULIA_DEPOT_PATH": f"{directory}/depot:",
        }
        bridge_environment = {"VIRGIL_BRIDGE": "embedded"}
        avx2_results, native_results = (
            time_virgil(cases, bridge_environment | overrides)
            for overrides in (haswell_environment, {})
        )
    slowdowns = collect_seconds(avx2_results) / collect_seconds(native_results)
    return format_table(
        ["Scene", *LAYOUTS], ([TITLES[n], *row] for n, row in zip(names, slowdowns, strict=True))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TITLES | OTHER_TITLES, default=list(TITLES))
    parser.add_argument("--array", choices=["vlti", "chara"], default="vlti")
    options = parser.parse_args()
    seconds = measure_gradients(options.only, options.array, include_float32=False)
    print(
        format_timing_table(options.only, seconds),
        f"\nGeometric mean: {compute_mean_ratio(seconds):.1f}",
    )


if __name__ == "__main__":
    main()
