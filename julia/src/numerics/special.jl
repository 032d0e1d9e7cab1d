# Special functions, generic in the number type.

"exp(x²) erfc(x) for x ≥ 0, to full `BigFloat` precision. Slow."
function compute_scaled_erfc(x::BigFloat)
    x > 5 && return 1 / (sqrt(big(π)) * foldl((tail, k) -> x + k / (2tail), 200:-1:1; init = x))
    terms = accumulate((term, k) -> term * 2x^2 / (2k + 1), 1:200; init = x)
    return exp(x^2) - 2 / sqrt(big(π)) * (x + sum(terms))
end

# (x + 3) exp(x²) erfc(x) is smooth in t = (x - 3)/(x + 3) for all x in [0, ∞].
const SCALED_ERFC = fit_polynomial(-1, 1, 22) do t
    x = 3 * (1 + t) / (1 - t)
    (x + 3) * compute_scaled_erfc(x)
end

"The complementary error function, with full relative precision in its tail. Vectorises."
@inline function erfc(x::Real)
    is_negative = primal(x) < 0
    abs_x = ifelse(is_negative, -x, x)
    scale = inv(abs_x + 3)
    tail = fast_exp(-abs_x * abs_x) * scale * @inline(evalpoly((abs_x - 3) * scale, SCALED_ERFC))
    return ifelse(is_negative, 2 - tail, tail)
end

"The error function, to 1e-14 absolute. Vectorises."
@inline erf(x::Real) = 1 - erfc(x)

"log Γ(x) for x > 0."
function loggamma(x::Real)
    z, product = float(x), one(float(x))
    while primal(z) < 12
        product *= z
        z += 1
    end
    stirling_series = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
    correction = evalpoly(inv(z * z), stirling_series) / z
    return (z - 0.5) * log(z) - z + log(2π) / 2 + correction - log(product)
end
