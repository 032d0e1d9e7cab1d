"""A scene, priors and data, as one density."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.data import OIData
from virgil.dist import PerSet, Prior, Simplex
from virgil.errors import VirgilError
from virgil.models import Component, KeplerOrbit
from virgil.parameters.expressions import Expression
from virgil.parameters.expressions.expression import CALLABLE_ADVICE, collect_parameters
from virgil.parameters.node import Node
from virgil.runtime import Handle
from virgil.units import convert_units

from .allowance import Allowance
from .constraint import Constraint
from .derived import to_derived_expressions
from .interferometric_term import InterferometricTerm
from .linker import Linker, merge_parameters
from .noise import Noise
from .scene_properties import adapt_data_sets
from .shared_points import select_distinct_data
from .simplex import SimplexMaps
from .terms import LikelihoodTerm
from .variables import NOISE_PREFIX, Ties, find_variables
from .velocities import assign_reference_instruments

Scenes = Component | KeplerOrbit | Sequence[Component]
Priors = Mapping[str, Prior | PerSet | Simplex]
Data = OIData | LikelihoodTerm | Sequence[OIData | LikelihoodTerm | Constraint] | None
Derived = Mapping[str, Expression | str]
NoiseModels = Noise | Sequence[Noise] | str | None

ITEM_DESCRIPTIONS = {
    "data": "OIData, or other data such as a Measurement",
    "scene": "Component",
    "noise": 'Noise or "quoted"',
}
START_MARGIN = 1e-4  # a start on a bound would be infinitely far away in unconstrained coordinates


class Posterior:
    """The log posterior in unconstrained coordinates, Jacobian included, for any sampler.

    Each scalar parameter has one coordinate, except an `Angle`, which has two.

    Parameters
    ----------
    scene : Component or list of Component
        The model, whose values are the start; a list has one for each `OIData`.
    priors : dict
        A prior from `virgil.dist` for each free path. `PerSet` gives each data set its own value.
    data : OIData, list or None, default None
        One data set, a list of data sets, other likelihood terms and `Constraint` objects, or None
        for the prior alone.
    noise : "quoted", Noise or list of Noise, default "quoted"
        The quoted errors, or a noise model; a list has one for each `OIData`.
    regularizers : sequence, default ()
        Penalties on images, subtracted from the log posterior.
    ties : dict, optional
        ``{name: [paths]}`` sets those paths to the free parameter `name`, which is a path or a new
        name, and has a prior.
    allowance : Allowance, optional
        The allowance for correlated residuals that `fit` and `sample` measure.
    drop_duplicates : bool, default True
        Whether a point counts once if several data sets with equal scenes contain it.
    derived : dict, optional
        Expressions, or their text, to report beside the free parameters, by name.

    Raises
    ------
    VirgilError
        If a path is unknown, a start is outside its prior, or a list has the wrong length.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(1.0), "vlti")
    >>> posterior = vg.Posterior(vg.UniformDisk(1.0), {"diam": dist.Uniform(0.1, 3)}, data)
    >>> log_density, gradient = posterior.value_and_grad(posterior.start)
    >>> gradient.shape
    (1,)
    """

    def __init__(
        self,
        scene: Scenes,
        priors: Priors,
        data: Data = None,
        *,
        noise: NoiseModels = "quoted",
        regularizers: Sequence[Node] = (),
        ties: Ties | None = None,
        allowance: Allowance | None = None,
        drop_duplicates: bool = True,
        derived: Derived | None = None,
    ) -> None:
        self.allowance = allowance
        self.scene, self.priors, self.data, self.noise = scene, priors, data, noise
        self.regularizers = (
            (regularizers,) if isinstance(regularizers, Node) else tuple(regularizers)
        )
        self.ties = dict(ties or {})
        items = [] if data is None else _to_list(data, OIData | LikelihoodTerm | Constraint, "data")
        self.data_sets: list[OIData] = [item for item in items if isinstance(item, OIData)]
        other_terms = [item for item in items if isinstance(item, LikelihoodTerm)]
        constraints = [item for item in items if isinstance(item, Constraint)]
        count = len(self.data_sets)
        scene_type = Component if count else Component | KeplerOrbit
        self.scenes: list[Component] = _to_list(scene, scene_type, "scene", max(count, 1))
        is_quoted = noise is None or (isinstance(noise, str) and noise == "quoted")
        self.noises: list[Noise] = _to_list(Noise() if is_quoted else noise, Noise, "noise", count)
        if drop_duplicates and count > 1:
            self._drop_duplicates([*other_terms, *constraints])
        self.data_sets = adapt_data_sets(self.data_sets, self.scenes, self.noises, other_terms)
        if self.regularizers and not items:
            raise VirgilError("regularizers need data, got data=None")
        expressions, self._simplices = (
            to_derived_expressions(derived),
            SimplexMaps(priors, self.scenes),
        )
        sources = [term.get_parameters() for term in other_terms]
        sources += [constraint._get_parameters() for constraint in constraints]
        sources += [collect_parameters(expressions.values()), self._simplices.parameters]
        parameters = merge_parameters(self.scenes, sources)
        self.variables = find_variables(
            self.scenes, self._simplices.priors, self.ties, self.data_sets, self.noises, parameters
        )
        self.constraints = [x._bind(self.scenes, parameters) for x in constraints]
        """The constraints among the data."""
        definitions = self._simplices.definitions
        self._linker = Linker(
            self.scenes, self.variables, parameters, definitions, self.constraints, expressions
        )
        if expressions:
            _ = self._linker.quantities  # raises on an invalid expression
        self.other_terms = assign_reference_instruments(
            [term.bind(self.scenes, self.variables) for term in other_terms]
        )
        """The terms that are not interferometric. The default error model leaves them unchanged."""
        pairs = enumerate(zip(self.data_sets, self.noises, strict=True))
        self.terms = [InterferometricTerm(*pair, k) for k, pair in pairs] + self.other_terms
        """Every term that has data, in the order of the residuals."""
        self.priors = dict(priors)
        self.start_values = np.concatenate([[], *(v.start.ravel() for v in self.variables)])
        """The free parameters' starting values, in one vector."""

    def _drop_duplicates(self, other_terms: list[LikelihoodTerm | Constraint]) -> None:
        priors = self.priors.values() if isinstance(self.priors, Mapping) else ()
        has_per_set_priors = any(isinstance(prior, PerSet) for prior in priors)
        distinct = select_distinct_data(self.data_sets, self.scenes, has_per_set_priors)
        if list(distinct.values()) == self.data_sets:
            return
        self.data_sets = list(distinct.values())
        self.data = [*self.data_sets, *other_terms]
        self.scenes = [self.scenes[index] for index in distinct]
        self.noises = [self.noises[index] for index in distinct]
        self.scene = self.scene if isinstance(self.scene, Component) else self.scenes
        self.noise = self.noises if isinstance(self.noise, list | tuple) else self.noise

    def arguments(self) -> dict[str, Any]:
        """Get the arguments of the constructor.

        Returns
        -------
        dict
            The arguments by name, except `drop_duplicates`.
        """
        names = "scene", "priors", "data", "noise", "regularizers", "ties", "allowance"
        derived = {"derived": self._linker.derived} if self._linker.derived else {}
        return {name: getattr(self, name) for name in names} | derived

    def replace(self, **changes: Any) -> Posterior:
        """Copy the posterior, with some arguments changed.

        Parameters
        ----------
        **changes
            Arguments of the constructor. New `data` without a `Constraint` keep the present ones.

        Returns
        -------
        Posterior
            The copy, which does not look for duplicate points again.
        """
        if self.constraints and (data := changes.get("data")) is not None:
            items = list(data) if isinstance(data, list | tuple) else [data]
            if not any(isinstance(item, Constraint) for item in items):
                changes["data"] = items + self.constraints
        if self.allowance is not None and changes:
            # The anchors are modes of this problem, but the temperature is a property of the data.
            changes = {"allowance": dataclasses.replace(self.allowance, anchors=[])} | changes
        return Posterior(**self.arguments() | changes, drop_duplicates=False)

    @property
    def temperature(self) -> float:
        """The factor by which correlated residuals reduce differences of the log-likelihood."""
        return 1.0 if self.allowance is None else self.allowance.temperature

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Posterior, **self.arguments(), drop_duplicates=False), ()

    def __repr__(self) -> str:
        return f"<Posterior of {', '.join(v.name for v in self.variables)}>"

    @functools.cached_property
    def prior_table(self) -> np.ndarray:
        """A row (kind, low, high, a, b) for each scalar parameter."""
        tables = [v.prior.table(v.start.shape) for v in self.variables]
        return np.concatenate([np.empty((0, 5)), *tables])

    def has_prior(self, *kinds: str) -> np.ndarray:
        """Test the kind of the prior of each scalar parameter.

        Parameters
        ----------
        *kinds : str
            Kinds such as "normal" or "angle".

        Returns
        -------
        numpy.ndarray
            A boolean mask that follows `labels`.
        """
        return np.isin(
            core.split_prior_table(self.prior_table).kind,
            [core.PRIOR_KINDS.index(kind) for kind in kinds],
        )

    def where(self, attribute: str) -> np.ndarray:
        """Test a property of each scalar parameter.

        Parameters
        ----------
        attribute : {"is_noise", "is_hyperparameter", "per_set"}
            The property.

        Returns
        -------
        numpy.ndarray
            A boolean mask that follows `labels`.
        """
        flags = np.array([getattr(v, attribute) for v in self.variables], dtype=bool)
        return np.repeat(flags, [v.start.size for v in self.variables])

    @property
    def labels(self) -> list[str]:
        """A name for each scalar parameter."""
        return [label for variable in self.variables for label in variable.get_labels()]

    @functools.cached_property
    def likelihood(self) -> Handle:
        """The Julia `Likelihood`, a function of the vector of free parameters."""
        terms = [
            self._linker.link_term(
                term.scene_index,
                term.build_handle(self.scenes[term.scene_index]),
                term.get_fixed_noise(),
            )
            for term in self.terms
        ]
        terms += self._linker.link_constraints()
        regularizers = [regularizer.handle for regularizer in self.regularizers]
        handle = core.build_likelihood(terms, regularizers, self.start_values.size)
        if self.allowance is None:
            return handle
        return core.attach_allowance(handle, vars(self.allowance))

    @functools.cached_property
    def handle(self) -> Handle:
        """The Julia `Posterior`."""
        self.check_start()
        return core.build_posterior(self.likelihood, self.prior_table)

    def check_start(self) -> None:
        """Check that the starting values can be evaluated.

        Raises
        ------
        VirgilError
            If the starting scene is not physical, or its likelihood is not finite.
        """
        for scene in self.scenes_at(self.start_values):
            if reason := scene.unphysical_reason():
                raise VirgilError(f"the starting scene is not physical. {reason}")
        if violated := self._linker.find_constraints_below(self.start_values, 0):
            raise VirgilError(
                f"the constraint {violated[0].inequality} is violated by the starting values. Give "
                "the scene any values that satisfy it; a global fit does not depend on them."
            )
        if not np.isfinite(core.compute_log_likelihood(self.likelihood, self.start_values)):
            raise VirgilError("the likelihood is not finite at the starting values")

    @functools.cached_property
    def start(self) -> np.ndarray:
        """The scene's own values, in unconstrained coordinates."""
        return core.unconstrain_values(self.handle, self.start_values, START_MARGIN)

    @property
    def ndim(self) -> int:
        """The number of unconstrained coordinates."""
        return self.start_values.size + int(self.has_prior("angle").sum())

    @functools.cached_property
    def value_and_grad(self) -> Callable[[ArrayLike], tuple[float, np.ndarray]]:
        """`x -> (log posterior, gradient)`. Impossible values give -inf and a zero gradient."""
        return core.build_density_function(self.handle, self.ndim)

    def __call__(self, x: ArrayLike) -> float:
        """The log posterior at the unconstrained coordinates `x`."""
        return core.compute_log_density(
            self.handle, _to_vectors(x, self.ndim, "coordinates").reshape(self.ndim)
        )

    def constrain(self, x: ArrayLike) -> np.ndarray:
        """Convert unconstrained coordinates to vectors of free parameters.

        Parameters
        ----------
        x : array_like
            Unconstrained coordinates, along the last axis.

        Returns
        -------
        numpy.ndarray
            The last axis follows `labels`.
        """
        array = _to_vectors(x, self.ndim, "coordinates")
        rows = core.constrain_points(self.handle, array.reshape(-1, self.ndim))
        return rows.reshape(*array.shape[:-1], self.start_values.size)

    def values(self, x: ArrayLike) -> dict[str, Any]:
        """Convert unconstrained coordinates to named parameters.

        Parameters
        ----------
        x : array_like
            Unconstrained coordinates, along the last axis.

        Returns
        -------
        dict
            The value of each free parameter, with the leading axes of `x`.
        """
        return self.unpack(self.constrain(x))

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        """Convert named parameters to unconstrained coordinates.

        Parameters
        ----------
        values : dict
            Values or Quantities by name. Omitted parameters keep their starting values.

        Returns
        -------
        numpy.ndarray
            `ndim` coordinates.
        """
        return core.unconstrain_values(self.handle, self.pack(values), 1e-15)

    def model(self, x: ArrayLike) -> Component | list[Component]:
        """Build the scene at unconstrained coordinates.

        Parameters
        ----------
        x : array_like
            Unconstrained coordinates, along the last axis.

        Returns
        -------
        Component or list of Component
            A list if the scene differs between data sets.
        """
        return self.model_at(self.constrain(x))

    def transform_unit_cube(self, quantiles: ArrayLike) -> np.ndarray:
        """Map quantiles of the priors to vectors of free parameters.

        Parameters
        ----------
        quantiles : array_like
            Values from 0 to 1, whose last axis follows `labels`.

        Returns
        -------
        numpy.ndarray
            Uniform draws from the unit cube become draws from the prior.
        """
        vectors = _to_vectors(quantiles, self.start_values.size, "parameters").copy()
        if not ((vectors >= 0) & (vectors <= 1)).all():
            raise VirgilError("quantiles must lie between 0 and 1")
        for variable in self.variables:
            vectors[..., variable.indices] = variable.prior.quantile(vectors[..., variable.indices])
        return vectors

    def compute_log_likelihoods(self, vectors: ArrayLike) -> np.ndarray:
        """Compute the log-likelihood of many vectors of free parameters, on threads.

        Parameters
        ----------
        vectors : array_like
            The last axis follows `labels`.

        Returns
        -------
        numpy.ndarray
            The log-likelihood minus any penalties; -inf where a vector cannot be evaluated.
        """
        array = _to_vectors(vectors, self.start_values.size, "parameters")
        rows = array.reshape(-1, array.shape[-1])
        return core.compute_log_likelihoods(self.likelihood, rows).reshape(array.shape[:-1])

    def unpack(self, vector: np.ndarray) -> dict[str, Any]:
        """Split a vector of free parameters by name.

        Parameters
        ----------
        vector : numpy.ndarray
            The free parameters, in the order of `labels`.

        Returns
        -------
        dict
            The value of each free parameter, with any leading axes of `vector`.
        """
        parts = {v.name: vector[..., v.indices] for v in self.variables}
        return {name: part if part.ndim else float(part) for name, part in parts.items()}

    def pack(self, values: Mapping[str, Any]) -> np.ndarray:
        """Join named parameters into one vector.

        Parameters
        ----------
        values : dict
            Values or Quantities by name. Omitted parameters keep their starting values.

        Returns
        -------
        numpy.ndarray
            The free parameters, in the order of `labels`.

        Raises
        ------
        VirgilError
            If a name is not a free parameter.
        """
        vector, by_name = self.start_values.copy(), {v.name: v for v in self.variables}
        for name, value in values.items():
            if name not in by_name:
                raise VirgilError(
                    f"{name!r} is not a free parameter; expected one of {', '.join(by_name)}"
                )
            vector[by_name[name].indices] = convert_units(value, by_name[name].unit, name)
        return vector

    def _get_assignments(self, vector: np.ndarray, k: int, is_noise: bool) -> dict[str, np.ndarray]:
        return {
            path.removeprefix(NOISE_PREFIX * is_noise): vector[variable.get_indices(k)]
            for variable, path in self._linker.get_targets(k)
            if variable.is_noise == is_noise
        }

    def scenes_at(self, vector: np.ndarray) -> list[Component]:
        """Build the scene of each data set.

        Parameters
        ----------
        vector : numpy.ndarray
            The free parameters, in the order of `labels`.

        Returns
        -------
        list of Component
            One scene for each `OIData`, or one if there are none.
        """
        scenes = []
        for k, scene in enumerate(self.scenes):
            changes = self._get_assignments(vector, k, is_noise=False)
            changes |= self._simplices.compute_fractions(changes)
            for name in self._linker.parameters.keys() - scene._named_parameters.keys():
                changes.pop(name, None)
            values = [np.broadcast_to(x, np.shape(scene.get(path))) for path, x in changes.items()]
            scenes.append(scene.set(list(changes), values))
        return scenes

    def model_at(self, vector: np.ndarray) -> Component | list[Component]:
        """Build the scene at a vector of free parameters.

        Parameters
        ----------
        vector : numpy.ndarray
            The free parameters, in the order of `labels`.

        Returns
        -------
        Component or list of Component
            A list if the scene differs between data sets.
        """
        scenes = self.scenes_at(vector)
        per_set = any(v.per_set and not v.is_noise for v in self.variables)
        return scenes if per_set or not isinstance(self.scene, Node) else scenes[0]

    def noises_at(self, vector: np.ndarray) -> list[Noise]:
        """Build the noise model of each data set.

        Parameters
        ----------
        vector : numpy.ndarray
            The free parameters, in the order of `labels`.

        Returns
        -------
        list of Noise
            One for each `OIData`, with its fitted parameters fixed.
        """
        fitted = [self._get_assignments(vector, k, is_noise=True) for k in range(len(self.noises))]
        return [
            dataclasses.replace(noise, **{name: float(value) for name, value in changes.items()})
            for noise, changes in zip(self.noises, fitted, strict=True)
        ]

    def derived(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the built-in derived quantities of the first data set's scene, and `derived`.

        Parameters
        ----------
        vectors : numpy.ndarray
            The last axis follows `labels`.

        Returns
        -------
        dict
            An array for each path, with the leading axes of `vectors`.
        """
        rows = vectors.reshape(-1, vectors.shape[-1])
        columns = core.compute_derived_values(self.likelihood, rows)
        columns |= self._linker.compute_quantities(rows)
        return {path: column.reshape(vectors.shape[:-1]) for path, column in columns.items()}

    def _drop_constraints(self) -> Posterior:
        changes: dict[str, Any] = {"data": [*self.data_sets, *self.other_terms]}
        return Posterior(**self.arguments() | changes, drop_duplicates=False)

    def unit(self, name: str) -> str:
        """Get the unit of a free parameter or a derived quantity.

        Parameters
        ----------
        name : str
            Its name or path.

        Returns
        -------
        str
            The unit; empty if it is dimensionless.
        """
        units = {label: quantity.unit for label, quantity in self._linker.quantities.items()}
        units |= {variable.name: variable.unit for variable in self.variables}
        return units[name] if name in units else self.scenes[0].unit(name)


def replace_data_sets(
    posterior: Posterior, data_sets: Sequence[OIData], **changes: Any
) -> Posterior:
    """`posterior.replace`, with new interferometric data and the same other terms."""
    return posterior.replace(data=[*data_sets, *posterior.other_terms], **changes)


def count_points(posterior: Posterior) -> int:
    """The number of data points of all terms."""
    observations = [x for term in posterior.terms for x in term.get_observations().values()]
    return sum(x.value.size for x in observations)


def _to_vectors(values: ArrayLike, size: int, noun: str) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.shape[-1:] != (size,):
        raise VirgilError(f"expected {size} {noun} on the last axis, got shape {array.shape}")
    return array


def _to_list(argument: Any, item_type: Any, name: str, count: int | None = None) -> list[Any]:
    """One `item_type`, or a list of them, as a list with an entry for each of `count` data sets."""
    if isinstance(argument, item_type):
        return [argument] * (1 if count is None else count)
    if not isinstance(argument, list | tuple) or not all(
        isinstance(x, item_type) for x in argument
    ):
        hint = f". {CALLABLE_ADVICE}" if callable(argument) else ""
        raise VirgilError(
            f"{name} must be one {ITEM_DESCRIPTIONS[name]}, or a list, got {argument!r}{hint}"
        )
    if count is not None and len(argument) != count:
        raise VirgilError(f"{name} has {len(argument)} entries, for {count} data sets")
    return list(argument)
