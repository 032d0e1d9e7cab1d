"""
    visibility(shape, u, v)

Define this for a `@shape` that has a formula: its visibility, real or complex, when centred, at
frequencies `u` (East) and `v` (North) in cycles per mas. The shape's declared fields must be
scalars.
"""
function visibility end

"Rebuilds a shape from its scalar fields, and calls `visibility` on it."
struct Formula{S} end

@inline (::Formula{S})(u::T, v::T, parameters::Vararg{T}) where {S, T} = ifelse(
    iszero(u) & iszero(v), one(Complex{T}),
    Complex{T}(visibility(S{T}(parameters..., nothing, 0, 0), u, v))
)

function lower(shape::Shape, ::Context{T}) where {T}
    fields = get_declared_fields(typeof(shape))[1:(end - length(PLACEMENT_FIELDS))]
    has_formula = hasmethod(visibility, Tuple{typeof(shape), T, T})
    has_formula && all(field -> field.kind === :scalar, fields) || throw_input_error(
        nameof(typeof(shape)), " needs a method of Virgil.lower or, if its declared fields ",
        "are all scalars, of Virgil.visibility(shape, u, v)"
    )
    coefficients = T[getfield(shape, field.name) for field in fields]
    formula = Formula{strip_type_parameters(typeof(shape))}()
    return Leaf(Analytic(formula, length(coefficients)), coefficients)
end
