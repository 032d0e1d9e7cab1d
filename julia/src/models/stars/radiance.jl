# From surface elements to weighted points, by the bolometric or the Planck flux.

"""
B_λ at `ratio` times the pole's temperature, over B_λ at the pole, where hc/λkT is `x` and exp(-x)
is `decay`.
"""
@inline function compute_planck_contrast(ratio, x, decay)
    wien_ratio = fast_exp(x - x / ratio)
    return wien_ratio * (1 - decay) / (1 - wien_ratio * decay)
end

"""
The number of Chebyshev terms in 1/λ that resolve the star's image across `wavelengths`.
`min_temperature` is the equator's, relative to the pole's.
"""
function estimate_spectral_term_count(
        min_temperature::Float64, t_pole::Float64, wavelengths::Vector{Float64}, digits::Int
    )
    high, low = (SECOND_RADIATION_CONSTANT / (t_pole * min_temperature)) ./ extrema(wavelengths)
    half_range, contrast = (high - low) / 2, 1 - min_temperature
    half_range > 0 && contrast > 0 || return 1
    # The Planck function has poles at hc/λkT = ±2πi, and the star's total flux has zeros beyond
    # ±πi/contrast.
    rate = min(
        compute_convergence_rate(complex(-(high + low) / 2, 2π) / half_range),
        asinh(π / (contrast * half_range))
    )
    return max(ceil(Int, (digits * log(10) + log(contrast) - 1) / rate), 1)
end

function compute_total_flux(areas::Vector, brightness::AbstractVector)
    total = dot_simd(areas, brightness)
    primal(total) > 0 ||
        throw_input_error("u must leave the star a total flux > 0, got ", primal(total))
    return total
end

"The points of a grey star."
function fill_grey_points!(surface::Surface)
    total = compute_total_flux(compute_zone_areas(surface), surface.flux)
    return apply_brightness!(surface, surface.flux .* inv(total))
end

"""
The points of a star of black bodies, and then its spectrum over the pole's, scaled to one at
`wavel0`.
"""
function fill_planck_points!(
        surface::Surface{T}, t_pole::T, wavel0::T, basis::SpectralBasis
    ) where {T}
    areas, layers = compute_zone_areas(surface), layer_count(basis)
    contrast = similar(areas)
    function compute_flux(wavel)
        x = SECOND_RADIATION_CONSTANT / (wavel * t_pole)
        decay = exp(-x)
        map!(ratio -> compute_planck_contrast(ratio, x, decay), contrast, surface.temperature)
        return compute_total_flux(areas, contrast)
    end
    reference, transform = compute_flux(wavel0), get_chebyshev_grid(layers)[2]
    brightness, log_flux = zeros(T, length(areas), layers), zeros(T, layers)
    for (node, wavel) in enumerate(basis.nodes)
        flux = compute_flux(wavel)
        scale, logarithm = inv(flux), log(flux / reference)
        for layer in 1:layers
            log_flux[layer] += transform[layer, node] * logarithm
            weight = transform[layer, node] * scale
            @inbounds for zone in eachindex(contrast)
                brightness[zone, layer] += weight * contrast[zone]
            end
        end
    end
    points = apply_brightness!(surface, brightness)
    spectrum_view = view(points, ((2 + layers) * surface.count + 1):length(points))
    map!(z -> fast_exp(evaluate_chebyshev_series(log_flux, z)), spectrum_view, basis.abscissae)
    return points
end

@inline function evaluate_chebyshev_series(coefficients::Vector{T}, z::Float64) where {T}
    total, previous, current = zero(T), z, 1.0
    for coefficient in coefficients
        total += current * coefficient
        previous, current = current, 2z * current - previous
    end
    return total
end
