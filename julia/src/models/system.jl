"""
    System(; flux=1.0, dra=0.0, ddec=0.0, components...)

The flux-weighted mean of named components.

# Arguments
- `components...`: one or more components, by keyword. Each name starts its parameters' paths.
- `flux=1.0`: the system's flux within an enclosing `System`, as a number or a spectrum.
- `dra=0.0`, `ddec=0.0`: the offset of all components, East and North (mas).
"""
@node struct System <: Component
    components::Part
    flux::Part = 1.0
    dra = 0.0
    ddec = 0.0
end

System(; flux = 1.0, dra = 0.0, ddec = 0.0, components...) =
    System(NamedChildren(collect(components)), flux, dra, ddec)

fault(system::System) = check_nonempty(system.components, "component")
normalizes_flux(::System) = true

function compute_emission(system::System{T}, context::Context{T}) where {T}
    siblings = system.components::NamedChildren
    emissions = Emission{T}[
        compute_emission(resolve_sibling_references(part, siblings), context)::Emission{T}
            for part in siblings.parts
    ]
    total = emissions[1].flux
    for k in 2:length(emissions)
        total = map_spectra(+, total, emissions[k].flux)
    end
    all(>(0), total) ||
        throw_input_error("the fluxes of a System's components must not all be zero")
    leaves = Leaf{T}[]
    for part in emissions
        fraction = map_spectra(/, part.flux, total)
        for leaf in part.leaves
            push!(leaves, scale_leaf(leaf, fraction))
        end
    end
    emission = apply_flux_and_offset(Emission(leaves), system, context)
    return Emission{T}(emission.leaves, emission.flux, total)
end

"""
    Rotated(source, rotation_deg)

`source` rotated about the phase centre.

# Arguments
- `source`: a component.
- `rotation_deg`: the rotation from North through East (degrees).
"""
@node struct Rotated <: Component
    source::Part
    rotation_deg
end

function compute_emission(node::Rotated{T}, context::Context{T}) where {T}
    emission = compute_emission(node.source, context)::Emission{T}
    map!(leaf -> rotate_leaf(leaf, node.rotation_deg), emission.leaves, emission.leaves)
    return emission
end

get_rotation_fields(::Rotated) = [:rotation_deg]
get_rotation_center(::Rotated, ::Type{T}) where {T} = (zero(T), zero(T))

function add_displacement!(
        changes::Dict, prefix::String, node::Rotated, dra::Float64, ddec::Float64
    )
    s, c = sincos_degrees(node.rotation_deg::Float64)
    return add_displacement!(
        changes, prefix * "source.", node.source, c * dra - s * ddec, c * ddec + s * dra
    )
end
