"""Helpers that compare posterior gradients with finite differences."""

import numpy as np
import pytest

import virgil as vg
from virgil import dist

MAX_DIRECTION_COUNT = 24


def build_normal_priors(case):
    """Return a normal prior per parameter, whose width sets the finite-difference scale."""
    priors = {}
    for path, value in case.scene.parameters().items():
        if path not in case.fixed_paths and not path.endswith("t_ref"):
            magnitude = np.abs(value).max()
            priors[path] = dist.Normal(
                value,
                0.02 * magnitude if 0 < magnitude < 1e-3 else min(0.05 * magnitude, 1) or 0.05,
            )
    return priors


def simulate_case(case):
    """Simulate VLTI observations of `case.scene` at `case.mjd`."""
    layout = vg.vlti(
        hour_angles=[-2, 0.5, 2], dates=[case.mjd or 60000.0], wavel=[1.55e-6, 1.75e-6, 2.2e-6]
    )
    return vg.simulate(case.scene, layout.with_errors(v2=0.02, cp=5.0), seed=1)


def compute_gradient_error(posterior, x, step=1e-3):
    """Return the maximum difference from fourth-order differences, over the gradient norm."""
    value, gradient = posterior.value_and_grad(x)
    assert value == pytest.approx(posterior(x), rel=1e-10)
    directions = np.eye(x.size)
    if x.size > MAX_DIRECTION_COUNT:
        directions = (
            np.random.default_rng(0).normal(size=(MAX_DIRECTION_COUNT, x.size)) / x.size**0.5
        )
    weights = {-2: 1, -1: -8, 1: 8, 2: -1}
    finite_differences = [
        sum(w * posterior(x + k * step * d) for k, w in weights.items()) / (12 * step)
        for d in directions
    ]
    return np.abs(directions @ gradient - finite_differences).max() / max(
        np.linalg.norm(gradient), 1
    )
