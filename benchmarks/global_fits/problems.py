"""The problems on which the global search was tuned: half simulated, and half on real files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

import virgil as vg
from virgil.dist import Angle, IsotropicInclination, LogUniform, Uniform

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"

type Problem = tuple[Any, dict[str, Any], Any]
"""A scene, its priors and the data. A simulated problem's scene is the truth."""

PROBLEMS: dict[str, Callable[[], Problem]] = {}


def register_problem(build_problem: Callable[[], Problem]) -> Callable[[], Problem]:
    """Add the function `build_<name>` to `PROBLEMS` under `<name>`."""
    PROBLEMS[build_problem.__name__.removeprefix("build_")] = build_problem
    return build_problem


def make_companion_priors(name: str, half_width: float, min_flux: float = 1e-3) -> dict[str, Any]:
    position = Uniform(-half_width, half_width)
    flux = LogUniform(min_flux, 1)
    return {f"{name}.flux": flux, f"{name}.dra": position, f"{name}.ddec": position}


def make_binary(
    data: Any, half_width: float, is_resolved: bool = False, **values: float
) -> Problem:
    values = {"flux": 0.1, "dra": 1.0, "ddec": 1.0} | values
    companion = vg.UniformDisk(0.5, **values) if is_resolved else vg.PointSource(**values)
    scene = vg.System(star=vg.UniformDisk(0.8), comp=companion)
    priors = {"star.diam": Uniform(0.05, 3)} | make_companion_priors("comp", half_width)
    priors |= {"comp.diam": Uniform(0.05, 3)} if is_resolved else {}
    return scene, priors, data if data.target != "simulated" else vg.simulate(scene, data, seed=1)


def make_orbit_priors(period: tuple[float, float], a_mas: tuple[float, float]) -> dict[str, Any]:
    priors = {
        "period": Uniform(*period),
        "dt_peri": Uniform(-period[1] / 2, period[1] / 2),
        "ecc": Uniform(0, 0.9),
        "inc": IsotropicInclination(),
        "omega": Angle(),
        "Omega": Angle(),
        "a_mas": LogUniform(*a_mas),
    }
    return {f"comp.orbit.{name}": prior for name, prior in priors.items()} | {
        "comp.component.flux": LogUniform(0.01, 1)
    }


def make_rim(data: Any = None, max_diam: float = 30, harmonic_count: int = 1) -> Problem:
    amplitudes, angles = [0.5, 0.2][:harmonic_count], [70.0, 20.0][:harmonic_count]
    rim = vg.ModulatedGaussianRim(7, 1.5, 50, 120, amplitudes, angles, vg.PowerLaw(1.0, 1.0))
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(1.0, -4)), rim=rim, halo=vg.Resolved(0.1))
    priors = {
        "rim.diam": Uniform(0.5, max_diam),
        "rim.fwhm": LogUniform(0.1, max_diam / 2),
        "rim.inc": IsotropicInclination(0, 85),
        "rim.pa": Angle(period=180),
        "rim.az_amps": Uniform(0, 1),
        "rim.az_pas": Angle(),
        "rim.flux.ratio": LogUniform(0.05, 20),
        "rim.flux.index": Uniform(-6, 6),
        "halo.flux": Uniform(0, 2),
    }
    layout = vg.vlti(["small", "large"])
    return scene, priors, vg.simulate(scene, layout, seed=2) if data is None else data


def make_rotator(data: Any = None, max_diam: float = 5) -> Problem:
    scene = vg.GravityDarkenedStar(2.8, 0.9, 55, 140, t_pole=8500)
    priors = {
        "diam_eq": Uniform(0.5, max_diam),
        "omega": Uniform(0, 0.99),
        "inc": IsotropicInclination(0, 90),
        "pa": Angle(),
    }
    return scene, priors, vg.simulate(scene, "chara", seed=3) if data is None else data


