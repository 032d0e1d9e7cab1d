"Reference prior densities from Distributions.jl. Only the coordinate transforms are Virgil's."
module ReferencePriors

using Distributions: Beta, LogNormal, LogUniform, Normal, Uniform, logpdf, truncated
using ForwardDiff: ForwardDiff
using Virgil: Virgil, Prior, constrain, coordinate_count

"An inclination whose cosine has the distribution `cosine`."
struct Isotropic
    cosine::Uniform{Float64}
end

"A point of the plane, whose direction is an angle."
struct Ring
    radius::LogNormal{Float64}
    direction::Uniform{Float64}
end

function to_distribution((; kind, low, high, a, b)::Prior)
    kind == Virgil.UNIFORM && return Uniform(low, high)
    kind == Virgil.LOG_UNIFORM && return LogUniform(low, high)
    kind == Virgil.LOG_NORMAL && return LogNormal(a, b)
    kind == Virgil.BETA && return Beta(a, b)
    kind == Virgil.ISOTROPIC && return Isotropic(Uniform(cosd(high), cosd(low)))
    kind == Virgil.ANGLE && return Ring(LogNormal(0.0, a), Uniform(-1.0π, 1.0π))
    return isinf(low) && isinf(high) ? Normal(a, b) : truncated(Normal(a, b), low, high)
end

"Return the log density of the coordinate `x`, if `quantity(x)` has the distribution `d`."
compute_pullback_logpdf(quantity::F, d, x) where {F} =
    logpdf(d, quantity(x)) + log(abs(ForwardDiff.derivative(quantity, x)))

compute_logpdf(d, prior::Prior, x) =
    compute_pullback_logpdf(t -> constrain(prior, t)[1], d, x)

compute_logpdf(d::Isotropic, prior::Prior, x) =
    compute_pullback_logpdf(t -> cosd(constrain(prior, t)[1]), d.cosine, x)

# A fraction near 1 rounds to 1, where the density may be infinite, so reflect it to near 0.
compute_logpdf(d::Beta, prior::Prior, x) =
    compute_pullback_logpdf(t -> constrain(prior, t)[1], x > 0 ? Beta(d.β, d.α) : d, x > 0 ? -x : x)

function compute_logpdf(ring::Ring, ::Prior, x, y)
    radius = hypot(x, y)
    return logpdf(ring.radius, radius) + logpdf(ring.direction, atan(y, x)) - log(radius)
end

function compute_log_prior(priors::Vector{Prior}, x)
    last_indices = cumsum(coordinate_count.(priors))
    return sum(zip(priors, last_indices)) do (prior, last_index)
        indices = (last_index - coordinate_count(prior) + 1):last_index
        compute_logpdf(to_distribution(prior), prior, x[indices]...)
    end
end

"Return the log prior of `posterior` at the unconstrained coordinates `x`, and its gradient."
compute_value_and_gradient((; priors), x) =
    compute_log_prior(priors, x), ForwardDiff.gradient(x -> compute_log_prior(priors, x), x)

end
