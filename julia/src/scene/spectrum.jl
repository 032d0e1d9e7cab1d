"A flux that depends on wavelength. Subtypes define `compute_spectrum`."
abstract type Spectrum <: Node end

"A spectrum with structure narrower than a continuum's. Subtypes define `add_panel_edges!`."
abstract type SpectralFeature <: Spectrum end

"An emission or absorption line."
abstract type Line <: SpectralFeature end

"""
    compute_spectrum(flux, context::Context{T}) -> Vector{T}

The value of the spectrum `flux` at each of `context.wavelengths`.
"""
compute_spectrum(@nospecialize(flux), ::Context) =
    throw_input_error(format_violation(:flux, flux, "a number or a spectrum"))

"The wavelengths (m) of a spectrum's extrema, at which `is_physical` checks the sign of the flux."
get_critical_wavelengths(::Any) = Float64[]

"The value of `flux`, a spectrum or a number, at each of `wavelengths` (m)."
function sample_spectrum(@nospecialize(flux), wavelengths::Vector{Float64})
    context = Context{Float64}(wavelengths)
    values = flux isa Real ? [primal(flux)] :
        compute_spectrum(replace_parameters(flux, collect_primal_values(flux)), context)
    return values::Vector{Float64} .+ zeros(length(wavelengths))
end

(flux::Spectrum)(wavel::Real) = sample_spectrum(flux, [Float64(wavel)])[1]

"Check that the `values` of `flux` at `wavelengths` (m) are >= 0."
function check_flux(@nospecialize(flux), values::Vector, wavelengths::Vector{Float64})
    k = findfirst(value -> !(value >= 0), values)
    k === nothing && return nothing
    message = format_violation(:flux, values[k], ">= 0")
    return flux isa Real ? message : "$message at wavel=$(wavelengths[k]) m"
end

function has_expression(@nospecialize(flux))
    is_found = Ref(false)
    walk_tree((_, x) -> is_found[] |= x isa Node && hasfield(typeof(x), :program), flux, nothing)
    return is_found[]
end

function check_component_flux(@nospecialize(node::Node))
    node isa Component && hasfield(typeof(node), :flux) || return nothing
    # An expression may be defined only over the wavelengths of the data, where lowering checks it.
    has_expression(node.flux) && return nothing
    wavelengths = append!([1.65e-6], get_critical_wavelengths(node.flux))
    return check_flux(node.flux, sample_spectrum(node.flux, wavelengths), wavelengths)
end

"The `flux` of `component`, a number or a spectrum, at `context.wavelengths`."
function evaluate_flux(component::Component, context::Context{T}) where {T}
    (; flux) = component
    values = flux isa T ? T[flux] : compute_spectrum(flux, context)::Vector{T}
    throw_if_invalid(typeof(component), check_flux(flux, values, context.wavelengths))
    return values
end
