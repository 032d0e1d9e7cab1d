"""The NUTS engines. Each is a module with `run_chains(config, report_progress) -> Chains`."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from ..reparameterization.laplace import Laplace
from ..tasks import check_count

__all__ = [
    "NESTED_ENGINE",
    "STATISTICS",
    "Chains",
    "SamplerConfig",
    "check_options",
    "choose_engine",
    "run_chains",
]

ENGINES = ("turing", "nutpie")
NESTED_ENGINE = "nautilus"
STATISTICS = ("lp", "diverging", "energy", "step_size", "tree_depth", "n_steps", "acceptance_rate")


@dataclass(frozen=True)
class SamplerConfig:
    """All the inputs of a set of chains, which run in the whitened coordinates of `laplace`."""

    posterior: Posterior
    laplace: Laplace
    engine: str
    starts: np.ndarray
    """The initial position of each chain: (chain, coordinate)."""
    seeds: list[int]
    draws: int
    tune: int
    target_accept: float
    max_depth: int
    metric: str

    def select_chain(self, index: int) -> SamplerConfig:
        """The configuration of one chain, whose draws do not depend on the other chains."""
        return replace(self, starts=self.starts[[index]], seeds=[self.seeds[index]])

    def allocate_threads(self) -> tuple[int, Handle]:
        """The number of concurrent chains, and a density that uses each chain's threads."""
        thread_count = core.get_thread_count()
        concurrent_chain_count = min(thread_count, len(self.seeds))
        return concurrent_chain_count, self.laplace.build_density(
            self.posterior.likelihood, thread_count // concurrent_chain_count
        )


@dataclass(frozen=True)
class Chains:
    """Draws after tuning."""

    z: np.ndarray
    """Whitened positions: (chain, draw, coordinate)."""
    stats: dict[str, np.ndarray]
    """Each of `STATISTICS`: (chain, draw)."""

    def truncate(self, draw_count: int) -> Chains:
        """The first `draw_count` draws of each chain."""
        return Chains(
            self.z[:, :draw_count], {name: x[:, :draw_count] for name, x in self.stats.items()}
        )

    @staticmethod
    def join(parts: Sequence[Chains], axis: int = 0) -> Chains:
        """Concatenate `parts` along the chain axis (0) or the draw axis (1)."""
        stats = {name: np.concatenate([x.stats[name] for x in parts], axis) for name in STATISTICS}
        return Chains(np.concatenate([part.z for part in parts], axis), stats)


def check_options(
    draws: int, tune: int, chains: int, max_depth: int, metric: str, target_accept: float
) -> None:
    """Raise `VirgilError` if an option is invalid for NUTS."""
    check_count("draws", draws)
    check_count("tune", tune)
    check_count("chains", chains)
    check_count("max_depth", max_depth)
    if metric not in ("diagonal", "dense"):
        raise VirgilError(f'metric must be "diagonal" or "dense", got {metric!r}')
    if not (isinstance(target_accept, float | np.floating) and 0 < target_accept < 1):
        raise VirgilError(f"target_accept must be a float in (0, 1), got {target_accept!r}")


def choose_engine(name: str | None) -> str:
    """Validate `name`. The default is Turing if it is installed, and otherwise nutpie."""
    if name not in (None, *ENGINES, NESTED_ENGINE):
        raise VirgilError(f'engine must be "turing", "nutpie" or "nautilus", got {name!r}')
    if name == NESTED_ENGINE and importlib.util.find_spec("nautilus") is None:
        raise VirgilError(
            'engine="nautilus" needs the package nautilus-sampler, which is in virgil\'s extra '
            '"nautilus"'
        )
    if name and name != "turing":
        return name
    if core.has_package("Turing"):
        return "turing"
    if name == "turing":
        raise VirgilError(
            "Turing is not installed. Run `virgil setup` where Julia's package registry can be "
            'reached, without PYTHON_JULIAPKG_OFFLINE; or use engine="nutpie".'
        )
    return "nutpie"


def run_chains(
    config: SamplerConfig, report_progress: Callable[[int], object] = lambda steps: None
) -> Chains:
    """Run `config`. `report_progress` receives the step count of all chains, tuning included."""
    return importlib.import_module(f"{__name__}.{config.engine}").run_chains(
        config, report_progress
    )
