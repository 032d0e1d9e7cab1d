"""The components of a scene. Sizes are mas, angles degrees, wavelengths metres and times MJD."""

from .azimuthal import Azimuthal, Harmonics, MultipoleKernel, VonMises
from .component import Component, smeared_model
from .crescent import Crescent
from .cube import ImageCube
from .disks import (
    ClaretLimbDarkenedDisk,
    LimbDarkenedDisk,
    PowerLawLimbDarkenedDisk,
    QuadraticLimbDarkenedDisk,
    SquareRootLimbDarkenedDisk,
    TabulatedLimbDarkenedDisk,
    UniformDisk,
)
from .flared import FlaredDiskGaussian, FlaredDiskHG, FlaredDiskPowerLaw
from .image import Image, circular_support
from .line_disk import LineDisk
from .modifiers import Blurred, Inclined
from .multipole import MultipoleDisk, bessel_jn, multipole_disk_cvis
from .orbits import Attached, KeplerOrbit
from .points import EllipticalGaussian, GaussianDisk, PointSource, Resolved
from .process_priors import gp_priors
from .profiles import (
    ExpTail,
    Gap,
    GaussianRing,
    Profile,
    RadialExpression,
    RadialGP,
    RadialPowerLaw,
    RadialSum,
    TabulatedProfile,
    ThinRing,
)
from .radial import (
    Cone,
    Height,
    PowerLawHeight,
    RadialFunction,
    RadialGPFunction,
    RadialLinear,
    RadialPower,
)
from .rings import GaussianArc, ModulatedGaussianRim, TruncatedCone
from .spiral import ArchimedeanSpiral
from .stars import GravityDarkenedStar, SpottedStar
from .system import Rotated, System
from .temperature import TemperatureDisk

__all__ = [
    "ArchimedeanSpiral",
    "Attached",
    "Azimuthal",
    "Blurred",
    "ClaretLimbDarkenedDisk",
    "Component",
    "Cone",
    "Crescent",
    "EllipticalGaussian",
    "ExpTail",
    "FlaredDiskGaussian",
    "FlaredDiskHG",
    "FlaredDiskPowerLaw",
    "Gap",
    "GaussianArc",
    "GaussianDisk",
    "GaussianRing",
    "GravityDarkenedStar",
    "Harmonics",
    "Height",
    "Image",
    "Inclined",
    "ImageCube",
    "KeplerOrbit",
    "LimbDarkenedDisk",
    "LineDisk",
    "ModulatedGaussianRim",
    "MultipoleDisk",
    "MultipoleKernel",
    "PointSource",
    "PowerLawHeight",
    "PowerLawLimbDarkenedDisk",
    "Profile",
    "QuadraticLimbDarkenedDisk",
    "RadialExpression",
    "RadialFunction",
    "RadialGP",
    "RadialGPFunction",
    "RadialLinear",
    "RadialPower",
    "RadialPowerLaw",
    "RadialSum",
    "Resolved",
    "Rotated",
    "SpottedStar",
    "SquareRootLimbDarkenedDisk",
    "System",
    "TabulatedProfile",
    "TemperatureDisk",
    "TabulatedLimbDarkenedDisk",
    "ThinRing",
    "TruncatedCone",
    "UniformDisk",
    "VonMises",
    "bessel_jn",
    "circular_support",
    "gp_priors",
    "multipole_disk_cvis",
    "smeared_model",
]
