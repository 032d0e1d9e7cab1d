"""An independent measurement of a parameter or an expression."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Expression, Parameter
from virgil.parameters.expressions.expression import collect_parameters
from virgil.parameters.validation import to_float_array
from virgil.runtime import Handle
from virgil.units import has_units

from .scene_expression import bind_expression, get_expression_unit, to_expression
from .terms import LikelihoodTerm, Observations
from .variables import Variable


@dataclass(frozen=True)
class Measurement(LikelihoodTerm):
    """A measurement of a parameter or an expression, which joins the list of data.

    It adds the residual (`expression` - `value`) / `error`. Unlike a prior, it counts in χ², in
    predictive checks and as data in the evidence. The default error model never inflates `error`.

    Parameters
    ----------
    expression : Expression or str
        A scalar expression, its text, or a path such as "star.diam". Built-in derived quantities
        have paths too. With a list of scenes, it refers to the first that has its paths.
    value : float or astropy.units.Quantity
        The measured value, in the unit of the expression. A Quantity needs a path or a `Parameter`.
    error : float or astropy.units.Quantity
        Its Gaussian standard error, > 0. With an `Angle` prior, the residual is periodic.

    Raises
    ------
    VirgilError
        If `expression` is not an expression, `value` is not a finite scalar, `error` is not > 0,
        or only one of those two is a Quantity.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(1.0), "vlti")
    >>> diameter = vg.Measurement("diam", 1.02, 0.01)
    >>> best = vg.fit(vg.UniformDisk(2.0), {"diam": dist.Uniform(0.1, 5)}, [data, diameter])
    >>> round(best.values["diam"], 1)
    1.0
    """

    expression: Any
    value: Any
    error: Any

    _period = 0.0
    _unit = ""

    def __post_init__(self) -> None:
        self._get_expression()
        if has_units(self.value) != has_units(self.error):
            raise VirgilError(
                "Measurement.value and error must both be Quantities, or both be numbers, "
                f"got {self.value!r} and {self.error!r}"
            )
        for name, minimum in (("value", -math.inf), ("error", 0)):
            argument, label = getattr(self, name), f"Measurement.{name}"
            number = to_float_array(argument.value if has_units(argument) else argument, label)
            if number.ndim or number <= minimum:
                raise VirgilError(f"{label} must be one number > {minimum}, got {argument!r}")

    def _get_expression(self) -> Expression:
        return to_expression(self.expression, "Measurement.expression")

    def get_parameters(self) -> dict[str, Parameter]:
        return collect_parameters([self._get_expression()])

    def bind(self, scenes: Sequence[Component], variables: Sequence[Variable]) -> Self:
        expression = self._get_expression()
        parameters = {x.name: x.parameter for x in variables if x.parameter is not None}
        expanded = bind_expression(expression, scenes, parameters, "a Measurement")
        path, index = str(expression), expanded.scene_index
        if expanded.shape:
            raise VirgilError(
                f"Measurement requires a scalar, but {path!r} has shape {expanded.shape}"
            )
        bound, unit = copy.copy(self), get_expression_unit(expression, scenes[index], parameters)
        vars(bound).update(scene_index=index, _unit=unit, _expanded=expanded)
        for name in ("value", "error"):
            label = f"the measured {name} of {path}"
            vars(bound)[name] = float(to_float_array(getattr(self, name), label, unit=unit))
        variable = next((x for x in variables if (index, path) in x.targets), None)
        if variable and variable.per_set:
            raise VirgilError(f"Measurement requires one value, but {path!r} is PerSet")
        if path.endswith(".position_angle"):
            vars(bound)["_period"] = 360.0
        if variable and variable.prior.kind == "angle":
            columns = core.split_prior_table(variable.prior.table())
            vars(bound)["_period"] = float(columns.high[0] - columns.low[0])
        return bound

    def build_handle(self, scene: Component) -> Handle:
        (observable,) = self.get_observations()
        expression = vars(self)["_expanded"].build_handle()
        arguments = self.value, self.error, self._period
        return core.build_measurement_term(observable, expression, *arguments)

    def get_observations(self) -> dict[str, Observations]:
        observations = Observations(np.array([self.value]), np.array([self.error]), self._unit, {})
        # A slash would start a group in a netCDF file.
        return {f"measured.{self.expression}".replace("/", "÷"): observations}

    def resample(self, rng: np.random.Generator) -> Self:
        return type(self)(self.expression, rng.normal(self.value, self.error), self.error)
