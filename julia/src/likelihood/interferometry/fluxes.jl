# The scene's total flux as a point measures it: at its epoch, in its unit, through the atmosphere.

"Whether the values of `series` are the scene's flux times a scale that all its rows share."
has_flux_units((; observable, kind)::PointSeries) = kind == CORRELATED_FLUX ||
    observable == VIS_RE || observable == VIS_IM || (observable == FLUX && kind == ABSOLUTE)

uses_flux(series::PointSeries) = series.observable == FLUX || has_flux_units(series)

"The scene's flux at point `p`, as the spectral density that the point measures."
@inline get_point_flux(work::BlockWorkspace, p::Int) =
    work.points.flux_factor[p] * work.flux[work.points.flux_index[p]]

@inline function backpropagate_point_flux!(
        model_bar::BlockModel{Float64}, work::BlockWorkspace, p::Int, flux_bar::Float64
    )
    model_bar.flux[work.points.flux_index[p]] += work.points.flux_factor[p] * flux_bar
    return nothing
end

"""
The factor from `get_point_flux` to the values of `series`. Unless they are calibrated, it makes the
flux at the reference channel and the first epoch equal to `total_flux`.
"""
function compute_flux_scale((; block, noise, flux)::BlockWorkspace, series::PointSeries)
    series.is_calibrated && return noise[FLUX_CALIBRATION_INDEX]
    return noise[TOTAL_FLUX_INDEX] / flux[block.reference_flux_index]
end

function backpropagate_flux_scale!(
        adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries
    )
    predicted_bar, model_bar = adjoints.predicted, adjoints.model
    flux_scale, log_scale_bar = compute_flux_scale(work, series), 0.0
    for p in series.range
        flux = get_point_flux(work, p)
        log_flux_bar = predicted_bar[p] * work.predicted[p]
        flux == 0 || backpropagate_point_flux!(model_bar, work, p, -log_flux_bar / flux)
        log_scale_bar += log_flux_bar
        predicted_bar[p] *= flux_scale * flux
    end
    noise_index = series.is_calibrated ? FLUX_CALIBRATION_INDEX : TOTAL_FLUX_INDEX
    model_bar.noise[noise_index] -= log_scale_bar / work.noise[noise_index]
    series.is_calibrated && return nothing
    reference = work.block.reference_flux_index
    model_bar.flux[reference] += log_scale_bar / work.flux[reference]
    return nothing
end

"The transmission Tˢ of the atmosphere at point `p`, from its template T."
@inline function compute_transmission((; points, noise)::BlockWorkspace{T}, p::Int) where {T}
    log_template = points.log_transmission[p]
    return log_template == 0 ? one(T) : exp(noise[TELLURIC_EXPONENT_INDEX] * log_template)
end

"Fill `work.predicted` for fluxes. If they have flux units, the scene's flux is applied later."
function predict_fluxes!(work::BlockWorkspace, series::PointSeries)
    for p in series.range
        transmission = compute_transmission(work, p)
        work.predicted[p] =
            has_flux_units(series) ? transmission : transmission * get_point_flux(work, p)
    end
    return
end

function backpropagate_fluxes!(adjoints::BlockAdjoints, work::BlockWorkspace, series::PointSeries)
    exponent_bar = 0.0
    for p in series.range
        transmitted_bar = adjoints.predicted[p] * compute_transmission(work, p)
        if !has_flux_units(series)
            backpropagate_point_flux!(adjoints.model, work, p, -transmitted_bar)
            transmitted_bar *= get_point_flux(work, p)
        end
        exponent_bar += transmitted_bar * work.points.log_transmission[p]
    end
    adjoints.model.noise[TELLURIC_EXPONENT_INDEX] -= exponent_bar
    return
end
