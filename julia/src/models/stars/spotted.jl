const MAX_SPOT_COUNT = 100
const MIN_EDGE_SIGMA, MAX_EDGE_SIGMA = 0.1, 20  # degrees
const MIN_VISIBLE_FLUX = 1.0e-3

"""
    SpottedStar(diam, inc, pa, period, t_ref=0.0, alpha=0.0, latitudes=(), longitudes=(), radii=(),
                contrasts=(), edge_sigma=3.0, shear=0.0, flux=1.0, dra=0.0, ddec=0.0,
                tolerance=1e-6)

A rotating sphere with circular spots. Its brightness is μ^`alpha` Π [1 - (1 - contrast) s], where
s = ½ erfc[(γ - radius)/(√2 `edge_sigma`)] and γ is the angle from a spot's centre. In a `System`,
`flux` is that of the unspotted star.

# Arguments
- `diam`: the diameter (mas), >= 0.
- `inc`: the angle from the line of sight to the north pole (degrees), about which the star turns
  anticlockwise.
- `pa`: the position angle of that pole (degrees).
- `period`: the equator's rotation period (days), > 0, or `nothing` for a static star.
- `t_ref=0.0`: the time (MJD) at which longitude 0 faces the observer.
- `alpha=0.0`: the limb-darkening exponent, in [-0.5, $MAX_DISK_POWER].
- `latitudes=()`, `longitudes=()`: each spot's centre at `t_ref` (degrees).
- `radii=()`: each spot's angular radius (degrees), in [0, 90].
- `contrasts=()`: each spot's brightness relative to the photosphere's, >= 0.
- `edge_sigma=3.0`: the width of the edges (degrees), in [$MIN_EDGE_SIGMA, $MAX_EDGE_SIGMA].
- `shear=0.0`: the differential rotation; the rate at latitude b is proportional to
  1 - `shear` sin² b.
$PLACEMENT_DOC
- `tolerance=1e-6`: the largest error in V, in [1e-6, 1e-3]. A larger one is faster.
"""
@shape struct SpottedStar
    diam
    inc
    pa
    period::Part
    t_ref = 0.0
    alpha = 0.0
    latitudes::Vector = ()
    longitudes::Vector = ()
    radii::Vector = ()
    contrasts::Vector = ()
    edge_sigma = 3.0
    shear = 0.0
    _
    tolerance::Float64 = 1.0e-6
end

function fault(star::SpottedStar)
    (; latitudes, longitudes, radii, contrasts), count = star, length(star.latitudes)
    check_length(name, values) =
        check_value(length(values) == count, name, length(values), "length(latitudes) = ", count)
    return @first_error(
        negative_field(star, :diam), check_positive(star, :period),
        check_range(:tolerance, star.tolerance, 1.0e-6, 1.0e-3),
        check_range(:alpha, star.alpha, -0.5, MAX_DISK_POWER),
        check_range(:edge_sigma, star.edge_sigma, MIN_EDGE_SIGMA, MAX_EDGE_SIGMA),
        check_range("length(latitudes)", count, 0, MAX_SPOT_COUNT),
        check_length("length(longitudes)", longitudes), check_length("length(radii)", radii),
        check_length("length(contrasts)", contrasts),
        check_value(all(b -> abs(b) <= 90, latitudes), :latitudes, latitudes, "in [-90, 90]"),
        check_value(all(r -> 0 <= r <= 90, radii), :radii, radii, "in [0, 90]"),
        check_value(all(>=(0), contrasts), :contrasts, contrasts, ">= 0")
    )
end

get_rotation_fields(::SpottedStar) = [:pa]

is_rotating(star::SpottedStar) = star.period !== nothing && !isempty(star.radii)

needs_separate_epochs(star::SpottedStar) = is_rotating(star)

# As the whole scene, the star normalises each epoch in its own kernel, which is much faster.
normalizes_each_epoch(::SpottedStar) = true

"The rotation rate of each spot, in degrees a day."
function compute_spot_rates(star::SpottedStar{T}) where {T}
    star.period === nothing && return zero(star.latitudes)
    equator_rate = 360 / star.period::T
    return T[equator_rate * (1 - star.shear * sincos_degrees(b)[1]^2) for b in star.latitudes]
end

