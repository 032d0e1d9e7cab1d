"""Line discs. Each line covers the wavelength of 1.75 µm that the contract tests use."""

import numpy as np

import virgil as vg
from tests.support.reference_lines import ReferenceDisk

from . import Case

LINE_WAVEL = 1.7503e-6


def make_line_case(disk, brightness=None):
    """Return the case of `disk` beside a point source."""

    def compute_sky(wavel):
        points = ReferenceDisk(disk, brightness)
        fluxes = np.append(points.compute_point_fluxes(wavel), 1.0)
        return np.append(points.east, 0), np.append(points.north, 0), fluxes

    scene = vg.System(star=vg.PointSource(), gas=disk)
    # A step in `line_wavel` would be many line widths. `v_sys` moves the line too.
    return Case(scene, compute_sky, fov=12.0, fixed_paths=("gas.line_wavel",))


CASES = {
    "line disc": make_line_case(
        vg.LineDisk(
            vg.RadialPowerLaw(0.5, 3.0, -1.5),
            LINE_WAVEL,
            strength=2e-9,
            v_in=200.0,
            r_in=0.3,
            width=70.0,
            inc=50,
            pa=200,
            v_sys=15,
            v_0=20,
            v_inf=90,
            gamma=0.8,
            harmonics=vg.Harmonics([0.3, 0.1], [-0.2, 0.15]),
            dra=0.8,
            ddec=-0.4,
        ),
        lambda r, t: (
            r**-1.5
            * (1 + 0.3 * np.cos(t) - 0.2 * np.sin(t) + 0.1 * np.cos(2 * t) + 0.15 * np.sin(2 * t))
        ),
    )
}
