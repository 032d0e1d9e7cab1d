"""User-defined Julia shapes and Turing models, and Python values in Julia."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import virgil as vg
from tests.support.scenes import MAS
from virgil import dist
from virgil.bridge import call
from virgil.runtime import Handle, JuliaError

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

HALO_SOURCE = """
@shape struct Halo
    size
    stretch = 1.0
end
Virgil.visibility(halo::Halo, u, v) = exp(-2π * halo.size * hypot(halo.stretch * u, v))
Virgil.fault(halo::Halo) = halo.size < 0 ? "size must not be negative" : nothing
"""
U, V, WAVEL = np.array([0.0, 30, -80]), np.array([0.0, 45, 20]), 1.6e-6


def compute_halo_visibility(size, stretch=1.0):
    return np.exp(-2 * np.pi * size * np.hypot(stretch * U, V) * MAS / WAVEL)


@pytest.fixture(scope="module")
def scene():
    return vg.System(
        star=vg.PointSource(), halo=vg.julia_shape(HALO_SOURCE)(0.5, flux=0.4, dra=1.0)
    )


@pytest.fixture(scope="module")
def data(scene):
    return vg.simulate(scene, vg.vlti(hour_angles=[-2, 0, 2]))


def test_julia_shape_implements_model_interface(scene):
    stretched_scene = scene.set("halo.stretch", 2.0)
    shift = np.exp(-2j * np.pi * U * MAS / WAVEL)
    expected = (1 + 0.4 * shift * compute_halo_visibility(0.5, 2.0)) / 1.4
    assert stretched_scene.model(U, V, WAVEL) == pytest.approx(expected, abs=1e-12)
    assert scene.halo.paths() == ["size", "stretch", "flux", "dra", "ddec"]
    assert repr(scene.halo) == "Halo(size=0.5, stretch=1.0, flux=0.4, dra=1.0, ddec=0.0)"
    assert "size must not be negative" in scene.set("halo.size", -1).unphysical_reason()


def test_julia_shape_supports_gradients_and_sampling(scene, data):
    priors = {path: dist.Uniform(0.1, 2) for path in ("halo.size", "halo.stretch", "halo.dra")}
    posterior = vg.Posterior(scene, priors, data)
    density, x = posterior.value_and_grad, posterior.start + 0.1
    differences = [
        (density(x + step)[0] - density(x - step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)
    ]
    assert density(x)[1] == pytest.approx(differences, rel=1e-6)
    size = vg.sample(scene, priors, data, draws=200, tune=200, chains=2).posterior["halo.size"]
    assert abs(size.mean() - 0.5) < 4 * size.std() < 0.2


def test_sample_raises_on_julia_error_during_chain(capfd):
    source = """
    const CALLS = Threads.Atomic{Int}(0)
    @shape struct FailingShape
        size
    end
    function Virgil.visibility(shape::FailingShape, u, v)
        Threads.atomic_add!(CALLS, 1) < 3_000_000 || error("call limit exceeded")
        return exp(-shape.size * hypot(u, v))
    end"""
    shape = vg.julia_shape(source)(1.0)
    data, priors = vg.simulate(shape, "vlti"), {"size": dist.Uniform(0.1, 2)}
    assert vg.fit(shape, priors, data).values["size"] == pytest.approx(1, abs=0.1)
    with pytest.raises(JuliaError, match="call limit exceeded"):
        vg.sample(shape, priors, data, draws=10**5, engine="nutpie")
    assert "panicked" not in capfd.readouterr().err


def test_julia_shape_isolates_types_with_the_same_name(scene):
    edited_type = vg.julia_shape(HALO_SOURCE.replace("2π", "4π"))
    same_name_type = vg.julia_shape(HALO_SOURCE.replace("Halo", "GaussianDisk"))
    assert edited_type(0.5).model(U, V, WAVEL) == pytest.approx(compute_halo_visibility(1.0))
    assert same_name_type(0.5).model(U, V, WAVEL) == pytest.approx(compute_halo_visibility(0.5))
    assert vg.julia_shape(HALO_SOURCE)(0.5).model(U, V, WAVEL) == pytest.approx(
        compute_halo_visibility(0.5)
    )
    gaussian = np.exp(-2 * (np.pi * 0.5 * np.hypot(U, V) * MAS / WAVEL) ** 2)
    assert vg.GaussianDisk(0.5).model(U, V, WAVEL) == pytest.approx(gaussian)


def test_julia_shape_evaluates_source_once(tmp_path):
    log_path, path = tmp_path / "log", tmp_path / "shape.jl"
    path.write_text(
        f'open(io -> print(io, "ran"), raw"{log_path}", "a")\n{HALO_SOURCE}', "utf-8-sig"
    )
    assert vg.julia_shape(path)(0.5) == vg.julia_shape(path)(0.5)
    assert log_path.read_text() == "ran"


def test_julia_shape_accepts_array_and_integer_fields():
    source = """
    @shape struct GaussianChoice
        widths::Vector = (1.0,)
        index::Int = 1
    end
    Virgil.lower(shape::GaussianChoice, context::Virgil.Context) =
        Virgil.lower(GaussianDisk(shape.widths[shape.index]), context)
    """
    shape = vg.julia_shape(source)([1.0, 2.0], index=2)
    assert shape.paths() == ["widths", "flux", "dra", "ddec"]
    assert shape.model(U, V, WAVEL) == pytest.approx(vg.GaussianDisk(2.0).model(U, V, WAVEL))


def test_julia_shape_evaluates_in_subprocess(scene):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        visibilities = pool.submit(scene.model, U, V, WAVEL).result()
    assert np.array_equal(visibilities, scene.model(U, V, WAVEL))


def test_julia_shape_raises_on_untrusted_stored_source(scene, tmp_path):
    marker_path = tmp_path / "marker"
    fields = scene.halo.fields() | {"julia_source": f'touch(raw"{marker_path}")\n{HALO_SOURCE}'}
    loaded_shape = pickle.loads(pickle.dumps(vg.JuliaShape.from_fields(fields)))
    with pytest.raises(vg.VirgilError, match="is not trusted"):
        vg.System(halo=loaded_shape).model(U, V, WAVEL)
    assert not marker_path.exists()
    vg.julia_shape(loaded_shape.julia_source)
    assert loaded_shape.model(U, V, WAVEL) == pytest.approx(scene.halo.model(U, V, WAVEL))


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: vg.julia_shape("x = 1\ny = nonsense"), "line 2.*nonsense"),
        (lambda: vg.julia_shape("x = 1"), "no @shape"),
        (lambda: vg.julia_shape("halo.jl"), "pass Path"),
        (lambda: vg.julia_shape(HALO_SOURCE, "Ring"), "one of the source's shapes: Halo"),
        (lambda: vg.julia_shape(HALO_SOURCE)(), "missing.*size"),
        (lambda: vg.julia_shape(HALO_SOURCE)(1, width=2), "unexpected.*width"),
        (lambda: vg.julia_shape(HALO_SOURCE)([1, 2]), "size must be a scalar"),
        (lambda: vg.julia_shape("@shape struct A; x; end")(1).model(1, 1, 2e-6), "needs a method"),
        (lambda: vg.julia_shape("@shape struct A; parts; end"), "cannot have a field called"),
        (lambda: vg.to_julia([1, 2]), "got list"),
    ],
)
def test_interop_raises_on_invalid_input(invalid_call, message):
    with pytest.raises(vg.VirgilError, match=message):
        invalid_call()


def test_to_julia_returns_valid_julia_arguments(scene, data):
    values = vg.to_julia(scene), vg.to_julia(data)
    if vg.runtime_info()["bridge"] == "juliacall":
        from juliacall import Main

        log_likelihood = Main.Virgil.model_loglike(*values)
    else:
        assert isinstance(values[0], Handle)
        log_likelihood = call("apply", call("evaluate", "Virgil.model_loglike"), *values)
    assert log_likelihood == pytest.approx(vg.model_loglike(scene, data), rel=1e-12)


MODEL_SOURCE = """
@model function halo(likelihood, centres)
    size ~ Uniform(0.1, 2)
    offsets = similar(centres, typeof(size))
    for k in eachindex(centres)
        offsets[k] ~ Normal(centres[k], 0.1)
    end
    twice := 2size
    @addlogprob! likelihood([size])
