# Quadrature of the flux that spots remove. The nodes are fixed on the sky: Gauss's in μ, which
# absorb the limb, and evenly spaced in azimuth. Only those near a spot are generated.
#
# With E(x) = ½ erfc(x/√2σ), a spot's profile s = E(γ - r) has a cusp at its centre, which would
# slow the convergence. So s = e + t, where the tail t = E(γ + r) is narrow and gets finer nodes,
# and e is even in γ and therefore smooth. With depths d, Π(1 - d s) - 1 is the sum over k of
#
#     -dₖ eₖ Π[j < k] (1 - dⱼ eⱼ)   and   -dₖ tₖ Π[j < k] (1 - dⱼ sⱼ) Π[j > k] (1 - dⱼ eⱼ),
#
# each of which vanishes outside a cap about spot k.

"`offset` - d (`edge_weight` E(γ - r) + `tail_weight` E(γ + r)), for the spot of index `spot`."
struct SpotFactor
    spot::Int
    offset::Float64
    edge_weight::Float64
    tail_weight::Float64
end

"One term of the sum: the product of `factors`, on the nodes in `range`."
struct SpotPatch
    range::UnitRange{Int}
    factors::Vector{SpotFactor}
end

"The directions and the solid angles of the nodes of all `patches`, which lie on `arcs`."
struct SpotQuadrature
    x::Vector{Float64}
    y::Vector{Float64}
    mu::Vector{Float64}
    solid_angle::Vector{Float64}
    patches::Vector{SpotPatch}
    arcs::Vector{PointArc}
end

const CUSP_ERROR = 0.0365       # -ζ(-½)/2π of the square lattice, which is a cone's error over h³
const OVERLAP_SIGMAS = 7.0      # the product of two edges further apart than this is negligible
const CROSSING_SIGMAS = 3.0     # that of two edges closer than this is steeper than either

"""
Append the nodes within `radius` of `center`, for an integrand with wavenumbers up to `bandwidth`
on at least `min_ring_count` rings. Returns their range, which is padded for SIMD.
"""
function append_cap_nodes!(
        quadrature::SpotQuadrature, center::NTuple{3, Float64}, radius::Float64, bandwidth::Float64,
        min_ring_count::Float64
    )
    (; x, y, mu, solid_angle), start = quadrature, length(quadrature.x)
    ring_count = round_up_rule_size(max(bandwidth / sqrt(8) + 2, min_ring_count))
    wavenumber, cos_radius = round_up_rule_size(bandwidth), cos(min(radius, π))
    center_sine, center_turns = hypot(center[1], center[2]), atan(center[2], center[1]) / 2π
    count = start
    for (node, weight) in zip(get_gauss_legendre_rule(ring_count)...)
        cosine = (node + 1) / 2
        sine = sqrt(1 - cosine^2)
        cos_half_angle = (cos_radius - cosine * center[3]) / max(sine * center_sine, 1.0e-300)
        cos_half_angle < 1 || continue
        azimuth_count = ceil(Int, wavenumber * sine) + 4
        half_turns = compute_separation(max(cos_half_angle, -1.0)) / 2π + 1.0e-6
        first_index = ceil(Int, (center_turns - half_turns) * azimuth_count)
        last_index = floor(Int, (center_turns + half_turns) * azimuth_count)
        arc_count, step = min(last_index - first_index + 1, azimuth_count), 1 / azimuth_count
        arc_count > 0 || continue
        push!(quadrature.arcs, PointArc(count .+ (1:arc_count), sine, first_index * step, step))
        length(x) < count + arc_count && resize_nodes!(quadrature, 2count + arc_count + 256)
        # Until the loop below, `x` holds the azimuth in turns and `y` the distance from the centre.
        @inbounds for j in 1:arc_count
            x[count + j], y[count + j] = (first_index + j - 1) * step, sine
            mu[count + j], solid_angle[count + j] = cosine, π * weight * step
        end
        count += arc_count
    end
    stop = padded_length(Float64, count)
    resize_nodes!(quadrature, stop)
    for i in (count + 1):stop
        x[i], y[i], mu[i], solid_angle[i] = 0, 0, 1, 0
    end
    @inbounds @simd ivdep for i in (start + 1):stop
        s, c = sincos2pi(x[i])
        x[i], y[i] = y[i] * c, y[i] * s
    end
    return (start + 1):stop
end

resize_nodes!((; x, y, mu, solid_angle)::SpotQuadrature, count::Int) =
    foreach(column -> resize!(column, count), (x, y, mu, solid_angle))

"The wavenumber of the nodes that integrate the cusp of spot `k` within `max_error`."
function estimate_cusp_bandwidth(spots::SpotMap{Float64}, k::Int, max_error::Float64)
    derivative = -evaluate_edge_derivative(spots.radii[k] / spots.sigma) / spots.sigma
    amplitude = max(abs(spots.depths[k]), 1.0) * (spots.exponent + 1)
    return 2π * cbrt(CUSP_ERROR * amplitude * derivative / max_error)
end

"""
The quadrature for `spots` at all their times, under fringes of up to `phase` radians per radius. No
spot moves by more than `motion` radians from its direction at the middle time. `tolerance` is
the error in V.
"""
function build_spot_quadrature(
        spots::SpotMap{Float64}, phase::Float64, motion::Float64, tolerance::Float64,
        arena::BufferArena
    )
    (; sigma, radii, exponent) = spots
    columns = ntuple(_ -> acquire_buffer!(arena, Float64, 0), Val(4))
    quadrature = SpotQuadrature(columns..., SpotPatch[], PointArc[])
    centers = view(spots.centers, :, cld(size(spots.centers, 2), 2))
    cutoff = EDGE_CUTOFF_SIGMAS * sigma
    smooth_bandwidth = phase + 2cbrt(phase) + 2sqrt(exponent)
    max_error = tolerance / 5  # for each source of error
    # An edge's spectrum falls as exp(-k²σ²/2); this fits the measured errors.
    edge_bandwidth = sqrt(-1.7log(tolerance) - 7.5) / sigma
    # Gauss's rule integrates μᵖ with an error of about (2n)^(-2p - 2).
    min_ring_count = max_error^(-1 / (2exponent + 2)) / 2
    for k in eachindex(radii), is_tail in (false, true)
        radius = is_tail ? -radii[k] : radii[k]
        radius + cutoff > 0 || continue
        factors = [is_tail ? SpotFactor(k, 0, 0, 1) : SpotFactor(k, 0, 1, -1)]
        edge_count = 1
        for j in 1:(is_tail ? length(radii) : k - 1)
            separation = compute_separation(sum(centers[j] .* centers[k]))
            gap = separation - radius - radii[j] - 2motion
            j != k && gap < OVERLAP_SIGMAS * sigma || continue
            push!(factors, SpotFactor(j, 1, 1, is_tail && j < k ? 0 : -1))
            edge_count += gap < CROSSING_SIGMAS * sigma
        end
        bandwidth = smooth_bandwidth + edge_bandwidth * sqrt(edge_count)
        is_tail && (bandwidth = max(bandwidth, estimate_cusp_bandwidth(spots, k, max_error)))
        cap_radius = radius + cutoff + motion
        range = append_cap_nodes!(quadrature, centers[k], cap_radius, bandwidth, min_ring_count)
        isempty(range) || push!(quadrature.patches, SpotPatch(range, factors))
    end
    return quadrature
end
