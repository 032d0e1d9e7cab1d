"The functions that Python calls by name. Each is declared with [`@api`](@ref)."
baremodule API end

bind_entry_point(name::Symbol, f) = Core.eval(API, :(const $name = $f))

"""
    @api function name(args...) ... end

Define `API.name`, which Python runs as `call("name", args...)`. The body has the scope of the
definition. An extension can add methods to a name that the package declares as
`@api function name end`.

    @api name = existing_function
    @api name

Bind `API.name` to an existing function; by default, the function of the same name.
"""
macro api(definition)
    definition isa Symbol && (definition = :($definition = $definition))
    if definition.head === :(=) && definition.args[1] isa Symbol
        name, target = definition.args
        return :(bind_entry_point($(QuoteNode(name)), $(esc(target))))
    end
    signature = definition
    while !(signature.args[1] isa Symbol)
        signature = signature.args[1]
    end
    name = signature.args[1]
    isdefined(API, name) || Core.eval(API, :(function $name end))
    signature.head === :function && return nothing
    signature.args[1] = :($API.$name)
    return esc(:(Base.@__doc__ $definition))
end
