# Densities at many points, for importance, bridge and nested sampling. Each row is a point.

"Return `evaluate(row)` for each row of `points`, in parallel. A result depends only on its row."
function evaluate_rows(@nospecialize(evaluate), monitor::Monitor, points::Matrix{Float64})
    results = Vector{Float64}(undef, size(points, 1))
    parallel_for(length(results), get_usable_thread_count()) do row, _
        advance!(monitor)
        results[row] = evaluate(points[row, :])::Float64
    end
    return results
end

@api function compute_log_likelihoods(
        monitor::Monitor, likelihood::Likelihood, vectors::Matrix{Float64}
    )
    serial_likelihood = with_workers(likelihood, 1)
    return evaluate_rows(vector -> serial_likelihood(vector), monitor, vectors)
end

@api function compute_fit_log_densities(
        monitor::Monitor, (; likelihood, priors)::MapObjective, points::Matrix{Float64}
    )
    serial_likelihood = with_workers(likelihood, 1)
    return evaluate_rows(w -> compute_log_joint!(w, serial_likelihood, priors), monitor, points)
end

@api function compute_whitened_log_densities(
        monitor::Monitor, density::WhitenedPosterior, points::Matrix{Float64}
    )
    return evaluate_rows(z -> value_and_gradient!(similar(z), density, z), monitor, points)
end

@api compute_fit_coordinates(objective::MapObjective, vectors::Matrix{Float64}) =
    to_fit_coordinate.(permutedims(objective.priors), vectors)

@api compute_log_priors(objective::MapObjective, vectors::Matrix{Float64}) =
    compute_log_prior.(permutedims(objective.priors), vectors)
