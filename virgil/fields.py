"""Gaussian processes for the log-brightness of an `Image`."""

import dataclasses
import operator
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.expressions.expression import contains_expression
from virgil.parameters.metadata import (
    AzimuthalLength,
    CorrelationLength,
    Degrees,
    Latent,
    Mas,
    Matrix,
    Part,
    ProcessSigma,
    Setting,
    Unit,
    Vector,
)
from virgil.parameters.node import Node, node

__all__ = ["GaussianField", "MultipoleField"]

GEOMETRY_FIELDS = ("inc", "pa", "dra", "ddec")
GRID_MARGIN = 1.2  # the default r_max_mas, divided by the disc's outer radius


@node
class Field(Node):
    """The base class of maps from whitened latents to an `Image`'s log-brightness."""


@node
class GaussianField(Field):
    """A stationary Gaussian process on the pixels, about the logarithm of a template.

    Parameters
    ----------
    latent : array_like
        Whitened cosine (DCT-II) coefficients, with the image's shape. Their prior is Normal(0, 1).
    sigma : float, default 1.0
        Standard deviation of the log-brightness, averaged over the pixels.
    length_mas : float or (float, float), default 1.0
        Correlation length (mas), or one each for the vertical and the horizontal axis.
    order : float, default 2.0
        Exponent of the power spectrum (1/length² + k²) ** -order. Never fitted.
    mean : array_like, optional
        Template image; uniform by default. Never fitted.
    mean_floor : float, default 1e-3
        Added to the template, as a fraction of its peak. Never fitted.
    """

    latent: Latent[Matrix]
    sigma: ProcessSigma = 1.0
    length_mas: CorrelationLength[Part] = 1.0
    order: Setting[float] = 2.0
    mean: Setting[Matrix | None] = None
    mean_floor: Setting[float] = 1e-3


