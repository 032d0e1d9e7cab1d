"""
The function that the global search minimises: minus the log posterior in fit coordinates, with one
error scale profiled out for each group of residuals.

Group `g` consists of the residuals `ranges[g]`. Its scale is at least 1, and is fixed at 1 if
`data_counts[g]` is 0. A group with `is_included[g]` false is ignored.
"""
struct SearchCost
    posterior::MapObjective
    ranges::Vector{Vector{UnitRange{Int}}}
    data_counts::Vector{Float64}
    is_included::Vector{Bool}
end

"`groups` is the group of each residual. Threads divide the points, so each evaluation is serial."
function SearchCost(
        posterior::MapObjective, groups::Vector{Int}, data_counts::Vector{Float64},
        is_included::Vector{Bool}
    )
    ranges = [UnitRange{Int}[] for _ in data_counts]
    for run in find_equal_runs(i -> groups[i], 1:length(groups))
        push!(ranges[groups[first(run)]], run)
    end
    serial_posterior = replace_fields(posterior; likelihood = with_workers(posterior.likelihood, 1))
    return SearchCost(serial_posterior, ranges, data_counts, is_included)
end

"A `SearchCost` at one point."
struct CostEvaluation
    value::Float64
    residuals::Vector{Float64}
    remainder::Float64        # the part of `value` that is not a function of `residuals`
    weights::Vector{Float64}  # the inverse of each group's squared error scale
end

"Evaluate `cost` at the coordinates `w`. The value is `Inf` where the scene cannot be evaluated."
function evaluate_cost(cost::SearchCost, w::Vector{Float64})
    values, log_prior = compute_parameters(cost.posterior, w)
    deviates, log_norm = try
        compute_residuals(cost.posterior.likelihood, values, true)
    catch error
        is_rejection(error) || rethrow()
        return CostEvaluation(Inf, Float64[], Inf, Float64[])
    end
    # The normalisation cannot be split between the groups.
    remainder = -log_prior - (all(cost.is_included) ? log_norm : 0.0)
    value, weights = remainder, zeros(length(cost.ranges))
    for group in eachindex(cost.ranges)
        cost.is_included[group] || continue
        chi2, data_count = 0.0, cost.data_counts[group]
        for range in cost.ranges[group]
            chi2 += sum_squares(deviates, range)
        end
        is_scaled = 0 < data_count < chi2
        weights[group] = is_scaled ? data_count / chi2 : 1.0
        value += is_scaled ? data_count * (1 + log(chi2 / data_count)) / 2 : chi2 / 2
    end
    return CostEvaluation(isfinite(value) ? value : Inf, deviates, remainder, weights)
end

"""
Fill `gradient` and the Gauss-Newton `hessian` of `cost` along `w[columns]`, by one-sided
differences from the `evaluation` at `w`. A column that cannot be evaluated on either side is zero.
"""
function linearize_cost!(
        gradient::Vector{Float64}, hessian::Matrix{Float64}, cost::SearchCost,
        w::Vector{Float64}, evaluation::CostEvaluation, columns::Vector{Int}
    )
    scales = zero(evaluation.residuals)
    for group in eachindex(cost.ranges), range in cost.ranges[group]
        fill!(view(scales, range), sqrt(evaluation.weights[group]))
    end
    scaled_residuals, jacobian = scales .* evaluation.residuals, Vector{Float64}[]
    for (j, k) in enumerate(columns)
        prior, trial_point = cost.posterior.priors[k], copy(w)
        lower_bound, upper_bound = get_fit_bounds(prior)
        step, neighbor = DIFFERENCE_STEP * max(1, abs(w[k])), evaluation
        for signed_step in (step, -step)
            trial_point[k] = w[k] + signed_step
            lower_bound <= trial_point[k] <= upper_bound || continue
            trial = evaluate_cost(cost, trial_point)
            isfinite(trial.value) || continue
            step, neighbor = signed_step, trial
            break
        end
        column = neighbor === evaluation ? zero(scales) : neighbor.residuals
        neighbor === evaluation ||
            (column .= (column .- evaluation.residuals) .* scales .* inv(step))
        push!(jacobian, column)
        remainder_derivative = (neighbor.remainder - evaluation.remainder) / step
        gradient[j] = dot_simd(column, scaled_residuals) + remainder_derivative
        for i in 1:j
            hessian[i, j] = hessian[j, i] = dot_simd(jacobian[i], column)
        end
        hessian[j, j] += is_gaussian(prior)
    end
    return
end
