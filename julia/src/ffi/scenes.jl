# Entry points for any scene. Python sends a node as the spec {"type", "fields"}, and named children
# as {"names", "parts"}. A template is {"template", "targets"}.

parse_spec(@nospecialize(value)) = value
parse_spec(list::Vector{Any}) = Any[parse_spec(item) for item in list]

function parse_spec(spec::WireDict)
    haskey(spec, "instructions") && return parse_program(spec)
    haskey(spec, "template") &&
        return Template(parse_spec(spec["template"]), parse_slots(spec["targets"]))
    if haskey(spec, "names")
        names = Symbol[Symbol(name::String) for name in spec["names"]::Vector{Any}]
        return NamedChildren(names, parse_spec(spec["parts"]))
    end
    name = spec["type"]::String
    haskey(NODE_TYPES, name) || throw_input_error(
        name, " is not a model that virgil knows. Python code cannot run inside a fit: use ",
        "expressions (virgil.Parameter, WAVELENGTH, MJD, RADIUS) or virgil.julia_shape"
    )
    fields = Dict{Symbol, Any}()
    for (key, value) in spec["fields"]::WireDict
        fields[Symbol(key)] = parse_spec(value)
    end
    return construct_node(NODE_TYPES[name], Any[], fields)
end

@api build_node = parse_spec

@api function fill_visibilities(result, @nospecialize(scene), u, v, wavel, bandwidth, mjd, method)
    node = promote_and_validate(scene)
    return fill_visibilities!(result, node, u, v, wavel, bandwidth, mjd, Symbol(method))
end

@api render_image = render!

@api evaluate_spectrum = sample_spectrum

@api get_unphysical_reason = find_unphysical_reason
