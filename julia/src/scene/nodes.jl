"An element of a scene's tree: a component, a spectrum, a profile or an orbit."
abstract type Node end

"A source of flux. Subtypes define `compute_emission`."
abstract type Component <: Node end

"""
    Shape

The supertype of components that are declared with `@shape`. Each has the fields `flux`, `dra` and
`ddec` (mas), and defines `Virgil.lower` or `Virgil.visibility`.
"""
abstract type Shape <: Component end

"Children by name."
struct NamedChildren
    names::Vector{Symbol}
    parts::Vector{Any}
end

NamedChildren(pairs) = NamedChildren(
    Symbol[Symbol(first(pair))::Symbol for pair in pairs],
    Any[convert_to_part(last(pair)) for pair in pairs]
)

struct Field
    name::Symbol
    kind::Symbol  # :scalar, :array, :part or :setting
    default::Any  # `missing` if the argument is required
end

"The `Field`s of a node type, in the order of its constructor."
function get_declared_fields end

"The `T` of a node of type `Name{T}`."
function get_number_type end

const NODE_TYPES = Dict{String, Any}()

"""
    @node struct Name <: Supertype
        size = 1.0           # a parameter
        amps::Vector = ()    # an array of parameters (`Vector` or `Matrix`)
        child::Part          # a node, a parameter, a list or `NamedChildren` of them, or `nothing`
        count::Int = 8       # any other type: a setting, which is never fitted
    end

Declare a node that is generic in its number type, with a constructor that takes each field by
position or by keyword.
"""
macro node(definition)
    return build_node_definition(definition, false)
end

"""
    @shape struct Name
        radius
        width = 1.0
    end

Declare a shape that is generic in its number type, with a constructor that takes each field by
position or by keyword. Define `Virgil.lower` or `Virgil.visibility` for it.

# Arguments
Each line of the struct declares one field, with an optional `= default`:
- `name`: a scalar parameter.
- `name::Vector`, `name::Matrix`: an array of parameters.
- `name::Part`: a node, a parameter, a collection of them, or `nothing`.
- `name::Type`, for any other type: a setting, which is never fitted.
- `_`: the position of the fields `flux=1.0`, `dra=0.0` and `ddec=0.0` (mas); by default, last.
"""
macro shape(definition)
    return build_node_definition(definition, true)
end

const PLACEMENT_FIELDS = (:(flux::Part = 1.0), :(dra = 0.0), :(ddec = 0.0))
const PLACEMENT_NAMES = (:flux, :dra, :ddec)

# The end of the argument list in each shape's docstring.
const PLACEMENT_DOC = """
- `flux=1.0`: the flux relative to other components, as a number or a spectrum.
- `dra=0.0`, `ddec=0.0`: the offset East and North of the phase centre (mas)."""

function build_node_definition(definition::Expr, is_shape::Bool)
    header = definition.args[2]
    lines = filter(line -> !(line isa LineNumberNode), definition.args[3].args)
    name, supertype = header isa Symbol ? (header, is_shape ? Shape : Node) : header.args
    if is_shape
        :_ in lines || push!(lines, :_)
        splice!(lines, findfirst(==(:_), lines), PLACEMENT_FIELDS)
    end
    names, members, fields, remapped_fields = Symbol[], Expr[], Expr[], Expr[]
    for line in lines
        declaration, default = Meta.isexpr(line, :(=)) ? line.args : (line, missing)
        field, annotation = declaration isa Symbol ? (declaration, nothing) : declaration.args
        kind, type = annotation === nothing ? (:scalar, :T) :
            annotation in (:Vector, :Matrix) ? (:array, :($annotation{T})) :
            annotation === :Part ? (:part, Any) : (:setting, annotation)
        push!(names, field)
        push!(members, :($field::$type))
        push!(fields, :($Field($(QuoteNode(field)), $(QuoteNode(kind)), $default)))
        value = :(getfield(node, $(QuoteNode(field))))
        remap_function = kind === :part ? remap_child : remap
        push!(remapped_fields, kind === :setting ? value : :($remap_function($value, cursor)))
    end
    return esc(
        quote
            Base.@__doc__ struct $name{T} <: $supertype
                $(members...)
                $name{T}($(names...)) where {T} = new{T}($(names...))
            end
            $name(@nospecialize(args...); @nospecialize(kwargs...)) =
                $construct_node($name, Any[args...], Dict{Symbol, Any}(kwargs))
            $(@__MODULE__).get_declared_fields(::Type{<:$name}) = $Field[$(fields...)]
            $(@__MODULE__).remap(node::$name, cursor::$ParameterCursor{T}) where {T} =
                $flag_if_invalid!($name{T}($(remapped_fields...)), cursor)
            $(@__MODULE__).get_number_type(::$name{T}) where {T} = T
            $NODE_TYPES[$(string(name))] = $name
            nothing
        end
    )
end

convert_to_part(x::Integer) = Float64(x)
convert_to_part(x::AbstractArray{<:Real}) = collect(float.(x))
convert_to_part(x::Union{Tuple, AbstractVector}) = Any[convert_to_part(item) for item in x]
convert_to_part(x::AbstractVector{<:Real}) = collect(float.(x))
convert_to_part(x::Union{NamedTuple, AbstractDict}) = NamedChildren(collect(pairs(x)))
convert_to_part(@nospecialize(x)) = x

function construct_node(@nospecialize(type), args::Vector{Any}, kwargs::Dict{Symbol, Any})
    fields = get_declared_fields(type)::Vector{Field}
    names = Symbol[field.name for field in fields]
    length(args) <= length(fields) || throw_input_error(
        nameof(type), " takes at most ", length(fields), " arguments, got ", length(args)
    )
    for key in keys(kwargs)
        key in view(names, (length(args) + 1):length(names)) || throw_input_error(
            nameof(type), " got an unknown or repeated argument ", key, "; it takes ",
            join(names, ", ")
        )
    end
    values, T = Any[], Float64
    for (k, field) in enumerate(fields)
        value = k <= length(args) ? args[k] : get(kwargs, field.name, field.default)
        value === missing && throw_input_error(nameof(type), " requires the argument ", field.name)
        if field.kind === :scalar
            throw_if_invalid(type, check_type(field.name, value, Real, "a number"))
            value isa Float64 || (T = promote_type(T, typeof(value)))
        elseif field.kind === :array
            value = value isa Real ? Any[value] : value isa Tuple ? Any[value...] : value
            T = promote_number_type(value, T)
        elseif field.kind === :part
            value = convert_to_part(value)
        end
        push!(values, value)
    end
    return type{T}(values...)
end

"A copy of `node` whose field `name` is `value`, which must have the same number type."
function replace_field(@nospecialize(node::Node), name::Symbol, @nospecialize(value))
    values = Vector{Any}(undef, nfields(node))
    for k in eachindex(values)
        values[k] = fieldname(typeof(node), k) === name ? value : getfield(node, k)
    end
    return typeof(node)(values...)
end

"Named quantities computed from a node's parameters, reported with fits and posteriors."
compute_derived(::Node) = (;)

"As `compute_derived(node)`, for quantities that also depend on the rest of `scene`."
compute_derived(@nospecialize(node::Node), @nospecialize(scene)) = compute_derived(node)
