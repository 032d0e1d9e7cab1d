"""Construction of a parameter table from a fit or from draws."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from virgil.inference.arviz_groups import get_parameter_draws, split_elements
from virgil.inference.result import FitResult, format_chi2_lines
from virgil.inference.sampling.diagnostics import compute_rhat_and_ess
from virgil.inference.sampling.mode_selection import (
    compute_mode_fractions,
    find_mode_indices,
    get_mode_labels,
)
from virgil.likelihood.scene_properties import describe_velocity_frame

from .parameter_table import ParameterTable, Row
from .truth import Truth, get_true_values

ONE_SIGMA_QUANTILES = (0.158655, 0.5, 0.841345)
MAX_LISTED_MODES = 5
MAX_LISTED_MODE_PARAMETERS = 3


def build_fit_table(fit: FitResult, truth: Truth = None) -> ParameterTable:
    """Tabulate the parameters of `fit`, with χ², its modes and its warnings in the footer."""
    rows = _insert_truth(_build_fit_rows(fit), fit, truth)
    ellipses = {} if fit.known_covariance is None else fit.error_ellipses
    lines = [f"Error ellipse of {path}: {ellipse}" for path, ellipse in ellipses.items()]
    lines += [*_format_chi2_summary(fit), *_format_mode_summary(fit), *fit.warnings()]
    return ParameterTable(rows, tuple(lines))


def build_posterior_table(result: Any, best: FitResult | None, truth: Truth) -> ParameterTable:
    """Tabulate the ArviZ object `result`. Its best fit `best` supplies χ², and resolves `truth`."""
    rows, lines = _build_mode_rows(result)
    lines += _format_chi2_summary(best, "At the best fit, ") if best else []
    lines += json.loads(result.attrs.get("warnings", "[]"))
    return ParameterTable(_insert_truth(rows, best, truth), tuple(lines))


def _insert_truth(rows: list[Row], best: FitResult | None, truth: Truth) -> tuple[Row, ...]:
    if truth is None or best is None:
        return tuple(rows)
    values = {}
    for mode in {row.mode for row in rows}:
        estimates = {row.name: row.value for row in rows if row.mode == mode}
        values[mode] = get_true_values(best.posterior, truth, estimates)
    return tuple(replace(row, truth=values[row.mode].get(row.name, math.nan)) for row in rows)


def _build_fit_rows(best: FitResult) -> list[Row]:
    rows, covariance = [], best.known_covariance
    errors = (
        np.full(best.vector.size, np.nan) if covariance is None else covariance.diagonal() ** 0.5
    )
    for variable in best.posterior.variables:
        metadata = variable.name, variable.unit, repr(variable.prior)
        for label, k in zip(variable.get_labels(), variable.indices.flat, strict=True):
            note = f"at its bound of {best.at_bounds[label]:g}" if label in best.at_bounds else ""
            rows.append(Row(label, *metadata, float(best.vector[k]), float(errors[k]), note=note))
    return rows + [
        Row(name, name, best.posterior.unit(name), "derived", best.derived[name], error)
        for name, error in best.derived_errors.items()
    ]


def _build_mode_rows(result: Any) -> tuple[list[Row], list[str]]:
    """Build the rows of each listed mode, and a footer line on the draws in other modes."""
    labels = get_mode_labels(result)
    fractions = compute_mode_fractions(labels)
    if len(fractions) == 1:
        return _build_posterior_rows(result, labels == min(fractions)), []
    listed_modes = list(fractions)[:MAX_LISTED_MODES]
    rows = [
        replace(row, mode=mode, weight=fractions[mode])
        for mode in listed_modes
        for row in _build_posterior_rows(result, labels == mode)
    ]
    if not (other_labels := labels[~np.isin(labels, listed_modes)]).size:
        return rows, []
    mode_count, fraction = np.unique(other_labels).size, other_labels.size / labels.size
    return rows, [f"{mode_count} more mode(s) have {fraction:.2%} of the draws."]


def _build_posterior_rows(result: Any, is_member: np.ndarray) -> list[Row]:
    rows, indices = [], find_mode_indices(is_member)
    for name, variable in get_parameter_draws(result).items():
        metadata = name, str(variable.attrs.get("units", "")), str(variable.attrs.get("prior", ""))
        columns = split_elements(name, variable.values)
        chains = np.stack(list(columns.values()), axis=-1)
        draws = chains[is_member]
        low, median, high = np.quantile(draws, ONE_SIGMA_QUANTILES, axis=0)
        summaries = np.transpose(
            [median, draws.std(axis=0), low, high, *compute_rhat_and_ess(chains[indices])]
        )
        for label, summary in zip(columns, summaries.tolist(), strict=True):
            rows.append(Row(label, *metadata, *summary))
    return rows


def _format_chi2_summary(best: FitResult, prefix: str = "") -> list[str]:
    """Format the total χ², and a line on each observable's residuals."""
    if not best.chi2_by_observable:
        return []
    frame_line = describe_velocity_frame(best.posterior.data_sets, best.posterior.scenes)
    return [
        f"{prefix}χ² = {best.chi2:.1f} for {best.dof:.0f} degrees of freedom; "
        f"reduced χ² = {best.reduced_chi2:.3f}",
        *format_chi2_lines(best.chi2_by_observable, best.channel_correlation),
        *filter(None, [frame_line]),
    ]


def _format_mode_summary(best: FitResult) -> list[str]:
    if len(best.modes) < 2:
        return []
    modes = sorted(best.modes, key=lambda mode: -mode.weight)[:MAX_LISTED_MODES]
    return [
        f"{len(best.modes)} distinct modes (see .modes); by descending weight:",
        *(
            f"  weight {mode.weight:.3g}, χ² = {mode.chi2:.1f}: {_describe_mode(mode, best)}"
            for mode in modes
        ),
    ]


def _describe_mode(mode: FitResult, best: FitResult) -> str:
    """List the parameters of `mode` that differ most from those of `best`, in standard errors."""
    if np.array_equal(mode.vector, best.vector):
        return "the fit above"
    errors = 1 if best.known_covariance is None else best.known_covariance.diagonal() ** 0.5
    distances, labels = np.abs(mode.vector - best.vector) / errors, best.labels
    indices = sorted(np.argsort(-distances, kind="stable")[:MAX_LISTED_MODE_PARAMETERS])
    return ", ".join(f"{labels[index]} = {mode.vector[index]:.4g}" for index in indices)
