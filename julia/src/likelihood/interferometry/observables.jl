# The predicted value of each point from the fringes, its deviation from the data, and the adjoints.

"Set cos Δ and sin Δ, where Δ is the sum of the phases on `legs` minus the measured phase."
@inline function compute_phase_deviations!(work::BlockWorkspace, range::UnitRange{Int}, legs::Tuple)
    (; points) = work
    return for_each_point(range, legs[1]) do p
        @inbounds begin
            data_conjugate = (points.cosine[p], -points.sine[p])
            phasor = multiply_complex(get_leg_phasor(work, legs[1], p), data_conjugate)
            if length(legs) == 3
                b, c = get_leg_phasor(work, legs[2], p), get_leg_phasor(work, legs[3], p)
                phasor = multiply_complex(phasor, multiply_complex(b, c))
            end
            work.predicted[p], work.deviation[p] = phasor
        end
    end
end

Base.@propagate_inbounds function compute_triple_amplitude(work::BlockWorkspace, p::Int)
    a, b, c = work.points.fringe
    return get_fringe_modulus(work, a[p]) * get_fringe_modulus(work, b[p]) *
        get_fringe_modulus(work, c[p])
end

"Fill `work.predicted` for a series that is not a phase, before any scaling."
function predict_amplitudes!(work::BlockWorkspace, series::PointSeries)
    (; points, predicted), (; observable, range) = work, series
    a = points.fringe[1]
    @inbounds if observable == V2
        for p in range
            predicted[p] = get_fringe_power(work, a[p])
        end
    elseif observable == T3AMP
        for p in range
            predicted[p] = compute_triple_amplitude(work, p)
        end
    elseif observable == VISAMP
        for p in range
            predicted[p] = get_fringe_modulus(work, a[p])
        end
    elseif observable == VIS_RE
        for p in range
            predicted[p] = work.re[a[p]]
        end
    elseif observable == VIS_IM
        for p in range
            predicted[p] = work.im[a[p]] * points.conjugation_sign[1][p]
        end
    else
        predict_fluxes!(work, series)
    end
    return
end

function compute_amplitude_deviations!(work::BlockWorkspace, series::PointSeries)
    (; kind, range), (; points) = series, work
    predict_amplitudes!(work, series)
    kind == DIFFERENTIAL && scale_to_continuum!(work, series)
    if has_flux_units(series)
        flux_scale = compute_flux_scale(work, series)
        for p in range
            work.predicted[p] *= flux_scale * get_point_flux(work, p)
        end
    end
    @inbounds @simd ivdep for p in range
        work.deviation[p] = work.predicted[p] - points.value[p]
    end
    return
end

"Fill `work.predicted` and `work.deviation` for one series."
function compute_deviations!(work::BlockWorkspace, series::PointSeries)
    (; observable, kind), (; points) = series, work
    if is_phase(series) && kind == DIFFERENTIAL
        compute_differential_deviations!(work, series)
    elseif observable == V2 && kind == ABSOLUTE
        for_each_run(points, series) do range, (leg,)
            for_each_point(range, leg) do p
                @inbounds power = work.predicted[p] = get_fringe_power(work, get_fringe(leg, p)[1])
                @inbounds work.deviation[p] = power - points.value[p]
            end
        end
    elseif observable == CP
        for_each_run(points, series) do range, legs
            compute_phase_deviations!(work, range, legs)
        end
    elseif observable == VISPHI
        compute_phase_deviations!(work, series.range, get_indexed_legs(points)[1:1])
    else
        compute_amplitude_deviations!(work, series)
    end
    return
end

"Propagate `adjoints.predicted`, which for a phase is the adjoint of Δ, to the fringes and flux."
function backpropagate_deviations!(
        adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries
    )
    (; observable, kind, range), (; points), predicted_bar = series, work, adjoints.predicted
    power_bar, phase_bar, model_bar = adjoints.power, adjoints.phase, adjoints.model
    has_flux_units(series) && backpropagate_flux_scale!(adjoints, work, series)
    kind == DIFFERENTIAL && backpropagate_differential!(predicted_bar, work, series)

    leg = get_indexed_legs(points)[1]
    @inbounds if observable == V2
        for_each_run(points, series) do run_range, legs
            add_to_fringes!(power_bar, predicted_bar, run_range, legs[1], false)
        end
    elseif observable == CP
        add_to_triangles!(phase_bar, predicted_bar, points, series)
    elseif observable == VISPHI
        add_to_fringes!(phase_bar, predicted_bar, range, leg, true)
    elseif observable == T3AMP
        for p in range
            log_amplitude_bar = predicted_bar[p] * compute_triple_amplitude(work, p)
            for fringe in points.fringe
                power_bar[fringe[p]] += log_amplitude_bar * work.inverse_modulus[fringe[p]]^2 / 2
            end
        end
    elseif observable == VISAMP
        for p in range
            f = leg.fringe[p]
            power_bar[f] += predicted_bar[p] * work.inverse_modulus[f] / 2
        end
    elseif observable == VIS_RE
        add_to_fringes!(model_bar.re, predicted_bar, range, leg, false)
    elseif observable == VIS_IM
        add_to_fringes!(model_bar.im, predicted_bar, range, leg, true)
    else
        backpropagate_fluxes!(adjoints, work, series)
    end
    return
end
