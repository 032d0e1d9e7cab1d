# Adds one leaf to the visibilities of a run of samples, and backpropagates the adjoint:
# V += envelope · carrier · kernel, where the complex carrier holds the offset and the blur, and the
# real envelope holds the weight and the first-order smearing. Channel averages are in smearing/.

"""
How a leaf is averaged over each of `channel_count` channels: by its kernel at `nodes` in [-1, 1],
with `moment_count` weights for each.

The weights are indexed by channel, moment and node. They are `flat_weights` times the leaf's scalar
weight or, if that is empty, the leaf's `weight` itself. A chromatic kernel has `kernels`, one for
each node.
"""
struct ChannelRule
    nodes::Vector{Float64}
    moment_count::Int
    channel_count::Int
    flat_weights::Vector{Float64}
    kernels::Vector{Kernel}
end

"""
A leaf's primal values, with flags for the factors that are constant and trivial, and so skipped.
"""
mutable struct Term{T}
    const leaf::Leaf{T}
    const is_shifted::Bool
    const is_blurred::Bool
    const is_structured::Bool
    const needs_weight_gradient::Bool
    const needs_frame_gradient::Bool
    const rule::Union{ChannelRule, Nothing}
end

is_nontrivial(numbers::Tuple) = any(x -> requires_gradient(x) || !iszero(x), numbers)

Term(leaf::Leaf, rule::Union{ChannelRule, Nothing} = nothing, primal_leaf::Leaf = leaf) = Term(
    primal_leaf, is_nontrivial(leaf.offset), is_nontrivial(leaf.blur),
    has_structure(leaf.kernel)::Bool, any(requires_gradient, leaf.weight),
    any(requires_gradient, leaf.frame), rule
)

has_carrier(term::Term) = term.is_shifted || term.is_blurred
is_central_point(term::Term) = !(has_carrier(term) || term.is_structured)

"The adjoint of a term's numbers."
mutable struct TermAdjoint
    coefficients::Vector{Float64}
    weight::Vector{Float64}
    frame::NTuple{4, Float64}
    blur::NTuple{3, Float64}
    offset::NTuple{2, Float64}
end

"The intermediate values of one term's forward pass that its adjoint reads."
mutable struct TermBuffers{T}
    const kernel_buffers::KernelBuffers{T}
    carrier_re::Vector{T}
    carrier_im::Vector{T}
    weight::Vector{T}
    sinc::Vector{T}
    sinc_derivative::Vector{T}
    bessels::Vector{T}
    u::Vector{Float64}               # the frequencies at a node of a channel rule, like `v`
    v::Vector{Float64}
    const nodes::Vector{TermBuffers{T}}  # for each node of a channel rule
end

TermBuffers{T}(arena::BufferArena) where {T} = TermBuffers{T}(
    KernelBuffers{T}(arena), T[], T[], T[], T[], T[], T[], Float64[], Float64[], TermBuffers{T}[]
)

is_smeared(term::Term, samples::Samples) = term.is_shifted && !isempty(samples.smear)

const SINC_SERIES = ntuple(k -> (-π^2)^(k - 1) / factorial(2k - 1), 6)

"sin(πx)/(πx) and its derivative."
@inline function compute_sinc_and_derivative(x)
    s, c = sincos2pi(x / 2)
    is_small = abs(primal(x)) < 0.02
    reciprocal = inv(ifelse(is_small, one(x), x))
    value = s * reciprocal * (1 / π)
    series_derivative = x * evalpoly(x * x, ntuple(k -> 2k * SINC_SERIES[k + 1], Val(5)))
    return ifelse(is_small, evalpoly(x * x, SINC_SERIES), value),
        ifelse(is_small, series_derivative, (c - value) * reciprocal)
end

function fill_carrier!(buffers::TermBuffers{T}, term::Term{T}, samples::Samples) where {T}
    (; u, v, smear) = samples
    arena, n = buffers.kernel_buffers.arena, length(samples)
    re = buffers.carrier_re = acquire_buffer!(arena, T, n)
    im = buffers.carrier_im = acquire_buffer!(arena, T, n)
    dra, ddec = term.leaf.offset
    if term.is_shifted
        @inbounds @simd ivdep for i in 1:n
            im[i], re[i] = sincos2pi(-muladd(u[i], dra, v[i] * ddec))
        end
    else
        fill!(re, 1), fill!(im, 0)
    end
    if term.is_blurred
        exponents = BLUR_EXPONENTS .* term.leaf.blur
        @inbounds @simd ivdep for i in 1:n
            gaussian = evaluate_blur(exponents, u[i], v[i])
            re[i] *= gaussian
            im[i] *= gaussian
        end
    end
    sinc = buffers.sinc = acquire_buffer!(arena, T, n)
    if is_smeared(term, samples)
        derivative = buffers.sinc_derivative = acquire_buffer!(arena, T, n)
        @inbounds @simd ivdep for i in 1:n
            sinc[i], derivative[i] =
                compute_sinc_and_derivative(smear[i] * muladd(u[i], dra, v[i] * ddec))
        end
    else
        fill!(sinc, 1)
    end
    return nothing
