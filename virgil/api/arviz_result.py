"""Conversion of draws to an ArviZ object that records its scene, priors and data."""

import json
from typing import Any

from virgil.inference.arviz_groups import build_data_tree
from virgil.inference.posterior_groups import (
    build_likelihood_group,
    build_log_prior_group,
    build_sample_groups,
)
from virgil.inference.result import FitResult
from virgil.inference.sampling.mode_draws import PosteriorDraws
from virgil.storage.encoding import strip_directories
from virgil.storage.record import RECORD_GROUP, encode_record_group


def convert_draws_to_arviz(
    fit_result: FitResult, result: PosteriorDraws, provenance: dict[str, Any], log_likelihood: bool
) -> Any:
    """The result of `sample`, whose draws are of `fit_result.posterior`."""
    posterior, draws = fit_result.posterior, result.vectors
    groups = build_sample_groups(posterior, draws, posterior.derived(draws), result.stats)
    groups["log_prior"] = build_log_prior_group(posterior, draws)
    groups[RECORD_GROUP] = encode_record_group(fit_result)
    if log_likelihood and posterior.terms:
        groups["log_likelihood"] = build_likelihood_group(posterior, draws)
    files = [x for data in posterior.data_sets for x in strip_directories(data.files, data.files)]
    reduced_chi2 = {name: row.reduced for name, row in fit_result.chi2_by_observable.items()}
    attrs = provenance | result.evidence.add_offset(fit_result).to_attributes()
    attrs |= {
        "mode_weights": json.dumps(result.weights),
        "scene": repr(posterior.scene),
        "priors": repr(posterior.priors),
        "files": json.dumps(files),
        "error_scales": json.dumps(fit_result.error_scales),
        "reduced_chi2": json.dumps(reduced_chi2),
        "channel_correlation": json.dumps(fit_result.channel_correlation),
    }
    groups["posterior"].attrs.update(attrs)
    return build_data_tree(groups, attrs)
