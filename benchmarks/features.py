"""Time warm calls of `model`, `render`, `fit` and `log_evidence` against virgil-astro."""

import tempfile

import numpy as np
from gradients import BUDGET_SECONDS, LAYOUTS, TITLES, simulate_cases
from harness import format_table, run_side

FIT_SCENES = ["binary", "rim", "gp_disk"]


def run_both_sides(function: str, **arguments: object) -> zip:
    arguments["budget_seconds"] = BUDGET_SECONDS
    return zip(
        run_side("virgil", f"virgil_side.{function}", **arguments),
        run_side("virgil-astro", f"astro.{function}", {"JAX_ENABLE_X64": "1"}, **arguments),
        strict=True,
    )


def measure_models() -> str:
    rows = []
    for title, (virgil_result, peer_result) in zip(
        TITLES.values(), run_both_sides("time_models", names=list(TITLES)), strict=True
    ):
        max_difference = np.abs(
            np.subtract(virgil_result["visibility"], peer_result["visibility"]).view(complex)
        ).max()
        if max_difference > 0.05:
            raise SystemExit(
                f"visibilities of {title} differ by {max_difference:.2f}, expected <= 0.05"
            )
        times = [
            x
            for call in ("model", "render")
            for x in (1e3 * virgil_result[call], peer_result[call] / virgil_result[call])
        ]
        rows.append([title, *times, f"{max_difference:.0e}"])
    return format_table(
        ["Scene", "`model`, ms", "Ratio", "`render`, ms", "Ratio", "Largest gap in V"], rows
    )


def measure_fits() -> str:
    with tempfile.TemporaryDirectory() as directory:
        results = run_both_sides(
            "time_fits", cases=simulate_cases(directory, FIT_SCENES)[:: len(LAYOUTS)]
        )
    rows = []
    for name, (virgil_result, peer_result) in zip(FIT_SCENES, results, strict=True):
        if abs(virgil_result["chi2"] - peer_result["chi2"]) > 1:
            raise SystemExit(
                f"χ² of {name} differs by > 1: {virgil_result['chi2']} and {peer_result['chi2']}"
            )
        rows += [
            [
                f"`{call}`, {TITLES[name]}",
                1e3 * virgil_result[call],
                1e3 * peer_result[call],
                peer_result[call] / virgil_result[call],
            ]
            for call in ("fit", "log_evidence")
            if call in virgil_result
        ]
    return format_table(["Call", "virgil, ms", "peer, ms", "Ratio"], rows)


if __name__ == "__main__":
    print(measure_models(), measure_fits(), sep="\n\n")
