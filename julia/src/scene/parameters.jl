# A scene's parameters as one flat vector, in the order of its fields.

"Supplies new parameters to `remap`, and records whether any rebuilt node is invalid."
mutable struct ParameterCursor{T}
    const values::Vector{T}
    position::Int
    is_invalid::Bool
end

"`node` rebuilt with the next parameters of `cursor`."
@inline remap(::Real, cursor::ParameterCursor) = cursor.values[cursor.position += 1]

function remap(array::Array{<:Real}, cursor::ParameterCursor{T}) where {T}
    result = copyto!(similar(array, T), 1, cursor.values, cursor.position + 1, length(array))
    cursor.position += length(array)
    return result
end

remap(list::Vector{Any}, cursor::ParameterCursor) = Any[remap_child(item, cursor) for item in list]
remap(children::NamedChildren, cursor::ParameterCursor) =
    NamedChildren(children.names, remap(children.parts, cursor))
remap(setting::Union{Nothing, String, Symbol}, ::ParameterCursor) = setting

"""
A `node` whose flat vector `values` has placeholders at the indices `targets`, which belong to
`paths`. It is validated only once those are replaced.
"""
struct Template
    node::Any
    values::Any
    targets::Vector{Int}
    paths::Vector{String}
end

function remap(template::Template, cursor::ParameterCursor)
    (; position, is_invalid) = cursor
    node = remap(template.node, cursor)
    cursor.is_invalid = is_invalid
    values = cursor.values[(position + 1):cursor.position]
    return Template(node, values, template.targets, template.paths)
end

@inline remap_child(@nospecialize(part), cursor::ParameterCursor) =
    part isa Float64 ? remap(part, cursor) : remap(part, cursor)

@inline function flag_if_invalid!(node::Node, cursor::ParameterCursor)
    fault(node) === nothing || (cursor.is_invalid = true)
    return node
end

"`scene` with `values` as its parameters. Throws a `VirgilError` if they are invalid."
function replace_parameters(@nospecialize(scene), values::Vector)
    cursor = ParameterCursor(values, 0, false)
    new_scene = remap(scene, cursor)
    is_valid = !cursor.is_invalid && all(isfinite, values)
    is_valid || throw_input_error(invokelatest(find_first_error, fault, new_scene)::String)
    return new_scene
end

const UNNAMED_PATH_FIELDS = (:components, :parts)  # omitted from paths, as in "star.diam"

join_path(path::String, name) = isempty(path) ? string(name) : string(path, '.', name)
join_path(::Nothing, name) = nothing

"""
Call `visit(path, x)` on each node, parameter and array of parameters under `part`, in order. With
`path = nothing` no paths are built, which is several times faster.
"""
function walk_tree(@nospecialize(visit), @nospecialize(part), path::Union{String, Nothing} = "")
    if part isa Node
        visit(path, part)
        for field in get_declared_fields(typeof(part))::Vector{Field}
            child = getfield(part, field.name)
            child_path = field.name in UNNAMED_PATH_FIELDS ? path : join_path(path, field.name)
            field.kind === :setting || walk_tree(visit, child, child_path)
        end
    elseif part isa Template
        walk_tree(visit, part.node, path)
    elseif part isa NamedChildren
        for (name, child) in zip(part.names, part.parts)
            walk_tree(visit, child, join_path(path, name))
        end
    elseif part isa Vector{Any}
        for (k, child) in enumerate(part)
            walk_tree(visit, child, join_path(path, k - 1))
        end
    elseif part isa Union{Real, Array{<:Real}}
        visit(path, part)
    end
    return nothing
end

"Call `visit(path, node)` on each node of `scene` that has no placeholder among its parameters."
function walk_complete_nodes(@nospecialize(visit), @nospecialize(scene))
    targets = Tuple{String, String}[]  # the paths of a template, and of one of its placeholders
    return walk_tree(scene) do path, node
        node isa Node || return
        if hasfield(typeof(node), :parts) && node.parts isa Template
            append!(targets, (path, join_path(path, x)) for x in (node.parts::Template).paths)
        end
        prefix = isempty(path) ? path : path * '.'
        any(((root, x),) -> startswith(path, root) && startswith(x, prefix), targets) ||
            visit(path, node)
    end
end

"The number type promoted from `T` and every parameter under `part`."
function promote_number_type(@nospecialize(part), @nospecialize(T::Type = Float64))
    part isa AbstractArray{<:Real} && return promote_type(T, invokelatest(eltype, part))
    promoted_type = Ref{Any}(T)
    walk_tree(part, nothing) do _, @nospecialize(x)
        x isa Union{Node, Float64} ||
            (promoted_type[] = promote_type(promoted_type[], invokelatest(eltype, x)))
    end
    return promoted_type[]
end

"Every parameter of `scene`, in one vector."
function parameter_values(@nospecialize(scene))
    values = Vector{promote_number_type(scene)}()
    walk_tree((_, x) -> x isa Node || append!(values, x), scene, nothing)
    return values
end

collect_primal_values(@nospecialize(scene)) =
    invokelatest(map, primal, invokelatest(parameter_values, scene))::Vector{Float64}

"""
    parameter_paths(scene) -> Dict{String,UnitRange{Int}}

Return the index range in `Virgil.parameter_values(scene)` of each parameter, by path.

# Arguments
- `scene`: a model, or any other node. Paths have the form `"comp.flux"`.
"""
function parameter_paths(@nospecialize(scene))
    ranges, offset = Dict{String, UnitRange{Int}}(), Ref(0)
    walk_tree(scene) do path, x
        x isa Node && return
        ranges[path] = (offset[] + 1):(offset[] + length(x)::Int)
        offset[] += length(x)::Int
    end
    return ranges
end

"The derived quantities of every node, as path => value."
function collect_derived_values(@nospecialize(scene))
    results = Pair{String, Float64}[]
    walk_complete_nodes(scene) do path, node
        for (name, value) in pairs(compute_derived(node, scene))
            push!(results, join_path(path, name) => value)
        end
    end
    return results
end

"`scene` with one number type throughout. Throws a `VirgilError` if a node is invalid."
promote_and_validate(@nospecialize(scene)) = replace_parameters(scene, parameter_values(scene))
