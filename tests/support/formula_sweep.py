"""Random formula and tabulated profiles, and their errors against dense quadrature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

import virgil as vg

from .methods import force_method
from .reference_rings import MAS, build_dense_rule
from .ring_sweep import METHODS, draw_log_uniform

GRADED_OFFSETS = np.r_[0, np.outer([-1, 1], 0.5 ** np.arange(40)).ravel()]


class Formula(NamedTuple):
    """`function` takes an array or `RADIUS`. The reference rule is graded towards `features`."""

    function: Callable
    r_in: float
    r_out: float
    features: tuple = ()


def draw_formulas(rng, size):
    """Return one formula of each kind, by name."""
    center, width = size * rng.uniform(0.1, 0.9), size * draw_log_uniform(rng, 1e-5, 0.3)
    r_in, index = size * draw_log_uniform(rng, 1e-4, 0.09), rng.uniform(-1.5, 2)
    scale, power = size * draw_log_uniform(rng, 0.003, 1), rng.uniform(0.5, 4)
    nodes, values = np.sort(rng.uniform(0, size, 9)), rng.uniform(size=9)
    amplitude, cycles = size / width * rng.uniform(), draw_log_uniform(rng, 1, 100)

    def evaluate_ring(r):
        return np.exp(-(((r - center) / width) ** 2) / 2)

    centered_functions = {
        "gaussian ring": evaluate_ring,
        "ring on a power law": lambda r: (r / size) ** index + amplitude * evaluate_ring(r),
        "log-normal ring": lambda r: np.exp(-((np.log(r / center) * size / width) ** 2)),
        "lorentzian ring": lambda r: 1 / (1 + ((r - center) / width) ** 2),
        "triangular ring": lambda r: np.maximum(1 - abs(r - center) / width, 0),
        "cusped ring": lambda r: np.exp(-(abs((r - center) / width) ** power)),
        "soft edge": lambda r: (1 + np.tanh((r - center) / width)) * r**index,
        "broken power law": lambda r: np.minimum((r / center) ** power, (r / center) ** -3),
        "dome": lambda r: np.sqrt(np.maximum(1 - (r / center) ** 2, 0)),
    }
    features = (center, center - width, center + width)
    formulas = {name: Formula(f, r_in, size, features) for name, f in centered_functions.items()}
    return formulas | {
        "tapered power law": Formula(lambda r: r**index * np.exp(-((r / scale) ** power)), 0, size),
        "steep power law": Formula(lambda r: r ** (-2 * power), r_in, size),
        "narrow core": Formula(lambda r: 1 + amplitude**2 * np.exp(-((r / width) ** 2)), 0, size),
        "ripples": Formula(lambda r: 1 + np.sin(cycles * r / size), 0, size, np.r_[0:size:20j]),
        "interpolant": Formula(lambda r: np.interp(r, nodes, values), 0, size, tuple(nodes)),
    }


def build_formula_rings(formula, step):
    """Return the radii and the fluxes of dense rings."""
    function, r_in, r_out, features = formula
    edges = np.add.outer(features, r_out * GRADED_OFFSETS).ravel()
    r, areas = build_dense_rule(r_in, r_out, step, edges)
    return r, areas * function(r)


def compute_profile_error(profile, formula, rng):
    """Return the maximum error in V of any method, for a face-on disc."""
    baselines, wavel = np.r_[0, 150, 150 * rng.uniform(size=10) ** 2], 1.5e-6
    r, fluxes = build_formula_rings(formula, 2.0)
    expected = special.j0(2 * np.pi * MAS / wavel * np.outer(baselines, r)) @ fluxes / fluxes.sum()
    errors = []
    for method in METHODS:
        with force_method(method):
            # The short baselines alone get a rule that the fringes do not refine.
            for rows in (baselines >= 0, baselines < 15):
                actual = vg.MultipoleDisk(profile).model(baselines[rows], 0, wavel)
                errors.append(np.abs(actual - expected[rows]).max())
    return np.max(errors)


def compute_profile_errors(rng, max_size=60):
    """Return the error of a random profile of each kind, by name."""
    size, errors = draw_log_uniform(rng, 0.3, max_size), {}
    for name, formula in draw_formulas(rng, size).items():
        profile = vg.RadialExpression(formula.function(vg.RADIUS), formula.r_in, formula.r_out)
        errors[name] = compute_profile_error(profile, formula, rng)
    count = round(draw_log_uniform(rng, 2, 60))
    radii, intensities = np.sort(rng.uniform(0, size, count)), rng.uniform(size=count) ** 4
    formula = Formula(lambda r: np.interp(r, radii, intensities), radii[0], radii[-1], tuple(radii))
    errors["table"] = compute_profile_error(vg.TabulatedProfile(radii, intensities), formula, rng)
    return errors
