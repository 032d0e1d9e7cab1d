"""The free parameters of a problem, and the paths in the scenes and noise models that they set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil import core
from virgil.data import OIData
from virgil.dist import PerSet, Prior
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Parameter
from virgil.parameters.expressions.expression import collect_parameters
from virgil.parameters.paths import build_unknown_path_error

from .noise import UNITS as NOISE_UNITS
from .noise import Noise

Ties = Mapping[str, str | Sequence[str]]
NOISE_PREFIX = "noise."


@dataclass(frozen=True)
class Variable:
    """A free parameter, at `offset` in the vector of all free parameters."""

    name: str
    prior: Prior
    start: np.ndarray
    offset: int
    unit: str
    targets: tuple[tuple[int, str], ...]
    """The (scene index, path) pairs that take its value."""
    per_set: bool = False
    """Whether its first axis runs over the data sets."""
    is_hyperparameter: bool = False
    parameter: Parameter | None = None
    """The `Parameter` that it frees, if its name is that of one."""

    @property
    def indices(self) -> np.ndarray:
        """Its indices in the vector, in its own shape."""
        return self.offset + np.arange(self.start.size).reshape(self.start.shape)

    @property
    def is_noise(self) -> bool:
        """Whether it belongs to a noise model instead of a scene."""
        return self.name.startswith(NOISE_PREFIX)

    def get_labels(self) -> list[str]:
        """A name for each element, such as "rim.az_amps[1]"."""
        if not self.start.ndim:
            return [self.name]
        return [f"{self.name}{list(index)}" for index in np.ndindex(self.start.shape)]

    def get_indices(self, data_set: int) -> np.ndarray:
        """The indices that one data set reads."""
        return self.indices[data_set] if self.per_set else self.indices


def find_variables(
    scenes: Sequence[Component],
    priors: Mapping[str, Prior | PerSet],
    ties: Ties,
    data_sets: Sequence[OIData],
    noises: Sequence[Noise],
    named_parameters: Mapping[str, Parameter],
) -> tuple[Variable, ...]:
    """The free parameters of the scenes in the order of `priors`, then those of the noise.

    Every scene has all the `named_parameters`, although some occur only in likelihood terms.
    """
    variables: list[Variable] = []

    def add_variable(name: str, prior: Any, starts: list[Any], **fields: Any) -> None:
        per_set = isinstance(prior, PerSet)
        if not isinstance(_unwrap_prior(prior), Prior):
            raise VirgilError(f"the prior of {name!r} must come from virgil.dist, got {prior!r}")
        if per_set and (len(starts) < len(scenes) or len({np.shape(s) for s in starts}) > 1):
            raise VirgilError(f"{name!r} is PerSet, so every scene must have it, with one shape")
        prior = _unwrap_prior(prior).convert_units(fields["unit"], name)
        start = np.array(starts if per_set else starts[0], dtype=float)
        _check_start(name, prior, start)
        offset = sum(variable.start.size for variable in variables)
        variables.append(Variable(name, prior, start, offset, per_set=per_set, **fields))

    named_values = {name: parameter.value for name, parameter in named_parameters.items()}
    parameters = [scene.parameters() for scene in scenes]
    parameters = [x | {k: v for k, v in named_values.items() if k not in x} for x in parameters]
    all_paths = dict.fromkeys(path for values in parameters for path in values)
    _check_no_expression(scenes, priors, ties)
    for name, paths in _resolve_ties(priors, ties, all_paths).items():
        targets = tuple((k, p) for k, values in enumerate(parameters) for p in paths if p in values)
        first_targets = sorted(dict(reversed(targets)).items())
        starts = [
            parameters[k][path] if path in named_values else scenes[k].get_start(path)
            for k, path in first_targets
        ]
        for k, path in targets:
            if np.shape(starts[0]) not in ((), shape := np.shape(parameters[k][path])):
                raise VirgilError(
                    f"{name!r} has shape {np.shape(starts[0])}, "
                    f"so it cannot be tied to {path!r}, of shape {shape}"
                )
        if not _is_below_upper_bound(priors[name], starts):
            starts = [parameters[k][path] for k, path in first_targets]
        metadata = _get_metadata(scenes, targets, named_parameters)
        add_variable(name, priors[name], starts, targets=targets, **metadata)

    noise_values = [noise.slots(data) for noise, data in zip(noises, data_sets, strict=True)]
    for key in noise_values[0] if noise_values else ():
        fitted = {k: x[key] for k, x in enumerate(noise_values) if not is_fixed(x[key])}
        is_shared = all(noise is noises[0] for noise in noises) and len(set(fitted.values())) == 1
        is_shared &= key != "telluric_exponent" or len(fitted) == 1  # each has its own airmass
        for indices in [list(fitted)] if is_shared else [[k] for k in fitted]:
            name = NOISE_PREFIX + (key if is_shared else f"{indices[0]}.{key}")
            prior = fitted[indices[0]] if is_shared else _unwrap_prior(fitted[indices[0]])
            starts = _move_into_prior(prior, [noises[k].start(key, data_sets[k]) for k in indices])
            targets = tuple((k, NOISE_PREFIX + key) for k in indices)
            add_variable(name, prior, starts, targets=targets, unit=NOISE_UNITS.get(key, ""))
    return tuple(variables)


def _get_metadata(
    scenes: Sequence[Component],
    targets: Sequence[tuple[int, str]],
    named_parameters: Mapping[str, Parameter],
) -> dict[str, Any]:
    """The fields of a `Variable` that its first target in a scene determines."""
    parameter = named_parameters.get(targets[0][1])
    for index, path in targets:
        if path not in named_parameters or path in scenes[index]._named_parameters:
            scene = scenes[index]
            unit, is_hyperparameter = scene.unit(path), scene.is_hyperparameter(path)
            return {"unit": unit, "is_hyperparameter": is_hyperparameter, "parameter": parameter}
    return {"unit": named_parameters[targets[0][1]].unit, "parameter": parameter}


def _check_no_expression(scenes: Sequence[Component], priors: Any, ties: Ties) -> None:
    """Raise if a prior or a tie is on a path that holds an expression."""
    tied_paths = [
        x for paths in ties.values() for x in ([paths] if isinstance(paths, str) else paths)
    ]
    for path in [*(priors if isinstance(priors, Mapping) else ()), *tied_paths]:
        for scene in scenes:
            if path in scene._expressions and path not in scene._named_parameters:
                raise VirgilError(
                    f"{path!r} holds the expression {scene._expressions[path]}, so it can have no "
                    "prior or tie; give those to the parameters that it depends on"
                )


def is_fixed(noise_value: Any) -> bool:
    """Whether a noise parameter is a number instead of a prior."""
    return isinstance(noise_value, int | float | np.number)


def _unwrap_prior(prior: Any) -> Any:
    return prior.prior if isinstance(prior, PerSet) else prior


def _resolve_ties(
    priors: Mapping[str, Any], ties: Ties, all_paths: Mapping[str, None]
) -> dict[str, list[str]]:
    """For each prior, the paths that it sets, starting with its own."""
    if not isinstance(priors, Mapping):
        raise VirgilError('priors must be a dict such as {"star.diam": dist.Uniform(0.1, 3)}')
    targets = {name: [name] if name in all_paths else [] for name in priors}
    for name, tied_paths in ties.items():
        if name not in priors and isinstance(tied_paths, str) and tied_paths in priors:
            name, tied_paths = tied_paths, name
        if name not in priors:
            raise VirgilError(f"the tie {name!r} needs a prior: ties map a free parameter to paths")
        for path in [tied_paths] if isinstance(tied_paths, str) else tied_paths:
            if path not in all_paths:
                raise build_unknown_path_error(path, all_paths)
            if any(path in paths for other_name, paths in targets.items() if other_name != name):
                raise VirgilError(
                    f"{path!r} is tied to {name!r}, so it can have no other prior or tie"
                )
            targets[name] += [path] * (path not in targets[name])
    for name, paths in targets.items():
        if not paths and name.startswith(NOISE_PREFIX):
            raise VirgilError(f"fit {name!r} with noise=Noise({name[len(NOISE_PREFIX) :]}=prior)")
        if not paths:
            raise build_unknown_path_error(name, all_paths)
    return targets


def _move_into_prior(prior: Any, starts: list[float]) -> list[float]:
    """Replace the default starts of noise parameters that are outside `prior` by its median."""
    if not isinstance(prior := _unwrap_prior(prior), Prior):
        return starts
    _, low, high, _, _ = core.split_prior_table(prior.table())
    return [x if low[0] < x < high[0] else float(prior.quantile(0.5)) for x in starts]


def _is_below_upper_bound(prior: Any, starts: list[Any]) -> bool:
    """Whether no start exceeds the upper bound of `prior`, as an empty pixel's start might."""
    try:
        high = getattr(_unwrap_prior(prior), "high", np.inf)
        return all(np.all(start <= np.asarray(high)) for start in starts)
    except ValueError:  # `_check_start` reports the shapes
        return True


