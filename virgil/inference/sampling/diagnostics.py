"""Convergence diagnostics of NUTS chains, and their warning messages."""

import math

import numpy as np

MAX_R_HAT = 1.01
SEVERE_R_HAT = 1.1
MIN_ESS_PER_CHAIN = 100
MIN_DRAW_COUNT = 4
MAX_SATURATED_FRACTION = 0.1
STRONG_CORRELATION = 0.9
MAX_CORRELATED_PARAMETERS = 2000  # bounds the memory of an image's correlation matrix
SUGGESTED_TARGET_ACCEPTS = (0.95, 0.99)
MIN_LOCATED_DIVERGENCES = 5


def compute_rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and the bulk ESS of `draws` (chain, draw, parameter); NaN with too few draws."""
    import arviz as az
    import xarray as xr

    chain_count, draw_count, parameter_count = draws.shape
    nans = np.full(parameter_count, np.nan)
    if draw_count < MIN_DRAW_COUNT:
        return nans, nans
    dataset = xr.Dataset({"x": (("chain", "draw", "parameter"), draws)})
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = az.rhat(dataset)["x"].values if chain_count > 1 else nans
        return r_hat, az.ess(dataset)["x"].values


def diagnose_chains(
    draws: np.ndarray,
    labels: list[str],
    stats: dict[str, np.ndarray],
    max_depth: int,
    target_accept: float | None = None,
    metric: str | None = None,
) -> list[str]:
    """Warning messages for `draws` (chain, draw, parameter); empty if every diagnostic passes.

    `target_accept` and `metric` prevent advice that is already in use. None means unknown.
    """
    chain_count, draw_count, _ = draws.shape
    rows, messages = draws.reshape(chain_count * draw_count, -1), []
    if stats["diverging"].any():
        messages.append(
            _describe_divergences(rows, labels, stats["diverging"].ravel(), target_accept)
        )
    if (saturated_fraction := np.mean(stats["tree_depth"] >= max_depth)) > MAX_SATURATED_FRACTION:
        messages.append(
            f"{saturated_fraction:.0%} of the steps hit max_depth={max_depth}, which shortens "
            f"their trajectories. {_format_depth_advice(rows, labels, max_depth, metric)}"
        )
    if draw_count < MIN_DRAW_COUNT:
        return [*messages, "There are too few draws to check convergence."]
    r_hat, ess = compute_rhat_and_ess(draws)
    r_hat, ess = np.nan_to_num(r_hat, nan=np.inf if chain_count > 1 else 1), np.nan_to_num(ess)
    index = int(r_hat.argmax())
    if r_hat[index] > SEVERE_R_HAT:
        means = ", ".join(f"{mean:.5g}" for mean in draws[..., index].mean(axis=1))
        messages.append(
            f"The chains disagree: their means of {labels[index]} are {means} (R-hat "
            f"{r_hat[index]:.2f}). Do not use this posterior. Raise tune and draws, and if they "
            f"still disagree, narrow the prior of {labels[index]}."
        )
    elif r_hat[index] > MAX_R_HAT:
        messages.append(
            f"The chains have not fully mixed: R-hat is {r_hat[index]:.3f} for {labels[index]}, "
            f"and should be < {MAX_R_HAT}. Raise tune and draws."
        )
    if ess.min() < (min_ess := MIN_ESS_PER_CHAIN * chain_count):
        factor = math.ceil(min_ess / max(ess.min(), 1))
        messages.append(
            f"The effective sample size (ESS) of {labels[int(ess.argmin())]} is only "
            f"{ess.min():.0f}; intervals need about {min_ess}. Multiply draws by {factor}."
        )
    return messages


def _describe_divergences(
    rows: np.ndarray, labels: list[str], is_divergent: np.ndarray, target_accept: float | None
) -> str:
    """The number of divergences, the parameter in whose tail they lie, if any, and a remedy."""
    divergence_count = int(is_divergent.sum())
    message = (
        f"{divergence_count} of {len(rows)} steps diverged, so part of the posterior may be missed."
    )
    medians = np.median(rows[is_divergent], axis=0)
    offsets = (rows < medians).mean(axis=0) + (rows == medians).mean(axis=0) / 2 - 0.5
    index = int(np.abs(offsets).argmax())
    # The median rank of n random draws has a standard deviation of 0.5 / sqrt(n).
    threshold = np.clip(1.5 / math.sqrt(divergence_count), 0.25, 0.45)
    is_located = divergence_count >= MIN_LOCATED_DIVERGENCES and abs(offsets[index]) > threshold
    if is_located:
        side = "high" if offsets[index] > 0 else "low"
        message += f" They cluster at {side} {labels[index]}, near {medians[index]:.3g}."
    if target_accept is None:
        return f"{message} A higher target_accept takes smaller steps."
    if higher_rates := [value for value in SUGGESTED_TARGET_ACCEPTS if value > target_accept]:
        return f"{message} Raise target_accept from {target_accept:g} to {higher_rates[0]}."
    prior = f"the prior of {labels[index]}" if is_located else "a prior"
    return f"{message} Check whether {prior} allows scenes that cannot be evaluated."


def _format_depth_advice(
    rows: np.ndarray, labels: list[str], max_depth: int, metric: str | None
) -> str:
    """A remedy for saturated trajectories, which names any strongly correlated pair."""
    advice = f"Raise max_depth to {max(max_depth + 2, 10)}"
    with np.errstate(invalid="ignore", divide="ignore"):
        z_scores = np.nan_to_num((rows - rows.mean(axis=0)) / rows.std(axis=0))
    z_scores = z_scores[:, :MAX_CORRELATED_PARAMETERS]
    correlations = np.triu(z_scores.T @ z_scores, 1) / len(rows)
    first_index, second_index = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    if abs(correlations[first_index, second_index]) < STRONG_CORRELATION:
        return f"{advice}."
    metric_advice = ', use metric="dense"' if metric == "diagonal" else ""
    return (
        f"{labels[first_index]} and {labels[second_index]} are nearly degenerate (correlation "
        f"{correlations[first_index, second_index]:.3f}). {advice}{metric_advice}, "
        "or fix one of them."
    )
