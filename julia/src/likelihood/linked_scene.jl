"""
A scene whose parameters are linked to the free parameters, with the `terms` that evaluate it.

`values` holds the scene's parameters, the named ones, and the noise's. `values[targets]` are
replaced by the free parameters `sources`, and then `graph` computes those that are expressions. The
terms share one pass over the tape; only the first can have data.
"""
struct LinkedScene
    scene::Any
    values::Vector{Float64}
    targets::Vector{Int}
    sources::Vector{Int}
    graph::ParameterGraph
    terms::Vector{LikelihoodTerm}
end

"Each free path of a scene or its noise, with its indices in the free parameters."
const Links = Vector{Pair{String, Vector{Int}}}

function LinkedScene(
        @nospecialize(scene), term::LikelihoodTerm, noise, links::Links,
        graph::ParameterGraph = ParameterGraph(scene)
    )
    values, ranges = vcat(collect_primal_values(scene), graph.named_values), copy(graph.ranges)
    for (k, name) in enumerate(NOISE_NAMES)
        ranges["noise.$name"] = (length(values) + k):(length(values) + k)
    end
    targets, sources = Int[], Int[]
    for (path, indices) in links
        haskey(ranges, path) || throw_input_error("the scene has no parameter ", path)
        count = length(ranges[path])
        count == length(indices) ||
            throw_input_error(path, " has ", count, " elements, got ", length(indices))
        append!(targets, ranges[path])
        append!(sources, indices)
    end
    all_values = vcat(values, primal.(build_noise_vector(noise)))
    valid_scene = replace_parameters(scene, values)
    terms = LikelihoodTerm[link_term(term, valid_scene, graph)]
    return LinkedScene(valid_scene, all_values, targets, sources, graph, terms)
end

"The vector of all noise parameters, from the `name => value` pairs that differ from the defaults."
function build_noise_vector(noise)
    values = Real[NOISE_DEFAULTS...]
    for (name, value) in pairs(noise)
        index = get_noise_index(string(name))
        index > 0 || throw_input_error(
            "unknown noise parameter ", name, "; expected one of ", join(NOISE_NAMES, ", ")
        )
        values[index] = value
    end
    return convert(Vector{mapreduce(typeof, promote_type, values)}, values)
end

"The inputs of the terms of `linked` at the free parameters `x`."
function TermInputs(linked::LinkedScene, x::Vector{T}, workspace, worker_count::Int) where {T}
    values = Vector{T}(undef, length(linked.values))
    @inbounds for i in eachindex(values)
        values[i] = linked.values[i]
    end
    values[linked.targets] .= view(x, linked.sources)
    noise = values[(end - length(NOISE_NAMES) + 1):end]
    resize!(values, length(values) - length(noise))
    scene = replace_parameters(linked.scene, apply_graph!(values, linked.graph))
    return TermInputs(scene, values, noise, workspace, worker_count)
end

"Whether two nodes, or two of their fields, have the same structure and values."
function is_same_part(@nospecialize(a), @nospecialize(b))
    typeof(a) === typeof(b) || return false
    a isa Union{Node, NamedChildren, Template, Program} &&
        return all(k -> is_same_part(getfield(a, k), getfield(b, k)), 1:nfields(a))
    a isa Instruction && return all(k -> getfield(a, k) == getfield(b, k), 1:nfields(a))
    a isa Union{Vector{Any}, Vector{Instruction}} && return length(a) == length(b) &&
        all(k -> is_same_part(a[k], b[k]), eachindex(a))
    return invokelatest(isequal, a, b)::Bool
end

"Whether `a` and `b` have the same scene at every vector of free parameters."
function has_same_scene(a::LinkedScene, b::LinkedScene)
    parameter_count = length(a.values) - length(NOISE_NAMES)
    get_scene_links((; targets, sources)) =
        Dict{Int, Int}(k => j for (k, j) in zip(targets, sources) if k <= parameter_count)
    return is_same_part(a.scene, b.scene) && get_scene_links(a) == get_scene_links(b)
end

"""
Add each regularizer as a term of every distinct scene that it applies to. One that applies to none
is added to the first scene, where its evaluation reports the cause.
"""
function add_regularizers!(scenes::Vector{LinkedScene}, regularizers::Vector{Any})
    (isempty(scenes) || isempty(regularizers)) && return scenes
    is_distinct(k) = !any(j -> has_same_scene(scenes[j], scenes[k]), 1:(k - 1))
    distinct = scenes[filter(is_distinct, eachindex(scenes))]
    for regularizer in regularizers
        matches = filter(x -> invokelatest(applies_to, regularizer, x.scene)::Bool, distinct)
        for linked in (isempty(matches) ? scenes[1:1] : matches)
            push!(linked.terms, RegularizerTerm(regularizer))
        end
    end
    return scenes
end
