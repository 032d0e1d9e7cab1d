"""
    TabulatedSpectrum(wavel, flux, scale=1.0, velocity=0.0)

A fixed template that is linear between its nodes, and constant beyond the first and the last.

# Arguments
- `wavel`: the wavelength of each node at rest (m), > 0 and strictly increasing.
- `flux`: the flux at each node.
- `scale=1.0`: the factor that multiplies `flux`.
$VELOCITY_DOC
"""
@node struct TabulatedSpectrum <: SpectralFeature
    wavel::Vector{Float64}
    flux::Vector{Float64}
    scale = 1.0
    velocity = 0.0
end

fault(template::TabulatedSpectrum) = @first_error(
    check_wavelength_nodes(template.wavel, :flux, length(template.flux)), check_velocity(template)
)

get_critical_wavelengths(template::TabulatedSpectrum) =
    template.wavel .* primal(get_doppler_factor(template))

add_panel_edges!(edges::Vector{Float64}, template::TabulatedSpectrum) =
    append!(edges, get_critical_wavelengths(template))

"""
The values of the piecewise linear function through `nodes` and `values` at `wavelengths` divided by
`doppler_factor`, and its derivatives with respect to log wavelength.
"""
function interpolate_template(
        nodes::Vector{Float64}, values::Vector{Float64}, wavelengths::Vector{Float64},
        doppler_factor::Float64
    )
    results, derivatives, k = similar(wavelengths), zero(wavelengths), 0
    for (i, wavelength) in enumerate(wavelengths)
        x = wavelength / doppler_factor
        0 < k < length(nodes) && nodes[k] <= x < nodes[k + 1] || (k = searchsortedlast(nodes, x))
        results[i] = interpolate_segment(nodes, values, k, x)
        0 < k < length(nodes) || continue
        derivatives[i] = x * (values[k + 1] - values[k]) / (nodes[k + 1] - nodes[k])
    end
    return results, derivatives
end

function interpolate_template(template::TabulatedSpectrum, wavelengths::Vector{Float64})
    factor = primal(get_doppler_factor(template))
    return interpolate_template(template.wavel, template.flux, wavelengths, factor)
end

"The flux of `template`, given the `values` and `derivatives` of `interpolate_template`."
function scale_template(
        template::TabulatedSpectrum{T}, values::Vector{Float64}, derivatives::Vector{Float64},
        context::Context{T}
    ) where {T}
    factor = get_doppler_factor(template)
    # `stretch` is zero, and carries the derivative with respect to the velocity.
    fixed, parameters = (values, derivatives), (template.scale, primal(factor) / factor - 1)
    fluxes = map_pixels(context; fixed, parameters) do value, derivative, scale, stretch
        scale * (value + derivative * stretch)
    end
    return map!(identity, Vector{T}(undef, length(fluxes)), fluxes)
end

compute_spectrum(template::TabulatedSpectrum{T}, context::Context{T}) where {T} =
    scale_template(template, interpolate_template(template, context.wavelengths)..., context)
