# Images of rings. A few rings are drawn as points. Many coplanar rings are interpolated from a
# radial table, and many blurred rings are drawn unblurred and then convolved together.

"Σ cₘ cos mθ + sₘ sin mθ up to `max_order`, for the series c₀, s₀, c₁, … at `offset`."
@inline function evaluate_fourier_series(
        coefficients::Vector{Float64}, offset::Int, max_order::Int, cosine::Float64, sine::Float64
    )
    total, phasor = 0.0im, complex(cosine, sine)
    @inbounds for m in max_order:-1:0
        total = muladd(
            total, phasor, complex(coefficients[offset + 2m + 1], -coefficients[offset + 2m + 2])
        )
    end
    # Clamp the small negative values that truncation causes.
    return ifelse(-1.0e-7 * @inbounds(coefficients[offset + 1]) < real(total) < 0, 0.0, real(total))
end

pixels_per_mas(canvas::Canvas) = hypot(canvas.map[1], canvas.map[3])
blur_margin(canvas::Canvas) = 5.5sqrt(max(canvas.blur[1], canvas.blur[3])) + 2

"The maximum distance from the rings' centre, in mas on the sky, that contributes to the canvas."
function compute_field_radius(canvas::Canvas)
    n = size(canvas.pixels, 1)
    radius = hypot((canvas.centre .- n / 2)...) + n / sqrt(2) + blur_margin(canvas)
    return radius / max(compute_singular_values(canvas.map)[2], 1.0e-100)
end

const MAX_RING_POINTS = 1 << 17

"The number of points for the ring whose radius is at `index`; zero if it is outside `field_limit`."
function count_ring_points(
        canvas::Canvas, kernel::Rings, coefficients::Vector{Float64}, index::Int,
        field_limit::Float64
    )
    axis_ratio, radius = abs(coefficients[1]), coefficients[index]
    center_offset = abs(coefficients[index + 1])
    distance = max(radius * min(axis_ratio, 1) - center_offset, center_offset - radius * axis_ratio)
    distance > field_limit && return 0
    min_count = min(2π * radius * max(axis_ratio, 1) / canvas.step, MAX_RING_POINTS)
    # A multiple of four preserves the ring's symmetries.
    return 4cld(ceil(Int, min_count) + kernel.max_order + 4, 4)
end

function draw!(canvas::Canvas, kernel::Rings, coefficients::Vector{Float64})
    (xx, _, yy), n, field_limit = canvas.blur, size(canvas.pixels, 1), compute_field_radius(canvas)
    margin = blur_margin(canvas)
    point_count = sum(1:kernel.count) do k
        count_ring_points(canvas, kernel, coefficients, ring_index(kernel, k), field_limit)
    end
    direct_cost = point_count * min(11sqrt(yy), n) * (min(11sqrt(xx), n) + 16)
    (xx == 0 || margin > 2n || direct_cost < (n + 2margin)^2 * margin) &&
        return draw_rings!(canvas, kernel, coefficients)
    pad = ceil(Int, margin)
    unblurred_canvas = Canvas(
        zeros(n + 2pad, n + 2pad), canvas.map, canvas.centre .+ pad, (0.0, 0.0, 0.0), canvas.flux,
        canvas.step
    )
    draw_rings!(unblurred_canvas, kernel, coefficients)
    return add_blurred!(canvas.pixels, unblurred_canvas.pixels, canvas.blur)
end

"""
The fraction of a ring of this `radius` (pixels) that is drawn from the radial table, which is too
coarse near the centre.
"""
compute_table_fraction(radius::Float64) = (t = clamp((radius - 2) / 4, 0, 1); t * t * (3 - 2t))

const RADIAL_SIGMA = 0.45  # radial smoothing, in pixels
const RADIAL_STEP = 0.125  # spacing of the radial table, in pixels

function draw_rings!(canvas::Canvas, kernel::Rings, coefficients::Vector{Float64})
    axis_ratio, scale = coefficients[1], pixels_per_mas(canvas)
    field_limit = compute_field_radius(canvas)
    outer_radius = maximum(k -> coefficients[ring_index(kernel, k)], 1:kernel.count)
    max_radius = min(outer_radius, field_limit / abs(axis_ratio)) * scale + 5RADIAL_SIGMA
    is_conformal = isapprox(compute_singular_values(canvas.map)...)  # false inside `Inclined`
    uses_table = canvas.blur[1] == 0 && !kernel.has_offsets && kernel.count > 8 && is_conformal &&
        abs(axis_ratio) > 0.1 && max_radius * kernel.max_order < 1 << 18
    if uses_table
        table = build_radial_table(kernel, coefficients, scale, max_radius)
        rasterize_radial_table!(canvas, table, kernel.max_order, axis_ratio, max_radius)
    end
    for k in 1:kernel.count
        index = ring_index(kernel, k)
        radius, center_offset = coefficients[index], coefficients[index + 1]
        point_fraction = uses_table ? 1 - compute_table_fraction(radius * scale) : 1.0
        point_fraction > 0 || continue
        count = count_ring_points(canvas, kernel, coefficients, index, field_limit)
        for j in 1:count
            sine, cosine = sincos2pi((j - 0.5) / count)
            flux = evaluate_fourier_series(coefficients, index + 1, kernel.max_order, cosine, sine)
            x, y = radius * cosine, muladd(axis_ratio * radius, sine, center_offset)
            deposit_flux!(canvas, x, y, flux * (point_fraction / count))
        end
    end
    return
