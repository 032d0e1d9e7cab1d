# The linear map from pixels to the nodes of a `GridTable`. The even and odd parts of the image
# along each axis multiply only cosines or only sines, which quarters the matrix products.

"""
`u_matrices` and `v_matrices` hold the matrices of cosines and of sines, [node, pixel], for each
axis.
"""
struct PixelTableMap{M}
    table::GridTable
    u_matrices::NTuple{2, M}
    v_matrices::NTuple{2, M}
    workers::Int
end

function PixelTableMap(table::GridTable, context::Context)
    (; grid, window, densities, half_counts), arena = table, context.arena
    u_nodes, v_nodes = 1:half_counts[1], (1 - HALF_WINDOW):half_counts[2]
    u_matrices = compute_folded_phasors(u_nodes, grid.u_positions, densities[1], window, arena)
    v_matrices = compute_folded_phasors(v_nodes, grid.v_positions, densities[2], window, arena)
    return PixelTableMap(table, u_matrices, v_matrices, context.workers)
end

"Cosines and sines at `nodes` for the upper half of `positions`, divided by the window's transform."
function compute_folded_phasors(
        nodes::UnitRange{Int}, positions::Vector{Float64}, density::Float64, window::Window,
        arena::BufferArena
    )
    count, half_count = length(nodes), cld(length(positions), 2)
    cosines = acquire_matrix!(arena, Float64, count, half_count)
    sines = acquire_matrix!(arena, Float64, count, half_count)
    for k in 1:half_count
        x = positions[end - half_count + k] / density
        # Folding counts a central pixel twice.
        scale = compute_window_correction(window, x) * (x == 0 ? 0.5 : 1.0)
        @inbounds @simd ivdep for i in 1:count
            s, c = sincos2pi(x * (i % Int32 + (first(nodes) - 1.5)))
            cosines[i, k], sines[i, k] = scale * c, scale * s
        end
    end
    return cosines, sines
end

@inline apply_butterfly(a, b, c, d) =
    ((a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d))

"Four matrices, for the parities (even, even), (odd, even), (even, odd) and (odd, odd)."
acquire_parities!(arena::BufferArena, ::Type{T}, rows::Int, columns::Int) where {T} =
    ntuple(_ -> acquire_matrix!(arena, T, rows, columns), Val(4))

"Call `f(k, u_matrix, v_matrix, buffer)` for each parity; `buffer` holds the first product."
function for_each_parity(f::F, table_map::PixelTableMap, ::Type{T}, arena::BufferArena) where {F, T}
    (; u_matrices, v_matrices, workers) = table_map
    product_buffers = acquire_parities!(arena, T, size(u_matrices[1], 1), size(v_matrices[1], 2))
    is_large = length(u_matrices[1]) * size(v_matrices[1], 2) > PRODUCT_TASK_SIZE ÷ 4
    return parallel_for(4, is_large ? workers : 1) do k, worker
        f(k, u_matrices[2 - k % 2], v_matrices[(k + 1) ÷ 2], product_buffers[worker])
    end
end

function apply_map(table_map::PixelTableMap, fluxes::Vector{T}, arena::BufferArena) where {T}
    (; table) = table_map
    rows, columns = grid_shape(table.grid)
    half_count, n_lines = table.half_counts[1], line_count(table)
    nodes = acquire_buffer!(arena, T, 4half_count * n_lines)
    mark = arena.used_count
    ee, oe, eo, oo = folded_parts = acquire_parities!(arena, T, cld(rows, 2), cld(columns, 2))
    cc, sc, cs, ss = sums = acquire_parities!(arena, T, half_count, n_lines)
    for j in 1:cld(columns, 2)
        right_offset, left_offset = (columns ÷ 2 + j - 1) * rows, (cld(columns, 2) - j) * rows
        @inbounds @simd ivdep for i in 1:cld(rows, 2)
            upper_row, lower_row = rows ÷ 2 + i, cld(rows, 2) + 1 - i
            ee[i, j], oe[i, j], eo[i, j], oo[i, j] = apply_butterfly(
                fluxes[right_offset + upper_row], fluxes[right_offset + lower_row],
                fluxes[left_offset + upper_row], fluxes[left_offset + lower_row]
            )
        end
    end
    for_each_parity(table_map, T, arena) do k, u_matrix, v_matrix, buffer
        multiply!(sums[k], multiply!(buffer, u_matrix, folded_parts[k]), v_matrix')
    end
    for j in 1:n_lines
        center = (4j - 2) * half_count
        @inbounds @simd ivdep for i in 1:half_count
            nodes[center + 2i - 1], nodes[center + 2i] = cc[i, j] - ss[i, j], -sc[i, j] - cs[i, j]
            nodes[center - 2i + 1] = cc[i, j] + ss[i, j]
            nodes[center - 2i + 2] = sc[i, j] - cs[i, j]
        end
    end
    arena.used_count = mark
    return nodes
end

function add_transposed!(fluxes_bar, table_map::PixelTableMap, nodes_bar, arena::BufferArena)
    (; table) = table_map
    rows, columns = grid_shape(table.grid)
    half_count, n_lines = table.half_counts[1], line_count(table)
    ee, oe, eo, oo = folded_parts = acquire_parities!(arena, Float64, cld(rows, 2), cld(columns, 2))
    cc, sc, cs, ss = sums = acquire_parities!(arena, Float64, half_count, n_lines)
    for j in 1:n_lines
        center = (4j - 2) * half_count
        @inbounds @simd ivdep for i in 1:half_count
            re, im = nodes_bar[center + 2i - 1], nodes_bar[center + 2i]
            mirror_re, mirror_im = nodes_bar[center - 2i + 1], nodes_bar[center - 2i + 2]
            cc[i, j], ss[i, j] = re + mirror_re, mirror_re - re
            sc[i, j], cs[i, j] = mirror_im - im, -im - mirror_im
        end
    end
    for_each_parity(table_map, Float64, arena) do k, u_matrix, v_matrix, buffer
        multiply!(folded_parts[k], u_matrix', multiply!(buffer, sums[k], v_matrix))
    end
    for j in 1:cld(columns, 2)
        right_offset, left_offset = (columns ÷ 2 + j - 1) * rows, (cld(columns, 2) - j) * rows
        @inbounds @simd ivdep for i in 1:cld(rows, 2)
            upper_row, lower_row = rows ÷ 2 + i, cld(rows, 2) + 1 - i
            a, b, c, d = apply_butterfly(ee[i, j], oe[i, j], eo[i, j], oo[i, j])
            fluxes_bar[right_offset + upper_row] += a
            fluxes_bar[right_offset + lower_row] += b
            fluxes_bar[left_offset + upper_row] += c
            fluxes_bar[left_offset + lower_row] += d
        end
    end
    return
end
