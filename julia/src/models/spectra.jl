"""
    PowerLaw(ratio, index=0.0, wavel0=1.65e-6)

The spectrum `ratio` (λ/`wavel0`)^`index`, per unit wavelength.

# Arguments
- `ratio`: the flux at `wavel0`.
- `index=0.0`: the spectral index; -4 for a Rayleigh-Jeans tail.
- `wavel0=1.65e-6`: the reference wavelength (m), > 0.
"""
@node struct PowerLaw <: Spectrum
    ratio
    index = 0.0
    wavel0 = 1.65e-6
end

fault(law::PowerLaw) = check_positive(law, :wavel0)

function compute_spectrum(law::PowerLaw, context::Context)
    parameters = (law.ratio, law.index, log(law.wavel0))
    return map_pointwise(parameters, context.wavelengths) do wavel, ratio, index, log_wavel0
        ratio * fast_exp(index * (fast_log(wavel) - log_wavel0))
    end
end

"""
    BlackBody(ratio, temperature, wavel0=1.65e-6)

The Planck function B_λ, scaled to `ratio` at `wavel0`.

# Arguments
- `ratio`: the flux at `wavel0`.
- `temperature`: the temperature (K), > 0.
- `wavel0=1.65e-6`: the reference wavelength (m), > 0.
"""
@node struct BlackBody <: Spectrum
    ratio
    temperature
    wavel0 = 1.65e-6
end

fault(body::BlackBody) = check_positive(body, :temperature, :wavel0)
get_critical_wavelengths(continuum::Union{PowerLaw, BlackBody}) = [primal(continuum.wavel0)]

function compute_spectrum(body::BlackBody, context::Context)
    scale = SECOND_RADIATION_CONSTANT / body.temperature
    reference = scale / body.wavel0
    amplitude = -body.ratio * body.wavel0^5 * expm1(-reference)
    # Written with decaying exponentials, so that a cold body does not overflow.
    parameters = (amplitude, scale, reference)
    return map_pointwise(parameters, context.wavelengths) do wavel, amplitude, scale, reference
        x = scale / wavel
        denominator = (1 - fast_exp(-x)) * (wavel * wavel * wavel * wavel * wavel)
        amplitude * fast_exp(reference - x) / denominator
    end
end

"""
    StellarSpectrum(temperature, diam)

The flux π B_λ (`diam`/2)² of a spherical black body, in W m⁻² µm⁻¹.

# Arguments
- `temperature`: the temperature (K), > 0.
- `diam`: the angular diameter (mas), >= 0.
"""
@node struct StellarSpectrum <: Spectrum
    temperature
    diam
end

fault(star::StellarSpectrum) =
    @first_error(check_positive(star, :temperature), negative_field(star, :diam))

function compute_spectrum(star::StellarSpectrum, context::Context)
    parameters = (π * (RADIANS_PER_MAS * star.diam / 2)^2, star.temperature)
    return map_pointwise(parameters, context.wavelengths) do wavel, solid_angle, temperature
        solid_angle * compute_planck(wavel, temperature)
    end
end

const SPEED_OF_LIGHT_KM_S = 299_792.458
const VELOCITY_DOC = "- `velocity=0.0`: the radial velocity (km/s), positive when receding."

"The ratio of the observed to the rest wavelength of a spectrum that has a `velocity`."
get_doppler_factor(spectrum::Spectrum) = 1 + spectrum.velocity / SPEED_OF_LIGHT_KM_S

check_velocity((; velocity)::Spectrum) =
    check_value(abs(velocity) < SPEED_OF_LIGHT_KM_S, :velocity, velocity, "below c, in km/s")

const LINE_DOC = """
- `amplitude`: the peak flux, which may be negative inside a `Sum`.
- `line_wavel`: the central wavelength at rest (m), > 0.
- `fwhm`: the full width at half maximum (m), > 0.
$VELOCITY_DOC"""

"""
    GaussianLine(amplitude, line_wavel, fwhm, velocity=0.0)

A Gaussian spectral line.

# Arguments
$LINE_DOC
"""
@node struct GaussianLine <: Line
    amplitude
    line_wavel
    fwhm
    velocity = 0.0
end

"""
    LorentzianLine(amplitude, line_wavel, fwhm, velocity=0.0)

A Lorentzian spectral line.

# Arguments
$LINE_DOC
"""
@node struct LorentzianLine <: Line
    amplitude
    line_wavel
    fwhm
    velocity = 0.0
end

fault(line::Line) = @first_error(check_positive(line, :line_wavel, :fwhm), check_velocity(line))

