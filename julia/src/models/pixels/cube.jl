"""
    CubePlanes(brightness, wavel)

The fixed images of an `ImageCube`. As a spectrum, it is their sums, linear between `wavel`.

# Arguments
- `brightness`: the flux of each pixel, >= 0, indexed by row, column and plane. The first row is
  North and the first column is East.
- `wavel`: the wavelength of each plane (m), > 0 and strictly increasing.
"""
@node struct CubePlanes <: SpectralFeature
    brightness::ImageStack
    wavel::Vector{Float64}
    channel_ratio::Float64 = Inf  # the maximum ratio of the edges of an averaged channel
end

function Base.convert(::Type{ImageStack}, pixels::AbstractArray{<:Real, 3})
    shape = size(pixels, 1), size(pixels, 2)
    throw_if_invalid(CubePlanes, check_grid_shape(shape))
    all(x -> 0 <= x < Inf, pixels) && any(>(0), pixels) ||
        throw_input_error("a cube's brightness must be finite, >= 0 and not all zero")
    return ImageStack(convert(Array{Float64, 3}, pixels))
end

fault(planes::CubePlanes) =
    check_wavelength_nodes(planes.wavel, :brightness, length(planes.brightness.sums))

add_panel_edges!(edges::Vector{Float64}, planes::CubePlanes) = append!(edges, planes.wavel)

function adapt_feature(
        planes::CubePlanes, @nospecialize(scene), (; max_h)::ChannelAverager, ::Context
    )
    return replace_field(planes, :channel_ratio, (1 + max_h) / (1 - max_h))
end

function compute_spectrum(planes::CubePlanes, context::Context{T}) where {T}
    sums, _ = interpolate_template(planes.wavel, planes.brightness.sums, context.wavelengths, 1.0)
    return convert(Vector{T}, sums)
end

"""
    ImageCube(planes, pixel_scale_mas, flux=1.0, dra=0.0, ddec=0.0, rotation_deg=0.0)

Fixed images at several wavelengths. The coherent flux is linear in wavelength between them, and
constant beyond the first and the last. `flux` multiplies their sums.

# Arguments
- `planes`: a `CubePlanes`.
- `pixel_scale_mas`: the pixel size (mas), > 0.
$PLACEMENT_DOC
- `rotation_deg=0.0`: the rotation from North through East (degrees).
"""
@shape struct ImageCube
    planes::Part
    pixel_scale_mas
    _
    rotation_deg = 0.0
end

fault(cube::ImageCube) = @first_error(
    check_type(:planes, cube.planes, CubePlanes, "a CubePlanes"),
    check_positive(cube, :pixel_scale_mas)
)

get_rotation_fields(::ImageCube) = [:rotation_deg]

"The planes that contribute between the wavelengths `low` and `high` (m)."
find_planes(wavel::Vector{Float64}, low::Float64, high::Float64) =
    max(searchsortedlast(wavel, low), 1):min(searchsortedfirst(wavel, high), length(wavel))

"Call `f(k, fraction)` for the one or two planes that contribute to the flux at `wavel` (m)."
@inline function for_each_plane(f::F, planes::CubePlanes, wavel::Float64) where {F}
    (; sums), indices = planes.brightness, find_planes(planes.wavel, wavel, wavel)
    lower, upper = first(indices), last(indices)
    lower == upper && return f(lower, 1.0)
    lower_flux = (planes.wavel[upper] - wavel) * sums[lower]
    total = lower_flux + (wavel - planes.wavel[lower]) * sums[upper]
    fraction = total > 0 ? lower_flux / total : 1.0
    f(lower, fraction)
    return f(upper, 1 - fraction)
end

"""
The stride between the planes that one leaf serves. Within any channel where the leaf has flux, its
kernel must select one plane.
"""
function choose_plane_stride(planes::CubePlanes, indices::UnitRange{Int}, context::Context)
    isempty(context.bands) && return min(2, length(indices))
    (; wavel, channel_ratio) = planes
    crossed_count = maximum(k -> searchsortedlast(wavel, channel_ratio * wavel[k]) - k + 1, indices)
    return min(2crossed_count + 2, length(indices))
end

function lower(cube::ImageCube{T}, context::Context{T}) where {T}
    planes, (; wavelengths) = cube.planes::CubePlanes{T}, context
    stack, spectrum = planes.brightness, compute_spectrum(planes, context)
    frame = compute_pixel_frame(cube.pixel_scale_mas, cube.rotation_deg)
    if context.rendering
        pixels = zeros(prod(grid_shape(get_stack_grid(stack))))
        for_each_plane((k, x) -> pixels .+= scale_image(stack, k, x), planes, only(wavelengths))
        return Emission([Leaf(get_stack_grid(stack), convert(Vector{T}, pixels); frame)], spectrum)
    end
    context.max_frequency > 0 || return Emission([Leaf(Point(), T[])], spectrum)
    indices = find_planes(planes.wavel, extrema(wavelengths)...)
    tables = get_stack_tables(stack, indices, context.max_frequency * primal(cube.pixel_scale_mas))
    stride = choose_plane_stride(planes, indices, context)
    leaves = map(1:stride) do offset
        kernel =
            build_cube_table(tables, planes.wavel, indices[offset]:stride:indices[end], wavelengths)
        Leaf(kernel, T[]; frame, weight = zeros(T, length(wavelengths)))
    end
    for (channel, wavel) in enumerate(wavelengths)
        for_each_plane(planes, wavel) do k, fraction
            leaves[(k - first(indices)) % stride + 1].weight[channel] = fraction
        end
    end
    return Emission(leaves, spectrum)
end
