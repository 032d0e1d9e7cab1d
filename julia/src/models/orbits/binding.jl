# Binding a component's angles to an orbit's frame.

"""
The `field` of a component follows the frame's `angle`, plus `offset`: one number, or one for each
element.
"""
struct Binding{T}
    field::Symbol
    angle::Symbol
    offset::Vector{T}
end

"Check `bind` and `offsets`. Any scalar or vector parameter but the placement can be bound."
function check_bindings(@nospecialize(component), bind::NamedChildren, offsets::NamedChildren)
    for (name, angle) in zip(bind.names, bind.parts)
        value = hasfield(typeof(component), name) ? getfield(component, name) : nothing
        is_parameter = value isa Union{Real, Vector} && !(value isa Integer)
        is_parameter && !(name in PLACEMENT_NAMES) ||
            return "a $(nameof(typeof(component))) has no angle $name to bind"
        isempty(value) && return "$name is empty, so it cannot be bound; give az_amps and az_pas"
        Symbol(angle) in FRAME_ANGLES ||
            return "the orbit's frame has no angle $angle; it has $(join(FRAME_ANGLES, ", "))"
    end
    for (name, offset) in zip(offsets.names, offsets.parts)
        name in bind.names || return "$name has an offset, but is not bound"
        is_elementwise = offset isa Vector{<:Real} &&
            size(offset) == size(getfield(component, name))
        offset isa Real || is_elementwise ||
            return "the offset of $name must be one number, or one for each of its elements"
    end
    return nothing
end

"""
The in-plane azimuth that projects to the position angle `sky_pa`, given the `get_ring_projection`.
"""
function deproject_azimuth(sky_pa::T, pa::T, parallel_scale::T, transverse_scale::T) where {T}
    avoid_zero(factor) = abs(factor) < 1.0e-8 ? T(factor < 0 ? -1.0e-8 : 1.0e-8) : factor
    s, c = sincos_degrees(sky_pa - pa)
    return pa + rad2deg(atan(s / avoid_zero(transverse_scale), c / avoid_zero(parallel_scale)))
end

"`component` with its angles set for a secondary at `position`."
function apply_bindings(
        @nospecialize(component), bindings::Vector{Binding{T}}, orbit::KeplerOrbit{T},
        position::NTuple{3, T}
    ) where {T}
    for (; field, angle, offset) in bindings
        old_value = getfield(component, field)
        frame_value = compute_frame_angle(angle, orbit, position)
        angles = T[frame_value + offset[min(k, end)] for k in 1:length(old_value)::Int]
        if field === :az_pas
            parallel_scale, transverse_scale = get_ring_projection(component)::NTuple{2, T}
            pa = component.pa::T
            map!(
                sky_pa -> deproject_azimuth(sky_pa, pa, parallel_scale, transverse_scale), angles,
                angles
            )
        end
        component = replace_field(component, field, old_value isa T ? angles[1] : angles)
    end
    message = isempty(bindings) ? nothing : fault(component)
    message === nothing || throw_input_error(
        nameof(typeof(component)), ", with its angles bound to the orbit: ", message
    )
    return component
end

"""
Whether `bindings` leave `component` `:constant`, keep it `:rotating` rigidly, or keep it
`:deforming`.
"""
function classify_motion(@nospecialize(component), bindings::Vector{<:Binding})
    varying_bindings = filter(binding -> !(binding.angle in CONSTANT_ANGLES), bindings)
    isempty(varying_bindings) && return :constant
    rotation_fields = get_rotation_fields(component)::Vector{Symbol}
    is_rotation((; angle, field)) = angle in LINE_ANGLES && field in rotation_fields
    is_rigid = length(varying_bindings) == length(rotation_fields) &&
        all(is_rotation, varying_bindings)
    return is_rigid ? :rotating : :deforming
end
