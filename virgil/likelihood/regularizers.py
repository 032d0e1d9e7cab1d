"""Regularisers for reconstructing an `Image`.

A regulariser is a penalty on the pixel fluxes b, which sum to one. It is subtracted from the log
posterior, so it is on the scale of χ²/2.
"""

from virgil import core
from virgil.errors import VirgilError
from virgil.models.component import Component
from virgil.parameters.metadata import Mas, Matrix, Setting
from virgil.parameters.node import Node, node


@node
class Regularizer(Node):
    """A penalty on one `Image`, for the `regularizers` of `fit`, `sample` and `Posterior`."""

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | None):
            raise VirgilError(f"{type(self).__name__}.path must be a string, got {self.path!r}")
        super().__post_init__()

    def value(self, scene: Component) -> float:
        """Evaluate the penalty.

        Parameters
        ----------
        scene : Component
            The `Image`, or a scene that contains it.

        Returns
        -------
        float
            The penalty, which is subtracted from the log posterior.
        """
        return core.compute_penalty(self.handle, scene.handle)


@node
class TSV(Regularizer):
    """Total squared variation, `weight` Σ (Δx b)² + (Δy b)², which favours smooth images.

    Parameters
    ----------
    weight : float
        Strength of the penalty on the normalised pixel fluxes b; >= 0.
    path : str, optional
        Path of the `Image`. Required if the scene has more than one.
    """

    weight: float
    path: Setting[str | None] = None


@node
class TV(Regularizer):
    """Total variation, `weight` Σ √((Δx b)² + (Δy b)² + ε²), which preserves sharp edges.

    The sum is averaged over the four flips of the image.

    Parameters
    ----------
    weight : float
        Strength of the penalty on the normalised pixel fluxes b; >= 0.
    epsilon : float, default 0.01
        The smoothing constant ε, as a fraction of the mean pixel flux.
    path : str, optional
        Path of the `Image`. Required if the scene has more than one.
    """

    weight: float
    epsilon: Setting[float] = 0.01
    path: Setting[str | None] = None


@node
class MaxEntropy(Regularizer):
    """Relative entropy, `weight` Σ b log(b/q), which favours the image q.

    Parameters
    ----------
    weight : float
        Strength of the penalty on the normalised pixel fluxes b; >= 0.
    prior : array_like, optional
        The image q, which is normalised over the support; uniform by default.
    path : str, optional
        Path of the `Image`. Required if the scene has more than one.
    """

    weight: float
    prior: Setting[Matrix | None] = None
    path: Setting[str | None] = None


@node
class Centroid(Regularizer):
    """The penalty ½ |c / `sigma_mas`|² on the image's centroid c, `dra` and `ddec` included.

    V² and closure phases are invariant under a translation of the scene; this penalty is not.

    Parameters
    ----------
    sigma_mas : float
        Standard deviation of the centroid about the origin of its `System` (mas).
    path : str, optional
        Path of the `Image`. Required if the scene has more than one.
    """

    sigma_mas: Mas
    path: Setting[str | None] = None
