# The coefficients of a `PolarTable`, from weighted points on concentric arcs. With K the table's
# phase and εₘ = 2 - δₘ₀, a point at (ρ, φ) has the visibility
#
#     Σ εₘ εₖ (-i)ᵐ J₍ₘ₊ₖ₎/₂(Kρ/2) J₍ₘ₋ₖ₎/₂(Kρ/2) cos m(φ - ψ) Tₖ(x),
#
# so the sum over an arc's azimuths precedes that over k. Each SIMD lane takes one arc.

"The points of index `range`, at `radius`, from the azimuth `start` in steps of `step` (turns)."
struct PointArc
    range::UnitRange{Int}
    radius::Float64
    start::Float64
    step::Float64
end

"The Bessel functions of each arc's radius, and the cosines and sines of its start and its step."
function prepare_arcs(::Type{T}, table::PolarTable, arcs::Vector{PointArc}, arena) where {T}
    stride = padded_length(T, length(arcs))
    arguments, directions = acquire_zeros!(arena, T, stride), acquire_zeros!(arena, T, 4stride)
    for (i, arc) in enumerate(arcs)
        arguments[i] = table.phase * arc.radius / 2
        values = (reverse(sincos2pi(arc.start))..., reverse(sincos2pi(arc.step))...)
        store_strided!(directions, i, stride, values)
    end
    max_order = (table.orders[1] ÷ 2 + table.radial_count) | 1
    return compute_bessel_rows(arguments, max_order, arena), directions
end

"""
Call `f(index, row, factor)` for each coefficient of `layer_count` layers. It is `factor` times the
azimuthal sum in `row` (from 0, over both parities), for the SIMD vector of arcs at `offset`.
"""
@inline function for_each_radial_factor(
        f::F, table::PolarTable, layer_count::Int, bessel::StridedRows{T}, offset::Int
    ) where {F, T}
    (; orders, radial_count), row_count = table, count_rows(table, layer_count)
    get_bessel(order) = load_vec(bessel.values, order * bessel.stride + offset)
    for m in 0:(orders[1] - 1), column in 0:(radial_count - 1)
        parity, k = m & 1, 2column + (m & 1)
        sign = (m & 3 in (0, 3) ? 1 : -1) * (k > m && isodd((k - m) >> 1) ? -1 : 1)
        factor = broadcast_vec(T, sign * (1 + (m > 0)) * (1 + (k > 0))) *
            get_bessel((m + k) >> 1) * get_bessel(abs(m - k) >> 1)
        row, start = m & ~1, (parity * radial_count + column) * row_count + 1
        @inbounds for layer in 1:layer_count
            m < orders[layer] || break
            @inline f(start + row, parity * row_count + row, factor)
            @inline f(start + row + 1, parity * row_count + row + 1, factor)
            row += orders[layer]
        end
    end
    return nothing
end

"""
Call `f(slot, row, cosine, sine)` for each m and layer at each of `max_length` positions along the
SIMD vector of arcs at `offset`. `slot` (from 0) counts layers, and then positions.
"""
@inline function for_each_arc_harmonic(
        f::F, table::PolarTable, layer_count::Int, directions::Vector{T}, offset::Int,
        max_length::Int
    ) where {F, T}
    (; orders), row_count, stride = table, count_rows(table, layer_count), length(directions) ÷ 4
    cosine, sine, step_cosine, step_sine =
        ntuple(k -> load_vec(directions, (k - 1) * stride + offset), Val(4))
    for position in 0:(max_length - 1)
        current, previous = (broadcast_vec(T, 1), broadcast_vec(T, 0)), (cosine, -sine)
        for m in 0:(orders[1] - 1)
            row = (m & 1) * row_count + (m & ~1)
            @inbounds for layer in 1:layer_count
                m < orders[layer] || break
                @inline f(position * layer_count + layer - 1, row, current[1], current[2])
                row += orders[layer]
            end
            previous, current = current, advance_harmonic(cosine + cosine, current, previous)
        end
        cosine, sine = muladd(cosine, step_cosine, -(sine * step_sine)),
            muladd(sine, step_cosine, cosine * step_sine)
    end
    return nothing
