# A leaf's channel average as the weighted sum of its monochromatic terms at the nodes of its rule.

const NO_SMEAR = Float64[]

"""
The frequency at node `j` over that in the middle of a channel. A single node lies at the centroid.
"""
@inline function get_node_scale(rule::ChannelRule, j::Int, smear::Float64)
    position, centroid = @inbounds(rule.nodes[j]), length(rule.nodes) == 1 ? -1 / 3 : 0.0
    return muladd(smear / 2, muladd(centroid, smear, position), 1.0)
end

get_node_kernel(term::Term, rule::ChannelRule, j::Int) =
    isempty(rule.kernels) ? term.leaf.kernel : rule.kernels[j]

get_node_samples(node::TermBuffers, samples::Samples) =
    Samples(node.u, node.v, NO_SMEAR, samples.channel, samples.epoch)

"The buffers of node `j`, with the frequencies of `samples` at that node."
function prepare_node!(
        buffers::TermBuffers{T}, term::Term, rule::ChannelRule, j::Int, samples::Samples
    ) where {T}
    (; u, v, smear), (; arena) = samples, buffers.kernel_buffers
    j > length(buffers.nodes) && push!(buffers.nodes, TermBuffers{T}(arena))
    node = buffers.nodes[j]
    node.u, node.v = u, v
    term.is_structured || term.is_blurred || term.is_shifted && rule.moment_count == 1 ||
        return node
    node_u = node.u = acquire_buffer!(arena, Float64, length(u))
    node_v = node.v = acquire_buffer!(arena, Float64, length(u))
    @inbounds @simd ivdep for i in eachindex(u)
        scale = get_node_scale(rule, j, smear[i])
        node_u[i], node_v[i] = scale * u[i], scale * v[i]
    end
    return node
end

"`add_term!` for a term with a channel `rule`."
function add_averaged_term!(
        re::Vector{T}, im::Vector{T}, start::Int, term::Term{T}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{T}, differentiate::Bool
    ) where {T}
    is_convolved(rule) &&
        return add_convolved_term!(re, im, start, term, rule, samples, buffers, differentiate)
    rule.moment_count > 1 &&
        return add_filon_term!(re, im, start, term, rule, samples, buffers, differentiate)
    (; arena), (; weight) = buffers.kernel_buffers, term.leaf
    for j in eachindex(rule.nodes)
        mark, node = arena.used_count, prepare_node!(buffers, term, rule, j, samples)
        node.weight = acquire_buffer!(arena, T, length(samples))
        column = (j - 1) * rule.channel_count
        if isempty(rule.flat_weights)
            gather_weights!(node.weight, weight, column, 1.0, samples.channel)
        elseif length(rule.nodes) == 1
            fill!(node.weight, weight[1])
        else
            gather_weights!(node.weight, rule.flat_weights, column, weight[1], samples.channel)
        end
        add_weighted_term!(
            re, im, start, term, get_node_kernel(term, rule, j), get_node_samples(node, samples),
            node, differentiate
        )
        differentiate || (arena.used_count = mark)
    end
    return nothing
end

"The adjoint of `add_averaged_term!`."
function backpropagate_averaged_term!(
        bar::TermAdjoint, re_bar, im_bar, start::Int, term::Term{Float64}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{Float64}, kernel_bar::KernelBuffers{Float64}
    )
    is_convolved(rule) && return backpropagate_convolved_term!(
        bar, re_bar, im_bar, start, term, rule, samples, buffers, kernel_bar
    )
    rule.moment_count > 1 && return backpropagate_filon_term!(
        bar, re_bar, im_bar, start, term, rule, samples, buffers, kernel_bar
    )
    (; arena), (; channel), (; flat_weights) = buffers.kernel_buffers, samples, rule
    for j in eachindex(rule.nodes)
        mark, node, column = arena.used_count, buffers.nodes[j], (j - 1) * rule.channel_count
        weight_bar, offset = backpropagate_weighted_term!(
            bar, re_bar, im_bar, start, term, get_node_kernel(term, rule, j),
            get_node_samples(node, samples), node, kernel_bar
        )
        arena.used_count = mark
        term.needs_weight_gradient || continue
        if isempty(flat_weights)
            @inbounds for i in eachindex(channel)
                bar.weight[column + channel[i]] += weight_bar[offset + i]
            end
        elseif length(rule.nodes) == 1
            add_weight_adjoint!(bar.weight, weight_bar, offset, channel)
        else
            total = 0.0
            @inbounds @simd for i in eachindex(channel)
                total = muladd(flat_weights[column + channel[i]], weight_bar[offset + i], total)
            end
            bar.weight[1] += total
        end
    end
    return nothing
end