"The spots at `times` (MJD). The x axis points to increasing longitude, and y to the pole."
function build_spot_map(star::SpottedStar{T}, rates::Vector{T}, times::Vector{Float64}) where {T}
    sin_inc, cos_inc = sincos_degrees(star.inc)
    centers = Matrix{NTuple{3, T}}(undef, length(rates), length(times))
    for k in eachindex(rates)
        sin_b, cos_b = sincos_degrees(star.latitudes[k])
        for (j, time) in enumerate(times)
            sin_l, cos_l = sincos_degrees(star.longitudes[k] + rates[k] * (time - star.t_ref))
            centers[k, j] = (
                cos_b * sin_l, sin_b * sin_inc - cos_b * cos_l * cos_inc,
                sin_b * cos_inc + cos_b * cos_l * sin_inc,
            )
        end
    end
    return SpotMap{T}(
        1 + star.alpha, deg2rad(star.edge_sigma), map(deg2rad, star.radii),
        T[1 - contrast for contrast in star.contrasts], centers
    )
end

"The `SpotVariation` of `star` under fringes of up to `phase` radians per radius."
function bound_spot_variation(star::SpottedStar, phase::Float64)
    sigma, alpha = deg2rad(primal(star.edge_sigma)), max(primal(star.alpha), 0.0)
    amplitude = dark_amplitude = max_depth = 0.0
    for (radius, contrast) in zip(star.radii, star.contrasts)
        # The floor keeps the derivatives with respect to a faint spot's contrast accurate.
        depth = max(abs(1 - primal(contrast)), 0.1)
        area = sin(min(deg2rad(primal(radius)) + sigma, π / 2))^2
        flux = depth * min((1 + alpha / 2) * area, 1.0)
        amplitude, max_depth = amplitude + flux, max(max_depth, depth)
        dark_amplitude += contrast < 1 ? flux : 0.0
    end
    scale = inv(max(1 - dark_amplitude, 0.1))  # V is divided by the visible flux
    return SpotVariation(scale * amplitude, phase + 1 + sqrt(alpha), scale * max_depth / 5, sigma)
end

"The table for `segments` of `times`, for spots that move by at most `rate` radians a day."
function build_spot_table(
        segments::Vector{TimeSegment}, times::Vector{Float64}, variation::SpotVariation,
        rate::Float64, phase::Float64, tolerance::Float64
    )
    # The orders are those for a point on the limb, where little of the flux lies.
    point_tolerance = 2tolerance
    layer_counts = [segment.node_count for segment in segments]
    half_angle = rate * maximum(segment -> segment.half_width, segments)
    orders = map(0:(maximum(layer_counts) - 1)) do layer
        amplitude = bound_time_coefficient(variation, layer, half_angle)
        estimate_polar_order(phase, amplitude, point_tolerance)
    end
    accumulate!(min, orders, orders)
    radial_count = max(orders[1], estimate_polar_order(phase, 1.0, point_tolerance)) ÷ 2
    table = PolarTable(
        phase, orders, radial_count, layer_counts, Int[], zeros(Int, length(times)), zero(times)
    )
    offset = length(times)
    for (index, (; epochs, midpoint, half_width, node_count)) in enumerate(segments)
        push!(table.offsets, offset)
        offset += term_count(table, node_count)
        for epoch in epochs
            table.segments[epoch] = index
            table.abscissae[epoch] = half_width > 0 ? (times[epoch] - midpoint) / half_width : 0.0
        end
    end
    return table
end

"The unspotted disc's coefficients of T₀, T₂, … in `table`."
function compute_disk_series(alpha::T, table::PolarTable, context::Context{T}) where {T}
    disk_context = Context{T}(context.wavelengths; max_frequency = table.phase / π, context.arena)
    disk = build_disk_leaf(one(T), T[alpha], T[1], disk_context)
    # T₂ₖ(x) is Tₖ(2x² - 1).
    nodes, analysis = get_chebyshev_grid(table.radial_count)
    arguments = table.phase .* sqrt.((nodes .+ 1) ./ 2)
    values = evaluate_kernel_at(
        disk.kernel, disk.coefficients, arguments, zero(arguments), context.arena
    )
    return T[sum(j -> analysis[k, j] * values[j], eachindex(nodes)) for k in eachindex(nodes)]
end

