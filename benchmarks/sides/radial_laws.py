"""A fit with a formula profile and a likelihood with a temperature law, in virgil and its peers.

A peer's function also returns its |V|, so that virgil's side can measure its quadrature error.
"""

import time
import warnings
from typing import Any

import numpy as np
from timing import time_call

OUTER_RADIUS = 40.0  # mas
MINOR_AXIS_MODULATION = -0.95
STAR_INDEX = -3.8
TEMPERATURE_LAW = {"r_in": 6.0, "t_in": 1300.0, "t_index": -0.5, "tau_in": 0.2, "tau_index": -1.0}
INCLINATION, POSITION_ANGLE = 55.0, 65.0
STAR_JANSKYS = 2.5
TEMPERATURES = np.linspace(1290, 1310, 5)


def _build_formula_scene(values: dict[str, float]) -> tuple[Any, dict[str, tuple[str, Any]]]:
    import virgil as vg
    from virgil import RADIUS, Parameter, dist

    index, scale = (Parameter(name, values[name]) for name in ("power", "scale"))
    ring = vg.MultipoleDisk(
        vg.RadialExpression(RADIUS**index * np.exp(-RADIUS / scale), 1.0, OUTER_RADIUS),
        vg.Harmonics(c=[values["cos"]], s=[MINOR_AXIS_MODULATION]),
        inc=values["inc"],
        pa=values["pa"],
        flux=vg.PowerLaw(values["flux"], values["index"]),
    )
    star, halo = vg.PointSource(vg.PowerLaw(1.0, STAR_INDEX)), vg.Resolved(values["halo"])
    return vg.System(star=star, ring=ring, halo=halo), {
        "power": ("power", dist.Uniform(-2, 10)),
        "scale": ("scale", dist.Uniform(0.3, 20)),
        "inc": ("ring.inc", dist.Uniform(0, 85)),
        "pa": ("ring.pa", dist.Uniform(0, 180)),
        "cos": ("ring.harmonics.c", dist.Uniform(-1, 1)),
        "flux": ("ring.flux.ratio", dist.Uniform(0, 10)),
        "index": ("ring.flux.index", dist.Uniform(-10, 10)),
        "halo": ("halo.flux", dist.Uniform(0, 10)),
    }


def _compute_peer_error(scene: Any, peer_result: dict[str, Any]) -> float:
    u, v, wavel, amplitudes = peer_result["samples"]
    return np.abs(np.abs(scene.model(u, v, wavel)) - amplitudes).max()


def _read_data(paths: list[str]) -> Any:
    import virgil as vg

    warnings.simplefilter("ignore", vg.VirgilWarning)
    return vg.OIData(paths, closure="independent", bandwidth=False)


def fit_formula_with_virgil(
    paths: list[str], start: dict[str, float], peer_results: list[dict], budget_seconds: float
) -> dict[str, Any]:
    import virgil as vg

    data, (scene, free_parameters) = _read_data(paths), _build_formula_scene(start)
    priors = dict(free_parameters.values())

    def run_fit(_: object = None) -> Any:
        return vg.fit(scene, priors, data, noise="quoted", starts=1, progress=False)

    result = run_fit()
    values, errors = (
        {name: np.ravel(column[path])[0] for name, (path, _) in free_parameters.items()}
        for column in (result.values, result.errors)
    )
    return {
        "seconds": time_call(run_fit, [None], budget_seconds),
        "values": values,
        "errors": errors,
        "chi2": result.chi2,
        "points": sum(data.counts.values()),
        "peer_errors": [
            _compute_peer_error(_build_formula_scene(x["values"])[0], x) for x in peer_results
        ],
    }


