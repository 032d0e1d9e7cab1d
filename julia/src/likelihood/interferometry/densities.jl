# The normalisations of the von Mises and Student densities, each with its derivative.

const MAX_NARROW_VARIANCE = 0.05  # rad²

"The Taylor coefficients of `compute_circular_excess`: the log of I₀'s asymptotic series."
const CIRCULAR_SERIES = let n = 12
    bessel_series, log_series = cumprod([(2k - 1)^2 / 8k for k in 1:n]), zeros(n)
    for k in 1:n
        convolution = sum(j * log_series[j] * bessel_series[k - j] for j in 1:(k - 1); init = 0.0)
        log_series[k] = bessel_series[k] - convolution / k
    end
    Tuple(log_series)
end
const CIRCULAR_DERIVATIVE_SERIES = CIRCULAR_SERIES .* Tuple(1:length(CIRCULAR_SERIES))

@inline compute_narrow_excess(variance) =
    variance * evalpoly(variance, CIRCULAR_SERIES), evalpoly(variance, CIRCULAR_DERIVATIVE_SERIES)

"The Taylor coefficients of I₀(κ) in κ², enough for κ up to 1 / `MAX_NARROW_VARIANCE`."
const BESSEL_SERIES = Tuple(cumprod([1.0; [1 / 4k^2 for k in 1:31]]))
const BESSEL_MOMENT_SERIES = BESSEL_SERIES .* Tuple(0:2:62)

@inline function compute_wide_excess(variance)
    κ = 1 / variance
    bessel, moment = @inline (evalpoly(κ^2, BESSEL_SERIES), evalpoly(κ^2, BESSEL_MOMENT_SERIES))
    return fast_log(2π * κ * bessel^2) / 2 - κ, κ * (κ - moment / bessel - 0.5)
end

"""
The log of the von Mises normalisation minus that of a Gaussian, log(√(2πκ) I₀(κ) exp(-κ)) at
κ = 1 / `variance`, and its derivative with respect to `variance`.
"""
compute_circular_excess(variance) =
    variance > MAX_NARROW_VARIANCE ? compute_wide_excess(variance) : compute_narrow_excess(variance)

const STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
const STIRLING_DERIVATIVE_SERIES = STIRLING_SERIES .* (-1, -3, -5, -7, -9)

"""
The log of Student's normalising factor in `dof` dimensions minus that of a Gaussian, and its
derivative with respect to `ν`. Stirling's series is differenced analytically, which avoids
cancellation at large `ν`.
"""
function compute_student_excess(ν, dof::Integer)
    x, h = ν / 2, dof / 2
    value, derivative = -h * log(x), -h / x
    while x < 15
        value -= log1p(h / x)
        derivative += h / (x * (x + h))
        x += 1
    end
    y = x + h
    value += (x - 0.5) * log1p(h / x) + h * log(y) - h
    value += evalpoly(1 / y^2, STIRLING_SERIES) / y - evalpoly(1 / x^2, STIRLING_SERIES) / x
    derivative += log1p(h / x) + h / (2x * y)
    derivative += evalpoly(1 / y^2, STIRLING_DERIVATIVE_SERIES) / y^2 -
        evalpoly(1 / x^2, STIRLING_DERIVATIVE_SERIES) / x^2
    return value, derivative / 2
end

"The Student equivalent of the Gaussian `chi2` of a term with `dof` dimensions."
@inline function compute_student_chi2(chi2, ν, dof::Integer)
    # log1p in a form that vectorises. The second term also propagates a NaN or an infinity.
    x = chi2 / ν
    return (ν + dof) * (fast_log(1 + x) + (x - ((1 + x) - 1)) / (1 + x))
end
