"""The Turing engine, against nutpie and against known distributions."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import virgil as vg
from virgil import dist
from virgil.bridge import call
from virgil.core import call_monitored, has_package
from virgil.inference.engines.turing import build_nuts_settings, load_turing
from virgil.runtime.paths import JULIA_PACKAGE_PATH

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

BINARY = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.01, 6.2, -28.5))
BINARY_PRIORS = {
    "star.diam": dist.Uniform(0.1, 3),
    "comp.flux": dist.LogUniform(1e-4, 1),
    "comp.dra": dist.Normal(6, 5),
    "comp.ddec": dist.Normal(-28, 5),
}
# Each prior, with its CDF computed independently of virgil.
PRIORS_AND_CDFS = [
    (dist.Uniform(-2, 3), stats.uniform(-2, 5).cdf),
    (dist.LogUniform(1e-3, 10), stats.loguniform(1e-3, 10).cdf),
    (dist.Normal(1, 2), stats.norm(1, 2).cdf),
    (dist.TruncatedNormal(1, 2, 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2).cdf),
    (dist.TruncatedNormal(1, 2, high=2), stats.truncnorm(-np.inf, 0.5, 1, 2).cdf),
    (dist.HalfNormal(2), stats.halfnorm(0, 2).cdf),
    (dist.LogNormal(0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5)).cdf),
    (dist.Beta(2, 0.6), stats.beta(2, 0.6).cdf),
    (dist.IsotropicInclination(0, 90), lambda i: 1 - np.cos(np.radians(i))),
    (dist.Angle(period=180), lambda angle: angle % 180 / 180),
]
POINT_SCENE = vg.System({f"p{k}": vg.PointSource(dra=0.5) for k in range(len(PRIORS_AND_CDFS))})
POINT_PRIORS = {f"p{k}.dra": prior for k, (prior, _) in enumerate(PRIORS_AND_CDFS)}


@pytest.fixture(scope="module")
def binary_data():
    return vg.simulate(BINARY, vg.vlti(hour_angles=[-2, 0, 2], errors={"v2": 0.003, "cp": 0.1}))


def assert_engines_agree(scene, priors, data):
    runs = [
        vg.sample(scene, priors, data, noise="quoted", engine=engine)
        for engine in ("turing", "nutpie")
    ]
    for name in priors:
        draws = [run.posterior[name].values.squeeze() for run in runs]
        for method, statistic in {"mean": np.mean, "sd": np.std}.items():
            error = np.hypot(*(az.mcse(x, method=method) for x in draws))
            assert abs(statistic(draws[0]) - statistic(draws[1])) < 4 * error, (name, method)
        assert min(az.ess(x) for x in draws) > 800


def test_engines_agree_on_ax_cir(julia_project, shared_data):
    assert_engines_agree(BINARY, BINARY_PRIORS, vg.OIData(shared_data / "ax_cir" / "AXCir.oifits"))


def test_engines_agree_on_a_rim(julia_project):
    rim = vg.ModulatedGaussianRim(6.0, 1.2, 40.0, 70.0, az_amps=[0.4], az_pas=[30.0], flux=0.6)
    scene = vg.System(star=vg.PointSource(), rim=rim)
    priors = {
        "rim.diam": dist.Uniform(1, 15),
        "rim.fwhm": dist.LogUniform(0.1, 5),
        "rim.inc": dist.IsotropicInclination(0, 90),
        "rim.pa": dist.Angle(),
        "rim.az_amps": dist.Uniform(0, 1),
        "rim.flux": dist.LogUniform(0.01, 10),
    }
    assert_engines_agree(scene, priors, vg.simulate(scene, "vlti", seed=1))


@pytest.mark.parametrize("engine", ["turing", "nutpie"])
def test_sample_recovers_every_prior_without_data(engine, julia_project):
    prior_types = {type(prior).__name__ for prior, _ in PRIORS_AND_CDFS}
    assert prior_types == set(dist.__all__) - {"Prior", "PerSet", "Simplex"}
    posterior = vg.sample(POINT_SCENE, POINT_PRIORS, engine=engine, draws=2000).posterior
    for name, (prior, cdf) in zip(POINT_PRIORS, PRIORS_AND_CDFS, strict=True):
        for quantile in (0.05, 0.25, 0.5, 0.75, 0.95):
            is_below = 1.0 * (cdf(posterior[name].values) < quantile)
            assert abs(is_below.mean() - quantile) < 4 * az.mcse(is_below), (prior, quantile)


def test_priors_match_distributions_jl(julia_project):
    posterior = vg.Posterior(POINT_SCENE, POINT_PRIORS)
    source = (JULIA_PACKAGE_PATH / "test" / "ext" / "reference_priors.jl").read_text(
        encoding="utf-8"
    )
    density = call("evaluate", source + "ReferencePriors.compute_value_and_gradient")
    for x in np.random.default_rng(0).normal(0, 4, (30, posterior.ndim)):
        for actual, expected in zip(
            call("apply", density, posterior.handle, x),
            posterior.value_and_grad(x),
            strict=True,
        ):
            assert actual == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_turing_result_layout_matches_nutpie(julia_project, binary_data):
    options = {"draws": 20, "tune": 30, "chains": 2, "log_likelihood": True}
    turing_result = vg.sample(BINARY, BINARY_PRIORS, binary_data, **options)
    nutpie_result = vg.sample(BINARY, BINARY_PRIORS, binary_data, engine="nutpie", **options)
    assert turing_result.posterior.attrs["engine"] == "turing"
    assert turing_result.posterior.attrs.keys() == nutpie_result.posterior.attrs.keys()

    def get_layout(group):
        return {
            name: (variable.dims, variable.shape, variable.dtype, variable.attrs)
            for name, variable in group.data_vars.items()
        }

    for group in ("posterior", "sample_stats", "observed_data", "log_likelihood"):
        assert get_layout(turing_result[group]) == get_layout(nutpie_result[group])


@pytest.mark.parametrize("metric", ["diagonal", "dense"])
def test_turing_chain_depends_only_on_seed(metric, julia_project, binary_data):
    def sample_flux(**options):
        idata = vg.sample(
            BINARY, BINARY_PRIORS, binary_data, draws=50, tune=200, metric=metric, **options
        )
        return idata.posterior["comp.flux"].values

    three_chains = sample_flux(chains=3, seed=5)
    assert np.array_equal(three_chains[:1], sample_flux(chains=1, seed=5))
    assert not np.array_equal(three_chains[0], three_chains[1])
    assert not np.array_equal(three_chains[:1], sample_flux(chains=1, seed=6))
    assert three_chains.mean() == pytest.approx(0.01, rel=0.1)


COUNTING_SHAPE_SOURCE = """
const GRADIENT_COUNT = Threads.Atomic{Int}(0)
@shape struct CountingShape
    amps::Vector
