"""Fit models to optical-interferometry data."""

from virgil import bridge as bridge
from virgil import dist, fields, harmonics, spectra
from virgil.api.evidence import compare_models, log_evidence
from virgil.api.orbit_tables import predict_positions, tabulate_instruments
from virgil.api.predictive_checks import posterior_predictive, with_log_likelihood
from virgil.api.sampling import sample
from virgil.api.tables import table
from virgil.core import runtime_info
from virgil.data import OIData, chara, vlti
from virgil.dist import PerSet
from virgil.errors import VirgilError, VirgilWarning
from virgil.fields import GaussianField, MultipoleField
from virgil.inference.chi2_map import Chi2Map, compute_chi2_map
from virgil.inference.fit import fit, fit_each
from virgil.inference.fit_evidence import scan_evidence
from virgil.inference.result import FitResult
from virgil.inference.sampling.mode_selection import select_mode
from virgil.inference.uncertainties.bootstrap import Bootstrap, bootstrap
from virgil.interop import JuliaShape, julia_shape, sample_turing, to_julia
from virgil.likelihood.astrometry import Astrometry
from virgil.likelihood.constraint import Constraint
from virgil.likelihood.evaluation import model_loglike, predict, whitened_residuals
from virgil.likelihood.measurement import Measurement
from virgil.likelihood.noise import Noise
from virgil.likelihood.photometry import Photometry
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.regularizers import TSV, TV, Centroid, MaxEntropy
from virgil.likelihood.simulation import simulate
from virgil.likelihood.velocities import RadialVelocities
from virgil.models import (
    ArchimedeanSpiral,
    Attached,
    Azimuthal,
    Blurred,
    ClaretLimbDarkenedDisk,
    Component,
    Cone,
    Crescent,
    EllipticalGaussian,
    ExpTail,
    FlaredDiskGaussian,
    FlaredDiskHG,
    FlaredDiskPowerLaw,
    Gap,
    GaussianArc,
    GaussianDisk,
    GaussianRing,
    GravityDarkenedStar,
    Harmonics,
    Height,
    Image,
    ImageCube,
    Inclined,
    KeplerOrbit,
    LimbDarkenedDisk,
    LineDisk,
    ModulatedGaussianRim,
    MultipoleDisk,
    MultipoleKernel,
    PointSource,
    PowerLawHeight,
    PowerLawLimbDarkenedDisk,
    Profile,
    QuadraticLimbDarkenedDisk,
    RadialExpression,
    RadialFunction,
    RadialGP,
    RadialGPFunction,
    RadialLinear,
    RadialPower,
    RadialPowerLaw,
    RadialSum,
    Resolved,
    Rotated,
    SpottedStar,
    SquareRootLimbDarkenedDisk,
    System,
    TabulatedLimbDarkenedDisk,
    TabulatedProfile,
    TemperatureDisk,
    ThinRing,
    TruncatedCone,
    UniformDisk,
    VonMises,
    bessel_jn,
    circular_support,
    gp_priors,
    multipole_disk_cvis,
    smeared_model,
)
from virgil.models.image_priors import image_priors, multipole_field_priors
from virgil.orbits import OrbitSearch, find_orbit
from virgil.parameters.expressions import (
    MJD,
    RADIUS,
    WAVELENGTH,
    Expression,
    Parameter,
    Reference,
    compute_planck,
)
from virgil.search import CompanionSearch, ContrastLimits, contrast_limits, find_companion
from virgil.spectra import (
    BlackBody,
    GaussianLine,
    LorentzianLine,
    Nodes,
    PowerLaw,
    Spectrum,
    StellarSpectrum,
    Sum,
    TabulatedSpectrum,
)
from virgil.storage.files import load, save
from virgil.storage.record import best_fit_of, scene_draws
from virgil.version import __version__ as __version__

__all__ = [
    "Astrometry",
    "MJD",
    "RADIUS",
    "WAVELENGTH",
    "TSV",
    "TV",
    "ArchimedeanSpiral",
    "Attached",
    "Azimuthal",
    "BlackBody",
    "Blurred",
    "Bootstrap",
    "Centroid",
    "Chi2Map",
    "ClaretLimbDarkenedDisk",
    "CompanionSearch",
    "Component",
    "Cone",
    "Constraint",
    "ContrastLimits",
    "Crescent",
    "EllipticalGaussian",
    "ExpTail",
    "Expression",
    "FitResult",
    "FlaredDiskGaussian",
    "FlaredDiskHG",
    "FlaredDiskPowerLaw",
    "Gap",
    "GaussianArc",
    "GaussianDisk",
    "GaussianField",
    "GaussianLine",
    "GaussianRing",
    "GravityDarkenedStar",
    "Harmonics",
    "Height",
    "Image",
    "Inclined",
    "ImageCube",
    "JuliaShape",
    "KeplerOrbit",
    "LimbDarkenedDisk",
    "LineDisk",
    "LorentzianLine",
    "MaxEntropy",
    "Measurement",
    "ModulatedGaussianRim",
    "MultipoleDisk",
    "MultipoleField",
    "MultipoleKernel",
    "Nodes",
    "Noise",
    "OIData",
    "Parameter",
    "OrbitSearch",
    "PerSet",
    "Photometry",
    "PointSource",
    "Posterior",
    "PowerLaw",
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
    "RadialVelocities",
    "Reference",
    "Resolved",
    "Rotated",
    "Spectrum",
    "SpottedStar",
    "SquareRootLimbDarkenedDisk",
    "StellarSpectrum",
    "Sum",
    "System",
    "TSV",
    "TV",
    "TabulatedSpectrum",
    "TabulatedProfile",
    "TemperatureDisk",
    "TabulatedLimbDarkenedDisk",
    "ThinRing",
    "TruncatedCone",
    "UniformDisk",
    "VirgilError",
    "VirgilWarning",
    "VonMises",
    "bessel_jn",
    "best_fit_of",
    "bootstrap",
    "chara",
    "circular_support",
    "compare_models",
    "compute_chi2_map",
    "compute_planck",
    "contrast_limits",
    "dist",
    "fields",
    "find_companion",
    "find_orbit",
    "fit",
    "fit_each",
    "gp_priors",
    "harmonics",
    "image_priors",
    "julia_shape",
    "load",
    "log_evidence",
    "model_loglike",
    "multipole_disk_cvis",
    "multipole_field_priors",
    "posterior_predictive",
    "predict",
    "predict_positions",
    "runtime_info",
    "sample",
    "sample_turing",
    "save",
    "scan_evidence",
    "scene_draws",
    "select_mode",
    "simulate",
    "smeared_model",
    "spectra",
    "table",
    "tabulate_instruments",
    "to_julia",
    "vlti",
    "whitened_residuals",
    "with_log_likelihood",
]


def __getattr__(name: str) -> object:
    """Import `virgil.plots` on first use, since matplotlib is slow to load."""
    if name != "plots":
        raise AttributeError(f"module 'virgil' has no attribute {name!r}")
    import importlib

    return importlib.import_module("virgil.plots")


def __dir__() -> list[str]:
    return [*__all__, "plots"]
