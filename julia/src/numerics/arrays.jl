"Σ aᵢbᵢ, without the overhead of a BLAS call."
@inline function dot_simd(a, b)
    total = zero(promote_type(eltype(a), eltype(b)))
    @inbounds @simd for i in eachindex(a)
        total = muladd(a[i], b[i], total)
    end
    return total
end

"A stride of at least `n` that avoids cache-set conflicts between rows."
padded_stride(n::Int) = 16 * cld(n, 16) + 8

"Store `values` at the indices `i`, `i + stride` and so on, which are not bounds-checked."
@inline store_strided!(vector, i::Int, stride::Int, values::NTuple{N, Any}) where {N} =
    ntuple(k -> (@inline; @inbounds vector[(k - 1) * stride + i] = values[k]), Val(N))

# Reshape a view, because Julia 1.10 cannot resize a vector that has been reshaped.
reshape_to_rows(x::AbstractVector, row_count::Int) =
    reshape(view(x, 1:length(x)), row_count, length(x) ÷ row_count)

const PRODUCT_TASK_SIZE = 2^21  # multiply-adds

"Compute `a * b` and store it in `product`, or with `add` accumulate it."
function multiply!(product::AbstractMatrix{Float64}, a, b; add::Bool = false, workers::Int = 1)
    get_transpose_flag(x) = x isa Adjoint ? 'T' : 'N'
    column_count = size(product, 2)
    # The chunks do not depend on `workers`, so neither does the rounding.
    chunk_count =
        min(prevpow(2, max(length(a) * column_count ÷ PRODUCT_TASK_SIZE, 1)), 4, column_count)
    parallel_for(chunk_count, workers) do chunk, _
        range = ((chunk - 1) * column_count ÷ chunk_count + 1):(chunk * column_count ÷ chunk_count)
        b_chunk = b isa Adjoint ? view(parent(b), range, :) : view(b, :, range)
        BLAS.gemm!(
            get_transpose_flag(a), get_transpose_flag(b), 1.0, a isa Adjoint ? parent(a) : a,
            b_chunk, Float64(add), view(product, :, range)
        )
    end
    return product
end

multiply!(product::AbstractMatrix, a, b; add::Bool = false, workers::Int = 1) =
    mul!(product, a, b, true, add)

"An uninitialised matrix, backed by a buffer of `arena`."
acquire_matrix!(arena::BufferArena, ::Type{T}, rows::Int, columns::Int) where {T} =
    reshape(view(acquire_buffer!(arena, T, rows * columns), 1:(rows * columns)), rows, columns)

"A view of a vector as rows numbered from zero: `rows[i, m]`. Indices are not bounds-checked."
struct StridedRows{T}
    values::Vector{T}
    start::Int
    stride::Int
end

@inline Base.getindex(rows::StridedRows, i::Int, m::Int) =
    @inbounds rows.values[rows.start + m * rows.stride + i]
@inline Base.setindex!(rows::StridedRows, x, i::Int, m::Int) =
    @inbounds rows.values[rows.start + m * rows.stride + i] = x

"The view of `rows` that starts at row `m` and skips `offset` elements of each row."
@inline offset_rows(rows::StridedRows, offset::Int, m::Int = 0) =
    StridedRows(rows.values, rows.start + m * rows.stride + offset, rows.stride)

"Split `range` into the maximal runs of consecutive indices over which `get_key` is constant."
function find_equal_runs(get_key, range::UnitRange{Int})
    runs, start = UnitRange{Int}[], first(range)
    for i in range
        (i < last(range) && get_key(i + 1) == get_key(i)) && continue
        push!(runs, start:i)
        start = i + 1
    end
    return runs
end
