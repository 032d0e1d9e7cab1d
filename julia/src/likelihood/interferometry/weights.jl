"""
The noise of one series: σ² = (scale × quoted error)² + floor² + (relative_floor × predicted)², and
the width of a phase offset.
"""
struct SeriesNoise{T}
    scale::T
    floor::T
    relative_floor::T
    offset::T
end

function SeriesNoise(noise::Vector{T}, (; observable, kind)::PointSeries) where {T}
    unit_factor = get_unit_factor(observable)
    offset_index = kind == DIFFERENTIAL ? 0 : OFFSET_INDICES[observable]
    return SeriesNoise{T}(
        noise[SCALE_INDICES[observable]], unit_factor * noise[FLOOR_INDICES[observable]],
        get_noise_value(noise, RELATIVE_FLOOR_INDICES[observable]),
        unit_factor * get_noise_value(noise, offset_index)
    )
end

is_only_scaled(noise::SeriesNoise) =
    !(noise.floor > 0 || noise.relative_floor > 0 || noise.offset > 0)

"Whether `apply_weights!` delegates `series` to `apply_phase_weights!`."
uses_phase_weights(work::BlockWorkspace, series::PointSeries, noise::SeriesNoise) =
    is_phase(series) && (work.is_near_null || !is_only_scaled(noise))

"The variance of point `p` from the scale and the floor, without a relative floor or an offset."
Base.@propagate_inbounds get_point_variance(noise::SeriesNoise, points::BlockPoints, p::Int) =
    muladd(noise.scale^2, points.variance[p], noise.floor^2)

"""
Sum `compute_circular_excess` and its derivative with respect to scale² over the wide phases in
`range` if `is_wide`, and otherwise over the narrow ones. Also return the number of points skipped.
"""
function sum_circular_excess(
        scale::T, points::BlockPoints, range::UnitRange{Int}, ::Val{is_wide}
    ) where {T, is_wide}
    excess_sum = derivative_sum = zero(T)
    skipped_count = 0
    @inbounds @simd for p in range
        variance = scale^2 * points.variance[p]
        is_included = (variance > MAX_NARROW_VARIANCE) == is_wide
        variance = ifelse(is_included, variance, T(MAX_NARROW_VARIANCE))
        excess, derivative =
            is_wide ? compute_wide_excess(variance) : compute_narrow_excess(variance)
        fraction = ifelse(is_included, points.dof_fraction[p], 0.0)
        excess_sum += fraction * excess
        derivative_sum += fraction * derivative * points.variance[p]
        skipped_count += !is_included
    end
    return (excess_sum, derivative_sum), skipped_count
end

"""
The von Mises part of the log normalisation of a series that is only scaled. Its derivative is a
by-product, and is added to `noise_bar` unless that is `nothing`.
"""
function compute_circular_norm!(
        noise_bar, noise::SeriesNoise{T}, points::BlockPoints, series::PointSeries,
        quoted_norm::QuotedNorm
    ) where {T}
    (; observable, range), (; scale) = series, noise
    if T === Float64 && scale == 1
        sums = T(quoted_norm.circular_excess), T(quoted_norm.circular_derivative)
    else
        sums, wide_count = sum_circular_excess(scale, points, range, Val(false))
        wide_count > 0 && (sums = sums .+ sum_circular_excess(scale, points, range, Val(true))[1])
    end
    excess, derivative = sums
    noise_bar === nothing ||
        backpropagate_variance!(noise_bar, noise, observable, derivative, 0.0, 0.0)
    return -excess
end

"Add to `noise_bar`, from the adjoints of scale², floor² and offset²."
function backpropagate_variance!(
        noise_bar::Vector{Float64}, (; scale, floor, offset)::SeriesNoise, observable::Int,
        scale2_bar::Float64, floor2_bar::Float64, offset2_bar::Float64
    )
    unit_factor = get_unit_factor(observable)
    noise_bar[SCALE_INDICES[observable]] -= 2 * scale * scale2_bar
    noise_bar[FLOOR_INDICES[observable]] -= 2 * unit_factor * floor * floor2_bar
    offset > 0 && (noise_bar[OFFSET_INDICES[observable]] -= 2 * unit_factor * offset * offset2_bar)
    return
