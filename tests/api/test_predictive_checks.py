import arviz as az
import numpy as np
import pytest

import virgil as vg
from virgil import dist


def test_posterior_predictive_has_unit_whitened_residuals(chains, binary_fit, binary):
    data = binary[2]
    for result, shape in (chains, (2, 100)), (binary_fit, (1, 100)):
        replicas = vg.posterior_predictive(result)["posterior_predictive"]
        for name, model in vg.predict(binary_fit.model, data).items():
            residuals = (replicas[name].values - model) / data[name].error
            assert residuals.shape[:2] == shape
            assert residuals.std() == pytest.approx(1, abs=0.06) and abs(residuals.mean()) < 0.05
    assert "posterior_predictive" not in chains


def test_posterior_predictive_uses_scaled_errors(binary):
    scene, priors, data = binary
    with pytest.warns(vg.VirgilWarning, match="scaled"):
        best = vg.fit(scene, priors, data.with_errors(scale=0.2))
    standard_deviations = vg.posterior_predictive(best)["posterior_predictive"]["v2"].values.std(
        axis=1
    )
    assert standard_deviations.mean() == pytest.approx(data["v2"].error.mean(), rel=0.2)


@pytest.mark.filterwarnings("ignore")
def test_loo_prefers_the_true_model(chains, binary):
    scene, priors, data = binary
    true_result = vg.with_log_likelihood(chains)
    total = true_result["log_likelihood"]["data"].values[0, 200].sum()
    (drawn_scene,) = vg.scene_draws(chains.isel(chain=[0]), 1)
    assert total == pytest.approx(vg.model_loglike(drawn_scene, data), abs=1e-8)
    free_priors = {name: prior for name, prior in priors.items() if name != "star.diam"}
    options = {"draws": 400, "tune": 100, "chains": 2, "engine": "nutpie", "log_likelihood": True}
    biased_result = vg.sample(
        scene.set("star.diam", 0.9), free_priors, data, noise="quoted", **options
    )
    assert list(az.compare({"wrong": biased_result, "right": true_result}).index) == [
        "right",
        "wrong",
    ]
    loo = az.loo(true_result)
    assert 2.5 < (loo.p_loo if hasattr(loo, "p_loo") else loo.p) < 6


def test_sample_raises_on_invalid_arviz_name(binary):
    with pytest.raises(vg.VirgilError, match="rename that tie"):
        vg.sample(binary[0], {"a/b": dist.Uniform(0, 2)}, binary[2], ties={"a/b": "star.diam"})


def test_posterior_predictive_unwraps_phases_near_180_degrees():
    star = vg.UniformDisk(4.0)
    data = vg.simulate(star, "vlti")
    idata = vg.sample(star, {"diam": dist.Uniform(3, 5)}, data, draws=100, tune=100, chains=1)
    replicas = vg.posterior_predictive(idata, draws=50)["posterior_predictive"]["cp"]
    assert np.median(replicas.std(["chain", "draw"]).values[abs(data["cp"].value) > 170]) < 5


@pytest.mark.filterwarnings("ignore")
def test_with_log_likelihood_supports_arviz_loo_checks(chains, binary, tmp_path):
    result = vg.with_log_likelihood(vg.posterior_predictive(chains))
    pit = az.loo_pit(result)
    for name in ("v2", "cp"):
        assert pit[name].size == binary[2].counts[name]
        assert float(pit[name].std()) == pytest.approx(12**-0.5, rel=0.2)
    expectations = az.loo_expectations(result)[0]["data"].where(
        result["log_likelihood"]["observable"] == "v2", drop=True
    )
    assert np.sort(expectations) == pytest.approx(np.sort(binary[2]["v2"].value), abs=0.04)
    # The expected score of a calibrated normal is -σ/√π.
    assert az.loo_score(result, var_name="v2").mean == pytest.approx(
        -0.01 / np.sqrt(np.pi), rel=0.25
    )
    assert np.isfinite(az.loo_score(result).mean) and np.isfinite(az.loo(result).elpd)
    assert az.psense(result, group="likelihood")["star.diam"] > 0
    assert az.loo_pit(vg.load(vg.save(result, tmp_path / "run.nc"))).keys() == pit.keys()
