# The weight of a phase near a null of V, or with a floor or an offset.
#
# The phase of V is discontinuous at a null. So where a leg has |V| < `TAPER_MODULUS`, the deviates
# of a phase are multiplied by a taper a that falls smoothly to zero, and K (1 - a²) is added to χ².
# If the block has amplitudes, K is 1, the expectation of what the taper removed, so that phases
# neither favour nor penalise a null. Without amplitudes nothing else constrains |V|, and K makes
# the phase uniform at a null: otherwise any fully resolved scene would fit perfectly.

const TAPER_MODULUS = 0.05
const MIN_LEG_POWER = 1.0e-20

"The taper of a leg with |V|² = `power`, and the derivative of its log with respect to `power`."
@inline function compute_leg_taper(power)
    y = (power + MIN_LEG_POWER) / TAPER_MODULUS^2
    y = ifelse(y < 1, y, one(y))
    sqrt_taper = y * (2 - y)
    return sqrt_taper^2, 4 * (1 - y) / (sqrt_taper * TAPER_MODULUS^2)
end

"Whether any of the first `sample_count` visibilities is within the taper."
function is_near_null(re::Vector, im::Vector, sample_count::Int)
    tapered_count = 0
    @inbounds @simd for f in 1:sample_count
        tapered_count += re[f]^2 + im[f]^2 < TAPER_MODULUS^2
    end
    return tapered_count > 0
end

has_amplitudes(block::Block) = any(block.series) do series
    series.observable in (V2, T3AMP, VISAMP, VIS_RE, VIS_IM) && series.kind != DIFFERENTIAL
end

"Call `f(p, fringe_index)` for each leg of each point `p` of `series`."
@inline function for_each_leg(f::F, points::BlockPoints, series::PointSeries) where {F}
    return for_each_run(points, series) do range, legs
        for k in 1:count_legs(series.observable)
            leg = legs[k]
            for_each_point(range, leg) do p
                fringe_index, _ = @inbounds get_fringe(leg, p)
                @inline f(p, fringe_index)
            end
        end
    end
end

"Set the taper of each point in a series of phases."
function compute_tapers!(work::BlockWorkspace, series::PointSeries)
    (; points, taper) = work
    fill!(view(taper, series.range), 1)
    work.is_near_null && for_each_leg(points, series) do p, f
        @inbounds taper[p] *= compute_leg_taper(get_fringe_power(work, f))[1]
    end
    return
end

"Set the weights, deviates and penalties of `series`. Return its log normalisation minus K(1-a²)/2."
function apply_phase_weights!(
        work::BlockWorkspace{T}, series::PointSeries, noise::SeriesNoise{T}
    ) where {T}
    (; points, predicted, deviation, weight, penalty, whitened) = work
    (; taper, null_cost, circular_excess, circular_derivative) = work
    compute_tapers!(work, series)
    wide_count, log_norm = 0, zero(T)
    @inbounds @simd ivdep for p in series.range
        point_variance = get_point_variance(noise, points, p)
        total_variance = point_variance + noise.offset^2
        weight[p] = 1 / fast_sqrt(point_variance)
        whitened[p] = deviation[p] * weight[p] * taper[p]
        penalty[p] =
            (1 - predicted[p]) * points.sqrt_dof_fraction[p] * taper[p] / fast_sqrt(total_variance)
        circular_excess[p], circular_derivative[p] = compute_narrow_excess(total_variance)
        wide_count += total_variance > MAX_NARROW_VARIANCE
    end
    wide_count > 0 && @inbounds for p in series.range
        total_variance = get_point_variance(noise, points, p) + noise.offset^2
        total_variance > MAX_NARROW_VARIANCE || continue
        circular_excess[p], circular_derivative[p] = compute_wide_excess(total_variance)
    end
    @inbounds @simd ivdep for p in series.range
        log_peak = fast_log(weight[p]) - circular_excess[p]
        null_cost[p] = ifelse(work.has_amplitudes, one(T), 2log_peak + log(2π))
        log_norm += points.dof_fraction[p] * (log_peak - null_cost[p] * (1 - taper[p]^2) / 2)
    end
    return log_norm
end

"""
Set the adjoints of Δ and of the log weights from `adjoints.whitened` and `adjoints.penalty`. Those
two are overwritten with the adjoints of the log taper and of the total variance.
"""
function backpropagate_phase_deviates!(
        adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries, noise::SeriesNoise
    )
    (; points, predicted, deviation, weight, penalty) = work
    @inbounds @simd ivdep for p in series.range
        taper, fraction = work.taper[p], points.dof_fraction[p]
        precision = 1 / (get_point_variance(noise, points, p) + noise.offset^2)
        sine_bar = adjoints.whitened[p] * weight[p] * taper
        versine_bar =
            adjoints.penalty[p] * points.sqrt_dof_fraction[p] * taper * fast_sqrt(precision)
        log_penalty_bar = adjoints.penalty[p] * penalty[p]
        norm_fraction = ifelse(work.has_amplitudes, fraction, fraction * taper^2)
        adjoints.predicted[p] = sine_bar * predicted[p] + versine_bar * deviation[p]
        adjoints.log_weight[p] = sine_bar * deviation[p] - norm_fraction
        adjoints.whitened[p] =
            sine_bar * deviation[p] + log_penalty_bar - fraction * taper^2 * work.null_cost[p]
        adjoints.penalty[p] =
            norm_fraction * work.circular_derivative[p] - log_penalty_bar * precision / 2
    end
    return
end

"Propagate the results of `backpropagate_phase_deviates!` to the noise and to the |V|² of each leg."
function backpropagate_phase_weights!(
        adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries, noise::SeriesNoise
    )
    (; observable, range), (; points), noise_bar = series, work, adjoints.model.noise
    scale2_bar = floor2_bar = offset2_bar = 0.0
    @inbounds @simd for p in range
        variance_bar = adjoints.penalty[p] - adjoints.log_weight[p] * work.weight[p]^2 / 2
        scale2_bar += variance_bar * points.variance[p]
        floor2_bar += variance_bar
        offset2_bar += adjoints.penalty[p]
    end
    backpropagate_variance!(noise_bar, noise, observable, scale2_bar, floor2_bar, offset2_bar)
    work.is_near_null && for_each_leg(points, series) do p, f
        _, log_derivative = compute_leg_taper(@inbounds get_fringe_power(work, f))
        @inbounds adjoints.power[f] += adjoints.whitened[p] * log_derivative
    end
    return
end

"Add K (1 - a²) to the squared penalties of `series`, for least squares. Return half its sum."
function add_taper_penalties!(work::BlockWorkspace{T}, series::PointSeries) where {T}
    (; points, penalty), total = work, zero(T)
    work.is_near_null && @inbounds for p in series.range
        term = points.dof_fraction[p] * work.null_cost[p] * (1 - work.taper[p]^2)
        term > 0 || continue
        penalty[p] = fast_sqrt(penalty[p]^2 + term)
        total += term / 2
    end
    return total
end