end

"""
The series of the flux per square pixel in the rings' plane, at each radial step up to `max_radius`.
"""
function build_radial_table(
        kernel::Rings, coefficients::Vector{Float64}, scale::Float64, max_radius::Float64
    )
    n_terms, cell_count = 2kernel.max_order + 2, ceil(Int, max_radius / RADIAL_STEP) + 2
    table = zeros(n_terms * cell_count)
    for k in 1:kernel.count
        index = ring_index(kernel, k)
        radius = coefficients[index] * scale
        peak = compute_table_fraction(radius) / (2π * sqrt(2π) * RADIAL_SIGMA)
        cells = get_pixel_range(radius / RADIAL_STEP, 4.5RADIAL_SIGMA / RADIAL_STEP, cell_count - 1)
        @inbounds for cell in cells
            r = cell * RADIAL_STEP
            weight = peak * fast_exp(-(r - radius)^2 * (0.5 / RADIAL_SIGMA^2)) / r
            for j in 1:n_terms
                table[cell * n_terms + j] =
                    muladd(weight, coefficients[index + 1 + j], table[cell * n_terms + j])
            end
        end
    end
    return table
end

function rasterize_radial_table!(
        canvas::Canvas, table::Vector{Float64}, max_order::Int, axis_ratio::Float64,
        max_radius::Float64
    )
    (; pixels, centre), n, n_terms = canvas, size(canvas.pixels, 1), 2max_order + 2
    a, b, c, d = canvas.map ./ pixels_per_mas(canvas)
    determinant, oversampling = (a * d - b * c) * axis_ratio, ceil(Int, 0.68 / abs(axis_ratio))
    dx_dcolumn, dx_drow, dy_dcolumn, dy_drow =
        (d * axis_ratio, -b * axis_ratio, -c, a) ./ determinant
    flux, curvature = canvas.flux / (abs(determinant) * oversampling^2), dx_dcolumn^2 + dy_dcolumn^2
    for j in 1:n, sub_row in 1:oversampling, sub_column in 1:oversampling
        row = j - centre[2] + (sub_row - 0.5) / oversampling - 0.5
        origin = centre[1] - (sub_column - 0.5) / oversampling + 0.5
        x0, y0 = dx_drow * row, dy_drow * row
        # The interval of this row that lies within `max_radius`.
        closest_column = -(x0 * dx_dcolumn + y0 * dy_dcolumn) / curvature
        discriminant = closest_column^2 + (max_radius^2 - x0^2 - y0^2) / curvature
        discriminant > 0 || continue
        @inbounds for i in get_pixel_range(origin + closest_column, sqrt(discriminant), n)
            x = muladd(dx_dcolumn, i - origin, x0) + RADIUS_EPSILON
            y = muladd(dy_dcolumn, i - origin, y0)
            r = fast_sqrt(x * x + y * y)
            cell, cosine, sine = unsafe_trunc(Int, r * (1 / RADIAL_STEP)), x * inv(r), y * inv(r)
            inner_value = evaluate_fourier_series(table, cell * n_terms, max_order, cosine, sine)
            outer_value =
                evaluate_fourier_series(table, (cell + 1) * n_terms, max_order, cosine, sine)
            pixels[i, j] += flux * muladd(
                outer_value - inner_value, r * (1 / RADIAL_STEP) - cell, inner_value
            )
        end
    end
    return
end

"""
A normalised Gaussian filter of at most `limit` taps on each side, and that half-width. The variance
of bilinear deposition, 1/6, is subtracted from `variance`.
"""
function build_gaussian_taps(variance::Float64, limit::Int)
    net_variance = max(variance - 1 / 6, 0.1)
    half_width = min(ceil(Int, 5.5sqrt(net_variance)), limit)
    taps = Float64[exp(-k^2 / 2net_variance) for k in -half_width:half_width]
    return rmul!(taps, 1 / sum(taps)), half_width
end

"""
Convolve the padded image `source` along a slanted line and then along its rows, and add its
central part to `pixels`.
"""
function add_blurred!(
        pixels::Matrix{Float64}, source::Matrix{Float64}, (xx, xy, yy)::NTuple{3, Float64}
    )
    n, width = size(pixels, 1), size(source, 1)
    pad, line = (width - n) ÷ 2, zeros(width)
    slant_taps, rows = build_gaussian_taps(yy, pad)
    row_taps, columns = build_gaussian_taps(xx - xy^2 / yy, pad)
    has_flux = Bool[any(!iszero, view(source, :, j)) for j in 1:width]
    for j in 1:n
        any(view(has_flux, (j + pad - rows):(j + pad + rows))) || continue
        fill!(line, 0)
        for k in -rows:rows
            shift = floor(Int, k * xy / yy)
            right_tap = slant_taps[rows + 1 + k] * (k * xy / yy - shift)
            left_tap = slant_taps[rows + 1 + k] - right_tap
            @inbounds @simd ivdep for i in max(1, 1 - shift):min(width, width - shift - 1)
                total = muladd(right_tap, source[i + shift + 1, j + pad + k], line[i])
                line[i] = muladd(left_tap, source[i + shift, j + pad + k], total)
            end
        end
        for k in -columns:columns
            tap = row_taps[columns + 1 + k]
            @inbounds @simd ivdep for i in 1:n
                pixels[i, j] = muladd(tap, line[i + pad + k], pixels[i, j])
            end
        end
    end
    return
end
