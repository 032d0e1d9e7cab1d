"""NUTS by nutpie, which calls Julia's density through a C pointer.

This is the only module that uses nutpie's private interface: `nutpie._lib`, `CompiledModel` with
its `_make_sampler`, and the raw Arrow trace. Its public `from_pyfunc` takes Python callbacks, which
would serialise the chains on the GIL.
"""

import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import CFUNCTYPE, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel

from virgil import core
from virgil.core.samplers import NutpieChain
from virgil.runtime import Handle, JuliaError
from virgil.runtime.session import SESSION

from . import STATISTICS, Chains, SamplerConfig

POLL_INTERVAL_SECONDS = 0.05
DENSITY_SIGNATURE = CFUNCTYPE(c_int64, c_uint64, *[c_void_p] * 4)
STORE_SIGNATURE = CFUNCTYPE(c_int64, c_uint64, c_uint64, *[c_void_p] * 3)
NUTPIE_NAMES = {"lp": "logp", "tree_depth": "depth", "acceptance_rate": "mean_tree_accept"}


@dataclass(frozen=True)
class JuliaModel(CompiledModel):
    """A density behind C pointers, in the form in which nutpie takes a PyMC model."""

    start: np.ndarray
    chain: NutpieChain

    @property
    def n_dim(self) -> int:
        return self.start.size

    def _make_sampler(self, settings: Any, mean: Any, cores: int, *progress_options: Any) -> Any:
        chain, size = self.chain, self.n_dim
        evaluate = SESSION.wrap_for_native_threads(chain.density_function, DENSITY_SIGNATURE)
        store = SESSION.wrap_for_native_threads(chain.store_function, STORE_SIGNATURE)
        references = chain.handle, evaluate, store  # must outlive the sampler
        sizes: dict[str, int] = {}
        model = _lib.PyMcModel(
            _lib.LogpFunc(ctypes.cast(evaluate, c_void_p).value, chain.address, references),
            _lib.ExpandFunc(
                size, size, ctypes.cast(store, c_void_p).value, chain.address, references
            ),
            _lib.PyVariable.new_variables(["z"], ["float64"], [(size,)], sizes, {}),
            size,
            sizes,
            {},
            lambda seed: self.start,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *progress_options)


def run_chains(config: SamplerConfig, report_progress: Callable[[int], object]) -> Chains:
    """Run each chain in a separate sampler, so that its draws depend only on its seed."""
    concurrent_chain_count, density = config.allocate_threads()

    def run_all_chains(monitor: Handle) -> Chains:
        with ThreadPoolExecutor(concurrent_chain_count) as pool:
            run_chain = functools.partial(_run_chain, config, density, monitor)
            return Chains.join(list(pool.map(run_chain, range(len(config.seeds)))))

    return core.run_with_monitor(run_all_chains, report_progress)


def _run_chain(config: SamplerConfig, density: Handle, monitor: Handle, chain_index: int) -> Chains:
    chain = core.create_nutpie_chain(density, monitor)
    trace, failure = _sample_trace(config, chain_index, chain)
    if failure is not None:
        raise JuliaError(failure)
    draws, stats = (
        pyarrow.record_batch(batches[0])[config.tune :] for batches in trace.get_arrow_trace()
    )
    z = draws["z"].flatten().to_numpy().reshape(1, config.draws, -1)
    columns = {}
    for name in STATISTICS:
        column = stats[NUTPIE_NAMES.get(name, name)].to_numpy(zero_copy_only=False)[None]
        columns[name] = column.astype(int) if column.dtype.kind == "u" else column
    return Chains(z, columns)


def _sample_trace(
    config: SamplerConfig, chain_index: int, chain: NutpieChain
) -> tuple[Any, str | None]:
    """The trace of one chain, and the error message if it failed.

    The error is not raised, because its traceback would reference the sampler, and a forked child
    deadlocks when it frees one.
    """
    sampler = nutpie.sample(
        JuliaModel(None, config.starts[chain_index].copy(), chain),
        draws=config.draws,
        tune=config.tune,
        chains=1,
        seed=config.seeds[chain_index],
        blocking=False,
        progress_bar=False,
        return_raw_trace=True,
        adaptation="low_rank" if config.metric == "dense" else "diag",
        target_accept=config.target_accept,
        maxdepth=config.max_depth,
    )
    # Read the flag from memory, so that polling does not call Julia.
    failure_flag, trace = c_int64.from_address(chain.failure_flag), None
    try:
        while trace is None and not failure_flag.value:
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=POLL_INTERVAL_SECONDS)
        if trace is None:
            sampler.cancel()
    except RuntimeError as error:
        return None, str(error)
    return trace, core.get_nutpie_failure(chain.handle) if failure_flag.value else None
