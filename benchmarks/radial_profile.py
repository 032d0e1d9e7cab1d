"""Fit a simulated ALMA disc with a RadialGP and with frank. Fail if the ring radii differ."""

import argparse
from pathlib import Path

import harness
import numpy as np
from harness import DATA_DIRECTORY, format_table, run_side
from scipy.signal import find_peaks

UV_TABLE_PATH = DATA_DIRECTORY / "alma_mock_rings" / "multi_ring_C43_6.txt.bz2"
SIDES = ("virgil", "frank")
MIN_PROMINENCE = 0.02  # relative to the brightest ring
RADIUS_TOLERANCE_MAS = 20.0  # the longest baseline's λ/2B is 54 mas


def fit_both_sides() -> dict[str, dict]:
    # The table's weights are all 1. The disc is symmetric, so the imaginary parts are pure noise.
    error = float(np.loadtxt(UV_TABLE_PATH, usecols=3).std())
    return {
        side: run_side(side, f"profile_fits.fit_with_{side}", path=UV_TABLE_PATH, error=error)
        for side in SIDES
    }


def find_ring_radii(fit: dict) -> np.ndarray:
    brightness = np.array(fit["brightness"])
    peaks = find_peaks(brightness, prominence=MIN_PROMINENCE * brightness.max())[0]
    return np.array(fit["radii"])[peaks]


def plot_profiles(fits: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3), layout="constrained")
    ax = figure.subplots()
    for (side, fit), style in zip(fits.items(), ("-", "--"), strict=True):
        ax.plot(fit["radii"], 1e6 * np.array(fit["brightness"]), style, label=side)
    ax.set(xlabel="Radius (mas)", ylabel="Brightness (Jy per arcsec²)")
    ax.legend()
    figure.savefig(path, dpi=110)


def measure_radial_profile(figure_path: Path | None = None) -> str:
    """Tabulate each side's fit time, excluding reading, and the radii of its rings."""
    fits = fit_both_sides()
    if figure_path:
        plot_profiles(fits, figure_path)
    virgil_radii, peer_radii = (find_ring_radii(fit) for fit in fits.values())
    rows = [
        [side, fit["seconds"], ", ".join(f"{radius:.0f}" for radius in find_ring_radii(fit))]
        for side, fit in fits.items()
    ]
    text = format_table(["Fitted by", "Seconds", "Rings, mas"], rows)
    if (
        virgil_radii.size != peer_radii.size
        or np.abs(virgil_radii - peer_radii).max() > RADIUS_TOLERANCE_MAS
    ):
        raise SystemExit(
            f"ring counts differ, or radii differ by > {RADIUS_TOLERANCE_MAS} mas:\n{text}"
        )
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frank", type=Path, help="interpreter with frank (default: install one)")
    parser.add_argument("--figure", type=Path, help="output path for a plot of both profiles")
    options = parser.parse_args()
    if options.frank:
        get_default_interpreter = harness.get_interpreter
        harness.get_interpreter = lambda side: (
            options.frank.absolute() if side == "frank" else get_default_interpreter(side)
        )
    print(measure_radial_profile(options.figure))
