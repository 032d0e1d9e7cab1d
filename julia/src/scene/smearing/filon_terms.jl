# The channel average of an offset leaf: carrier · Σⱼ S(xⱼ) Φⱼ(a), with the Filon weights
# Φⱼ(a) = Σₘ (2m + 1) (-i)ᵐ jₘ(a) ∫ w Lⱼ Pₘ. Its cost does not grow with the offset.

const BESSEL_SERIES_LIMIT = 1.0  # above it, upward recurrence loses at most 8 digits at order 8

"For each order m from 0, the coefficients of jₘ(a) / aᵐ in powers of a²."
const SPHERICAL_BESSEL_SERIES = ntuple(MAX_FILON_ORDER + 1) do index
    ntuple(k -> (-0.5)^(k - 1) / factorial(k - 1) / prod(1.0:2:(2(index + k) - 3)), 7)
end

"""
Call `f(Val(count))` for a `count` from 2 to 8, the `MAX_FILON_ORDER`, so that loops over the orders
unroll.
"""
@inline specialize_moment_count(f::F, count::Int) where {F} =
    @nif(7, k -> (count == k + 1), k -> f(Val(k + 1)))

get_bessel_symbol(order::Int) = Symbol(:j, order)

"(j₀(a), …, j_M(a)) by downward recurrence from the power series of the two highest orders."
@generated function compute_small_bessels(a, ::Val{M}) where {M}
    j = get_bessel_symbol
    build_series(m) = :($(j(m)) = evalpoly(square, $(SPHERICAL_BESSEL_SERIES[m + 1])))
    build_step(m) = :($(j(m - 1)) = muladd($(2m + 1.0), $(j(m)), -square * $(j(m + 1))))
    return quote
        @inline
        square, power = a * a, one(a)
        $(map(build_series, (M - 1):M)...)
        $(map(build_step, (M - 1):-1:1)...)
        $((:(power *= a; $(j(m)) *= power) for m in 1:M)...)
        ($(j.(0:M)...),)
    end
end

"(j₀(a), …, j_M(a)) by upward recurrence."
@generated function compute_large_bessels(a, ::Val{M}) where {M}
    j = get_bessel_symbol
    build_step(m) = :($(j(m + 1)) = muladd($(2m + 1.0) * reciprocal, $(j(m)), -$(j(m - 1))))
    return quote
        @inline
        (sine, cosine), reciprocal = sincos2pi(a * (1 / 2π)), inv(a)
        j0 = sine * reciprocal
        j1 = (j0 - cosine) * reciprocal
        $(map(build_step, 1:(M - 1))...)
        ($(j.(0:M)...),)
    end
end

"The `M` entries of `rows` at `index`, `index + stride` and so on. Unchecked."
@inline load_strided(rows::Vector, index::Int, stride::Int, ::Val{M}) where {M} =
    ntuple(m -> @inline(@inbounds(rows[index + (m - 1) * stride])), Val(M))

"Fill the carrier of `buffers`, and its rows of spherical Bessel functions of order 0 to `M`."
function fill_offset_series!(
        buffers::TermBuffers{T}, term::Term{T}, samples::Samples, order::Val{M}
    ) where {T, M}
    (; u, v, smear) = samples
    (; arena) = buffers.kernel_buffers
    dra, ddec = term.leaf.offset
    n = length(samples)
    re = buffers.carrier_re = acquire_buffer!(arena, T, n)
    im = buffers.carrier_im = acquire_buffer!(arena, T, n)
    bessels = buffers.bessels = acquire_buffer!(arena, T, (M + 1) * n)
    phases, large_count = acquire_buffer!(arena, T, n), 0
    @inbounds @simd ivdep for i in 1:n
        cycles = muladd(u[i], dra, v[i] * ddec)
        im[i], re[i] = sincos2pi(-cycles)
        phases[i] = π * smear[i] * cycles
        large_count += abs(primal(phases[i])) > BESSEL_SERIES_LIMIT
    end
    if large_count == 0
        @inbounds @simd ivdep for i in 1:n
            store_strided!(bessels, i, n, compute_small_bessels(phases[i], order))
        end
    else
        @inbounds @simd ivdep for i in 1:n
            is_large = abs(primal(phases[i])) > BESSEL_SERIES_LIMIT
            large_bessels = compute_large_bessels(phases[i], order)
            small_bessels = compute_small_bessels(phases[i], order)
            values = ntuple(
                m -> @inline(ifelse(is_large, large_bessels[m], small_bessels[m])), Val(M + 1)
            )
            store_strided!(bessels, i, n, values)
        end
    end
    return nothing