end

(scene, data, centres) -> halo(Likelihood(scene, ["halo.size"], data), centres)
"""


def test_sample_turing_returns_inference_data(scene, data, julia_project):
    centres = np.arange(6.0).reshape(2, 3)

    def sample_model(**options):
        return vg.sample_turing(MODEL_SOURCE, scene, data, centres, chains=2, tune=300, **options)

    idata = sample_model(start={"size": 0.5})
    fit_result = vg.fit(scene, {"halo.size": dist.Uniform(0.1, 2)}, data, noise="quoted")
    size, error = idata.posterior["size"].values, fit_result.errors["halo.size"]
    assert size.shape == idata.sample_stats["diverging"].shape == (2, 1000)
    assert size.mean() == pytest.approx(fit_result.values["halo.size"], abs=0.15 * error)
    assert size.std() == pytest.approx(error, rel=0.1)
    assert np.array_equal(idata.posterior["twice"], 2 * size)
    assert idata.posterior["offsets"].values.mean((0, 1)) == pytest.approx(centres, abs=0.02)
    assert np.array_equal(sample_model(start={"size": 0.5}, draws=5).posterior["size"], size[:, :5])
    with pytest.raises(vg.VirgilError, match="no variable sise; it has size, offsets"):
        sample_model(start={"sise": 0.5})
    with pytest.raises(vg.VirgilError, match="expected a Turing model"):
        vg.sample_turing("1 + 1")


def test_to_call_argument_accepts_juliacall_value(scene, julia_project):
    if vg.runtime_info()["bridge"] != "juliacall":
        pytest.skip("the bridge is not juliacall")
    from virgil.interop.values import to_call_argument

    assert call(
        "apply",
        call("evaluate", "(===)"),
        to_call_argument(vg.to_julia(scene)),
        scene.handle,
    )
