# What velocity amplitudes add to a scene: the Doppler shifts of its lines, and the reflex motions
# of a hierarchy. Both depend on nodes other than the one that they move, so the root applies them
# to the whole tree, once for each epoch.

"The `Attached` in `parts`, displaced by `east` and `north` (mas). It is absent from paths."
@node struct Displaced <: Component
    parts::Part
    east
    north
end

function compute_emission(node::Displaced{T}, context::Context{T}) where {T}
    emission = compute_emission(node.parts, context)::Emission{T}
    map!(leaf -> shift_leaf(leaf, node.east, node.north), emission.leaves, emission.leaves)
    return emission
end

# Any node with one of these fields (km/s) has lines at that radial velocity.
const VELOCITY_FIELDS = (:velocity, :v_sys)

function find_velocity_field(@nospecialize(node))
    index = findfirst(name -> hasfield(typeof(node), name), VELOCITY_FIELDS)
    return index === nothing ? nothing : VELOCITY_FIELDS[index]
end

"`node`, but not its children, with its spectral features moved to `factor` times their wavelength."
function shift_features(@nospecialize(node::Node), factor::T) where {T}
    node isa Nodes && return replace_field(node, :wavel, node.wavel::Vector{T} .* factor)
    name = find_velocity_field(node)
    name === nothing && return node
    velocity = factor * getfield(node, name)::T + (factor - 1) * SPEED_OF_LIGHT_KM_S
    return replace_field(node, name, velocity)
end

"The nodes of type `S` in `scene`."
function find_nodes_of_type(@nospecialize(scene), @nospecialize(S::Type))
    nodes = Any[]
    walk_tree((_, @nospecialize(part)) -> part isa S && push!(nodes, part), scene, nothing)
    return nodes
end

has_features(@nospecialize(part)) = any(find_nodes_of_type(part, Node)) do @nospecialize(node)
    node isa Nodes || find_velocity_field(node) !== nothing
end

"Whether `apply_orbital_motion` can change `scene`. It depends only on the tree's structure."
function has_orbital_effects(@nospecialize(scene))
    attachments = find_nodes_of_type(scene, Attached)
    orbits = Any[attached.orbit for attached in attachments if attached.orbit isa KeplerOrbit]
    any(has_velocities, orbits) || return false
    any(has_features, attachments) && return true
    return length(orbits) > 1 && any(orbit -> !(nothing in get_amplitudes(orbit)), orbits)
end

needs_separate_epochs(node::Union{System, Attached}) = has_orbital_effects(node)

function apply_orbital_motion(scene::Component, mjd::Float64)
    has_orbital_effects(scene) || return scene
    return move_part(scene, OrbitScope(scene, OrbitPoint{get_number_type(scene)}[]), nothing, mjd)
end

"""
`part` at `mjd`, given the `scope` inside it. Its features are shifted by the Doppler `factor` of
the nearest `Attached` above it, unless that is `nothing`.
"""
function move_part(
        @nospecialize(part), scope::OrbitScope{T}, @nospecialize(factor), mjd::Float64
    ) where {T}
    function move_child(@nospecialize(child))
        if child isa NamedChildren
            parts = Any[move_child(share_orbit(item, child)) for item in child.parts]
            return NamedChildren(child.names, parts)
        end
        child_scope = child isa Component ? enter_scope(scope, part, child) : scope
        return move_part(child, child_scope, factor, mjd)
    end
    part isa Attached && return move_attached(part, scope, mjd)
    part isa Vector{Any} && return Any[move_child(child) for child in part]
    part isa Template &&
        return replace_template_node(part, move_part(part.node, scope, factor, mjd))
    part isa Node || return part
    node = part
    for field in get_declared_fields(typeof(part))::Vector{Field}
        child = getfield(part, field.name)
        field.kind === :part && !(child isa Union{Real, Nothing}) || continue
        node = replace_field(node, field.name, move_child(child))
    end
    return factor === nothing ? node : shift_features(node, factor::T)
end

function replace_template_node(template::Template, @nospecialize(node))
    values = parameter_values(node)
    length(values) == length(template.values) || throw_input_error(
        template.paths[1], " cannot depend on WAVELENGTH, since its component has a hierarchy of ",
        "orbits with velocity amplitudes"
    )
    return Template(node, oftype(template.values, values), template.targets, template.paths)
end

function move_attached(attached::Attached{T}, scope::OrbitScope{T}, mjd::Float64) where {T}
    inner_scope, factor = enter_scope(scope, attached, attached.component), nothing
    if any(host -> has_velocities(host.orbit), inner_scope.hosts)
        factor = 1 + sum_velocities(inner_scope.hosts, [mjd])[1] / SPEED_OF_LIGHT_KM_S
    end
    component = move_part(attached.component, inner_scope, factor, mjd)
    moved = replace_field(attached, :component, component)
    motions = list_reflex_motions(scope, get_orbit(attached), attached.component)
    isempty(motions) && return moved
    east, north = sum_offsets(motions, [mjd])[1]
    return Displaced{T}(moved, east, north)
end

function add_displacement!(
        changes::Dict, prefix::String, node::Attached, dra::Float64, ddec::Float64
    )
    return add_displacement!(changes, prefix * "component.", node.component, dra, ddec)
end

function add_displacement!(
        changes::Dict, prefix::String, node::Displaced, dra::Float64, ddec::Float64
    )
    return add_displacement!(changes, prefix, node.parts, dra + node.east, ddec + node.north)
end

"Return the parameter values, by path, that `apply_orbital_motion` changes in `scene` at `mjd`."
function compute_motion_changes(@nospecialize(scene), mjd::Float64)
    node = promote_and_validate(scene)
    original, changes, offsets = Dict{String, Any}(), Dict{String, Any}(), Dict{String, Any}()
    walk_tree((path, part) -> part isa Node || (original[path] = part), node)
    walk_tree(apply_orbital_motion(node, mjd)) do path, @nospecialize(part)
        if part isa Displaced
            # An enclosing node has already added this one's displacement to its own.
            moved = add_displacement!(Dict{String, Any}(), join_path(path, ""), part, 0.0, 0.0)
            merge!(offsets, merge!(moved, offsets))
        elseif !(part isa Node) && get(original, path, part) != part
            changes[path] = part
        end
    end
    return merge!(changes, offsets)
end
