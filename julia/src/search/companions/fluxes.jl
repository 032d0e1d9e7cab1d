# The flux of a companion at each position: the best fit, and the flux at a given signal-to-noise.

# Above this decrease in χ² the residuals are not linear in flux, and the bracket is subdivided.
const MAX_LINEAR_DELTA_CHI2 = 100.0
const SNR_TOLERANCE = 0.02  # relative
const MAX_SNR_ITERATIONS = 30

"""
Return the minimum χ² of a companion at the position set in `workspace`, and its flux, which is at
most `max_flux`. `null_chi2` and `null_projections` are those of the scene without a companion.

The residuals are evaluated at an ascending sequence of fluxes and interpolated linearly. A faint
companion needs only the first evaluation, at `initial_flux`.
"""
function fit_companion_flux(
        workspace::SearchWorkspace, null_chi2::Float64, null_projections::Vector{Float64},
        initial_flux::Float64, max_flux::Float64
    )
    (; scan) = workspace
    next_buffer, high_residuals, delta = workspace.residual_buffers
    projections, delta_projections = workspace.projection_buffers
    low_residuals, chi2, low, high = scan.residuals, null_chi2, 0.0, min(initial_flux, max_flux)
    copyto!(projections, null_projections)
    while true
        compute_trial_residuals!(high_residuals, workspace, high)
        delta .= high_residuals .- low_residuals
        curvature = compute_projected_chi2!(delta_projections, scan, delta)
        gradient = dot_simd(low_residuals, delta) - dot_simd(projections, delta_projections)
        curvature > 0 && gradient < 0 || return chi2, low
        newton_step = -gradient / curvature  # in units of high - low
        step = min(newton_step, 1.0)
        flux, delta_chi2 = low + step * (high - low), null_chi2 - chi2 + gradient^2 / curvature
        if newton_step < 1 && 0 < 1.2low < high && delta_chi2 > MAX_LINEAR_DELTA_CHI2
            high, max_flux = sqrt(low * high), high
            continue
        elseif newton_step < 1 && 0 < 3low < high  # The bracket is too wide to interpolate χ².
            compute_trial_residuals!(high_residuals, workspace, flux)
            exact_chi2 = compute_projected_chi2!(delta_projections, scan, high_residuals)
            return exact_chi2 < chi2 ? (exact_chi2, flux) : (chi2, low)
        end
        chi2 += step * (2 * gradient + step * curvature)
        (newton_step <= 1 || high == max_flux) && return chi2, flux
        projections .+= delta_projections
        low_residuals, high_residuals, next_buffer = high_residuals, next_buffer, high_residuals
        next_flux = clamp(low + 1.2 * newton_step * (high - low), 2high, 30high)
        low, high = high, min(next_flux, max_flux)
    end
    return
end

"Return the minimum χ² and its flux at each position, and the χ² without a companion."
function fit_companion_fluxes(
        monitor::Monitor, scan::CompanionScan, dra::Vector{Float64}, ddec::Vector{Float64},
        initial_flux::Float64, max_flux::Float64
    )
    chi2, flux, projections = similar(dra), similar(dra), zeros(length(scan.basis))
    null_chi2 = compute_projected_chi2!(projections, scan, scan.residuals)
    for_each_cell_chunk(monitor, scan, length(dra)) do cells, workspace, _
        for k in cells
            set_companion_position!(workspace, dra[k], ddec[k])
            chi2[k], flux[k] =
                fit_companion_flux(workspace, null_chi2, projections, initial_flux, max_flux)
        end
    end
    return chi2, flux, null_chi2
end

"""
The flux at which a companion at the position set in `workspace` changes the projected residuals by
a norm of `snr`, or `Inf` if that exceeds `max_flux`.
"""
function solve_flux_at_snr(
        workspace::SearchWorkspace, snr::Float64, initial_flux::Float64, max_flux::Float64
    )
    (; scan) = workspace
    _, residuals, delta = workspace.residual_buffers
    low, high, flux = 0.0, Inf, min(initial_flux, max_flux)
    for iteration in 1:MAX_SNR_ITERATIONS
        compute_trial_residuals!(residuals, workspace, flux)
        delta .= residuals .- scan.residuals
        delta_chi2 = compute_projected_chi2!(workspace.projection_buffers[1], scan, delta)
        ratio = snr / sqrt(max(delta_chi2, MIN_MODULUS))
        ratio > 1 && flux == max_flux && return Inf
        abs(ratio - 1) < SNR_TOLERANCE && return flux * ratio
        ratio > 1 ? (low = flux) : (high = flux)
        should_bisect = iteration > 3 && low > 0 && high < Inf
        flux = should_bisect ? sqrt(low * high) : min(flux * ratio, max_flux)
    end
    return flux
end

"At each position, the flux of an injected companion whose signal-to-noise ratio is `snr`."
function compute_injected_fluxes(
        monitor::Monitor, scan::CompanionScan, dra::Vector{Float64}, ddec::Vector{Float64},
        snr::Float64, initial_flux::Float64, max_flux::Float64
    )
    flux = similar(dra)
    for_each_cell_chunk(monitor, scan, length(dra)) do cells, workspace, _
        for k in cells
            set_companion_position!(workspace, dra[k], ddec[k])
            flux[k] = solve_flux_at_snr(workspace, snr, initial_flux, max_flux)
        end
    end
    return flux
end
