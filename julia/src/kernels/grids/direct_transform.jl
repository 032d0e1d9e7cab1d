"""
The exact transform of the points at every pair of `u_positions` and `v_positions`. Each
vector is ascending and symmetric about zero. The coefficients are the points' fluxes, in
column-major order.
"""
struct PixelGrid <: Kernel
    u_positions::Vector{Float64}
    v_positions::Vector{Float64}
end

center_index(index, count::Int) = index - (count + 1) / 2

"A grid of `rows` × `columns` pixels with unit spacing."
PixelGrid(rows::Int, columns::Int) =
    PixelGrid(center_index.(1:rows, rows), center_index.(1:columns, columns))

grid_shape(grid::PixelGrid) = length(grid.u_positions), length(grid.v_positions)
get_support_radius(grid::PixelGrid, ::Vector) =
    hypot(last(grid.u_positions), last(grid.v_positions))

"A matrix with cos above sin of 2π `frequencies[i]` x, and one column for each x of `positions`."
function fill_phasors!(buffer::Vector, frequencies, positions::Vector{Float64})
    n = length(frequencies)
    phasors = reshape_to_rows(buffer, 2n)
    for (k, x) in enumerate(positions)
        @inbounds @simd ivdep for i in 1:n
            phasors[n + i, k], phasors[i, k] = sincos2pi(frequencies[i] * x)
        end
    end
    return phasors
end

function transform!(grid::PixelGrid, buffers::KernelBuffers{T}) where {T}
    (; re, im), (rows, columns) = buffers, grid_shape(grid)
    n = length(re)
    n == 0 && return nothing  # a block of fluxes has no visibility samples
    u_phasors, v_phasors, column_sums =
        map(k -> acquire_buffer!(buffers, 2n * k), (rows, columns, columns))
    save_buffers!(buffers; u_phasors, v_phasors, column_sums)
    u_matrix = fill_phasors!(u_phasors, buffers.u, grid.u_positions)
    v_matrix = fill_phasors!(v_phasors, buffers.v, grid.v_positions)
    sums = multiply!(
        reshape_to_rows(column_sums, 2n), u_matrix, reshape_to_rows(buffers.coefficients, rows)
    )
    fill!(re, 0), fill!(im, 0)
    for k in 1:columns
        @inbounds @simd ivdep for i in 1:n
            re[i] += sums[i, k] * v_matrix[i, k] - sums[n + i, k] * v_matrix[n + i, k]
            im[i] -= sums[i, k] * v_matrix[n + i, k] + sums[n + i, k] * v_matrix[i, k]
        end
    end
    return
end

"Set `frequency_bar` from the adjoint of `fill_phasors!`."
function backpropagate_phasors!(frequency_bar, phasors, phasors_bar, positions::Vector{Float64})
    n = length(frequency_bar)
    fill!(frequency_bar, 0)
    for (k, x) in enumerate(positions)
        phase_factor = 2π * x
        @inbounds @simd ivdep for i in 1:n
            frequency_bar[i] += phase_factor * (
                phasors_bar[n + i, k] * phasors[i, k] - phasors_bar[i, k] * phasors[n + i, k]
            )
        end
    end
    return
end

"The adjoint of one factor of the product that `transform!` sums, given the `other_factor`."
function backpropagate_factor(other_factor, adjoints::KernelBuffers)
    (; re, im) = adjoints
    n = length(re)
    factor_bar = acquire_matrix!(adjoints.arena, Float64, size(other_factor)...)
    for k in axes(other_factor, 2)
        @inbounds @simd ivdep for i in 1:n
            factor_bar[i, k] = re[i] * other_factor[i, k] - im[i] * other_factor[n + i, k]
            factor_bar[n + i, k] = -re[i] * other_factor[n + i, k] - im[i] * other_factor[i, k]
        end
    end
    return factor_bar
end

function pullback!(grid::PixelGrid, buffers::KernelBuffers, adjoints::KernelBuffers)
    isempty(buffers.u) && return nothing
    rows = length(grid.u_positions)
    (; u_phasors, v_phasors, column_sums) = buffers.saved
    u_matrix, v_matrix, sums =
        map(x -> reshape_to_rows(x, 2length(buffers.u)), (u_phasors, v_phasors, column_sums))
    sums_bar = backpropagate_factor(v_matrix, adjoints)
    multiply!(reshape_to_rows(adjoints.coefficients, rows), u_matrix', sums_bar; add = true)
    adjoints.differentiate || return nothing
    v_matrix_bar = backpropagate_factor(sums, adjoints)
    backpropagate_phasors!(adjoints.v, v_matrix, v_matrix_bar, grid.v_positions)
    u_matrix_bar = acquire_matrix!(adjoints.arena, Float64, size(u_matrix)...)
    multiply!(u_matrix_bar, sums_bar, reshape_to_rows(buffers.coefficients, rows)')
    return backpropagate_phasors!(adjoints.u, u_matrix, u_matrix_bar, grid.u_positions)
end
