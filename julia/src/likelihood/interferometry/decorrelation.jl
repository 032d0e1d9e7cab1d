# The fixed linear maps that decorrelate closure phases and the points of OI_CORR, in place.
# `offset` is the number of entries of `values` before the column to transform.

has_four_telescopes(batch::WhiteningBatch) =
    size(batch.matrix, 2) == 4 && size(batch.matrix, 3) == 3

"Output `k` of the 4 × 3 whitening matrix of group `g`, or of its adjoint, for the inputs `z`."
Base.@propagate_inbounds function multiply_4x3(
        m::Array{Float64, 3}, g::Int, k::Int, z, is_adjoint::Bool
    )
    is_adjoint && return muladd(m[g, k, 1], z[1], muladd(m[g, k, 2], z[2], m[g, k, 3] * z[3]))
    return muladd(m[g, 1, k], z[1], m[g, 2, k] * z[2]) + muladd(m[g, 3, k], z[3], m[g, 4, k] * z[4])
end

"""
Apply a batch of 4 × 3 whitening matrices if `is_forward`, and then their adjoints if `is_adjoint`,
in one pass. Four telescopes with all their triangles are the most common batch.
"""
function decorrelate_4x3!(
        values::Vector, offset::Int, m::Array{Float64, 3}, ::Val{is_forward}, ::Val{is_adjoint}
    ) where {is_forward, is_adjoint}
    n = size(m, 1)
    @inbounds @simd ivdep for g in 1:n
        p = offset + g
        z = (values[p], values[p + n], values[p + 2n], values[p + 3n])
        if is_forward
            z = multiply_4x3(m, g, 1, z, false), multiply_4x3(m, g, 2, z, false),
                multiply_4x3(m, g, 3, z, false), zero(z[1])
        end
        if is_adjoint
            z = multiply_4x3(m, g, 1, z, true), multiply_4x3(m, g, 2, z, true),
                multiply_4x3(m, g, 3, z, true), multiply_4x3(m, g, 4, z, true)
        end
        values[p], values[p + n], values[p + 2n], values[p + 3n] = z
    end
    return
end

function decorrelate!(
        values::Vector{T}, offset::Int, batch::WhiteningBatch, ::Val{is_adjoint}, input::Vector{T}
    ) where {T, is_adjoint}
    (; matrix) = batch
    n, triangle_count, dof = size(matrix)
    offset += batch.offset
    has_four_telescopes(batch) &&
        return decorrelate_4x3!(values, offset, matrix, Val(!is_adjoint), Val(is_adjoint))

    input_count, output_count = is_adjoint ? (dof, triangle_count) : (triangle_count, dof)
    input_stride, output_stride = is_adjoint ? (n * triangle_count, n) : (n, n * triangle_count)
    copyto!(input, 1, values, offset + 1, n * input_count)
    fill!(view(values, offset .+ (1:(n * triangle_count))), zero(T))
    for k in 0:(output_count - 1)
        p, m = offset + k * n, k * output_stride
        # Five inputs at a time, so that the output is stored a fifth as often.
        for j in 0:5:(input_count - 5)
            add_products!(values, p, matrix, m, input_stride, input, j, Val(5))
        end
        for j in (input_count - input_count % 5):(input_count - 1)
            add_products!(values, p, matrix, m, input_stride, input, j, Val(1))
        end
    end
    return
end

"""
For each group `g`, add `input_count` inputs from the zero-based `first_input`, times their
coefficients, to `values[offset + g]`.
"""
@inline function add_products!(
        values::Vector, offset::Int, matrix::Array{Float64, 3}, matrix_offset::Int, stride::Int,
        input::Vector, first_input::Int, ::Val{input_count}
    ) where {input_count}
    n = size(matrix, 1)
    m, z = matrix_offset + first_input * stride, first_input * n
    return for_each_masked(1:n) do g
        total = @inbounds values[offset + g]
        for j in 0:(input_count - 1)
            total = @inbounds muladd(matrix[m + j * stride + g], input[z + j * n + g], total)
        end
        @inbounds values[offset + g] = total
    end
end

function decorrelate!(
        values::Vector{T}, offset::Int, group::WhiteningGroup, ::Val{false}, input::Vector{T}
    ) where {T}
    (; points, independent_points, matrix) = group
    @inbounds for (j, p) in enumerate(points)
        input[j], values[offset + p] = values[offset + p], zero(T)
    end
    @inbounds for (k, p) in enumerate(independent_points)
        total = zero(T)
        @simd for j in eachindex(points)
            total += matrix[j, k] * input[j]
        end
        values[offset + p] = total
    end
    return
end

function decorrelate!(
        values::Vector{T}, offset::Int, group::WhiteningGroup, ::Val{true}, output::Vector{T}
    ) where {T}
    (; points, independent_points, matrix) = group
    fill!(view(output, eachindex(points)), zero(T))
    @inbounds for (k, p) in enumerate(independent_points)
        deviate_bar = values[offset + p]
        @simd ivdep for j in eachindex(points)
            output[j] = muladd(matrix[j, k], deviate_bar, output[j])
        end
    end
    @inbounds for (j, p) in enumerate(points)
        values[offset + p] = output[j]
    end
    return
end

"Decorrelate the deviates and `column_count` nuisance columns, or with `Val(true)` their adjoints."
function decorrelate!(
        values::Vector{T}, block::Block, column_count::Int, is_adjoint::Val, arena::BufferArena
    ) where {T}
    isempty(block.batches) && isempty(block.groups) && return
    n = length(block.points)
    buffer = acquire_buffer!(arena, T, n)
    for offset in 0:n:(column_count * n)
        for batch in block.batches
            decorrelate!(values, offset, batch, is_adjoint, buffer)
        end
        for group in block.groups
            decorrelate!(values, offset, group, is_adjoint, buffer)
        end
    end
    return
end

"Multiply deviations over σ by their inverse correlation matrix: `decorrelate!`, then its adjoint."
function apply_precision!(values::Vector{Float64}, block::Block, arena::BufferArena)
    buffer = acquire_buffer!(arena, Float64, length(block.points))
    function apply_gram_matrix!(whitening)
        decorrelate!(values, 0, whitening, Val(false), buffer)
        return decorrelate!(values, 0, whitening, Val(true), buffer)
    end
    for batch in block.batches
        if has_four_telescopes(batch)
            decorrelate_4x3!(values, batch.offset, batch.matrix, Val(true), Val(true))
        else
            apply_gram_matrix!(batch)
        end
    end
    return foreach(apply_gram_matrix!, block.groups)
end
