"""
Interpolates the transform of a `PixelGrid` in a table, at a cost per sample that does not depend on
the number of pixels.

Nodes lie at half-integer multiples of 1/`densities`, with `half_counts` nodes on each side of zero.
Since V(-u, -v) is the conjugate of V(u, v), only half a window of nodes is stored below v = 0. The
coefficients are (re, im) pairs, with u varying fastest.
"""
struct GridTable <: Kernel
    grid::PixelGrid
    window::Window
    densities::NTuple{2, Float64}
    half_counts::NTuple{2, Int}
end

"The table for frequencies up to `max_frequencies` along each axis."
function GridTable(grid::PixelGrid, window::Window, max_frequencies::NTuple{2, Float64})
    half_widths = max.((last(grid.u_positions), last(grid.v_positions)), 1.0e-9)
    densities = 2window.oversampling .* half_widths
    half_counts = floor.(Int, min.(max_frequencies .* densities, 1.0e6) .+ 0.501) .+ HALF_WINDOW
    return GridTable(grid, window, densities, half_counts)
end

get_support_radius(table::GridTable, coefficients::Vector) =
    get_support_radius(table.grid, coefficients)

line_length(table::GridTable) = 4table.half_counts[1]
line_count(table::GridTable) = table.half_counts[2] + HALF_WINDOW

"For each sample: the start of its window in the table, its offsets in its cell, and the sign of v."
function locate_samples(table::GridTable, buffers::KernelBuffers, u::Vector, v::Vector)
    starts = acquire_buffer!(buffers.arena, Float64, length(u))
    offset_u, offset_v = acquire_buffer!(buffers), acquire_buffer!(buffers)
    signs = acquire_buffer!(buffers.arena, Float64, length(u))
    density_u, density_v = table.densities
    max_cell_u, max_cell_v = Float64.(table.half_counts .- HALF_WINDOW)
    line_stride, is_in_range = Float64(line_length(table)), true
    @inbounds @simd ivdep for i in eachindex(u)
        sign = signs[i] = copysign(1.0, primal(v[i]))
        x, y = sign * density_u * u[i], sign * density_v * v[i]
        cell_u, cell_v = round(primal(x)), round(primal(y))
        is_in_range &= (abs(cell_u) <= max_cell_u) & (cell_v <= max_cell_v)
        starts[i] = muladd(cell_v, line_stride, 2 * (cell_u + max_cell_u))
        offset_u[i], offset_v[i] = x - cell_u, y - cell_v
    end
    is_in_range ||
        throw_input_error("a sample's frequency exceeds the max_frequency of the pixel table")
    return starts, offset_u, offset_v, signs
end

"""
The window's weights, or their derivatives, at each of `offsets`. Node k of sample i has the index
(k - 1) `padded_stride` + i.
"""
function compute_weights(
        buffers::KernelBuffers, offsets::Vector, pieces::WindowPieces, mirror_sign = 1.0
    )
    stride = padded_stride(length(offsets))
    weights = acquire_buffer!(buffers, WINDOW_WIDTH * stride)
    @inbounds @simd ivdep for i in eachindex(offsets)
        store_strided!(weights, i, stride, evaluate_window(pieces, offsets[i], mirror_sign))
    end
    return weights
end

transform!(table::GridTable, buffers::KernelBuffers) = interpolate_table!(
    buffers, table, buffers.coefficients, locate_samples(table, buffers, buffers.u, buffers.v)
)

"Fill `buffers.re` and `buffers.im` from `nodes`, at the `location` that `locate_samples` returns."
function interpolate_table!(buffers::KernelBuffers, table::GridTable, nodes::Vector, location)
    starts, offset_u, offset_v, signs = location
    weights_u = compute_weights(buffers, offset_u, table.window.values)
    weights_v = compute_weights(buffers, offset_v, table.window.values)
    save_buffers!(buffers; starts, offset_u, offset_v, signs, weights_u, weights_v)
    line_stride = line_length(table)
    interpolate_windows!(buffers.re, buffers.im, nodes, line_stride, starts, weights_u, weights_v)
    buffers.im .*= signs
    return nothing
end

