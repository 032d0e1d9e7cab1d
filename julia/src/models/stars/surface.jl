"""
The visible surface as `count` elements. `points` has the layout of `build_point_leaves`: every x,
every y (towards the pole), and then the weights, which start as projected areas darkened by the
limb law `u`. Elements up to `zone_ends[j]` share `flux[j]` and `temperature[j]`, which are relative
to the pole's.
"""
struct Surface{T}
    count::Int
    points::Vector{T}
    u::Vector{T}
    zone_ends::Vector{Int}
    flux::Vector{T}
    temperature::Vector{T}
end

"""
An uninitialised surface, with storage for `layers` sets of weights and then `extra_count` numbers.
"""
function Surface(
        count::Int, zone_count::Int, u::Vector{T}; layers::Int = 1, extra_count::Int = 0
    ) where {T}
    return Surface{T}(
        count, Vector{T}(undef, (2 + layers) * count + extra_count), u,
        Vector{Int}(undef, zone_count), Vector{T}(undef, zone_count), Vector{T}(undef, zone_count)
    )
end

"1 - Σ u[n] (1 - μ)ⁿ"
@inline function evaluate_limb_darkening(u::AbstractVector, mu)
    depth, total = 1 - mu, zero(mu)
    for n in length(u):-1:1
        total = (total + u[n]) * depth
    end
    return 1 - total
end

"Set the `k`th element, whose tilt has the cosine `mu`. Unchecked."
@inline function set_element!(surface::Surface, k::Int, x, y, area, mu)
    (; points, count, u) = surface
    weight = isempty(u) ? area : area * evaluate_limb_darkening(u, mu)
    @inbounds points[k], points[count + k], points[2count + k] = x, y, weight
    return nothing
end

"The indices in `surface.points` of the areas of zone `j`."
get_zone_indices(surface::Surface, j::Int) =
    2surface.count .+ ((j == 1 ? 1 : surface.zone_ends[j - 1] + 1):surface.zone_ends[j])

compute_zone_areas(surface::Surface{T}) where {T} =
    T[sum(view(surface.points, get_zone_indices(surface, j))) for j in eachindex(surface.flux)]

"Convert the areas to weights, given the `brightness` of each zone (row) in each layer (column)."
function apply_brightness!(surface::Surface{T}, brightness::AbstractVecOrMat{T}) where {T}
    (; points, count) = surface
    # The first layer overwrites the areas, so it is written last.
    for layer in size(brightness, 2):-1:1, zone in axes(brightness, 1)
        factor = brightness[zone, layer]
        @inbounds for index in get_zone_indices(surface, zone)
            points[(layer - 1) * count + index] = factor * points[index]
        end
    end
    return points
end
