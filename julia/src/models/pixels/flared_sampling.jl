# Sampling of a flared disc's brightness, on an explicit pixel grid or at quadrature nodes.

function lower(disk::FlaredDisk, context::Context{T}) where {T}
    (; npix, pixel_scale_mas), geometry = disk, FlaredGeometry(disk)
    pixel_scale_mas === nothing || return build_sampled_leaf(
        disk, geometry, something(npix, MAX_GRID_SIDE), T(pixel_scale_mas), context
    )
    # A smooth bound on the disc, so that the pixel size is a differentiable function of it.
    grid_width = 2 * (disk.radius + 5disk.fwhm / FWHM_PER_SIGMA) * (1 + min(abs(disk.aspect), 0.42))
    npix === nothing || return build_sampled_leaf(disk, geometry, npix, grid_width / npix, context)
    context.rendering || return build_integrated_leaf(disk, geometry, context)
    max_pixel_size = min(
        0.5 / context.max_frequency, geometry.radius * geometry.sigma * geometry.sincos_inc[2] / 2
    )
    return build_sampled_leaf(
        disk, geometry, 1024, T(max(max_pixel_size, primal(grid_width) / 1024)), context
    )
end

"""
The pixels of `grid` that lie inside a bounding circle, as runs of indices and as positions about
its centre.
"""
function select_pixels(
        geometry::FlaredGeometry, (centre, circle_radius), grid::PixelGrid, pixel_size::Float64,
        arena::BufferArena
    )
    rows, columns = grid_shape(grid)
    sin_pa, cos_pa = geometry.sincos_pa
    cos_inc = geometry.sincos_inc[2]
    centre_row, centre_column = centre * cos_inc / pixel_size .* (sin_pa, -cos_pa)
    squared_width = sin_pa^2 + (cos_inc * cos_pa)^2
    shear = sin_pa * cos_pa * (1 - cos_inc^2) / squared_width
    runs = map(1:columns) do j
        offset = center_index(j, columns) - centre_column
        chord = (circle_radius / pixel_size)^2 * squared_width - offset^2
        half_chord = chord > 0 ? sqrt(chord) * cos_inc / squared_width : -1.0
        run = get_pixel_range((rows + 1) / 2 + centre_row + shear * offset, half_chord, rows)
        run .+ (j - 1) * rows
    end
    count, filled_count = sum(length, runs), 0
    row_offsets = acquire_buffer!(arena, Float64, count)
    column_offsets = acquire_buffer!(arena, Float64, count)
    for (j, run) in enumerate(runs)
        first_row = center_index(first(run) - 1 - (j - 1) * rows, rows)
        column_position = center_index(j, columns)
        @inbounds @simd ivdep for i in 1:length(run)
            row_offsets[filled_count + i] = first_row + i % Int32
            column_offsets[filled_count + i] = column_position
        end
        filled_count += length(run)
    end
    return runs, row_offsets, column_offsets
end

"""
`compute_flared_brightness` times `area` on a grid whose unit is `scale` ring radii, on the sky or
in the mid-plane.
"""
struct GridBrightness{F}
    phase::F
    is_on_sky::Bool
end

@inline function (brightness::GridBrightness)(
        row, column, area, scale, pa, inc, aspect, flaring, sharpness, skew, symmetric, parameter
    )
    (sin_pa, cos_pa), (sin_inc, cos_inc) = sincos2pi(pa * (1 / 360)), sincos2pi(inc * (1 / 360))
    a = scale * sin_pa
    b = scale * cos_pa
    deprojection = inv(brightness.is_on_sky * cos_inc + !brightness.is_on_sky)
    x, y = -a * column - b * row, (deprojection * a) * row - (deprojection * b) * column
    return area * compute_flared_brightness(
        brightness.phase, x, y, sin_inc, aspect, flaring, sharpness, skew, symmetric, parameter
    )
end

"The disc's flux at each of `points`: their row and column positions, and their areas."
function compute_flared_fluxes(
        disk::FlaredDisk, points::NTuple{3, Vector{Float64}}, is_on_sky::Bool, scale::T, pa::T,
        context::Context{T}
    ) where {T}
    sharpness = FWHM_PER_SIGMA * disk.radius / disk.fwhm
    parameters = (
        scale, pa, disk.inc, disk.aspect, disk.flaring, sharpness, disk.skew, disk.symmetric,
        get_phase_parameter(disk),
    )
    return map_pixels(
        GridBrightness(get_phase_function(disk), is_on_sky), context; fixed = points, parameters
    )
end

