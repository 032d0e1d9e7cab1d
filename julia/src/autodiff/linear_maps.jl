# Linear maps of long vectors, each recorded as one rule. Matrices are column-major.

"""
    apply_linear_map(map, numbers, arena)

Apply `map`, which implements `apply_map(map, x, arena)` and
`add_transposed!(x_bar, map, result_bar, arena)`, to `numbers`.
"""
apply_linear_map(map, numbers::Vector, arena::BufferArena) = apply_map(map, numbers, arena)

function apply_linear_map(map, numbers::TrackedVector, arena::BufferArena)
    values = apply_map(map, get_primals(arena, numbers), arena)
    return record_tracked_array(values, find_first_tape(numbers)) do result_bar
        accumulate_adjoints!(
            x_bar -> add_transposed!(x_bar, map, result_bar, arena), numbers, arena
        )
    end
end

apply_linear_map(map, numbers::Vector{Tracked}, arena::BufferArena) =
    apply_linear_map(map, to_tracked_array(numbers, arena), arena)

"Copies consecutive elements into the `runs` of a vector of `count` zeros."
struct Scatter
    runs::Vector{UnitRange{Int}}
    count::Int
end

function apply_map((; runs, count)::Scatter, x::Vector{T}, arena::BufferArena) where {T}
    result, offset = acquire_zeros!(arena, T, count), 0
    for run in runs
        copyto!(result, first(run), x, offset + 1, length(run))
        offset += length(run)
    end
    return result
end

function add_transposed!(x_bar, (; runs)::Scatter, result_bar, ::BufferArena)
    offset = 0
    for run in runs
        @inbounds @simd ivdep for i in 1:length(run)
            x_bar[offset + i] += result_bar[first(run) - 1 + i]
        end
        offset += length(run)
    end
    return
end

"Prepends a matrix's columns, each of length `row_count`, in reverse order."
struct MirrorColumns
    row_count::Int
end

function apply_map((; row_count)::MirrorColumns, x::Vector{T}, arena::BufferArena) where {T}
    n = length(x)
    result = copyto!(acquire_buffer!(arena, T, 2n), n + 1, x, 1, n)
    for offset in 0:row_count:(n - 1)
        copyto!(result, n - offset - row_count + 1, x, offset + 1, row_count)
    end
    return result
end

function add_transposed!(x_bar, (; row_count)::MirrorColumns, result_bar, ::BufferArena)
    n = length(x_bar)
    for offset in 0:row_count:(n - 1)
        @inbounds @simd ivdep for i in 1:row_count
            x_bar[offset + i] += result_bar[n + offset + i] + result_bar[n - offset - row_count + i]
        end
    end
    return
end

"Maps the matrix X to `left` X `right`ᵀ."
struct KroneckerMap
    left::Matrix{Float64}
    right::Matrix{Float64}
    workers::Int
end

function apply_map(
        (; left, right, workers)::KroneckerMap, x::Vector{T}, arena::BufferArena
    ) where {T}
    left_product = multiply!(
        acquire_matrix!(arena, T, size(left, 1), size(right, 2)), left,
        reshape_to_rows(x, size(left, 2)); workers
    )
    result = acquire_buffer!(arena, T, size(left, 1) * size(right, 1))
    multiply!(reshape_to_rows(result, size(left, 1)), left_product, right'; workers)
    return result
end

function add_transposed!(
        x_bar, (; left, right, workers)::KroneckerMap, result_bar, arena::BufferArena
    )
    left_product = acquire_matrix!(arena, Float64, size(left, 1), size(right, 2))
    multiply!(left_product, reshape_to_rows(result_bar, size(left, 1)), right; workers)
    return multiply!(
        reshape_to_rows(x_bar, size(left, 2)), left', left_product; add = true, workers
    )
end
