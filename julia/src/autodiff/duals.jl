"A number with the fields `value` and `partials`, which holds `N` forward-mode derivatives."
abstract type AbstractDual{N} <: Differentiable end

"A value with `N` partial derivatives. Loops over a few parameters vectorise with this type."
struct Dual{N} <: AbstractDual{N}
    value::Float64
    partials::NTuple{N, Float64}
end

@inline (::Type{D})(x::Constant) where {N, D <: AbstractDual{N}} =
    D(Float64(x), ntuple(_ -> 0.0, Val(N)))

@inline apply_chain_rule(x::Dual{N}, value, derivative) where {N} =
    Dual{N}(value, ntuple(k -> @inline(derivative * x.partials[k]), Val(N)))

@inline apply_chain_rule(x::Dual{N}, y::Dual{N}, value, partial_x, partial_y) where {N} = Dual{N}(
    value,
    ntuple(k -> @inline(muladd(partial_x, x.partials[k], partial_y * y.partials[k])), Val(N)),
)

@inline Base.ifelse(condition::Bool, x::D, y::D) where {N, D <: AbstractDual{N}} = D(
    ifelse(condition, x.value, y.value),
    ntuple(k -> @inline(ifelse(condition, x.partials[k], y.partials[k])), Val(N)),
)

"Each of `values` as an independent variable."
@inline seed_duals(values::NTuple{N, Float64}) where {N} =
    ntuple(j -> @inline(Dual{N}(values[j], ntuple(k -> Float64(j == k), Val(N)))), Val(N))
