"""
    ArchimedeanSpiral(pitch, turns, width, pa=0.0, inc=0.0, node=0.0, fade=0.0, flux=1.0, dra=0.0,
                      ddec=0.0)

The curve r = |pitch| θ/2π, blurred in its plane by a Gaussian and then inclined.

# Arguments
- `pitch`: the increase of radius per turn (mas). If it is positive, and `inc` is below 90, the
  spiral winds outwards towards increasing position angle.
- `turns`: the number of turns, > 0.
- `width`: the FWHM of the blur (mas), >= 0.
- `pa=0.0`: the position angle on the sky at which the spiral leaves its centre (degrees).
- `inc=0.0`: the inclination (degrees); 0 is face-on.
- `node=0.0`: the position angle of the axis of inclination (degrees).
- `fade=0.0`: the flux per arc length is exp(-fade θ/2π).
$PLACEMENT_DOC
"""
@shape struct ArchimedeanSpiral
    pitch
    turns
    width
    pa = 0.0
    inc = 0.0
    node = 0.0
    fade = 0.0
end

fault(spiral::ArchimedeanSpiral) =
    @first_error(check_positive(spiral, :turns), negative_field(spiral, :width))

get_rotation_fields(::ArchimedeanSpiral) = [:pa, :node]

const MAX_SPIRAL_NODES = 1 << 16
const SPIRAL_PANEL_NODES = 256  # bounds the size of a Gauss-Legendre rule

"""
A composite Gauss-Legendre rule on [0, 1], in the fraction of `turns`, for a phase (radians) that
grows by up to `turn_phase` with each turn.
"""
function build_spiral_rule(
        turns::Float64, fade::Float64, turn_phase::Float64, digits::Int, panel_count::Int
    )
    fractions, weights, half_angle = Float64[], Float64[], π * turns / panel_count
    for panel in 1:panel_count
        # The nodes cluster at a panel's ends, so the radius short of its outer end sets the degree.
        max_phase = turn_phase * hypot(turns * (panel - 0.3) / panel_count, 1 / 2π)
        max_order = max_phase + cbrt(max_phase)  # of the phasor's harmonics in θ
        degree = estimate_wave_degree(half_angle * max_order, digits)
        degree += sqrt(log(10) * digits * abs(fade) * half_angle / π)
        # The arc length has branch points at θ = ±i.
        degree += panel == 1 ? digits * sqrt(half_angle) * log(10) / 2 : digits / 2
        for (node, weight) in zip(get_gauss_legendre_rule(round_up_rule_size(degree / 2))...)
            push!(fractions, (panel - (1 - node) / 2) / panel_count)
            push!(weights, weight)
        end
    end
    return fractions, weights
end

function build_spiral_rule(spiral::ArchimedeanSpiral, context::Context)
    turns, pitch = primal(spiral.turns), primal(spiral.pitch)
    turn_phase = 2π * abs(pitch) * compute_sky_frequency(context, spiral.width)
    # An image needs no more points than its pixels can show.
    context.rendering && (turn_phase = min(turn_phase, MAX_SPIRAL_NODES / turns^2))
    node_count = turns * (π / 4 * turn_phase * turns + 16 + sqrt(abs(primal(spiral.fade))))
    node_count <= (1 + context.rendering) * MAX_SPIRAL_NODES || throw_input_error(
        "an ArchimedeanSpiral with pitch=", pitch, " mas and turns=", turns,
        " needs more than the limit of ", MAX_SPIRAL_NODES, " nodes"
    )
    panel_count = ceil(Int, max(turns, 2node_count / SPIRAL_PANEL_NODES))
    return build_spiral_rule(
        turns, primal(spiral.fade), turn_phase, get_required_digits(context), panel_count
    )
end

function lower(spiral::ArchimedeanSpiral{T}, context::Context{T}) where {T}
    (; pitch, turns, fade), axis_ratio = spiral, sincos_degrees(spiral.inc)[2]
    fractions, rule_weights = build_spiral_rule(spiral, context)
    start = (deproject_azimuth(spiral.pa, spiral.node, one(T), axis_ratio) - spiral.node) / 360
    max_radius, winding, decay = abs(pitch) * turns, pitch < 0 ? -turns : turns, fade * turns
    n, peak_fraction = length(fractions), decay < 0 ? 1.0 : 0.0
    points, weights = Vector{T}(undef, 2n), Vector{T}(undef, n)
    for (k, fraction) in enumerate(fractions)
        radius, (s, c) = max_radius * fraction, sincos2pi(winding * fraction + start)
        points[k], points[n + k] = radius * c, radius * s
        arc_length = sqrt(1 + (turns * (2π * fraction))^2) * rule_weights[k]
        weights[k] = fast_exp(decay * (peak_fraction - fraction)) * arc_length
    end
    frame = compute_tilted_frame(spiral.node, axis_ratio)
    return build_point_leaves(
        append!(points, normalize_fluxes!(weights)), context; frame,
        blur = gaussian_blur(spiral.width, frame),
        extent = Extent(max_radius, max_radius; round = true)
    )
end
