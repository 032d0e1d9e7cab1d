# Entry points of the global search. Indices are 0-based, and points are the rows of a matrix.

const POINTS_PER_TASK = 32

@api function build_search_cost(
        objective::MapObjective, groups::Vector{Int}, data_counts::Vector{Float64},
        is_included::Vector{Int}
    )
    return SearchCost(objective, groups .+ 1, data_counts, Bool[flag != 0 for flag in is_included])
end

@api function evaluate_costs(monitor::Monitor, cost::SearchCost, points::Matrix{Float64})
    values = Vector{Float64}(undef, size(points, 1))
    parallel_for(cld(length(values), POINTS_PER_TASK), get_usable_thread_count()) do task, _
        for row in ((task - 1) * POINTS_PER_TASK + 1):min(task * POINTS_PER_TASK, length(values))
            throw_if_cancelled(monitor)
            values[row] = evaluate_cost(cost, points[row, :]).value
        end
    end
    return values
end

"Return the residuals at each point, as rows; NaN where the scene cannot be evaluated."
@api evaluate_search_residuals((; posterior)::SearchCost, points::Matrix{Float64}) =
    map_rows(w -> compute_tempered_residuals(posterior, posterior.likelihood, w), points)

"""
Return for each start the final point, its cost, 1 if it converged, the evaluation count and the
flattened Hessian.
"""
@api function minimize_costs(
        monitor::Monitor, cost::SearchCost, starts::Matrix{Float64}, columns::Vector{Int},
        max_iterations::Int, tolerance::Float64
    )
    start_count, free_indices = size(starts, 1), columns .+ 1
    points, values = similar(starts), zeros(start_count)
    hessians = zeros(start_count, length(columns)^2)
    has_converged, evaluation_counts = zeros(Int, start_count), zeros(Int, start_count)
    parallel_for(start_count, get_usable_thread_count()) do row, _
        w = starts[row, :]
        values[row], has_converged[row], evaluation_counts[row], hessian =
            minimize_cost!(w, cost, free_indices, max_iterations, tolerance, monitor)
        points[row, :], hessians[row, :] = w, vec(hessian)
    end
    return Any[points, values, has_converged, evaluation_counts, hessians]
end
