"""Time gradients with long templates and image cubes, relative to scenes without them."""

import time

import numpy as np
from harness import format_table

import virgil as vg
from virgil import dist

REPEAT_COUNT = 30
WAVEL = np.linspace(2e-6, 2.4e-6, 210)


def time_gradient(scene: vg.Component, path: str, data: vg.OIData) -> float:
    """Return the minimum time of a gradient with respect to `path`, in microseconds."""
    posterior, times = vg.Posterior(scene, {path: dist.Uniform(0, 10)}, data), []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        posterior.value_and_grad(posterior.start)
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


def build_binary(spectrum: vg.Spectrum) -> vg.System:
    return vg.System(a=vg.UniformDisk(1, vg.PowerLaw(1, -4)), b=vg.PointSource(spectrum, 5, 3))


def measure_spectra() -> str:
    rng, rows = np.random.default_rng(0), []
    for wavel in (WAVEL[::40], WAVEL):
        data = vg.simulate(vg.PointSource(), vg.vlti(wavel=wavel, hour_angles=[-2, 0, 2]))
        baseline = time_gradient(build_binary(vg.PowerLaw(1, -2)), "b.dra", data)
        for count in (1000, 10_000, 100_000):
            nodes = np.linspace(1.95e-6, 2.45e-6, count)
            template = vg.TabulatedSpectrum(nodes, 1 - 0.5 * rng.random(count) ** 4)
            elapsed = time_gradient(build_binary(template), "b.dra", data)
            rows.append([f"Template of {count:,} nodes", wavel.size, elapsed, elapsed / baseline])
        planes = [vg.GaussianDisk(sigma).render(256, 25.6) for sigma in np.linspace(1, 3, 50)]
        baseline = time_gradient(vg.Image.from_brightness(planes[0], 0.1), "pixel_scale_mas", data)
        cube = vg.ImageCube(planes, np.linspace(1.9e-6, 2.5e-6, 50), 0.1)
        elapsed = time_gradient(cube, "pixel_scale_mas", data)
        rows.append(["Cube of 50 × 256 × 256", wavel.size, elapsed, elapsed / baseline])
    header = ["Model", "Channels", "Gradient, µs", "Over a power law, or one grey `Image`"]
    return format_table(header, rows)


if __name__ == "__main__":
    print(measure_spectra())
