# A disc near face-on has no position angle. Its inclination and position angle are then polar
# coordinates about a singular point, and its azimuthal latents, which are measured from the major
# axis, must rotate against the position angle. Two changes of variables remove both effects.

"""
Replaces the coordinate `inc` and the angle coordinates `pa` and `pa` + 1 by ρ and a Cartesian
vector c. The angle coordinates are exp(ρ) c / |c|, and the inclination is at the fraction
1 - exp(-|c|^`power`) of its range.
"""
struct TiltVector
    inc::Int
    pa::Int
    power::Float64
end

TiltVector(fields::Dict{String, Any}) =
    TiltVector(fields["inc"]::Int + 1, fields["pa"]::Int + 1, fields["power"]::Float64)

"Apply the map or its `inverse` to `x`, and return the three input coordinates."
function reparameterize!(x::Vector{Float64}, (; inc, pa, power)::TiltVector, inverse::Bool)
    inputs, norm = (x[inc], x[pa], x[pa + 1]), hypot(x[pa], x[pa + 1])
    new_norm = inverse ? (-compute_logistic_terms(x[inc])[3])^inv(power) : exp(x[inc])
    x[inc] = inverse ? log(norm) : norm^power + log(-expm1(-norm^power))
    x[pa], x[pa + 1] = x[pa] * new_norm / norm, x[pa + 1] * new_norm / norm
    return inputs
end

function backpropagate_map!(
        gradient::Vector{Float64}, (; inc, pa, power)::TiltVector,
        (log_radius, a, b)::NTuple{3, Float64}
    )
    norm, radius = hypot(a, b), exp(log_radius)
    cosine, sine, exponent = a / norm, b / norm, norm^power
    fraction, exponent_derivative = -expm1(-exponent), power * exponent / norm
    radial_bar = gradient[pa] * cosine + gradient[pa + 1] * sine
    tangential_bar = (gradient[pa + 1] * cosine - gradient[pa] * sine) * radius / norm
    norm_bar = (gradient[inc] - (1 - fraction)) * exponent_derivative / fraction +
        (power - 2) / norm
    gradient[inc] = radial_bar * radius + 2
    gradient[pa] = norm_bar * cosine - tangential_bar * sine
    gradient[pa + 1] = norm_bar * sine + tangential_bar * cosine
    return 2log_radius + log(exponent_derivative / (fraction * norm))
end

"""
An orthogonal map from Fourier coefficients that are fixed on the sky to the `latents` (radius by
azimuth) of a disc. Columns 2m - 1 and 2m rotate by `sign` m times the position angle, and all are
then multiplied by the transpose of `basis`. The position angle has the coordinates `pa` and
`pa` + 1, and is zero if `pa` is 0.
"""
struct LatentRotation
    latents::Matrix{Int}
    basis::Matrix{Float64}
    pair_count::Int
    sign::Float64
    pa::Int
    prior::Prior
end

function LatentRotation(fields::Dict{String, Any}, priors::Vector{Prior})
    basis, pa = fields["basis"]::Matrix{Float64}, Hyperparameter(fields, "pa", priors)
    latents = reshape(fields["latents"]::Vector{Int} .+ 1, :, size(basis, 1))
    pair_count, sign = fields["pair_count"]::Int, fields["sign"]::Float64
    return LatentRotation(latents, basis, pair_count, sign, pa.coordinate, pa.prior)
end

const RotationCache = Tuple{Dual{2}, Matrix{Float64}}

"Return the rotation angle of order 1 (rad), as a dual in the coordinates of the position angle."
function compute_angle((; pa, prior, sign)::LatentRotation, x::Vector{Float64})
    pa == 0 && return Dual{2}(0.0)
    a, b = seed_duals((x[pa], x[pa + coordinate_count(prior) - 1]))
    return constrain_coordinates(prior, a, b)[1] * deg2rad(sign)
end

function rotate_pairs!(coefficients::Matrix{Float64}, pair_count::Int, angle::Float64)
    for m in 1:pair_count
        sine, cosine = sincos2pi(m * angle / 2π)
        for k in axes(coefficients, 1)
            a, b = coefficients[k, 2m - 1], coefficients[k, 2m]
            coefficients[k, 2m - 1] = cosine * a - sine * b
            coefficients[k, 2m] = sine * a + cosine * b
        end
    end
    return coefficients
end

"Apply `rotation` or its `inverse` to `x`, and return the angle and the rotated coefficients."
function reparameterize!(x::Vector{Float64}, rotation::LatentRotation, inverse::Bool)
    (; latents, basis, pair_count), angle = rotation, compute_angle(rotation, x)
    coefficients = inverse ? x[latents] * basis : x[latents]
    rotate_pairs!(coefficients, pair_count, inverse ? -angle.value : angle.value)
    x[latents] = inverse ? coefficients : coefficients * basis'
    return angle, coefficients
end

function backpropagate_map!(
        gradient::Vector{Float64}, rotation::LatentRotation, (angle, C)::RotationCache
    )
    (; latents, basis, pair_count, pa) = rotation
    C_bar, angle_bar = gradient[latents] * basis, 0.0
    for m in 1:pair_count, k in axes(C, 1)
        angle_bar += m * (C_bar[k, 2m] * C[k, 2m - 1] - C_bar[k, 2m - 1] * C[k, 2m])
    end
    gradient[latents] = rotate_pairs!(C_bar, pair_count, -angle.value)
    for k in 1:(pa == 0 ? 0 : coordinate_count(rotation.prior))
        gradient[pa + k - 1] += angle_bar * angle.partials[k]
    end
    return 0.0
end
