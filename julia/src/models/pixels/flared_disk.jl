# Scattered light from a skewed Gaussian ring on a flared surface (Blakely et al. 2024, Eqs. 2-9).

"""
A flared disc. Subtypes define `get_phase_function`, `get_phase_parameter`, `get_phase_width` and
`check_phase_parameter`.
"""
abstract type FlaredDisk <: Shape end

for (name, parameter, description) in (
        (:FlaredDiskHG, :g, "the asymmetry of a Henyey-Greenstein phase function, in (-1, 1)"),
        (:FlaredDiskGaussian, :sigma_theta, "the width of a Gaussian phase function (degrees)"),
        (:FlaredDiskPowerLaw, :n, "the exponent of the phase function cos(θ/2)ⁿ, >= 0"),
    )
    docstring = """
        $name($parameter; radius, fwhm, inc, pa, npix=nothing, pixel_scale_mas=nothing,
            skew=0.0, aspect=0.0, flaring=1.25, symmetric=0.0, flux=1.0, dra=0.0, ddec=0.0)

    Scattered light from a skewed Gaussian ring on a flared surface (Blakely et al. 2024). It is
    sampled on a pixel grid or, if `npix` and `pixel_scale_mas` are `nothing`, integrated.

    # Arguments
    - `$parameter`: $description.
    - `radius`, `fwhm`: the radius and the FWHM of the ring (mas), > 0.
    - `inc`: the inclination (degrees), in (-90, 90).
    - `pa`: the position angle of the major axis (degrees). The near side is at `pa` + 90.
    - `npix=nothing`: the number of pixels on each side; even.
    - `pixel_scale_mas=nothing`: the pixel size (mas), > 0.
    - `skew=0.0`: the skewness parameter of the radial profile.
    - `aspect=0.0`: the height of the surface at `radius`, divided by `radius`.
    - `flaring=1.25`: the exponent of the height as a function of radius, in [0, 5].
    - `symmetric=0.0`: an isotropic term added to the phase function, >= 0.
    $PLACEMENT_DOC
    """
    @eval begin
        @doc $docstring @shape struct $name <: FlaredDisk
            $parameter
            radius
            fwhm
            inc
            pa
            npix::Union{Int, Nothing} = nothing
            pixel_scale_mas::Union{Float64, Nothing} = nothing
            skew = 0.0
            aspect = 0.0
            flaring = 1.25
            symmetric = 0.0
        end
        get_phase_parameter(disk::$name) = disk.$parameter
    end
end

# Each takes the mid-plane position (x along the major axis, y towards the near side) and 1/ρ.
@inline function evaluate_henyey_greenstein(x, y, inverse_rho, g)
    distance = inv(fast_sqrt(1 + g * g - 2g * (y * inverse_rho)))
    return (1 - g * g) / 4π * distance^3
end
@inline evaluate_gaussian_phase(x, y, inverse_rho, sigma_theta) =
    fast_exp(-0.5 / deg2rad(sigma_theta)^2 * fast_atan(x, y)^2)
@inline function evaluate_power_law_phase(x, y, inverse_rho, n)
    # cos²(θ/2), in the form that keeps its precision on each side.
    one_plus_cosine = 1 + abs(y * inverse_rho)
    square = ifelse(primal(y) < 0, (x * inverse_rho)^2 / one_plus_cosine, one_plus_cosine)
    return fast_exp(n / 2 * fast_log(0.5 * square + 1.0e-200))
end

get_phase_function(::FlaredDiskHG) = evaluate_henyey_greenstein
get_phase_function(::FlaredDiskGaussian) = evaluate_gaussian_phase
get_phase_function(::FlaredDiskPowerLaw) = evaluate_power_law_phase

"The angle, in radians, over which the phase function changes."
get_phase_width(disk::FlaredDiskHG) = -log(max(abs(primal(disk.g)), 0.1))
get_phase_width(disk::FlaredDiskGaussian) = deg2rad(primal(disk.sigma_theta))
get_phase_width(disk::FlaredDiskPowerLaw) = 2 / sqrt(primal(disk.n) + 1)

check_phase_parameter(disk::FlaredDiskHG) = check_value(abs(disk.g) < 1, :g, disk.g, "in (-1, 1)")
check_phase_parameter(disk::FlaredDiskGaussian) = check_positive(disk, :sigma_theta)
check_phase_parameter(disk::FlaredDiskPowerLaw) = negative_field(disk, :n)

fault(disk::FlaredDisk) = @first_error(
    check_value(abs(disk.inc) < 90, :inc, disk.inc, "in (-90, 90), which excludes edge-on discs"),
    check_range(:flaring, disk.flaring, 0, 5),  # above 5 the surface self-intersects
    check_positive(disk, :radius, :fwhm), negative_field(disk, :symmetric),
    check_phase_parameter(disk), check_grid(disk)
)

# An explicit grid is fixed on the sky, so the disc's rotation is then not rigid.
get_rotation_fields(disk::FlaredDisk) =
    disk.npix === disk.pixel_scale_mas === nothing ? [:pa] : Symbol[]

"The height of the surface at the mid-plane radius √`rho_squared`, in ring radii."
@inline compute_surface_height(rho_squared, aspect, flaring) =
    aspect * fast_exp(flaring / 2 * fast_log(rho_squared))

"The radius that sets the brightness, in ring radii."
@inline compute_apparent_radius(rho_squared, y, z, sin_inc) =
    fast_sqrt(rho_squared + z * (2sin_inc * y + (1 + sin_inc^2) * z))

"The brightness at the mid-plane position (`x`, `y`), in ring radii. `sharpness` is radius/σ."
@inline function compute_flared_brightness(
        phase::F, x, y, sin_inc, aspect, flaring, sharpness, skew, symmetric, parameter
    ) where {F}
    rho_squared = x * x + y * y + 1.0e-30
    r = compute_apparent_radius(
        rho_squared, y, compute_surface_height(rho_squared, aspect, flaring), sin_inc
    )
    t = (r - 1) * (sharpness * sqrt(0.5))
    ring = fast_exp(-abs2(t)) * erfc(-skew * t)
    return (phase(x, y, inv(fast_sqrt(rho_squared)), parameter) + symmetric) * ring
end
