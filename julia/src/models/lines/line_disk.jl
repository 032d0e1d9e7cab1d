"""
    LineDisk(profile, line_wavel, strength, v_in, r_in, width, inc=0.0, pa=0.0, beta=-0.5,
             v_sys=0.0, v_0=0.0, v_inf=0.0, gamma=1.0, harmonics=nothing, dra=0.0, ddec=0.0)

A flat, optically thin disc that emits one spectral line. It rotates at `v_in` (r/`r_in`)^`beta`,
and expands at `v_0` + (`v_inf` - `v_0`)(1 - `r_in`/r)^`gamma`.

# Arguments
- `profile`: the radial profile of the emissivity.
- `line_wavel`: the rest wavelength (m), > 0.
- `strength`: the line's flux integrated over wavelength (the scene's flux unit times m), >= 0.
- `v_in`: the rotation speed at `r_in` (km/s).
- `r_in`: the reference radius of both velocity laws (mas), > 0.
- `width`: the FWHM of the local line profile (km/s), > 0: a number or a `RadiusExpression`.
- `inc=0.0`: the inclination (degrees); 0 is face-on.
- `pa=0.0`: the position angle of the receding side (degrees).
- `beta=-0.5`: the exponent of the rotation law.
- `v_sys=0.0`: the systemic velocity (km/s), positive when receding.
- `v_0=0.0`, `v_inf=0.0`: the outflow speeds at `r_in` and at infinity (km/s).
- `gamma=1.0`: the exponent of the outflow law, >= 0.
- `harmonics=nothing`: the azimuthal factor, a `Harmonics` or a `VonMises`.
- `dra=0.0`, `ddec=0.0`: the offset East and North of the phase centre (mas).
"""
@node struct LineDisk <: Component
    profile::Part
    line_wavel
    strength
    v_in
    r_in
    width::Part
    inc = 0.0
    pa = 0.0
    beta = -0.5
    v_sys = 0.0
    v_0 = 0.0
    v_inf = 0.0
    gamma = 1.0
    harmonics::Part = nothing
    dra = 0.0
    ddec = 0.0
end

fault(disk::LineDisk) = @first_error(
    check_type(:profile, disk.profile, Profile, "a radial profile"),
    check_type(:harmonics, disk.harmonics, Union{Nothing, Azimuthal}, "a Harmonics or a VonMises"),
    check_positive(disk, :line_wavel, :r_in), negative_field(disk, :strength, :gamma),
    disk.width isa RadiusExpression ? nothing : check_positive(disk, :width),
    check_type(:width, disk.width, Union{Real, RadiusExpression}, "a number or an expression"),
    check_value(abs(disk.v_sys) < SPEED_OF_LIGHT_KM_S, :v_sys, disk.v_sys, "below c (km/s)")
)

get_unphysical_reason(disk::LineDisk) =
    get_unphysical_reason(MultipoleDisk(disk.profile, disk.harmonics))

get_rotation_fields(::LineDisk) = [:pa]
has_line_kernel(::LineDisk) = true

"The observed wavelength (m) of gas at the systemic velocity."
compute_line_center(disk::LineDisk) = disk.line_wavel * (1 + disk.v_sys / SPEED_OF_LIGHT_KM_S)

"The digits of a line's rules. Outside a likelihood it keeps more, for the ratios in its wings."
get_line_digits(::Nothing) = 10.0
get_line_digits(response::LineResponse) = response.mode === :broadened ? 3.5 : 7.0

"The largest σ/λ of a line spread that relaxes the rules. Across a wider one, fringes matter."
const MAX_RELAXING_SIGMA = 2.0e-4
"The largest extent of a line, in units of the narrowest σ that must be resolved."
const MAX_LINE_EXTENT = 4000

"""
How the instrument enters a line's rules (all in m). `added_sigma` broadens the local profile. The
rules resolve it only after a convolution of `min_sigma`. If `is_band_limited`, so do the spectral
frequencies, whose period must then hold a convolution of `max_sigma` and `max_half_top`.
"""
struct LineSmoothing
    added_sigma::Float64
    min_sigma::Float64
    is_band_limited::Bool
    max_sigma::Float64
    max_half_top::Float64
