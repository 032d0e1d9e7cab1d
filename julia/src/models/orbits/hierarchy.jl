# Hierarchical multiples. An orbit connects two barycentres: that of the `Attached` component, and
# that of the stars beside it, which include every sibling pair with a shorter period.

"Whether `part` is a `System` that shares the origin of the `System` that contains it."
is_centered_system(@nospecialize(part)) =
    part isa System && primal(part.dra) == 0 && primal(part.ddec) == 0

"""
Add to `orbits` those whose primary is at the origin of `part`. Components that share an orbit each
have a copy of it, so orbits of equal period count once.
"""
function collect_orbits!(orbits::Vector{KeplerOrbit{T}}, @nospecialize(part)) where {T}
    if part isa Attached && part.orbit isa KeplerOrbit
        orbit = part.orbit::KeplerOrbit{T}
        any(other -> other.period == orbit.period, orbits) || push!(orbits, orbit)
    elseif part isa System
        for child in (part.components::NamedChildren).parts
            (child isa Attached || is_centered_system(child)) && collect_orbits!(orbits, child)
        end
    end
    return orbits
end

"""
The surroundings of a node: the `orbits` that share its origin, and the `hosts`, whose motions add
up to that of the barycentre of those orbits.
"""
struct OrbitScope{T}
    orbits::Vector{KeplerOrbit{T}}
    hosts::Vector{OrbitPoint{T}}
end

"The scope inside `part`, if `part` is the first node with its origin."
OrbitScope(@nospecialize(part), hosts::Vector{OrbitPoint{T}}) where {T} =
    OrbitScope{T}(collect_orbits!(KeplerOrbit{T}[], part), hosts)

"The points whose motions add up to that of the fraction `anchor` along `orbit` in `scope`."
function list_hosts(scope::OrbitScope{T}, orbit::KeplerOrbit{T}, anchor::T) where {T}
    hosts = push!(copy(scope.hosts), OrbitPoint(orbit, anchor))
    for other in scope.orbits
        other.period > orbit.period && push!(hosts, OrbitPoint(other, zero(T)))
    end
    return hosts
end

"The scope inside `child`, which is a child of `parent` in `scope`."
function enter_scope(scope::OrbitScope{T}, @nospecialize(parent), @nospecialize(child)) where {T}
    parent isa System && (child isa Attached || is_centered_system(child)) && return scope
    parent isa Attached || return OrbitScope(child, scope.hosts)
    return OrbitScope(child, list_hosts(scope, get_orbit(parent), get_anchor(parent)::T))
end

"An `orbit` in its `scope`. `component` is what it carries as its secondary, or `nothing`."
struct ScopedOrbit{T}
    orbit::KeplerOrbit{T}
    scope::OrbitScope{T}
    component::Any
end

"The component in `part` if it has expressions of wavelength, unless they set its own orbit."
function unwrap_chromatic(@nospecialize(part))
    part isa ChromaticComponent || return part
    (; node, paths) = part.parts::Template
    for path in paths
        startswith(path, "orbit.") && throw_input_error(
            path, " cannot depend on WAVELENGTH, since velocities or positions measure the orbit"
        )
    end
    return node
end

"The child of `node` at the element `name` of a path."
function get_child(@nospecialize(node), name::Symbol)
    node isa System || return getfield(node, name)
    children = node.components::NamedChildren
    return share_orbit(children.parts[findfirst(==(name), children.names)::Int], children)
end

"The orbit at the `path` of `scene`, which is split at its dots."
function find_orbit_at(@nospecialize(scene), path::Vector{Symbol}, ::Type{T}) where {T}
    part = unwrap_chromatic(scene)
    scope = OrbitScope(part, OrbitPoint{T}[])
    isempty(path) && return ScopedOrbit{T}(scene, scope, nothing)
    for name in view(path, 1:(length(path) - 1))
        child = unwrap_chromatic(get_child(part, name))
        part, scope = child, enter_scope(scope, part, child)
    end
    attached = part::Attached{T}
    component = get_anchor(attached) == 1 ? attached.component : nothing
    return ScopedOrbit{T}(attached.orbit, scope, component)
end

"The radial velocity at each of `times` that is the sum of those of `hosts`."
function sum_velocities(hosts::Vector{OrbitPoint{T}}, times::Vector{Float64}) where {T}
    velocities = compute_velocities(hosts[1], times)::Vector{T}
    for host in view(hosts, 2:length(hosts))
        map!(+, velocities, velocities, compute_velocities(host, times)::Vector{T})
    end
    return velocities
end

"The radial velocity of the fraction `anchor` along an orbit, including its outer motions."
compute_velocities((; orbit, scope)::ScopedOrbit{T}, anchor::Float64, times) where {T} =
    sum_velocities(list_hosts(scope, orbit, T(anchor)), times)

"""
The displacements that replace barycentres by primaries, for `orbit` in `scope` carrying
`component`: each is an orbit, and the multiple of its separation. A pair whose mass ratio is
unknown has its barycentre at its primary.
"""
function list_reflex_motions(
        scope::OrbitScope{T}, orbit::KeplerOrbit{T}, @nospecialize(component)
    ) where {T}
    motions = OrbitPoint{T}[]
    inner_orbits = filter(other -> other.period < orbit.period, scope.orbits)
    for (orbits, sign) in ((inner_orbits, 1), (collect_orbits!(KeplerOrbit{T}[], component), -1))
        for inner_orbit in orbits
            fraction = get_mass_fraction(inner_orbit)
            fraction === nothing || push!(motions, OrbitPoint(inner_orbit, sign * fraction))
        end
    end
    return motions
end

"The sum of the offsets (mas) of `points` from their primaries, East and North, at each of `times`."
function sum_offsets(points::Vector{OrbitPoint{T}}, times::Vector{Float64}) where {T}
    offsets = fill((zero(T), zero(T)), length(times))
    for (; orbit, anchor) in points
        axis = anchor * orbit.a_mas
        for (k, (east, north, _)) in enumerate(compute_unit_positions(orbit, times))
            offsets[k] = offsets[k] .+ (axis * east, axis * north)
        end
    end
    return offsets
end

"""
The offsets (mas) of the secondary from the primary. Where either is a pair, they refer to its
barycentre if `is_barycentric`, and otherwise to its own primary.
"""
function compute_offsets(
        (; orbit, scope, component)::ScopedOrbit{T}, is_barycentric::Bool, times::Vector{Float64}
    ) where {T}
    points = is_barycentric ? OrbitPoint{T}[] : list_reflex_motions(scope, orbit, component)
    return sum_offsets(push!(points, OrbitPoint(orbit, one(T))), times)
end

"""
`f(orbit, times)` for the orbit at `path`; it returns a value for each of `times`. A scene that has
expressions of time is evaluated at each.
"""
function map_orbit(
        f::F, @nospecialize(scene), path::Vector{Symbol}, times::Vector{Float64}, ::Type{T}
    ) where {F, T}
    scene isa TimeVaryingScene || return f(find_orbit_at(scene, path, T), times)
    return [f(find_orbit_at(evaluate_at_time(scene, mjd), path, T), [mjd])[1] for mjd in times]
end