"""
The `PolarTable` of `star` at `times` (MJD), for fringes of up to `phase` radians per radius.
Returns it, its coefficients, and the star's flux at each time relative to the unspotted star's.
"""
function tabulate_spotted_star(
        star::SpottedStar{T}, times::Vector{Float64}, phase::Float64, context::Context{T}
    ) where {T}
    variation, rates = bound_spot_variation(star, phase), compute_spot_rates(star)
    max_rate = deg2rad(maximum(abs ∘ primal, rates; init = 0.0)) + 1.0e-100
    segments = split_into_segments(times, variation, max_rate, star.tolerance)
    table = build_spot_table(segments, times, variation, max_rate, phase, star.tolerance)
    disk_series, fluxes = compute_disk_series(star.alpha, table, context), zeros(T, length(times))
    coefficients = acquire_buffer!(
        context.arena, T, table.offsets[end] + term_count(table, table.layer_counts[end])
    )
    for (segment, offset) in zip(segments, table.offsets)
        (; node_count), row_count = segment, count_rows(table, segment.node_count)
        spots = build_spot_map(star, rates, get_node_times(segment))
        motion = max_rate * segment.half_width * (1 + iseven(node_count) * sinpi(1 / 2node_count))
        quadrature = build_spot_quadrature(
            get_primal_map(spots), phase, motion, star.tolerance, context.arena
        )
        copyto!(coefficients, offset + 1, tabulate_spots(table, quadrature, spots, context.arena))
        # The flux is the value at zero frequency, where m = 0 and T₂ₖ = (-1)ᵏ.
        flux_series = zeros(T, node_count)
        for (k, disk_term) in enumerate(disk_series)
            index = offset + (k - 1) * row_count + 1
            coefficients[index] += disk_term
            for layer in 1:node_count
                flux_series[layer] += isodd(k) ? coefficients[index] : -coefficients[index]
                index += table.orders[layer]
            end
        end
        for epoch in segment.epochs
            fluxes[epoch] = evaluate_chebyshev_series(flux_series, table.abscissae[epoch])
            coefficients[epoch] = inv(fluxes[epoch])
        end
    end
    min_flux = minimum(primal, fluxes)
    min_flux > MIN_VISIBLE_FLUX || throw_input_error(
        "the spots of a SpottedStar must leave a fraction > ", MIN_VISIBLE_FLUX,
        " of its flux, got ", min_flux
    )
    return table, coefficients, fluxes
end

get_support_radius(table::PolarTable, ::Vector) = table.phase / 2π

function lower(star::SpottedStar{T}, context::Context{T}) where {T}
    times = is_rotating(star) ? context.epochs : [primal(star.t_ref)]
    all(isfinite, times) || throw_input_error(
        "a SpottedStar with a period needs the time of each sample; pass mjd=, or use at(mjd)"
    )
    context.rendering || check_fringe_count(star, :diam, context)
    s, c = star.diam / 2 .* sincos_degrees(star.pa)
    frame = (-c, s, s, c)
    max_phase = context.rendering ? 0.0 : π * primal(star.diam) * context.max_frequency
    phase = round_up_rule_size(4max_phase) / 4
    table, coefficients, fluxes = tabulate_spotted_star(star, times, phase, context)
    if T === Float64 && context.rendering
        return Emission([Leaf(Facets(), compute_spotted_facets(star, times); frame)], fluxes)
    end
    leaf = Leaf(table, coefficients; frame = frame .* (2π / phase))
    return Emission([leaf], length(times) == 1 ? fluxes : T[1])
end

const SPOTTED_LATITUDE_COUNT = 193  # odd, so that a ring of the mesh lies on the limb

"The coefficients of `Facets` for `star` at the one time in `times`."
function compute_spotted_facets(star::SpottedStar{Float64}, times::Vector{Float64})
    vertices, triangles = build_visible_mesh(SPOTTED_LATITUDE_COUNT, 0.0, 0.0, nothing)
    spots = build_spot_map(star, compute_spot_rates(star), times)
    min_mu = π / 4SPOTTED_LATITUDE_COUNT  # μ^alpha may be zero or infinite on the limb itself
    brightness = map(vertices) do (; x, y, depth)
        max(depth, min_mu)^star.alpha * compute_spot_attenuation(spots, (x, y, depth))
    end
    return vec(gather_facet_corners(vertices, triangles, brightness))
end

"Return the longitude (degrees) of each spot of `star` at `mjd`."
function compute_spot_longitudes(star, mjd)
    node = promote_and_validate(star)::SpottedStar{Float64}
    return mod.(node.longitudes .+ compute_spot_rates(node) .* (mjd - node.t_ref), 360)
end
