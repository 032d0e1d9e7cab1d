"""
    TruncatedCone(tip, alpha, s0, length, width, tilt=0.0, pa=0.0, ratio=1.0, flux=1.0, dra=0.0,
                  ddec=0.0, n_rings=nothing, az_amps=(), az_pas=())

A thin conical shell of brightness exp(-(s - `s0`) / `length`), for slant distances s from `s0` to
`s0` + 5 `length`.

# Arguments
- `tip`: the distance of the apex behind (`dra`, `ddec`), along the axis (mas).
- `alpha`: the half-opening angle (degrees), in [0, 90].
- `s0`: the slant distance at which the emission starts (mas), >= 0.
- `length`: the scale length of the emission (mas), > 0.
- `width`: the FWHM of a Gaussian blur on the sky (mas), >= 0.
- `tilt=0.0`: the angle of the axis out of the sky plane (degrees).
- `pa=0.0`: the position angle of the axis (degrees).
- `ratio=1.0`: the axis ratio of the cross-section, >= 0.
$PLACEMENT_DOC
- `n_rings=nothing`: the number of rings; by default chosen automatically.
- `az_amps=()`, `az_pas=()`: the azimuthal modulation, as for `ModulatedGaussianRim`.
"""
@shape struct TruncatedCone
    tip
    alpha
    s0
    length
    width
    tilt = 0.0
    pa = 0.0
    ratio = 1.0
    _
    n_rings::Union{Int, Nothing} = nothing
    az_amps::Vector = ()
    az_pas::Vector = ()
end

fault(cone::TruncatedCone) = @first_error(
    negative_field(cone, :s0, :width, :ratio), check_positive(cone, :length),
    check_range(:alpha, cone.alpha, 0, 90), check_range(:n_rings, cone.n_rings, 2, MAX_RINGS),
    check_modulation(cone)
)

get_unphysical_reason(cone::TruncatedCone) =
    @first_error(check_range(:tilt, cone.tilt, -90, 90), check_modulation_brightness(cone))

get_rotation_fields(shape::Union{ModulatedGaussianRim, TruncatedCone}) =
    isempty(shape.az_pas) ? [:pa] : [:pa, :az_pas]
get_ring_projection(cone::TruncatedCone) =
    (cone.ratio * sincos_degrees(cone.tilt)[1], one(cone.tilt))

"The maximum distance from the origin of an ellipse whose centre is at y = `shift`."
function compute_max_ellipse_distance(semi_axis_x::Float64, semi_axis_y::Float64, shift::Float64)
    sine = semi_axis_y < semi_axis_x ?
        min(semi_axis_y * shift / (semi_axis_x^2 - semi_axis_y^2), 1.0) : 1.0
    return sqrt(semi_axis_x^2 * (1 - sine^2) + (semi_axis_y * sine + shift)^2)
end

function lower(cone::TruncatedCone{T}, context::Context{T}) where {T}
    sin_alpha, cos_alpha = sincos_degrees(cone.alpha)
    tilt_sine, tilt_cosine = sincos_degrees(cone.tilt)
    view = RingView{T}(
        cone.pa - 90, cone.ratio * tilt_sine, gaussian_blur(cone.width),
        compute_sky_frequency(context, cone.width)
    )
    axial_rate, apex_offset = cos_alpha * tilt_cosine, cone.tip * tilt_cosine
    # The maximum displacement on the sky of a point of the shell, per unit slant distance.
    max_displacement_rate = compute_max_ellipse_distance(
        primal(sin_alpha), abs(primal(sin_alpha) * primal(view.axis_ratio)),
        abs(primal(axial_rate))
    )
    profile = ExpTail{T}(cone.s0, cone.length, 5.0, nothing)
    plan = RadialPlan(max_displacement_rate * view.frequency, cone.n_rings, context)
    slant_distances, fluxes = compute_ring_fluxes(profile, plan)
    radii = T[s * sin_alpha for s in slant_distances]
    center_offsets = T[s * axial_rate - apex_offset for s in slant_distances]
    harmonics = compute_modulation_harmonics(cone.az_amps, cone.az_pas, view.pa)
    return build_ring_leaf(
        RingStack(radii, normalize_fluxes!(fluxes), center_offsets, harmonics), view, context
    )
end
