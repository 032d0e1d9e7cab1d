# The likelihood of an `OrbitCell`, integrated over the other elements: a smooth estimate that ranks
# cells, and an importance draw with an exact weight. The prior is log-uniform in a, and isotropic.

const ORBIT_CELLS_PER_TASK = 256
const DRAW_TRIAL_COUNT = 24
const MAX_CAUCHY_WIDTH = 10.0

"`axis_range` bounds the semimajor axis (mas). `half_range` is that of the velocities (km/s)."
struct OrbitProblem
    epochs::Vector{PositionEpoch}
    mean_separation::Float64
    axis_range::NTuple{2, Float64}
    velocities::VelocitySeries
    half_range::Float64
end

has_velocities(problem::OrbitProblem) = !isempty(problem.velocities.times)
get_log_axis_range((; axis_range)::OrbitProblem) = log(axis_range[2] / axis_range[1])

struct OrbitWorkspace
    positions::PositionWorkspace
    velocities::VelocityWorkspace
    peak_indices::Vector{Int}
end

OrbitWorkspace(problem::OrbitProblem) = OrbitWorkspace(
    PositionWorkspace(), VelocityWorkspace(problem.velocities), zeros(Int, length(problem.epochs))
)

"The wrapped Cauchy density of an angle of period π, relative to a uniform one."
function compute_log_wrapped_cauchy(offset::Float64, width::Float64)
    width = clamp(width, eps(), MAX_CAUCHY_WIDTH)
    return log(sinh(2width) / 2 / (sinh(width)^2 + sin(offset)^2))
end

draw_wrapped_cauchy(rng::Xoshiro, width::Float64) =
    clamp(width, eps(), MAX_CAUCHY_WIDTH) * tan(π * rand(rng))

"The log ratio of the prior at `constants`, whose rotations have moduli `p` and `q`, to a Gaussian."
function compute_log_prior_ratio(
        problem::OrbitProblem, constants::Vector4, p::Float64, q::Float64, variance::Float64
    )
    prior = inv(4 * get_log_axis_range(problem) * (p + q)^2 * p * q)
    return sum(abs2, constants) / 2variance + log(prior * (variance / FIRST_INLIER_FACTOR)^2)
end

"The log likelihood of `peak_indices` with under two inliers, on which the cell has no effect."
function compute_sparse_log_likelihood(problem::OrbitProblem, peak_indices::Vector{Int})
    total = 0.0
    for (epoch, index) in zip(problem.epochs, peak_indices)
        if index == 0
            total += epoch.log_outlier_density
        else
            (; east, north, east_variance, north_variance, weight) = epoch.peaks[index]
            squared_separation = east^2 + north^2 + east_variance + north_variance
            total += log(weight / (2π * squared_separation * get_log_axis_range(problem)))
        end
    end
    return total
end

"The sum of the scores of the hypotheses in `beam`, divided by the best one's."
sum_relative_scores(hypotheses::Vector{Hypothesis}, beam::UnitRange{Int}) =
    sum(k -> exp(hypotheses[k].assignment.score - hypotheses[beam[1]].assignment.score), beam)

"Estimate the log of the mean likelihood over `cell`, by adding its spread to the errors."
function score_orbit_cell(workspace::OrbitWorkspace, problem::OrbitProblem, cell::OrbitCell)
    (; positions), series = workspace, problem.velocities
    beam, prior_variance =
        track_hypotheses!(positions, problem.epochs, problem.mean_separation, cell)
    (; assignment, mean, covariance) = positions.hypotheses[beam[1]]
    score, omega, omega_variance = log(sum_relative_scores(positions.hypotheses, beam)), 0.0, Inf
    if assignment.inlier_count < 2
        peak_indices = collect_peak_indices!(workspace.peak_indices, positions, beam[1])
        score += compute_sparse_log_likelihood(problem, peak_indices)
    else
        squared_scale = estimate_squared_scale(assignment.chi2, 2 * assignment.inlier_count)
        variance = squared_scale * abs(sum(k -> covariance[k][k], 1:4)) / 8
        forward, backward = split_rotations(mean)
        # Where the epochs leave two constants free, the prior confines them to about `mean`.
        prior_fraction = inv(1 + 2variance / sum(abs2, mean))
        p, q = sqrt.(abs2.((forward, backward)) .+ prior_fraction * variance)
        score += assignment.score + log(prior_fraction) +
            compute_log_prior_ratio(problem, mean, p, q, squared_scale * prior_variance)
        omega = angle(forward * conj(backward)) / 2
        omega_variance = variance * (inv(abs2(forward)) + inv(abs2(backward))) / 4
    end
    if has_velocities(problem)
        score += accumulate_velocities!(workspace.velocities, series, problem.half_range, cell)
        best_omega, omega_error, fit = estimate_omega(workspace.velocities, series)
        score += compute_log_marginal(fit, series) + log(min(sqrt(2 / π) * omega_error, 1.0)) +
            compute_log_wrapped_cauchy(omega - best_omega, sqrt(omega_variance + omega_error^2))
    end
    return isnan(score) ? -Inf : score
end

"The elements that a cell leaves free. Angles are in radians."
struct OrbitDraw
    a_mas::Float64
    cos_inc::Float64
    omega::Float64
    Omega::Float64
    amplitudes::NTuple{2, Float64}
    squared_velocity_scale::Float64
