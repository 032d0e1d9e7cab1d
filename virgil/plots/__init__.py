"""Figures of data, scenes and results.

Single-panel functions take `ax=` and return that `Axes`; the others return a `Figure`.
"""

from .chi2 import chi2_map
from .coverage import uv_coverage
from .figures import data_and_model, posterior_image, summary
from .fluxes import sed
from .images import image
from .line_maps import channel_maps, velocity_field
from .line_spectra import spectra
from .marginals import corner
from .observables import observable, residuals
from .orbit_aliases import orbit_search
from .orbits import orbit, orbit_summary, velocities
from .photocenters import photocenter_track
from .profiles import radial_profile
from .search import contrast_curve, detection_map, limit_map, limits
from .surface import plot_surface

__all__ = [
    "channel_maps",
    "chi2_map",
    "contrast_curve",
    "corner",
    "data_and_model",
    "detection_map",
    "image",
    "limit_map",
    "limits",
    "observable",
    "orbit",
    "orbit_search",
    "orbit_summary",
    "photocenter_track",
    "plot_surface",
    "posterior_image",
    "radial_profile",
    "residuals",
    "sed",
    "spectra",
    "summary",
    "uv_coverage",
    "velocities",
    "velocity_field",
]
