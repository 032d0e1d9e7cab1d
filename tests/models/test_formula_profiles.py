"""`RadialExpression` and `TabulatedProfile`."""

import numpy as np
import pytest

import virgil as vg
from tests.support.formula_sweep import compute_profile_errors
from tests.support.gradients import compute_gradient_error
from tests.support.reference_rings import MAS
from virgil import RADIUS, Parameter, dist

U, V = np.random.default_rng(0).uniform(-90, 90, (2, 20))
FORMULA = vg.RadialExpression(1 + 2 * RADIUS, 1, 6)
TABLE = vg.TabulatedProfile([1, 2.5, 6], [3, 6, 13])
EQUIVALENT_SUM = vg.RadialSum(
    flat=(vg.RadialPowerLaw(1, 6, 0), 35 / 2), ramp=(vg.RadialPowerLaw(1, 6, 1), 430 / 3)
)


@pytest.mark.parametrize("seed", range(5))
def test_random_profiles_match_dense_quadrature(seed):
    errors = compute_profile_errors(np.random.default_rng(seed))
    assert {name: error for name, error in errors.items() if not error < 1e-6} == {}


@pytest.mark.parametrize("profile", [FORMULA, TABLE], ids=["formula", "table"])
def test_profile_combines_with_gaps_sums_harmonics_and_heights(profile):
    def build_disk(base):
        return vg.MultipoleDisk(
            vg.RadialSum(a=vg.Gap(base, 3, 0.1), b=(vg.GaussianRing(2, 0.4), 0.3)),
            vg.Harmonics([vg.RadialPower(0.2, 0.5, 4)], [0.3]),
            vg.Cone(70),
            inc=40,
            pa=20,
        )

    actual, expected, radii = build_disk(profile), build_disk(EQUIVALENT_SUM), np.arange(0.1, 8)
    assert actual.model(U, V, 2e-6) == pytest.approx(expected.model(U, V, 2e-6), abs=1e-7)
    assert actual.radial_profile(radii) == pytest.approx(expected.radial_profile(radii), rel=1e-7)
    assert actual.render(32, 16.0) == pytest.approx(expected.render(32, 16.0), abs=1e-4)


def test_constant_formula_is_a_uniform_disk():
    disk = vg.MultipoleDisk(vg.RadialExpression(2.0, 0, 3))
    assert disk.model(U, V, 2e-6) == pytest.approx(vg.UniformDisk(6).model(U, V, 2e-6), abs=1e-7)


def test_formula_that_diverges_at_its_outer_radius_has_the_exact_visibility_and_gradient():
    radius = Parameter("radius", 2.0)
    shell = vg.MultipoleDisk(vg.RadialExpression(1 / np.sqrt(radius**2 - RADIUS**2), 0, radius))
    expected = np.sinc(4 * np.hypot(U, V) * MAS / 2e-6)
    assert shell.model(U, V, 2e-6) == pytest.approx(expected, abs=1e-6)
    data = vg.simulate(shell.set("radius", 2.1), vg.vlti(observables=["v2"]))
    posterior = vg.Posterior(shell, {"radius": dist.Normal(2, 0.1)}, data)
    assert compute_gradient_error(posterior, posterior.start, step=0.03) < 1e-4


def test_fit_recovers_a_formula_parameter_and_tabulated_intensities():
    formula = vg.RadialExpression(np.exp(-RADIUS / Parameter("scale", 0.6)), 0, 2)
    table = vg.TabulatedProfile([2, 3.5, 5], [1.0, 0.2, 0.6])
    truth = vg.MultipoleDisk(vg.RadialSum(core=formula, ring=table))
    priors = {"scale": dist.Uniform(0.1, 3), "profile.ring.intensity": dist.Uniform(0, 1)}
    data = vg.simulate(truth, vg.vlti("medium", observables=["v2"]).with_errors(v2=1e-4))
    start = truth.set(list(priors), [1.0, [0.5, 0.5, 0.5]])
    result = vg.fit(start, priors, data, starts=1, progress=False)
    intensity = result.values["profile.ring.intensity"]
    assert result.values["scale"] == pytest.approx(0.6, abs=0.01)
    assert intensity / intensity[0] == pytest.approx(table.intensity, abs=0.01)
    (line, *_) = vg.plots.radial_profile(result).lines
    expected = truth.radial_profile(line.get_xdata())
    assert line.get_ydata() == pytest.approx(expected, abs=0.02 * expected.max())


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (vg.TabulatedProfile([1, 2], [1]), "same length >= 2"),
        (vg.TabulatedProfile([2, 1], [1, 1]), "strictly increasing"),
        (vg.TabulatedProfile([1, 2], [0, 0]), "flux must be finite and > 0"),
        (vg.RadialExpression(RADIUS, 2, 1), "r_in < r_out"),
        (vg.RadialExpression(np.sqrt(3 - RADIUS), 0, 4), "intensity must be finite, got NaN at 3"),
        (vg.RadialExpression(RADIUS**-2, 0, 4), "too singular to integrate at 0.0 mas"),
        (vg.RadialExpression(1 / abs(RADIUS - 1), 0, 4), "too singular to integrate at 1.0 mas"),
        (vg.RadialExpression(2 + np.sin(1e9 * RADIUS), 0, 4), "varies too fast"),
    ],
)
def test_model_raises_on_invalid_profile(profile, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.MultipoleDisk(profile).model(U, V, 2e-6)


@pytest.mark.parametrize(
    "profile", [vg.TabulatedProfile([1, 2], [1, -0.1]), vg.RadialExpression(3.9 - RADIUS, 0, 4)]
)
def test_negative_intensity_is_unphysical(profile):
    assert "intensity must be >= 0" in vg.MultipoleDisk(profile).unphysical_reason()
