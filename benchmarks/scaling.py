"""Measure how virgil's time and memory scale with samples, threads, parameters and calls."""

import timeit
from typing import Any

import numpy as np
from gradients import TITLES
from harness import format_number, format_table, run_side

BASELINE_COUNTS = (102, 1002, 10002)


def run_virgil(function: str, environment: dict[str, str] | None = None, **arguments: Any) -> Any:
    return run_side("virgil", f"scaling_side.{function}", environment, **arguments)


def measure_samples() -> str:
    cases = [(name, baseline_count) for name in TITLES for baseline_count in BASELINE_COUNTS]
    two_thread_seconds, one_thread_seconds = (
        np.reshape(
            run_virgil("time_gradients", {"JULIA_NUM_THREADS": n}, cases=cases), (len(TITLES), -1)
        )
        for n in "21"
    )
    rows = [
        [title, *1e3 * two_thread_seconds[k], one_thread_seconds[k, -1] / two_thread_seconds[k, -1]]
        for k, title in enumerate(TITLES.values())
    ]
    return format_table(
        ["Scene", "10⁴, ms", "10⁵, ms", "10⁶, ms", "Gain from two threads at 10⁶"], rows
    )


def measure_resources() -> str:
    def format_peak_memory(function: str, **arguments: Any) -> str:
        return " and ".join(
            f"{format_number(peak)} MB" for peak in run_virgil(function, **arguments)
        )

    first_fit_seconds = np.median(
        timeit.repeat(lambda: run_virgil("run_first_fit"), number=1, repeat=5)
    )
    rows = [
        [
            "A new process, to its first fit of a scene never seen before",
            f"{first_fit_seconds:.1f} s",
        ],
        [
            "A gradient by 1,000 spectral nodes",
            f"{run_virgil('measure_gradient_cost', node_count=1000):.1f} values",
        ],
        [
            "Peak memory after 10⁶ and 2 × 10⁶ gradients",
            format_peak_memory("measure_gradient_memory", call_count=10**6),
        ],
        [
            "Peak memory after 500 and 1,000 posteriors",
            format_peak_memory("measure_posterior_memory", posterior_count=500),
        ],
    ]
    return format_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    print(measure_samples(), measure_resources(), sep="\n\n")
