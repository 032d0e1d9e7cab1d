"""Checkpoint files, and the checks that decide whether a call may resume from one."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from virgil.atomic import PathLike
from virgil.errors import VirgilError, VirgilWarning
from virgil.inference.arviz_groups import build_data_tree
from virgil.inference.posterior_groups import build_sample_groups
from virgil.inference.sampling.angles import unwrap_angles
from virgil.inference.sampling.checkpoint import Checkpoint
from virgil.inference.sampling.diagnostics import diagnose_chains
from virgil.likelihood.posterior import Posterior

from . import schema
from .encoding import encode
from .netcdf import read_groups, write_groups
from .record import RECORD_GROUP, decode_record_group, encode_record_group

CHECKPOINT_KIND = "checkpoint"
FINGERPRINT_KEY = "scene, priors, data or noise"
"""The fingerprint's key in `Checkpoint.settings`. It is stored, and appears in error messages."""
LOG_DENSITY_ATOL, LOG_DENSITY_RTOL = 1e-3, 1e-9
"""Above the rounding differences between processors, and far below what draws could detect."""


def compute_fingerprint(posterior: Posterior, *options: Any) -> str:
    """A digest of `posterior` and `options`, independent of the names of the data files."""
    tables = [data.tables() for data in posterior.data_sets]
    data = [*tables, *posterior.other_terms, *posterior.constraints]
    fields = schema.POSTERIOR.get_fields(posterior) | {"data": data}
    return encode([fields, posterior.labels, options]).compute_checksum()


def write_checkpoint(path: PathLike, state: Checkpoint) -> None:
    """Replace the file at `path` atomically. Once `state` has draws, a failure only warns."""
    try:
        groups = {RECORD_GROUP: encode_record_group(_pack_checkpoint(state))}
        write_groups(path, CHECKPOINT_KIND, groups, {"draws": state.draw_count})
    except VirgilError as error:
        if not state.draw_count:
            raise
        message = f"The checkpoint was not updated, and sampling continues: {error}"
        warnings.warn(message, VirgilWarning, stacklevel=4)


def resume_checkpoint(path: PathLike, settings: dict[str, Any]) -> Checkpoint | None:
    """The checkpoint at `path`, or None if it is absent or has no draws.

    Raises `VirgilError` if it differs from `settings`, in which None matches any value, or if the
    log density at its last draws has changed.
    """
    if not Path(path).expanduser().exists():
        return None
    kind, groups, attrs = read_groups(path)
    if kind != CHECKPOINT_KIND:
        raise VirgilError(
            f"{path} is a saved run, not a checkpoint: choose another checkpoint path"
        )
    if attrs.get("draws") == 0:
        return None
    try:
        state = decode_checkpoint(groups)
    except VirgilError as error:
        raise VirgilError(f"cannot read {path}: {error}") from None
    if state.log_densities is None:
        raise _make_resume_error(path, "an earlier release sampled them, with another likelihood")
    if keys := [key for key, x in settings.items() if x not in (None, state.settings.get(key))]:
        raise _make_resume_error(path, f"their run differs in its {' and '.join(keys)}")
    log_densities = state.compute_log_densities()
    if not np.allclose(log_densities, state.log_densities, LOG_DENSITY_RTOL, LOG_DENSITY_ATOL):
        change = np.abs(log_densities - state.log_densities).max()
        reason = f"the likelihood has changed (by {change:.3g} in log density at the last draws)"
        raise _make_resume_error(path, reason)
    return state


def _make_resume_error(path: PathLike, reason: str) -> VirgilError:
    return VirgilError(
        f"the chains in {path} cannot be extended: {reason}. virgil.load({str(path)!r}) opens "
        "their draws. For a new run, choose another checkpoint path (another --output for virgil "
        "sample)."
    )


def convert_checkpoint_to_arviz(state: Checkpoint) -> Any:
    """The completed draws of `state`, with the groups that `sample` returns."""
    if state.chains is None or state.vectors is None:
        raise VirgilError("the checkpoint has no draws: repeat the call to sample")
    posterior, stats = state.fit_result.posterior, state.chains.stats
    draws = unwrap_angles(posterior, state.vectors)
    try:
        derived = posterior.derived(draws)
    except VirgilError:  # the scene has a Julia shape that is not allowed to run
        derived = {}
    groups = build_sample_groups(posterior, draws, derived, stats)
    groups[RECORD_GROUP] = encode_record_group(state.fit_result)
    messages = diagnose_chains(draws, posterior.labels, stats, state.settings["max_depth"])
    attrs = {key: state.settings[key] for key in ("seed", "engine", "metric", "max_depth")}
    return build_data_tree(groups, attrs | {"warnings": json.dumps(messages)})


def _pack_checkpoint(state: Checkpoint) -> dict[str, Any]:
    """`state` as nested dicts with the stored keys."""
    fields = schema.CHECKPOINT.get_fields(state)
    fields["peak"] = schema.LAPLACE.get_fields(state.laplace)
    fields["chains"] = state.chains and schema.CHAINS.get_fields(state.chains)
    if state.run_states is not None:
        runs = [
            schema.MODE_RUN.get_fields(run)
            | {"laplace": run.laplace and schema.LAPLACE.get_fields(run.laplace)}
            for run in state.run_states
        ]
        runs = [{key: x for key, x in run.items() if x is not None} for run in runs]
        fields["request"] = state.settings | {schema.MODE_RUNS_KEY: runs}
    return fields


def decode_checkpoint(groups: dict[str, Any]) -> Checkpoint:
    """The checkpoint in the `groups` of a file."""
    if RECORD_GROUP not in groups:
        raise VirgilError(f"the checkpoint is damaged: it has no group {RECORD_GROUP!r}")
    fields = decode_record_group(groups[RECORD_GROUP])
    fields["peak"] = schema.LAPLACE.build_instance(fields["peak"])
    fields["chains"] = fields["chains"] and schema.CHAINS.build_instance(fields["chains"])
    runs = fields["request"].pop(schema.MODE_RUNS_KEY, None)
    run_states = runs and [
        schema.MODE_RUN.build_instance(
            run | {"laplace": run.get("laplace") and schema.LAPLACE.build_instance(run["laplace"])}
        )
        for run in runs
    ]
    return schema.CHECKPOINT.build_instance(fields, run_states=run_states)
