# Optional methods of a component. Each is defined beside the component's type, so that `System` and
# `Attached` need no list of types.

"`component` with its references to `siblings` in a `System` resolved."
resolve_sibling_references(@nospecialize(component), siblings::NamedChildren) = component

"""
The angle fields that rotate `component` rigidly when all increase by the same amount. If they are
bound to an orbit, the component is lowered once; by default it is lowered at each epoch.
"""
get_rotation_fields(@nospecialize(component)) = Symbol[]

"The point (mas) about which `get_rotation_fields` rotate `component`."
get_rotation_center(component, ::Type{T}) where {T} = (component.dra::T, component.ddec::T)

"""
The factors that project the rings of `shape` on the sky, along its `pa` and across it. A negative
factor mirrors them. A shape needs this method for its `az_pas` to be bound to an orbit.
"""
get_ring_projection(@nospecialize(shape)) =
    throw_input_error("a ", nameof(typeof(shape)), " cannot deproject az_pas")

"""
Add to `changes` the values, by path under `prefix`, that move `component` by `dra` and `ddec`
(mas).
"""
function add_displacement!(
        changes::Dict, prefix::String, @nospecialize(component), dra::Float64,
        ddec::Float64
    )
    changes[prefix * "dra"] = component.dra + dra
    changes[prefix * "ddec"] = component.ddec + ddec
    return changes
end
