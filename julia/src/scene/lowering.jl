# From a scene's parameters to its leaves. Everything here is generic in the number type.

"""
A component's `leaves`, whose weights sum to one at each wavelength, and the `flux` with which a
`System` weights them. `total` is the measured flux if the component is the whole scene.
"""
struct Emission{T}
    leaves::Vector{Leaf{T}}
    flux::Vector{T}
    total::Vector{T}
end

Emission(leaves::Vector{Leaf{T}}, flux::Vector{T}) where {T} = Emission{T}(leaves, flux, flux)
Emission(leaves::Vector{Leaf{T}}) where {T} = Emission(leaves, T[1])
Emission(leaf::Leaf) = Emission([leaf])
Emission(emission::Emission) = emission

"""
    lower(shape, context::Context{T})

A `Leaf{T}`, or a vector of them, for `shape` at the origin with unit flux. A shape with an
intrinsic spectrum returns `Emission(leaves, spectrum)`, and its `flux` multiplies that.
"""
function lower end

"""
    compute_emission(component, context::Context{T}) -> Emission{T}

The leaves and the flux of `component`, with its offset applied.
"""
compute_emission(shape::Shape, context::Context) =
    apply_flux_and_offset(Emission(lower(shape, context)), shape, context)

"Apply the `flux`, `dra` and `ddec` of `component`."
function apply_flux_and_offset(emission::Emission{T}, component, context::Context{T}) where {T}
    map!(leaf -> shift_leaf(leaf, component.dra, component.ddec), emission.leaves, emission.leaves)
    return Emission(
        emission.leaves, multiply_spectra(evaluate_flux(component, context), emission.flux)
    )
end
