"""Time a fit with a formula profile against PMOIRED, and a temperature law against oimodeler.

Both use FS CMa's V² and closure phases, without smearing. virgil's V is accurate to 1e-6. A peer's
accuracy and its time both grow with its number of rings, so the ratio at equal accuracy is at least
the largest one in the table.
"""

import argparse
import math
from collections.abc import Sequence

from harness import DATA_DIRECTORY, format_table, run_side

MIN_RATIO = 30.0
FORMULA_START = {"power": 2.0, "scale": 3.0, "inc": 56.0, "pa": 66.0, "cos": 0.1}
FORMULA_START |= {"flux": 1.2, "index": 2.0, "halo": 0.1}


def format_comparison(
    peer: str, ring_counts: Sequence[int], result: dict, peer_results: list[dict]
) -> str:
    """Tabulate the times of both sides. Fail if the largest ratio is below `MIN_RATIO`."""
    seconds = result["seconds"]
    rows = [
        [count, f"{error:.0e}", 1e3 * x["seconds"], 1e3 * seconds, x["seconds"] / seconds]
        for count, error, x in zip(ring_counts, result["peer_errors"], peer_results, strict=True)
    ]
    header = [f"Rings in {peer}", "Its error in V", f"{peer}, ms", "virgil, ms", "Ratio"]
    text = format_table(header, rows)
    if max(row[-1] for row in rows) < MIN_RATIO:
        raise SystemExit(f"the ratio to {peer} is below {MIN_RATIO}:\n{text}")
    return text


def measure_formula_fit(ring_counts: Sequence[int] = (100, 1000)) -> str:
    case = {"paths": sorted(DATA_DIRECTORY.glob("fs_cma/PIONI*")), "start": FORMULA_START}
    peer_results = [
        run_side("pmoired", "radial_laws.fit_formula_with_pmoired", **case, ring_count=count)
        for count in ring_counts
    ]
    result = run_side(
        "virgil",
        "radial_laws.fit_formula_with_virgil",
        **case,
        peer_results=peer_results,
        budget_seconds=0.5,
    )
    error_inflation = math.sqrt(result["chi2"] / result["points"])
    max_difference = max(
        abs(value - peer_results[-1]["values"][name]) / (error_inflation * result["errors"][name])
        for name, value in result["values"].items()
    )
    chi2, peer_chi2 = result["chi2"], peer_results[-1]["chi2"]
    summary = (
        f"The optima differ by at most {max_difference:.2f}σ, "
        f"with χ² of {chi2:.0f} in virgil and {peer_chi2:.0f} in PMOIRED."
    )
    if max_difference > 1 or abs(chi2 / peer_chi2 - 1) > 0.02:
        raise SystemExit(f"{summary} Expected <= 1σ, and 2% in χ².")
    return f"{format_comparison('PMOIRED', ring_counts, result, peer_results)}\n\n{summary}"


def measure_temperature_likelihood(ring_counts: Sequence[int] = (32, 128, 1024)) -> str:
    case = {"paths": sorted(DATA_DIRECTORY.glob("fs_cma/*.fits")), "budget_seconds": 0.5}
    function = "radial_laws.time_temperature_law_with"
    peer_results = run_side("oimodeler", f"{function}_oimodeler", **case, ring_counts=ring_counts)
    result = run_side("virgil", f"{function}_virgil", **case, peer_results=peer_results)
    if result["peer_errors"][-1] > 0.02:
        raise SystemExit(f"visibilities differ by {result['peer_errors']}, expected <= 0.02")
    return format_comparison("oimodeler", ring_counts, result, peer_results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pmoired-rings", type=int, nargs="+", default=[100, 1000])
    ring_counts = parser.parse_args().pmoired_rings
    print(measure_formula_fit(ring_counts), measure_temperature_likelihood(), sep="\n\n")
