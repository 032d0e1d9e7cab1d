"""Temperature discs."""

import virgil as vg
from tests.support.reference_temperature import make_sky_function

from . import Case

OPAQUE_DISK = vg.TemperatureDisk(0.6, 9, 1500, -0.55, 50, 70, dra=0.5)
DUST_DISK = vg.TemperatureDisk(
    0.8,
    7,
    1700,
    -0.4,
    35,
    200,
    tau_in=1.5,
    tau_index=-1,
    opacity=vg.Nodes([1.0, 2.5, 0.7], [1.5e-6, 1.76e-6, 2.4e-6]),
    harmonics=vg.Harmonics([vg.RadialLinear(0.2, 0.03, 3), 0.1], [0.3]),
)

CASES = {
    "opaque temperature disc": Case(OPAQUE_DISK, make_sky_function(OPAQUE_DISK)),
    "dusty temperature disc": Case(DUST_DISK, make_sky_function(DUST_DISK)),
    "temperature disc with a star": Case(
        vg.System(
            star=vg.PointSource(vg.PowerLaw(1e-10, -4)),
            disc=vg.TemperatureDisk(1, 12, 1400, -0.6, 40, 20, harmonics=vg.VonMises(0.7, 60)),
        ),
        fixed_paths=("star.flux.ratio",),
    ),
}
