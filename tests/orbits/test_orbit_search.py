"""`find_orbit` on simulated nights, positions and velocities."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import virgil as vg
from virgil.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

TRUTH = vg.KeplerOrbit(23.7, 4, 0.85, 55, 200, 70, 5, 60000, k_primary=30, k_secondary=40, gamma=5)
DATES = 60000 + np.array([0, 3, 11, 19, 30, 38, 52])


def simulate_positions(mjd, error=0.02):
    offsets = np.random.default_rng(0).normal(TRUTH.relative(mjd)[:2], error)
    return vg.Astrometry(mjd, *offsets, error**2 * np.eye(2))


def test_equal_resolved_stars_with_a_bad_night():
    def simulate_nights(orbit, dates):
        comp = vg.Attached(vg.UniformDisk(1.2), orbit)
        layout = vg.vlti(hour_angles=[-1, 1], dates=dates)
        return vg.simulate(vg.System(star=vg.UniformDisk(1.2), comp=comp), layout)

    bad_night = simulate_nights(dataclasses.replace(TRUTH, Omega=150), [60025])
    with pytest.warns(vg.VirgilWarning, match="1 of 8 epochs contradict the orbit"):
        search = vg.find_orbit([simulate_nights(TRUTH, DATES), bad_night], (5, 500), max_sep=12)
    # Smearing dims only the star that is off the phase centre, which excludes the mirror image.
    assert search.is_determined and search.aliases[0].mirror_weight < 0.01
    for name in ("period", "ecc", "a_mas", "inc", "omega", "Omega"):
        error = search.fit.errors[f"comp.orbit.{name}"]
        assert search.orbit.get(name) == pytest.approx(TRUTH.get(name), abs=4 * error)
    table = search.positions
    assert table["mjd"][~table["used"]].tolist() == [pytest.approx(60025, abs=0.1)]
    separations = TRUTH.separation_pa(DATES)[0]
    np.testing.assert_allclose(table["separation"][table["used"]], separations, atol=0.03)


def test_regular_sampling_gives_aliases_with_their_prior_weights(tmp_path):
    positions = simulate_positions(60000 + 10.0 * np.array([0, 1, 2, 4, 5, 7, 8]))
    with ThreadPoolExecutor(2) as executor:
        search = vg.find_orbit(positions, [6, 100] * u.day, executor=executor)
    # The three frequencies give the same positions, so only the log-uniform prior separates them.
    periods = 1 / abs(1 / TRUTH.period + np.array([0, -0.1, 0.1, -0.2]))
    assert [x.period for x in search.aliases] == pytest.approx(periods, rel=0.01)
    assert [x.weight for x in search.aliases] == pytest.approx(periods / periods.sum(), abs=0.06)
    assert not search.is_determined and "not determined" in repr(search)
    draws = search.sample().posterior["comp.orbit.period"]
    assert float((draws > 20).mean()) == pytest.approx(search.aliases[0].weight, abs=0.01)
    assert repr(vg.load(search.save(tmp_path / "search.nc"))) == repr(search)


def test_single_lined_velocities_from_two_instruments():
    mjd = 60000 + np.random.default_rng(1).uniform(0, 70, 30)
    mjd[:8] = 60004 + np.linspace(-0.8, 0.8, 8)  # Without periastron, the posterior is skewed.
    is_second = np.arange(30) % 2
    values = np.random.default_rng(2).normal(TRUTH.radial_velocities(mjd)[0] + 8 * is_second, 0.1)
    velocities = vg.RadialVelocities(mjd, values, 0.1, instrument=np.where(is_second, "B", "A"))
    search = vg.find_orbit(velocities, (10, 100))
    assert search.is_determined and search.twin is None
    for name in ("period", "ecc", "omega", "k_primary", "gamma"):
        index = search.fit.labels.index(path := f"comp.orbit.{name}")
        error, draws = search.fit.errors[path], search.vectors[:, index]
        assert search.orbit.get(name) == pytest.approx(TRUTH.get(name), abs=4 * error)
        assert np.median(draws) == pytest.approx(search.orbit.get(name), abs=0.5 * error)
        assert 0.6 < np.ptp(np.quantile(draws, [0.16, 0.84])) / 2 / error < 1.6


def test_orbit_command_writes_output_directory(tmp_path):
    positions = simulate_positions(DATES)
    columns = {"mjd": DATES, "dra": positions.dra, "ddec": positions.ddec}
    table = pd.DataFrame(columns | {"dra_error": 0.02, "ddec_error": 0.02})
    table.to_csv(path := tmp_path / "positions.csv", index=False)
    arguments = ["--period", "10", "100", "--positions", str(path), "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(app, ["orbit", *arguments])
    assert result.exit_code == 0 and "The twin with" in result.output
    names = {file.name for file in (tmp_path / "out").iterdir()}
    assert {"run.nc", "search.nc", "search.png", "table.tex"} <= names
    assert pd.read_csv(tmp_path / "out/aliases.csv").period[0] == pytest.approx(23.7, abs=0.1)


@pytest.mark.parametrize(
    ("get_data", "period", "message"),
    [
        (lambda: simulate_positions(DATES), 20, "must be .shortest, longest."),
        (lambda: simulate_positions(DATES), (100, 2), "shortest < longest"),
        (lambda: simulate_positions(DATES), (1e-5, 2), "period must start at"),
        (lambda: simulate_positions(DATES[:1]), (2, 100), "two or more epochs"),
        (lambda: vg.vlti(dates=0, hour_angles=0), (2, 100), "has mjd=0"),
        (lambda: "night.fits", (2, 100), "data must be an OIData"),
    ],
)
def test_find_orbit_raises_on_invalid_input(get_data, period, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.find_orbit(get_data(), period)