end

"Call `f(lane_index, point_index)` for each weight of each of `group`, of `point_count` in a layer."
@inline function for_each_arc_weight(
        f::F, group::AbstractVector{PointArc}, width::Int, layer_count::Int, point_count::Int
    ) where {F}
    for (lane, (; range)) in enumerate(group), layer in 0:(layer_count - 1), i in range
        slot = (i - first(range)) * layer_count + layer
        @inline f(slot * width + lane, layer * point_count + i)
    end
    return nothing
end

get_max_arc_length(arcs::AbstractVector{PointArc}) = maximum(arc -> length(arc.range), arcs)

"Fill `coefficients` for one segment, from `layer_count` layers of the `weights` of `arcs`."
function fill_arc_coefficients!(
        coefficients::Vector{T}, table::PolarTable, arcs::Vector{PointArc}, weights::Vector{T},
        layer_count::Int, arena::BufferArena
    ) where {T}
    isempty(arcs) && return fill!(coefficients, 0)
    (bessel, directions), width = prepare_arcs(T, table, arcs, arena), simd_width(T)
    sums = acquire_accumulators!(arena, T, length(coefficients))
    lanes = acquire_aligned!(arena, T, get_max_arc_length(arcs) * layer_count * width)
    harmonics = acquire_aligned!(arena, T, 2count_rows(table, layer_count) * width)
    for offset in 0:width:(length(arcs) - 1)
        group = view(arcs, (offset + 1):min(offset + width, length(arcs)))
        fill!(lanes, 0), fill!(harmonics, 0)
        for_each_arc_weight(group, width, layer_count, length(weights) ÷ layer_count) do index, i
            @inbounds lanes[index] = weights[i]
        end
        for_each_arc_harmonic(
            table, layer_count, directions, offset, get_max_arc_length(group)
        ) do slot, row, cosine, sine
            accumulate_vec!(harmonics, row * width, load_order(lanes, slot), cosine)
            accumulate_vec!(harmonics, (row + 1) * width, load_order(lanes, slot), sine)
        end
        for_each_radial_factor(table, layer_count, bessel, offset) do index, row, factor
            accumulate_product!(sums, index, factor, load_order(harmonics, row))
        end
    end
    return map!(index -> reduce_accumulator(sums, index), coefficients, eachindex(coefficients))
end

"The transpose of `fill_arc_coefficients!`. Points that are in no arc are left unchanged."
function backpropagate_arc_coefficients!(
        weights_bar::Vector{Float64}, table::PolarTable, arcs::Vector{PointArc},
        coefficients_bar::Vector{Float64}, layer_count::Int, arena::BufferArena
    )
    isempty(arcs) && return weights_bar
    (bessel, directions), width = prepare_arcs(Float64, table, arcs, arena), simd_width(Float64)
    lanes = acquire_aligned!(arena, Float64, get_max_arc_length(arcs) * layer_count * width)
    harmonics = acquire_aligned!(arena, Float64, 2count_rows(table, layer_count) * width)
    point_count = length(weights_bar) ÷ layer_count
    for offset in 0:width:(length(arcs) - 1)
        group = view(arcs, (offset + 1):min(offset + width, length(arcs)))
        fill!(lanes, 0), fill!(harmonics, 0)
        for_each_radial_factor(table, layer_count, bessel, offset) do index, row, factor
            value_bar = broadcast_vec(Float64, @inbounds(coefficients_bar[index]))
            accumulate_vec!(harmonics, row * width, value_bar, factor)
        end
        for_each_arc_harmonic(
            table, layer_count, directions, offset, get_max_arc_length(group)
        ) do slot, row, cosine, sine
            term = muladd(cosine, load_order(harmonics, row), sine * load_order(harmonics, row + 1))
            store_vec!(lanes, slot * width, load_order(lanes, slot) + term)
        end
        for_each_arc_weight(group, width, layer_count, point_count) do index, i
            @inbounds weights_bar[i] = lanes[index]
        end
    end
    return weights_bar
end
