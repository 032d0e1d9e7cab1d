"""The interface of a likelihood term. The Julia side is julia/src/likelihood/terms.jl."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Parameter
from virgil.runtime import Handle

from .variables import Variable


class Observations(NamedTuple):
    """The points of one observable. Every array has one entry for each point."""

    value: np.ndarray
    error: np.ndarray
    unit: str
    coordinates: Mapping[str, tuple[np.ndarray, str]]
    """The values and unit of each label of the points in ArviZ objects, such as "wavel"."""


class LikelihoodTerm(ABC):
    """Data that add one term to the log-likelihood.

    Julia computes a term's log density, residuals, predictions and simulations. This class
    describes the data to Julia, and to the code that labels, compares and resamples them.
    """

    scene_index = 0
    """The index of the scene that the term evaluates, in `Posterior.scenes`."""

    def get_parameters(self) -> dict[str, Parameter]:
        """Get the named parameters of the term's expressions, which priors can free.

        Returns
        -------
        dict
            The parameters, by name.
        """
        return {}

    def bind(self, scenes: Sequence[Component], variables: Sequence[Variable]) -> Self:
        """Check the term against a problem.

        Parameters
        ----------
        scenes : sequence of Component
            The scene of each `OIData`.
        variables : sequence of Variable
            The free parameters.

        Returns
        -------
        LikelihoodTerm
            The term, with its `scene_index` set and its values in the units of the scene.
        """
        return self

    @abstractmethod
    def build_handle(self, scene: Component) -> Handle:
        """Build the Julia `LikelihoodTerm`.

        Parameters
        ----------
        scene : Component
            The scene that the term evaluates.

        Returns
        -------
        Handle
            The reference to the Julia value.
        """

    @abstractmethod
    def get_observations(self) -> dict[str, Observations]:
        """Get the data points.

        Returns
        -------
        dict
            The `Observations` of each observable.
        """

    def resample(self, rng: np.random.Generator) -> Self:
        """Add independent noise to the data, for `bootstrap`.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the noise.

        Returns
        -------
        LikelihoodTerm
            A copy with new values.
        """
        raise VirgilError(f"bootstrap cannot resample a {type(self).__name__}")

    def get_fixed_noise(self) -> dict[str, float]:
        """Get the noise parameters that are fixed.

        Returns
        -------
        dict
            Those that differ from their defaults, by name.
        """
        return {}

    def get_pointwise_indices(self) -> dict[str, np.ndarray]:
        """Map the points to pointwise log-likelihoods.

        Returns
        -------
        dict
            For each observable, the index of the log-likelihood that includes each point.
        """
        return {name: np.arange(x.value.size) for name, x in self.get_observations().items()}


def label_observables(terms: Sequence[LikelihoodTerm], suffix: str) -> list[dict[str, str]]:
    """For each term, a unique label for each observable.

    Where several terms have one type, each label ends with `suffix`, formatted with the index of
    its term among those.
    """
    types, labels = [type(term) for term in terms], []
    for k, term in enumerate(terms):
        ending = suffix.format(types[:k].count(types[k])) if types.count(types[k]) > 1 else ""
        labels.append({name: name + ending for name in term.get_observations()})
    return labels
