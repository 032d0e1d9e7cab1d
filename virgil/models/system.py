"""Scenes composed of other components."""

from collections.abc import Mapping

from virgil.errors import VirgilError
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.expressions.expression import CALLABLE_ADVICE
from virgil.parameters.metadata import Children, Degrees, Mas
from virgil.parameters.node import merge_children, node
from virgil.parameters.paths import find_nodes
from virgil.spectra import Flux

from .component import Component
from .orbits import apply_orbital_motion


@node
class System(Component):
    """The flux-weighted mean of named components, which are accessed by path or as attributes.

    Only flux ratios can be measured, so keep one component's flux fixed.

    Parameters
    ----------
    components : mapping of str to Component, optional
        Components, by name.
    flux : float or Spectrum, default 1.0
        Total flux, if the system is nested in another.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    **named : Component
        Further components, as keywords.

    Raises
    ------
    VirgilError
        If there is no component, or a name is repeated, reserved or not an identifier.

    Examples
    --------
    >>> scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.1, dra=6, ddec=-28))
    >>> scene.comp.flux
    0.1
    >>> scene.set("star.diam", 1.2).star
    UniformDisk(diam=1.2)
    """

    components: Children
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0

    def __init__(
        self,
        components: Mapping[str, Component] | None = None,
        /,
        *,
        flux: Flux = 1.0,
        dra: float = 0.0,
        ddec: float = 0.0,
        **named: Component,
    ) -> None:
        components = merge_children(System, components, named)
        self.__dict__.update(components=components, flux=flux, dra=dra, ddec=ddec)
        self.__post_init__()

    def __post_init__(self) -> None:
        for name, component in self.components.items():
            if not isinstance(component, Component):
                hint = f". {CALLABLE_ADVICE}" if callable(component) else ""
                raise VirgilError(f"System.{name} must be a component, got {component!r}{hint}")
        super().__post_init__()

    def at(self, mjd: float) -> Component:
        return Component.at(apply_orbital_motion(self._fold_at(mjd), mjd), mjd)

    def resolved(self) -> System:
        """Replace every `Parameter`, `Reference` and `geometry_from` tie by its current values.

        Returns
        -------
        System
            An equivalent scene whose components can be evaluated individually.
        """
        scene = fold_expressions(self)
        changes = {
            prefix + name: replacement
            for prefix, system in find_nodes(scene, System)
            for name, component in system.components.items()
            if (replacement := component.with_siblings(system.components)) is not component
        }
        return scene.set(list(changes), changes.values())


@node
class Rotated(Component):
    """A component rotated about the phase centre.

    Parameters
    ----------
    source : Component
        The component to rotate.
    rotation_deg : float
        Rotation angle (degrees), from North through East.
    """

    source: Component
    rotation_deg: Degrees
