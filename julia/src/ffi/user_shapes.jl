"Return a description of each field of each shape in `source`."
@api get_user_shape_fields(source::String) = WireDict(
    name => Any[describe_field(type, field) for field in invokelatest(get_declared_fields, type)]
        for (name, type) in load_user_shapes(source)
)

"Register the shape `name` of `source` as the node type `key`."
@api function register_shape(source::String, name::String, key::String)
    shapes = load_user_shapes(source)
    haskey(shapes, name) ||
        throw_input_error("the Julia source declares no @shape named ", name)
    @lock USER_LOCK NODE_TYPES[key] = shapes[name]
    return nothing
end
