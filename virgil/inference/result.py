"""The result of a best fit."""

import functools
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from virgil import core
from virgil.data.tellurics import describe_uncorrected_flux
from virgil.errors import VirgilError
from virgil.likelihood.noise import Noise
from virgil.likelihood.offsets import ErrorEllipse, compute_error_ellipse, find_free_offsets
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.terms import label_observables
from virgil.models import Component
from virgil.models.outer_flux import describe_outer_flux

from .modes.global_search import describe_incomplete_search
from .optimization import Objective, Optimum
from .optimization.constraints import describe_active_constraints
from .uncertainties.chi_squared import Chi2, compute_chi2_by_observable
from .uncertainties.error_model import (
    WARNING_P_VALUE,
    compute_covariance,
    describe_conflicts,
    describe_error_model,
)
from .uncertainties.error_scales import list_error_scales
from .uncertainties.jitter import describe_jitters

MAX_COVARIANCE_SIZE = 5000


@dataclass(frozen=True, eq=False)
class FitResult:
    """The result of `fit`: one mode of the posterior, with its errors. It prints as a table.

    χ² is measured against the requested errors, before any inflation. `errors` and `covariance`
    include the inflation.

    Parameters
    ----------
    posterior : Posterior
        The posterior that was maximised, with any inflated errors.
    vector : numpy.ndarray
        The value of each scalar parameter, in its unit, in the order of `labels`.
    log_posterior : float
        The log posterior at `vector`, in coordinates where each prior is flat or Gaussian.
    converged : bool
        Whether no step within the bounds increases the log posterior significantly.
    at_bounds : dict of str to float
        The parameters that ended on a bound of their prior, with that bound.
    chi2_by_observable : dict of str to tuple
        For each observable, a named tuple of `chi2`, the number of independent `points`, and `dof`,
        with the property `reduced`. Keys are "v2", or "v2[1]" if there are several data sets.
    channel_correlation : dict of str to float
        The correlation of residuals between adjacent channels, by observable.
    error_scales : dict of str to float
        The factors above 1 by which quoted errors were scaled, by observable and configuration.
    derived : dict of str to float
        Quantities that are functions of the parameters, by path.
    known_covariance : numpy.ndarray, optional
        `covariance`, if the fit computed it. It is None for more than 400 parameters.
    is_inflated : bool, default False
        Whether the default error model applies, even if it left the quoted errors unchanged.
    allowance_range : tuple of float, default (1.0, 1.0)
        The minimum and maximum factor by which correlated residuals multiply a parameter's error.
    modes : tuple of FitResult, default ()
        This mode and the secondary ones, in descending order of density. Their `modes` are empty.
    hits : int, default 1
        The number of local fits that ended in this mode.
    settings : dict, optional
        The seed and options of `fit`. A loaded result also has the date and the package versions.
    weight : float, default 1.0
        This mode's fraction of the posterior mass, including its `copies`.
    copies : tuple of dict, default ()
        Optima with the same brightness distribution, such as an axis rotated by 180°. Each has the
        fields in which it differs: `vector`, `known_covariance`, `at_bounds` and `derived`.
    search : dict of str to float, optional
        The global search's `runs`, `agreeing_runs`, `evaluations`, `coverage` and `unseen_mass`.
    """

    posterior: Posterior
    vector: np.ndarray
    log_posterior: float
    converged: bool
    at_bounds: dict[str, float]
    chi2_by_observable: dict[str, Chi2]
    channel_correlation: dict[str, float]
    error_scales: dict[str, float]
    derived: dict[str, float]
    known_covariance: np.ndarray | None = None
    is_inflated: bool = False
    allowance_range: tuple[float, float] = (1.0, 1.0)
    modes: tuple[FitResult, ...] = field(default=(), repr=False)
    hits: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    weight: float = 1.0
    copies: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    search: dict[str, float] = field(default_factory=dict)

    @functools.cached_property
    def model(self) -> Component | list[Component]:
        """The best-fit scene; a list of scenes if it differs between data sets."""
        return self.posterior.model_at(self.vector)

    @property
    def noise(self) -> Noise | list[Noise]:
        """The noise model at the best fit; a list for a list of data sets."""
        noises = self.posterior.noises_at(self.vector)
        return noises if isinstance(self.posterior.data, list | tuple) or not noises else noises[0]

    @property
    def labels(self) -> list[str]:
        """The name of each scalar parameter: the entries of `vector`, and rows of `covariance`."""
        return self.posterior.labels

    @property
    def values(self) -> dict[str, Any]:
        """The best-fit value of each free parameter, by name."""
        return self.posterior.unpack(self.vector)

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of `vector`. An unconstrained parameter has its prior's variance.

        Above 400 parameters it is computed on first use, and above 5000 it raises `VirgilError`.
        """
        if self.known_covariance is not None:
            return self.known_covariance
        if self.vector.size > MAX_COVARIANCE_SIZE:
            raise VirgilError(
                f"covariance requires <= {MAX_COVARIANCE_SIZE} parameters, got {self.vector.size}"
            )
        objective = Objective(self.posterior.replace(allowance=None))
        point = objective.to_point(self.vector)
        optimum = Optimum(objective, point, not self.posterior.regularizers)
        return compute_covariance(optimum, self.posterior.allowance)

    @property
    def errors(self) -> dict[str, Any]:
        """The standard error of each free parameter, by name."""
        return self.posterior.unpack(np.sqrt(np.diag(self.covariance)))

    @functools.cached_property
    def derived_errors(self) -> dict[str, float]:
        """The standard error of each derived quantity, by linear propagation."""
        if not self.derived or self.known_covariance is None:
            return dict.fromkeys(self.derived, math.nan)
        steps = 1e-3 * np.sqrt(np.diag(self.covariance))
        steps[self.vector + steps > core.split_prior_table(self.posterior.prior_table).high] *= -1
        trial_values = self.posterior.derived(self.vector + np.diag(steps))
        errors = {}
        for name, value in self.derived.items():
            gradient = (trial_values[name] - value) / steps
            errors[name] = math.sqrt(max(gradient @ self.covariance @ gradient, 0))
        return errors

    @property
    def error_ellipses(self) -> dict[str, ErrorEllipse]:
        """By path, for each component with a free `dra` and `ddec`: `major`, `minor` and `pa`.

        The semiaxes of the 1σ ellipse are in mas, and its position angle in degrees.
        """
        return {
            x.path + x.suffix: compute_error_ellipse(self.covariance[np.ix_(x.indices, x.indices)])
            for x in find_free_offsets(self.posterior.scenes, self.posterior.variables)
        }

    @property
    def chi2(self) -> float:
        """The sum of the squared whitened residuals."""
        return sum(row.chi2 for row in self.chi2_by_observable.values())

    @property
    def dof(self) -> float:
        """The number of independent data points minus the effective number of parameters."""
        return sum(row.dof for row in self.chi2_by_observable.values())

    @property
    def reduced_chi2(self) -> float:
        """`chi2` divided by `dof`; NaN if `dof` is not positive."""
        return Chi2(self.chi2, 0, self.dof).reduced

    def warnings(self) -> list[str]:
        """List the warnings that `fit` emitted for this result.

        Returns
        -------
        list of str
            Messages on inflated errors, convergence, an incomplete search or an unphysical scene.
        """
        return list(self.notes)

    @property
    def error_model_note(self) -> str | None:
        """A description of the error inflation, or None if that is not significant."""
        notes = (
            describe_error_model(self.chi2_by_observable, self.error_scales, self.allowance_range),
            describe_jitters(self.posterior, self.chi2_by_observable, WARNING_P_VALUE),
        )
        return " ".join(filter(None, notes)) or None

    @functools.cached_property
    def notes(self) -> tuple[str, ...]:
        """The messages of `warnings`, cached."""
        notes = [
            self.error_model_note,
            *describe_conflicts(self.posterior, self.chi2_by_observable),
        ]
        if self.known_covariance is not None:
            notes += describe_active_constraints(self.posterior, self.vector, self.known_covariance)
        if not self.converged:
            notes.append(f"The fit did not converge. {self._format_convergence_advice()}")
        if self.search and (search_note := describe_incomplete_search(self.search)):
            notes.append(
                f"The global search reached its limit: {search_note}. Narrower priors make it more "
                "thorough, and another seed repeats it independently."
            )
        for scene in self.posterior.scenes_at(self.vector):
            if reason := scene.unphysical_reason():
                notes.append(f"The best fit is not physical. {reason}.")
            notes.append(describe_outer_flux(scene))
        notes += [describe_uncorrected_flux(data._contents) for data in self.posterior.data_sets]
        return tuple(dict.fromkeys(note for note in notes if note))

    def _format_convergence_advice(self) -> str:
        """A remedy for non-convergence that the fit's settings do not already include."""
        if max_iterations := self.settings.get("max_iterations"):
            return f"It was limited to max_iterations={max_iterations}: raise that limit."
        if self.known_covariance is None:
            return "Fit again from its `model` to continue."
        if self.settings.get("starts") is not None:
            return f"Omit starts={self.settings['starts']} to search the priors globally."
        return (
            "The posterior is far from quadratic at its best point, so the errors are unreliable: "
            "`sample` does not depend on them."
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit as one netCDF file, which `virgil.load` reads.

        Parameters
        ----------
        path : str or os.PathLike
            The output file.

        Returns
        -------
        pathlib.Path
            The path of the written file.
        """
        from virgil.storage.files import save

        return save(self, path)

    def __repr__(self) -> str:
        from virgil.reporting import build_fit_table

        return str(build_fit_table(self))


def build_fit_result(
    optimum: Optimum, base_posterior: Posterior, inflated_posterior: Posterior | None, hits: int
) -> FitResult:
    """The result at `optimum`, with χ² measured against the errors of `base_posterior`.

    `inflated_posterior` is that of the default error model, or None if that does not apply.
    """
    scaled_posterior, vector = optimum.objective.posterior, optimum.vector
    posterior = inflated_posterior or scaled_posterior
    objective = optimum.objective if posterior is scaled_posterior else Objective(posterior)
    priors, active_bounds = core.split_prior_table(posterior.prior_table), optimum.active_bounds
    bounds = np.where(active_bounds > 0, priors.high, priors.low)
    labels = posterior.labels if active_bounds.any() else []
    covariance = None if optimum.is_large else compute_covariance(optimum, posterior.allowance)
    factors = np.sqrt([posterior.temperature])
    if covariance is not None and posterior.allowance is not None:
        factors = np.sqrt(covariance.diagonal() / compute_covariance(optimum).diagonal())
    return FitResult(
        posterior,
        vector,
        log_posterior=-objective.compute_value(optimum.point),
        converged=optimum.converged,
        at_bounds={labels[k]: float(bounds[k]) for k in np.flatnonzero(active_bounds)},
        chi2_by_observable=compute_chi2_by_observable(base_posterior, optimum),
        channel_correlation=_compute_channel_correlation(posterior, vector),
        error_scales=list_error_scales(scaled_posterior.noises) if inflated_posterior else {},
        derived={name: float(value) for name, value in posterior.derived(vector).items()},
        known_covariance=covariance,
        is_inflated=inflated_posterior is not None,
        allowance_range=(float(factors.min()), float(factors.max())),
        hits=hits,
    )


def list_units(posterior: Posterior) -> list[str]:
    """The unit of each scalar parameter."""
    return [variable.unit for variable in posterior.variables for _ in range(variable.start.size)]


def _compute_channel_correlation(posterior: Posterior, vector: np.ndarray) -> dict[str, float]:
    """The correlation of residuals between adjacent channels, by observable."""
    predictions = core.compute_predictions(posterior.likelihood, vector)
    labels = label_observables(posterior.terms, "[{}]")
    return {
        labels[k][name]: correlation
        for k, data in enumerate(posterior.data_sets)
        for name, correlation in core.compute_channel_correlation(
            data.handle, predictions[k]
        ).items()
    }


def format_chi2_lines(chi2: dict[str, Chi2], correlation: dict[str, float]) -> list[str]:
    """One line for each observable, with its reduced χ² and its channel correlation."""
    lines = []
    for name, row in chi2.items():
        summary = f"reduced χ² = {row.reduced:.3f}" if row.dof >= 1 else f"χ² = {row.chi2:.3f}"
        lines.append(
            f"  {name}: {summary} over {row.points} independent point" + "s" * (row.points != 1)
        )
        if math.isfinite(correlation.get(name, math.nan)):
            lines[-1] += f"; correlation between channels {correlation[name]:.2f}"
    return lines


def format_value_and_error(value: float, error: float) -> tuple[str, str]:
    """Format a value and its error to two significant figures of the error."""
    if not 0 < error < math.inf:
        return f"{value:.6g}", "0" if error == 0 else "?"
    last_exponent = math.floor(math.log10(error)) - 1
    if -7 <= last_exponent <= 3:
        decimal_count = max(-last_exponent, 0)
        return f"{value:.{decimal_count}f}", f"{error:.{decimal_count}f}"
    digit_count = math.floor(math.log10(abs(value))) - last_exponent if value else 1
    return f"{value:.{min(max(digit_count, 1), 15)}e}", f"{error:.1e}"


def format_columns(rows: list[Any], alignments: str) -> str:
    """Format rows of strings as columns, each aligned left ("<") or right (">")."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    row_format = "  ".join(
        f"{{:{alignment}{width}}}" for alignment, width in zip(alignments, widths, strict=True)
    )
    return "\n".join(row_format.format(*row).rstrip() for row in rows)
