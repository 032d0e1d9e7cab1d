# The quantities that are reported and plotted for a `LineDisk`.

"The speed (km/s) of a circular orbit of 1 au around 1 M☉."
const SOLAR_ORBITAL_SPEED = 29.785

"""
    compute_velocity_field(disk, dra, ddec) -> Array

Return the line-of-sight velocity (km/s), including `v_sys`. It is NaN outside the disc's profile.

# Arguments
- `disk`: a `LineDisk`.
- `dra`, `ddec`: the positions East and North of the phase centre (mas). They broadcast together.
"""
function compute_velocity_field(disk::LineDisk, dra, ddec)
    node = promote_and_validate(disk)::LineDisk{Float64}
    law, (inner_radius, outer_radius) = VelocityLaw(node), get_nominal_support(node.profile)
    (sin_pa, cos_pa), (sin_inc, cos_inc) = sincos_degrees(node.pa), sincos_degrees(node.inc)
    return broadcast(dra .- node.dra, ddec .- node.ddec) do east, north
        x, y = east * sin_pa + north * cos_pa, (east * cos_pa - north * sin_pa) / cos_inc
        radius = hypot(x, y)
        inner_radius <= radius <= outer_radius || return NaN
        rotation, outflow = compute_speeds(law, radius)
        node.v_sys + sin_inc * (rotation * x + outflow * y) / (radius + RADIUS_EPSILON)
    end
end

"The flux of `disk` at each of `wavelengths` (m), in the scene's flux unit."
function compute_line_flux(disk::LineDisk, wavelengths::Vector{Float64})
    emission = compute_emission(promote_and_validate(disk), Context{Float64}(wavelengths))
    return (emission::Emission{Float64}).flux .+ zero(wavelengths)
end

"The innermost `System` of `scene` that contains `disk`, or `nothing`."
function find_enclosing_system(@nospecialize(scene), disk::LineDisk)
    enclosing = Ref{Any}(nothing)
    walk_tree(scene, nothing) do _, @nospecialize(system)
        system isa System &&
            walk_tree((_, x) -> x === disk && (enclosing[] = system), system, nothing)
    end
    return enclosing[]
end

"The total flux of `system` at `wavel` (m), without its lines and line discs."
function compute_continuum_flux(system::System{T}, wavel::Float64) where {T}
    values, ranges = parameter_values(system)::Vector{T}, parameter_paths(system)
    walk_tree(system) do path, @nospecialize(node)
        node isa Line && (values[ranges[join_path(path, :amplitude)]] .= zero(T))
    end
    no_channels = LineResponse(:deferred, Float64[], Float64[], Float64[], 0.0)
    context = Context(Context{T}([wavel]; epochs = [J2000_MJD]); response = no_channels)
    continuum = remap(system, ParameterCursor(values, 0, false))
    return (compute_emission(continuum, context)::Emission{T}).total[1]
end

const J2000_MJD = 51544.5  # any epoch serves, since positions do not affect fluxes

function compute_derived(disk::LineDisk, @nospecialize(scene))
    mass_parallax = disk.r_in * (disk.v_in / SOLAR_ORBITAL_SPEED)^2
    system = find_enclosing_system(scene, disk)
    system === nothing && return (; mass_parallax)
    continuum = compute_continuum_flux(system, primal(compute_line_center(disk)))
    return (; equivalent_width = disk.strength / continuum, mass_parallax)
end