def fit_formula_with_pmoired(
    paths: list[str], start: dict[str, float], ring_count: int
) -> dict[str, Any]:
    import pmoired

    model = {
        "star,ud": 0.0,
        "star,spectrum": f"($WL/1.65)**{STAR_INDEX}",
        "ring,diamin": 2.0,
        "ring,diamout": 2 * OUTER_RADIUS,
        "ring,profile": "$R**$power*np.exp(-$R/$scale)",
        "ring,incl": "$inc",
        "ring,projang": "$pa",
        "ring,az amp1": f"np.hypot($cos, {MINOR_AXIS_MODULATION})",
        "ring,az projang1": f"np.degrees(np.arctan2({MINOR_AXIS_MODULATION}, $cos))",
        "ring,spectrum": "$flux*($WL/1.65)**$index",
        "halo,f": "$halo",
    }
    data = pmoired.OI(paths, verbose=False)
    data.setupFit({"obs": ["V2", "T3PHI"], "Nr": ring_count}, auto=False)
    start_time = time.perf_counter()
    data.doFit(model | start, fitOnly=list(start), verbose=0)
    seconds, best_fit = time.perf_counter() - start_time, data.bestfit
    samples = [
        np.broadcast_arrays(
            x["u/wl"] * file["WL"], x["v/wl"] * file["WL"], 1e-6 * file["WL"], np.sqrt(x["V2"])
        )
        for file in pmoired.oimodels.VmodelOI(data.data, best_fit["best"])
        for x in file["OI_VIS2"].values()
    ]
    return {
        "seconds": seconds,
        "values": {name: best_fit["best"][name] for name in start},
        "chi2": best_fit["chi2"] * best_fit["ndof"],
        "samples": np.hstack([np.reshape(x, (4, -1)) for x in samples]),
    }


def time_temperature_law_with_virgil(
    paths: list[str], peer_results: list[dict], budget_seconds: float
) -> dict[str, Any]:
    import virgil as vg

    star_flux = STAR_JANSKYS * 1e-26 * 299792458e6  # W m⁻² µm⁻¹ at 1 µm
    scene = vg.System(
        star=vg.PointSource(vg.PowerLaw(star_flux, -2, 1e-6)),
        dust=vg.TemperatureDisk(
            r_out=OUTER_RADIUS, inc=INCLINATION, pa=POSITION_ANGLE, **TEMPERATURE_LAW
        ),
    )
    priors = {"dust.t_in": vg.dist.Normal(TEMPERATURE_LAW["t_in"], 1)}
    posterior = vg.Posterior(scene, priors, _read_data(paths))
    points = (TEMPERATURES - TEMPERATURE_LAW["t_in"])[:, None]
    return {
        "seconds": time_call(posterior, points, budget_seconds),
        "peer_errors": [_compute_peer_error(scene, x) for x in peer_results],
    }


def time_temperature_law_with_oimodeler(
    paths: list[str], ring_counts: list[int], budget_seconds: float
) -> list[dict[str, Any]]:
    import oimodeler as oim

    law, results = TEMPERATURE_LAW, []
    oim.oimOptions.model.grid.type = "logarithmic"
    data = oim.oimData(paths)
    data.setFilter(oim.oimDataFilter([oim.oimKeepDataTypeFilter(dataType=["VIS2DATA", "T3PHI"])]))
    for ring_count in ring_counts:
        # At 1,000 pc, a radius in au is the angle in mas.
        disk = oim.oimTempGrad(
            dim=ring_count,
            dist=1000,
            rin=law["r_in"],
            rout=OUTER_RADIUS,
            r0=law["r_in"],
            T0=law["t_in"],
            q=law["t_index"],
            p=law["tau_index"],
            log_sigma0=0.0,
            kappa_abs=law["tau_in"],
            elong=1 / np.cos(np.radians(INCLINATION)),
            pa=POSITION_ANGLE,
        )
        model = oim.oimModel(oim.oimPt(f=STAR_JANSKYS), disk)
        simulator = oim.oimSimulator(data, model)
        u, v, wavel = data.vect_u, data.vect_v, data.vect_wl
        coherent_flux = model.getComplexCoherentFlux(u, v, wavel)
        amplitudes = np.abs(coherent_flux / model.getComplexCoherentFlux(0 * u, 0 * v, wavel))

        def compute_chi2(temperature: float, disk: Any = disk, simulator: Any = simulator) -> None:
            disk.params["T0"].value = temperature
            simulator.compute(computeChi2=True, dataTypes=["VIS2DATA", "T3PHI"])

        seconds = time_call(compute_chi2, TEMPERATURES, budget_seconds)
        results.append({"seconds": seconds, "samples": [u * wavel, v * wavel, wavel, amplitudes]})
    return results
