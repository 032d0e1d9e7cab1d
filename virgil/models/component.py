"""The base class of every source model."""

import operator
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.metadata import ComplexArray, FloatArray
from virgil.parameters.node import Node, node
from virgil.parameters.validation import to_float_array, to_integer
from virgil.spectra import H_BAND
from virgil.units import convert_bandwidths, convert_units, convert_wavelengths

MAX_RENDER_PIXELS = 8192


@node
class Component(Node):
    """The base class of sources: a shape, or a `System` of them.

    `flux` is a weight relative to the other components of a `System`, as a number or a spectrum.
    `dra` is East and `ddec` North of the phase centre, in mas.
    """

    _is_component = True

    def model(
        self, u: ArrayLike, v: ArrayLike, wavel: ArrayLike, *, mjd: ArrayLike | None = None
    ) -> ComplexArray:
        """Compute the normalised complex visibility.

        Parameters
        ----------
        u, v : array_like
            East and North components of the baselines (m).
        wavel : array_like
            Wavelengths (m).
        mjd : array_like, optional
            Times (MJD). Required if the scene depends on time.

        Returns
        -------
        numpy.ndarray
            The visibilities, with the broadcast shape of the arguments.

        Raises
        ------
        VirgilError
            If the arguments do not broadcast, or a parameter is invalid.

        Examples
        --------
        >>> print(f"{abs(vg.UniformDisk(1.0).model(100.0, 0.0, 2.2e-6)):.2f}")
        0.94
        """
        return smeared_model(self, u, v, wavel, 0.0, mjd=mjd)

    def render(
        self,
        npix: int = 256,
        fov_mas: float = 200.0,
        *,
        wavel: float | None = None,
        mjd: float | None = None,
    ) -> FloatArray:
        """Render an image of the scene, without its `Resolved` components.

        Parameters
        ----------
        npix : int, default 256
            Pixels per side, at most 8192.
        fov_mas : float, default 200.0
            Width of the field of view (mas).
        wavel : float, optional
            Wavelength (m); by default the scene's first `wavel0`, or 1.65e-6.
        mjd : float, optional
            Time (MJD). Required if the scene depends on time.

        Returns
        -------
        numpy.ndarray
            Pixel fluxes of shape (`npix`, `npix`) that sum to 1. Row 0 is North, column 0 East.

        Raises
        ------
        VirgilError
            If an argument or a parameter is invalid, or the scene has no flux to render.
        """
        if wavel is None:
            references = (x for path, x in self.parameters().items() if path.endswith("wavel0"))
            wavel = next(references, H_BAND)
        wavel, fov_mas = convert_wavelengths(wavel), convert_units(fov_mas, "mas", "fov_mas")
        time = None if mjd is None else float(convert_units(mjd, "MJD", "mjd"))
        npix = to_integer(operator.index(npix), "npix", 1, MAX_RENDER_PIXELS)
        image = np.empty((npix, npix))
        core.render_image(image.T, self.handle, float(fov_mas), float(wavel), time)
        return image

    def is_physical(self) -> bool:
        """Return whether every size, flux and brightness is physically possible.

        Returns
        -------
        bool
            True if `unphysical_reason` is None.
        """
        return self.unphysical_reason() is None

    def unphysical_reason(self) -> str | None:
        """Explain why `is_physical` is false.

        Returns
        -------
        str or None
            The violated constraint, or None if the scene is physical.
        """
        return core.get_unphysical_reason(self.handle)

    def with_siblings(self, siblings: Mapping[str, Component]) -> Component:
        """Resolve any tie to a sibling in a `System`.

        Parameters
        ----------
        siblings : mapping of str to Component
            The components of the enclosing `System`.

        Returns
        -------
        Component
            A copy with the tied values filled in, or the component itself if it has no tie.
        """
        return self

    def at(self, mjd: float) -> Component:
        """Return a snapshot of the scene at one time.

        Parameters
        ----------
        mjd : float or astropy.time.Time
            Time (MJD).

        Returns
        -------
        Component
            A scene that does not depend on time.
        """
        scene = self._fold_at(mjd)
        snapshots = {
            name: child.at(mjd)
            for name, child in scene.children().items()
            if isinstance(child, Component)
        }
        return scene.set(list(snapshots), snapshots.values())

    def _fold_at(self, mjd: float) -> Self:
        """The scene with numbers for its expressions, but for those of wavelength or radius."""
        if not self._expressions:
            return self
        return fold_expressions(self, MJD=float(to_float_array(mjd, "mjd", unit="MJD")))


def smeared_model(
    model: Component,
    u: ArrayLike,
    v: ArrayLike,
    wavel: ArrayLike,
    bandwidth: ArrayLike,
    *,
    mjd: ArrayLike | None = None,
) -> ComplexArray:
    """Compute the visibility with bandwidth smearing.

    The fringe of each component's offset is averaged over the spectral channel.

    Parameters
    ----------
    model : Component
        The scene.
    u, v : array_like
        East and North components of the baselines (m).
    wavel : array_like
        Central wavelengths of the channels (m).
    bandwidth : array_like
        Full widths of the channels (m).
    mjd : array_like, optional
        Times (MJD). Required if the scene depends on time.

    Returns
    -------
    numpy.ndarray
        The normalised complex visibilities, with the broadcast shape of the arguments.

    Raises
    ------
    VirgilError
        If the arguments do not broadcast, or a parameter is invalid.
    """
    wavel = convert_wavelengths(wavel)
    lengths = {"u": u, "v": v, "wavel": wavel, "bandwidth": convert_bandwidths(bandwidth, wavel)}
    columns = [to_float_array(value, name, copy=False, unit="m") for name, value in lengths.items()]
    columns.append(np.array(np.nan) if mjd is None else to_float_array(mjd, "mjd", unit="MJD"))
    try:
        values = np.empty(np.broadcast(*columns).shape, complex)
    except ValueError:
        shapes = ", ".join(str(column.shape) for column in columns if column.ndim)
        raise VirgilError(f"u, v and wavel must broadcast together, got shapes {shapes}") from None
    inputs = (
        x if x.size in (1, values.size) else np.broadcast_to(x, values.shape) for x in columns
    )
    core.fill_visibilities(values.reshape(-1), model.handle, *(x.ravel() for x in inputs))
    return values[()]
