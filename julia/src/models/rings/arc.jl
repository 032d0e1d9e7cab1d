"""
    GaussianArc(radius, width, length, pa=0.0, flux=1.0, dra=0.0, ddec=0.0, nodes=nothing,
                degree=nothing)

A circle about (`dra`, `ddec`), weighted by a von Mises function and blurred by a Gaussian. It is
evaluated as a Fourier series or, if very short, as a sum over points.

# Arguments
- `radius`: the circle's radius (mas), >= 0.
- `width`: the FWHM of the blur (mas), >= 0.
- `length`: the approximate FWHM along the arc (mas), > 0.
- `pa=0.0`: the position angle of the peak (degrees).
$PLACEMENT_DOC
- `nodes=nothing`: the number of points; by default chosen automatically.
- `degree=nothing`: the number of harmonics; by default chosen automatically.
"""
@shape struct GaussianArc
    radius
    width
    length
    pa = 0.0
    _
    nodes::Union{Int, Nothing} = nothing
    degree::Union{Int, Nothing} = nothing
end

fault(arc::GaussianArc) = @first_error(
    negative_field(arc, :radius, :width), check_positive(arc, :length),
    check_range(:nodes, arc.nodes, 2, MAX_RINGS), check_range(:degree, arc.degree, 1, MAX_DEGREE)
)

get_rotation_fields(::GaussianArc) = [:pa]

compute_concentration(arc::GaussianArc) = (FWHM_PER_SIGMA * arc.radius / arc.length)^2

"The concentration beyond which more than 256 harmonics are above 1e-6."
const MAX_SERIES_CONCENTRATION = 2390.0

"Whether `arc` is summed over points, and not as a series."
uses_quadrature(arc::GaussianArc) =
    arc.degree === nothing && compute_concentration(arc) > MAX_SERIES_CONCENTRATION

"Points are placed where the weight is above exp(-`ARC_CUTOFF_EXPONENT`) of its peak."
const ARC_CUTOFF_EXPONENT = 21

"""
The trapezoidal rule along `arc`, whose middle lies on the first axis: every x, every y, then the
weights.
"""
function build_arc_points(arc::GaussianArc{T}, frequency::Float64, context::Context{T}) where {T}
    kappa, digits = compute_concentration(arc), get_required_digits(context)
    half_angle = 2kappa > ARC_CUTOFF_EXPONENT ? 2asin(sqrt(ARC_CUTOFF_EXPONENT / 2kappa)) :
        T(Float64(π))
    # The spacing must avoid aliasing of the fringes, broadened by the weight's harmonics.
    max_order = estimate_wave_degree(2π * primal(arc.radius) * frequency, digits) +
        sqrt(2log(10) * digits * primal(kappa)) + digits
    required_count = max_order * primal(half_angle) / π + 2
    required_count <= MAX_RINGS || context.rendering || arc.nodes !== nothing || throw_input_error(
        "a GaussianArc of length=", primal(arc.length), " mas needs more than the limit of ",
        MAX_RINGS, " nodes on these baselines"
    )
    n = arc.nodes === nothing || context.rendering ?
        round_up_rule_size(min(required_count, MAX_RINGS)) : arc.nodes
    positions, weights = Vector{T}(undef, 2n), Vector{T}(undef, n)
    for k in 1:n
        s, c = sincos(half_angle * ((k - 1) / (n - 1) - 0.5))
        versine = 2s * s
        positions[k], positions[n + k] = arc.radius * (1 - versine), arc.radius * (2s * c)
        weights[k] = exp(-kappa * versine) * (k == 1 || k == n ? 0.5 : 1.0)
    end
    return append!(positions, normalize_fluxes!(weights))
end

function lower(arc::GaussianArc{T}, context::Context{T}) where {T}
    view =
        RingView{T}(arc.pa, 1, gaussian_blur(arc.width), compute_sky_frequency(context, arc.width))
    if uses_quadrature(arc) || context.rendering && arc.degree === nothing
        return Leaf(
            Points(), build_arc_points(arc, view.frequency, context);
            frame = compute_tilted_frame(arc.pa, 1), blur = view.blur
        )
    end
    kappa = compute_concentration(arc)
    order_bound = compute_max_order(primal(arc.radius), view.frequency, context)
    degree = arc.degree
    if degree === nothing
        series_degree = estimate_von_mises_degree(primal(kappa), get_required_digits(context))
        degree = ceil(Int, min(series_degree, order_bound)) | 1
    end
    harmonics = zeros(T, 2degree, 1)
    for (m, amplitude) in enumerate(compute_von_mises_amplitudes(kappa, degree))
        harmonics[2m - 1] = 2amplitude
    end
    return build_ring_leaf(build_thin_ring(arc.radius, harmonics), view, context)
end
