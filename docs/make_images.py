"""Render the gallery's images and the README's figure."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import virgil as vg
from virgil import dist

IMAGE_DIRECTORY = Path(__file__).with_name("images")
RNG = np.random.default_rng(4)
RING_PARAMETERS = {"radius": 5.0, "fwhm": 2.2, "inc": 50, "pa": 30, "skew": 1.0}
GALLERY = [
    vg.GaussianDisk(2.5),
    vg.EllipticalGaussian(9, 0.5, 30),
    vg.UniformDisk(12),
    vg.LimbDarkenedDisk(12, [0.6]),
    vg.QuadraticLimbDarkenedDisk(12, 0.7, 0.3),
    vg.SquareRootLimbDarkenedDisk(12, 0.7, 0.3),
    vg.PowerLawLimbDarkenedDisk(12, 0.5),
    vg.ClaretLimbDarkenedDisk(12, [0.7, 0.3, -0.3, 0.1]),
    vg.TabulatedLimbDarkenedDisk(12, [0, 0.6, 0.65, 1], [0, 0.1, 0.6, 1], diam_ratio=0.78),
    vg.Crescent(6.5, 4.5, 0.8, 0.6, 60),
    vg.ArchimedeanSpiral(4, 2, 1.2, inc=35, node=30, fade=0.6),
    vg.Blurred(vg.MultipoleDisk(vg.ThinRing(5)), 2.5, 0.5),
    vg.Inclined(vg.Crescent(7, 4.5, 0.5, 0.4, 120), 55, 30),
    vg.GravityDarkenedStar(14, omega=0.9, inc=60, pa=30),
    vg.SpottedStar(14, 70, 20, None, 0, 0.3, [35, -15], [-25, 35], [20, 13], [0.2, 0.4]),
    vg.ModulatedGaussianRim(12, 2, 50, 30, [0.7], [120]),
    vg.GaussianArc(5.5, 1.5, 9, pa=40),
    vg.TruncatedCone(5, 35, 3, 2, 1, tilt=40, pa=60),
    vg.MultipoleDisk(
        vg.Gap(vg.RadialPowerLaw(2, 8, index=-1), 5, 0.6), vg.Harmonics(w=[0.3j]), inc=40, pa=30
    ),
    vg.TemperatureDisk(2, 9, 2500, -0.4, inc=50, pa=30),
    vg.LineDisk(vg.RadialPowerLaw(1, 8, index=-1), 1.6495e-6, 1e-9, 350, 1, 50, inc=45, pa=30),
    vg.FlaredDiskHG(0.3, **RING_PARAMETERS),
    vg.FlaredDiskGaussian(60, **RING_PARAMETERS),
    vg.FlaredDiskPowerLaw(6, **RING_PARAMETERS),
    vg.Image(
        vg.GaussianField(
            RNG.normal(size=(48, 48)), 0.7, 2.0, mean=vg.GaussianDisk(3.0).render(48, 18.0)
        ),
        0.375,
    ),
    vg.ImageCube(
        [vg.ModulatedGaussianRim(diam, 1.5, 45, 30).render(64, 18.0) for diam in (6, 13)],
        [1e-6, 2e-6],
        18 / 64,
    ),
]


def render_gallery() -> None:
    for model in GALLERY:
        pixels = model.render(140, 18.0) ** 0.7
        path = IMAGE_DIRECTORY / f"{type(model).__name__}.png"
        plt.imsave(path, pixels, cmap="inferno", vmin=0)


def plot_readme_figure() -> None:
    rim = vg.ModulatedGaussianRim(6, 1.2, 45, 60, 0.6, 150, flux=0.8)
    scene = vg.System(star=vg.UniformDisk(0.4), rim=rim)
    priors = {"rim.diam": dist.Uniform(2, 12), "rim.inc": dist.IsotropicInclination(0, 90)}
    best = vg.fit(scene, priors, vg.simulate(scene, vg.vlti("medium"), seed=0))
    figure, axes = plt.subplots(1, 3, figsize=(9, 2.6), layout="constrained")
    vg.plots.observable(best, "v2", ax=axes[0], colorbar=False)
    vg.plots.observable(best, "cp", ax=axes[1], colorbar=False)
    vg.plots.image(best, ax=axes[2], colorbar=False)
    figure.savefig(IMAGE_DIRECTORY / "fit.png", dpi=110)


if __name__ == "__main__":
    render_gallery()
    plot_readme_figure()