def make_star(data: Any, max_diam: float) -> Problem:
    priors = {"diam": Uniform(0.1, max_diam), "alpha": Uniform(0, 1)}
    return vg.PowerLawLimbDarkenedDisk(5.0, 0.2), priors, data


def make_spotted_star(data: Any, half_width: float) -> Problem:
    star, priors, data = make_star(data, 10)
    scene = vg.System(star=star, spot=vg.GaussianDisk(0.3, 0.03, 0.5, 0.5))
    priors = {f"star.{name}": prior for name, prior in priors.items()}
    return scene, priors | make_companion_priors("spot", half_width), data


@register_problem
def build_wide_binary() -> Problem:
    return make_binary(
        vg.vlti(wavel=np.linspace(2e-6, 2.4e-6, 30)), 100, flux=0.05, dra=71, ddec=-55
    )


@register_problem
def build_faint_binary() -> Problem:
    return make_binary(vg.vlti(), 40, flux=0.004, dra=-17, ddec=12)


@register_problem
def build_snapshot_binary() -> Problem:
    return make_binary(vg.vlti(hour_angles=[0]), 20, flux=0.02, dra=6, ddec=-4)


@register_problem
def build_equal_binary() -> Problem:
    return make_binary(vg.chara(), 15, True, flux=0.9, dra=-8.2, ddec=5.1)


@register_problem
def build_v2_binary() -> Problem:
    return make_binary(vg.chara("S1-E1-W1", observables=["v2"]), 20, flux=0.08, dra=11, ddec=-14)


@register_problem
def build_triple() -> Problem:
    scene = vg.System(
        star=vg.UniformDisk(0.9), b=vg.PointSource(0.3, 7, -11), c=vg.PointSource(0.05, -18, 4)
    )
    priors = {"star.diam": Uniform(0.05, 3)}
    priors |= make_companion_priors("b", 25) | make_companion_priors("c", 25)
    return scene, priors, vg.simulate(scene, "vlti", seed=4)


@register_problem
def build_giant_star() -> Problem:
    scene, priors, _ = make_star(None, 40)
    scene = scene.set("diam", 9.3)
    return scene, priors, vg.simulate(scene, vg.chara(errors={"v2": 5e-4, "cp": 3.0}), seed=5)


@register_problem
def build_rim() -> Problem:
    return make_rim()


@register_problem
def build_rim_with_companion() -> Problem:
    scene, priors, _ = make_rim()
    scene = vg.System(**scene.components, comp=vg.PointSource(0.06, -12, 9))
    data = vg.simulate(scene, vg.vlti(["small", "large"]), seed=6)
    return scene, priors | make_companion_priors("comp", 20), data


@register_problem
def build_arc() -> Problem:
    scene = vg.System(star=vg.PointSource(), arc=vg.GaussianArc(6, 1.0, 5, pa=230, flux=0.4))
    priors = {
        "arc.radius": Uniform(1, 15),
        "arc.width": LogUniform(0.3, 5),
        "arc.length": LogUniform(1, 20),
        "arc.pa": Angle(),
        "arc.flux": LogUniform(0.01, 5),
    }
    return scene, priors, vg.simulate(scene, vg.vlti("medium"), seed=7)


@register_problem
def build_cone() -> Problem:
    cone = vg.TruncatedCone(1.4, 40, 1.3, 2.6, 0.7, tilt=25, pa=300, flux=0.5)
    scene = vg.System(star=vg.PointSource(), cone=cone)
    priors = {
        "cone.tip": Uniform(0, 5),
        "cone.alpha": Uniform(10, 80),
        "cone.length": LogUniform(0.5, 8),
        "cone.tilt": Uniform(0, 80),
        "cone.pa": Angle(),
        "cone.flux": LogUniform(0.02, 5),
    }
    return scene, priors, vg.simulate(scene, "vlti", seed=8)


@register_problem
def build_rotator() -> Problem:
    return make_rotator()


