"""Write the current format's examples, from simulated data, with their expected values.

    python tests/storage/examples/generate.py

Never regenerate the examples of a released format: they represent users' existing files.
"""

import contextlib
import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np

import virgil as vg
from virgil import dist
from virgil.storage.record import FORMAT_VERSION

SAMPLER_OPTIONS = {"draws": 6, "tune": 100, "chains": 2, "checkpoint_every": 3, "engine": "nutpie"}


def summarize_fit(result):
    """The stored values of a fit, as JSON types."""
    data_sets = result.posterior.data_sets
    return {
        "values": dict(zip(result.labels, result.vector.tolist(), strict=True)),
        "errors": np.sqrt(result.covariance.diagonal()).tolist(),
        "chi2": result.chi2,
        "dof": result.dof,
        "log_posterior": result.log_posterior,
        "error_scales": result.error_scales,
        "derived": result.derived,
        "warnings": result.warnings(),
        "modes": [[mode.vector.tolist(), mode.chi2, mode.hits] for mode in result.modes],
        "counts": [data.counts for data in data_sets],
        "first_values": [{name: data[name].value[0] for name in data} for data in data_sets],
    }


def summarize_draws(result):
    """The draws of a posterior and their log densities, as JSON types."""
    draws = {name: x.values.tolist() for name, x in result["posterior"].data_vars.items()}
    return draws | {"lp": result["sample_stats"]["lp"].values.tolist()}


def make_binary_problem():
    scene = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.1, 4.0, -3.0))
    priors = {
        "star.diam": dist.Uniform(0.1, 3),
        "comp.flux": dist.LogUniform(1e-3, 1),
        "comp.dra": dist.Uniform(-10, 10),
    }
    return scene, priors, vg.simulate(scene, vg.vlti(hour_angles=[-1, 1]), seed=1)


def make_rotator_problem():
    """Every kind of prior, and derived quantities."""
    star = vg.GravityDarkenedStar(3.0, 0.7, 60, 2, u=[0.3])
    scene = vg.System(star=star, comp=vg.PointSource(0.1, 4.0, -3.0), halo=vg.Resolved(0.05))
    priors = {
        "star.pa": dist.Angle(low=-180),
        "star.diam_eq": dist.LogNormal(1, 0.3),
        "star.omega": dist.Beta(5, 3),
        "star.inc": dist.IsotropicInclination(0, 90),
        "star.u": dist.TruncatedNormal(0.3, 0.1, 0, 1),
        "comp.flux": dist.LogUniform(1e-3, 1),
        "comp.dra": dist.Normal(4, 1),
        "comp.ddec": dist.TruncatedNormal(-3, 1, high=0),
        "halo.flux": dist.HalfNormal(0.1),
    }
    return scene, priors, vg.simulate(scene, vg.vlti(hour_angles=[-1, 1]), seed=2)


def make_gp_problem():
    """Two radial Gaussian processes with free scales, after an angle."""
    profile = vg.RadialGP(1, 5, sigma=0.8, ell=2, z=np.cos(np.arange(8)))
    modulation = vg.RadialGPFunction(sigma=0.2, ell=2, n=4, nu=2.5)
    disc = vg.MultipoleDisk(profile, vg.Harmonics(c=[modulation]), inc=40, pa=60)
    priors = {"pa": dist.Angle(period=180), "harmonics.c.0.sigma": dist.Uniform(0.05, 0.3)}
    priors |= {f"profile.{name}": dist.LogUniform(0.3, 4) for name in ("sigma", "ell")}
    data = vg.simulate(disc, vg.vlti("small", hour_angles=[-1, 1]), seed=3)
    return disc, priors | vg.gp_priors(disc), data


def write_examples():
    """Write the examples into the working directory, and return their expected values."""
    scene, priors, data = make_binary_problem()
    data = vg.OIData(data.write("night.fits"))
    noise = vg.Noise(v2_scale=vg.PerSet(dist.LogUniform(0.3, 3)), cp_floor=0.1)
    per_set_priors = priors | {"comp.flux": vg.PerSet(priors["comp.flux"])}
    data_sets = [data, vg.simulate(scene, vg.vlti("large", hour_angles=[0]), seed=4)]
    fits = {
        "fit.nc": vg.fit(scene, priors, data.with_errors(scale=0.5), starts=6),
        "fit_data_sets.nc": vg.fit(scene, per_set_priors, data_sets, noise=noise),
    }
    expected = {result.save(name).name: summarize_fit(result) for name, result in fits.items()}
    problems = {"checkpoint.nc": make_rotator_problem(), "checkpoint_gp.nc": make_gp_problem()}
    for name, problem in problems.items():
        expected[name] = summarize_draws(vg.sample(*problem, checkpoint=name, **SAMPLER_OPTIONS))
    result = vg.sample(scene, priors, data, **SAMPLER_OPTIONS | {"checkpoint_every": None})
    return expected | {vg.save(result, "posterior.nc").name: summarize_draws(result)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", vg.VirgilWarning)
    output_directory = Path(__file__).resolve().with_name(f"format_{FORMAT_VERSION}")
    output_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        expected = write_examples()
        for name in expected:
            shutil.copyfile(name, output_directory / name)
    (output_directory / "expected.json").write_text(json.dumps(expected) + "\n")
