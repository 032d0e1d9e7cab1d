"""Formulas between parameters. They are data, which Julia evaluates and differentiates.

`expression` defines them, `text` prints and parses them, `expansion` resolves them against a scene,
`program` compiles them for Julia's interpreter, and `serialization` places them in a scene's spec.
"""

from .expression import (
    MJD,
    RADIUS,
    WAVELENGTH,
    Expression,
    Inequality,
    Parameter,
    Reference,
    compute_planck,
)

__all__ = [
    "MJD",
    "RADIUS",
    "WAVELENGTH",
    "Expression",
    "Inequality",
    "Parameter",
    "Reference",
    "compute_planck",
]
