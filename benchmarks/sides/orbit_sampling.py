"""Sample a visual orbit from positions with their quoted errors, with virgil and with orbitize!.

Each side returns its CPU seconds, and the draws (chain, draw) of the elements that do not depend on
the 180° ambiguity of the node.
"""

import time
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

REFERENCE_MJD = 53000.0
PARALLAX = 7.0  # mas; it only converts orbitize!'s semimajor axis and mass
DAYS_PER_YEAR = 365.25


def sample_with_virgil(path: str, engine: str) -> dict[str, Any]:
    """The time includes the global search from an uninformed start, and the tuning."""
    import virgil as vg
    from virgil import dist

    priors = {
        "period": dist.LogUniform(1000, 20000),
        "dt_peri": dist.Uniform(-2000, 2000),
        "ecc": dist.Uniform(0, 0.999),
        "inc": dist.IsotropicInclination(),
        "omega": dist.Angle(),
        "Omega": dist.Angle(),
        "a_mas": dist.LogUniform(10, 1000),
    }
    start = vg.KeplerOrbit(7000, 0, 0.3, 60, 90, 90, 50, REFERENCE_MJD)
    data = vg.Astrometry.from_table(path, jitter=0)
    options: dict[str, Any] = {"engine": engine, "progress": False}
    vg.sample(start, {"ecc": priors["ecc"]}, data, starts=1, draws=20, tune=20, **options)
    start_time = time.process_time()
    posterior = vg.sample(start, priors, data, **options)["posterior"]
    seconds = time.process_time() - start_time
    best = vg.fit(start, priors, data, progress=False)
    draws = {name: posterior[name].values for name in ("period", "ecc", "inc", "a_mas")}
    return {"seconds": seconds, "draws": draws, "best": best.vector, "covariance": best.covariance}


def sample_with_orbitize(
    path: str, best: list[float], covariance: list[list[float]], steps: int, walkers: int
) -> dict[str, Any]:
    """Its fastest case: one temperature, with walkers that start as draws around virgil's fit."""
    from astropy.table import Table
    from orbitize import priors, read_input, sampler, system

    mjd, dra, ddec, dra_error, ddec_error = np.loadtxt(path, skiprows=1, usecols=range(5)).T
    columns = {"epoch": mjd, "object": np.ones(mjd.size, int), "raoff": dra, "decoff": ddec}
    Table(columns | {"raoff_err": dra_error, "decoff_err": ddec_error}).write("positions.csv")
    problem = system.System(
        1, read_input.read_file("positions.csv"), 20.0, PARALLAX, 1.0, tau_ref_epoch=REFERENCE_MJD
    )
    problem.sys_priors[problem.param_idx["mtot"]] = priors.LogUniformPrior(0.1, 1000)
    sampler.mp.Pool = ThreadPool  # keeps its one worker in this process, whose CPU time is measured
    mcmc = sampler.MCMC(problem, num_temps=1, num_walkers=walkers)

    np.random.seed(0)  # noqa: NPY002 (emcee copies this state)
    starts = np.random.default_rng(0).multivariate_normal(best, covariance, walkers)
    period, dt_peri, ecc, inc, omega, node, a_mas = starts.T
    axis, angles = a_mas / PARALLAX, np.radians([inc, omega % 360, node % 360])
    mass = axis**3 / (period / DAYS_PER_YEAR) ** 2
    mcmc.curr_pos = np.column_stack([axis, ecc, *angles, dt_peri / period % 1, mass])
    start_time = time.process_time()
    mcmc.run_sampler(steps * walkers)
    seconds = time.process_time() - start_time
    axis, ecc, inc, *_, mass = np.moveaxis(mcmc.chain, 2, 0)
    draws = {"period": DAYS_PER_YEAR * np.sqrt(axis**3 / mass), "ecc": ecc}
    return {"seconds": seconds, "draws": draws | {"inc": np.degrees(inc), "a_mas": axis * PARALLAX}}
