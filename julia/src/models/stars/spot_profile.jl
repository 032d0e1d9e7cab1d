# The brightness across a spot. Angles are in radians, and directions are unit vectors whose third
# component, μ, points at the observer.

const EDGE_CUTOFF_SIGMAS = 5.0

# erf(z/√2)/z as a polynomial in z² - 12.5, which is much faster than `erfc`.
const EDGE_SERIES = fit_polynomial(-12.5, 12.5, 21) do t
    z = sqrt(t + 12.5)
    (1 - exp(-z^2 / 2) * compute_scaled_erfc(z / sqrt(big(2)))) / z
end
const EDGE_SCALE = 0.5 / (EDGE_CUTOFF_SIGMAS * evalpoly(12.5, EDGE_SERIES))

"½ erfc(`z`/√2), rescaled by 6e-7 so that it is continuous, and constant beyond the cutoff."
@inline function evaluate_edge(z)
    is_inside = abs(primal(z)) < EDGE_CUTOFF_SIGMAS
    x = ifelse(is_inside, z, oftype(z, copysign(EDGE_CUTOFF_SIGMAS, primal(z))))
    return 0.5 - EDGE_SCALE * x * @inline(evalpoly(x * x - 12.5, EDGE_SERIES))
end

"The derivative of `evaluate_edge`."
@inline evaluate_edge_derivative(z::Float64) = ifelse(
    abs(z) < EDGE_CUTOFF_SIGMAS, -EDGE_SCALE * sqrt(2 / π) * fast_exp(-0.5 * z * z), 0.0
)

const ARCCOSINE_SERIES = fit_polynomial(c -> acos(c) / sqrt(1 - c), 0, 1, 14)
const MIN_VERSINE = 1.0e-15

"acos(`cosine`) to 1e-12, with a finite derivative at ±1. Vectorises."
@inline function compute_separation(cosine)
    magnitude = abs(cosine)
    versine = ifelse(primal(magnitude) < 1 - MIN_VERSINE, 1 - magnitude, zero(cosine) + MIN_VERSINE)
    angle = fast_sqrt(versine) * @inline(evalpoly(magnitude, ARCCOSINE_SERIES))
    return ifelse(primal(cosine) < 0, π - angle, angle)
end

"""
The spots of a star at one or more times. `depths` are 1 - contrast. `centers[k, j]` is the
direction of spot k at time j. `exponent` is the power of μ that weights a solid angle.
"""
struct SpotMap{T}
    exponent::T
    sigma::T
    radii::Vector{T}
    depths::Vector{T}
    centers::Matrix{NTuple{3, T}}
end

get_primal_map(spots::SpotMap) = SpotMap{Float64}(
    primal(spots.exponent), primal(spots.sigma), map(primal, spots.radii),
    map(primal, spots.depths), map(center -> map(primal, center), spots.centers)
)

"The brightness in `direction` at the first time, relative to the unspotted surface's."
function compute_spot_attenuation(spots::SpotMap{Float64}, direction::NTuple{3, Float64})
    attenuation = 1.0
    for (k, radius) in enumerate(spots.radii)
        separation = compute_separation(sum(direction .* spots.centers[k, 1]))
        attenuation *= 1 - spots.depths[k] * evaluate_edge((separation - radius) / spots.sigma)
    end
    return attenuation
end
