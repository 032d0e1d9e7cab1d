# The radial velocities, masses and parallax of a `KeplerOrbit`. Speeds are in km/s.

const SOLAR_GM = 1.3271244e11  # km³/s²
const KM_PER_AU = 1.495978707e8
const SECONDS_PER_DAY = 86_400.0

"The semimajor axis (km) for each km/s of K_a + K_b, if the orbit were edge-on."
compute_axis_per_amplitude(orbit::KeplerOrbit) =
    orbit.period * SECONDS_PER_DAY * sqrt(1 - orbit.ecc^2) / 2π

compute_inclination_sine(orbit::KeplerOrbit) = abs(sincos_degrees(orbit.inc)[1])

"The total mass (M☉) of an orbit with the period of `orbit` and the semimajor axis `axis` (km)."
compute_total_mass(orbit::KeplerOrbit, axis) =
    4π^2 * axis^3 / (SOLAR_GM * (orbit.period * SECONDS_PER_DAY)^2)

"""
The semi-amplitudes of the primary and the secondary; `nothing` for one that is unknown. With a
`parallax`, either one determines the other.
"""
function get_amplitudes(orbit::KeplerOrbit{T}) where {T}
    primary, secondary = orbit.k_primary::Union{T, Nothing}, orbit.k_secondary::Union{T, Nothing}
    orbit.parallax === nothing && return primary, secondary
    axis = KM_PER_AU * orbit.a_mas / orbit.parallax::T
    total = axis * compute_inclination_sine(orbit) / compute_axis_per_amplitude(orbit)
    primary === nothing || return primary, total - primary
    return secondary === nothing ? (nothing, nothing) : (total - secondary, secondary)
end

"Whether the orbit has a velocity amplitude."
has_velocities(orbit::KeplerOrbit) = orbit.k_primary !== nothing || orbit.k_secondary !== nothing

"The secondary's fraction of the total mass, or `nothing` if it is unknown."
function get_mass_fraction(orbit::KeplerOrbit)
    primary, secondary = get_amplitudes(orbit)
    (primary === nothing || secondary === nothing || primary + secondary == 0) && return nothing
    return primary / (primary + secondary)
end

function get_unphysical_reason(orbit::KeplerOrbit)
    primary, secondary = get_amplitudes(orbit)
    (primary === nothing || secondary === nothing || min(primary, secondary) >= 0) && return nothing
    name = secondary < 0 ? :k_primary : :k_secondary
    return format_violation(
        name, max(primary, secondary), "<= ", primal(primary + secondary),
        " km/s, the sum of both amplitudes that parallax and the elements imply"
    )
end

function compute_derived(orbit::KeplerOrbit{T}) where {T}
    t_peri, (primary, secondary) = orbit.t_ref + orbit.dt_peri, get_amplitudes(orbit)
    if orbit.parallax !== nothing
        a_au = orbit.a_mas / orbit.parallax::T
    elseif primary !== nothing && secondary !== nothing
        projected_axis = (primary + secondary) * compute_axis_per_amplitude(orbit)
        a_au = projected_axis / (KM_PER_AU * compute_inclination_sine(orbit))
    elseif has_velocities(orbit)
        projected_axis = something(primary, secondary) * compute_axis_per_amplitude(orbit)
        return (; t_peri, mass_function = compute_total_mass(orbit, projected_axis))
    else
        return (; t_peri)
    end
    mass_total = compute_total_mass(orbit, KM_PER_AU * a_au)
    primary === nothing && return (; t_peri, a_au, mass_total)
    mass_secondary = mass_total * primary / (primary + secondary)
    mass_primary = mass_total - mass_secondary
    values = (; t_peri, a_au, mass_total, mass_primary, mass_secondary)
    orbit.parallax === nothing && return (; values..., parallax = orbit.a_mas / a_au)
    orbit.k_primary === nothing && return (; values..., k_primary = primary)
    return (; values..., k_secondary = secondary)
end

"A point at the fraction `anchor` of the separation from the primary of `orbit` to its secondary."
struct OrbitPoint{T}
    orbit::KeplerOrbit{T}
    anchor::T
end

"""
The radial velocity of `point` at each of `times`, positive when it recedes. An unknown amplitude
counts as 0.
"""
function compute_velocities((; orbit, anchor)::OrbitPoint{T}, times::Vector{Float64}) where {T}
    has_velocities(orbit) || return fill(orbit.gamma, length(times))
    primary, secondary = get_amplitudes(orbit)
    amplitude =
        anchor * something(secondary, zero(T))::T - (1 - anchor) * something(primary, zero(T))::T
    axis_ratio, fixed_angles = sqrt(1 - orbit.ecc^2), sincos_degrees(orbit.omega)
    scale = amplitude * axis_ratio
    return map(times) do mjd
        s, c = compute_eccentric_sincos(orbit, mjd)
        sin_peri, cos_peri = has_apsidal_motion(orbit) ?
            sincos_degrees(orbit.omega + compute_apsidal_angle(orbit, mjd)) : fixed_angles
        # cos(ν + ω) + e cos ω, in terms of the eccentric anomaly.
        orbit.gamma + scale * (axis_ratio * c * cos_peri - s * sin_peri) / (1 - orbit.ecc * c)
    end
end
