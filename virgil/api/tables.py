"""The public `table`, which recovers a posterior's best fit from its stored record."""

from typing import TYPE_CHECKING, Any, overload

from virgil.inference.arviz_groups import get_groups
from virgil.inference.result import FitResult
from virgil.reporting import (
    ParameterTable,
    TargetTable,
    build_fit_table,
    build_posterior_table,
    build_target_table,
)
from virgil.reporting.truth import Truth
from virgil.storage.record import RECORD_GROUP, best_fit_of

if TYPE_CHECKING:
    from xarray import DataTree


@overload
def table(result: FitResult | DataTree, *, truth: Truth = None) -> ParameterTable: ...
@overload
def table(result: dict | list | tuple, *, truth: Truth = None) -> TargetTable: ...
def table(result: Any, *, truth: Truth = None) -> ParameterTable | TargetTable:
    """Tabulate the parameters of a fit or a posterior, with units, priors and χ² by observable.

    A posterior's rows have the median, the standard deviation and the central 68% interval. If it
    has several modes, each of the five with the largest weights has separate rows.

    Parameters
    ----------
    result : FitResult, xarray.DataTree, dict or list
        A result of `fit`, `sample` or `load`; or a dict or list of fits, as `fit_each` returns.
    truth : Component or dict, optional
        A scene, or values by parameter name, to show beside the estimates.

    Returns
    -------
    ParameterTable or TargetTable
        A `TargetTable`, with a row for each fit, if `result` is a dict or a list.

    Raises
    ------
    VirgilError
        If `result` is empty or of another type, or `truth` names an unknown parameter.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(2.0), "vlti", seed=1).select(observables="v2")
    >>> best = vg.fit(vg.UniformDisk(1.9), {"diam": dist.Uniform(1, 3)}, data, starts=1)
    >>> row = vg.table(best, truth={"diam": 2.0})["diam"]
    >>> round(row.value, 1), row.unit, row.truth
    (2.0, 'mas', 2.0)
    """
    if isinstance(result, dict | list | tuple):
        return build_target_table(result, truth)
    if isinstance(result, FitResult):
        return build_fit_table(result, truth)
    # An ArviZ object from another program has no record, which only `truth` requires.
    needs_record = RECORD_GROUP in get_groups(result) or truth is not None
    return build_posterior_table(result, best_fit_of(result) if needs_record else None, truth)
