"""The keys of every stored type, and the attribute that each key maps to.

Keys, their order and the names of records are the file format, and enter checkpoint fingerprints:
never change them. After renaming an attribute, add `key="new_name"` to its schema. After
adding a field, give it a default for older files and append its key.
"""

from typing import Any

from virgil import dist
from virgil.inference.engines import Chains
from virgil.inference.reparameterization.laplace import Laplace
from virgil.inference.result import FitResult
from virgil.inference.sampling.checkpoint import Checkpoint, ModeRunState
from virgil.inference.uncertainties.chi_squared import Chi2
from virgil.likelihood.allowance import Allowance
from virgil.likelihood.astrometry import Astrometry
from virgil.likelihood.constraint import Constraint
from virgil.likelihood.measurement import Measurement
from virgil.likelihood.noise import Noise
from virgil.likelihood.photometry import Photometry
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.velocities import RadialVelocities
from virgil.orbits import Alias, OrbitSearch
from virgil.parameters.expressions import Inequality


class Schema:
    """The stored `keys` of `cls`, separated by spaces.

    Each key maps to the attribute of the same name, or to its entry in `renames`. The
    `optional_keys` are omitted if they are None, so that earlier runs keep their fingerprints.
    """

    def __init__(self, cls: Any, keys: str, optional_keys: str = "", **renames: str) -> None:
        self.cls, self.optional_keys = cls, optional_keys.split()
        self.attributes = {key: key for key in keys.split() + self.optional_keys} | renames

    def get_fields(self, instance: Any) -> dict[str, Any]:
        """The attributes of `instance`, by stored key."""
        fields = {key: getattr(instance, name) for key, name in self.attributes.items()}
        return {k: x for k, x in fields.items() if x is not None or k not in self.optional_keys}

    def build_instance(self, fields: dict[str, Any], **arguments: Any) -> Any:
        """The inverse of `get_fields`. `arguments` go to the constructor unchanged."""
        values = {self.attributes.get(key, key): value for key, value in fields.items()}
        return self.cls(**values, **arguments)


RECORDS = {
    "Angle": Schema(dist.Angle, "period low"),
    "Beta": Schema(dist.Beta, "alpha beta"),
    "HalfNormal": Schema(dist.HalfNormal, "scale"),
    "IsotropicInclination": Schema(dist.IsotropicInclination, "low high"),
    "LogNormal": Schema(dist.LogNormal, "loc scale"),
    "LogUniform": Schema(dist.LogUniform, "low high"),
    "Normal": Schema(dist.Normal, "loc scale"),
    "PerSet": Schema(dist.PerSet, "prior"),
    "Simplex": Schema(dist.Simplex, ""),
    "TruncatedNormal": Schema(dist.TruncatedNormal, "loc scale low high"),
    "Uniform": Schema(dist.Uniform, "low high"),
    "Alias": Schema(Alias, "orbit weight period_range mirror_weight fit"),
    "OrbitSearch": Schema(OrbitSearch, "aliases is_determined position_columns vectors notes"),
    "Allowance": Schema(Allowance, "temperature level periods anchors"),
    "Constraint": Schema(Constraint, "inequality"),
    "Inequality": Schema(Inequality, "left comparison right"),
    "Measurement": Schema(Measurement, "expression value error"),
    "RadialVelocities": Schema(
        RadialVelocities,
        "mjd value error star instrument orbit offset jitter time_format fitted_jitter",
    ),
    "Astrometry": Schema(
        Astrometry,
        "mjd dra ddec covariance instrument orbit barycentric jitter time_format fitted_jitter",
    ),
    "Photometry": Schema(Photometry, "wavel flux error unit filters mjd"),
    "Noise": Schema(
        Noise,
        """v2_scale cp_scale t3amp_scale visamp_scale visphi_scale flux_scale vis_re_scale
        vis_im_scale v2_floor cp_floor t3amp_floor visamp_floor visphi_floor flux_floor
        vis_re_floor vis_im_floor v2_relative_floor t3amp_relative_floor visamp_relative_floor
        flux_relative_floor v2_gain t3amp_gain visamp_gain v2_frame_gain cp_offset visphi_offset
        student_nu total_flux wavel_scale calibrator_diam assumed_calibrator_diam""",
        "flux_calibration telluric_exponent",
    ),
}
"""The dataclasses that are stored as `{"record": [name, fields]}`. One entry registers a type."""

CHI2 = Schema(Chi2, "chi2 points dof")
"""Stored as a list, in this order."""
POSTERIOR = Schema(Posterior, "scene priors data noise regularizers ties allowance")
"""The key "derived" follows these if it is not empty."""
FIT_RESULT = Schema(
    FitResult,
    """vector log_posterior converged at_bounds chi2_by_observable channel_correlation error_scales
    derived known_covariance is_inflated allowance_range hits settings weight copies search""",
)
"""`posterior` and `modes` are stored beside these fields, once for all the modes."""
FIT_RESULT_CACHE = Schema(FitResult, "derived_errors notes")
"""Cached properties. They are stored so that a loaded fit prints without starting Julia."""

# The parts of a checkpoint are stored as untagged dicts.
CHECKPOINT = Schema(
    Checkpoint,
    "request best peak chains vectors log_densities",
    request="settings",
    best="fit_result",
    peak="laplace",
)
MODE_RUNS_KEY = "runs"
"""The entry of a checkpoint's "request" that stores `Checkpoint.run_states`."""
MODE_RUN = Schema(ModeRunState, "mode_index copy_count laplace z stats")
"""Fields that are None are omitted."""
CHAINS = Schema(Chains, "z stats")
LAPLACE = Schema(
    Laplace,
    "prior_table centre factor log_volume couplings",
    centre="center",
    couplings="reparameterizations",
)
"""The dicts in "couplings" are stored unchanged, so their keys are also part of the format."""
