"""
`count` thin rings with harmonics up to the odd order `max_order`, summed directly.

The coefficients are the axis ratio, which scales the second axis, then for each ring its radius,
the offset of its centre along that axis (used if `has_offsets`), and c₀, s₀, c₁, s₁, … of its
flux Σ cₘ cos mθ + sₘ sin mθ.
"""
struct Rings <: Kernel
    count::Int
    max_order::Int
    has_offsets::Bool
end

"The index of the radius of ring `k`; its centre offset and its series follow."
ring_index(kernel::Rings, k::Int) = 2 + (k - 1) * (2kernel.max_order + 4)

# A ring's rows are its Bessel functions and, with an offset, its centred visibility and its phasor.
rows_per_ring(kernel::Rings) = kernel.max_order + (kernel.has_offsets ? 5 : 1)

"The maximum number of values saved for the pullback; larger problems recompute them."
const MAX_SAVED_COUNT = 1 << 20

should_save_rings(kernel::Rings, buffers::KernelBuffers) =
    buffers.differentiate &&
    kernel.count * rows_per_ring(kernel) * length(buffers.u) <= MAX_SAVED_COUNT

function get_ring_rows(kernel::Rings, storage::Vector, is_saved::Bool, (; start, n)::Tile, k::Int)
    offset = is_saved ? (start * kernel.count + (k - 1) * n) * rows_per_ring(kernel) : 0
    return StridedRows(storage, offset, n)
end

function fill_ring!(
        rows::StridedRows{T}, kernel::Rings, buffers::KernelBuffers{T}, k::Int, tile::Tile{T},
        workspace::StridedRows{T}, q_range
    ) where {T}
    (; coefficients, v), (; polar, start, n), index = buffers, tile, ring_index(kernel, k)
    radius, center_offset = coefficients[index] + RADIUS_EPSILON, coefficients[index + 1]
    @simd ivdep for i in 1:n
        workspace[i, ARGUMENT_ROW] = radius * polar[i, MODULUS_ROW]
    end
    fill_bessel_orders!(rows, workspace, n, kernel.max_order, (primal(radius) .* q_range)...)
    kernel.has_offsets || return nothing
    ring = offset_rows(rows, 0, kernel.max_order + 1)
    @inbounds @simd ivdep for i in 1:n
        ring[i, 0], ring[i, 1] = zero(T), zero(T)
        ring[i, 3], ring[i, 2] = sincos2pi(-center_offset * v[start + i])
    end
    add_series!(
        ring, offset_rows(ring, 0, 1), rows, tile, coefficients, index + 1, kernel.max_order
    )
    return nothing
end

function transform!(kernel::Rings, buffers::KernelBuffers{T}) where {T}
    n_samples, is_saved = length(buffers.u), should_save_rings(kernel, buffers)
    polar = compute_polar_frequencies(buffers, buffers.coefficients[1])
    storage = acquire_buffer!(
        buffers, rows_per_ring(kernel) * (is_saved ? kernel.count * n_samples : TILE_LENGTH)
    )
    workspace = acquire_tile!(buffers.arena, T, BESSEL_WORK_ROWS + 2)
    save_buffers!(buffers; storage, workspace = workspace.values)
    fill!(buffers.re, 0), fill!(buffers.im, 0)
    for tile in iterate_tiles(polar, offset_rows(workspace, 0, BESSEL_WORK_ROWS))
        (; start, n) = tile
        re, im = StridedRows(buffers.re, start, 0), StridedRows(buffers.im, start, 0)
        q_range = compute_row_extrema(tile.polar, n, MODULUS_ROW)
        for k in 1:kernel.count
            rows = get_ring_rows(kernel, storage, is_saved, tile, k)
            fill_ring!(rows, kernel, buffers, k, tile, workspace, q_range)
            if kernel.has_offsets
                ring = offset_rows(rows, 0, kernel.max_order + 1)
                @simd ivdep for i in 1:n
                    re[i, 0] =
                        muladd(ring[i, 0], ring[i, 2], muladd(-ring[i, 1], ring[i, 3], re[i, 0]))
                    im[i, 0] =
                        muladd(ring[i, 0], ring[i, 3], muladd(ring[i, 1], ring[i, 2], im[i, 0]))
                end
            else
                add_series!(
                    re, im, rows, tile, buffers.coefficients, ring_index(kernel, k) + 1,
                    kernel.max_order
                )
            end
        end
    end
    return nothing
