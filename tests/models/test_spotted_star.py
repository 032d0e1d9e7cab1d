"""Properties of `SpottedStar` that the shared contract tests do not cover."""

import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pytest

import virgil as vg
from tests.support.gradients import build_normal_priors, compute_gradient_error
from tests.support.scenes import Case, compute_fourier_sum
from tests.support.scenes.spotted import STAR, build_spotted_points, draw_spotted_star
from virgil import dist

U, V = np.random.default_rng(2).uniform(-100, 100, (2, 6))
WAVEL = np.full(6, 1.6e-6)
NIGHT = 60000 + np.linspace(0, 0.1, 12)[:, None]


def simulate_nights(scene, observables=("v2", "cp")):
    layout = vg.vlti(
        hour_angles=np.linspace(-1, 1, 6),
        dates=[60000, 60003],
        wavel=[1.6e-6, 1.7e-6, 2e-6],
        observables=observables,
    )
    return vg.simulate(scene, layout.with_errors(v2=0.02), seed=1)


@pytest.mark.parametrize(
    ("edge_sigma", "min_radius", "grid_size"), [(0.7, 4, 640), (3, 9, 240), (12, 0, 400)]
)
@pytest.mark.parametrize("seed", range(3))
def test_model_matches_surface_integral(edge_sigma, min_radius, grid_size, seed):
    star = draw_spotted_star(np.random.default_rng([seed, grid_size]), edge_sigma, min_radius)
    points = build_spotted_points(star, NIGHT[0, 0], grid_size)
    expected = compute_fourier_sum(lambda _: points, U, V, WAVEL)
    for tolerance in (1e-6, 3e-4):
        actual = dataclasses.replace(star, tolerance=tolerance).model(U, V, WAVEL, mjd=NIGHT)[0]
        assert np.abs(actual - expected).max() < tolerance


def test_model_at_many_times_and_channels_matches_snapshots():
    mjd = np.append(NIGHT, [60004, 59990])[:, None, None]
    wavel = np.linspace(1.5e-6, 2.4e-6, 40)
    actual = STAR.model(U[:, None], V[:, None], wavel, mjd=mjd)
    for time, values in zip(mjd.ravel(), actual, strict=True):
        assert np.abs(STAR.at(time).model(U, V, wavel[:, None]).T - values).max() < 1e-6


def test_unspotted_star_equals_power_law_disk():
    expected = vg.PowerLawLimbDarkenedDisk(4, 0.3, 1, 0.4, -0.3).model(U, V, WAVEL)
    for star in (
        vg.SpottedStar(4, 20, 30, 5, 0, 0.3, dra=0.4, ddec=-0.3),
        STAR.set("contrasts", [1] * 3),
    ):
        assert np.abs(star.model(U, V, WAVEL, mjd=NIGHT) - expected).max() < 1e-6


def test_visible_flux_weights_star_in_system():
    scene = vg.System(star=STAR, halo=vg.Resolved(0.5))
    mjd = np.array([[60000.0], [60005.0]])
    flux = np.array([[STAR.flux * build_spotted_points(STAR, time)[2].sum()] for time in mjd[:, 0]])
    expected = STAR.model(U, V, WAVEL, mjd=mjd) * flux / (flux + 0.5)
    assert np.ptp(flux) > 0.03
    assert np.abs(scene.model(U, V, WAVEL, mjd=mjd) - expected).max() < 1e-6
    assert np.abs(scene.at(60005).model(U, V, WAVEL) - expected[1]).max() < 1e-6


@pytest.mark.parametrize("observables", [("v2", "cp"), ("v2", "flux")])
def test_likelihood_of_star_alone_equals_that_in_system(observables):
    data = simulate_nights(STAR, observables)
    alone = vg.Posterior(STAR, {"diam": dist.Normal(4, 1)}, data)
    in_system = vg.Posterior(vg.System(a=STAR), {"a.diam": dist.Normal(4, 1)}, data)
    assert alone(alone.start) == pytest.approx(in_system(in_system.start), abs=1e-3)


def test_gradient_matches_finite_differences_at_many_times():
    priors = build_normal_priors(Case(STAR)) | {"t_ref": dist.Normal(STAR.t_ref, 0.1)}
    posterior = vg.Posterior(STAR, priors, simulate_nights(STAR))
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_gradient_is_finite_at_degenerate_parameters():
    star = vg.SpottedStar(0, 0, 0, 9, 60000, 0, [90, -90], [0, 0], [0, 90], [1, 0])
    paths = ("diam", "inc", "alpha", "latitudes", "radii", "contrasts")
    for scene in (star, star.set("diam", 3)):
        priors = {path: dist.Normal(scene.get(path), 1) for path in paths}
        posterior = vg.Posterior(scene, priors, simulate_nights(STAR))
        value, gradient = posterior.value_and_grad(posterior.start)
        assert np.isfinite([value, *gradient]).all()


def test_fit_reports_exchanged_spots_as_copies():
    truth = vg.SpottedStar(4, 90, 0, 20, 60000, 0.2, [20, -25], [-50, 10], [18, 18], [0.3, 0.3])
    data = vg.simulate(truth, vg.vlti(dates=[60000], wavel=[1.6e-6, 2.2e-6]), seed=1)
    priors = {"latitudes": dist.Uniform(-60, 60), "longitudes": dist.Uniform(-70, 70)}
    best = vg.fit(truth.set(["latitudes", "longitudes"], [[0, 0], [0, 0]]), priors, data)
    assert sorted(best.values["latitudes"]) == pytest.approx([-25, 20], abs=3)
    assert best.weight > 0.99 and len(best.copies) == 1


def test_render_and_plot_surface_follow_rotation():
    star = vg.SpottedStar(4, 90, 0, 12, 60000, 0, [30], [0], [12], [0.2])
    image = star.render(41, 4.1, mjd=60001)[8:33, 8:33]
    rows, columns = np.nonzero(image < 0.4 * image.max())
    expected_offset = -2 * np.cos(np.pi / 6) * np.sin(np.pi / 6), 1  # East, North
    assert (1.2 - columns.mean() / 10, 1.2 - rows.mean() / 10) == pytest.approx(
        expected_offset, abs=0.06
    )
    ax = vg.plots.plot_surface(star, mjd=60001)
    mesh = ax.collections[0]
    vertices = np.concatenate([path.vertices for path in mesh.get_paths()])
    plt.close(ax.figure)
    assert vertices[mesh.get_array() < 0.4].mean(axis=0) == pytest.approx(expected_offset, abs=0.06)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"diam": -1}, "diam must be >= 0"),
        ({"diam": 1e5}, "the limit is"),
        ({"period": 0}, "period must be > 0"),
        ({"alpha": -1}, "alpha must be in"),
        ({"edge_sigma": 0}, "edge_sigma must be in"),
        ({"tolerance": 0.1}, "tolerance must be in"),
        ({"radii": [10]}, r"length\(radii\) must be length\(latitudes\) = 3, got 1"),
        ({"radii": [10, 10, 100]}, "radii must be in"),
        ({"latitudes": [0, 0, 91]}, "latitudes must be in"),
        ({"contrasts": [0, 0, -1]}, "contrasts must be >= 0"),
    ],
)
def test_model_raises_on_invalid_parameters(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        dataclasses.replace(STAR, **changes).model(U, V, WAVEL, mjd=60000)


def test_model_raises_without_time():
    with pytest.raises(vg.VirgilError, match="pass mjd"):
        STAR.model(U, V, WAVEL)
