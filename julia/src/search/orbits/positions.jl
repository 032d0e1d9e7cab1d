# The likelihood of the positions, with the Thiele-Innes constants (A, F, B, G) integrated out by a
# Kalman filter. Each epoch has several candidate positions or is an outlier, so a beam search keeps
# the most probable assignments (multiple hypothesis tracking).

const HYPOTHESES_PER_PEAK = 4  # enough for any one of the first epochs to be an outlier
const MAX_HYPOTHESIS_COUNT = 12
const MIN_HYPOTHESIS_COUNT = 2
const FULL_BEAM_EPOCH_COUNT = 4  # After these epochs the constants are known, and the beam narrows.
const HYPOTHESIS_SCORE_MARGIN = 16.0
# The width of the filter's Gaussian prior, in semimajor axes. Draws are reweighted to remove it.
const REFERENCE_PRIOR_WIDTH = 15.0
# So wide a prior would favour outliers, so each of the first two inliers is scored as if it were 3.
const FIRST_INLIER_FACTOR = (REFERENCE_PRIOR_WIDTH / 3)^2
# The bias of a static fit to a moving companion, as a fraction of the motion's standard deviation.
const MOTION_BIAS = 0.3

const Vector4 = NTuple{4, Float64}

"A candidate position (mas), its covariance, and its probability."
struct PositionPeak
    east::Float64
    north::Float64
    east_variance::Float64
    covariance::Float64
    north_variance::Float64
    weight::Float64
end

"`time_spread` is the standard deviation of the exposures' times. `peaks` has the best first."
struct PositionEpoch
    time::Float64
    time_spread::Float64
    log_outlier_density::Float64
    peaks::Vector{PositionPeak}
end

"The `peak_index` (0 for an outlier) at one epoch, after the hypothesis at index `parent`."
struct Assignment
    parent::Int
    peak_index::Int
    inlier_count::Int
    chi2::Float64
    log_factor::Float64  # the terms of `score` that do not depend on `chi2`
    score::Float64
end

"The filter's state after a sequence of assignments."
struct Hypothesis
    assignment::Assignment
    mean::Vector4
    covariance::NTuple{4, Vector4}
end

struct PositionWorkspace
    plane_positions::Vector{PlanePosition}
    hypotheses::Vector{Hypothesis}
    candidates::Vector{Assignment}
end

PositionWorkspace() = PositionWorkspace([], [], [])

@inline project_north((; x, y)::PlanePosition, v) = x .* v[1] .+ y .* v[2]
@inline project_east((; x, y)::PlanePosition, v) = x .* v[3] .+ y .* v[4]

"Return the whitened residuals of `peak`, and the Cholesky factor (a, b, c) of their covariance."
@inline function whiten_innovation(
        (; mean, covariance)::Hypothesis, position::PlanePosition, peak::PositionPeak,
        extra_variance::Float64
    )
    north_row, east_row = project_north(position, covariance), project_east(position, covariance)
    north_variance = max(project_north(position, north_row), 0.0) + peak.north_variance
    east_variance = project_east(position, east_row) + peak.east_variance
    a = sqrt(north_variance + extra_variance)
    b = (project_east(position, north_row) + peak.covariance) / a
    c = sqrt(max(east_variance + extra_variance - b^2, eps(a^2)))
    north = (peak.north - project_north(position, mean)) / a
    return (north, (peak.east - project_east(position, mean) - b * north) / c), (a, b, c)
end

@inline function update_hypothesis(
        parent::Hypothesis, assignment::Assignment, position::PlanePosition, epoch::PositionEpoch,
        extra_variance::Float64
    )
    (; mean, covariance) = parent
    assignment.peak_index == 0 && return Hypothesis(assignment, mean, covariance)
    peak = epoch.peaks[assignment.peak_index]
    (north, east), (a, b, c) = whiten_innovation(parent, position, peak, extra_variance)
    u = project_north(position, covariance) .* inv(a)
    v = (project_east(position, covariance) .- b .* u) .* inv(c)
    rows = subtract_outer_product(subtract_outer_product(covariance, u), v)
    return Hypothesis(assignment, mean .+ north .* u .+ east .* v, rows)
end

"Insert `candidate` into `candidates`, which keeps the `max_count` highest scores, descending."
@inline function insert_candidate!(
        candidates::Vector{Assignment}, candidate::Assignment, max_count::Int
    )
    if length(candidates) < max_count
        push!(candidates, candidate)
    elseif !(candidate.score > candidates[end].score)
        return
    end
    index = length(candidates)
    @inbounds while index > 1 && candidate.score > candidates[index - 1].score
        candidates[index] = candidates[index - 1]
        index -= 1
    end
    candidates[index] = candidate
    return
end

"The variance (in semimajor axes squared) of the position at `epoch` over `cell` and the night."
function compute_position_variance(cell::OrbitCell, epoch::PositionEpoch, radius::Float64)
    variance = compute_anomaly_variance(cell, epoch.time) +
        (2π * MOTION_BIAS * cell.frequency * epoch.time_spread)^2
    squared_speed = max(2 / soften_radius(radius, variance) - 1, 0.1)
    return (squared_speed * variance + cell.spreads[3]^2) / 2
