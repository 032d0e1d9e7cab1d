"""The polynomial that is marginalised in each differential spectrum, and its default degree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from virgil.errors import VirgilError

from .contents import (
    AUTOMATIC_DEGREE,
    DEFAULT_ORDERS,
    KIND_ABSOLUTE,
    KIND_DIFFERENTIAL,
    MAX_ORDER,
    OBSERVABLES,
    Columns,
    Contents,
    NameList,
    Setup,
    check_observables,
)
from .flux_units import has_physical_unit
from .grouping import find_first_indices
from .selection import expand_by_observable

DIFFERENTIABLE_OBSERVABLES = OBSERVABLES[:5]
# The degree of a narrow spectrum, and the relative span Δλ/λ that adds one to it. The instrument's
# response is in an uncalibrated flux, whereas it cancels in a visibility.
FLUX_DEGREE_RULE = 2, 0.01
VISIBILITY_DEGREE_RULE = 1, 0.1
MIN_ELEMENTS_PER_DEGREE = 10  # resolution elements, so that the polynomial cannot follow a line
MIN_ELEMENTS_PER_RESPONSE_DEGREE = 4  # for a flux's slope and curvature, which would shift a line


def compute_degrees(observable: str, columns: Columns, setups: Sequence[Setup]) -> np.ndarray:
    """Return the column `degree`, with its automatic entries chosen for each setup."""
    degrees = np.where(columns["degree"] == AUTOMATIC_DEGREE, columns["order"], columns["degree"])
    is_automatic = (columns["degree"] == AUTOMATIC_DEGREE) & (columns["kind"] == KIND_DIFFERENTIAL)
    for index in np.unique(columns["setup"][is_automatic]):
        if observable == "flux" and has_physical_unit(observable, setups[index]):
            continue  # the shape of a calibrated spectrum is data
        members = np.flatnonzero(is_automatic & (columns["setup"] == index))
        degree = _choose_degree(observable, columns["wavel"][members], columns["band"][members])
        degrees[members] = np.maximum(degrees[members], degree)
    return degrees


def _choose_degree(observable: str, wavel: np.ndarray, band: np.ndarray) -> int:
    wavel, first_indices = np.unique(wavel, return_index=True)
    steps = np.diff(wavel)
    element_count = 1 + np.sum(steps / np.fmax(band[first_indices[1:]], steps))
    span = np.ptp(wavel) / np.mean(wavel)
    min_degree, step = FLUX_DEGREE_RULE if observable == "flux" else VISIBILITY_DEGREE_RULE
    degree = min_degree + span / step
    max_degree = element_count / MIN_ELEMENTS_PER_DEGREE
    if observable == "flux":
        response_degree = min(min_degree, element_count / MIN_ELEMENTS_PER_RESPONSE_DEGREE)
        max_degree = max(max_degree, response_degree)
    return int(min(degree, max_degree, MAX_ORDER))


def list_differential_observables(contents: Contents) -> list[str]:
    """Return the observables that have a differential spectrum, which a flux always is."""
    points = contents.points
    return [name for name in points if np.any(points[name].get("kind") == KIND_DIFFERENTIAL)]


def set_continuum_degree(contents: Contents, argument: Any) -> Contents:
    """Return a copy with the degree `argument`: an integer, None, or a dict of them."""
    names = list_differential_observables(contents)
    degrees = expand_by_observable(contents, argument, "continuum_degree")
    if not isinstance(argument, Mapping) and names:
        degrees = dict.fromkeys(names, argument)
    changes = {}
    for name, degree in degrees.items():
        if name not in names:
            raise VirgilError(
                f"continuum_degree requires a differential quantity, and {name} is absolute; see "
                "to_differential or differential=."
            )
        is_integer = isinstance(degree, int | np.integer) and not isinstance(degree, bool)
        if degree is not None and not (is_integer and 0 <= degree <= MAX_ORDER):
            raise VirgilError(
                f"continuum_degree of {name} must be None or an integer from 0 to {MAX_ORDER}, "
                f"got {degree!r}."
            )
        degree = AUTOMATIC_DEGREE if degree is None else int(degree)
        changes[name] = {"degree": np.full(contents.counts[name], degree)}
    return contents.with_columns(changes)


def minimize_degrees(contents: Contents) -> Contents | None:
    """Return a copy with no degree above its pipeline's order, or None if there is none."""
    changes = {}
    for name in list_differential_observables(contents):
        columns = contents.points[name]
        if (is_higher := compute_degrees(name, columns, contents.setups) > columns["order"]).any():
            changes[name] = {"degree": np.where(is_higher, columns["order"], columns["degree"])}
    return contents.with_columns(changes) if changes else None


def make_differential(contents: Contents, observables: NameList) -> Contents:
    """Return a copy in which the absolute spectra of `observables` are differential."""
    if observables is None:
        eligible_names = [name for name in contents.points if name in DIFFERENTIABLE_OBSERVABLES]
        observables = eligible_names or list(contents.points)  # the latter is rejected below
    names = check_observables(observables)
    changes = {}
    for name in expand_by_observable(contents, dict.fromkeys(names), "differential"):
        columns, count = contents.points[name], contents.counts[name]
        kind = columns.get("kind", np.full(count, KIND_ABSOLUTE))
        if name not in DIFFERENTIABLE_OBSERVABLES or kind.max() > KIND_DIFFERENTIAL:
            raise VirgilError(
                f"{name} is in flux units, so it cannot be made differential. The choices are "
                f"{', '.join(DIFFERENTIABLE_OBSERVABLES)}."
            )
        is_absolute, order = kind == KIND_ABSOLUTE, DEFAULT_ORDERS.get(name, 0)
        channel_count = np.bincount(find_first_indices(columns["row"])[1]).max()
        if channel_count <= order + 1:
            raise VirgilError(
                f"{name} has at most {channel_count} channel(s) in a spectrum, and a differential "
                f"one needs at least {order + 2}."
            )
        changes[name] = {
            "kind": np.full(count, KIND_DIFFERENTIAL),
            "continuum": columns.get("continuum", np.ones(count, dtype=bool)),
            "order": np.where(is_absolute, order, columns.get("order", order)),
            "degree": np.where(is_absolute, AUTOMATIC_DEGREE, columns.get("degree", 0)),
        }
    return contents.with_columns(changes).with_notes(f"Made differential: {', '.join(names)}.")


def describe_spectra(contents: Contents) -> list[str]:
    """Return a line on the Gaussian line spread and one on the polynomials, if there are any."""
    lines, degrees = [], []
    wavel, spread = contents.join_columns("wavel", "spread")
    if (is_gaussian := spread > 0).any():
        resolving_powers = _format_range(wavel[is_gaussian] / spread[is_gaussian])
        lines.append(f"line spread: Gaussian, R = {resolving_powers}")
    for name in list_differential_observables(contents):
        columns = contents.points[name]
        degree = compute_degrees(name, columns, contents.setups)
        degrees.append(f"{name} {_format_range(degree[columns['kind'] == KIND_DIFFERENTIAL])}")
    return lines + [f"continuum degree: {', '.join(degrees)}"] * bool(degrees)


def _format_range(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{value:.0f}" for value in (values.min(), values.max())))
