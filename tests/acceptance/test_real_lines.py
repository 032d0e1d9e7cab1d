"""The Brγ disc of α Col, from AMBER's V² and differential phases."""

import numpy as np
import pytest

import virgil as vg
from tests.support.alpha_col import build_problem, compute_pmoired_width

CONSTANT_WIDTH_VALUES = {
    "gas.v_sys": (-72.97, 0.32),
    "continuum_size": (1.925, 0.061),
    "line_size": (5.573, 0.061),
    "gas.v_in": (384.5, 9.4),
    "gas.inc": (41.0, 1.4),
    "gas.strength": (0.959e-9, 0.011e-9),
    "gas.pa": (9.26, 0.68),
    "gas.width": (30.7, 1.5),
}
"""The values and errors of an independent implementation."""
PMOIRED_VALUES = {
    "gas.v_sys": (-72.88, 0.33),
    "continuum_size": (1.936, 0.063),
    "line_size": (5.693, 0.052),
    "gas.v_in": (356.0, 4.0),
    "gas.inc": (46.13, 0.86),
    "gas.strength": (1.037e-9, 0.011e-9),
    "gas.pa": (6.80, 0.54),
}
"""Those of the fourth notebook of PMOIRED_examples."""


def check_values(best, expected_values):
    deviations = {
        name: (best.values[name] - value) / error
        for name, (value, error) in expected_values.items()
    }
    assert np.abs(list(deviations.values())).max() < 2, deviations


def test_default_fit_of_alpha_col_matches_independent_values(shared_data):
    best = vg.fit(*build_problem(shared_data))
    check_values(best, CONSTANT_WIDTH_VALUES)
    assert best.modes[0].weight == pytest.approx(1)


def test_fit_of_alpha_col_with_pmoired_width_matches_pmoired(shared_data):
    scene, priors, data = build_problem(shared_data)
    del priors["gas.width"]
    # PMOIRED applies no line spread.
    scene, data = scene.set("gas.width", compute_pmoired_width()), data.with_bandwidth(False)
    start = {"gas.pa": 10.0, "gas.inc": 35.0, "gas.v_in": 350.0, "gas.v_sys": -70.0}
    best = vg.fit(scene.set(list(start), start.values()), priors, data, starts=1)
    check_values(best, PMOIRED_VALUES)