end

"""
Assign the `epochs` to the orbits of `cell`. Return the indices of the final hypotheses in
`workspace.hypotheses`, best first, and the variance of the reference prior.
"""
function track_hypotheses!(
        workspace::PositionWorkspace, epochs::Vector{PositionEpoch}, mean_separation::Float64,
        cell::OrbitCell
    )
    (; plane_positions, hypotheses, candidates) = workspace
    resize!(plane_positions, length(epochs))
    radius_sum, beam_size = 0.0, 0
    for (k, epoch) in enumerate(epochs)
        plane_positions[k] = compute_plane_position(cell, epoch.time)
        radius_sum += plane_positions[k].radius
        required_size = HYPOTHESES_PER_PEAK * length(epoch.peaks)
        beam_size = clamp(required_size, beam_size, MAX_HYPOTHESIS_COUNT)
    end
    squared_axis = (mean_separation * (length(epochs) + 0.1) / (radius_sum + 0.1))^2
    prior_variance = REFERENCE_PRIOR_WIDTH^2 * squared_axis
    covariance = ntuple(i -> ntuple(j -> (i == j) * prior_variance, Val(4)), Val(4))
    root = Hypothesis(Assignment(0, 0, 0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0), covariance)
    push!(empty!(hypotheses), root)
    beam = 1:1
    for (k, (epoch, position)) in enumerate(zip(epochs, plane_positions))
        extra_variance = squared_axis * compute_position_variance(cell, epoch, position.radius)
        max_count = max(beam_size >> max(k - FULL_BEAM_EPOCH_COUNT, 0), MIN_HYPOTHESIS_COUNT)
        empty!(candidates)
        for index in beam
            add_candidates!(
                candidates, max_count, hypotheses[index], index, position, epoch, extra_variance
            )
        end
        for candidate in candidates
            candidate.score < candidates[1].score - HYPOTHESIS_SCORE_MARGIN && break
            parent = hypotheses[candidate.parent]
            push!(hypotheses, update_hypothesis(parent, candidate, position, epoch, extra_variance))
        end
        beam = (last(beam) + 1):length(hypotheses)
    end
    return beam, prior_variance
end

"Add to `candidates` each assignment of `epoch` that continues `parent`, which is at `index`."
@inline function add_candidates!(
        candidates::Vector{Assignment}, max_count::Int, parent::Hypothesis, index::Int,
        position::PlanePosition, epoch::PositionEpoch, extra_variance::Float64
    )
    (; inlier_count, chi2, log_factor, score) = parent.assignment
    # The ratio of the t density's normalisations with and without two more dimensions.
    normalization = (ERROR_SCALE_DOF / 2 + inlier_count) / (π * ERROR_SCALE_DOF)
    inlier_count < 2 && (normalization *= FIRST_INLIER_FACTOR)
    for (peak_index, peak) in enumerate(epoch.peaks)
        (north, east), (a, _, c) = whiten_innovation(parent, position, peak, extra_variance)
        new_chi2 = chi2 + north^2 + east^2
        new_factor = log_factor + log(peak.weight * normalization / (a * c))
        new_score = new_factor + compute_log_t_kernel(new_chi2, 2 * (inlier_count + 1))
        inlier = Assignment(index, peak_index, inlier_count + 1, new_chi2, new_factor, new_score)
        insert_candidate!(candidates, inlier, max_count)
    end
    penalty = epoch.log_outlier_density
    outlier = Assignment(index, 0, inlier_count, chi2, log_factor + penalty, score + penalty)
    return insert_candidate!(candidates, outlier, max_count)
end

"Write the peak index of each epoch under the final hypothesis at `index`."
function collect_peak_indices!(peak_indices::Vector{Int}, workspace::PositionWorkspace, index::Int)
    for k in reverse(eachindex(peak_indices))
        (; assignment) = workspace.hypotheses[index]
        peak_indices[k], index = assignment.peak_index, assignment.parent
    end
    return peak_indices
end

"Draw the constants from `hypothesis`, with its covariance multiplied by `squared_scale`."
function draw_constants(rng::Xoshiro, (; mean, covariance)::Hypothesis, squared_scale::Float64)
    for k in 1:4  # one column of the Cholesky factor at a time
        covariance[k][k] > 0 || continue
        column = covariance[k] ./ sqrt(covariance[k][k])
        mean = mean .+ sqrt(squared_scale) * randn(rng) .* column
        covariance = subtract_outer_product(covariance, column)
    end
    return mean
end

subtract_outer_product(rows::NTuple{4, Vector4}, v::Vector4) =
    map((row, v_k) -> row .- v_k .* v, rows, v)

"Return a cos²(i/2) exp[i(Ω + ω)] and a sin²(i/2) exp[i(Ω - ω)]."
split_rotations((A, F, B, G)::Vector4) = complex(A + G, B - F) / 2, complex(A - G, B + F) / 2
