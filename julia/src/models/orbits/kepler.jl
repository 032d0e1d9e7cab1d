"""
    KeplerOrbit(period, dt_peri, ecc, inc, omega, Omega, a_mas, t_ref=0.0; k_primary=nothing,
        k_secondary=nothing, gamma=0.0, omega_dot=0.0, parallax=nothing)

The orbit of a secondary about its primary.

# Arguments
- `period`: the period (days), > 0.
- `dt_peri`: the time of periastron after `t_ref` (days).
- `ecc`: the eccentricity, in [0, 1).
- `inc`: the inclination (degrees). Below 90°, the position angle increases with time.
- `omega`: the secondary's argument of periastron (degrees).
- `Omega`: the position angle of the node at which the secondary recedes (degrees).
- `a_mas`: the semimajor axis (mas), >= 0.
- `t_ref=0.0`: the reference time (MJD); a setting.
- `k_primary=nothing`, `k_secondary=nothing`: the semi-amplitudes of the velocities (km/s), >= 0.
- `gamma=0.0`: the systemic velocity (km/s), positive when receding.
- `omega_dot=0.0`: the apsidal motion (degrees a day). `omega` applies at the time of periastron.
- `parallax=nothing`: the parallax (mas), > 0. With both amplitudes it is derived instead.
"""
@node struct KeplerOrbit
    period
    dt_peri
    ecc
    inc
    omega
    Omega
    a_mas
    t_ref::Float64 = 0.0
    k_primary::Part = nothing
    k_secondary::Part = nothing
    gamma = 0.0
    omega_dot = 0.0
    parallax::Part = nothing
end

fault(orbit::KeplerOrbit) = @first_error(
    check_value(0 <= orbit.ecc < 1, :ecc, orbit.ecc, "in [0, 1)"),
    check_positive(orbit, :period, :parallax), negative_field(orbit, :a_mas),
    check_amplitude(orbit, :k_primary), check_amplitude(orbit, :k_secondary),
    check_value(
        orbit.parallax === nothing || orbit.k_primary === nothing || orbit.k_secondary === nothing,
        :parallax, orbit.parallax, "omitted if both amplitudes are given, since they determine it"
    )
)

@inline function check_amplitude(orbit::KeplerOrbit, name::Symbol)
    value = getfield(orbit, name)
    return check_value(value === nothing || value isa Real && value >= 0, name, value, ">= 0")
end

"The eccentric anomaly E for which E - `ecc` sin E is `mean_anomaly`, which lies in [-π, π]."
function solve_kepler_equation(mean_anomaly::T, ecc::T) where {T}
    m, e = primal(mean_anomaly), primal(ecc)
    guess, parameters = m + 0.85e * sign(m), (mean_anomaly, ecc)
    return find_root_newton(guess, m - 1, m + 1, parameters) do anomaly, mean_anomaly, ecc
        anomaly - ecc * sincos2pi(anomaly * (1 / 2π))[1] - mean_anomaly
    end
end

function validate_time(orbit::KeplerOrbit, mjd::Float64)
    isnan(mjd) && throw_input_error(
        "a scene with an orbit needs a time: pass mjd, or take a snapshot with at(mjd)"
    )
    mjd == 0 && orbit.t_ref > 10_000 && throw_input_error(
        "an orbit needs the time of each sample, got mjd=0, as in data without times"
    )
    abs(mjd - orbit.t_ref) < 2.0e6 || throw_input_error(
        "mjd and t_ref must both be MJD (JD - 2400000.5), got ", mjd, " and ", orbit.t_ref
    )
    return nothing
end

"The sine and the cosine of the eccentric anomaly at `mjd`."
@inline function compute_eccentric_sincos(orbit::KeplerOrbit, mjd::Float64)
    validate_time(orbit, mjd)
    cycles = (mjd - orbit.t_ref - orbit.dt_peri) / orbit.period
    anomaly = solve_kepler_equation(2π * (cycles - round(primal(cycles))), orbit.ecc)
    return sincos2pi(anomaly * (1 / 2π))
end

has_apsidal_motion(orbit::KeplerOrbit) = requires_gradient(orbit.omega_dot) || orbit.omega_dot != 0

"The change of `omega` (degrees) from the time of periastron to `mjd`."
compute_apsidal_angle(orbit::KeplerOrbit, mjd::Float64) =
    orbit.omega_dot * (mjd - orbit.t_ref - orbit.dt_peri)

"""
The secondary's offset East, North and away from the observer at each of `times`, in semimajor axes.
"""
function compute_unit_positions(orbit::KeplerOrbit{T}, times::Vector{Float64}) where {T}
    sin_node, cos_node = sincos_degrees(orbit.Omega)
    sin_inc, cos_inc = sincos_degrees(orbit.inc)
    node = (sin_node, cos_node, zero(T))
    transverse = (cos_node * cos_inc, -sin_node * cos_inc, sin_inc)
    axis_ratio = sqrt(1 - orbit.ecc^2)
    function compute_axes(omega)
        sin_peri, cos_peri = sincos_degrees(omega)
        return cos_peri .* node .+ sin_peri .* transverse,
            axis_ratio .* (cos_peri .* transverse .- sin_peri .* node)
    end
    fixed_axes = compute_axes(orbit.omega)
    return map(times) do mjd
        s, c = compute_eccentric_sincos(orbit, mjd)
        major, minor = has_apsidal_motion(orbit) ?
            compute_axes(orbit.omega + compute_apsidal_angle(orbit, mjd)) : fixed_axes
        (c - orbit.ecc) .* major .+ s .* minor
    end
end

const CONSTANT_ANGLES = (:node_pa, :inc, :apparent_inc)
const LINE_ANGLES = (:line_pa, :towards_primary)
const FRAME_ANGLES = (LINE_ANGLES..., :line_tilt, CONSTANT_ANGLES...)

wrap_angle(angle, period) = angle - period * floor(primal(angle) / period)

"One of the `FRAME_ANGLES` (degrees), with the secondary at `position`."
function compute_frame_angle(
        name::Symbol, orbit::KeplerOrbit{T}, (east, north, depth)::NTuple{3, T}
    ) where {T}
    name === :line_pa && return wrap_angle(rad2deg(atan(east, north)), 360)
    name === :towards_primary && return wrap_angle(rad2deg(atan(east, north)) + 180, 360)
    name === :line_tilt && return rad2deg(atan(depth, hypot(east, north)))
    name === :node_pa && return orbit.Omega
    name === :inc && return orbit.inc
    inc = wrap_angle(orbit.inc, 180)
    return inc > 90 ? 180 - inc : inc
end

"Return `dra`, `ddec` and `dz` (mas) and the `FRAME_ANGLES` at each of `times`."
function compute_orbit_frame(orbit, times)
    node = promote_and_validate(orbit)::KeplerOrbit{Float64}
    positions, columns = compute_unit_positions(node, times), Dict{String, Any}()
    for (axis, name) in enumerate(("dra", "ddec", "dz"))
        columns[name] = Float64[node.a_mas * position[axis] for position in positions]
    end
    for name in FRAME_ANGLES
        columns[string(name)] =
            Float64[compute_frame_angle(name, node, position) for position in positions]
    end
    return columns
end
