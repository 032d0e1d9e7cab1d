"""Detection of a free-form profile that is truncated by its outer radius."""

import numpy as np

from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.node import Node

from .multipole import MultipoleDisk
from .profiles import RadialGP

OUTER_FRACTION = 0.1
"""The fraction of a profile's range, next to `r_out`, that counts as its edge."""
MIN_EDGE_FLUX = 0.05
"""The minimum flux in the edge for a warning, as a fraction of the profile's flux."""
MIN_BRIGHTNESS_RATIO = 1.2


def describe_outer_flux(scene: Node) -> str | None:
    """Return a warning if flux accumulates at the `r_out` of a `RadialGP` in `scene`, else None.

    The outer tenth of the range must contain over 5% of the profile's flux, and be on
    average over 20% brighter than the tenth inside it.
    """
    messages = []
    for path, profile in fold_expressions(scene).walk():
        if not isinstance(profile, RadialGP) or profile._expressions:
            continue
        edges = profile.r_out - (profile.r_out - profile.r_in) * OUTER_FRACTION * np.arange(3)
        nodes = profile.nodes()
        areas = np.polynomial.legendre.leggauss(nodes.size)[1] * nodes
        fluxes = areas * MultipoleDisk(profile).radial_profile(nodes)
        is_edge, is_adjacent = nodes > edges[1], (nodes <= edges[1]) & (nodes > edges[2])
        edge_flux = fluxes[is_edge].sum() / fluxes.sum()
        # Mean brightnesses, cross-multiplied because a zone may have no node.
        edge_brightness = fluxes[is_edge].sum() * areas[is_adjacent].sum()
        adjacent_brightness = fluxes[is_adjacent].sum() * areas[is_edge].sum()
        is_increasing = edge_brightness > MIN_BRIGHTNESS_RATIO * adjacent_brightness
        if edge_flux > MIN_EDGE_FLUX and is_increasing:
            messages.append(
                f"Flux accumulates at {path}.r_out={profile.r_out:g} mas: the outer tenth of the "
                f"range contains {edge_flux:.0%} of the profile's flux, and the brightness "
                "increases there. The source probably extends further: raise r_out, or fit the "
                "flux of a Resolved component."
            )
    return " ".join(messages) or None
