"""A blind search for the orbit of HD 210763, against PMOIRED's example 6."""

import pytest

import virgil as vg

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

VISUAL_ELEMENTS = {
    "period": (42.38252, 0.0013),
    "ecc": (0.62295, 0.0009),
    "inc": (71.00, 0.07),
    "omega": (114.15, 0.07),
    "Omega": (77.41, 0.13),
    "a_mas": (3.746, 0.009),
}
SPECTROSCOPIC_ELEMENTS = {
    "k_primary": (50.31, 0.07),
    "k_secondary": (58.76, 0.08),
    "gamma": (14.93, 0.03),
}


@pytest.fixture(scope="module")
def nights(shared_data):
    return vg.OIData(shared_data / "hd210763" / "*.fits")


def test_hd210763_with_velocities(nights, shared_data):
    velocities = vg.RadialVelocities.from_table(shared_data / "hd210763" / "rv_gallenne2023.csv")
    search = vg.find_orbit([nights, velocities], period=(2, 1000))
    assert search.is_determined and search.twin is None and search.positions["used"].all()
    orbit, derived = search.orbit, search.fit.derived
    for name, (expected, error) in (VISUAL_ELEMENTS | SPECTROSCOPIC_ELEMENTS).items():
        assert orbit.get(name) == pytest.approx(expected, abs=3 * error), name
    cycles = (59785.480 - derived["comp.orbit.t_peri"]) / orbit.period
    assert abs(cycles - round(cycles)) * orbit.period < 3 * 0.010
    assert search.fit.values["comp.component.flux"] == pytest.approx(0.3737, abs=3 * 0.0012)
    assert derived["comp.orbit.mass_primary"] == pytest.approx(1.738, abs=0.01)
    assert derived["comp.orbit.mass_secondary"] == pytest.approx(1.488, abs=0.01)
    assert derived["comp.orbit.parallax"] == pytest.approx(10.66, abs=0.05)


def test_hd210763_without_velocities_has_a_twin(nights):
    search = vg.find_orbit(nights, period=(2, 1000))
    assert search.is_determined
    for name, (expected, error) in VISUAL_ELEMENTS.items():
        tolerance = 3 * max(error, search.fit.errors[f"comp.orbit.{name}"])
        assert search.orbit.get(name) == pytest.approx(expected, abs=tolerance), name
    assert search.twin.omega - search.orbit.omega == pytest.approx(180)
    assert search.twin.Omega - search.orbit.Omega == pytest.approx(180)