"The observed central wavelength (m) of `line`."
get_line_center(line::Line) = line.line_wavel * get_doppler_factor(line)
get_critical_wavelengths(line::Line) = [primal(get_line_center(line))]

# `offset` is the distance from the line's centre, in units of its FWHM.
@inline evaluate_line_profile(::GaussianLine, offset) = fast_exp(-4 * log(2) * offset^2)
@inline evaluate_line_profile(::LorentzianLine, offset) = inv(1 + 4 * offset^2)

function compute_spectrum(line::Line, context::Context)
    parameters = (line.amplitude, get_line_center(line), line.fwhm)
    return map_pointwise(parameters, context.wavelengths) do wavel, amplitude, centre, fwhm
        amplitude * evaluate_line_profile(line, (wavel - centre) / fwhm)
    end
end

"""
    Nodes(values, wavel)

A piecewise linear spectrum, constant beyond its first and last nodes.

# Arguments
- `values`: the flux at each node.
- `wavel`: the wavelength of each node (m), > 0 and strictly increasing.
"""
@node struct Nodes <: SpectralFeature
    values::Vector
    wavel::Vector
end

fault(nodes::Nodes) = check_wavelength_nodes(nodes.wavel, :values, length(nodes.values))

"Check that `wavel` is positive and increasing, and has the `value_count` of the field `name`."
function check_wavelength_nodes(wavel::Vector, name::Symbol, value_count::Int)
    lengths = value_count, length(wavel)
    lengths[1] == lengths[2] > 0 ||
        return "$name and wavel must have the same length > 0, got $lengths"
    is_increasing = wavel[1] > 0
    @inbounds @simd for k in 2:length(wavel)
        is_increasing &= wavel[k - 1] < wavel[k]
    end
    return check_value(is_increasing, :wavel, wavel, "> 0 and strictly increasing")
end

get_critical_wavelengths(nodes::Nodes) = primal.(nodes.wavel)

"""
Interpolate `values` linearly at `x`, where `k` is the index of the last of `nodes` that is <= `x`,
or 0. The result is constant beyond the first and last nodes.
"""
@inline function interpolate_segment(nodes::Vector, values::Vector, k::Int, x)
    0 < k < length(nodes) || return values[max(k, 1)]
    return values[k] + (values[k + 1] - values[k]) * ((x - nodes[k]) / (nodes[k + 1] - nodes[k]))
end

function compute_spectrum(nodes::Nodes{T}, context::Context{T}) where {T}
    (; values, wavel) = nodes
    result, k = Vector{T}(undef, length(context.wavelengths)), 0
    for (i, wavelength) in enumerate(context.wavelengths)
        # Wavelengths are usually sorted, so a scan from the last interval is faster than a search.
        while k < length(wavel) && primal(wavel[k + 1]) <= wavelength
            k += 1
        end
        while k > 0 && primal(wavel[k]) > wavelength
            k -= 1
        end
        result[i] = interpolate_segment(wavel, values, k, wavelength)
    end
    return result
end

"""
    Sum(; spectra...)

The sum of spectra, such as a continuum and its lines.

# Arguments
- `spectra...`: one or more spectra or numbers, by keyword. Each name starts its parameters' paths.
"""
@node struct Sum <: Spectrum
    parts::Part
end

Sum(; spectra...) = Sum{Float64}(NamedChildren(collect(spectra)))

fault(total::Sum) = check_nonempty(total.parts, "spectrum")
get_critical_wavelengths(total::Sum) =
    reduce(vcat, map(get_critical_wavelengths, total.parts.parts))

function compute_spectrum(total::Sum, context::Context{T}) where {T}
    result = T[0]
    for part in (total.parts::NamedChildren).parts
        result = map_spectra(
            +, result, part isa T ? T[part] : compute_spectrum(part, context)::Vector{T}
        )
    end
    return result
end

add_panel_edges!(edges::Vector{Float64}, nodes::Nodes) =
    append!(edges, get_critical_wavelengths(nodes))

function add_panel_edges!(edges::Vector{Float64}, line::GaussianLine)
    centre, fwhm = primal(get_line_center(line)), primal(line.fwhm)
    return append!(edges, centre .+ 0.7fwhm .* (-5:5))
end

function add_panel_edges!(edges::Vector{Float64}, line::LorentzianLine)
    centre, distance = primal(get_line_center(line)), 0.35primal(line.fwhm)
    push!(edges, centre)
    while 0 < distance < centre / 2
        push!(edges, centre - distance, centre + distance)
        distance *= 2.2
    end
    return edges
end
