# The choice of a leaf's node and moment counts from error bounds, and the rule's weights.

# The error bounds hold on the longest baseline, and most samples are far below them. They are well
# under the accuracy of 1e-5, so that a change of rule causes a negligible step in the likelihood.
const RULE_TOLERANCE = 3.0e-7
const SINGLE_NODE_TOLERANCE = 3.0e-6  # a second node doubles the cost of the kernel
const MAX_FILON_ORDER = 8
const MAX_CHANNEL_NODES = 512
const MIN_RULE_FRACTION = 0.03      # of the flux; keeps the derivative by a vanishing flux accurate

"""
Bounds, over all channels, on the moments of a leaf's fraction of the flux: `scale` times
`envelope[p + 1]` for each order from p up, and times `centroid` for the first moment about a flat
spectrum's centroid.
"""
struct MomentBounds
    envelope::Vector{Float64}
    centroid::Float64
    scale::Float64
end

@inline get_moment_bound(bounds::MomentBounds, order::Int) =
    order < length(bounds.envelope) ? bounds.scale * @inbounds(bounds.envelope[order + 1]) : 0.0

"The bounds of `moments`, divided by the `total` flux of each channel."
function bound_moments(moments::Vector, total::Vector, smear::Vector{Float64})
    n = length(smear)
    envelope, centroid, max_moment = zeros(length(moments) ÷ n), 0.0, 0.0
    @inbounds for p in length(envelope):-1:1
        for c in 1:n
            magnitude = abs(primal(moments[(p - 1) * n + c]))
            magnitude > max_moment * primal(total[c]) && (max_moment = magnitude / primal(total[c]))
        end
        envelope[p] = max_moment
    end
    @inbounds for c in 1:n
        magnitude = abs(primal(moments[n + c]) + smear[c] / 3 * primal(moments[c]))
        magnitude > centroid * primal(total[c]) && (centroid = magnitude / primal(total[c]))
    end
    return MomentBounds(
        envelope, centroid, max_moment > 0 ? max(1.0, MIN_RULE_FRACTION / max_moment) : 1.0
    )
end

"A bound on the Legendre coefficient of `order` of exp(i `phase` x)."
bound_coefficient(phase::Float64, order::Int) = prod(k -> phase / (2k - 1), 1:order; init = 1.0)

const MAX_WAVE_COEFFICIENT = 2.2  # of (2m + 1) jₘ(a), up to m = 10

"""
A bound on the moment of `order` of the weight times a function with these `phase`, `amplitude` and
`linear_bound`.
"""
function bound_product_moment(
        bounds::MomentBounds, order::Int, phase::Float64, amplitude::Float64, linear_bound::Float64
    )
    total, coefficient = get_moment_bound(bounds, order), 1.0
    phase == 0 && return total
    for m in 1:(order + 2)
        coefficient *= phase / (2m - 1)
        moment = m == order ? get_moment_bound(bounds, 0) / (2m + 1) + get_moment_bound(bounds, 2) :
            get_moment_bound(bounds, abs(order - m))
        total += min(m == 1 ? linear_bound : amplitude * coefficient, MAX_WAVE_COEFFICIENT) * moment
    end
    return total
end

"""
Whether `node_count` nodes interpolate S within the tolerance, where the offset is integrated
analytically.
"""
function has_enough_nodes(structure::LeafStructure, bounds::MomentBounds, node_count::Int)
    (; phase, amplitude, linear_bound, offset_phase) = structure
    bound_moment(order) = bound_product_moment(bounds, order, offset_phase, 1.0, offset_phase)
    coefficient = amplitude * bound_coefficient(phase, node_count)
    error = node_count > 1 ? coefficient * bound_moment(node_count) :
        linear_bound *
        (bound_moment(1) - get_moment_bound(bounds, 1) + bounds.scale * bounds.centroid)
    # At the nodes, the polynomial of order node_count + k aliases to that of order node_count - k.
    for k in 1:node_count
        coefficient *= phase / (2 * (node_count + k) - 1)
        error += 0.6coefficient * (bound_moment(node_count - k) + bound_moment(node_count + k))
    end
    return error < (node_count == 1 ? SINGLE_NODE_TOLERANCE : RULE_TOLERANCE)
end

"Whether `moment_count` terms of the offset's Bessel series suffice."
function has_enough_moments(structure::LeafStructure, bounds::MomentBounds, moment_count::Int)
    (; phase, amplitude, linear_bound, offset_phase) = structure
    error = sum(moment_count:(moment_count + 1)) do m
        min(bound_coefficient(offset_phase, m), MAX_WAVE_COEFFICIENT) *
            bound_product_moment(bounds, m, phase, amplitude, linear_bound)
    end
    return error < RULE_TOLERANCE
end

