"""Expressions against NumPy, their text, and their errors."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from virgil import MJD, RADIUS, WAVELENGTH, Parameter, Reference
from virgil.parameters.expressions.expression import BINARY_FUNCTIONS, UNARY_FUNCTIONS
from virgil.parameters.expressions.text import parse_expression
from virgil.storage.encoding import decode, encode

PARAMETERS = {"a": Parameter("a", 0.7), "b": Parameter("b", -1.3), "c": Parameter("c", 2.5)}
MJDS = np.array([-0.4, 0.3, 1.9])
NODES, NODE_VALUES = [-1.0, 0.5, 2.0], [0.3, -0.2, 1.1]

# A formula is a leaf's name, a number, or a function with its arguments.
FORMULAS = st.recursive(
    st.sampled_from([*PARAMETERS, "MJD"]),
    lambda children: (
        st.tuples(st.sampled_from([*UNARY_FUNCTIONS, "interp"]), children)
        | st.tuples(
            st.sampled_from(BINARY_FUNCTIONS), children, children | st.floats(-3, 3, width=16)
        )
        | st.tuples(st.sampled_from(BINARY_FUNCTIONS), st.floats(0.125, 3, width=16), children)
    ),
    max_leaves=8,
)


def apply_formula(formula, leaves):
    if not isinstance(formula, tuple):
        return leaves.get(formula, formula)
    arguments = [apply_formula(argument, leaves) for argument in formula[1:]]
    table = (NODES, NODE_VALUES) if formula[0] == "interp" else ()
    return getattr(np, formula[0])(*arguments, *table)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(FORMULAS)
def test_expression_matches_numpy_and_survives_storage(formula):
    expression = apply_formula(formula, PARAMETERS | {"MJD": MJD})
    numbers = {name: np.full(MJDS.size, x.value) for name, x in PARAMETERS.items()}
    try:
        with np.errstate(all="raise", under="ignore"):
            expected = apply_formula(formula, numbers | {"MJD": MJDS})
    except FloatingPointError:
        pass
    else:
        np.testing.assert_allclose(expression.evaluate(mjd=MJDS), expected, rtol=1e-9, atol=1e-12)
    scene = vg.PointSource(dra=expression)
    assert decode(encode(scene)) == scene == pickle.loads(pickle.dumps(scene))
    assert eval(repr(scene), {**vars(vg), "np": np}) == scene
    assert parse_expression(str(expression), PARAMETERS) == expression


def test_evaluate_gives_nan_outside_function_domain():
    a = PARAMETERS["a"]
    for expression in (np.sqrt(-a), np.log(-a), np.arcsin(2 * a), (-a) ** 0.5, np.sin(a / 0.0)):
        assert np.isnan(expression.evaluate())
    with pytest.raises(vg.VirgilError, match="diam is not finite"):
        vg.UniformDisk(np.sqrt(-a)).model(1, 1, 2e-6)


def test_compute_planck_matches_formula():
    from scipy.constants import c, h, k

    wavel, temperature = np.array([0.5e-6, 2.2e-6, 1e-3]), np.array([[300.0], [9000.0]])
    expected = 2e-6 * h * c**2 / wavel**5 / np.expm1(h * c / (wavel * k * temperature))
    np.testing.assert_allclose(vg.compute_planck(wavel, temperature), expected, rtol=1e-9)
    law = vg.compute_planck(WAVELENGTH, Parameter("temperature", 300.0))
    np.testing.assert_allclose(law.evaluate(wavel=wavel), expected[0], rtol=1e-9)


def test_vector_parameter_broadcasts_and_interpolates():
    values = Parameter("values", [1.0, 3.0, 2.0])
    np.testing.assert_array_equal((2 * values + [0, 1, 2]).evaluate(), [2, 7, 6])
    assert [float(x.evaluate()) for x in values] == [1, 3, 2]
    law = np.interp(WAVELENGTH, [1e-6, 2e-6, 3e-6], values)
    np.testing.assert_allclose(law.evaluate(wavel=[5e-7, 1.5e-6, 2.5e-6, 4e-6]), [1, 2, 2.5, 2])
    rim = vg.ModulatedGaussianRim(5, 1, 30, 0, [values[0] / 10, 0.2], 10 * values[-1] + [0, 5])
    expected = vg.ModulatedGaussianRim(5, 1, 30, 0, [0.1, 0.2], [20, 25])
    assert rim.model(50, 20, 2e-6) == pytest.approx(expected.model(50, 20, 2e-6), abs=1e-14)


def test_set_changes_parameter_in_every_expression():
    size = Parameter("size", 2.0)
    scene = vg.System(a=vg.UniformDisk(size), b=vg.GaussianDisk(size / 2, dra=Reference("a.diam")))
    assert scene.get("size") == 2 and scene.unit("size") == "mas"
    assert "size" in scene.paths() and "a.diam" not in scene.paths()
    expected = vg.System(a=vg.UniformDisk(3.0), b=vg.GaussianDisk(1.5, dra=3.0))
    assert scene.set("size", 3).resolved() == expected


def test_parameter_hides_root_field_of_same_name():
    star = vg.UniformDisk(2 * Parameter("diam", 1.0)).set("diam", 1.5)
    assert star.model(80, 0, 2e-6) == vg.UniformDisk(3.0).model(80, 0, 2e-6)


def test_at_substitutes_time_and_keeps_wavelength():
    orbit = vg.KeplerOrbit(Parameter("period", 10.0), 1, 0.2, 40, 10, 20, 5, 60000)
    scene = vg.System(
        a=vg.UniformDisk(
            (1 + (MJD - 60000) / 10) * WAVELENGTH / 2e-6, 1 - Reference("b.component.flux")
        ),
        b=vg.Attached(vg.PointSource(vg.PowerLaw(0.1 * np.cos(MJD - 60003), 1)), orbit),
    )
    points = [60, -20, 35], [10, 70, -45], [1.6e-6, 2e-6, 2.3e-6]
    np.testing.assert_allclose(
        scene.at(60003.5).model(*points), scene.model(*points, mjd=60003.5), atol=1e-12
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: vg.PointSource(1, Reference("ddec"), 2 * Reference("dra")), "dra -> ddec -> dra"),
        (lambda: vg.PointSource(vg.PowerLaw(Reference("flux"))), "cycle"),
        (lambda: vg.System(a=vg.UniformDisk(Reference("a.flx"))), "did you mean 'a.flux'"),
        (lambda: vg.System(a=vg.UniformDisk(Reference("a"))), "must name a number"),
        (lambda: vg.UniformDisk(RADIUS), "diam cannot depend on RADIUS"),
        (lambda: vg.UniformDisk(MJD), "needs a time"),
        (lambda: vg.UniformDisk(1 - WAVELENGTH / 1e-6), r"diam must be >= 0.*wavel=2.0e-6"),
        (lambda: vg.UniformDisk(Parameter("x", [1, 2])), r"has the shape \(2,\)"),
        (lambda: vg.UniformDisk(Parameter("x", [1, 2])[2]), "shapes in x"),
        (lambda: vg.UniformDisk(Parameter("x", 1) + Parameter("x", 2)), "must be equal"),
        (lambda: vg.System(x=vg.UniformDisk(Parameter("x", 1))), "both a Parameter and a part"),
        (lambda: vg.KeplerOrbit(1, 0, 0, 0, 0, 0, 1, t_ref=MJD), "t_ref is not a parameter"),
        (lambda: np.floor(MJD), "cannot use np.floor"),
        (lambda: np.where(MJD, 1, 2), "cannot use np.where"),
        (lambda: np.interp(MJD, [2, 1], [0, 1]), "strictly increasing"),
        (lambda: MJD * vg.PowerLaw(1), r"Use Reference\(path\)"),
        (lambda: Parameter("a.b", 1), "must be an identifier"),
        (lambda: Parameter("a", np.nan), "must be finite"),
        (lambda: sum([MJD] * 200), "can nest 128"),
        (lambda: vg.UniformDisk(lambda wavel: wavel), "expression.*julia_shape"),
        (lambda: vg.PointSource(lambda wavel: wavel), "expression.*julia_shape"),
        (lambda: vg.System(a=lambda u, v: 1), "expression.*julia_shape"),
        (lambda: vg.Posterior(lambda u, v: 1, {}), "expression.*julia_shape"),
        (lambda: type("Custom", (vg.UniformDisk,), {})(1.0), "Custom.*expressions.*julia_shape"),
    ],
)  # fmt: skip
def test_scene_raises_on_invalid_expression(build, message):
    with pytest.raises(vg.VirgilError, match=message):
        build().model(10, 10, 2e-6)


@pytest.mark.parametrize("convert", [math.sin, bool, lambda x: max(x, 1), lambda x: 0 < x < 1])
def test_expression_raises_on_conversion_to_python_value(convert):
    with pytest.raises(TypeError, match="MJD"):
        convert(MJD)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "unknown function"),
        ("a ^ 2", r"\*\*"),
        ("2 a", "cannot parse"),
        ("sin(a, b)", "takes 1 arguments"),
        ("a if b else c", "not supported"),
        ("'text'", "not supported"),
        ("1" + "0" * 400, "cannot parse"),
        ("-" * 5000 + "a", "cannot parse"),
        ("a" * 10_001, "10000 characters"),
    ],
    ids=range(9),
)
def test_parse_expression_raises_on_invalid_text(text, message):
    with pytest.raises(vg.VirgilError, match=message):
        parse_expression(text, PARAMETERS)
