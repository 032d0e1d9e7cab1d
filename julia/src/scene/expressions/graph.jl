# Expressions of parameters alone, which set entries of a scene's flat parameter vector.

"An element of a parameter: its path, and its offset from the first element."
const Slot = Tuple{String, Int}

"""
The named parameters of a scene, which follow its own in the flat vector, and a `program` that
computes the entries `targets` from the entries `sources`. `ranges` locates every path. A named
parameter has the key `"\$name"`.
"""
struct ParameterGraph
    ranges::Dict{String, UnitRange{Int}}
    named_values::Vector{Float64}
    program::Program
    sources::Vector{Int}
    targets::Vector{Int}
end

const EMPTY_PROGRAM = Program(0, Float64[], Instruction[], Int[])

locate_slot(ranges::Dict{String, UnitRange{Int}}, (path, offset)::Slot) = ranges[path][offset + 1]

function ParameterGraph(
        @nospecialize(scene), named::Vector{Pair{String, Vector{Float64}}} =
            Pair{String, Vector{Float64}}[],
        program::Program = EMPTY_PROGRAM, sources::Vector{Slot} = Slot[],
        targets::Vector{Slot} = Slot[]
    )
    ranges, named_values = parameter_paths(scene), Float64[]
    count = sum(length, values(ranges); init = 0)
    for (name, value) in named
        ranges['$' * name] = (count + length(named_values)) .+ (1:length(value))
        append!(named_values, value)
    end
    locate_all(slots) = Int[locate_slot(ranges, slot) for slot in slots]
    return ParameterGraph(ranges, named_values, program, locate_all(sources), locate_all(targets))
end

"Set the targets of `graph` in `values`, the flat vector of a scene and its named parameters."
function apply_graph!(values::Vector, graph::ParameterGraph)
    (; program, sources, targets) = graph
    isempty(targets) && return values
    registers = run_program!(allocate_registers(program, view(values, sources)), program)
    for (target, output) in zip(targets, program.outputs)
        values[target] = registers[output]
    end
    return values
end

"`scene` with the values that `graph` gives it. It is not validated."
function apply_graph(@nospecialize(scene), graph::ParameterGraph)
    values = apply_graph!(vcat(collect_primal_values(scene), graph.named_values), graph)
    return remap(scene, ParameterCursor(values, 0, false))
end

"""
A `program` of a scene's parameters and derived quantities, whose `paths` are its inputs. Linking it
to a scene fills `indices`: each is an entry of the flat vector, or minus the index of a node.
"""
struct SceneExpression
    program::Program
    paths::Vector{Slot}
    indices::Vector{Int}
    names::Vector{Symbol}  # of the derived quantities
end

SceneExpression(program::Program, paths::Vector{Slot}) =
    SceneExpression(program, paths, Int[], Symbol[])

function link_expression(expression::SceneExpression, @nospecialize(scene), graph::ParameterGraph)
    indices, names, node_paths = Int[], Symbol[], String[]
    walk_tree((path, x) -> x isa Node && push!(node_paths, path), scene)
    for slot in expression.paths
        path = slot[1]
        is_parameter, separator = haskey(graph.ranges, path), something(findlast('.', path), 0)
        is_parameter || any(pair -> pair.first == path, collect_derived_values(scene)) ||
            throw_input_error("the scene has no parameter or derived quantity ", path)
        node_index = findlast(==(path[1:prevind(path, max(separator, 1))]), node_paths)
        push!(indices, is_parameter ? locate_slot(graph.ranges, slot) : -node_index::Int)
        push!(names, Symbol(path[(separator + 1):end]))
    end
    return SceneExpression(expression.program, expression.paths, indices, names)
end

"The outputs of a linked `expression`, for a `scene` with the flat vector `parameters`."
function evaluate_expression(
        expression::SceneExpression, @nospecialize(scene), parameters::Vector{T}
    ) where {T}
    (; program, indices, names), nodes = expression, Any[]
    any(<(0), indices) && walk_tree((_, x) -> x isa Node && push!(nodes, x), scene, nothing)
    inputs = T[
        index > 0 ? parameters[index] :
            getproperty(compute_derived(nodes[-index], scene), name)
            for (index, name) in zip(indices, names)
    ]
    return run_program!(allocate_registers(program, inputs), program)[program.outputs]
end