"""
The node count and the moment count for a leaf. With one moment, the nodes also sample the offset's
phase.
"""
function choose_rule_size(structure::LeafStructure, bounds::MomentBounds, is_shifted::Bool)
    if is_shifted
        moment_count = findfirst(
            count -> count > 1 && has_enough_moments(structure, bounds, count), 1:MAX_FILON_ORDER
        )
        moment_count === nothing || for node_count in 1:MAX_FILON_ORDER
            has_enough_nodes(structure, bounds, node_count) && return node_count, moment_count
        end
    end
    phase = structure.phase + structure.offset_phase
    total_structure = structure.offset_phase == 0 ? structure :
        LeafStructure(phase, 1.0, phase, 0.0)
    node_count = phase < 2MAX_CHANNEL_NODES ? round_up_rule_size(phase / 2) : typemax(Int)
    while node_count <= MAX_CHANNEL_NODES
        has_enough_nodes(total_structure, bounds, node_count) && return node_count, 1
        node_count = round_up_rule_size(node_count + 1)
    end
    return throw_input_error(
        "a component spans ", round(phase / π; sigdigits = 3), " fringes within one channel, ",
        "and averaging it needs more than ", MAX_CHANNEL_NODES, " nodes; ",
        "model it as Resolved, or use bandwidth=False"
    )
end

const RULE_MATRICES = LockedCache{NTuple{2, Int}, Matrix{Float64}}()

"""
The matrix from the Legendre moments of w (rows) to a rule's weights (columns): for each node j and
each m below `moment_count`, the non-zero part of (2m + 1) (-i)ᵐ ∫ w Lⱼ Pₘ, where Lⱼ is j's Lagrange
polynomial.
"""
function get_rule_matrix(node_count::Int, moment_count::Int)
    return get!(RULE_MATRICES, (node_count, moment_count)) do
        order_count = node_count + moment_count - 1
        x, weights = get_gauss_legendre_rule(order_count)
        legendre = tabulate_legendre(x, ones(order_count), order_count)
        node_legendre = tabulate_legendre(get_gauss_legendre_rule(node_count)..., node_count)
        matrix = zeros(order_count, moment_count * node_count)
        for j in 1:node_count, i in eachindex(x)
            lagrange = sum(k -> (k - 0.5) * node_legendre[j, k] * legendre[i, k], 1:node_count)
            for m in 0:(moment_count - 1)
                prefactor = m % 4 in (0, 3) ? 2m + 1 : -2m - 1
                factor = prefactor * weights[i] * lagrange * legendre[i, m + 1]
                for p in 1:order_count
                    matrix[p, (j - 1) * moment_count + m + 1] += (p - 0.5) * factor * legendre[i, p]
                end
            end
        end
        matrix
    end
end

"""
The weights of a rule in each channel (rows, stored by columns), from `moments` and the `total`
flux.
"""
function compute_rule_weights(
        matrix::Matrix{Float64}, moments::Vector{T}, total::Vector{T}, arena::BufferArena
    ) where {T}
    n = length(total)
    weights = acquire_zeros!(arena, T, n * size(matrix, 2))
    @inbounds for column in axes(matrix, 2)
        start = (column - 1) * n
        for p in 1:min(size(matrix, 1), length(moments) ÷ n)
            @simd ivdep for c in 1:n
                moment = moments[(p - 1) * n + c]
                weights[start + c] = muladd(matrix[p, column], moment, weights[start + c])
            end
        end
        @simd ivdep for c in 1:n
            weights[start + c] /= total[c]
        end
    end
    return weights
end

"""
`compute_rule_weights` as a function of `flux` and `total`, given the values of `flux`'s `moments`.
"""
track_rule_weights(matrix::Matrix{Float64}, ::MomentQuadrature, flux, moments, total, arena) =
    compute_rule_weights(matrix, moments, total, arena)

function track_rule_weights(
        matrix::Matrix{Float64}, quadrature::MomentQuadrature, flux::Vector{Tracked},
        moments::Vector, total::Vector{Tracked}, arena::BufferArena
    )
    n, total_values = length(total), get_primals(arena, total)
    weights = compute_rule_weights(matrix, moments, total_values, arena)
    order_count = min(size(matrix, 1), length(moments) ÷ n)
    return record_array_rule(weights, find_tape(flux, total)) do weights_bar
        moments_bar = acquire_zeros!(arena, Float64, n * order_count)
        total_bar = acquire_zeros!(arena, Float64, n)
        @inbounds for column in axes(matrix, 2)
            start = (column - 1) * n
            @simd ivdep for c in 1:n
                weights_bar[start + c] /= total_values[c]
                total_bar[c] -= weights_bar[start + c] * weights[start + c]
            end
            for p in 1:order_count
                @simd ivdep for c in 1:n
                    index = (p - 1) * n + c
                    moments_bar[index] =
                        muladd(matrix[p, column], weights_bar[start + c], moments_bar[index])
                end
            end
        end
        add_adjoint!(total, total_bar)
        any(requires_gradient, flux) && backpropagate_moments!(flux, quadrature, moments_bar, arena)
    end
end
