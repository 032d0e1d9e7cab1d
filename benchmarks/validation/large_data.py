"""Check that time and memory grow about tenfold from 10⁵ to 10⁶ samples.

Ten small data sets stay in memory together, so that both sizes allocate new pages and miss the
caches. Times are user CPU: the system time of a page fault varies tenfold on a virtual machine.
"""

import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import virgil as vg
from virgil import dist

SCENE = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.05, 6, -4))
PRIORS = {"star.diam": dist.Uniform(0, 3), "comp.dra": dist.Normal(6, 1)}
STAGES = ("reading, s", "preparing, s", "gradient, s", "peak memory, MB")
MAX_COST_RATIO = 20  # above 10, to allow for sorting and temporary copies


def write_layout(path: Path, sample_count: int, channel_count: int) -> Path:
    dates = 60000 + np.arange(sample_count // (6 * channel_count))  # one frame per night
    layout = vg.vlti(hour_angles=0, dates=dates, wavel=np.linspace(2e-6, 2.4e-6, channel_count))
    return layout.write(path)


def read_memory_megabytes(field: str) -> float:
    """Return `field` of /proc/self/status, in MB."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_costs(paths: list[Path], retained_posteriors: list[vg.Posterior]) -> np.ndarray:
    """Return the CPU seconds of each stage and the increase in peak memory, per file."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    memory, times = read_memory_megabytes("VmRSS"), [os.times().user]
    data = [vg.OIData(path) for path in paths]
    times.append(os.times().user)
    posteriors = [vg.Posterior(SCENE, PRIORS, item) for item in data]
    assert all(np.isfinite(item.value_and_grad(item.start)[0]) for item in posteriors)
    times.append(os.times().user)
    for item in posteriors * 20:
        item.value_and_grad(item.start)
    gradient_seconds = (os.times().user - times[-1]) / 20
    retained_posteriors += posteriors
    return np.array(
        [*np.diff(times), gradient_seconds, read_memory_megabytes("VmHWM") - memory]
    ) / len(paths)


def measure_cost_growth(warm_up_path: Path, small_path: Path, large_path: Path) -> list[np.ndarray]:
    retained_posteriors: list[vg.Posterior] = []
    return [
        measure_costs(paths, retained_posteriors)
        for paths in ([warm_up_path], [small_path] * 10, [large_path])
    ][1:]


def main() -> None:
    max_ratio = 0.0
    with tempfile.TemporaryDirectory() as directory:
        for channel_count in (8, 200):
            sizes = (12_000, 10**5, 10**6)
            paths = [
                write_layout(Path(directory, f"{channel_count}_{n}.fits"), n, channel_count)
                for n in sizes
            ]
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                small_costs, large_costs = pool.apply(measure_cost_growth, paths)
            for stage, small_cost, large_cost in zip(STAGES, small_costs, large_costs, strict=True):
                ratio = large_cost / small_cost
                print(
                    f"{channel_count:>3} channels, {stage:<16} "
                    f"{small_cost:9.3g} {large_cost:9.3g}  x{ratio:.1f}"
                )
                max_ratio = max(max_ratio, ratio)
    if max_ratio > MAX_COST_RATIO:
        sys.exit(f"the cost ratio must be <= {MAX_COST_RATIO}, got {max_ratio:.1f}")


if __name__ == "__main__":
    main()