def _check_start(name: str, prior: Prior, start: np.ndarray) -> None:
    try:
        columns = core.split_prior_table(prior.table(start.shape))
    except ValueError:
        raise VirgilError(f"{prior!r} does not fit {name!r}, of shape {start.shape}") from None
    values = start.ravel()
    is_outside = (values < columns.low) | (values > columns.high)
    is_outside |= (values == 0) & (prior.kind == "log_normal")
    if prior.kind != "angle" and is_outside.any():
        raise VirgilError(
            f"{name!r} starts at {values[is_outside][0]:g}, outside its prior {prior!r}. "
            "Change the scene's value or the prior."
        )


def find_field(scenes: Sequence[Component], variable: Variable) -> tuple[str, str]:
    """The path of the node that `variable` belongs to, and its name there.

    A `Parameter` belongs to the first node that uses it, and has the name of a field that it fills.
    """
    index, path = variable.targets[0]
    expressions = scenes[index]._expressions.items() if variable.parameter is not None else ()
    uses = {key: x for key, x in expressions if path in collect_parameters([x])}
    filled_paths = [key for key, x in uses.items() if isinstance(x, Parameter)]
    parent, _, name = [*filled_paths, *uses, path][0].rpartition(".")
    return parent, name if filled_paths or not uses else path
