"""A blind `find_orbit` on HD 210763, beside PMOIRED's 100 random starts with the period known.

    python benchmarks/orbit_search.py [--starts 100] [--publish]

With fewer starts, PMOIRED's time is scaled to 100. Neither time includes reading the files.
"""

import argparse

from harness import DATA_DIRECTORY, format_table, publish_table, run_side

FULL_START_COUNT = 100

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=FULL_START_COUNT)
    parser.add_argument("--publish", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    directory, scale = DATA_DIRECTORY / "hd210763", FULL_START_COUNT / arguments.starts
    peer = run_side(
        "pmoired", "orbit_searches.time_pmoired", directory=directory, start_count=arguments.starts
    )
    result = run_side("virgil", "orbit_searches.time_virgil", directory=directory)
    peer_label = f"PMOIRED, 100 starts ({arguments.starts} timed)"
    rows = [
        [peer_label, scale * peer["seconds"], scale * peer["cpu"], f"{peer['period']:.4f}"],
        ["`find_orbit`", result["seconds"], result["cpu"], f"{result['period']:.4f}"],
        ["Ratio", *(scale * peer[key] / result[key] for key in ("seconds", "cpu")), ""],
        ["Its posterior, `sample()`", result["posterior_seconds"], "", ""],
    ]
    print(table := format_table(["", "Wall, s", "CPU, s", "Period, d"], rows))
    if arguments.publish:
        publish_table("orbit-search", table)
