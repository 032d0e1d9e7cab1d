"""
The image that `draw!` adds one leaf to. Positions are in the kernel's frame. `step` is a point
spacing in that frame at which `deposit_flux!` gives a smooth image.
"""
struct Canvas
    pixels::Matrix{Float64}           # [column, row]
    map::NTuple{4, Float64}           # from kernel coordinates to (column, row) displacements
    centre::NTuple{2, Float64}
    blur::NTuple{3, Float64}          # in pixels²
    flux::Float64
    step::Float64
end

"The variance along the narrowest direction."
compute_min_variance((xx, xy, yy)) = max((xx + yy) / 2 - hypot((xx - yy) / 2, xy), 0.0)

function Canvas(pixels::Matrix{Float64}, leaf::Leaf{Float64}, pixel_size::Float64)
    a, b, c, d = leaf.frame ./ -pixel_size  # East and North are towards lower indices
    blur = leaf.blur ./ pixel_size^2
    max_scale = max(hypot(a, b), hypot(c, d), 1.0e-100)
    step = max(0.4, 0.7 * sqrt(compute_min_variance(blur))) / max_scale
    if blur[1] + blur[3] > 0.1
        # A narrower Gaussian would be undersampled.
        extra_variance = max(0.25 - compute_min_variance(blur), 0.0)
        blur = blur .+ (extra_variance, 0.0, extra_variance)
    else
        blur = (0.0, 0.0, 0.0)
    end
    centre = (size(pixels, 1) + 1) / 2 .- leaf.offset ./ pixel_size
    return Canvas(pixels, (a, c, b, d), centre, blur, leaf.weight[1], step)
end

"Add `fraction` of the leaf's flux as a point at (`x`, `y`), with the leaf's blur."
function deposit_flux!(canvas::Canvas, x::Float64, y::Float64, fraction::Float64)
    (; pixels, map, centre) = canvas
    column, row = centre[1] + map[1] * x + map[2] * y, centre[2] + map[3] * x + map[4] * y
    xx, xy, yy = canvas.blur
    n, flux = size(pixels, 1), fraction * canvas.flux
    if xx == 0
        for j in get_pixel_range(row, 1.0, n), i in get_pixel_range(column, 1.0, n)
            pixels[i, j] += flux * (1 - abs(i - column)) * (1 - abs(j - row))
        end
        return nothing
    end
    row_variance = xx - xy^2 / yy
    peak = flux / (2π * sqrt(row_variance * yy))
    for j in get_pixel_range(row, 5.5 * sqrt(yy), n)
        row_center, exponent = column + xy / yy * (j - row), -(j - row)^2 / 2yy
        curvature = -0.5 / row_variance
        @inbounds @simd ivdep for i in get_pixel_range(row_center, 5.5 * sqrt(row_variance), n)
            pixels[i, j] += peak * fast_exp(muladd(curvature, (i % Int32 - row_center)^2, exponent))
        end
    end
    return
end

get_pixel_range(position, half_width, n) =
    ceil(Int, clamp(position - half_width, 1, n + 1)):floor(Int, clamp(position + half_width, 0, n))

"""
Add `fraction` of the leaf's flux as `brightness(x, y)`, which integrates to one and is zero beyond
`radius`, averaged over each pixel.
"""
function rasterize!(brightness::F, canvas::Canvas, radius::Float64, fraction = 1.0) where {F}
    (; pixels, centre) = canvas
    a, b, c, d = canvas.map
    half_width, determinant = radius * max(hypot(a, b), hypot(c, d)), a * d - b * c
    half_width < 0.3 && return deposit_flux!(canvas, 0.0, 0.0, fraction)
    is_narrow = radius^2 * abs(determinant) < min(2half_width, half_width^2 / 4)
    is_narrow && return deposit_lattice!(brightness, canvas, radius, fraction)
    n, oversampling = size(pixels, 1), clamp(ceil(Int, 64 / half_width), 1, 128)
    a, b, c, d = canvas.map ./ determinant
    edge_margin = 2 * max(hypot(a, b), hypot(c, d))
    # A golden-ratio lattice in a pixel: unlike a square grid, it has no rows to align with an edge.
    build_lattice(count) = (
        [(k - 0.5) / count - 0.5 for k in 1:count],
        [mod(k * MathConstants.golden, 1) - 0.5 for k in 1:count],
    )
    interior_lattice = build_lattice(8cld(oversampling^2, 8))
    edge_lattice = build_lattice(8cld(max(oversampling^2, 32), 8))
    monitor = get_task_monitor()
    columns, rows = map(x -> get_pixel_range(x, half_width + 0.5, n), centre)
    for j in rows, i in columns
        throw_if_cancelled(monitor)
        column, row = i - centre[1], j - centre[2]
        x, y = d * column - b * row, a * row - c * column
        edge_distance = fast_sqrt(x * x + y * y) - radius
        edge_distance > edge_margin && continue
        (dx, dy), total = edge_distance > -edge_margin ? edge_lattice : interior_lattice, 0.0
        @inbounds @simd for k in eachindex(dx)
            total += @inline brightness(x + d * dx[k] - b * dy[k], y + a * dy[k] - c * dx[k])
        end
        pixels[i, j] += canvas.flux * fraction * total / (abs(determinant) * length(dx))
    end
    return
end

"`rasterize!` for an ellipse that is too narrow for the samples of a pixel: a lattice in its frame."
function deposit_lattice!(
        @nospecialize(brightness), canvas::Canvas, radius::Float64, fraction::Float64
    )
    count = 32 * ceil(Int, clamp(4radius / canvas.step, 1024, 32768))
    for k in 1:count
        x, y = radius .* ((2k - 1) / count - 1, 2mod(k * MathConstants.golden, 1) - 1)
        deposit_flux!(canvas, x, y, fraction * 4radius^2 / count * brightness(x, y)::Float64)
    end
    return nothing
end
