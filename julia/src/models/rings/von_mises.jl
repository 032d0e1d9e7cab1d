"""
    VonMises(kappa, theta0=0.0, degree=nothing)

The azimuthal factor exp(`kappa` cos(θ - `theta0`)), normalised to a mean of one.

# Arguments
- `kappa`: the concentration, a number >= 0 or a radial function.
- `theta0=0.0`: the azimuth of the peak from the major axis (degrees), a number or a radial
  function.
- `degree=nothing`: the order at which the Fourier series is truncated; by default where the
  remainder is negligible.
"""
@node struct VonMises <: Azimuthal
    kappa::Part
    theta0::Part = 0.0
    degree::Union{Int, Nothing} = nothing
end

fault((; kappa, degree)::VonMises{T}) where {T} = @first_error(
    check_range(:degree, degree, 1, MAX_DEGREE),
    check_value(!(kappa isa T && kappa < 0), :kappa, kappa, ">= 0")
)

"A close bound on Iₘ(κ) / Iₘ₋₁(κ), a ratio of modified Bessel functions."
bound_bessel_ratio(kappa, m::Int) = kappa / (m - 0.5 + sqrt((m + 0.5)^2 + kappa * kappa))

"The last order at which Iₘ(κ) / I₀(κ) >= 10^-`digits`, or `MAX_DEGREE + 1` if that is lower."
function estimate_von_mises_degree(kappa::Float64, digits::Int)
    amplitude, min_amplitude = 1.0, exp10(-digits)
    for m in 1:(MAX_DEGREE + 1)
        (amplitude *= bound_bessel_ratio(kappa, m)) < min_amplitude && return max(m - 1, 1)
    end
    return MAX_DEGREE + 1
end

"Iₘ(κ) / I₀(κ) for m from 1 to `degree`, by the downward recurrence."
function compute_von_mises_amplitudes(kappa::T, degree::Int) where {T}
    start = degree + 4 + ceil(Int, min(4sqrt(abs(primal(kappa))), 2000))
    ratio, amplitudes = bound_bessel_ratio(kappa, start + 1), Vector{T}(undef, degree)
    for m in start:-1:1
        ratio = kappa / (2m + kappa * ratio)
        m <= degree && (amplitudes[m] = ratio)
    end
    for m in 2:degree
        amplitudes[m] *= amplitudes[m - 1]
    end
    return amplitudes
end

prepare_azimuthal_curves(profile::VonMises) =
    Any[prepare_radial_function(profile.kappa), prepare_radial_function(profile.theta0)]

function compute_series_columns(::VonMises, table::Matrix{T}, degree::Int) where {T}
    columns = Matrix{T}(undef, 2degree, size(table, 2))
    for k in axes(table, 2),
            (m, amplitude) in enumerate(compute_von_mises_amplitudes(table[1, k], degree))
        s, c = sincos2pi(table[2, k] * (m / 360))
        columns[2m - 1, k], columns[2m, k] = amplitude * 2c, amplitude * 2s
    end
    return columns
end

function get_required_degree(
        profile::VonMises, curves::Vector{Any}, range::NTuple{2, Float64}, max_order::Float64,
        digits::Int
    )
    profile.degree === nothing || return profile.degree
    kappa = compute_max_magnitude(curves[1], range...)::Float64
    degree = ceil(Int, min(estimate_von_mises_degree(kappa, digits), max_order))
    degree <= MAX_DEGREE || throw_input_error(
        "a VonMises with kappa=", kappa, " needs more than the limit of ", MAX_DEGREE,
        " harmonics; use a GaussianArc"
    )
    return degree
end

get_curve_sensitivity(::VonMises, j::Int, degree::Int) = j == 1 ? 7.0 : deg2rad(degree)
