# An elementwise function of long vectors, vectorised with its derivatives and recorded as one rule.

"""
As `Dual`, but with fast-math partials, so the compiler removes those that are statically zero. Each
operation then costs only as much as the inputs that it depends on.
"""
struct SparseDual{N} <: AbstractDual{N}
    value::Float64
    partials::NTuple{N, Float64}
end

@inline apply_chain_rule(x::SparseDual{N}, value, derivative) where {N} =
    SparseDual{N}(value, ntuple(k -> (@inline; @fastmath derivative * x.partials[k]), Val(N)))

@inline function apply_chain_rule(
        x::SparseDual{N}, y::SparseDual{N}, value, partial_x, partial_y
    ) where {N}
    a = apply_chain_rule(x, value, partial_x).partials
    b = apply_chain_rule(y, value, partial_y).partials
    return SparseDual{N}(value, ntuple(k -> (@inline; @fastmath a[k] + b[k]), Val(N)))
end

@inline seed_sparse_duals(values::NTuple{N, Float64}) where {N} =
    map(x -> @inline(SparseDual{N}(x.value, x.partials)), seed_duals(values))

@inline get_elements(vectors::Tuple, i::Int) =
    ntuple(k -> (@inline; @inbounds vectors[k][i]), Val(length(vectors)))

function map_elements(
        f::F, ::Type{T}, constants::Tuple, variables::Tuple, parameters::Tuple, arena::BufferArena,
        workers::Int
    ) where {F, T}
    vectors = (constants..., variables...)
    values = acquire_buffer!(arena, T, length(first(vectors)))
    for_each_chunk(length(values), workers) do range
        fill_values!(values, f, vectors, parameters, range)
    end
    return values
end

@noinline function fill_values!(values, f::F, vectors, parameters, range) where {F}
    @interleaved for i in range
        values[i] = @inline f(get_elements(vectors, i)..., parameters...)
    end
    return nothing
end

function map_elements(
        f::F, ::Type{Tracked}, constants::Tuple, variables::Tuple, parameters::Tuple,
        arena::BufferArena, workers::Int
    ) where {F}
    n = length(first((constants..., variables...)))
    tape = find_tape(parameters, variables...)
    inputs, scalars = map(x -> get_primals(arena, x), variables), map(primal, parameters)
    tape === nothing && return TrackedArray(
        map_elements(f, Float64, constants, inputs, scalars, arena, workers), 0, C_NULL
    )
    stride = padded_stride(n)
    values = acquire_buffer!(arena, Float64, n)
    partials = acquire_buffer!(arena, Float64, stride * (length(variables) + length(parameters)))
    for_each_chunk(n, workers) do range
        fill_partials!(values, partials, stride, f, constants, inputs, scalars, range)
    end
    return record_partials(
        values, partials, stride, Any[variables...], Tracked[parameters...], tape, arena
    )
end

@noinline function fill_partials!(
        values, partials, stride, f::F, constants, inputs, scalars, range
    ) where {F}
    @interleaved for i in range
        duals = seed_sparse_duals((get_elements(inputs, i)..., scalars...))
        y = @inline f(get_elements(constants, i)..., duals...)
        values[i] = y.value
        store_strided!(partials, i, stride, y.partials)
    end
    return nothing
end

function record_partials(
        values, partials, stride::Int, variables::Vector{Any}, parameters::Vector{Tracked},
        tape::Tape, arena::BufferArena
    )
    return record_tracked_array(values, tape) do values_bar
        get_partials(k) = view(partials, (k - 1) * stride .+ (1:length(values_bar)))
        for (k, input) in enumerate(variables)
            derivative = get_partials(k)
            accumulate_adjoints!(input::TrackedVector, arena) do x_bar
                @inbounds @simd ivdep for i in eachindex(values_bar)
                    x_bar[i] = muladd(values_bar[i], derivative[i], x_bar[i])
                end
            end
        end
        for (k, parameter) in enumerate(parameters)
            requires_gradient(parameter) &&
                add_adjoint!(parameter, dot_simd(values_bar, get_partials(length(variables) + k)))
        end
    end
end
