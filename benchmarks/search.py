"""Time a blind companion search of AX Cir within 50 mas, against PMOIRED and virgil-astro.

virgil's time includes the refinement and 400 null simulations; the peers do not calibrate the
significance. PMOIRED fits from each node of a grid with a step of one fringe. virgil-astro receives
virgil's grid and the primary's diameter, and is timed after compilation: with 20 fluxes per cell,
and with its first-order pass for faint companions. Its `optimized_likelihood_grid` is excluded
because it hung on two cores.
"""

import math

from harness import DATA_DIRECTORY, format_table, run_side

DATA_PATH = DATA_DIRECTORY / "ax_cir" / "AXCir.oifits"
MAX_SEP, FRINGE_MAS, DIAMETER = 50.0, 4.0, 0.83
PUBLISHED_POSITION = 6.25, -28.5


def measure_search() -> str:
    virgil_results = run_side(
        "virgil", "real_data.time_search", path=DATA_PATH, max_sep=MAX_SEP, budget_seconds=1.0
    )
    results = {
        "virgil, default noise": virgil_results["auto"],
        'virgil, `noise="quoted"`': virgil_results["quoted"],
        "PMOIRED `gridFit`": run_side(
            "pmoired", "pmoired_side.time_search", path=DATA_PATH, max_sep=MAX_SEP, step=FRINGE_MAS
        ),
    }
    arguments = {"path": DATA_PATH, "axis": virgil_results["axis"], "diam": DIAMETER}
    # With one thread for each of two cores, JAX can deadlock in these grids.
    environment = {"JAX_ENABLE_X64": "1", "PJRT_NPROC": "8"}
    grid_results = run_side("virgil-astro", "astro_search.time_searches", environment, **arguments)
    results |= {f"virgil-astro `{name}`": result for name, result in grid_results.items()}
    rows = []
    for name, result in results.items():
        if math.dist(result["position"], PUBLISHED_POSITION) > FRINGE_MAS / 4:
            raise SystemExit(
                f"{name} found {result['position']} mas, expected {PUBLISHED_POSITION}"
            )
        ratios = [
            result["seconds"] / virgil_results[noise]["seconds"] for noise in ("auto", "quoted")
        ]
        rows.append(
            [name, "{:.2f}, {:.2f}".format(*result["position"]), result["seconds"], *ratios]
        )
    return format_table(["Search", "Finds (mas)", "Seconds", "Over default", "Over quoted"], rows)


if __name__ == "__main__":
    print(measure_search())
