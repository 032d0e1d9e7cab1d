"""Priors for the Gaussian processes in a scene."""

from virgil import dist
from virgil.errors import VirgilError
from virgil.parameters.metadata import ProcessRole, get_field_metadata
from virgil.parameters.node import Node
from virgil.parameters.paths import find_nodes
from virgil.parameters.validation import to_float_array

type Bounds = tuple[float, float]


def gp_priors(
    model: Node,
    sigma: Bounds | None = None,
    ell: Bounds | None = None,
    ell_theta: Bounds | None = None,
) -> dict[str, dist.Prior]:
    """Build the priors of every Gaussian process in a scene.

    Latents get standard normal priors. A hyperparameter gets a log-uniform prior if its bounds are
    passed, and is otherwise fixed. Add the priors of the scene's other parameters to the result.

    Parameters
    ----------
    model : Component
        The scene.
    sigma : (float, float), optional
        Bounds of every standard deviation.
    ell : (float, float), optional
        Bounds of every radial or spatial correlation length (mas).
    ell_theta : (float, float), optional
        Bounds of every azimuthal correlation length: mas for a `MultipoleKernel`, and radians for a
        `MultipoleField`.

    Returns
    -------
    dict of str to Prior
        The priors, by path.

    Raises
    ------
    VirgilError
        If `model` has no Gaussian process, or bounds do not satisfy 0 < low < high.

    Examples
    --------
    >>> vg.gp_priors(vg.MultipoleDisk(vg.RadialGP(1.5, 13)), sigma=(0.1, 3))
    {'profile.z': Normal(0, 1), 'profile.sigma': LogUniform(0.1, 3)}
    """
    role_priors: dict[ProcessRole, dist.Prior] = {ProcessRole.LATENT: dist.Normal(0.0, 1.0)}
    for name, bounds in {"sigma": sigma, "ell": ell, "ell_theta": ell_theta}.items():
        if bounds is not None:
            role_priors[ProcessRole[name.upper()]] = _build_log_uniform(name, bounds)
    parameters = model.parameters()
    priors = {
        prefix + name: prior
        for prefix, part in find_nodes(model, Node)
        for role, prior in role_priors.items()
        for name, field in get_field_metadata(type(part)).items()
        if field.process_role is role and prefix + name in parameters
    }
    if not priors:
        raise VirgilError("model contains no Gaussian process, such as a RadialGP")
    return priors


def _build_log_uniform(name: str, bounds: Bounds) -> dist.Prior:
    values = to_float_array(bounds, name, unit="" if name == "sigma" else "mas")
    if values.shape != (2,) or not 0 < values[0] < values[1]:
        raise VirgilError(f"{name} must be (low, high) with 0 < low < high, got {bounds}")
    return dist.LogUniform(*values)
