"""Priors for reconstructing an `Image`."""

from virgil import dist
from virgil.errors import VirgilError
from virgil.fields import Field
from virgil.parameters.paths import find_nodes

from .component import Component
from .image import Image
from .process_priors import Bounds

PIXEL_PRIOR_SIGMA = 100.0  # in log-brightness; wide enough not to influence the image


def image_priors(scene: Component) -> dict[str, dist.Prior]:
    """Build priors that free the pixels of every `Image` in a scene.

    A field's latents get Normal(0, 1). An array of pixels gets an uninformative prior, and so
    needs a regulariser.

    Parameters
    ----------
    scene : Component
        An `Image`, or a scene that contains at least one.

    Returns
    -------
    dict of str to Prior
        The priors, by path.

    Raises
    ------
    VirgilError
        If `scene` contains no `Image`.
    """
    priors: dict[str, dist.Prior] = {}
    for prefix, image in find_nodes(scene, Image):
        path = f"{prefix}log_brightness"
        if isinstance(image.log_brightness, Field):
            priors[f"{path}.latent"] = dist.Normal(0, 1)
        else:
            priors[path] = dist.Normal(image.get_start("log_brightness").mean(), PIXEL_PRIOR_SIGMA)
    if not priors:
        raise VirgilError("scene contains no Image")
    return priors


def multipole_field_priors(
    path: str = "env.log_brightness",
    sigma: Bounds = (0.05, 5.0),
    length_r: Bounds = (0.5, 50.0),
    length_theta: Bounds = (0.1, 6.0),
) -> dict[str, dist.Prior]:
    """Build log-uniform priors for the hyperparameters of a `MultipoleField`.

    Parameters
    ----------
    path : str, default "env.log_brightness"
        Path of the field.
    sigma : (float, float), default (0.05, 5.0)
        Bounds of the standard deviation.
    length_r : (float, float), default (0.5, 50.0)
        Bounds of the radial correlation length (mas).
    length_theta : (float, float), default (0.1, 6.0)
        Bounds of the azimuthal correlation length (radians).

    Returns
    -------
    dict of str to Prior
        The three priors, by path.
    """
    scales = {"sigma": sigma, "length_r": length_r, "length_theta": length_theta}
    return {f"{path}.{name}": dist.LogUniform(*bounds) for name, bounds in scales.items()}
