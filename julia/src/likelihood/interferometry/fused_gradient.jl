# The gradient in the most common case, with the stages of `compute_staged_gradient!` fused: V² and
# closure phases, whose errors are Gaussian and at most scaled, away from any null.

function can_use_fused_gradient(block::Block, (; re, im, noise)::BlockModel{Float64})
    isinf(noise[STUDENT_NU_INDEX]) || return false
    for series in block.series
        series.observable <= CP && is_only_scaled(SeriesNoise(noise, series)) || return false
        series.observable == V2 && any(group -> group.points[1] in series.range, block.groups) &&
            return false
    end
    block.series[end].observable == CP && is_near_null(re, im, length(block.samples)) &&
        return false
    return count_active_columns(block.nuisances, noise) == 0 && !has_calibrator(noise)
end

Base.@propagate_inbounds function get_leg_visibility(re::Vector, im::Vector, leg, p::Int)
    f, conjugation_sign = get_fringe(leg, p)
    return re[f], im[f] * conjugation_sign
end

"Return the χ² of the closure phases `series`, and add the adjoint of each fringe's phase."
function compute_fused_closure_chi2!(
        phase_bar::Vector{Float64}, block::Block, series::PointSeries,
        (; re, im)::BlockModel{Float64}, precision::Float64, arena::BufferArena
    )
    (; points) = block
    (; cosine, sine, weight, dof_fraction) = points
    # (x, y) is the bispectrum, and then (cos Δ, sin Δ).
    x, y, point_bar = ntuple(_ -> acquire_buffer!(arena, Float64, length(points)), Val(3))
    for_each_run(points, series) do range, (a, b, c)
        for_each_point(range, a) do p
            @inbounds x[p], y[p] = multiply_complex(
                get_leg_visibility(re, im, a, p),
                multiply_complex(get_leg_visibility(re, im, b, p), get_leg_visibility(re, im, c, p))
            )
        end
    end
    @inbounds @simd ivdep for p in series.range
        inverse_modulus = 1 / fast_sqrt(muladd(x[p], x[p], y[p]^2))
        x[p], y[p] = multiply_complex((x[p], y[p]), (cosine[p], -sine[p])) .* inverse_modulus
        point_bar[p] = y[p] * weight[p]
    end
    apply_precision!(point_bar, block, arena)
    chi2 = 0.0
    @inbounds @simd ivdep for p in series.range
        sine_bar, versine_bar = point_bar[p] * weight[p], (1 - x[p]) * dof_fraction[p] * weight[p]^2
        chi2 += muladd(sine_bar, y[p], versine_bar * (1 - x[p]))
        point_bar[p] = precision * muladd(sine_bar, x[p], versine_bar * y[p])
    end
    add_to_triangles!(phase_bar, point_bar, points, series)
    return precision * chi2
end

"""
Set the adjoints of the fringes in `range` from `phase_bar` and, if `has_points`, from the V² points
with the same indices. Return the χ² of those points.
"""
function set_fused_fringe_adjoints!(
        model_bar::BlockModel{Float64}, phase_bar::Vector{Float64}, (; value, weight)::BlockPoints,
        range::UnitRange{Int}, (; re, im)::BlockModel{Float64}, precision::Float64,
        ::Val{has_points}
    ) where {has_points}
    re_bar, im_bar, chi2 = model_bar.re, model_bar.im, 0.0
    @inbounds @simd ivdep for f in range
        power, power_bar = muladd(re[f], re[f], im[f]^2), 0.0
        if has_points
            power_bar = (power - value[f]) * weight[f]^2 * precision
            chi2 += power_bar * (power - value[f])
        end
        scaled_phase_bar = phase_bar[f] / (power + MIN_MODULUS^2)
        re_bar[f], im_bar[f] = backpropagate_polar(re[f], im[f], power_bar, scaled_phase_bar)
    end
    return chi2
end

"Add the adjoints of the V² points in `range`, which index arbitrary fringes. Return their χ²."
function add_fused_power_adjoints!(
        model_bar::BlockModel{Float64}, points::BlockPoints, range::UnitRange{Int},
        (; re, im)::BlockModel{Float64}, precision::Float64
    )
    chi2 = 0.0
    @inbounds for p in range
        f = points.fringe[1][p]
        deviation = muladd(re[f], re[f], im[f]^2) - points.value[p]
        power_bar = deviation * points.weight[p]^2 * precision
        chi2 += power_bar * deviation
        model_bar.re[f] -= 2power_bar * re[f]
        model_bar.im[f] -= 2power_bar * im[f]
    end
    return chi2
end

"Return the log-likelihood of series `k` from its `chi2`, and add the adjoint of its scale."
function compute_fused_loglike!(
        noise_bar::Vector{Float64}, noise::Vector{Float64}, block::Block, k::Int, chi2::Float64
    )
    series, quoted_norm = block.series[k], block.quoted_norms[k]
    series_noise, (; dof, log_weight_sum) = SeriesNoise(noise, series), quoted_norm
    noise_bar[SCALE_INDICES[series.observable]] += (chi2 - dof) / series_noise.scale
    circular_norm = series.observable == CP ?
        compute_circular_norm!(noise_bar, series_noise, block.points, series, quoted_norm) : 0.0
    return log_weight_sum - dof * log(series_noise.scale) + circular_norm - chi2 / 2
end

"`compute_block_gradient!` where `can_use_fused_gradient`."
function compute_fused_gradient!(
        model_bar::BlockModel{Float64}, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    (; points, series), (; noise), n = block, model, length(block.samples)
    phase_bar, loglike = acquire_zeros!(arena, Float64, n), block.log_constant
    if series[end].observable == CP
        precision = noise[SCALE_INDICES[CP]]^-2
        chi2 = compute_fused_closure_chi2!(phase_bar, block, series[end], model, precision, arena)
        loglike += compute_fused_loglike!(model_bar.noise, noise, block, length(series), chi2)
    end
    (; observable, runs, range), precision = series[1], noise[SCALE_INDICES[V2]]^-2
    # Fringes are indexed in the order of the V² points, so both agree on the indices 1:m.
    m = observable == V2 && !isempty(runs) && runs[1].legs[1].offset == 0 ? last(runs[1].range) : 0
    chi2 =
        set_fused_fringe_adjoints!(model_bar, phase_bar, points, 1:m, model, precision, Val(true))
    set_fused_fringe_adjoints!(
        model_bar, phase_bar, points, (m + 1):n, model, precision, Val(false)
    )
    observable == V2 || return loglike
    chi2 += add_fused_power_adjoints!(model_bar, points, (m + 1):last(range), model, precision)
    return loglike + compute_fused_loglike!(model_bar.noise, noise, block, 1, chi2)
end
