# A check returns `nothing` if it passes, and otherwise a message such as "diam must be >= 0, got
# -1.0". Checks run at every evaluation, so a message is formatted only on failure.

"Why `node` cannot be evaluated, or `nothing` if it can."
fault(::Node) = nothing

"Why `node` is unphysical although it can be evaluated (negative brightness), or `nothing`."
get_unphysical_reason(::Node) = nothing

"The message of the first of `checks` that fails, or `nothing`. Later checks are not evaluated."
macro first_error(checks...)
    return esc(:(@something($(checks...), Some(nothing))))
end

format_value(value::Real) = value isa Integer ? value : primal(value)
format_value(values::Vector) =
    length(values) > 4 ? "$(length(values)) elements" : "[$(join(map(format_value, values), ", "))]"
format_value(value::Union{Nothing, String, Symbol}) = repr(value)
format_value(@nospecialize(value)) = nameof(typeof(value))

@noinline function format_violation(
        @nospecialize(name), @nospecialize(value), @nospecialize(constraint...)
    )
    value_text = invokelatest(format_value, value)
    return invokelatest(string, name, " must be ", constraint..., ", got ", value_text)::String
end

"Check `is_valid`. The parts of `constraint` complete the sentence `name must be …`."
@inline check_value(is_valid, name, value, constraint::Vararg{Any, N}) where {N} =
    is_valid ? nothing : format_violation(name, value, constraint...)

"Check that `value` is `nothing` or in the closed interval from `low` to `high`."
@inline check_range(name, value, low, high) = value === nothing || low <= value <= high ? nothing :
    format_violation(name, value, "in [", low, ", ", high, "]")

"Check that `value` is an `S`, which the message calls `description`."
@inline check_type(name, @nospecialize(value), ::Type{S}, description::String) where {S} =
    value isa S ? nothing : format_violation(name, value, description)

"Check that each named field of `node` is >= 0."
@inline negative_field(node) = nothing
@inline function negative_field(node, name::Symbol, names::Symbol...)
    value = getfield(node, name)
    return value < 0 ? format_violation(name, value, ">= 0") : negative_field(node, names...)
end

"Check that each named field of `node` is `nothing` or a number > 0."
@inline check_positive(node) = nothing
@inline function check_positive(node, name::Symbol, names::Symbol...)
    value = getfield(node, name)
    is_valid = value === nothing || value isa Real && value > 0
    return is_valid ? check_positive(node, names...) : format_violation(name, value, "> 0")
end

"Check that `children` has at least one element, which the message calls a `noun`."
check_nonempty(children::NamedChildren, noun::String) =
    isempty(children.parts) ? "at least one $noun is required" : nothing

"Throw the `message` of a failed check as a `VirgilError`, optionally after the name of `type`."
@inline throw_if_invalid(message) = message === nothing || throw_input_error(message)
@inline throw_if_invalid(@nospecialize(type), message) =
    message === nothing || throw_input_error(nameof(type), ": ", message)

"""
Prefix `message` with the location of `node`. If it starts with a field, that field gets its full
path.
"""
function locate_message(message::String, path::String, @nospecialize(node::Node))
    type = typeof(node)
    isempty(path) && return "$(nameof(type)): $message"
    starts_with_field = any(name -> startswith(message, "$name must "), fieldnames(type))
    return starts_with_field ? join_path(path, message) : "$path ($(nameof(type))): $message"
end

"`path`, or the node to which it belongs if it is an input of that node's expressions."
name_expression(path::String) =
    replace(path, r"\.?(_time)?_expressions\..*|\.inputs$" => " (a subexpression)")

"""
The message for the first non-finite parameter or, if there is none, the first failure of
`check(node)`.
"""
function find_first_error(@nospecialize(check), @nospecialize(scene))
    messages = String[]
    walk_tree(scene) do path, x
        x isa Node || all(isfinite, x) || push!(messages, "$(name_expression(path)) is not finite")
    end
    walk_complete_nodes(scene) do path, node
        message = isempty(messages) ? check(node) : nothing
        message === nothing || push!(messages, locate_message(string(message), path, node))
    end
    return get(messages, 1, nothing)
end

"Why `scene` is not physical, or `nothing`."
find_unphysical_reason(@nospecialize(scene)) = @first_error(
    find_first_error(fault, scene), find_first_error(get_unphysical_reason, scene),
    find_first_error(check_component_flux, scene)
)

"""
    is_physical(scene) -> Bool

Return whether every parameter is valid, and no flux or brightness is negative.

# Arguments
- `scene`: a model, or any other node.
"""
is_physical(@nospecialize(scene)) = find_unphysical_reason(scene) === nothing
