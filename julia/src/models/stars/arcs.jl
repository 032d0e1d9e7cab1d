# The visible surface as arcs of parallels. Poleward of the parallel that touches the limb lies a
# cap of full circles. Between it and its southern mirror image lies a band, whose arcs end on the
# limb. Every integrand is then analytic, so Gauss's rule converges geometrically. A parallel and
# its mirror image have the same flux, and only the half at x > 0 is stored.

"""
The variations that the surface's nodes must resolve: fringes of up to `phase` radians per
equatorial radius, a limb law of degree `limb_degree` and a brightness proportional to temperature
to the power `temperature_exponent`, to `digits` digits.
"""
struct ArcRule
    phase::Float64
    limb_degree::Int
    temperature_exponent::Float64
    digits::Int
end

"""
The convergence rate, in e-folds per degree, of polynomials on [-1, 1] to a function that is
singular at `z`.
"""
compute_convergence_rate(z::Complex) = acosh(max((sqrt(abs2(z - 1)) + sqrt(abs2(z + 1))) / 2, 1.0))

# A rule's error is about the integrand's size at a distance `depth` from the real axis, times
# exp(-degree · rate). That depth is nearly optimal for the fringes.
get_e_folds(rule::ArcRule) = rule.digits * log(10) - 2
compute_contour_depth(rule::ArcRule) = min(0.87 * cbrt(3 * get_e_folds(rule) / rule.phase), 3.0)

"The polynomial degree that resolves the fringes along ±`half_angle` of a circle of this `radius`."
function estimate_fringe_degree(
        rule::ArcRule, depth::Float64, sinh_depth::Float64, radius::Float64, half_angle::Float64
    )
    e_fold_count =
        rule.phase * radius * sinh_depth + (rule.limb_degree + 1) * depth + get_e_folds(rule)
    depth_ratio = depth / max(half_angle, 1.0e-3)
    return e_fold_count / (half_angle > π ? depth : fast_log(depth_ratio + sqrt(1 + depth_ratio^2)))
end

"The numbers of parallels in the cap and in the northern half of the band."
function choose_parallel_counts(rule::ArcRule, spin::Float64, sin_edge::Float64, cos_edge::Float64)
    depth = compute_contour_depth(rule)
    estimate_degree(half_angle) = estimate_fringe_degree(rule, depth, sinh(depth), 1.0, half_angle)
    # The effective gravity vanishes at cos ψ = i·`singularity`, which nears the equator towards
    # break-up.
    singularity = max(sqrt((1 - spin) / (3spin + 1.0e-12)), 0.003)
    e_fold_count = get_e_folds(rule) - 3 + sqrt(spin * rule.temperature_exponent) * 1.5
    cap_singularity = (complex(0, 2 * singularity) - (1 + cos_edge)) / max(1 - cos_edge, 1.0e-6)
    get_band_rate(x) =
        compute_convergence_rate(complex(1, asinh(x / max(cos_edge, 1.0e-6)) / (π / 4)))
    cap_degree = e_fold_count / compute_convergence_rate(cap_singularity)
    band_degree = e_fold_count / get_band_rate(singularity)
    # Nearly equator-on, the arcs' endpoints move rapidly around the pole, but over a small area.
    endpoint_rate = get_band_rate(max(sin_edge, 1.0e-4))
    endpoint_count = (rule.digits * log(10) + log(3 * sin_edge^3 + 1.0e-300)) / (2 * endpoint_rate)
    cap = hypot(estimate_degree(atan(sin_edge, cos_edge)) / 4, cap_degree / 2)
    band = max(hypot(estimate_degree(π / 4) / 2, band_degree / 2), endpoint_count)
    return round_up_rule_size(cap), round_up_rule_size(band)
end

"""
An arc from azimuth 0, which faces the observer, to `half_angle`, in the northern (`hemisphere` = 1)
or southern (-1) hemisphere.
"""
struct Arc{T}
    parallel::Parallel{T}
    hemisphere::Int
    half_angle::T
    measure::T  # its quadrature weight in cos ψ
    is_full_circle::Bool
end

