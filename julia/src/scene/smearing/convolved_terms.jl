# The evaluation of a term whose rule is a `LineConvolution`. Its leaf's weights are the factor at
# each point of the convolution, and then the inverse of the total flux in each of its channels.

"Adjacent `points` of a convolution on one `baseline`, which is a frequency times its wavelength."
struct BaselineSegment
    baseline::NTuple{2, Float64}
    points::UnitRange{Int}
end

"""
The `rows` of `samples` that respond to the line of `convolution`, and the segments that they need.
With the segments concatenated, point n of the ith row is at `offsets[i] + n`.
"""
function find_line_segments(convolution::LineConvolution, samples::Samples)
    (; channels, ranges, middles), segments = convolution, BaselineSegment[]
    rows = findall(c -> c in channels && !isempty(ranges[c - first(channels) + 1]), samples.channel)
    offsets = similar(rows)
    @inbounds for (i, row) in enumerate(rows)
        k = samples.channel[row] - first(channels) + 1
        baseline, points = (samples.u[row], samples.v[row]) .* middles[k], ranges[k]
        previous = isempty(segments) ? BaselineSegment((NaN, NaN), 1:0) : segments[end]
        low = min(first(previous.points), first(points))
        high = max(last(previous.points), last(points))
        if is_same_baseline(previous.baseline, baseline) &&
                high - low < length(previous.points) + length(points)
            segments[end] = BaselineSegment(previous.baseline, low:high)
        else
            push!(segments, BaselineSegment(baseline, points))
        end
        offsets[i] = length(segments)
    end
    ends = cumsum([length(segment.points) for segment in segments])
    return rows, map!(s -> ends[s] - last(segments[s].points), offsets, offsets), segments
end

"The samples at the points of `segments`. Their channels index the points."
function expand_segments(convolution::LineConvolution, segments::Vector{BaselineSegment}, arena)
    count, index = sum(segment -> length(segment.points), segments), 0
    u, v = acquire_buffer!(arena, Float64, count), acquire_buffer!(arena, Float64, count)
    channel = Vector{Int32}(undef, count)
    @inbounds for (; baseline, points) in segments, n in points
        channel[index += 1] = n % Int32
        u[index], v[index] = baseline .* inv(convolution.wavelengths[n])
    end
    return Samples(u, v, NO_SMEAR, channel, channel)
end

"`add_term!` for a term whose `rule` has a convolution."
function add_convolved_term!(
        re::Vector{T}, im::Vector{T}, start::Int, term::Term{T}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{T}, differentiate::Bool
    ) where {T}
    (; source, convolution), (; weight) = get_convolved_kernel(rule), term.leaf
    (; arena) = buffers.kernel_buffers
    rows, offsets, segments = find_line_segments(convolution, samples)
    isempty(rows) && return nothing
    points = expand_segments(convolution, segments, arena)
    isempty(buffers.nodes) && push!(buffers.nodes, TermBuffers{T}(arena))
    node = buffers.nodes[1]
    node.u, node.v, node.weight = points.u, points.v, acquire_buffer!(arena, T, length(points))
    gather_weights!(node.weight, weight, 0, 1.0, points.channel)
    point_re, point_im = ntuple(_ -> acquire_zeros!(arena, T, length(points)), Val(2))
    add_weighted_term!(point_re, point_im, 0, term, source, points, node, differentiate)
    # The convolved coherent fluxes are saved for the adjoint of the total flux.
    flux_re = buffers.carrier_re = acquire_buffer!(arena, T, length(rows))
    flux_im = buffers.carrier_im = acquire_buffer!(arena, T, length(rows))
    @inbounds for (i, row) in enumerate(rows)
        k = samples.channel[row] - first(convolution.channels) + 1
        flux_re[i] = convolve_channel(convolution, k, point_re, offsets[i])
        flux_im[i] = convolve_channel(convolution, k, point_im, offsets[i])
        inverse_total = weight[length(convolution.wavelengths) + k]
        re[start + row] += inverse_total * flux_re[i]
        im[start + row] += inverse_total * flux_im[i]
    end
    return nothing
end

"The adjoint of `add_convolved_term!`."
function backpropagate_convolved_term!(
        bar::TermAdjoint, re_bar, im_bar, start::Int, term::Term{Float64}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{Float64}, kernel_bar::KernelBuffers{Float64}
    )
    (; source, convolution), (; arena) = get_convolved_kernel(rule), buffers.kernel_buffers
    rows, offsets, _ = find_line_segments(convolution, samples)
    isempty(rows) && return nothing
    node, flux_re, flux_im = buffers.nodes[1], buffers.carrier_re, buffers.carrier_im
    (; channel) = node.kernel_buffers
    point_re_bar, point_im_bar =
        ntuple(_ -> acquire_zeros!(arena, Float64, length(channel)), Val(2))
    @inbounds for (i, row) in enumerate(rows)
        k = samples.channel[row] - first(convolution.channels) + 1
        index, x, y = length(convolution.wavelengths) + k, re_bar[start + row], im_bar[start + row]
        bar.weight[index] += x * flux_re[i] + y * flux_im[i]
        inverse_total = term.leaf.weight[index]
        backpropagate_channel!(point_re_bar, convolution, k, offsets[i], x * inverse_total)
        backpropagate_channel!(point_im_bar, convolution, k, offsets[i], y * inverse_total)
    end
    points = Samples(node.u, node.v, NO_SMEAR, channel, channel)
    weight_bar, offset = backpropagate_weighted_term!(
        bar, point_re_bar, point_im_bar, 0, term, source, points, node, kernel_bar
    )
    add_weight_adjoint!(bar.weight, weight_bar, offset, channel)
    return nothing
end