end

"Σ `weights[m]` `values[m]` over the even orders, and over the odd ones."
@inline sum_by_parity(weights::Tuple{Any, Any}, values::Tuple) =
    (weights[1] * values[1], weights[2] * values[2])
@inline function sum_by_parity(weights::Tuple, values::Tuple)
    odd, even = sum_by_parity(Base.tail(weights), Base.tail(values))
    return muladd(weights[1], values[1], even), odd
end

"The derivatives of j₀ to j_M₋₁, from j₀ to j_M."
@inline differentiate_bessels(bessels::Tuple, ::Val{M}) where {M} = ntuple(Val(M)) do k
    @inline
    k == 1 ? -bessels[2] :
        muladd((k - 1) / (2k - 1), bessels[max(k - 1, 1)], -k / (2k - 1) * bessels[k + 1])
end

"Whether S is 1, so that the nodes need no kernel."
is_point(term::Term) = !(term.is_structured || term.is_blurred)

"Fill `node.kernel_buffers` with the kernel at a node, and `node.weight` with the blur."
function evaluate_node!(
        node::TermBuffers{T}, term::Term{T}, kernel::Kernel, samples::Samples, differentiate::Bool
    ) where {T}
    evaluate_kernel!(node.kernel_buffers, term, kernel, samples, differentiate)
    blur = node.weight = acquire_buffer!(node.kernel_buffers)
    term.is_blurred || return fill!(blur, 1)
    (; u, v), exponents = samples, BLUR_EXPONENTS .* term.leaf.blur
    @inbounds @simd ivdep for i in eachindex(u)
        blur[i] = evaluate_blur(exponents, u[i], v[i])
    end
    return blur
end

# The tests of `has_kernel` are loop invariants, which the compiler hoists.
function add_filon_node!(
        re::Vector{T}, im::Vector{T}, start::Int, buffers::TermBuffers{T}, node::TermBuffers{T},
        has_kernel::Bool, weights::Vector, column::Int, stride::Int, scale, channel::Vector{Int32},
        order::Val
    ) where {T}
    (; carrier_re, carrier_im, bessels), n = buffers, length(channel)
    kernel_re, kernel_im, blur = node.kernel_buffers.re, node.kernel_buffers.im, node.weight
    @inbounds @simd ivdep for i in 1:n
        sample_weights = load_strided(weights, column + channel[i], stride, order)
        filon = sum_by_parity(sample_weights, load_strided(bessels, i, n, order))
        x, y = multiply_complex(filon, (carrier_re[i], carrier_im[i]))
        if has_kernel
            x, y = multiply_complex((x, y), (blur[i] * kernel_re[i], blur[i] * kernel_im[i]))
        end
        re[start + i] = muladd(scale, x, re[start + i])
        im[start + i] = muladd(scale, y, im[start + i])
    end
    return nothing
end

function add_filon_term!(
        re::Vector{T}, im::Vector{T}, start::Int, term::Term{T}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{T}, differentiate::Bool
    ) where {T}
    (; arena), (; weight), (; moment_count, channel_count) = buffers.kernel_buffers, term.leaf, rule
    weights, scale = isempty(rule.flat_weights) ? (weight, one(T)) :
        (convert(Vector{T}, rule.flat_weights), weight[1])
    specialize_moment_count(
        order -> fill_offset_series!(buffers, term, samples, order), moment_count
    )
    for j in eachindex(rule.nodes)
        mark = arena.used_count
        node = prepare_node!(buffers, term, rule, j, samples)
        column = (j - 1) * moment_count * channel_count
        is_point(term) || evaluate_node!(
            node, term, get_node_kernel(term, rule, j), get_node_samples(node, samples),
            differentiate
        )
        specialize_moment_count(moment_count) do order
            add_filon_node!(
                re, im, start, buffers, node, !is_point(term), weights, column, channel_count,
                scale, samples.channel, order
            )
        end
        differentiate || (arena.used_count = mark)
    end
    return nothing
end

"""
The adjoints, at each sample, of one node of a Filon term. `filon_re` and `filon_im` are those of Φ,
`envelope` that of the term's scalar weight, and `cycles` that of u `dra` + v `ddec`.
"""
struct FilonAdjoints
    filon_re::Vector{Float64}
    filon_im::Vector{Float64}
    envelope::Vector{Float64}
    cycles::Vector{Float64}
    kernel_re::Vector{Float64}
    kernel_im::Vector{Float64}
end