end
function Virgil.lower(shape::CountingShape, context::Virgil.Context{T}) where {T}
    Threads.atomic_add!(GRADIENT_COUNT, 1)
    return Virgil.Leaf(Virgil.Point(), T[])
end
"""


@pytest.mark.parametrize("size", [4, 400])
def test_turing_evaluates_one_gradient_per_leapfrog_step(size, julia_project, binary_data):
    load_turing()
    scene = vg.julia_shape(COUNTING_SHAPE_SOURCE)(np.zeros(size))
    posterior = vg.Posterior(scene, {"amps": dist.Normal()}, binary_data)
    whitened_density = call(
        "build_whitened_density", posterior.handle, np.zeros(size), np.empty((0, 0)), 1
    )
    source = "s -> Threads.atomic_xchg!(parentmodule(typeof(s)).GRADIENT_COUNT, 0)"
    pop_gradient_count = call("evaluate", source)
    gradient_counts, step_counts = [], []
    for draws in (10, 40):
        call("apply", pop_gradient_count, scene.handle)
        settings = build_nuts_settings([0], draws, 20, 0.8, 10, "diagonal")
        arguments = whitened_density, np.ones((1, size)), settings
        ((_, statistics),) = call_monitored(
            "run_turing_chains", *arguments, progress=step_counts.append
        )
        gradient_counts.append(call("apply", pop_gradient_count, scene.handle))
        assert step_counts[-1] == 20 + draws
    assert gradient_counts[1] - gradient_counts[0] == statistics["n_steps"][10:].sum()


def test_sample_raises_on_missing_turing():
    if has_package("Turing"):
        pytest.skip("Turing is installed")
    for invalid_call in (
        lambda: vg.sample(BINARY, BINARY_PRIORS, engine="turing"),
        lambda: vg.sample_turing("@model f() = x ~ Normal()"),
    ):
        with pytest.raises(vg.VirgilError, match="virgil setup"):
            invalid_call()