function interpolate_windows!(re, im, nodes::Vector, line_stride::Int, starts, weights_u, weights_v)
    stride = padded_stride(length(starts))
    fill!(re, 0), fill!(im, 0)
    for i in eachindex(starts), j in 0:(WINDOW_WIDTH - 1), k in 0:(WINDOW_WIDTH - 1)
        weight = weights_u[k * stride + i] * weights_v[j * stride + i]
        index = Int(starts[i]) + j * line_stride + 2k
        re[i] += weight * nodes[index + 1]
        im[i] += weight * nodes[index + 2]
    end
    return
end

# One line of a window, eight (re, im) pairs, fills one `Vec{16}`.
"The weights of sample `i`, each repeated for re and im."
@inline load_paired_weights(weights, i::Int, stride::Int) =
    generate_vec(lane -> (@inline; @inbounds weights[((lane - 1) ÷ 2) * stride + i]), Val(16))

function interpolate_windows!(
        re::Vector{Float64}, im, nodes::Vector{Float64}, line_stride::Int, starts, weights_u,
        weights_v
    )
    stride = padded_stride(length(starts))
    @inbounds for i in eachindex(starts)
        corner = unsafe_trunc(Int, starts[i])
        sums = Vec{16}(weights_v[i]) * load_vec(nodes, corner)
        for j in 1:(WINDOW_WIDTH - 1)
            sums = muladd(
                Vec{16}(weights_v[j * stride + i]), load_vec(nodes, corner + j * line_stride), sums
            )
        end
        re[i], im[i] = sum_lane_pairs(sums, load_paired_weights(weights_u, i, stride))
    end
    return nothing
end

"The sums of the even and of the odd lanes of `a * b`."
@inline function sum_lane_pairs(a::FloatVec{16}, b::FloatVec{16})
    (a_low, a_high), (b_low, b_high) = split_vec(a), split_vec(b)
    x = muladd(a_high, b_high, a_low * b_low)
    return (x[1] + x[5]) + (x[3] + x[7]), (x[2] + x[6]) + (x[4] + x[8])
end

"The transpose of `interpolate_windows!`."
function spread_windows!(
        nodes::Vector{Float64}, re, im, line_stride::Int, starts, weights_u, weights_v
    )
    stride = padded_stride(length(starts))
    @inbounds for i in eachindex(starts)
        corner, x, y = unsafe_trunc(Int, starts[i]), re[i], im[i]
        values = generate_vec(lane -> ifelse(isodd(lane), x, y), Val(16))
        products = load_paired_weights(weights_u, i, stride) * values
        for j in 0:(WINDOW_WIDTH - 1)
            accumulate_vec!(
                nodes, corner + j * line_stride, Vec{16}(weights_v[j * stride + i]), products
            )
        end
    end
    return nothing
end

function pullback!(table::GridTable, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; starts, signs, weights_u, weights_v) = buffers.saved
    line_stride = line_length(table)
    adjoints.im .*= signs
    spread_windows!(
        adjoints.coefficients, adjoints.re, adjoints.im, line_stride, starts, weights_u, weights_v
    )
    adjoints.differentiate || return nothing
    return backpropagate_frequencies!(adjoints, buffers, table, buffers.coefficients)
end

"Set `adjoints.u` and `adjoints.v`. `adjoints.im` must already be multiplied by the signs of v."
function backpropagate_frequencies!(
        adjoints::KernelBuffers, buffers::KernelBuffers, table::GridTable, nodes::Vector{Float64}
    )
    (; starts, offset_u, offset_v, signs, weights_u, weights_v) = buffers.saved
    re, im = acquire_buffer!(buffers), acquire_buffer!(buffers)
    derivatives_u = compute_weights(buffers, offset_u, table.window.partials, -1.0)
    derivatives_v = compute_weights(buffers, offset_v, table.window.partials, -1.0)
    for (frequency_bar, density, factors_u, factors_v) in (
            (adjoints.u, table.densities[1], derivatives_u, weights_v),
            (adjoints.v, table.densities[2], weights_u, derivatives_v),
        )
        interpolate_windows!(re, im, nodes, line_length(table), starts, factors_u, factors_v)
        @. frequency_bar = density * signs * (re * adjoints.re + im * adjoints.im)
    end
    return
end
