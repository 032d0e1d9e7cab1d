# Indices cross the interface counted from zero, and `points` are the rows of a matrix.

"`table` has a row for each parameter: kind, low, high, a, b."
@api function build_posterior(likelihood::Likelihood, table::Matrix{Float64})
    build_prior(j) = Prior(PriorKind(Int(table[j, 1])), ntuple(k -> table[j, k + 1], Val(4))...)
    return Posterior(likelihood, Prior[build_prior(j) for j in axes(table, 1)])
end

@api build_map_objective(posterior::Posterior) = MapObjective(posterior)

@api function build_whitened_density(
        (; likelihood, priors)::Posterior, centre::Vector{Float64}, factor::Matrix{Float64},
        worker_count::Int
    )
    posterior = Posterior(with_workers(likelihood, worker_count), priors)
    return WhitenedPosterior(posterior, centre, factor)
end

@api function attach_reparameterizations(whitened::WhitenedPosterior, descriptions::Vector{Any})
    (; posterior, centre, factor) = whitened
    reparameterizations = Reparameterizations(descriptions, posterior.priors)
    return WhitenedPosterior(posterior, centre, factor, reparameterizations)
end

@api apply_reparameterizations(whitened::WhitenedPosterior, points::Matrix{Float64}) =
    map_rows(x -> (reparameterize!(x, whitened.reparameterizations); x), points)

@api invert_reparameterizations(whitened::WhitenedPosterior, points::Matrix{Float64}) =
    map_rows(x -> invert_reparameterizations!(x, whitened.reparameterizations), points)

@api get_thread_count = get_usable_thread_count

@api constrain_points(@nospecialize(posterior::AnyPosterior), points::Matrix{Float64}) =
    map_rows(x -> compute_parameters(posterior, x)[1], points)

@api unconstrain_values = unconstrain

@api function convert_to_fit_coordinates(objective::MapObjective, values::Vector{Float64})
    bounds = get_fit_bounds.(objective.priors)
    low, high = first.(bounds), last.(bounds)
    return Any[clamp.(to_fit_coordinate.(objective.priors, values), low, high), low, high]
end

@api compute_value_derivatives(objective::MapObjective, x::Vector{Float64}) =
    differentiate_transform!(similar(x), objective, x)[3]

@api compute_log_density(@nospecialize(posterior::AnyPosterior), x::Vector{Float64}) = posterior(x)

@api compute_fit_residuals(@nospecialize(posterior::AnyPosterior), x::Vector{Float64}) =
    compute_tempered_residuals(posterior, posterior.likelihood, x)

@api function compute_jacobian(
        @nospecialize(posterior::AnyPosterior), x::Vector{Float64}, columns::Vector{Int}
    )
    return compute_residual_jacobian(posterior, x, columns .+ 1)
end

@api compute_prior_curvature = estimate_prior_curvature

"The dense matrix σ L of the curve that `fields` describes, at the coordinates `x`."
@api function compute_curve_factor(posterior::Any, fields::WireDict, x::Vector{Float64})
    priors = posterior.priors::Vector{Prior}
    (; amplitude, factor, curve) = CurveFactor(ProcessCurve(fields, priors), x)
    n = length(curve.nodes)
    scaled_identity = Float64[k % (n + 1) == 0 ? amplitude : 0.0 for k in 0:(n * n - 1)]
    return reshape(map(primal, multiply_factor(factor, scaled_identity)), n, n)
end