end

"Run `kernel` in `kernel_buffers`, on the frequencies of `samples` in the frame of `term`."
function evaluate_kernel!(
        kernel_buffers::KernelBuffers{T}, term::Term{T}, kernel::Kernel, samples::Samples,
        differentiate::Bool
    ) where {T}
    (; u, v), n = samples, length(samples)
    channel = kernel isa PolarTable ? samples.epoch : samples.channel
    frame_u, frame_v = acquire_buffer!(kernel_buffers, n), acquire_buffer!(kernel_buffers, n)
    if term.is_structured
        a, b, c, d = term.leaf.frame
        @inbounds @simd ivdep for i in 1:n
            frame_u[i], frame_v[i] = muladd(a, u[i], b * v[i]), muladd(c, u[i], d * v[i])
        end
    end
    run_kernel!(
        kernel_buffers, kernel, term.leaf.coefficients, frame_u, frame_v, channel, differentiate
    )
    return nothing
end

"Add `term` to `re[start+1:start+length(samples)]` and likewise `im`."
function add_term!(
        re::Vector{T}, im::Vector{T}, start::Int, term::Term{T}, samples::Samples,
        buffers::TermBuffers{T}, differentiate::Bool
    ) where {T}
    (; rule, leaf) = term
    rule === nothing ||
        return add_averaged_term!(re, im, start, term, rule, samples, buffers, differentiate)
    buffers.weight = acquire_buffer!(buffers.kernel_buffers, length(samples))
    length(leaf.weight) == 1 ? fill!(buffers.weight, leaf.weight[1]) :
        gather_weights!(buffers.weight, leaf.weight, 0, 1.0, samples.channel)
    return add_weighted_term!(re, im, start, term, leaf.kernel, samples, buffers, differentiate)
end

"`add_term!` with this `kernel`, and with each sample's weight already in `buffers.weight`."
function add_weighted_term!(
        re::Vector{T}, im::Vector{T}, start::Int, term::Term{T}, kernel::Kernel, samples::Samples,
        buffers::TermBuffers{T}, differentiate::Bool
    ) where {T}
    (; kernel_buffers, weight), n = buffers, length(samples)
    if is_central_point(term)
        @inbounds @simd ivdep for i in 1:n
            re[start + i] += weight[i]
        end
        return nothing
    end
    evaluate_kernel!(kernel_buffers, term, kernel, samples, differentiate)
    kernel_re, kernel_im = kernel_buffers.re, kernel_buffers.im
    if !has_carrier(term)
        @inbounds @simd ivdep for i in 1:n
            re[start + i] = muladd(weight[i], kernel_re[i], re[start + i])
            im[start + i] = muladd(weight[i], kernel_im[i], im[start + i])
        end
        return nothing
    end
    fill_carrier!(buffers, term, samples)
    (; carrier_re, carrier_im, sinc) = buffers
    @inbounds @simd ivdep for i in 1:n
        envelope = weight[i] * sinc[i]
        x, y = envelope * carrier_re[i], envelope * carrier_im[i]
        re[start + i] = muladd(x, kernel_re[i], muladd(-y, kernel_im[i], re[start + i]))
        im[start + i] = muladd(x, kernel_im[i], muladd(y, kernel_re[i], im[start + i]))
    end
    return nothing
end

function add_weight_adjoint!(weight_bar, sample_bar, start, channel)
    if length(weight_bar) == 1
        total = 0.0
        @inbounds @simd for i in eachindex(channel)
            total += sample_bar[start + i]
        end
        weight_bar[1] += total
    else
        @inbounds for i in eachindex(channel)
            weight_bar[channel[i]] += sample_bar[start + i]
        end
    end
    return nothing
end

"The adjoint of `add_term!`. `kernel_bar` is a temporary `KernelBuffers`."
function backpropagate_term!(
        bar::TermAdjoint, re_bar, im_bar, start::Int, term::Term{Float64}, samples::Samples,
        buffers::TermBuffers{Float64}, kernel_bar::KernelBuffers{Float64}
    )
    (; rule) = term
    rule === nothing || return backpropagate_averaged_term!(
        bar, re_bar, im_bar, start, term, rule, samples, buffers, kernel_bar
    )
    weight_bar, offset = backpropagate_weighted_term!(
        bar, re_bar, im_bar, start, term, term.leaf.kernel, samples, buffers, kernel_bar
    )
    term.needs_weight_gradient &&
        add_weight_adjoint!(bar.weight, weight_bar, offset, samples.channel)
    return nothing
