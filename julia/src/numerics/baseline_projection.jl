"""
    project_stations(positions, latitude, declination, hour_angles) -> (u, v)

Project station positions on the sky plane of a target.

# Arguments
- `positions`: one row per station, in metres east, north and up.
- `latitude`: the latitude of the array, in degrees.
- `declination`: the declination of the target, in degrees.
- `hour_angles`: the hour angles of the target, in hours.

# Returns
Matrices `u` (east) and `v` (north) in metres, with one row per hour angle and one column per
station. A baseline is the difference of two columns.
"""
function project_stations(positions::AbstractMatrix, latitude, declination, hour_angles)
    abs(declination) <= 90 ||
        throw_input_error("declination must be in [-90, 90] degrees, got $declination")
    sin_lat, cos_lat = sincosd(latitude)
    sin_dec, cos_dec = sincosd(declination)
    u = Matrix{Float64}(undef, length(hour_angles), size(positions, 1))
    v = similar(u)
    for (frame, hours) in enumerate(hour_angles)
        sin_ha, cos_ha = sincosd(15 * hours)
        sin_lat * sin_dec + cos_lat * cos_dec * cos_ha > 0 || throw_input_error(
            "a target at declination $(declination)° is below the horizon at hour angle " *
                "$(round(hours; digits = 2)) h and latitude $(round(latitude; digits = 1))°",
        )
        for station in axes(positions, 1)
            east, north, up = view(positions, station, :)
            meridian_component = cos_lat * up - sin_lat * north
            polar_component = sin_lat * up + cos_lat * north
            u[frame, station] = sin_ha * meridian_component + cos_ha * east
            v[frame, station] =
                sin_dec * (sin_ha * east - cos_ha * meridian_component) + cos_dec * polar_component
        end
    end
    return u, v
end

"""
    compute_hour_angle(mjd, ra, longitude)

Return the hour angle of a target, from -12 to 12 h. The Earth rotation angle approximates sidereal
time, which is accurate to a few seconds for J2000 coordinates.

# Arguments
- `mjd`: the time, as a Modified Julian Date.
- `ra`: the right ascension, in degrees.
- `longitude`: the east longitude of the array, in degrees.
"""
function compute_hour_angle(mjd, ra, longitude)
    rotation = 360 * (0.779057273264 + 1.00273781191135448 * (mjd - 51544.5))
    return (mod(rotation + longitude - ra + 180, 360) - 180) / 15
end
