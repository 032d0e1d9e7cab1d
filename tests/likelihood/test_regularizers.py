import numpy as np
import pytest
from scipy.special import xlogy

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.reference_pixels import build_image_points
from virgil import dist

LOG_BRIGHTNESS, PRIOR_IMAGE = np.random.default_rng(4).uniform(0.1, 2, (2, 6, 9))
IMAGE = vg.Image(LOG_BRIGHTNESS, 0.7, LOG_BRIGHTNESS > 0.4, dra=1.0, ddec=-0.5, rotation_deg=30.0)
SCENE = vg.System(star=vg.PointSource(), group=vg.System(env=IMAGE))
REGULARIZERS = [vg.TV(30.0, 0.5), vg.TSV(400.0), vg.MaxEntropy(20.0, PRIOR_IMAGE), vg.Centroid(0.3)]


def compute_squared_gradients(pixels):
    padded = np.pad(pixels, 1)
    return np.diff(padded, axis=0)[:, :-1] ** 2 + np.diff(padded, axis=1)[:-1] ** 2


def test_penalties_match_their_formulae():
    east, north, weight = build_image_points(IMAGE)
    b, q = weight / weight.sum(), PRIOR_IMAGE / PRIOR_IMAGE[IMAGE.support].sum()
    flips = [b, b[::-1], b[:, ::-1], b[::-1, ::-1]]
    expected = [
        30
        * np.mean(
            [np.sqrt(compute_squared_gradients(f) + (0.5 / b.size) ** 2).sum() for f in flips]
        ),
        400 * compute_squared_gradients(b).sum(),
        20 * xlogy(b, b / q).sum(),
        (np.sum(b * east) ** 2 + np.sum(b * north) ** 2) / 0.3**2 / 2,
    ]
    np.testing.assert_allclose([item.value(SCENE) for item in REGULARIZERS], expected, rtol=1e-10)
    flat = IMAGE.set("log_brightness", 0 * LOG_BRIGHTNESS)
    assert vg.MaxEntropy(1.0).value(flat) == pytest.approx(0, abs=1e-12)


def test_penalties_enter_the_posterior_and_its_gradient():
    paths = [path for path in SCENE.paths() if path.startswith("group.env")]
    priors = {path: dist.Normal(SCENE.get(path), 0.1) for path in paths}
    data = vg.simulate(SCENE, vg.vlti().with_errors(v2=0.5, cp=60.0), seed=0)
    original, penalised = (
        vg.Posterior(SCENE, priors, data, regularizers=regularizers)
        for regularizers in ([], REGULARIZERS)
    )
    total = sum(item.value(SCENE) for item in REGULARIZERS)
    assert original(original.start) - penalised(original.start) == pytest.approx(total)
    assert compute_gradient_error(penalised, original.start) < 1e-6


def test_regularizer_path_selects_one_image():
    scene = vg.System(a=vg.Image(PRIOR_IMAGE, 1.0), b=vg.Rotated(SCENE, 10.0))
    assert vg.TSV(1.0, "b.source.group.env").value(scene) == vg.TSV(1.0).value(IMAGE)
    assert list(vg.image_priors(scene)) == ["a.log_brightness", "b.source.group.env.log_brightness"]
    for path in (None, "c"):
        with pytest.raises(vg.VirgilError, match="must name one Image"):
            vg.TSV(1.0, path).value(scene)


@pytest.mark.parametrize(
    ("regularizer", "scene", "message"),
    [
        (vg.TV(1.0), vg.PointSource(), "requires an Image"),
        (vg.TV(-1.0), IMAGE, "weight must be >= 0, got -1"),
        (vg.MaxEntropy(1.0, PRIOR_IMAGE.T), IMAGE, "prior must have the image's shape"),
        (vg.MaxEntropy(1.0, PRIOR_IMAGE - 1), IMAGE, "prior must be > 0"),
    ],
)
def test_regularizer_raises_on_invalid_input(regularizer, scene, message):
    with pytest.raises(vg.VirgilError, match=message):
        regularizer.value(scene)


def test_fit_of_ten_thousand_pixels_recovers_source():
    truth = vg.System(a=vg.GaussianDisk(0.6, dra=-0.5), b=vg.GaussianDisk(0.5, 0.3, 2.5, 1.5))
    # On longer baselines V would vanish, and a simulated phase would mean nothing.
    data = vg.simulate(truth, vg.vlti(wavel=[1.6e-6, 2.2e-6]), seed=0)
    start = vg.Image.from_model(vg.GaussianDisk(1.5), 100, 0.12)
    best = vg.fit(start, vg.image_priors(start), data, regularizers=[vg.TSV(1e6), vg.Centroid(1.0)])
    assert best.converged
    assert best.reduced_chi2 < 1.2
    assert np.abs(abs(best.model.model(50, 30, 2e-6)) - abs(truth.model(50, 30, 2e-6))) < 0.02


def test_regularizers_apply_to_the_scene_of_every_data_set():
    data = vg.simulate(vg.GaussianDisk(1.0), "vlti")
    smooth_image, compact_image = (
        vg.Image.from_model(vg.GaussianDisk(sigma), 16, 0.5) for sigma in (1.0, 0.3)
    )

    def compute_log_density(scenes):
        posterior = vg.Posterior(
            scenes, {"dra": dist.Uniform(-1, 1)}, [data, data], regularizers=[vg.TSV(1e4)]
        )
        return posterior.value_and_grad(posterior.start)[0]

    assert compute_log_density([smooth_image, compact_image]) == pytest.approx(
        compute_log_density([compact_image, smooth_image]), abs=1e-3
    )


def test_each_distinct_scene_with_an_image_is_penalised_once():
    data, star = vg.simulate(vg.GaussianDisk(1.0), "vlti"), vg.GaussianDisk(1.0)
    smooth_image, compact_image = (
        vg.Image.from_model(vg.GaussianDisk(sigma), 16, 0.5) for sigma in (1.0, 0.3)
    )

    def compute_penalty(scenes, prior=None):
        priors = {"dra": prior or dist.Uniform(-1, 1)}
        unpenalized, penalised = (
            vg.Posterior(scenes, priors, [data, data], regularizers=regularizers)
            for regularizers in ([], [vg.TSV(1e4)])
        )
        assert penalised.value_and_grad(unpenalized.start)[0] == pytest.approx(
            penalised(unpenalized.start)
        )
        return unpenalized(unpenalized.start) - penalised(unpenalized.start)

    smooth_penalty, rough_penalty = compute_penalty(smooth_image), compute_penalty(compact_image)
    assert compute_penalty([smooth_image, smooth_image]) == pytest.approx(smooth_penalty)
    assert compute_penalty([star, smooth_image]) == pytest.approx(smooth_penalty)
    assert compute_penalty([smooth_image, compact_image]) == pytest.approx(
        smooth_penalty + rough_penalty
    )
    per_set = vg.PerSet(dist.Uniform(-1, 1))
    assert compute_penalty(smooth_image, per_set) == pytest.approx(2 * smooth_penalty)