@node
class MultipoleField(Field):
    """A Gaussian process on a polar grid in the plane of a disc.

    Only `latent`, `sigma`, the two correlation lengths and the geometry can be fitted.

    Parameters
    ----------
    latent : array_like
        Whitened values, with a row for each radius and a column for each azimuth.
    image_shape : (int, int)
        Number of rows and columns of the `Image`.
    r_max_mas : float
        Outermost radius of the grid (mas).
    r_min_mas : float, default 0.0
        Innermost radius of the grid (mas).
    sigma : float, default 1.0
        Standard deviation of the log-brightness.
    length_r : float, optional
        Radial correlation length (mas); 5 `spacing` by default.
    length_theta : float, default 1.0
        Azimuthal correlation length (radians).
    inc, pa : float, default 0.0
        Inclination, and position angle of the major axis (degrees), in the frame of the pixels.
    dra, ddec : float, default 0.0
        Centre of the disc (mas), in the frame of the pixels.
    nu : {0.5, 1.5, 2.5, inf}, default 1.5
        Matérn smoothness in radius.
    mean : array_like, optional
        Template image; uniform by default.
    mean_floor : float, default 1e-3
        Added to the template, as a fraction of its peak.
    outside : float, default -20.0
        Log-brightness beyond the grid.
    nu_theta : {0.5, 1.5, 2.5, inf}, optional
        Matérn smoothness in azimuth; `nu` by default.
    geometry_from : str, optional
        Name of the image's sibling in a `System` to which the geometry is tied. `inc`, `pa`, `dra`
        and `ddec` are then not parameters, and are moved to `fallback`.
    fallback : array_like, optional
        The `inc`, `pa`, `dra` and `ddec` of a tied field whose image is evaluated outside its
        `System`. The constructor sets it.
    """

    latent: Latent[Matrix]
    image_shape: Setting[tuple[int, int]]
    r_max_mas: Setting[Mas]
    r_min_mas: Setting[Mas] = 0.0
    sigma: ProcessSigma = 1.0
    length_r: CorrelationLength[float | None] = None
    length_theta: AzimuthalLength[Annotated[float, Unit("rad")]] = 1.0
    inc: Degrees | None = 0.0
    pa: Degrees | None = 0.0
    dra: Mas | None = 0.0
    ddec: Mas | None = 0.0
    nu: Setting[Any] = 1.5
    mean: Setting[Matrix | None] = None
    mean_floor: Setting[float] = 1e-3
    outside: Setting[float] = -20.0
    nu_theta: Setting[Any] = None
    geometry_from: Setting[str | None] = None
    fallback: Setting[Vector | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        state, sibling = self.__dict__, self.geometry_from
        try:
            row_count, column_count = map(operator.index, self.image_shape)
            state.update(image_shape=(row_count, column_count), nu=float(self.nu))
            state.update(nu_theta=None if self.nu_theta is None else float(self.nu_theta))
        except TypeError, ValueError:
            raise VirgilError(
                "MultipoleField.image_shape must be two integers, and nu and nu_theta numbers; "
                f"got {self.image_shape!r}, {self.nu!r} and {self.nu_theta!r}"
            ) from None
        if not isinstance(sibling, str | None):
            raise VirgilError(f"MultipoleField.geometry_from must be a string, got {sibling!r}")
        if self.length_r is None:
            state["length_r"] = 5 * self.spacing
        geometry = [state[name] for name in GEOMETRY_FIELDS]
        if None not in geometry and sibling is not None:
            if contains_expression(geometry):
                raise VirgilError(
                    "a MultipoleField with geometry_from cannot have an expression as its geometry"
                )
            state.update(dict.fromkeys(GEOMETRY_FIELDS), fallback=np.array(geometry))
        elif None in geometry and (np.shape(state["fallback"]) != (4,) or sibling is None):
            raise VirgilError(
                f"MultipoleField.inc, pa, dra and ddec must be numbers, got {geometry}"
            )

    @classmethod
    def from_disk(
        cls,
        disk: Any,
        latent: ArrayLike,
        image_shape: tuple[int, int],
        r_max_mas: float | None = None,
        geometry_from: str | None = None,
        **options: Any,
    ) -> Self:
        """Build a field with the geometry of a disc.

        Parameters
        ----------
        disk : Component
            A model with `inc`, `pa`, `dra` and `ddec`, which are copied.
        latent : array_like
            Whitened values, with a row for each radius and a column for each azimuth.
        image_shape : (int, int)
            Number of rows and columns of the `Image`.
        r_max_mas : float, optional
            Outermost radius (mas). For a `MultipoleDisk` it defaults to 1.2 times the outer radius
            of the profile; other models require it.
        geometry_from : str, optional
            Name of `disk` in its `System`, to tie the geometry instead of copying it.
        **options
            Passed to `MultipoleField`.

        Returns
        -------
        MultipoleField
            The field.

        Raises
        ------
        VirgilError
            If `disk` has no geometry, or `r_max_mas` is required and missing.
        """
        type_name = type(disk).__name__
        if not all(hasattr(disk, name) for name in GEOMETRY_FIELDS):
            raise VirgilError(f"disk must have inc, pa, dra and ddec, got a {type_name}")
        if r_max_mas is None:
            if not hasattr(disk, "radial_range"):
                raise VirgilError(f"r_max_mas is required for a {type_name}")
            r_max_mas = GRID_MARGIN * disk.radial_range()[1]
        options = {name: getattr(disk, name) for name in GEOMETRY_FIELDS} | options
        return cls(latent, image_shape, r_max_mas, geometry_from=geometry_from, **options)

    @property
    def spacing(self) -> float:
        """The distance between radial nodes (mas)."""
        return (self.r_max_mas - self.r_min_mas) / max(len(self.latent) - 1, 1)

    def polar_values(self) -> np.ndarray:
        """Evaluate the field on its polar grid.

        Returns
        -------
        numpy.ndarray
            The value at each node, with the shape of `latent`.
        """
        return core.compute_polar_values(self.handle)

    def with_geometry(self, inc: float, pa: float, dra: float, ddec: float) -> Self:
        """Return an untied copy with an explicit geometry.

        Parameters
        ----------
        inc, pa : float
            Inclination and position angle (degrees), in the frame of the pixels.
        dra, ddec : float
            Centre of the disc (mas), in the frame of the pixels.

        Returns
        -------
        MultipoleField
            The copy, whose `geometry_from` is None.
        """
        return dataclasses.replace(
            self, inc=inc, pa=pa, dra=dra, ddec=ddec, geometry_from=None, fallback=None
        )

    def children(self) -> dict[str, Any]:
        """Return the values whose path is a single name.

        Returns
        -------
        dict
            The fields other than settings and tied geometry, by name.
        """
        return {name: child for name, child in super().children().items() if child is not None}
