# The allowance for correlated residuals. It divides differences of the log-likelihood ℓ by a
# temperature T, and near each mode by a factor that depends on the direction δ from it, which gives
# ℓ the curvature implied by the scatter between clusters (Chandler & Bate 2007, vertical scaling):
#
#     ℓ₀ + (ℓ - ℓ₀)/T + Σ u min(ℓ - level, 0) δᵀEδ / δᵀFδ,
#
# with weights u ∝ (δᵀFδ)⁻² that sum to 1. Without the min, the term of a low mode would create
# spurious maxima wherever ℓ is above its level.

const ANCHOR_SOFTENING = 0.01  # in χ²; keeps the ratio smooth at δ = 0

"""
A mode: the position `center` and value `level` of a maximum of ℓ, its `curvature` F, and the
`excess` E of the adjusted curvature over F/T.
"""
struct ModeAnchor
    center::Vector{Float64}
    level::Float64
    curvature::Matrix{Float64}
    excess::Matrix{Float64}
end

"`level` is ℓ₀, which the allowance leaves unchanged. `periods` is 0 except for angles."
struct Allowance
    temperature::Float64
    level::Float64
    periods::Vector{Float64}
    anchors::Vector{ModeAnchor}
end

const NO_ALLOWANCE = Allowance(1.0, 0.0, Float64[], ModeAnchor[])

function Allowance(fields::Dict{String, Any})
    anchors = ModeAnchor[
        ModeAnchor(spec["center"], spec["level"], spec["curvature"], spec["excess"])
            for spec in fields["anchors"]::Vector{Any}
    ]
    return Allowance(fields["temperature"], fields["level"], fields["periods"], anchors)
end

"Store δ, Fδ and Eδ in the columns of `products`, and return the softened δᵀFδ and δᵀEδ."
function compute_quadratic_forms!(
        products::Matrix{T}, anchor::ModeAnchor, periods::Vector{Float64}, x::Vector{T}
    ) where {T}
    distance, excess = T(ANCHOR_SOFTENING), zero(T)
    for (j, period) in enumerate(periods)
        offset = x[j] - anchor.center[j]
        products[j, 1] = period > 0 ? offset - period * round(primal(offset) / period) : offset
    end
    @inbounds for j in eachindex(x)
        curvature_product = excess_product = zero(T)
        for i in eachindex(x)
            curvature_product += anchor.curvature[i, j] * products[i, 1]
            excess_product += anchor.excess[i, j] * products[i, 1]
        end
        products[j, 2], products[j, 3] = curvature_product, excess_product
        distance += curvature_product * products[j, 1]
        excess += excess_product * products[j, 1]
    end
    return distance, excess
end

"""
Return the adjusted log-likelihood, from its unadjusted `value` at `x`. Unless `gradient` is
`nothing`, it holds the unadjusted gradient, and is overwritten with the adjusted one.
"""
function apply_allowance!(gradient, allowance::Allowance, x::Vector{T}, value::T) where {T}
    (; temperature, level, periods, anchors) = allowance
    allowance === NO_ALLOWANCE && return value
    isfinite(primal(value)) || return value
    tempered_value = level + (value - level) / temperature
    if isempty(anchors)
        gradient === nothing || (gradient ./= temperature)
        return tempered_value
    end
    products = Matrix{T}(undef, length(x), 3)
    weight_sum = ratio_sum = term_sum = zero(T)
    weight_gradient, term_gradient = zero(x), zero(x)
    for anchor in anchors
        distance, excess = compute_quadratic_forms!(products, anchor, periods, x)
        weight, ratio = inv(distance)^2, excess / distance
        is_below = primal(value) < anchor.level
        deficit = is_below ? value - anchor.level : zero(T)
        weight_sum += weight
        is_below && (ratio_sum += weight * ratio)
        term_sum += weight * ratio * deficit
        gradient === nothing || for j in eachindex(x)
            weight_gradient[j] -= 4 * weight * products[j, 2] / distance
            term_gradient[j] +=
                2 * weight * deficit * (products[j, 3] - 3 * ratio * products[j, 2]) / distance
        end
    end
    correction = term_sum / weight_sum
    gradient === nothing || for j in eachindex(x)
        gradient[j] = gradient[j] * (1 / temperature + ratio_sum / weight_sum) +
            (term_gradient[j] - correction * weight_gradient[j]) / weight_sum
    end
    return tempered_value + correction
end
