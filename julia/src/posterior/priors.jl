# Each prior has two coordinate systems. The sampler's coordinate x is unconstrained, and its
# density includes the Jacobian. In the fit coordinate w the prior is flat or Gaussian, and may
# have bounds.

@enum PriorKind::UInt8 UNIFORM LOG_UNIFORM NORMAL LOG_NORMAL BETA ISOTROPIC ANGLE

"""
The prior of a scalar parameter, with support [`low`, `high`]. `a` and `b` are the mean and standard
deviation of a (log-)normal, or the shape parameters of a Beta. For an angle, `a` is the standard
deviation of the log radius of its two coordinates.
"""
struct Prior
    kind::PriorKind
    low::Float64
    high::Float64
    a::Float64
    b::Float64
    log_norm::Float64
end

function Prior(kind::PriorKind, low::Float64, high::Float64, a::Float64, b::Float64)
    log_norm = if kind == NORMAL
        lower, upper = (low - a) / (b * sqrt(2)), (high - a) / (b * sqrt(2))
        lower, upper = upper < 0 ? (-upper, -lower) : (lower, upper)
        mass = (erfc(clamp(lower, -30, 30)) - erfc(clamp(upper, -30, 30))) / 2
        mass > 0 || throw_input_error(
            "TruncatedNormal bounds must enclose a probability > 0, got low=$low and high=$high ",
            "for mean $a and standard deviation $b"
        )
        -log(2π) / 2 - log(mass)
    elseif kind == BETA
        loggamma(a + b) - loggamma(a) - loggamma(b)
    elseif kind == ISOTROPIC
        log(deg2rad(high - low) / (cosd(low) - cosd(high)))
    else
        kind == LOG_NORMAL ? -log(2π) / 2 : 0.0
    end
    return Prior(kind, low, high, a, b, log_norm)
end

coordinate_count(prior::Prior) = prior.kind == ANGLE ? 2 : 1

is_gaussian(prior::Prior) = prior.kind in (NORMAL, LOG_NORMAL)

"Seed `x` with derivative 1. It has two partials, so that the transforms compile for one dual type."
seed_coordinate(x::Float64) = seed_duals((x, 0.0))[1]

"Return the logistic function s of `x`, log s and log(1 - s)."
@inline function compute_logistic_terms(x)
    is_negative = primal(x) < 0
    tail = exp(is_negative ? x : -x)
    log_max = -log1p(tail)
    is_negative && return tail / (1 + tail), log_max + x, log_max
    return inv(1 + tail), log_max, log_max - x
end

"Return the parameter value at the unconstrained coordinate `x`, and the log density of `x`."
function constrain(prior::Prior, x::T)::Tuple{T, T} where {T}
    (; kind, low, high, a, b, log_norm) = prior
    kind == LOG_NORMAL && return exp(a + b * x), log_norm - x^2 / 2
    if kind == NORMAL && !(isfinite(low) && isfinite(high))
        isinf(low) && isinf(high) && return a + b * x, log_norm - x^2 / 2
        value = isfinite(low) ? low + b * exp(x) : high - b * exp(x)
        return value, log_norm + x - ((value - a) / b)^2 / 2
    end
    fraction, log_fraction, log_complement = compute_logistic_terms(x)
    kind == BETA && return fraction, log_norm + a * log_fraction + b * log_complement
    log_jacobian = log_fraction + log_complement
    kind == LOG_UNIFORM && return low * exp(fraction * log(high / low)), log_jacobian
    value = low + (high - low) * fraction
    kind == ISOTROPIC && return value, log_jacobian + log_norm + log(sind(value))
    kind == NORMAL || return value, log_jacobian
    return value, log_jacobian + log_norm + log((high - low) / b) - ((value - a) / b)^2 / 2
end

"An angle is the direction of (`x`, `y`), whose radius is log-normal, so it has no discontinuity."
function constrain((; low, high, a)::Prior, x::T, y::T) where {T}
    cycles = atan(y, x) / 2π
    log_radius = log(x * x + y * y) / 2
    log_density = -(log_radius / a)^2 / 2 - 2log_radius - log(a * (2π)^1.5)
    return low + (high - low) * (primal(cycles) < 0 ? cycles + 1 : cycles), log_density
end

"`constrain` for any `prior`. Only an angle uses `y`."
@inline constrain_coordinates(prior::Prior, x, y) =
    prior.kind == ANGLE ? constrain(prior, x, y) : constrain(prior, x)

"Return the unconstrained coordinates of `value`, at least `margin` (of its range) from a bound."
function unconstrain(prior::Prior, value::Float64, margin::Float64)
    (; kind, low, high, b) = prior
    kind == ANGLE && return [reverse(sincos2pi(compute_range_fraction(prior, value)))...]
    (kind == LOG_NORMAL || isinf(low) && isinf(high)) && return [to_fit_coordinate(prior, value)]
    (isinf(low) || isinf(high)) && return [log(max(min(value - low, high - value) / b, margin))]
    fraction = clamp(compute_range_fraction(prior, value), margin, 1 - margin)
    return [log(fraction / (1 - fraction))]
end

compute_range_fraction((; kind, low, high)::Prior, value) =
    kind == LOG_UNIFORM ? log(value / low) / log(high / low) : (value - low) / (high - low)

"Return the fit coordinate of `value`: a standard score, or a fraction of the prior's range."
function to_fit_coordinate(prior::Prior, value::Float64)
    is_gaussian(prior) || return compute_range_fraction(prior, value)
    return ((prior.kind == NORMAL ? value : log(value)) - prior.a) / prior.b
end

"Return the parameter value at the fit coordinate `w`, and its term in the MAP objective."
function from_fit_coordinate((; kind, low, high, a, b)::Prior, w::T)::Tuple{T, T} where {T}
    kind == NORMAL && return clamp(a + b * w, low, high), -w^2 / 2
    kind == LOG_NORMAL && return exp(a + b * w), -w^2 / 2
    kind == LOG_UNIFORM && return low * exp(w * log(high / low)), zero(T)
    kind == BETA && return w, (a - 1) * log(w) + (b - 1) * log1p(-w)
    return low + (high - low) * (kind == ANGLE ? w - floor(primal(w)) : w), zero(T)
end

function get_fit_bounds(prior::Prior)
    prior.kind == ANGLE && return (-Inf, Inf)
    prior.kind == BETA && return (1.0e-12, 1 - 1.0e-12)
    return to_fit_coordinate(prior, prior.low), to_fit_coordinate(prior, prior.high)
end

"Return the parameter value at the fit coordinate `w`, and the normalised log density of `w`."
function evaluate_normalized_prior(prior::Prior, w::Float64)
    low, high = get_fit_bounds(prior)
    low <= w <= high || return NaN, -Inf
    value, log_density = from_fit_coordinate(prior, w)
    log_sine = prior.kind == ISOTROPIC ? log(abs(sind(value))) : 0.0
    return value, log_density + prior.log_norm + log_sine
end

"Return the log density of `prior` at `value`, per unit of the parameter."
function compute_log_prior(prior::Prior, value::Float64)
    w = clamp(to_fit_coordinate(prior, value), get_fit_bounds(prior)...)
    derivative = from_fit_coordinate(prior, seed_coordinate(w))[1].partials[1]
    return evaluate_normalized_prior(prior, w)[2] - log(derivative)
end