end

"""
Divide `adjoints` by a ring's phasor into `centered_bar`, and return the adjoint of its centre
offset.
"""
function backpropagate_offset!(
        centered_bar::StridedRows, v_bar::StridedRows, adjoints::SeriesAdjoints, ring::StridedRows,
        v::StridedRows, center_offset::Float64, n::Int
    )
    offset_bar = 0.0
    @simd ivdep for i in 1:n
        re_bar, im_bar = adjoints.re[i, 0], adjoints.im[i, 0]
        x = centered_bar[i, 0] = muladd(re_bar, ring[i, 2], im_bar * ring[i, 3])
        y = centered_bar[i, 1] = muladd(im_bar, ring[i, 2], -re_bar * ring[i, 3])
        phase_bar = muladd(x, ring[i, 1], -y * ring[i, 0])
        v_bar[i, 0] = muladd(2π * center_offset, phase_bar, v_bar[i, 0])
        offset_bar = muladd(phase_bar, v[i, 0], offset_bar)
    end
    return 2π * offset_bar
end

function pullback!(kernel::Rings, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; coefficients, u), is_saved = buffers, should_save_rings(kernel, buffers)
    coefficients_bar = adjoints.coefficients
    polar, storage = get_saved_polar(buffers), buffers.saved.storage
    workspace = StridedRows(buffers.saved.workspace, 0, TILE_LENGTH)
    offset_v_bar = acquire_zeros!(buffers.arena, Float64, kernel.has_offsets ? length(u) : 0)
    fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    for tile in iterate_tiles(polar, offset_rows(workspace, 0, BESSEL_WORK_ROWS))
        (; start, n) = tile
        tile_bar = SeriesAdjoints(adjoints, start)
        (; log_q, angle) = tile_bar
        ring_bar = !kernel.has_offsets ? tile_bar :
            SeriesAdjoints(workspace, offset_rows(workspace, 0, 1), log_q, angle, coefficients_bar)
        for k in 1:kernel.count
            rows = get_ring_rows(kernel, storage, is_saved, tile, k)
            index = ring_index(kernel, k)
            if !is_saved
                q_range = compute_row_extrema(tile.polar, n, MODULUS_ROW)
                fill_ring!(rows, kernel, buffers, k, tile, workspace, q_range)
            end
            if kernel.has_offsets
                coefficients_bar[index + 1] += backpropagate_offset!(
                    workspace, StridedRows(offset_v_bar, start, 0), tile_bar,
                    offset_rows(rows, 0, kernel.max_order + 1), StridedRows(buffers.v, start, 0),
                    coefficients[index + 1], n
                )
            end
            radius = coefficients[index] + RADIUS_EPSILON
            log_radius_bar = backpropagate_series!(
                ring_bar, rows, tile, coefficients, index + 1, kernel.max_order
            ) do i, m, even_bar, odd_bar
                @inline
                x = radius * tile.polar[i, MODULUS_ROW]
                even, odd = compute_log_derivatives(Float64(m), x, rows[i, m], rows[i, m + 1])
                muladd(even_bar, even, odd_bar * odd)
            end
            coefficients_bar[index] += log_radius_bar / radius
        end
    end
    backpropagate_polar!(adjoints, buffers)
    kernel.has_offsets && (adjoints.v .+= offset_v_bar)
    return nothing
end