function build_visible_arcs(rule::ArcRule, spin::T, sin_inc::T, cos_inc::T) where {T}
    edge = solve_limb_parallel(spin, sin_inc, cos_inc)
    cap, band =
        choose_parallel_counts(rule, primal(spin), primal(edge.sin_psi), primal(edge.cos_psi))
    arcs = sizehint!(Arc{T}[], cap + 2band)
    cap_height = edge.sin_psi^2 / (1 + edge.cos_psi)
    for (node, weight) in zip(get_gauss_legendre_rule(cap)...)
        fraction = (node + 1) / 2
        cosine = 1 - fraction * cap_height
        sine = edge.sin_psi * sqrt(fraction * (1 + cosine) / (1 + edge.cos_psi))
        push!(arcs, Arc{T}(Parallel(spin, sine, cosine), 1, T(π), cap_height * (weight / 2), true))
    end
    # cos ψ = cos ψ_edge · cos τ removes the square root with which arcs grow away from the edge.
    edge_ratio = edge.gravity_factor / edge.height
    for (node, weight) in zip(get_gauss_legendre_rule(band)...)
        sin_tau, cos_tau = sincos2pi((node + 1) / 8)
        p = Parallel(
            spin, sqrt(edge.sin_psi^2 + (edge.cos_psi * sin_tau)^2), edge.cos_psi * cos_tau
        )
        # Written against the edge, this has no 0/0 pole-on or equator-on.
        cos_half_angle = cos_tau * edge_ratio * edge.sin_psi * p.height /
            (p.gravity_factor * p.sin_psi)
        half_angle, measure = acos(cos_half_angle), edge.cos_psi * (sin_tau * weight * π / 4)
        push!(
            arcs, Arc{T}(p, 1, π - half_angle, measure, false),
            Arc{T}(p, -1, half_angle, measure, false)
        )
    end
    return arcs
end

const HALF_ARC_RULES = LockedCache{Int, NTuple{2, Vector{Float64}}}()

"""
`n` nodes and weights on [0, 1] for an even function: the midpoint rule if `is_periodic`, else
Gauss's.
"""
get_half_arc_rule(n::Int, is_periodic::Bool) = get!(HALF_ARC_RULES, is_periodic ? -n : n) do
    is_periodic && return (collect(((1:n) .- 0.5) ./ n), fill(1 / n, n))
    map(part -> part[(n + 1):2n], get_gauss_legendre_rule(2n))
end

"The half of the visible surface at x > 0."
function build_visible_surface(
        rule::ArcRule, spin::T, inc::T, beta::Union{T, Nothing}, u::Vector{T}; keywords...
    ) where {T}
    sine, cosine = sincos_degrees(inc)
    # Beyond 0° to 90° the image is the same, or flipped vertically.
    sin_sign, cos_sign = primal(sine) < 0 ? -1 : 1, primal(cosine) < 0 ? -1 : 1
    sin_inc, cos_inc, orientation = sin_sign * sine, cos_sign * cosine, sin_sign * cos_sign
    arcs, depth = build_visible_arcs(rule, spin, sin_inc, cos_inc), compute_contour_depth(rule)
    sinh_depth = sinh(depth)
    counts = map(arcs) do arc
        half_angle = arc.is_full_circle ? 2π : primal(arc.half_angle)
        degree = estimate_fringe_degree(
            rule, depth, sinh_depth, primal(arc.parallel.sin_psi), half_angle
        )
        ceil(Int, degree / (arc.is_full_circle ? 2 : 4))
    end
    surface = Surface(sum(counts), count(arc -> arc.hemisphere > 0, arcs), u; keywords...)
    pole_flux, k, zone = compute_polar_flux(spin, beta), 0, 0
    for (arc, n) in zip(arcs, counts)
        p = arc.parallel
        if arc.hemisphere > 0
            flux = surface.flux[zone += 1] = compute_surface_flux(spin, p, beta) / pole_flux
            surface.temperature[zone] = compute_temperature_ratio(flux)
        end
        set_arc_elements!(
            surface, k, arc, get_half_arc_rule(n, arc.is_full_circle)..., sin_inc, cos_inc,
            orientation
        )
        surface.zone_ends[zone] = k += n
    end
    return surface
end

"Fill the elements of `surface` that follow index `offset`."
function set_arc_elements!(
        surface::Surface{T}, offset::Int, arc::Arc{T}, nodes, weights, sin_inc, cos_inc,
        orientation
    ) where {T}
    p = arc.parallel
    radial_normal, axial_normal = get_normal(p)
    centre = (orientation * arc.hemisphere) * axial_normal * sin_inc
    y_amplitude = -orientation * p.sin_psi * cos_inc
    inverse_norm = inv(sqrt(radial_normal * radial_normal + axial_normal * axial_normal))
    mu_mean = arc.hemisphere * axial_normal * cos_inc * inverse_norm
    mu_amplitude = radial_normal * sin_inc * inverse_norm
    # The area of an element is |normal|/height · d(cos ψ) dφ.
    area = arc.measure * arc.half_angle / (inverse_norm * p.height)
    turns = arc.half_angle * (1 / 2π)
    return @inbounds for j in eachindex(nodes)
        s, c = sincos2pi(turns * nodes[j])
        mu = mu_mean + mu_amplitude * c
        set_element!(
            surface, offset + j, p.sin_psi * s, centre + y_amplitude * c, weights[j] * area * mu,
            mu
        )
    end
end