@register_problem
def build_orbit() -> Problem:
    elements = vg.KeplerOrbit(400, 55, 0.45, 62, 250, 115, 9, t_ref=60000)
    scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.Attached(vg.PointSource(0.1), elements))
    layout = vg.vlti(hour_angles=[-1, 1], dates=60000 + 47 * np.arange(8))
    return scene, make_orbit_priors((200, 800), (2, 30)), vg.simulate(scene, layout, seed=9)


@register_problem
def build_close_orbit() -> Problem:
    elements = vg.KeplerOrbit(23.7, 4, 0.2, 130, 40, 200, 3.5, t_ref=60000)
    scene = vg.System(star=vg.UniformDisk(0.5), comp=vg.Attached(vg.PointSource(0.3), elements))
    layout = vg.vlti(hour_angles=[0], dates=60000 + np.array([0, 2, 7, 15, 19, 33, 41, 58]))
    return scene, make_orbit_priors((10, 60), (1, 10)), vg.simulate(scene, layout, seed=24)


@register_problem
def build_ax_cir() -> Problem:
    return make_binary(vg.OIData(DATA_DIRECTORY / "ax_cir"), 50)


@register_problem
def build_iota_peg() -> Problem:
    return make_binary(vg.OIData(DATA_DIRECTORY / "iota_peg/iota_peg6t.oifits"), 20, True)


@register_problem
def build_contest_2008() -> Problem:
    return make_binary(vg.OIData(DATA_DIRECTORY / "contest_2008_binary"), 20, True)


@register_problem
def build_omi_leo() -> Problem:
    data = vg.OIData(DATA_DIRECTORY / "omi_leo/GRAVI.2022-02-28*").select(wavel=(2.05e-6, 2.4e-6))
    return make_binary(data, 30, True)


@register_problem
def build_aqr_94() -> Problem:
    scene = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.1, 1, 1))
    return scene, make_companion_priors("comp", 200), vg.OIData(DATA_DIRECTORY / "94_aqr")


@register_problem
def build_alpha_cen_a() -> Problem:
    return make_star(vg.OIData(DATA_DIRECTORY / "alpha_cen_a"), 25)


@register_problem
def build_arcturus() -> Problem:
    return make_star(vg.OIData(DATA_DIRECTORY / "arcturus"), 60)


@register_problem
def build_lambda_and() -> Problem:
    return make_star(vg.OIData(DATA_DIRECTORY / "lambda_and/2011Sep02*"), 15)


@register_problem
def build_az_cyg_spot() -> Problem:
    return make_spotted_star(vg.OIData(DATA_DIRECTORY / "zoo/mirc_az_cyg.oifits.gz"), 2.5)


@register_problem
def build_achernar() -> Problem:
    scene, priors, data = make_rotator(vg.OIData(DATA_DIRECTORY / "achernar"), 4)
    return scene.set("t_pole", 17000), priors, data


@register_problem
def build_fs_cma() -> Problem:
    return make_rim(vg.OIData(DATA_DIRECTORY / "fs_cma/PIONI*"), 40)


@register_problem
def build_v1295_aql() -> Problem:
    return make_rim(vg.OIData(DATA_DIRECTORY / "zoo/mircx_pionier_v1295_aql.oifits"), 15)


@register_problem
def build_hd100453() -> Problem:
    return make_rim(vg.OIData(DATA_DIRECTORY / "zoo/gravity_hd100453.fits"), 20)


@register_problem
def build_hd210763() -> Problem:
    files = [fits.open(path) for path in sorted(DATA_DIRECTORY.glob("hd210763/*.fits"))]
    data = vg.OIData(files, target="HD210763").select(wavel=(2.05e-6, 2.4e-6)).bin_channels(50)
    elements = vg.KeplerOrbit(42.38, 0, 0.6, 71, 114, 77, 3.7, t_ref=59785.5)
    scene = vg.System(star=vg.UniformDisk(0.3), comp=vg.Attached(vg.PointSource(0.37), elements))
    return scene, make_orbit_priors((35, 50), (1, 10)), data