end

"""
The smoothing of a line whose shifts reach `max_shift` and whose local σ lies in `sigmas` (m), or
`nothing` if it is outside every channel.
"""
function choose_line_smoothing(
        context::Context, center::Float64, max_shift::Float64, sigmas::NTuple{2, Float64},
        cutoff::Float64
    )
    (; response), offset = context, max_shift + cutoff * sigmas[2]
    if response === nothing
        is_observed = any(wavel -> abs(wavel - center) < offset, context.wavelengths)
        return is_observed ? LineSmoothing(0, 0, false, 0, 0) : nothing
    end
    bounds = bound_response(response, center, offset)
    bounds === nothing && return nothing
    response.mode === :resolved && return LineSmoothing(0, 0, false, 0, 0)
    response.mode === :broadened && return LineSmoothing(sqrt(bounds.min_variance), 0, false, 0, 0)
    (; max_sigma, max_half_top), sigma = bounds, min(bounds.min_sigma, MAX_RELAXING_SIGMA * center)
    convolved_offset = max_shift + cutoff * hypot(sigmas[2], max_sigma) + max_half_top
    is_cheaper = sigma > 0 && convolved_offset / hypot(sigmas[1], sigma) < offset / sigmas[1]
    return is_cheaper ? LineSmoothing(0, sigma, true, max_sigma, max_half_top) :
        LineSmoothing(0, sigma, false, 0, 0)
end

"The rings of `disk`, on a rule that resolves its velocities after a convolution of `sigma` (km/s)."
function build_line_stack(
        disk::LineDisk{T}, survey::VelocitySurvey, sigma::Float64, digits::Float64,
        context::Context{T}
    ) where {T}
    (; profile, harmonics), frequency = disk, compute_sky_frequency(context, 0.0)
    plan = RadialPlan(frequency, round(Int, digits) - 1, 0, context.rendering)
    add_velocity_zones!(plan, survey, sigma)
    curves, degree = Any[], 0
    if harmonics !== nothing
        curves, range = prepare_azimuthal_curves(harmonics)::Vector{Any}, survey.support
        degree = get_required_degree(harmonics, curves, range, Inf, plan.digits + 1)::Int
        for (j, f) in enumerate(curves)
            sensitivity = get_curve_sensitivity(harmonics, j, degree)::Float64
            add_resolution_constraint!(plan, f, sensitivity)
        end
    end
    radii, fluxes = compute_ring_fluxes(profile, plan)::NTuple{2, Vector{T}}
    series = harmonics === nothing ? Matrix{T}(undef, 0, 1) :
        compute_series_columns(harmonics, tabulate_curves(curves, radii), degree)::Matrix{T}
    return RingStack(radii, normalize_fluxes!(fluxes), T[], series)
end

