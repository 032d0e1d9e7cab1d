# Branch-free elementary functions that vectorise inside `@simd` loops, accurate to a few ulp.
# Other number types fall back on Base.

const ROUNDING_SHIFT = 0x1.8p52  # adding it rounds to an integer, stored in the low mantissa bits

const SIN_COEFFICIENTS = fit_polynomial(y -> sinpi(2sqrt(y)) / sqrt(y), 0, 1 / 64, 7)
const COS_COEFFICIENTS = fit_polynomial(y -> (cospi(2sqrt(y)) - 1) / y, 0, 1 / 64, 7)
const EXP_COEFFICIENTS = fit_polynomial(x -> iszero(x) ? one(x) : expm1(x) / x, -0.35, 0.35, 11)
const LOG_COEFFICIENTS = fit_polynomial(y -> 2atanh(sqrt(y)) / sqrt(y), 0, 0.0295, 8)
const ATAN_COEFFICIENTS = fit_polynomial(y -> atan(sqrt(y)) / sqrt(y), 0, 0.1716, 12)

"The value of `x` without its derivatives."
@inline primal(x::Real) = Float64(x)

"Whether `x` may have nonzero derivatives."
@inline requires_gradient(::Real) = true
@inline requires_gradient(::AbstractFloat) = false

"(sin 2πx, cos 2πx), for |x| < 2⁴⁸."
@inline function sincos2pi(x::Float64)
    shifted_x = muladd(x, 4.0, ROUNDING_SHIFT)
    quadrant = reinterpret(UInt64, shifted_x)
    r = muladd(shifted_x - ROUNDING_SHIFT, -0.25, x)
    y = r * r
    s, c = r * evalpoly(y, SIN_COEFFICIENTS), muladd(y, evalpoly(y, COS_COEFFICIENTS), 1.0)
    is_odd = quadrant & 1 == 1
    flip_sign(value, bit) = reinterpret(Float64, reinterpret(UInt64, value) ⊻ ((bit & 2) << 62))
    return flip_sign(ifelse(is_odd, c, s), quadrant), flip_sign(ifelse(is_odd, s, c), quadrant + 1)
end
sincos2pi(x::Real) = sincos(2π * x)

"exp(x); zero below -708, and no larger than exp(709)."
@inline function fast_exp(x::Float64)
    clamped_x = ifelse(x > 709.0, 709.0, x)
    shifted_x = muladd(clamped_x, 1 / log(2), ROUNDING_SHIFT)
    n = shifted_x - ROUNDING_SHIFT
    r = muladd(n, -1.9082149292705877e-10, muladd(n, -0.6931471803691238, clamped_x))
    scale = reinterpret(Float64, (reinterpret(UInt64, shifted_x) + 1023) << 52)
    return ifelse(x < -708.0, 0.0, scale * muladd(r, evalpoly(r, EXP_COEFFICIENTS), 1.0))
end
fast_exp(x::Real) = exp(x)

"log(x) of a positive, finite, normal number; NaN for a negative one."
@inline function fast_log(x::Float64)
    sqrt_half_bits = reinterpret(UInt64, sqrt(0.5))
    bits = reinterpret(UInt64, x) + (reinterpret(UInt64, 1.0) - sqrt_half_bits)
    exponent = reinterpret(Float64, (bits >> 52) | reinterpret(UInt64, 0x1p52)) - (0x1p52 + 1023)
    mantissa = reinterpret(Float64, (bits & 0x000fffffffffffff) + sqrt_half_bits)
    s = (mantissa - 1) / (mantissa + 1)
    return ifelse(x >= 0, muladd(exponent, log(2), s * evalpoly(s * s, LOG_COEFFICIENTS)), NaN)
end
fast_log(x::Real) = log(x)

"atan(y, x), in (-π, π]; zero at the origin."
@inline function fast_atan(y::Float64, x::Float64)
    is_steep = abs(y) > abs(x)
    min_abs, max_abs = ifelse(is_steep, abs(x), abs(y)), ifelse(is_steep, abs(y), abs(x))
    is_reduced = min_abs > (sqrt(2) - 1) * max_abs
    t = ifelse(is_reduced, min_abs - max_abs, min_abs) /
        ifelse(is_reduced, min_abs + max_abs, max_abs + 1.0e-300)
    angle = muladd(t, evalpoly(t * t, ATAN_COEFFICIENTS), ifelse(is_reduced, π / 4, 0.0))
    angle = ifelse(is_steep, π / 2 - angle, angle)
    return copysign(ifelse(x < 0, π - angle, angle), y)
end
fast_atan(y::Real, x::Real) = atan(y, x)

"√x, and NaN instead of an error for a negative `x`."
@inline fast_sqrt(x::Float64) = sqrt_unchecked(x)
fast_sqrt(x::Real) = sqrt(x)