end

"""
Divide the deviations of `series` by their errors σ, set its penalties, and return
Σ dof_fraction × log(1/σ).
"""
function apply_weights!(
        work::BlockWorkspace{T}, series::PointSeries, noise::SeriesNoise{T}, quoted_norm::QuotedNorm
    ) where {T}
    (; points, predicted, deviation, weight, penalty, whitened), (; range) = work, series
    uses_phase_weights(work, series, noise) &&
        return apply_phase_weights!(work, series, noise)
    if is_only_scaled(noise)
        inverse_scale = 1 / noise.scale
        @inbounds @simd ivdep for p in range
            weight[p] = points.weight[p] * inverse_scale
            whitened[p] = deviation[p] * weight[p]
        end
        is_phase(series) && @inbounds @simd ivdep for p in range
            penalty[p] = (1 - predicted[p]) * weight[p] * points.sqrt_dof_fraction[p]
        end
        return quoted_norm.log_weight_sum - quoted_norm.dof * log(noise.scale)
    end
    log_weight_sum = zero(T)
    @inbounds @simd ivdep for p in range
        variance = noise.scale^2 * points.variance[p] + noise.floor^2 +
            (noise.relative_floor * predicted[p])^2
        weight[p] = 1 / fast_sqrt(variance)
        whitened[p] = deviation[p] * weight[p]
        log_weight_sum -= points.dof_fraction[p] * fast_log(variance) / 2
    end
    return log_weight_sum
end

"Set the adjoints of the predicted values (for phases, of Δ) and log weights of `series`."
function backpropagate_deviates!(adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries)
    noise = SeriesNoise(work.noise, series)
    uses_phase_weights(work, series, noise) &&
        return backpropagate_phase_deviates!(adjoints, work, series, noise)
    (; points, predicted, deviation, weight), (; range) = work, series
    @inbounds @simd ivdep for p in range
        deviation_bar = adjoints.whitened[p] * weight[p]
        adjoints.predicted[p] = deviation_bar
        adjoints.log_weight[p] = muladd(deviation_bar, deviation[p], -points.dof_fraction[p])
    end
    is_phase(series) && @inbounds @simd ivdep for p in range
        versine_bar = adjoints.penalty[p] * points.sqrt_dof_fraction[p] * weight[p]
        adjoints.predicted[p] = adjoints.predicted[p] * predicted[p] + versine_bar * deviation[p]
        adjoints.log_weight[p] += versine_bar * (1 - predicted[p])
    end
    return
end

"""
Propagate the adjoints of the log weights of `series` to the noise, to the predicted values
through a relative floor, and to |V|² through the taper.
"""
function backpropagate_weights!(adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries)
    noise, noise_bar = SeriesNoise(work.noise, series), adjoints.model.noise
    (; observable, range), (; relative_floor), (; variance) = series, noise, work.points
    if uses_phase_weights(work, series, noise)
        backpropagate_phase_weights!(adjoints, work, series, noise)
    elseif is_only_scaled(noise)
        log_weight_bar = 0.0
        @inbounds @simd for p in range
            log_weight_bar += adjoints.log_weight[p]
        end
        noise_bar[SCALE_INDICES[observable]] += log_weight_bar / noise.scale
    else
        scale2_bar = floor2_bar = relative2_bar = 0.0
        @inbounds @simd ivdep for p in range
            variance_bar = -adjoints.log_weight[p] * work.weight[p]^2 / 2
            scale2_bar += variance_bar * variance[p]
            floor2_bar += variance_bar
            relative2_bar += variance_bar * work.predicted[p]^2
            adjoints.predicted[p] += variance_bar * 2 * relative_floor^2 * work.predicted[p]
        end
        backpropagate_variance!(noise_bar, noise, observable, scale2_bar, floor2_bar, 0.0)
        relative_floor > 0 &&
            (noise_bar[RELATIVE_FLOOR_INDICES[observable]] -= 2 * relative_floor * relative2_bar)
    end
    return
end
