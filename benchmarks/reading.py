"""Time the reading of OIFITS files against virgil-astro and PMOIRED."""

from harness import DATA_DIRECTORY, format_table, run_side

CASES = {
    "PIONIER, 1 file": "ax_cir/*fits",
    "PIONIER, 10 files": "fs_cma/PIONI.*",
    "GRAVITY, high resolution": "omi_leo/GRAVI.2022-02*",
    "MATISSE, high resolution": "zoo/matisse_mwc297_corrflux.fits",
    "MIRC, 6 telescopes": "iota_peg/iota_peg6t.oifits",
}
SIDES = ("virgil", "virgil-astro", "pmoired")
BUDGET_SECONDS = 0.05


def measure_reading() -> str:
    """Tabulate virgil's time for each case, and each peer's time as a ratio to it."""
    cases = [sorted(DATA_DIRECTORY.glob(pattern)) for pattern in CASES.values()]
    if not all(cases):
        raise SystemExit(
            f"{DATA_DIRECTORY} must have files that match each of {', '.join(CASES.values())}"
        )
    seconds = [
        run_side(
            side, "readers.time_reading", side=side, cases=cases, budget_seconds=BUDGET_SECONDS
        )
        for side in SIDES
    ]
    rows = [
        [
            case,
            1e3 * virgil_seconds,
            *(
                "error" if peer_seconds is None else peer_seconds / virgil_seconds
                for peer_seconds in peer_times
            ),
        ]
        for case, virgil_seconds, *peer_times in zip(CASES, *seconds, strict=True)
    ]
    return format_table(["Files", "virgil, ms", "virgil-astro / virgil", "PMOIRED / virgil"], rows)


if __name__ == "__main__":
    print(measure_reading())
