"""
    Image(log_brightness, pixel_scale_mas, support=nothing, flux=1.0, dra=0.0, ddec=0.0,
          rotation_deg=0.0)

A pixel grid whose fluxes are the softmax of `log_brightness`. Before rotation, the first row is
North and the first column is East.

# Arguments
- `log_brightness`: a matrix, a `GaussianField` or a `MultipoleField`.
- `pixel_scale_mas`: the pixel size (mas), > 0.
- `support=nothing`: a Boolean matrix that is false where the flux is zero.
$PLACEMENT_DOC
- `rotation_deg=0.0`: the rotation from North through East (degrees).
"""
@shape struct Image
    log_brightness::Part
    pixel_scale_mas
    support::Union{Matrix{Bool}, Nothing} = nothing
    _
    rotation_deg = 0.0
end

get_rotation_fields(::Image) = [:rotation_deg]

"A model of an `Image`'s log-brightness. Subtypes define `image_shape` and `compute_log_pixels`."
abstract type PixelField <: Node end

const TEMPLATE_DOC = """
- `mean=nothing`: a template image, whose logarithm is added to the field.
- `mean_floor=1e-3`: the constant added to the template, relative to its peak, > 0."""

image_shape(pixels::Matrix) = size(pixels)
image_shape(image::Image) = image_shape(image.log_brightness)::NTuple{2, Int}

"The log-brightness of each pixel, by columns."
compute_log_pixels(pixels::Matrix, pixel_size, context::Context) =
    to_tracked_array(vec(pixels), context.arena)

check_grid_shape(shape::NTuple{2, Int}) = all(side -> 1 <= side <= MAX_GRID_SIDE, shape) ? nothing :
    "each side must have from 1 to $MAX_GRID_SIDE pixels, got shape $shape"

function fault(image::Image)
    (; log_brightness, support) = image
    log_brightness isa Union{Matrix, PixelField} ||
        return format_violation(:log_brightness, log_brightness, "a 2-D array or a field")
    # An invalid field reports its own error, and may have no shape.
    log_brightness isa PixelField && fault(log_brightness) !== nothing && return nothing
    shape = image_shape(image)
    (message = check_grid_shape(shape)) === nothing || return message
    support === nothing || size(support) == shape ||
        return "support has shape $(size(support)), but the image has shape $shape"
    support === nothing || any(support) || return "support must be true for at least one pixel"
    return check_positive(image, :pixel_scale_mas)
end

"Check the template `mean` of `field`, and its `mean_floor`."
function check_template(field::PixelField)
    (; mean, mean_floor), shape = field, image_shape(field)
    mean === nothing && return nothing
    size(mean) == shape || return "mean has shape $(size(mean)), but the image has shape $shape"
    all(>=(0), mean) && 0 < sum(mean) < Inf ||
        return "mean must be finite and >= 0, with a sum > 0, got extrema $(extrema(mean))"
    return check_value(0 < mean_floor < Inf, :mean_floor, mean_floor, "> 0 and finite")
end

"`log_values` plus the logarithm of `field`'s floored template."
function add_log_template(log_values::AbstractVector, field::PixelField, context::Context)
    field.mean === nothing && return log_values
    scale, floor = inv(maximum(field.mean)), field.mean_floor
    fixed = (vec(field.mean),)
    return map_pixels(context; fixed, varying = (log_values,)) do mean, log_value
        log_value + fast_log(muladd(mean, scale, floor))
    end
end

"The type of vector that the rules on pixels return."
get_pixel_vector_type(::Type{T}) where {T} = Vector{T}
get_pixel_vector_type(::Type{Tracked}) = TrackedArray

function compute_log_pixels(image::Image{T}, context::Context{T}) where {T}
    (; log_brightness, pixel_scale_mas) = image
    return compute_log_pixels(log_brightness, pixel_scale_mas, context)::get_pixel_vector_type(T)
end

"Each pixel's fraction of the image's flux, by columns."
compute_pixel_fluxes(image::Image, context::Context) =
    softmax(compute_log_pixels(image, context), image.support, context)

lower(image::Image, context::Context) = build_grid_leaf(
    compute_pixel_fluxes(image, context), PixelGrid(image_shape(image)...),
    compute_pixel_frame(image.pixel_scale_mas, image.rotation_deg), context
)

"`compute_pixels(image, context)` as a matrix."
function evaluate_pixel_matrix(@nospecialize(compute_pixels), @nospecialize(image::Image))
    valid_image = promote_and_validate(image)
    context = Context{get_number_type(valid_image)}(Float64[])
    return reshape(copy(compute_pixels(valid_image, context)), image_shape(image))
end

"""
    brightness(image) -> Matrix

Return the flux of each pixel of the `Image`, normalised to a sum of one.
"""
brightness(@nospecialize(image::Image)) = evaluate_pixel_matrix(compute_pixel_fluxes, image)
