# The surface as flat triangles between `n_lat` rings of vertices, evenly spaced in colatitude.

const MAX_LATITUDES = 512

"""
Each vertex's ring and the sine and cosine of its azimuth, and the triangles, anticlockwise from
outside.
"""
struct Mesh
    vertices::Vector{Tuple{Int, Float64, Float64}}
    triangles::Vector{NTuple{3, Int32}}
end

const MESHES = LockedCache{Int, Mesh}()

function build_mesh(n_lat::Int)
    mesh, previous_count = Mesh([], []), 0
    for ring in 1:n_lat
        # As many vertices as make the sides about π/n_lat long.
        half_side = π / (2n_lat * sinpi((ring - 1) / (n_lat - 1)))
        count, offset = half_side <= 1 ? round(Int, π / asin(half_side)) : 1, length(mesh.vertices)
        append!(mesh.vertices, (ring, sincospi(0.5 + 2k / count)...) for k in 0:(count - 1))
        ring > 1 &&
            join_rings!(mesh.triangles, offset - previous_count, previous_count, offset, count)
        previous_count = count
    end
    return mesh
end

"Join two rings as their convex hull does: by taking their sides in order of azimuth."
function join_rings!(
        triangles, upper_offset::Int, upper_count::Int, lower_offset::Int, lower_count::Int
    )
    get_upper(i) = upper_offset + i % upper_count + 1
    get_lower(j) = lower_offset + j % lower_count + 1
    i = j = 0
    while i < upper_count || j < lower_count
        if j == lower_count || (i < upper_count && (2i + 1) * lower_count <= (2j + 1) * upper_count)
            upper_count > 1 && push!(triangles, (get_upper(i), get_lower(j), get_upper(i + 1)))
            i += 1
        else
            lower_count > 1 && push!(triangles, (get_upper(i), get_lower(j), get_lower(j + 1)))
            j += 1
        end
    end
    return
end

"A vertex on the sky; `depth` is towards the observer, and `mu` the tilt of the true surface there."
struct Vertex{T}
    x::T
    y::T
    depth::T
    mu::T
    flux::T
    temperature::T
end

"Twice the projected area of a triangle; negative if it faces away."
@inline compute_signed_area(a::Vertex, b::Vertex, c::Vertex) =
    (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)

"The mesh's vertices, and those of its triangles that face the observer."
function build_visible_mesh(n_lat::Int, spin::T, inc::T, beta::Union{T, Nothing}) where {T}
    mesh, pole_flux = get!(() -> build_mesh(n_lat), MESHES, n_lat), compute_polar_flux(spin, beta)
    sin_inc, cos_inc = sincos_degrees(inc)
    rings = map(1:n_lat) do ring
        sine, cosine = sincospi((ring - 1) / (n_lat - 1))
        p = solve_parallel(spin, sine, abs(cosine))
        radial_normal, axial_normal = get_normal(p)
        flux = compute_surface_flux(spin, p, beta) / pole_flux
        inverse_norm = inv(sqrt(radial_normal^2 + axial_normal^2))
        (
            p.sin_psi, radial_normal, sign(cosine) * axial_normal, inverse_norm, flux,
            compute_temperature_ratio(flux),
        )
    end
    vertices = map(mesh.vertices) do (ring, s, c)
        rho, radial_normal, z, inverse_norm, flux, temperature = rings[ring]
        mu = (radial_normal * c * sin_inc + z * cos_inc) * inverse_norm
        y, depth = z * sin_inc - rho * c * cos_inc, z * cos_inc + rho * c * sin_inc
        Vertex{T}(rho * s, y, depth, mu, flux, temperature)
    end
    is_visible((a, b, c)) = primal(compute_signed_area(vertices[a], vertices[b], vertices[c])) > 0
    return vertices, filter(is_visible, mesh.triangles)
end

"""
The visible triangles, each as a point at its centroid with the mean flux and temperature of its
corners.
"""
function build_visible_surface(
        n_lat::Int, spin::T, inc::T, beta::Union{T, Nothing}, u::Vector{T}; keywords...
    ) where {T}
    vertices, triangles = build_visible_mesh(n_lat, spin, inc, beta)
    surface = Surface(length(triangles), length(triangles), u; keywords...)
    for (k, corners) in enumerate(triangles)
        a, b, c = map(corner -> vertices[corner], corners)
        area = compute_signed_area(a, b, c)
        normal_x = (b.y - a.y) * (c.depth - a.depth) - (b.depth - a.depth) * (c.y - a.y)
        normal_y = (b.depth - a.depth) * (c.x - a.x) - (b.x - a.x) * (c.depth - a.depth)
        mu = area / sqrt(area^2 + normal_x^2 + normal_y^2)
        set_element!(surface, k, (a.x + b.x + c.x) / 3, (a.y + b.y + c.y) / 3, area, mu)
        surface.flux[k] = (a.flux + b.flux + c.flux) / 3
        surface.temperature[k] = (a.temperature + b.temperature + c.temperature) / 3
        surface.zone_ends[k] = k
    end
    return surface
end
