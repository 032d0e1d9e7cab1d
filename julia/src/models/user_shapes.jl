# Julia source supplied from Python. Each source runs once, in a separate module, so that an edited
# shape, or one named like a built-in shape, can coexist with the earlier type.

const USER_SOURCES = Dict{String, Tuple{Module, Any}}()
const USER_LOCK = ReentrantLock()

"""
The module in which `source` ran after `using` the `packages`, and the value of its last expression.
"""
function run_user_source(source::String, packages::Symbol...)
    return @lock USER_LOCK get!(USER_SOURCES, source) do
        user_module, builtin_types = Module(:UserCode), copy(NODE_TYPES)
        try
            foreach(package -> Core.eval(user_module, :(using $package)), packages)
            (user_module, include_string(user_module, source, "source"))
        catch error
            error isa LoadError || rethrow()
            throw_input_error(
                "the Julia source failed at line ", error.line, ": ",
                invokelatest(sprint, showerror, get_root_cause(error))
            )
        finally
            filter!(entry -> haskey(builtin_types, first(entry)), NODE_TYPES)
            merge!(NODE_TYPES, builtin_types)
        end
    end
end

"The shapes that `source` declares, by name."
function load_user_shapes(source::String)
    user_module, _ = run_user_source(source, :Virgil)
    shapes = Dict{String, Any}()
    for name in invokelatest(names, user_module; all = true)
        value = invokelatest(isdefined, user_module, name) ?
            invokelatest(getglobal, user_module, name) : nothing
        value isa UnionAll && value <: Shape && nameof(value) === name &&
            (shapes[string(name)] = value)
    end
    return shapes
end

"A field as `[name, Python's annotation or nothing for a setting, is required, default]`."
function describe_field(@nospecialize(type), (; name, kind, default)::Field)
    annotation = kind === :scalar ? "float" : kind === :part ? "Part" :
        kind === :setting ? nothing :
        fieldtype(type{Float64}, name) <: Vector ? "Vector" : "Matrix"
    is_required = default === missing
    return Any[string(name), annotation, is_required, is_required ? nothing : default]
end
