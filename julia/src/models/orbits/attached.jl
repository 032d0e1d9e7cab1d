"""
    Attached(component, orbit, anchor="secondary", bind=nothing, offsets=nothing)

A component that moves with an orbit whose primary is at the origin. If the orbit has velocity
amplitudes, the component's spectral lines are Doppler shifted.

# Arguments
- `component`: the component.
- `orbit`: a `KeplerOrbit`, or the name of a sibling `Attached`, whose orbit it shares.
- `anchor="secondary"`: the component's origin: `"secondary"`, `"primary"`, or a fraction of the
  separation from the primary to the secondary.
- `bind=nothing`: the frame angle that sets each bound field, such as `(pa="line_pa",)`. The angles
  are `line_pa`, `towards_primary`, `line_tilt`, `node_pa`, `inc` and `apparent_inc`. An angle bound
  to `az_pas` is measured on the sky, and is deprojected.
- `offsets=nothing`: the offset added to each bound field (degrees), such as `(pa=10,)`.
"""
@node struct Attached <: Component
    component::Part
    orbit::Part
    anchor::Part = "secondary"
    bind::Part = nothing
    offsets::Part = nothing
end

const NO_CHILDREN = NamedChildren(Symbol[], Any[])

function fault(attached::Attached)
    (; component, orbit, anchor, bind, offsets) = attached
    is_anchor = anchor isa Real || Symbol(anchor) in (:primary, :secondary)
    return @first_error(
        check_type(:component, component, Component, "a Component"),
        check_type(:orbit, orbit, Union{KeplerOrbit, String}, "a KeplerOrbit or a sibling's name"),
        check_value(is_anchor, :anchor, anchor, "\"primary\", \"secondary\" or a number"),
        check_type(:bind, bind, Union{NamedChildren, Nothing}, "a mapping from fields to angles"),
        check_type(:offsets, offsets, Union{NamedChildren, Nothing}, "a mapping from fields"),
        check_bindings(component, something(bind, NO_CHILDREN), something(offsets, NO_CHILDREN))
    )
end

function resolve_sibling_references(attached::Attached, siblings::NamedChildren)
    component = resolve_sibling_references(attached.component, siblings)
    component === attached.component || throw_input_error(
        "geometry_from of an Attached Image cannot name a static disc; ",
        "attach one System that contains both"
    )
    return share_orbit(attached, siblings)
end

"`part`, with the orbit of the one of `siblings` that it names, if it is an `Attached` that does."
function share_orbit(@nospecialize(part), siblings::NamedChildren)
    part isa Attached && part.orbit isa String || return part
    index = findfirst(==(Symbol(part.orbit::String)), siblings.names)
    sibling = index === nothing ? nothing : siblings.parts[index]
    return sibling isa Attached ? replace_field(part, :orbit, sibling.orbit) : part
end

function get_orbit((; orbit)::Attached{T}) where {T}
    orbit isa String && throw_input_error(
        "Attached.orbit must name an Attached in the same System that has a KeplerOrbit, got \"",
        orbit, "\""
    )
    return orbit::KeplerOrbit{T}
end

"The bindings, with `az_pas` last, since it is deprojected through the other angles."
function collect_bindings(attached::Attached{T}) where {T}
    bind = something(attached.bind, NO_CHILDREN)::NamedChildren
    offsets = something(attached.offsets, NO_CHILDREN)::NamedChildren
    bindings = Binding{T}[]
    for (name, angle) in zip(bind.names, bind.parts)
        index = findfirst(==(name), offsets.names)
        offset = index === nothing ? zero(T) : offsets.parts[index]
        binding =
            Binding{T}(name, Symbol(angle)::Symbol, offset isa T ? T[offset] : offset::Vector{T})
        name === :az_pas ? push!(bindings, binding) : pushfirst!(bindings, binding)
    end
    return bindings
end

"The anchor, as a fraction of the separation from the primary to the secondary."
get_anchor((; anchor)::Attached{T}) where {T} =
    anchor isa T ? anchor : Symbol(anchor) === :primary ? zero(T) : one(T)