"The `LineRings` of `stack`, and their coefficients."
function build_line_kernel(
        disk::LineDisk{T}, stack::RingStack{T}, law::VelocityLaw{T}, smoothing::LineSmoothing,
        digits::Float64, context::Context{T}
    ) where {T}
    count, degree = length(stack.radii), size(stack.harmonics, 1) ÷ 2
    center = compute_line_center(disk)
    metres_per_speed, cutoff = disk.line_wavel / SPEED_OF_LIGHT_KM_S, get_gaussian_cutoff(digits)
    widths = compute_local_widths(disk, law, stack.radii)
    coefficients = Vector{T}(undef, 1 + count * (RING_FLUX_ROW + 2degree + 2))
    coefficients[1] = center
    rings, half_period, min_sigma = StridedRows(coefficients, 1, count), 0.0, Inf
    sin_inc = sincos_degrees(disk.inc)[1]
    shift_scale, sigma_scale = sin_inc * metres_per_speed, metres_per_speed / FWHM_PER_SIGMA
    for (k, radius) in enumerate(stack.radii)
        speed, angle = compute_polar_velocity(law, radius)
        shift, sigma = shift_scale * speed, sigma_scale * widths[k]
        smoothing.added_sigma > 0 && (sigma = sqrt(sigma^2 + smoothing.added_sigma^2))
        primal(shift) < 0 && ((shift, angle) = (-shift, angle + 0.5))
        rings[k, RING_RADIUS_ROW], rings[k, RING_ANGLE_ROW] = radius, angle
        rings[k, RING_SHIFT_ROW], rings[k, RING_SIGMA_ROW] = shift, sigma
        for j in 1:(2degree + 2)
            rings[k, RING_FLUX_ROW + j - 1] = get_series_term(stack, j, k, stack.weights[k])
        end
        offset = primal(shift) + cutoff * sqrt(primal(sigma)^2 + smoothing.max_sigma^2)
        half_period, min_sigma = max(half_period, offset), min(min_sigma, primal(sigma))
    end
    half_period += smoothing.max_half_top
    for k in 1:count, row in (RING_SHIFT_ROW, RING_SIGMA_ROW)
        rings[k, row] *= inv(half_period)
    end
    resolution = smoothing.is_band_limited ? hypot(min_sigma, smoothing.min_sigma) : min_sigma
    frequency_count = cutoff * half_period / (π * resolution)
    frequency_count <= MAX_LINE_FACTOR_COUNT / count || throw_line_size_error()
    max_offset = half_period + SPREAD_CUTOFF_SIGMAS * smoothing.max_sigma + smoothing.max_half_top
    is_flux_deferred = context.response !== nothing && context.response.mode === :deferred
    kernel = LineRings(
        count, degree, maximum(primal, stack.radii), context.wavelengths, primal(center),
        half_period, max_offset, round(Int, frequency_count), min_sigma, digits, is_flux_deferred
    )
    return kernel, coefficients
end

function compute_emission(disk::LineDisk{T}, context::Context{T}) where {T}
    digits = get_line_digits(context.response)
    law, center = VelocityLaw(disk), primal(compute_line_center(disk))
    survey = VelocitySurvey(disk, law, digits)
    metres_per_speed = primal(disk.line_wavel) / SPEED_OF_LIGHT_KM_S
    smoothing = choose_line_smoothing(
        context, center, metres_per_speed * survey.max_speed,
        metres_per_speed .* extrema(survey.sigmas), get_gaussian_cutoff(digits)
    )
    # A flux above zero lets a `System` of lines alone be evaluated outside them.
    smoothing === nothing && return Emission([Leaf(Point(), T[]; weight = T[0])], T[1.0e-100])
    sigma = (smoothing.added_sigma + smoothing.min_sigma) / metres_per_speed
    extent = survey.max_speed + maximum(survey.sigmas)
    extent <= MAX_LINE_EXTENT * hypot(minimum(survey.sigmas), sigma) || throw_line_size_error()
    stack = build_line_stack(disk, survey, sigma, digits, context)
    kernel, coefficients = build_line_kernel(disk, stack, law, smoothing, digits, context)
    frame, offset = compute_inclined_frame(disk.inc, disk.pa), (disk.dra, disk.ddec)
    leaf, scale = Leaf(kernel, coefficients; frame, offset), disk.strength / kernel.half_period
    kernel.is_flux_deferred && return Emission([leaf], T[LINE_FLUX_FLOOR * scale])
    # The kernel is not normalised, so its weight divides by its flux.
    weight = compute_line_spectrum(kernel, coefficients, context.arena)
    flux, floor_flux = similar(weight), scale * LINE_FLUX_FLOOR
    for (c, x) in enumerate(weight)
        weight[c], flux[c] = primal(x) > LINE_FLUX_FLOOR ? (inv(x), scale * x) :
            (T(1 / LINE_FLUX_FLOOR), floor_flux)
    end
    return Emission([Leaf(leaf; weight)], flux)
end
