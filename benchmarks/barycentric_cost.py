"""Time a gradient of a binary with lines, against the number of high-resolution GRAVITY nights."""

import time
import timeit

import numpy as np
from harness import format_table

import virgil as vg

FRAMES = ("barycentric", "topocentric")
NIGHT_COUNTS = (1, 5, 50)
WAVELENGTHS = np.arange(2.141e-6, 2.191e-6, 2.64e-10)


def time_gradient(data: vg.OIData, is_variable: bool) -> float:
    """Return the CPU time of one gradient, in milliseconds."""
    continuum = 0.25 + 1e-4 * (vg.MJD - 59600) if is_variable else 0.25
    spectrum = vg.Sum(continuum=continuum, line=vg.LorentzianLine(-0.06, 2.1661178e-6, 2e-9))
    scene = vg.System(a=vg.UniformDisk(1.2), b=vg.UniformDisk(0.6, spectrum, -0.9, 3.5))
    priors = {"b.flux.line.velocity": vg.dist.Uniform(-300, 300), "b.dra": vg.dist.Uniform(-5, 5)}
    posterior = vg.Posterior(scene, priors, data)
    timer = timeit.Timer(lambda: posterior.value_and_grad(posterior.start), timer=time.process_time)
    return 1e3 * min(timer.repeat(10, number=1))


def measure_scaling() -> str:
    rows = []
    for count in NIGHT_COUNTS:
        data = vg.vlti(
            ra=145.3,
            declination=9.9,
            dates=59600 + 3 * np.arange(count),
            hour_angles=0,
            wavel=WAVELENGTHS,
            line_spread=5.28e-10,
            observables=["flux", "visphi", "cp"],
        )
        for is_variable in (False, True):
            times = [time_gradient(data.with_velocity_frame(x), is_variable) for x in FRAMES]
            rows.append(
                [count, "variable" if is_variable else "static", *(x / count for x in times)]
            )
    return format_table(["Nights", "Scene", *(f"{x}, ms per night" for x in FRAMES)], rows)


if __name__ == "__main__":
    print(measure_scaling())
