"""The accuracy of the pixel models, and the reconstruction of the 2004 contest image."""

import sys
import time
from pathlib import Path

import numpy as np

import virgil as vg
from tests.support.methods import force_method

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tests.support.reference_pixels import build_flared_points, build_image_points  # noqa: E402
from tests.support.scenes import compute_fourier_sum  # noqa: E402

CONTEST_PATH = ROOT.parent / "shared" / "data" / "contest_2004_image" / "contest-2004-obj1.oifits"
DISC_COUNT = 150
rng = np.random.default_rng(0)


def compute_table_error(
    scene: vg.Component, sky: tuple, sample_count: int, reference_count: int, max_baseline: float
) -> float:
    u, v = rng.uniform(-max_baseline, max_baseline, (2, sample_count))
    u[0] = v[0] = 0
    expected = compute_fourier_sum(
        lambda _: sky, u[:reference_count], v[:reference_count], np.full(reference_count, 1.6e-6)
    )
    with force_method("table"):
        return np.abs(scene.model(u, v, 1.6e-6)[:reference_count] - expected).max()


def compute_image_error(log_brightness: np.ndarray, sample_count: int) -> float:
    image = vg.Image(log_brightness, 0.3, rotation_deg=20.0)
    return compute_table_error(image, build_image_points(image), sample_count, 500, 200.0)


def draw_disc() -> vg.Component:
    disc_class, low, high = [
        (vg.FlaredDiskHG, -0.9, 0.95),
        (vg.FlaredDiskGaussian, 4, 180),
        (vg.FlaredDiskPowerLaw, 0, 30),
    ][rng.integers(3)]
    radius = rng.uniform(2, 15)
    return disc_class(
        low + (high - low) * rng.random() ** (1 if disc_class is vg.FlaredDiskHG else 3),
        radius=radius,
        fwhm=radius * 10 ** rng.uniform(-1.2, 0.3),
        inc=rng.uniform(0, 88),
        pa=rng.uniform(0, 360),
        skew=rng.uniform(-5, 5),
        aspect=rng.uniform(0, 0.4),
        flaring=rng.uniform(0.8, 1.6),
        symmetric=rng.choice([0, 0.1]),
    )


def check_accuracy() -> None:
    corner_image = np.zeros((64, 64))
    corner_image[0, 0] = 50
    errors = {
        f"{name}, {sample_count:,} samples": compute_image_error(log_brightness, sample_count)
        for name, log_brightness in [
            ("random pixels", rng.normal(size=(64, 64))),
            ("one corner", corner_image),
        ]
        for sample_count in (1000, 10_000)
    }
    discs = [draw_disc() for _ in range(DISC_COUNT)]
    disc_errors = [
        compute_table_error(disc, build_flared_points(disc, nodes=700), 5, 5, 100.0)
        for disc in discs
    ]
    errors[f"{DISC_COUNT} random flared discs with no grid"] = max(disc_errors)
    for name, error in errors.items():
        print(f"{name}: {error:.1e}")
    print("disc with the maximum error:", discs[np.argmax(disc_errors)])
    assert max(errors.values()) < 1e-6


def check_contest_image() -> None:
    start_time = time.perf_counter()
    start = vg.Image.from_model(vg.GaussianDisk(2.5), 100, 0.24)
    regularizers = [vg.TSV(1e6), vg.Centroid(0.5)]
    result = vg.fit(
        start, vg.image_priors(start), vg.OIData(CONTEST_PATH), regularizers=regularizers
    )
    seconds = time.perf_counter() - start_time
    print(f"contest image: reduced χ² {result.reduced_chi2:.2f} in {seconds:.1f} s")
    assert result.converged and result.reduced_chi2 < 1.3 and seconds < 20


if __name__ == "__main__":
    check_accuracy()
    check_contest_image()
