"""
Bilinear interpolation on a polar grid, whose first radius is `inner_radius` node spacings from
the centre. One spacing beyond either edge the value equals `outside`.
"""
struct PolarLookup
    radii::Int
    azimuths::Int
    inner_radius::Float64
    outside::Float64
end

"""
The grid's values with a ring of `outside` at each edge, and the first azimuth repeated at the end.
"""
function pad_polar_nodes(
        (; radii, azimuths, outside)::PolarLookup, values::Vector{T}, arena::BufferArena
    ) where {T}
    nodes = fill!(acquire_buffer!(arena, T, (radii + 2) * (azimuths + 1)), outside)
    for j in 0:azimuths
        copyto!(nodes, j * (radii + 2) + 2, values, (j % azimuths) * radii + 1, radii)
    end
    return nodes
end

"""
The first corner, among the padded nodes, of the cell at `radius` and `turns`, and the fractional
position within it.
"""
@inline function find_polar_cell((; radii, azimuths, inner_radius)::PolarLookup, radius, turns)
    radial_position = radius - (inner_radius - 1)
    azimuthal_position = azimuths * (turns + (primal(turns) < 0))
    radial_position =
        ifelse(0 < primal(radial_position) < radii + 1, radial_position, zero(radial_position))
    k = unsafe_trunc(Int, primal(radial_position))
    j = clamp(unsafe_trunc(Int, primal(azimuthal_position)), 0, azimuths - 1)
    return j * (radii + 2) + k + 1, radial_position - k, azimuthal_position - j
end

@inline interpolate_linear(a, b, fraction) = muladd(fraction, b - a, a)

"The `values` of the grid at each of `radii` (node spacings) and `turns`."
function interpolate_polar(
        lookup::PolarLookup, values::Vector{T}, radii::Vector{T}, turns::Vector{T},
        arena::BufferArena
    ) where {T}
    nodes = pad_polar_nodes(lookup, values, arena)
    result = acquire_buffer!(arena, T, length(radii))
    stride = lookup.radii + 2
    @inbounds for i in eachindex(result)
        k, radial_fraction, azimuthal_fraction = find_polar_cell(lookup, radii[i], turns[i])
        lower_value = interpolate_linear(nodes[k], nodes[k + 1], radial_fraction)
        upper_value = interpolate_linear(nodes[k + stride], nodes[k + stride + 1], radial_fraction)
        result[i] = interpolate_linear(lower_value, upper_value, azimuthal_fraction)
    end
    return result
end

function interpolate_polar(
        lookup::PolarLookup, values::TrackedArray, radii::TrackedArray, turns::TrackedArray,
        arena::BufferArena
    )
    result = interpolate_polar(lookup, values.values, radii.values, turns.values, arena)
    return record_tracked_array(result, find_tape(values, radii, turns)) do bar
        nodes, stride = pad_polar_nodes(lookup, values.values, arena), lookup.radii + 2
        nodes_bar = acquire_zeros!(arena, Float64, length(nodes))
        radii_bar = acquire_buffer!(arena, Float64, length(bar))
        turns_bar = acquire_buffer!(arena, Float64, length(bar))
        @inbounds for i in eachindex(bar)
            k, radial_fraction, azimuthal_fraction =
                find_polar_cell(lookup, radii.values[i], turns.values[i])
            a, b, c, d = nodes[k], nodes[k + 1], nodes[k + stride], nodes[k + stride + 1]
            is_outside = radial_fraction == 0 && a == lookup.outside
            radii_bar[i] = is_outside ? 0.0 :
                bar[i] * interpolate_linear(b - a, d - c, azimuthal_fraction)
            turns_bar[i] =
                bar[i] * lookup.azimuths * interpolate_linear(c - a, d - b, radial_fraction)
            is_outside && continue
            lower_bar, upper_bar = bar[i] * (1 - azimuthal_fraction), bar[i] * azimuthal_fraction
            nodes_bar[k] += lower_bar * (1 - radial_fraction)
            nodes_bar[k + 1] += lower_bar * radial_fraction
            nodes_bar[k + stride] += upper_bar * (1 - radial_fraction)
            nodes_bar[k + stride + 1] += upper_bar * radial_fraction
        end
        accumulate_adjoints!(x_bar -> x_bar .+= radii_bar, radii, arena)
        accumulate_adjoints!(x_bar -> x_bar .+= turns_bar, turns, arena)
        accumulate_adjoints!(values, arena) do x_bar
            for j in 0:lookup.azimuths, k in 1:lookup.radii
                x_bar[(j % lookup.azimuths) * lookup.radii + k] += nodes_bar[j * stride + k + 1]
            end
        end
    end
end
