"""Best fits to simulated data."""

import pickle

import numpy as np
import pytest

import virgil as vg
from virgil import dist

TRUTH = vg.System(star=vg.UniformDisk(1.2), comp=vg.PointSource(0.05, 6.0, -9.0))
START = TRUTH.set(["star.diam", "comp.flux", "comp.dra"], [1.0, 0.03, 6.2])
PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.LogUniform(1e-4, 1),
    "comp.dra": dist.Uniform(-12, 12),
    "comp.ddec": dist.Uniform(-12, 12),
}


@pytest.fixture(scope="module")
def data():
    return vg.simulate(TRUTH, "vlti", seed=3)


@pytest.fixture(scope="module")
def best(data):
    return vg.fit(START, PRIORS, data)


def test_fit_recovers_true_values_without_inflating_correct_errors(best, data):
    for path, value in best.values.items():
        assert abs(value - TRUTH.get(path)) < 3.5 * best.errors[path]
    assert best.converged and not best.at_bounds and not best.error_scales
    assert best.chi2 == pytest.approx(np.sum(vg.whitened_residuals(best.model, data) ** 2))
    assert best.dof == pytest.approx(data.counts["v2"] + 0.75 * data.counts["cp"] - 4, abs=0.01)


def test_fit_errors_increase_chi2_by_one(best, data):
    for k, column in enumerate(best.covariance):
        scene = best.posterior.model_at(best.vector + column / np.sqrt(column[k]))
        delta_chi2 = np.sum(vg.whitened_residuals(scene, data) ** 2) - best.chi2
        assert delta_chi2 == pytest.approx(1, abs=0.05)


def test_fit_is_invariant_to_flat_prior_type(best, data):
    priors = PRIORS | {"comp.flux": dist.Uniform(0.029, 0.9), "star.diam": dist.LogUniform(1, 50)}
    assert vg.fit(START, priors, data).vector == pytest.approx(best.vector, rel=1e-5)


def test_fit_combines_normal_prior_as_a_measurement(best, data):
    value, error = best.values["comp.dra"], best.errors["comp.dra"]
    result = vg.fit(START, PRIORS | {"comp.dra": dist.Normal(value + error, error)}, data)
    assert result.values["comp.dra"] == pytest.approx(value + error / 2, abs=0.02 * error)
    assert result.errors["comp.dra"] == pytest.approx(error / np.sqrt(2), rel=0.02)


def test_fit_reports_active_bound(data):
    result = vg.fit(START, PRIORS | {"star.diam": dist.Uniform(0.1, 1.19)}, data, noise="quoted")
    assert result.at_bounds == {"star.diam": 1.19}
    assert "at its bound of 1.19" in str(result)


def test_fit_converges_from_start_on_bound(best, data):
    start = START.set("star.diam", 0)
    result = vg.fit(start, PRIORS | {"star.diam": dist.Uniform(0, 3)}, data, starts=1)
    assert result.vector == pytest.approx(best.vector, rel=1e-5)


def test_fit_warns_on_iteration_limit(data):
    with pytest.warns(vg.VirgilWarning, match="did not converge"):
        assert not vg.fit(START, PRIORS, data, starts=1, max_iterations=2, noise="quoted").converged


def test_fit_wraps_angle_through_zero():
    truth = vg.System(star=vg.UniformDisk(1), wide=vg.EllipticalGaussian(3, 0.5, 175.0))
    result = vg.fit(
        truth.set("wide.pa", 10),
        {"wide.pa": dist.Angle(period=180)},
        vg.simulate(truth, "vlti", seed=0),
        starts=1,
    )
    assert result.values["wide.pa"] == pytest.approx(175, abs=4 * result.errors["wide.pa"])


def test_fit_inflates_underestimated_errors_by_observable(best, data):
    underestimated_data = data.with_errors(v2=data["v2"].error / 3)
    with pytest.warns(vg.VirgilWarning, match="scaled: v2 by [23]"):
        inflated_fit = vg.fit(START, PRIORS, underestimated_data)
    assert list(inflated_fit.error_scales) == ["v2"]
    assert inflated_fit.errors == pytest.approx(best.errors, rel=0.1)
    quoted_fit = vg.fit(START, PRIORS, underestimated_data, noise="quoted")
    assert quoted_fit.errors["star.diam"] < 0.4 * best.errors["star.diam"]


def test_fit_ties_several_paths_to_one_parameter():
    truth = vg.System(a=vg.UniformDisk(1.5), b=vg.UniformDisk(1.5, 0.5, 4, 1))
    start = truth.set(["a.diam", "b.diam"], [1, 1])
    data = vg.simulate(truth, "vlti", noise=None)
    result = vg.fit(start, {"size": dist.Uniform(0, 3)}, data, ties={"size": ["a.diam", "b.diam"]})
    assert result.model.get(["a.diam", "b.diam"]) == pytest.approx([1.5, 1.5])


def test_fit_combines_shared_and_per_set_parameters():
    data_sets = [vg.simulate(TRUTH.set("comp.dra", x), "vlti", noise=None) for x in (5.8, 6.3)]
    result = vg.fit(START, PRIORS | {"comp.dra": vg.PerSet(PRIORS["comp.dra"])}, data_sets)
    assert result.values["comp.dra"] == pytest.approx([5.8, 6.3])
    assert [scene.star.diam for scene in result.model] == pytest.approx([1.2, 1.2])


def test_fit_multistart_finds_global_and_secondary_modes(best, data):
    start = START.set(["comp.dra", "comp.ddec"], [-3, 4])
    result = vg.fit(start, PRIORS, data, starts=20, progress=False)
    assert result.vector == pytest.approx(best.vector, rel=1e-4)
    chi2 = [mode.chi2 for mode in result.modes]
    assert len(chi2) > 1 and chi2 == sorted(chi2)
    assert sum(mode.hits for mode in result.modes) == 20


def test_bootstrap_errors_match_fit_errors():
    data = vg.simulate(TRUTH, vg.vlti(hour_angles=np.linspace(-3, 3, 40)), seed=1)
    result = vg.fit(START, PRIORS, data)
    bootstrap_result = vg.bootstrap(result, 80, progress=False)
    assert bootstrap_result.converged.all()
    assert bootstrap_result.errors == pytest.approx(result.errors, rel=0.35)


def test_fit_result_pickles_and_prints(best):
    copy = pickle.loads(pickle.dumps(best))
    assert str(copy) == str(best)
    assert copy.posterior(copy.posterior.start) == best.posterior(best.posterior.start)
    row = next(line for line in str(best).splitlines() if line.startswith("star.diam"))
    assert "±" in row and "mas" in row and "Uniform(0.1, 3)" in row


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"priors": {"comp.flx": dist.Uniform()}}, "did you mean 'comp.flux'"),
        ({"priors": {"star.diam": dist.Uniform(2, 3)}}, "starts at 1, outside its prior"),
        ({"priors": {"star.diam": (0, 3)}}, "must come from virgil.dist"),
        ({"priors": {}}, "priors must have at least one free parameter"),
        ({"scene": START.set("comp.flux", -1), "priors": {"star.diam": dist.Normal()}}, ">= 0"),
        ({"data": "night.fits"}, "data must be one OIData"),
        ({"noise": "loud"}, "noise must be"),
        ({"ties": {"star.diam": "comp.dra"}}, "no other prior"),
        ({"starts": 0}, "starts must be an integer >= 1, got 0"),
    ],
)
def test_fit_raises_on_invalid_arguments(data, overrides, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.fit(**{"scene": START, "priors": PRIORS, "data": data} | overrides)
