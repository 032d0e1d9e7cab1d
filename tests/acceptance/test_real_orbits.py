"""Orbits from archival positions and velocities."""

import pytest

import virgil as vg
from virgil import dist

DELTA_SCO = {
    "period": (3944.6, 2.9),
    "ecc": (0.9400, 0.0019),
    "inc": (29, 2),
    "omega": (2.1, 1.2),
    "Omega": (172.8, 1.1),
    "a_mas": (98.86, 0.17),
    "k_primary": (23.8, 0.5),
}
"""An independent fit to the same files, with one scale on all the errors."""


def test_delta_sco_from_an_uninformed_start(shared_data):
    directory = shared_data / "delta_sco"
    data = [
        vg.Astrometry.from_table(directory / "delsco_position.dat"),
        vg.RadialVelocities.from_table(directory / "delsco_rv.dat", time_format="byear"),
    ]
    priors = {
        "period": dist.LogUniform(1000, 20000),
        "dt_peri": dist.Uniform(-5000, 5000),
        "ecc": dist.Uniform(0, 0.99),
        "inc": dist.IsotropicInclination(),
        "omega": dist.Angle(),
        "Omega": dist.Angle(),
        "a_mas": dist.LogUniform(10, 1000),
        "k_primary": dist.Uniform(0, 100),
        "gamma": dist.Uniform(-50, 50),
    }
    start = vg.KeplerOrbit(7000, 0, 0.3, 60, 90, 90, 50, t_ref=53000, k_primary=10)
    with pytest.warns(vg.VirgilWarning, match="jitters were added"):
        best = vg.fit(start, priors, data, progress=False)
    assert len(best.modes) == 1
    for name, (value, error) in DELTA_SCO.items():
        assert best.values[name] == pytest.approx(value, abs=1.5 * error)
        assert best.errors[name] == pytest.approx(error, rel=0.5)


def test_hd210763_velocities_give_its_spectroscopic_orbit(shared_data):
    data = vg.RadialVelocities.from_table(shared_data / "hd210763" / "rv_gallenne2023.csv")
    expected = {"period": 42.3825, "ecc": 0.623, "omega": 114.15, "gamma": 14.93}
    expected |= {"dt_peri": 0.48, "k_primary": 50.31, "k_secondary": 58.76}
    priors = {name: dist.Uniform(0, 1.5 * value + 0.05) for name, value in expected.items()}
    start = vg.KeplerOrbit(42.3, 0.5, 0.5, 71, 100, 77, 3.7, 59785, k_primary=40, k_secondary=40)
    best = vg.fit(start, priors, data, starts=1)
    for name, value in expected.items():
        assert best.values[name] == pytest.approx(value, abs=3 * best.errors[name])
