# Interpolation in time. A star turns little during a night, so the epochs are grouped into
# segments, and the surface is integrated at a few Chebyshev nodes of each.

const MAX_TIME_NODES = 5

"""
Bounds on the change of V that spots cause: its `amplitude`, its `wavenumber` per radian of
rotation, and the `limb_amplitude` and width `sigma` of the faster change as an edge crosses the
limb.
"""
struct SpotVariation
    amplitude::Float64
    wavenumber::Float64
    limb_amplitude::Float64
    sigma::Float64
end

"A bound on the Chebyshev coefficient of V of `order`, over a rotation by ±`half_angle` radians."
function bound_time_coefficient(variation::SpotVariation, order::Int, half_angle::Float64)
    (; amplitude, wavenumber, limb_amplitude, sigma) = variation
    order == 0 && return amplitude
    bound_wave(k) = 2 * (k * half_angle / 2)^order / factorial(order)
    # The spectrum of a limb crossing falls at least as exp(-k²σ²/2)/k².
    k = max(sqrt(max(order - 2, 0)) / sigma, wavenumber)
    limb_term = limb_amplitude * exp(-(k * sigma)^2 / 2) / k^2 * bound_wave(k)
    return amplitude * bound_wave(wavenumber) + limb_term
end

"The `epochs` (indices) within `half_width` days of `midpoint`, and the node count for them."
struct TimeSegment
    epochs::Vector{Int}
    midpoint::Float64
    half_width::Float64
    node_count::Int
end

get_node_times(segment::TimeSegment) =
    segment.midpoint .+ segment.half_width .* get_chebyshev_grid(segment.node_count)[1]

"""
Group `times` (days) into segments, for spots that move by at most `rate` radians a day. `tolerance`
applies to a bound that is several times the error in V.
"""
function split_into_segments(
        times::Vector{Float64}, variation::SpotVariation, rate::Float64, tolerance::Float64
    )
    unit_bound = bound_time_coefficient(variation, MAX_TIME_NODES, 1.0)
    max_span = 2 * (tolerance / unit_bound)^(1 / MAX_TIME_NODES) / rate
    order = issorted(times) ? collect(eachindex(times)) : sortperm(times)
    sorted_times, segments, start = times[order], TimeSegment[], 1
    while start <= length(times)
        stop = searchsortedlast(sorted_times, sorted_times[start] + max_span)
        half_width = (sorted_times[stop] - sorted_times[start]) / 2
        node_count = 1
        while bound_time_coefficient(variation, node_count, rate * half_width) > tolerance
            node_count += 1
        end
        if stop - start < node_count
            stop, half_width, node_count = start, 0.0, 1
        end
        midpoint = sorted_times[start] + half_width
        push!(segments, TimeSegment(order[start:stop], midpoint, half_width, node_count))
        start = stop + 1
    end
    return segments
end
