"""Time complete fits of real data against PMOIRED, from one start to the optimum and its errors.

Both sides use every V² and closure phase with its quoted error, treated as independent. Each uses
its default smearing method. The ring has a Gaussian profile, which both support. Its modulation
along the minor axis is fixed at 0.95, because the data would drive it to 1, where the two sides
enforce positive intensity differently.
"""

import math

from harness import DATA_DIRECTORY, format_table, run_side

BINARY_START = {"diam": 0.9, "flux": 0.01, "dra": 6.0, "ddec": -28.0}
RING_START = {"radius": 6.0, "sigma": 3.0, "inc": 56.0, "pa": 66.0, "cos": 0.1}
RING_START |= {"flux": 1.2, "index": 2.0, "halo": 0.1}
CASES = {
    "AX Cir: disc + companion, smeared": ("ax_cir/*", "binary", BINARY_START, True),
    "AX Cir: disc + companion, unsmeared": ("ax_cir/*", "binary", BINARY_START, False),
    "FS CMa: star + ring + halo, unsmeared": ("fs_cma/PIONI*", "ring", RING_START, False),
}


def measure_whole_fits() -> str:
    rows = []
    for title, (pattern, model, start, use_smearing) in CASES.items():
        case = {
            "paths": sorted(DATA_DIRECTORY.glob(pattern)),
            "model": model,
            "start": start,
            "use_smearing": use_smearing,
        }
        virgil_result = run_side("virgil", "real_data.time_fit", **case, budget_seconds=0.5)
        peer_result = run_side("pmoired", "pmoired_side.time_fit", **case)
        error_inflation = math.sqrt(max(virgil_result["chi2"] / virgil_result["points"], 1))
        max_difference = max(
            abs(value - peer_result["values"][name])
            / (error_inflation * virgil_result["errors"][name])
            for name, value in virgil_result["values"].items()
        )
        if max_difference > 1 or abs(virgil_result["chi2"] / peer_result["chi2"] - 1) > 0.02:
            raise SystemExit(
                f"fits of {title} differ by > 1 σ or 2% in χ²:\n{virgil_result}\n{peer_result}"
            )
        times = (
            1e3 * virgil_result["seconds"],
            1e3 * peer_result["seconds"],
            peer_result["seconds"] / virgil_result["seconds"],
        )
        rows.append(
            [
                title,
                *times,
                f"{virgil_result['chi2']:.0f}; {peer_result['chi2']:.0f}",
                f"{max_difference:.2f}σ",
            ]
        )
    return format_table(
        ["Fit", "virgil, ms", "PMOIRED, ms", "Ratio", "χ² of each", "Largest gap"], rows
    )


if __name__ == "__main__":
    print(measure_whole_fits())
