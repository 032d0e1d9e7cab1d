# The physical scale of a `GravityDarkenedStar`, in the nominal solar units of IAU 2015 B3.

const SOLAR_RADIUS_KM = 695_700.0
const SOLAR_TEMPERATURE = 5772.0
const SURFACE_NODE_COUNT = 48

"The area of the whole surface, and its integral of the flux relative to the pole's."
function integrate_surface(spin::T, beta::Union{T, Nothing}) where {T}
    area = power = zero(T)
    for (node, weight) in zip(get_gauss_legendre_rule(SURFACE_NODE_COUNT)...)
        sine, cosine = sincos2pi((node + 1) / 8)
        p = Parallel(spin, T(sine), T(cosine))
        zone_area = π^2 * weight * sine * hypot(get_normal(p)...) / p.height
        area += zone_area
        power += zone_area * compute_surface_flux(spin, p, beta)
    end
    return area, power / compute_polar_flux(spin, beta)
end

"Append the derived quantities that `star.parallax`, and its `t_pole` and `period`, determine."
function append_physical_scale!(values::Vector, star::GravityDarkenedStar{T}) where {T}
    spin = star.omega^2
    radius = star.diam_eq / 2 / star.parallax::T * KM_PER_AU
    polar_radius = radius * compute_polar_radius(spin)
    push!(values, :radius_eq => radius / SOLAR_RADIUS_KM)
    push!(values, :radius_pole => polar_radius / SOLAR_RADIUS_KM)
    if star.t_pole !== nothing
        area, power = integrate_surface(spin, get_beta(star))
        polar_flux = (star.t_pole::T / SOLAR_TEMPERATURE)^4
        push!(values, :luminosity => power / 4π * (radius / SOLAR_RADIUS_KM)^2 * polar_flux)
        push!(values, :t_eff => star.t_pole::T * compute_temperature_ratio(power / area))
    end
    star.period === nothing && return values
    speed = 2π * radius / (SECONDS_PER_DAY * star.period::T)
    gravitational_parameter = speed^2 * radius / spin  # ω² = v²R/GM
    push!(values, :v_eq => speed)
    push!(values, :vsini => speed * abs(sincos_degrees(star.inc)[1]))
    push!(values, :mass => gravitational_parameter / SOLAR_GM)
    return push!(values, :logg_pole => log10(1.0e5 * gravitational_parameter / polar_radius^2))
end