function backpropagate_filon_node!(
        adjoints::FilonAdjoints, re_bar, im_bar, start::Int, buffers::TermBuffers{Float64},
        node::TermBuffers{Float64}, has_kernel::Bool, weights::Vector{Float64}, column::Int,
        stride::Int, scale::Float64, samples::Samples, order::Val{M}
    ) where {M}
    (; carrier_re, carrier_im, bessels), (; channel, smear), n = buffers, samples, length(samples)
    kernel_re, kernel_im, blur = node.kernel_buffers.re, node.kernel_buffers.im, node.weight
    @inbounds @simd ivdep for i in 1:n
        sample_weights = load_strided(weights, column + channel[i], stride, order)
        sample_bessels = load_strided(bessels, i, n, Val(M + 1))
        filon_re, filon_im = sum_by_parity(sample_weights, sample_bessels)
        derivative_re, derivative_im =
            sum_by_parity(sample_weights, differentiate_bessels(sample_bessels, order))
        sample_bar = (re_bar[start + i], im_bar[start + i])
        x, y = multiply_complex(sample_bar, (carrier_re[i], -carrier_im[i]))
        if has_kernel
            adjoints.kernel_re[i], adjoints.kernel_im[i] =
                multiply_complex((x, y), (filon_re, -filon_im)) .* (scale * blur[i])
            x, y = multiply_complex((x, y), (blur[i] * kernel_re[i], -blur[i] * kernel_im[i]))
        end
        adjoints.filon_re[i], adjoints.filon_im[i] = x, y
        adjoints.envelope[i] = muladd(x, filon_re, y * filon_im)
        cycles_re = muladd(smear[i], derivative_re, 2filon_im)
        cycles_im = muladd(smear[i], derivative_im, -2filon_re)
        adjoints.cycles[i] = π * scale * muladd(x, cycles_re, y * cycles_im)
    end
    return nothing
end

"Add the adjoints of Φ to those of the `weights` that follow index `column`."
function scatter_filon_weights!(
        weights_bar::Vector{Float64}, column::Int, stride::Int, adjoints::FilonAdjoints,
        bessels::Vector{Float64}, channel::Vector{Int32}, ::Val{M}
    ) where {M}
    n = length(channel)
    @inbounds for i in 1:n
        index, x, y = column + channel[i], adjoints.filon_re[i], adjoints.filon_im[i]
        for m in 0:(M - 1)
            k = index + m * stride
            weights_bar[k] = muladd(iseven(m) ? x : y, bessels[m * n + i], weights_bar[k])
        end
    end
    return nothing
end

"The adjoint of `add_filon_term!`."
function backpropagate_filon_term!(
        bar::TermAdjoint, re_bar, im_bar, start::Int, term::Term{Float64}, rule::ChannelRule,
        samples::Samples, buffers::TermBuffers{Float64}, kernel_bar::KernelBuffers{Float64}
    )
    (; arena), (; weight), (; moment_count, channel_count) = buffers.kernel_buffers, term.leaf, rule
    is_flat = !isempty(rule.flat_weights)
    weights, scale = is_flat ? (rule.flat_weights, weight[1]) : (weight, 1.0)
    adjoints =
        FilonAdjoints(ntuple(_ -> acquire_buffer!(arena, Float64, length(samples)), Val(6))...)
    for j in eachindex(rule.nodes)
        mark, node = arena.used_count, buffers.nodes[j]
        column = (j - 1) * moment_count * channel_count
        specialize_moment_count(moment_count) do order
            backpropagate_filon_node!(
                adjoints, re_bar, im_bar, start, buffers, node, !is_point(term), weights, column,
                channel_count, scale, samples, order
            )
            term.needs_weight_gradient && !is_flat && scatter_filon_weights!(
                bar.weight, column, channel_count, adjoints, buffers.bessels, samples.channel,
                order
            )
        end
        term.needs_weight_gradient && is_flat &&
            add_weight_adjoint!(bar.weight, adjoints.envelope, 0, samples.channel)
        bar.offset = bar.offset .+ compute_frequency_moments(adjoints.cycles, samples.u, samples.v)
        node_samples = get_node_samples(node, samples)
        term.is_blurred &&
            backpropagate_blur!(bar, adjoints.envelope, fill!(adjoints.cycles, scale), node_samples)
        kernel_bar.re, kernel_bar.im = adjoints.kernel_re, adjoints.kernel_im
        term.is_structured && backpropagate_kernel!(
            bar, term, get_node_kernel(term, rule, j), node_samples, node.kernel_buffers,
            kernel_bar
        )
        arena.used_count = mark
    end
    return nothing
end