end

"""
The adjoint of `add_weighted_term!`. Returns the adjoints of the samples' weights, as a vector and
an offset into it.
"""
function backpropagate_weighted_term!(
        bar::TermAdjoint, re_bar::Vector{Float64}, im_bar::Vector{Float64}, start::Int,
        term::Term{Float64}, kernel::Kernel, samples::Samples, buffers::TermBuffers{Float64},
        kernel_bar::KernelBuffers{Float64}
    )
    is_central_point(term) && return re_bar, start
    (; u, v, smear) = samples
    (; kernel_buffers, carrier_re, carrier_im, weight, sinc, sinc_derivative) = buffers
    kernel_re, kernel_im, n = kernel_buffers.re, kernel_buffers.im, length(samples)
    kernel_re_bar = kernel_bar.re = acquire_buffer!(kernel_buffers)
    kernel_im_bar = kernel_bar.im = acquire_buffer!(kernel_buffers)
    envelope_bar = acquire_buffer!(kernel_buffers)
    if !has_carrier(term)
        @inbounds @simd ivdep for i in 1:n
            kernel_re_bar[i] = weight[i] * re_bar[start + i]
            kernel_im_bar[i] = weight[i] * im_bar[start + i]
            envelope_bar[i] =
                muladd(re_bar[start + i], kernel_re[i], im_bar[start + i] * kernel_im[i])
        end
        backpropagate_kernel!(bar, term, kernel, samples, kernel_buffers, kernel_bar)
        return envelope_bar, 0
    end
    cycles_bar = acquire_buffer!(kernel_buffers)
    @inbounds @simd ivdep for i in 1:n
        envelope = weight[i] * sinc[i]
        x = muladd(re_bar[start + i], carrier_re[i], im_bar[start + i] * carrier_im[i])
        y = muladd(im_bar[start + i], carrier_re[i], -re_bar[start + i] * carrier_im[i])
        kernel_re_bar[i], kernel_im_bar[i] = envelope * x, envelope * y
        envelope_bar[i] = muladd(x, kernel_re[i], y * kernel_im[i])
        cycles_bar[i] = 2π * envelope * muladd(x, kernel_im[i], -y * kernel_re[i])
    end
    if is_smeared(term, samples)
        @inbounds @simd ivdep for i in 1:n
            cycles_bar[i] =
                muladd(envelope_bar[i] * weight[i], sinc_derivative[i] * smear[i], cycles_bar[i])
            envelope_bar[i] *= sinc[i]
        end
    end
    term.is_shifted && (bar.offset = bar.offset .+ compute_frequency_moments(cycles_bar, u, v))
    term.is_blurred && backpropagate_blur!(bar, envelope_bar, weight, samples)
    term.is_structured &&
        backpropagate_kernel!(bar, term, kernel, samples, kernel_buffers, kernel_bar)
    return envelope_bar, 0
end

"Add to `bar.blur`, given each sample's `weight` and its adjoint."
function backpropagate_blur!(
        bar::TermAdjoint, weight_bar::Vector{Float64}, weight::Vector{Float64}, (; u, v)::Samples
    )
    xx = xy = yy = 0.0
    @inbounds @simd for i in eachindex(u)
        x, y = weight_bar[i] * weight[i] * u[i], weight_bar[i] * weight[i] * v[i]
        xx, xy, yy = muladd(x, u[i], xx), muladd(x, v[i], xy), muladd(y, v[i], yy)
    end
    bar.blur = bar.blur .+ BLUR_EXPONENTS .* (xx, xy, yy)
    return nothing
end

"The adjoint of `evaluate_kernel!`, given `kernel_bar.re` and `kernel_bar.im`."
function backpropagate_kernel!(
        bar::TermAdjoint, term::Term{Float64}, kernel::Kernel, (; u, v)::Samples,
        kernel_buffers::KernelBuffers{Float64}, kernel_bar::KernelBuffers{Float64}
    )
    kernel_bar.u = acquire_buffer!(kernel_buffers)
    kernel_bar.v = acquire_buffer!(kernel_buffers)
    kernel_bar.coefficients = bar.coefficients
    kernel_bar.differentiate = term.needs_frame_gradient
    pullback!(kernel, kernel_buffers, kernel_bar)
    term.needs_frame_gradient || return nothing
    u_moments = compute_frequency_moments(kernel_bar.u, u, v)
    v_moments = compute_frequency_moments(kernel_bar.v, u, v)
    bar.frame = bar.frame .+ (u_moments..., v_moments...)
    return nothing
end