"The semimajor axis (mas) of the anchor's orbit."
function get_anchor_axis(attached::Attached{T}) where {T}
    anchor = get_anchor(attached)
    is_primary = !requires_gradient(anchor) && iszero(anchor)
    return is_primary ? anchor : anchor * get_orbit(attached).a_mas
end

function compute_emission(attached::Attached{T}, context::Context{T}) where {T}
    orbit = get_orbit(attached)
    angle_bindings = collect_bindings(attached)
    axis = get_anchor_axis(attached)
    motion_kind = length(context.epochs) == 1 ? :constant :
        classify_motion(attached.component, angle_bindings)
    motion_kind === :deforming &&
        return concatenate_epochs(lower_in_chunks(attached, context))
    positions = compute_unit_positions(orbit, context.epochs)
    initial_emission = compute_emission(
        apply_bindings(attached.component, angle_bindings, orbit, positions[1]), context
    )::Emission{T}
    motion_kind === :constant && !requires_gradient(axis) && iszero(axis) && return initial_emission
    get_line_pa(epoch) = compute_frame_angle(:line_pa, orbit, positions[epoch])
    centre = motion_kind === :rotating ? get_rotation_center(attached.component, T)::NTuple{2, T} :
        (zero(T), zero(T))
    leaves = sizehint!(Leaf{T}[], length(positions))
    for (epoch, (east, north, _)) in enumerate(positions)
        rotation = motion_kind === :rotating ? get_line_pa(epoch) - get_line_pa(1) : zero(T)
        dra, ddec = axis * east + centre[1], axis * north + centre[2]
        for leaf in initial_emission.leaves
            leaf.epoch in (0, epoch) || continue
            motion_kind === :rotating &&
                (leaf = rotate_leaf(shift_leaf(leaf, -centre[1], -centre[2]), rotation))
            leaf_epoch = length(positions) == 1 ? 0 : epoch
            push!(leaves, Leaf(shift_leaf(leaf, dra, ddec); epoch = leaf_epoch))
        end
    end
    return Emission{T}(leaves, initial_emission.flux, initial_emission.total)
end

"The emission at `epochs` of a component that deforms, and so is lowered at each."
function lower_epochs(
        attached::Attached{T}, context::Context{T}, epochs::UnitRange{Int}, arena::BufferArena
    ) where {T}
    orbit = get_orbit(attached)
    angle_bindings = collect_bindings(attached)
    axis = get_anchor_axis(attached)
    emissions, sample_count = Emission{T}[], cld(context.sample_count, length(context.epochs))
    for (epoch, position) in zip(epochs, compute_unit_positions(orbit, context.epochs[epochs]))
        epoch_context = Context(context; epochs = [context.epochs[epoch]], sample_count, arena)
        emission = compute_emission(
            apply_bindings(attached.component, angle_bindings, orbit, position), epoch_context
        )::Emission{T}
        dra, ddec = axis * position[1], axis * position[2]
        map!(leaf -> Leaf(shift_leaf(leaf, dra, ddec); epoch), emission.leaves, emission.leaves)
        push!(emissions, emission)
    end
    return concatenate_epochs(emissions)
end

# A System weights its components by one spectrum for all times.
function concatenate_epochs(emissions::Vector{Emission{T}}) where {T}
    (; flux, total), leaves = emissions[1], Leaf{T}[]
    for emission in emissions
        is_same(k) = isapprox(primal(emission.flux[k]), primal(flux[k]); rtol = 1.0e-7)
        all(is_same, eachindex(flux)) || throw_input_error(
            "the bound angles change the spectrum of an Attached component with time; ",
            "fit each epoch's at(mjd) instead"
        )
        append!(leaves, emission.leaves)
    end
    return Emission{T}(leaves, flux, total)
end

"Return the parameter values, by path, of a static copy of the component of `attached` at `mjd`."
function compute_snapshot(attached, mjd)
    node = promote_and_validate(attached)::Attached{Float64}
    orbit = get_orbit(node)
    bindings, axis = collect_bindings(node), get_anchor_axis(node)
    position = compute_unit_positions(orbit, [mjd])[1]
    component = apply_bindings(node.component, bindings, orbit, position)
    changes = Dict{String, Any}(
        string(field) => getfield(component, field) for (; field) in bindings
    )
    return add_displacement!(changes, "", component, axis * position[1], axis * position[2])
end