"The leaf of the disc on a grid of `npix`² pixels, omitting those of negligible flux."
function build_sampled_leaf(
        disk::FlaredDisk, geometry::FlaredGeometry, npix::Int, pixel_size::T, context::Context{T}
    ) where {T}
    (; arena), circle = context, compute_bounding_circle(geometry, FLARED_CUTOFF_SIGMAS)
    count_pixels(half_width) = 2 * ceil(Int, clamp(half_width / primal(pixel_size), 1, npix / 2))
    grid = PixelGrid(map(count_pixels, compute_half_widths(geometry, circle))...)
    runs, row_offsets, column_offsets =
        select_pixels(geometry, circle, grid, primal(pixel_size), arena)
    areas = fill!(acquire_buffer!(arena, Float64, length(row_offsets)), 1)
    brightness = compute_flared_fluxes(
        disk, (row_offsets, column_offsets, areas), true, pixel_size / disk.radius, disk.pa, context
    )
    scatter = Scatter(runs, prod(grid_shape(grid)))
    fluxes = apply_linear_map(scatter, normalize_tracked(brightness, arena), arena)
    return build_grid_leaf(fluxes, grid, compute_pixel_frame(pixel_size, 0.0), context)
end

"The highest angular frequency of the radial profile, per ring radius in the mid-plane."
function estimate_ring_bandwidth(geometry::FlaredGeometry, max_radius::Float64)
    (; aspect, flaring, sigma, skew, sincos_inc) = geometry
    rho = flaring < 1 ? max(compute_cutoff_radius(geometry, -FLARED_CUTOFF_SIGMAS), 0.3) :
        max_radius
    height_derivative = flaring * abs(compute_surface_height(rho^2, aspect, flaring)) / rho
    return FLARED_CUTOFF_SIGMAS * hypot(1, skew) / sigma *
        hypot(1 + height_derivative * abs(sincos_inc[1]), height_derivative)
end

"""
Nodes and weights on [0, `max_radius`] for waves of up to `rate` radians per unit length, graded
towards zero.
"""
function build_graded_rule(max_radius::Float64, rate::Float64, extra_count::Float64)
    # Round up, so that the nodes are constant under small parameter changes.
    max_radius = round_up_rule_size(min(64max_radius, 1.0e15)) / 64
    count = rate * max_radius / 3 + extra_count
    count <= MAX_GRID_SIDE ÷ 2 || throw_input_error(
        "a flared disc is too narrow, or too large for these baselines, to integrate with ",
        MAX_GRID_SIDE, " nodes on each side; set npix and pixel_scale_mas"
    )
    nodes, weights = get_gauss_legendre_rule(round_up_rule_size(count))
    t = (nodes .+ 1) ./ 2
    return @.(max_radius * t^2 * (2 - t)), @.(weights * t * (4 - 3t))
end

"""
The leaf of the disc's exact integral, on a grid of Gauss-Legendre nodes in the mid-plane. The phase
functions are not smooth at the star and along the far minor axis, so each quadrant has a separate
rule.
"""
function build_integrated_leaf(
        disk::FlaredDisk, geometry::FlaredGeometry, context::Context{T}
    ) where {T}
    (; arena) = context
    (centre, circle_radius) =
        compute_bounding_circle(geometry, FLARED_CUTOFF_SIGMAS) ./ geometry.radius
    max_radius = abs(centre) + circle_radius
    fringe_rate = 2π * context.max_frequency * geometry.radius
    profile_bandwidth = estimate_ring_bandwidth(geometry, max_radius)
    extra_count = 8 + 10 / sqrt(min(get_phase_width(disk), 1))
    major, major_weights =
        build_graded_rule(circle_radius, profile_bandwidth + fringe_rate, extra_count)
    minor, minor_weights = build_graded_rule(
        max_radius, profile_bandwidth + fringe_rate * geometry.sincos_inc[2], extra_count
    )
    grid = PixelGrid([-reverse(minor); minor], [-reverse(major); major])
    y, x = expand_grid(grid.u_positions, major, arena)
    area, widths = expand_grid([reverse(minor_weights); minor_weights], major_weights, arena)
    area .*= widths
    half_plane_fluxes = compute_flared_fluxes(disk, (y, x, area), false, T(1), T(90), context)
    a, b, c, d = disk.radius .* compute_inclined_frame(disk.inc, disk.pa)
    mirror = MirrorColumns(length(grid.u_positions))
    fluxes = normalize_tracked(apply_linear_map(mirror, half_plane_fluxes, arena), arena)
    return build_grid_leaf(fluxes, grid, (c, d, a, b), context)
end