end

"Draw (log weight, a, cos i, ω, Ω) from a `hypothesis` that has at least two inliers."
function draw_from_filter(
        rng::Xoshiro, problem::OrbitProblem, hypothesis::Hypothesis, prior_variance::Float64
    )
    (; chi2, inlier_count, score) = hypothesis.assignment
    squared_scale = draw_squared_scale(rng, chi2, 2 * inlier_count)
    constants = draw_constants(rng, hypothesis, squared_scale)
    forward, backward = split_rotations(constants)
    p, q = abs(forward), abs(backward)
    log_ratio = compute_log_prior_ratio(problem, constants, p, q, squared_scale * prior_variance)
    omega, Omega = (angle(forward) - angle(backward)) / 2, (angle(forward) + angle(backward)) / 2
    return score + log_ratio, p + q, (p - q) / (p + q), omega, Omega
end

"Draw the same with under two inliers: ω from the velocities, and a and Ω from any position."
function draw_from_prior(rng::Xoshiro, workspace::OrbitWorkspace, problem::OrbitProblem)
    (; peak_indices), cos_inc, omega = workspace, 2 * rand(rng) - 1, π * rand(rng)
    log_weight = compute_sparse_log_likelihood(problem, peak_indices)
    if has_velocities(problem)
        best_omega, omega_error, _ = estimate_omega(workspace.velocities, problem.velocities)
        omega = best_omega + draw_wrapped_cauchy(rng, omega_error)
        log_weight -= compute_log_wrapped_cauchy(omega - best_omega, omega_error)
    end
    index = findfirst(!iszero, peak_indices)
    if index === nothing
        a_mas = problem.axis_range[1] * exp(rand(rng) * get_log_axis_range(problem))
        return log_weight, a_mas, cos_inc, omega, 2π * rand(rng)
    end
    peak = problem.epochs[index].peaks[peak_indices[index]]
    north_offset = sqrt(peak.north_variance) * randn(rng)
    regression = peak.covariance / peak.north_variance
    east_offset = regression * north_offset +
        sqrt(max(peak.east_variance - regression * peak.covariance, 0.0)) * randn(rng)
    (; x, y) = workspace.positions.plane_positions[index]
    along_node, across_node = reim(complex(x, y) * cis(omega))
    axis = complex(peak.north + north_offset, peak.east + east_offset) /
        complex(along_node, cos_inc * across_node)
    return log_weight, abs(axis), cos_inc, omega, angle(axis)
end

"Return the log of an unbiased estimate of the marginal likelihood at `cell`, and an `OrbitDraw`."
function draw_orbit(
        rng::Xoshiro, workspace::OrbitWorkspace, problem::OrbitProblem, cell::OrbitCell
    )
    (; positions, velocities), series = workspace, problem.velocities
    (; hypotheses) = positions
    beam, prior_variance =
        track_hypotheses!(positions, problem.epochs, problem.mean_separation, cell)
    total, index = sum_relative_scores(hypotheses, beam), beam[1]
    threshold = total * rand(rng)
    while index < last(beam) && sum_relative_scores(hypotheses, beam[1]:index) < threshold
        index += 1
    end
    hypothesis = hypotheses[index]
    collect_peak_indices!(workspace.peak_indices, positions, index)
    log_factor = log(total / DRAW_TRIAL_COUNT) + hypotheses[beam[1]].assignment.score -
        hypothesis.assignment.score
    if has_velocities(problem)
        log_factor += accumulate_velocities!(velocities, series, problem.half_range, cell)
    end
    selected, log_total = OrbitDraw(0, 0, 0, 0, (0, 0), 1), -Inf
    for _ in 1:DRAW_TRIAL_COUNT
        log_weight, a_mas, cos_inc, omega, Omega = hypothesis.assignment.inlier_count < 2 ?
            draw_from_prior(rng, workspace, problem) :
            draw_from_filter(rng, problem, hypothesis, prior_variance)
        log_ratio, amplitudes, squared_scale = has_velocities(problem) ?
            draw_amplitudes(rng, velocities, series, omega) : (0.0, (0.0, 0.0), 1.0)
        log_weight += log_ratio
        isfinite(log_weight) && problem.axis_range[1] < a_mas < problem.axis_range[2] || continue
        log_total = max(log_total, log_weight) + log1p(exp(-abs(log_total - log_weight)))
        rand(rng) < exp(log_weight - log_total) || continue
        rotation = π * (sum(amplitudes) < 0)
        selected = OrbitDraw(
            a_mas, cos_inc, omega + rotation, Omega + rotation, abs.(amplitudes), squared_scale
        )
    end
    return log_total + log_factor, selected
end

"Call `f(row, workspace)` for each of `1:row_count`, on threads."
function for_each_orbit_cell(
        f::F, monitor::Monitor, problem::OrbitProblem, row_count::Int
    ) where {F}
    return parallel_for(cld(row_count, ORBIT_CELLS_PER_TASK), get_usable_thread_count()) do task, _
        throw_if_cancelled(monitor)
        workspace = OrbitWorkspace(problem)
        for row in get_chunk_range(task, ORBIT_CELLS_PER_TASK, row_count)
            f(row, workspace)
        end
    end
end
