"A circular stellar disc of diameter `diam`. Subtypes define `get_limb_law`."
abstract type StellarDisk <: Shape end

"`(powers, amplitudes)` such that the brightness is Σ amplitudes[k] μ^powers[k]."
function get_limb_law end

check_limb_law(::StellarDisk) = nothing

fault(disk::StellarDisk) = @first_error(negative_field(disk, :diam), check_limb_law(disk))

get_unphysical_reason(disk::StellarDisk) = check_limb_brightness(get_limb_law(disk)...)

function check_limb_brightness(powers, amplitudes)
    min_brightness = minimum(mu -> sum(primal.(amplitudes) .* mu .^ primal.(powers)), 0:0.002:1)
    return min_brightness < -1.0e-12 ? "the limb darkening makes the brightness negative" : nothing
end

get_placement_roles(::StellarDisk) = (; diam = :size)

lower(disk::StellarDisk, context::Context) =
    build_disk_leaf(disk.diam, get_limb_law(disk)..., context)

"""
    UniformDisk(diam, flux=1.0, dra=0.0, ddec=0.0)

A disc of uniform brightness.

# Arguments
- `diam`: the diameter (mas), >= 0.
$PLACEMENT_DOC
"""
@shape struct UniformDisk <: StellarDisk
    diam
end

get_limb_law(::UniformDisk{T}) where {T} = T[0], T[1]

"""
    LimbDarkenedDisk(diam, u=(), flux=1.0, dra=0.0, ddec=0.0)

A disc of brightness 1 - Σ u[n] (1 - μ)ⁿ.

# Arguments
- `diam`: the diameter (mas), >= 0.
- `u=()`: up to $MAX_DISK_POWER limb-darkening coefficients.
$PLACEMENT_DOC
"""
@shape struct LimbDarkenedDisk <: StellarDisk
    diam
    u::Vector = ()
end

check_limb_coefficients(u::Vector) = check_range("length(u)", length(u), 0, MAX_DISK_POWER)

check_limb_law(disk::LimbDarkenedDisk) = check_limb_coefficients(disk.u)

get_limb_law(disk::LimbDarkenedDisk) = expand_polynomial_limb_law(disk.u)

function expand_polynomial_limb_law(u::Vector{T}) where {T}
    amplitudes = zeros(T, length(u) + 1)
    amplitudes[1] = 1
    for n in eachindex(u), k in 0:n
        amplitudes[k + 1] -= u[n] * ((-1)^k * binomial(n, k))
    end
    return T[k for k in 0:length(u)], amplitudes
end

"""
    QuadraticLimbDarkenedDisk(diam, q1, q2, flux=1.0, dra=0.0, ddec=0.0)

A disc of brightness 1 - u₁(1 - μ) - u₂(1 - μ)², with u₁ = 2√q1 q2 and u₂ = √q1 (1 - 2 q2)
(Kipping 2013).

# Arguments
- `diam`: the diameter (mas), >= 0.
- `q1`, `q2`: the limb-darkening parameters, in [0, 1].
$PLACEMENT_DOC
"""
@shape struct QuadraticLimbDarkenedDisk <: StellarDisk
    diam
    q1
    q2
end

"""
    SquareRootLimbDarkenedDisk(diam, q1, q2, flux=1.0, dra=0.0, ddec=0.0)

A disc of brightness 1 - c(1 - μ) - d(1 - √μ), with c = √q1 (1 - 2 q2) and d = 2√q1 q2
(Kipping 2013).

# Arguments
- `diam`: the diameter (mas), >= 0.
- `q1`, `q2`: the limb-darkening parameters, in [0, 1].
$PLACEMENT_DOC
"""
@shape struct SquareRootLimbDarkenedDisk <: StellarDisk
    diam
    q1
    q2
end

check_limb_law(disk::Union{QuadraticLimbDarkenedDisk, SquareRootLimbDarkenedDisk}) =
    @first_error(check_range(:q1, disk.q1, 0, 1), check_range(:q2, disk.q2, 0, 1))

compute_kipping_coefficients(disk) = sqrt(disk.q1) .* (2disk.q2, 1 - 2disk.q2)

get_limb_law(disk::QuadraticLimbDarkenedDisk) =
    expand_polynomial_limb_law([compute_kipping_coefficients(disk)...])

function get_limb_law(disk::SquareRootLimbDarkenedDisk{T}) where {T}
    d, c = compute_kipping_coefficients(disk)
    return T[0, 0.5, 1], T[1 - c - d, d, c]
end

"""
    PowerLawLimbDarkenedDisk(diam, alpha, flux=1.0, dra=0.0, ddec=0.0)

A disc of brightness μ^`alpha` (Hestroffer 1997).

# Arguments
- `diam`: the diameter (mas), >= 0.
- `alpha`: the exponent, in (-2, $MAX_DISK_POWER].
$PLACEMENT_DOC
"""
@shape struct PowerLawLimbDarkenedDisk <: StellarDisk
    diam
    alpha
end

check_limb_law((; alpha)::PowerLawLimbDarkenedDisk) =
    check_value(-2 < alpha <= MAX_DISK_POWER, :alpha, alpha, "in (-2, ", MAX_DISK_POWER, "]")

get_limb_law(disk::PowerLawLimbDarkenedDisk{T}) where {T} = T[disk.alpha], T[1]

"""
    ClaretLimbDarkenedDisk(diam, a, flux=1.0, dra=0.0, ddec=0.0)

A disc of brightness 1 - Σ a[k] (1 - μ^(k/2)), for k from 1 to 4 (Claret 2000).

# Arguments
- `diam`: the diameter (mas), >= 0.
- `a`: the four limb-darkening coefficients.
$PLACEMENT_DOC
"""
@shape struct ClaretLimbDarkenedDisk <: StellarDisk
    diam
    a::Vector
end

check_limb_law((; a)::ClaretLimbDarkenedDisk) =
    check_value(length(a) == 4, :a, a, "a vector of 4 coefficients")

get_limb_law((; a)::ClaretLimbDarkenedDisk{T}) where {T} = T[0, 0.5, 1, 1.5, 2], [1 - sum(a); a]
