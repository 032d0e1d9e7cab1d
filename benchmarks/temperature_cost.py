"""The cost of a `TemperatureDisk`'s gradient on 210 channels, relative to a grey `MultipoleDisk`'s.

The grey disc is a power law with the same radii, inclination and number of free parameters.
"""

import itertools
import time

import numpy as np
from harness import format_table

import virgil as vg
from virgil import dist

MAX_RATIO = 5.0
ROUND_COUNT = 15
CALL_COUNT = 4
BANDS = {
    "K": 1e-6 * np.linspace(2.0, 2.4, 210),
    "H, L and N": 1e-6 * np.r_[1.52:1.77:6j, 3.0:4.1:84j, 8.0:13.0:120j],
}
OPACITY_WAVEL = 1e-6 * np.geomspace(1, 14, 60)
SILICATE_OPACITY = 1e-6 / OPACITY_WAVEL + 0.6 * np.exp(-(((OPACITY_WAVEL - 9.8e-6) / 1.2e-6) ** 2))
OPAQUE_DISK = vg.TemperatureDisk(1.1, 60, 1400, -0.54, inc=52, pa=74)
DISKS = {
    "opaque": OPAQUE_DISK,
    "tabulated opacity": OPAQUE_DISK.set(
        ["tau_in", "tau_index", "opacity"], [2.3, -1, vg.Nodes(SILICATE_OPACITY, OPACITY_WAVEL)]
    ),
}
GREY_DISK = vg.MultipoleDisk(vg.RadialPowerLaw(1.1, 60, -2.5), inc=52, pa=74, flux=1e-11)
GREY_PATHS = ["profile.r_in", "profile.r_out", "flux", "profile.index", "inc", "pa"]
THERMAL_PATHS = ["r_in", "r_out", "t_in", "t_index", "inc", "pa"]


def build_posterior(disk: vg.Component, paths: list[str], data: vg.OIData) -> vg.Posterior:
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(3e-11, -4)), disk=disk)
    priors = {
        f"disk.{path}": dist.Normal(value, 0.01 * abs(value))
        for path, value in zip(paths, disk.get(paths), strict=True)
    }
    return vg.Posterior(scene, priors, data)


def time_gradients(*posteriors: vg.Posterior) -> np.ndarray:
    """Return the median CPU seconds per gradient of each posterior, timed in turn."""
    seconds = np.empty((ROUND_COUNT, len(posteriors)))
    for row, column in np.ndindex(seconds.shape):
        posterior, start_time = posteriors[column], time.process_time()
        for step in range(CALL_COUNT):
            posterior.value_and_grad(posterior.start + 0.01 * step)
        seconds[row, column] = (time.process_time() - start_time) / CALL_COUNT
    return np.median(seconds, axis=0)


def build_data(wavel: np.ndarray, frame_count: int, is_averaged: bool) -> vg.OIData:
    layout = vg.vlti(
        hour_angles=np.linspace(-2, 2, frame_count), wavel=wavel, bandwidth=is_averaged
    )
    return vg.simulate(OPAQUE_DISK, layout, seed=0)


def measure_temperature_cost() -> str:
    rows = []
    for band, frame_count, is_averaged in itertools.product(BANDS, (1, 7), (False, True)):
        data = build_data(BANDS[band], frame_count, is_averaged)
        grey_seconds, *seconds = time_gradients(
            build_posterior(GREY_DISK, GREY_PATHS, data),
            *(build_posterior(disk, THERMAL_PATHS, data) for disk in DISKS.values()),
        )
        labels = [band, frame_count, "yes" if is_averaged else "no"]
        rows.append([*labels, 1e6 * grey_seconds, *(x / grey_seconds for x in seconds)])
    header = ["Bands", "Frames", "Averaged", "Grey, µs", *(f"Ratio, {name}" for name in DISKS)]
    text = format_table(header, rows)
    if max(max(row[-len(DISKS) :]) for row in rows) > MAX_RATIO:
        raise SystemExit(f"a ratio exceeds {MAX_RATIO}:\n{text}")
    return text


if __name__ == "__main__":
    print(measure_temperature_cost())
