"""The cost of expressions: each gradient's time over that of the same scene with plain numbers."""

import timeit

import numpy as np
from harness import format_table

import virgil as vg
from virgil import MJD, WAVELENGTH, Parameter, Reference, dist

LAYOUTS = {
    "6 channels, 7 frames": {},
    "210 channels, 1 frame": {"wavel": np.linspace(2.0e-6, 2.45e-6, 210), "hour_angles": [0]},
    "210 channels, 7 frames": {"wavel": np.linspace(2.0e-6, 2.45e-6, 210)},
}
REPEAT_COUNT, CALL_COUNT = 30, 20


def build_binary(uses_expressions: bool) -> tuple[vg.Component, list[str]]:
    if not uses_expressions:
        scene = vg.System(a=vg.UniformDisk(1.0, 0.9), b=vg.PointSource(0.1, 6, 8))
        return scene, ["a.diam", "b.flux", "b.dra", "b.ddec"]
    separation, angle = Parameter("separation", 10.0), np.deg2rad(Parameter("angle", 36.87))
    scene = vg.System(
        a=vg.UniformDisk(1.0, 1 - Reference("b.flux")),
        b=vg.PointSource(0.1, separation * np.sin(angle), separation * np.cos(angle)),
    )
    return scene, ["a.diam", "b.flux", "separation", "angle"]


def build_rim(field: str, law: object) -> tuple[vg.Component, list[str]]:
    rim = vg.ModulatedGaussianRim(6.0, 1.5, 50.0, 70.0, [0.3], [20.0])
    paths = [f"rim.{name}" for name in ("diam", "fwhm", "inc", "pa", "az_amps", "az_pas", "flux")]
    if law is not None:
        rim = rim.set(field, Parameter("value", rim.get(field)) * law ** Parameter("index", 1.0))
        paths = [*(path for path in paths if path != f"rim.{field}"), "value", "index"]
    return vg.System(star=vg.UniformDisk(0.5), rim=rim), paths


CASES = {
    "A binary in polar coordinates": (build_binary(False), build_binary(True)),
    "A rim with a chromatic size": (build_rim("diam", None), build_rim("diam", WAVELENGTH / 2e-6)),
    "A rim with a chromatic inclination": (
        build_rim("inc", None),
        build_rim("inc", WAVELENGTH / 2e-6),
    ),
    "A rim whose size varies with time": (build_rim("diam", None), build_rim("diam", MJD / 60000)),
}


def measure_ratio(problems: tuple, layout: vg.OIData) -> float:
    timers = []
    for scene, paths in problems:
        priors = {path: dist.Normal(scene.get(path), 0.1) for path in paths}
        posterior = vg.Posterior(scene, priors, vg.simulate(scene, layout))
        timers.append(timeit.Timer(lambda p=posterior: p.value_and_grad(p.start)))
    times = [[timer.timeit(CALL_COUNT) for timer in timers] for _ in range(REPEAT_COUNT)]
    plain_time, expression_time = np.min(times, axis=0)
    return expression_time / plain_time


def measure_expressions() -> str:
    layouts = [vg.vlti(**options) for options in LAYOUTS.values()]
    rows = [[name, *(measure_ratio(x, layout) for layout in layouts)] for name, x in CASES.items()]
    return format_table(["Scene", *LAYOUTS], rows)


if __name__ == "__main__":
    print(measure_expressions())
