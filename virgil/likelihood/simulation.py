"""Simulated observations of a scene."""

from virgil import core
from virgil.data import OIData, chara, vlti
from virgil.data.continua import minimize_degrees
from virgil.errors import VirgilError
from virgil.models import Component

from .noise import Noise
from .posterior import Posterior
from .seeds import spawn_seeds

LAYOUTS = {"vlti": vlti, "chara": chara}


def simulate(
    scene: Component, data: OIData | str, seed: int = 0, noise: Noise | str | None = "quoted"
) -> OIData:
    """Simulate an observation of a scene.

    Parameters
    ----------
    scene : Component
        The model to observe.
    data : OIData, "vlti" or "chara"
        The baselines, channels, times and errors to use. A name selects a default night.
    seed : int, default 0
        The seed of the noise.
    noise : "quoted", Noise or None, default "quoted"
        "quoted" draws from the errors of `data`, with the correlations of the likelihood. A `Noise`
        draws from that noise model, and None adds no noise.

    Returns
    -------
    OIData
        `data`, with its values replaced.

    Raises
    ------
    VirgilError
        If `data` is neither an `OIData` nor the name of an array.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(1.0), "vlti", seed=1)
    >>> list(data)
    ['v2', 'cp']
    """
    if isinstance(data, str) and data.lower() in LAYOUTS:
        data = LAYOUTS[data.lower()]()
    if not isinstance(data, OIData):
        raise VirgilError(f'simulate needs an OIData, "vlti" or "chara", got {data!r}')
    # The continuum of the template's values must not distort the simulated spectra.
    contents = minimize_degrees(data._contents)
    template = data if contents is None else OIData.from_contents(contents)
    posterior = Posterior(scene, {}, template, noise=noise)
    arguments = posterior.likelihood, posterior.start_values
    if noise is None:
        (table,) = core.compute_predictions(*arguments)
    else:
        (table,) = core.simulate_data(*arguments, spawn_seeds(seed, 1)[0])
    values = {name: table[name] for name in data}
    return OIData.from_contents(
        data.with_values(values)._contents.with_realization(*values.values())
    )
