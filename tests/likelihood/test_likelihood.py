"""The likelihood alone: tables and visibilities in, with no scene."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support.dense_likelihood import (
    Binary,
    Likelihood,
    build_incidence_matrix,
    build_layout,
    call_probe,
    compute_dense_loglike,
    compute_true_values,
    get_row_indices,
    simulate_table,
)
from virgil.bridge import call
from virgil.errors import VirgilError
from virgil.likelihood.noise import DEFAULTS, NOISE_NAMES

TRUTH, PERTURBED_SCENE = Binary(), Binary(0.32, 3.03, -2.02)

CASES = [
    ("v2", {}, {}),
    ("v2", {"channels": 1}, {}),
    ("v2", {}, {"v2_scale": 1.7}),
    ("v2", {}, {"v2_scale": 0.8, "v2_floor": 0.02, "v2_relative_floor": 0.03}),
    ("v2", {}, {"v2_gain": 0.05}),
    ("v2", {}, {"v2_frame_gain": 0.05}),
    ("v2", {}, {"v2_gain": 0.05, "v2_frame_gain": 0.1, "v2_relative_floor": 0.02}),
    ("cp", {}, {}),
    ("cp", {"frames": 1, "channels": 21}, {}),
    ("cp", {"telescopes": 3}, {"cp_scale": 30.0}),
    ("cp", {"telescopes": 6}, {"cp_scale": 1.3}),
    ("cp", {"telescopes": 7, "frames": 1, "channels": 1}, {}),
    ("cp", {}, {"cp_scale": 7.0, "cp_floor": 3.0}),
    ("cp", {"telescopes": 5}, {"cp_offset": 2.0, "cp_floor": 1.0}),
    ("t3amp", {}, {"t3amp_gain": 0.1, "t3amp_floor": 0.01, "t3amp_relative_floor": 0.02}),
    ("visamp", {}, {"visamp_scale": 1.2, "visamp_gain": 0.03}),
    ("visamp", {"kind": 1}, {}),
    ("visamp", {"kind": 1}, {"visamp_relative_floor": 0.03, "visamp_floor": 0.01}),
    ("visamp", {"kind": 2}, {"total_flux": 1.1, "visamp_gain": 0.03}),
    ("visphi", {}, {"visphi_scale": 5.0}),
    ("visphi", {}, {"visphi_offset": 4.0}),
    ("visphi", {"kind": 1}, {}),
    ("visphi", {"kind": 1}, {"visphi_floor": 2.0, "visphi_scale": 1.5}),
    ("flux", {}, {"flux_scale": 2.0, "flux_floor": 0.01, "flux_relative_floor": 0.01}),
    ("visamp", {"kind": 1, "order": 2, "channels": 8}, {"visamp_relative_floor": 0.03}),
    ("visamp", {"kind": 2, "flux_exponent": 2}, {"total_flux": 1.1}),
    ("visphi", {"kind": 1, "order": 0}, {}),
    ("visphi", {"kind": 1, "order": 3, "channels": 8}, {"visphi_scale": 1.5}),
    ("flux", {"flux_exponent": 2}, {}),
    ("vis_im", {"flux_exponent": 2}, {"total_flux": 1.2}),
    ("vis_re", {}, {"total_flux": 0.9, "vis_re_floor": 0.01}),
    ("vis_im", {}, {"total_flux": 1.2, "vis_im_scale": 1.5}),
]
parametrize_cases = pytest.mark.parametrize(("name", "shape", "noise"), CASES, ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def select_rows(table, index):
    return {key: column[index] for key, column in table.items()}


def compute_chi2(result):
    return (result["residuals"] ** 2).sum()


def assert_forms_agree(likelihood, **noise):
    """All the forms of the likelihood agree, and each gradient matches a finite difference."""
    inputs = likelihood.build_inputs(PERTURBED_SCENE, **noise)
    result = likelihood.evaluate(*inputs)
    for total in (
        result["gradient_loglike"],
        result["terms"].sum(),
        result["log_norm"] - compute_chi2(result) / 2,
    ):
        assert total == pytest.approx(result["loglike"], rel=1e-11)

    def compute_derivative(input_index, step):
        def evaluate_step(t):
            perturbed = [x + t * step if k == input_index else x for k, x in enumerate(inputs)]
            return likelihood.evaluate(*perturbed)["loglike"]

        return (
            8 * (evaluate_step(1e-4) - evaluate_step(-1e-4))
            - evaluate_step(2e-4)
            + evaluate_step(-2e-4)
        ) / 12e-4

    rng = np.random.default_rng(2)
    step = rng.normal(size=(len(inputs[0]), 2)) @ [1, 1j]
    expected = [(0, step, np.vdot(result["gradient"], step).real)]
    step = rng.normal(size=len(inputs[1]))
    expected.append((1, step, result["flux_gradient"] @ step))
    for name in {*noise, "v2_scale", "cp_scale"}:
        step = np.array([other == name for other in NOISE_NAMES]) * (DEFAULTS | noise)[name]
        expected.append((2, step, result["noise_gradient"] @ step))
    for input_index, step, derivative in expected:
        assert derivative == pytest.approx(
            compute_derivative(input_index, step), rel=1e-6, abs=1e-6
        )


@parametrize_cases
def test_loglike_matches_dense_covariance(name, shape, noise, rng):
    table = simulate_table(name, TRUTH, rng, **shape)
    actual = Likelihood({name: table})(PERTURBED_SCENE, **noise)["loglike"]
    assert actual == pytest.approx(
        compute_dense_loglike(name, table, PERTURBED_SCENE, **noise), rel=1e-9
    )


@pytest.mark.parametrize("name", ["visamp", "visphi"])
def test_rescaled_errors_keep_the_polynomial_order(name, rng):
    table = simulate_table(name, TRUTH, rng, kind=1, order=2, channels=8)
    factors = rng.uniform(1, 3, len(table["error"]))
    rescaled = Likelihood({name: table})
    rescaled.handle = call("rescale_errors", rescaled.handle, {name: factors})
    expected = Likelihood({name: table | {"error": table["error"] * factors}})
    assert rescaled(PERTURBED_SCENE)["loglike"] == pytest.approx(
        expected(PERTURBED_SCENE)["loglike"], rel=1e-9
    )


@parametrize_cases
@pytest.mark.parametrize("tail_options", [{}, {"student_nu": 3.5}], ids=["gaussian", "student"])
def test_gradient_and_loglike_forms_agree(name, shape, noise, tail_options, rng):
    table = simulate_table(name, TRUTH, rng, **shape)
    table["error"] = table["error"] * rng.uniform(1, 3, len(table["error"]))
    assert_forms_agree(Likelihood({name: table}), **noise, **tail_options)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(3, 6), st.integers(1, 19), st.sampled_from([1, 0.95, 0.5]), st.integers(0, 99))
def test_fused_gradient_on_any_layout(telescopes, channels, retained_fraction, seed):
    rng, tables = np.random.default_rng(seed), {}
    for name in ("v2", "cp"):
        table = simulate_table(name, TRUTH, rng, telescopes=telescopes, channels=channels, frames=4)
        size = len(table["value"])
        indices = rng.choice(size, int(retained_fraction * size), replace=seed % 4 == 0)
        tables[name] = select_rows(table, indices)
    assert_forms_agree(Likelihood(tables), v2_scale=1.3, cp_scale=1 + seed % 30)


@pytest.mark.parametrize("modulus", [1e-25, 1e-60, 0.0])
def test_closure_phases_of_a_fully_resolved_source(modulus, rng):
    likelihood = Likelihood({name: simulate_table(name, TRUTH, rng) for name in ("v2", "cp")})
    visibility, *rest = likelihood.build_inputs(TRUTH)
    result = likelihood.evaluate(modulus * visibility, *rest)
    assert result["gradient_loglike"] == pytest.approx(result["loglike"], rel=1e-11)
    assert np.isfinite(result["gradient"]).all()


@parametrize_cases
def test_draws_whiten_to_unit_deviates(name, shape, noise, rng):
    shape = shape | {"frames": 600 // shape.get("telescopes", 4) ** 2 * 2}
    table = build_layout(name, **shape)
    error = rng.uniform(1, 3, len(table["row"])) * (0.2 if name in ("cp", "visphi") else 0.01)
    table |= {"value": compute_true_values(name, table, TRUTH), "error": error}
    table["value"] = Likelihood({name: table}).draw(TRUTH, 0, **noise)[name]
    result = Likelihood({name: table})(TRUTH, **noise)
    deviates = result["residuals"][result["is_data"]]
    assert np.mean(deviates**2) == pytest.approx(1, abs=4 * np.sqrt(2 / len(deviates)))


def test_noise_parameters_match_between_python_and_julia():
    parameters = call_probe("get_noise_parameters")
    assert list(zip(parameters["names"], parameters["defaults"], strict=True)) == list(
        DEFAULTS.items()
    )


def test_samples_are_shared_between_observables(rng):
    tables = {name: simulate_table(name, TRUTH, rng, frames=80) for name in ("v2", "cp", "visphi")}
    tables["v2"]["u"], tables["v2"]["v"] = -tables["v2"]["u"], -tables["v2"]["v"]
    joint = Likelihood(tables)
    assert len(joint.samples["u"]) == len(tables["v2"]["u"])
    separate_sum = sum(
        Likelihood({name: table})(PERTURBED_SCENE)["loglike"] for name, table in tables.items()
    )
    assert joint(PERTURBED_SCENE)["loglike"] == pytest.approx(separate_sum, rel=1e-12)
    for name, table in tables.items():
        expected = compute_true_values(name, table, PERTURBED_SCENE)
        np.testing.assert_allclose(joint(PERTURBED_SCENE)["predicted"][name], expected, atol=1e-9)


@pytest.mark.parametrize("telescopes", [3, 4, 5, 6, 9])
def test_closure_degrees_of_freedom(telescopes, rng):
    table = simulate_table("cp", TRUTH, rng, telescopes=telescopes)
    result = Likelihood({"cp": table})(TRUTH)
    assert result["is_data"].sum() == 10 * (telescopes - 1) * (telescopes - 2) // 2
    assert len(result["terms"]) == 10


def test_loglike_matches_dense_with_missing_triangles(rng):
    table = simulate_table("cp", TRUTH, rng, telescopes=6)
    table = select_rows(table, rng.random(len(table["row"])) < 0.4)
    actual = Likelihood({"cp": table})(PERTURBED_SCENE)["loglike"]
    assert actual == pytest.approx(compute_dense_loglike("cp", table, PERTURBED_SCENE), rel=1e-9)


def test_loglike_matches_dense_with_independent_closures(rng):
    table = simulate_table("cp", TRUTH, rng)
    actual = Likelihood({"cp": table}, closure="independent")(PERTURBED_SCENE, cp_offset=1.0)[
        "loglike"
    ]
    expected = compute_dense_loglike(
        "cp", table, PERTURBED_SCENE, closure="independent", cp_offset=1.0
    )
    assert actual == pytest.approx(expected, rel=1e-9)


def test_duplicate_triangle_counts_once(rng):
    table = simulate_table("cp", TRUTH, rng)
    duplicated_table = select_rows(table, np.r_[0 : len(table["row"]), 0 : len(table["row"])])
    single_chi2, duplicated_chi2 = (
        compute_chi2(Likelihood({"cp": t})(PERTURBED_SCENE)) for t in (table, duplicated_table)
    )
    assert duplicated_chi2 == pytest.approx(single_chi2, rel=1e-9)


def test_triangles_with_different_baselines_are_not_duplicates(rng):
    table = simulate_table("cp", TRUTH, rng) | {"frame": np.zeros(40, int)}
    assert Likelihood({"cp": table})(TRUTH)["is_data"].sum() == 40


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), telescopes=st.integers(3, 6), calibrated=st.booleans())
def test_closure_loglike_is_invariant_to_station_order(seed, telescopes, calibrated):
    rng = np.random.default_rng(seed)
    table = simulate_table("cp", TRUTH, rng, telescopes=telescopes)
    n = len(table["row"])
    table["error"] = rng.uniform(1, 40, n)
    table["value"] += 0.6 * table["error"] * rng.normal(size=n)
    table = select_rows(table, rng.random(n) < 0.9)

    other, n = select_rows(table, rng.permutation(len(table["row"]))), len(table["row"])
    order = rng.permuted(np.tile([0, 1, 2], (n, 1)), axis=1).T
    stations = rng.permutation(telescopes)[np.stack([other[f"sta{k}"] for k in (1, 2, 3)])]
    other["sta1"], other["sta2"], other["sta3"] = np.take_along_axis(stations, order, 0)
    for axis in "uv":
        corners = np.cumsum([np.zeros(n), other[axis + "1"], other[axis + "2"]], 0)
        other[axis + "1"], other[axis + "2"] = np.diff(np.take_along_axis(corners, order, 0), 1, 0)
    parity = np.where((order[1] - order[0]) % 3 == 1, 1, -1)
    other["value"] = parity * other["value"] + 360 * rng.integers(-2, 3, n)

    noise = {"cp_offset": 3.0, "cp_floor": 2.0, "student_nu": 4.0} if calibrated else {}
    first, second = (
        Likelihood({"cp": t})(PERTURBED_SCENE, **noise)["loglike"] for t in (table, other)
    )
    assert second == pytest.approx(first, rel=1e-9)


@pytest.mark.parametrize("telescopes", [4, 6])
@pytest.mark.parametrize(
    "independent_fraction", [0.0, 0.5, 1.0], ids=["closing", "mixed", "independent"]
)
def test_closure_score_variance_matches_curvature(telescopes, independent_fraction, rng):
    """The scatter of the score matches the curvature, however noise is shared between triangles."""
    frames = 400
    table, item = build_layout("cp", telescopes, frames), build_layout("cp", telescopes, 1)
    legs = build_incidence_matrix(item, ("wavel",))
    sigma = 0.3 * np.exp(0.7 * rng.normal(size=(frames, legs.shape[1])))
    error = np.sqrt(sigma**2 @ legs.T**2).ravel()
    noise = np.sqrt(1 - independent_fraction) * (rng.normal(0, sigma) @ legs.T).ravel()
    noise += np.sqrt(independent_fraction) * rng.normal(0, error)
    table |= {"value": compute_true_values("cp", table, TRUTH) + noise, "error": error}
    likelihood = Likelihood({"cp": table})
    central, perturbed = likelihood(TRUTH), likelihood(Binary(dra=3.0001))
    deviates = central["residuals"][central["is_data"]].copy()
    derivatives = (perturbed["residuals"] - central["residuals"])[central["is_data"]]
    assert np.mean(deviates**2) == pytest.approx(1, abs=0.1)
    # Each group's score, over its predicted spread.
    change = (perturbed["terms"] - central["terms"]) ** 2
    assert np.sqrt(change.sum() / (derivatives**2).sum()) == pytest.approx(1, abs=0.15)


def test_phases_are_continuous_at_180_degrees(rng):
    table = simulate_table("cp", TRUTH, rng)
    truth = compute_true_values("cp", table, TRUTH)
    before, after = (
        Likelihood({"cp": table | {"value": truth + (table["row"] < 2) * shift}})(TRUTH)
        for shift in (179.9999, 180.0001)
    )
    np.testing.assert_allclose(before["residuals"], after["residuals"], atol=1e-3)
    assert compute_chi2(before) > 1e4


def test_wide_phase_density_integrates_to_one():
    item = select_rows(build_layout("visphi"), [0] * 360) | {"row": np.arange(360)}
    table = item | {"value": np.arange(360.0), "error": np.full(360, 10.0)}
    for scale in (1.0, 1.28, 1.29, 30.0):
        terms = Likelihood({"visphi": table})(TRUTH, visphi_scale=scale)["terms"]
        assert np.exp(terms).sum() * np.pi / 180 == pytest.approx(1, rel=1e-10)


@pytest.mark.parametrize("nu", [0.7, 4.0, 1e4])
def test_student_matches_scipy(nu, rng):
    table = simulate_table("v2", TRUTH, rng)
    density = stats.t(nu, compute_true_values("v2", table, PERTURBED_SCENE), table["error"])
    terms = Likelihood({"v2": table})(PERTURBED_SCENE, student_nu=nu)["terms"]
    np.testing.assert_allclose(terms, density.logpdf(table["value"]), atol=1e-10)


def test_draws_have_student_and_von_mises_tails(rng):
    for name, noise, density in (
        ("v2", {"student_nu": 1.5}, stats.t(1.5, scale=50)),
        ("visphi", {}, stats.vonmises(np.radians(50) ** -2)),
    ):
        table = build_layout(name, frames=600)
        truth = compute_true_values(name, table, TRUTH)
        table |= {"value": truth, "error": np.full(len(truth), 50.0)}
        deviations = Likelihood({name: table}).draw(TRUTH, 0, **noise)[name] - truth
        deviations = (
            np.angle(np.exp(1j * np.radians(deviations))) if name == "visphi" else deviations
        )
        assert stats.kstest(deviations, density.cdf).pvalue > 0.01


def test_loglike_is_finite_at_zero_visibility_and_rejects_nan(rng):
    kinds = {"v2": 0, "cp": 0, "t3amp": 0, "visamp": 0, "visphi": 1}
    likelihood = Likelihood(
        {k: simulate_table(k, TRUTH, rng, kind=kind) for k, kind in kinds.items()}
    )
    visibility, flux, noise = likelihood.build_inputs(TRUTH)
    visibility[3] = 0
    result = likelihood.evaluate(visibility, flux, noise)
    assert np.isfinite(result["loglike"])
    assert np.isfinite(result["gradient"]).all()
    visibility[3] = np.nan
    result = likelihood.evaluate(visibility, flux, noise)
    assert result["loglike"] == result["gradient_loglike"] == result["terms"].sum() == -np.inf


@pytest.mark.parametrize(("name", "removed_dof"), [("visphi", 2), ("visamp", 1), ("flux", 1)])
def test_differential_chi2_is_invariant_to_continuum(name, removed_dof, rng):
    table = simulate_table(name, TRUTH, rng, kind=1, channels=40)
    original = Likelihood({name: table})(PERTURBED_SCENE)
    assert original["is_data"].sum() == len(get_row_indices(table)) * (40 - removed_dof)
    if name == "visphi":
        delay = rng.normal(0, 3e-3, 12)[table["row"]] / table["wavel"]
        perturbed = {"value": (table["value"] + delay) % 360}
    else:
        factor = rng.uniform(1, 1e4, 12)[table["row"]]
        perturbed = {"value": table["value"] * factor, "error": table["error"] * factor}
    assert compute_chi2(Likelihood({name: table | perturbed})(PERTURBED_SCENE)) == pytest.approx(
        compute_chi2(original), rel=1e-8
    )


def test_differential_phases_are_predicted_against_the_continuum(rng):
    table = simulate_table("visphi", TRUTH, rng, kind=1) | {"value": np.zeros(60)}
    predicted = Likelihood({"visphi": table})(TRUTH)["predicted"]["visphi"]
    for row in get_row_indices(table):
        x, phase = 1e-6 / table["wavel"][row], compute_true_values("visphi", table, TRUTH)[row]
        line = np.polyfit(x, phase, 1, w=table["continuum"][row] / table["error"][row])
        np.testing.assert_allclose(predicted[row], phase - np.polyval(line, x), atol=1e-8)


def build_correlation_pairs(matrix, first, second=None):
    i, j = np.nonzero(matrix if second else np.triu(matrix, 1))
    return {"first": first, "second": second or first, "i": i, "j": j, "value": matrix[i, j]}


def build_channel_matrix(table, coefficient):
    same_row = table["row"][:, None] == table["row"]
    return np.where(np.eye(len(same_row)), 1.0, coefficient * same_row)


@pytest.mark.parametrize(
    ("name", "kind", "noise"),
    [
        ("v2", 0, {"v2_gain": 0.03, "v2_floor": 0.01}),
        ("cp", 0, {"cp_scale": 1.5, "cp_offset": 1.0}),
        ("visphi", 1, {"visphi_floor": 1.0}),
    ],
)
def test_oi_corr_loglike_matches_dense(name, kind, noise, rng):
    table = simulate_table(name, TRUTH, rng, kind=kind)
    matrix = build_channel_matrix(table, 0.6)
    likelihood = Likelihood({name: table}, correlations=[build_correlation_pairs(matrix, name)])
    expected = compute_dense_loglike(name, table, PERTURBED_SCENE, matrix, **noise)
    assert likelihood(PERTURBED_SCENE, **noise)["loglike"] == pytest.approx(expected, rel=1e-9)
    assert_forms_agree(likelihood, student_nu=5.0, **noise)


@pytest.mark.parametrize("closure", ["correlated", "independent"])
def test_oi_corr_with_closure_correlation_matches_dense(closure, rng):
    table = simulate_table("cp", TRUTH, rng)
    legs, channels = (
        build_incidence_matrix(table, ("frame", "wavel")),
        build_channel_matrix(table, 0.4),
    )
    correlations = [build_correlation_pairs(legs @ legs.T / 3 @ channels, "cp")]
    likelihood = Likelihood({"cp": table}, correlations=correlations, closure=closure)
    expected = compute_dense_loglike("cp", table, PERTURBED_SCENE, channels)
    assert likelihood(PERTURBED_SCENE)["loglike"] == pytest.approx(expected, rel=1e-9)
    assert_forms_agree(likelihood, cp_floor=1.0)


def test_oi_corr_across_observables_and_frames(rng):
    tables = {name: simulate_table(name, TRUTH, rng) for name in ("v2", "visamp")}
    cross = 0.7 * np.eye(60)[::-1]
    likelihood = Likelihood(tables, correlations=[build_correlation_pairs(cross, "v2", "visamp")])
    error = np.r_[2 * tables["v2"]["error"], tables["visamp"]["error"]]
    deviation = np.concatenate(
        [compute_true_values(k, t, PERTURBED_SCENE) - t["value"] for k, t in tables.items()]
    )
    covariance = np.block([[np.eye(60), cross], [cross.T, np.eye(60)]]) * np.outer(error, error)
    expected = stats.multivariate_normal(cov=covariance).logpdf(deviation)
    assert likelihood(PERTURBED_SCENE, v2_scale=2.0)["loglike"] == pytest.approx(
        expected, rel=1e-10
    )


def test_compute_channel_correlation_recovers_coefficient(rng):
    table = simulate_table("v2", TRUTH, rng, frames=300) | {"error": np.full(9000, 0.01)}
    predicted = {"v2": table["value"] + rng.normal(size=9000) + rng.normal(size=1800)[table["row"]]}
    actual = call("compute_channel_correlation", Likelihood({"v2": table}).handle, predicted)
    assert actual == {"v2": pytest.approx(0.5, abs=0.03)}


def test_build_data_raises_on_invalid_input(rng):
    table = simulate_table("v2", TRUTH, rng)
    for tables, options, message in (
        ({"v3": table}, {}, 'observable must be one of .*, got "v3"'),
        ({"v2": table | {"error": -table["error"]}}, {}, r"v2\.error must be > 0, got -"),
        ({"v2": table | {"u": table["u"][1:]}}, {}, r"v2\.u must have length 60, got 59"),
        (
            {"v2": table | {"value": table["value"] * np.nan}},
            {},
            r"v2\.value must be finite, got NaN",
        ),
        ({"v2": table}, {"closure": "loose"}, '"correlated" or "independent"'),
        (
            {"v2": table},
            {"correlations": [build_correlation_pairs(build_channel_matrix(table, -0.9), "v2")]},
            "not a correlation matrix",
        ),
    ):
        with pytest.raises(VirgilError, match=message):
            Likelihood(tables, **options)
    with pytest.raises(VirgilError, match=r"noise\.v2_scale must be > 0, got 0\.0"):
        Likelihood({"v2": table})(TRUTH, v2_scale=0.0)
