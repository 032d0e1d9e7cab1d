# The samples inside a spectral line. The wavelength changes so little across a line that, along one
# baseline, the spatial part of a kernel is interpolated between a few frequencies.

"Consecutive `entries` of `LineSamples.rows` on one baseline, and the `columns` that they share."
struct BaselineRun
    entries::UnitRange{Int}
    columns::UnitRange{Int}
end

"""
The `rows` of the samples that lie in a line, and the `slots` of their channels in `channels`.

The frequency of column q is `column_scales[q]` times that of the row `column_samples[q]`. `weights`
interpolate between columns, and are ordered by run, column and entry. `max_modulus` is the largest
frequency, in radians per mas.
"""
struct LineSamples
    rows::Vector{Int}
    slots::Vector{Int}
    channels::Vector{Int}
    runs::Vector{BaselineRun}
    column_samples::Vector{Int}
    column_scales::Vector{Float64}
    weights::Vector{Float64}
    max_modulus::Float64
end

"Whether the frequencies `a` and `b`, each times its wavelength, differ only by rounding."
@inline is_same_baseline(a::NTuple{2, Float64}, b::NTuple{2, Float64}) =
    abs(a[1] - b[1]) + abs(a[2] - b[2]) <= 1.0e-12 * (abs(a[1]) + abs(a[2]))

"The number of Chebyshev nodes, at most `max_count`, that interpolate exp(i `phase` x) on [-1, 1]."
function count_interpolation_nodes(phase::Float64, digits::Float64, max_count::Int)
    count, error, tolerance = 1, phase, exp10(-digits)
    while error > tolerance && count < max_count
        error *= phase / 2(count += 1)
    end
    return count
end

"The distinct `channel`s of `rows`, and the index of each row's channel among them."
function index_channels(channel::Vector{Int32}, rows::Vector{Int})
    channels, slots = sizehint!(Int[], length(rows)), similar(rows)
    isempty(rows) && return channels, slots
    low, high = extrema(row -> @inbounds(channel[row]), rows)
    slot_by_channel = zeros(Int32, high - low + 1)
    @inbounds for (entry, row) in enumerate(rows)
        index = channel[row] - low + 1
        if slot_by_channel[index] == 0
            slot_by_channel[index] = length(push!(channels, channel[row]))
        end
        slots[entry] = slot_by_channel[index]
    end
    return channels, slots
end

"The samples within `max_offset` of `center` (m), for a source of this `radius` (mas)."
function LineSamples(
        buffers::KernelBuffers, wavelengths::Vector{Float64}, center::Float64, max_offset::Float64,
        radius::Float64, digits::Float64
    )
    (; u, v, channel, arena) = buffers
    rows = findall(c -> abs(wavelengths[c] - center) < max_offset, channel)
    channels, slots = index_channels(channel, rows)
    get_wavelength(entry) = @inbounds wavelengths[channel[rows[entry]]]
    get_frequency(entry) = @inbounds (primal(u[rows[entry]]), primal(v[rows[entry]]))
    get_baseline(entry) = get_frequency(entry) .* get_wavelength(entry)
    runs, column_samples, column_scales = BaselineRun[], Int[], Float64[]
    weights = acquire_buffer!(arena, Float64, 0)
    scales = acquire_buffer!(arena, Float64, length(rows))
    start, max_modulus = 1, 0.0
    while start <= length(rows)
        stop, baseline, reference = start, get_baseline(start), get_wavelength(start)
        low = high = scales[start] = 1.0
        while stop < length(rows) && is_same_baseline(baseline, get_baseline(stop + 1))
            stop += 1
            scale = scales[stop] = reference / get_wavelength(stop)
            low, high = ifelse(scale < low, scale, low), ifelse(scale > high, scale, high)
        end
        modulus = 2π * hypot(get_frequency(start)...)
        max_modulus, entries = max(max_modulus, modulus * high), start:stop
        # The edge of a source holds little of its flux, so the nodes need one digit fewer.
        phase = modulus * radius * (high - low) / 2
        count = count_interpolation_nodes(phase, digits - 1, length(entries))
        if count < length(entries)
            nodes = (low + high) / 2 .+ (high - low) / 2 .* get_chebyshev_grid(count)[1]
            push!(runs, BaselineRun(entries, length(column_scales) .+ (1:count)))
            foreach(_ -> push!(column_samples, rows[first(entries)]), nodes)
            append!(column_scales, nodes)
            append_lagrange_weights!(weights, nodes, view(scales, entries))
        else
            for entry in entries
                column = length(push!(column_samples, rows[entry]))
                push!(runs, BaselineRun(entry:entry, column:column))
                push!(column_scales, 1.0), push!(weights, 1.0)
            end
        end
        start = stop + 1
    end
    return LineSamples(
        rows, slots, channels, runs, column_samples, column_scales, weights, max_modulus
    )
end

"Append the values at all of `x` of the Lagrange polynomial of each of `nodes` in turn."
function append_lagrange_weights!(weights::Vector{Float64}, nodes::Vector{Float64}, x)
    for j in eachindex(nodes)
        start = length(weights)
        fill!(view(resize!(weights, start + length(x)), (start + 1):length(weights)), 1)
        for (k, node) in enumerate(nodes)
            k == j && continue
            scale = inv(nodes[j] - node)
            @inbounds @simd ivdep for i in eachindex(x)
                weights[start + i] *= (x[i] - node) * scale
            end
        end
    end
    return
end

"Call `f(row, slot, column, weight)` for each column that each sample is interpolated from."
@inline function for_each_interpolation_weight(f::F, samples::LineSamples) where {F}
    (; rows, slots, weights), index = samples, 0
    @inbounds for run in samples.runs, column in run.columns, entry in run.entries
        @inline f(rows[entry], slots[entry], column, weights[index += 1])
    end
    return
end

"The modulus (radians per mas) and the direction (turns) of the frequency of each column."
function compute_column_frequencies(samples::LineSamples, buffers::KernelBuffers)
    count = length(samples.column_samples)
    moduli, directions = acquire_buffer!(buffers, count), acquire_buffer!(buffers, count)
    for (q, row) in enumerate(samples.column_samples)
        x, y = buffers.u[row] + RADIUS_EPSILON, buffers.v[row]
        moduli[q] = 2π * samples.column_scales[q] * fast_sqrt(x * x + y * y)
        directions[q] = fast_atan(y, x) / 2π
    end
    return moduli, directions
end

"Add the adjoints of each column's log modulus and direction (radians) to those of `u` and `v`."
function backpropagate_columns!(
        adjoints::KernelBuffers, buffers::KernelBuffers, samples::LineSamples, log_modulus_bar,
        direction_bar
    )
    for (q, row) in enumerate(samples.column_samples)
        x, y = buffers.u[row] + RADIUS_EPSILON, buffers.v[row]
        adjoints.u[row] += (log_modulus_bar[q] * x - direction_bar[q] * y) / (x * x + y * y)
        adjoints.v[row] += (log_modulus_bar[q] * y + direction_bar[q] * x) / (x * x + y * y)
    end
    return
end
