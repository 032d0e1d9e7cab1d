# The extent of a flared disc's emission, which sets the size of its grid.

const FLARED_CUTOFF_SIGMAS = 6.0  # 3e-9 of the flux lies beyond it
const MIN_GRID_SIGMAS = 3.0  # the extent that an explicit grid must cover

"A flared disc's geometry as `Float64`s, with lengths in ring radii."
struct FlaredGeometry
    radius::Float64  # mas
    sigma::Float64
    skew::Float64
    aspect::Float64
    flaring::Float64
    sincos_inc::NTuple{2, Float64}
    sincos_pa::NTuple{2, Float64}
end

FlaredGeometry(disk::FlaredDisk) = FlaredGeometry(
    primal(disk.radius), primal(disk.fwhm) / (FWHM_PER_SIGMA * primal(disk.radius)),
    primal(disk.skew), primal(disk.aspect), primal(disk.flaring),
    sincos_degrees(primal(disk.inc)), sincos_degrees(primal(disk.pa))
)

"""
The apparent radius that is `sigmas` standard deviations from the ring: outside if positive, inside
if negative.
"""
compute_cutoff_radius((; sigma, skew)::FlaredGeometry, sigmas) =
    max(1 + sigmas * sigma / hypot(1, min(skew * sign(sigmas), 0)), 0.0)

"The mid-plane radius, where cos θ = `cosine`, at which the apparent radius is `r`."
function solve_midplane_radius(geometry::FlaredGeometry, r::Float64, cosine::Float64)
    (; aspect, flaring, sincos_inc) = geometry
    function compute_residual(rho)
        height = compute_surface_height(rho^2 + 1.0e-30, aspect, flaring)
        return compute_apparent_radius(rho^2, rho * cosine, height, sincos_inc[1]) - r
    end
    low, high = 0.0, sqrt(2) * r  # the apparent radius is never below ρ/√2
    low_residual, high_residual = compute_residual(low), compute_residual(high)
    low_residual < 0 || return 0.0
    for _ in 1:60  # the Illinois method
        rho = (low * high_residual - high * low_residual) / (high_residual - low_residual)
        value = compute_residual(rho)
        abs(value) > 1.0e-10r || return rho
        low, low_residual = value * high_residual < 0 ? (high, high_residual) :
            (low, low_residual / 2)
        high, high_residual = rho, value
    end
    return high
end

"""
A circle in the mid-plane that contains the disc out to `sigmas`: its centre on the minor axis, and
its radius, in mas.
"""
function compute_bounding_circle(geometry::FlaredGeometry, sigmas::Float64)
    r, sin_inc = compute_cutoff_radius(geometry, sigmas), geometry.sincos_inc[1]
    near_height, far_height = map((1.0, -1.0)) do cosine
        compute_surface_height(
            solve_midplane_radius(geometry, r, cosine)^2, geometry.aspect, geometry.flaring
        )
    end
    radius = sqrt(max(r^2 - min(near_height^2, far_height^2), 0.0)) +
        abs(sin_inc * (near_height - far_height)) / 2
    return geometry.radius .* (-sin_inc * (near_height + far_height) / 2, radius)
end

"The North-South and East-West half-widths (mas) of a bounding circle, projected on the sky."
function compute_half_widths(geometry::FlaredGeometry, (centre, radius))
    cos_inc = geometry.sincos_inc[2]
    return map((reverse(geometry.sincos_pa), geometry.sincos_pa)) do (a, b)
        abs(centre * cos_inc * b) + radius * hypot(a, cos_inc * b)
    end
end

function check_grid(disk::FlaredDisk)
    (; npix, pixel_scale_mas) = disk
    npix === nothing || (2 <= npix <= MAX_GRID_SIDE && iseven(npix)) || return format_violation(
        :npix, npix, "even, so that no pixel lies on the star, and in [2, ", MAX_GRID_SIDE, "]"
    )
    pixel_scale_mas === nothing && return nothing
    0 < pixel_scale_mas < Inf ||
        return format_violation(:pixel_scale_mas, pixel_scale_mas, "> 0 and finite")
    geometry = FlaredGeometry(disk)
    required_width = 2 *
        maximum(compute_half_widths(geometry, compute_bounding_circle(geometry, MIN_GRID_SIGMAS)))
    grid_width = something(npix, MAX_GRID_SIDE) * pixel_scale_mas
    required_width <= grid_width && return nothing
    return string(
        "the grid is ", round(grid_width; sigdigits = 4), " mas wide and cuts off the disc, ",
        "which needs ", round(required_width; sigdigits = 4), " mas; ",
        "enlarge it, or omit npix and pixel_scale_mas"
    )
end
