"A likelihood with a prior on each of its parameters, as a density in unconstrained coordinates."
struct Posterior
    likelihood::Likelihood
    priors::Vector{Prior}
    dimension::Int
end

Posterior(likelihood::Likelihood, priors::Vector{Prior}) =
    Posterior(likelihood, priors, sum(coordinate_count, priors; init = 0))

"A posterior in fit coordinates, with no Jacobian."
struct MapObjective
    likelihood::Likelihood
    priors::Vector{Prior}
    dimension::Int
end

MapObjective((; likelihood, priors)::Posterior) = MapObjective(likelihood, priors, length(priors))

const AnyPosterior = Union{Posterior, MapObjective}

@inline coordinate_count(::Posterior, prior::Prior) = coordinate_count(prior)
@inline coordinate_count(::MapObjective, ::Prior) = 1

"Return the parameter value and log prior at one or two coordinates."
@inline transform_coordinates(::Posterior, prior::Prior, x, y) = constrain_coordinates(prior, x, y)
@inline transform_coordinates(::MapObjective, prior::Prior, w, _) = from_fit_coordinate(prior, w)

"Return the parameter values at the coordinates `x`, and the log prior."
function compute_parameters(posterior::AnyPosterior, x::AbstractVector{T}) where {T}
    check_length(x, posterior.dimension)
    values, log_prior, k = Vector{T}(undef, length(posterior.priors)), zero(T), 1
    for (j, prior) in enumerate(posterior.priors)
        count = coordinate_count(posterior, prior)
        values[j], term = transform_coordinates(posterior, prior, x[k], x[k + count - 1])
        log_prior += term
        k += count
    end
    return values, log_prior
end

function (posterior::AnyPosterior)(x::AbstractVector{<:Real})
    values, log_prior = compute_parameters(posterior, x)
    return log_prior + posterior.likelihood(values)
end

"""
Return the parameter values at `x`, the log prior, and the derivative of each coordinate's parameter
with respect to it. Overwrite `prior_gradient` with the gradient of the log prior.
"""
function differentiate_transform!(prior_gradient, posterior::AnyPosterior, x::Vector{Float64})
    check_length(x, posterior.dimension)
    values, partials = Vector{Float64}(undef, length(posterior.priors)), similar(x)
    log_prior, k = 0.0, 1
    for (j, prior) in enumerate(posterior.priors)
        count = coordinate_count(posterior, prior)
        duals = seed_duals((x[k], x[k + count - 1]))
        value, term = transform_coordinates(posterior, prior, duals...)
        values[j], log_prior = value.value, log_prior + term.value
        for i in 1:count
            partials[k], prior_gradient[k] = value.partials[i], term.partials[i]
            k += 1
        end
    end
    return values, log_prior, partials
end

"""
    value_and_gradient!(gradient, density, x) -> Float64

Return the log of `density` at `x` and overwrite `gradient` with its gradient. Methods must be
thread-safe.
"""
function value_and_gradient!(gradient::Vector{Float64}, posterior::AnyPosterior, x::Vector{Float64})
    value = -Inf
    if all(isfinite, x)
        values, log_prior, partials = differentiate_transform!(gradient, posterior, x)
        likelihood_gradient, k = similar(values), 0
        value = log_prior + value_and_gradient!(likelihood_gradient, posterior.likelihood, values)
        for (j, prior) in enumerate(posterior.priors), _ in 1:coordinate_count(posterior, prior)
            k += 1
            gradient[k] += likelihood_gradient[j] * partials[k]
        end
    end
    isfinite(value) && return value
    fill!(gradient, 0)
    return -Inf
end

"""
Return the log of `likelihood` times the normalised `priors` at the fit coordinates `w`, which are
overwritten with the parameter values. The integral of this product over `w` is the evidence.
"""
function compute_log_joint!(w::Vector{Float64}, likelihood::Likelihood, priors::Vector{Prior})
    check_length(w, length(priors))
    log_prior = 0.0
    for j in eachindex(priors)
        w[j], term = evaluate_normalized_prior(priors[j], w[j])
        log_prior += term
    end
    return isfinite(log_prior) ? log_prior + likelihood(w) : -Inf
end

"An unnormalised standard normal density of any dimension: a placeholder target for a sampler."
struct StandardNormal end

function value_and_gradient!(gradient::Vector{Float64}, ::StandardNormal, z::Vector{Float64})
    gradient .= .-z
    return -sum(abs2, z) / 2
end
