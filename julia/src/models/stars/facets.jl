"""
The image of triangles that tile a shape within the unit disc. The coefficients are x, y and the
brightness at each corner of each triangle; the brightness is linear between them.
"""
struct Facets <: Kernel end

function draw!(canvas::Canvas, ::Facets, coefficients::Vector{Float64})
    a, b, c, d = canvas.map
    pixel_radius = max(hypot(a, b), hypot(c, d))
    pixel_radius < 0.3 && return deposit_flux!(canvas, 0.0, 0.0, 1.0)
    # Each pixel is sampled 2^shift times along each side.
    minor_radius = compute_singular_values(canvas.map)[2]  # smaller inside `Inclined`
    shift = max(ceil(Int, log2(max(200 / pixel_radius, 16 / max(minor_radius, 1.0e-3)))), 1)
    function get_corner(k)
        x, y, brightness = coefficients[k], coefficients[k + 1], coefficients[k + 2]
        position = canvas.centre .+ (a * x + b * y, c * x + d * y)
        column, row = (position .- 0.5) .* (1 << shift) .- 0.5
        return (; row, column, brightness)
    end
    triangles = [get_corner.((k, k + 3, k + 6)) for k in 1:9:length(coefficients)]
    total = sum(triangles) do (p, q, r)
        determinant = (q.row - p.row) * (r.column - p.column) -
            (q.column - p.column) * (r.row - p.row)
        abs(determinant) / 2 * (p.brightness + q.brightness + r.brightness) / 3
    end
    for triangle in triangles
        fill_triangle!(canvas.pixels, shift, canvas.flux / total, triangle...)
    end
    return
end

# Spans are half-open and each edge is traversed from its top, so that adjacent triangles share no
# sample.
function fill_triangle!(pixels::Matrix{Float64}, shift::Int, scale::Float64, top, middle, bottom)
    top, middle = top.row > middle.row ? (middle, top) : (top, middle)
    middle, bottom = middle.row > bottom.row ? (bottom, middle) : (middle, bottom)
    top, middle = top.row > middle.row ? (middle, top) : (top, middle)
    sample_count = size(pixels, 1) << shift
    get_span(start, stop) =
        ceil(Int, clamp(start, 0, sample_count)):(ceil(Int, clamp(stop, 0, sample_count)) - 1)
    function intersect_edge(p, q, row)
        fraction = (row - p.row) / (q.row - p.row)
        column = p.column + fraction * (q.column - p.column)
        return column, p.brightness + fraction * (q.brightness - p.brightness)
    end
    for row in get_span(top.row, bottom.row)
        long_edge = intersect_edge(top, bottom, row)
        short_edge = row < middle.row ? intersect_edge(top, middle, row) :
            intersect_edge(middle, bottom, row)
        (left, brightness), (right, right_brightness) = long_edge[1] < short_edge[1] ?
            (long_edge, short_edge) : (short_edge, long_edge)
        gradient = (right_brightness - brightness) / (right - left)
        for column in get_span(left, right)
            value = muladd(column - left, gradient, brightness)
            pixels[column >> shift + 1, row >> shift + 1] += scale * value
        end
    end
    return
end
