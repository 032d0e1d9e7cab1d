# The shape and flux of a rigid rotator (Espinosa Lara & Rieutord 2011, A&A 533, A43). Lengths are
# in equatorial radii and `spin` is ω². A parallel is named by its distance from the axis, ρ = sin
# ψ, since the surface 1/r + ω²ρ²/2 = 1 + ω²/2 is then explicit, and far smoother in ψ than in
# colatitude.

"""
One parallel of the northern hemisphere. `height` is z/cos ψ, and `gravity_factor` the fraction of
gravity towards the axis that the centrifugal force does not cancel. The normal lies along
(`gravity_factor` sin ψ, `height` cos ψ).
"""
struct Parallel{T}
    sin_psi::T
    cos_psi::T
    radius::T
    height::T
    gravity_factor::T
end

@inline function Parallel(spin::T, sin_psi::T, cos_psi::T) where {T}
    oblateness_term = spin * (cos_psi * cos_psi)
    radius = inv(1 + 0.5 * oblateness_term)
    height = radius * sqrt(1 - spin * (sin_psi * sin_psi) * (1 + 0.25 * oblateness_term))
    return Parallel{T}(sin_psi, cos_psi, radius, height, 1 - spin * (radius * radius * radius))
end

compute_polar_radius(spin) = inv(1 + spin / 2)

"The normal's components away from the axis and along it: r³ times the effective gravity."
@inline get_normal(p::Parallel) = (p.gravity_factor * p.sin_psi, p.height * p.cos_psi)

"The parallel at a colatitude with this sine and this (non-negative) cosine."
function solve_parallel(spin, sine::Float64, cosine::Float64)
    radius = find_root_newton(0.6, 0.6, 1.0, (spin,)) do r, spin
        1 + spin * (1 - (r * sine)^2) / 2 - inv(r)
    end
    # cos ψ follows from z = r cos θ, in a way that stays exact at the equator.
    rho = radius * sine
    cos_psi = sqrt(max(1 - rho^2, zero(rho)) + 1.0e-100) * (cosine > 1.0e-7)
    height = Parallel(spin, rho, cos_psi).height
    return Parallel(spin, rho, radius * cosine / height)
end

"The last parallel that is entirely visible, for a line of sight in the northern hemisphere."
function solve_limb_parallel(spin, sin_inc, cos_inc)
    guess, parameters = atan(primal(sin_inc), primal(cos_inc)), (spin, sin_inc, cos_inc)
    max_angle = π / 2 + 1.0e-9
    angle = find_root_newton(guess, 0.0, max_angle, parameters) do angle, spin, sin_inc, cos_inc
        radial_normal, axial_normal =
            get_normal(Parallel(spin, reverse(sincos2pi(angle * (1 / 2π)))...))
        cos_inc * axial_normal - sin_inc * radial_normal
    end
    return Parallel(spin, reverse(sincos2pi(angle * (1 / 2π)))...)
end

const ATANH_SERIES = ntuple(k -> 1 / (2k + 1), 8)

"""
-(cos θ + ln tan(θ/2)) for cot θ = `cot`. Near the equator its terms cancel, so there it is a
series.
"""
@inline function evaluate_colatitude_function(cot)
    cosecant = sqrt(1 + cot * cot)
    cosine = cot / cosecant
    primal(cosine) < 0.1 &&
        return cosine * cosine * cosine * evalpoly(cosine * cosine, ATANH_SERIES)
    return fast_log(cot + cosecant) - cosine
end

"tan²ϑ/tan²θ, the factor by which the flux departs from von Zeipel's law."
function compute_flux_correction(spin, p::Parallel)
    z, rho = p.height * p.cos_psi, p.sin_psi
    primal(rho) < 1.0e-7 && return exp(2 * (1 - p.gravity_factor) / 3)
    primal(z) < 1.0e-7 && return p.gravity_factor^(-2 / 3)
    cot = z / rho
    target = evaluate_colatitude_function(cot) - spin * (z * z * z) * (1 / 3)
    # The initial guess interpolates the limits at the equator and at the pole.
    gravity = primal(p.gravity_factor)
    ratio = cbrt(gravity + (1 - gravity)^2 * (primal(z) / primal(p.radius))^2 / 2)
    shifted_cot = find_root_newton(
        (x, target) -> evaluate_colatitude_function(x) - target,
        primal(cot) * ratio, 0.0, primal(cot) * (1 + 1.0e-9), (target,)
    )
    return (cot / shifted_cot)^2
end

"""
The bolometric flux of a parallel, on an arbitrary scale. The temperature is proportional to
g^`beta`, or follows Espinosa Lara & Rieutord if `beta` is `nothing`.
"""
function compute_surface_flux(spin::T, p::Parallel{T}, beta::Union{T, Nothing}) where {T}
    radial_normal, axial_normal = get_normal(p)
    gravity = sqrt(radial_normal * radial_normal + axial_normal * axial_normal) / p.radius^3
    return beta === nothing ? compute_flux_correction(spin, p) * gravity : gravity^(4 * beta)
end

compute_polar_flux(spin, beta) =
    compute_surface_flux(spin, Parallel(spin, zero(spin), one(spin)), beta)

"The bolometric flux of the equator, relative to the pole's."
compute_equatorial_flux(spin, beta) =
    compute_surface_flux(spin, Parallel(spin, one(spin), zero(spin)), beta) /
    compute_polar_flux(spin, beta)

compute_temperature_ratio(flux) = sqrt(sqrt(flux))
