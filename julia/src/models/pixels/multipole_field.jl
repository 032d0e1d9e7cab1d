"""
    MultipoleField(latent, image_shape, r_max_mas, r_min_mas=0.0, sigma=1.0, length_r=nothing,
                   length_theta=1.0, inc=0.0, pa=0.0, dra=0.0, ddec=0.0, nu=1.5, mean=nothing,
                   mean_floor=1e-3, outside=-20.0, nu_theta=nothing, geometry_from=nothing)

A Gaussian process for an `Image`'s log-brightness, on a polar grid in the plane of a disc.

# Arguments
- `latent`: a matrix of latents, with a row for each radius and a column for each azimuth.
- `image_shape`: the image's numbers of rows and columns.
- `r_max_mas`, `r_min_mas=0.0`: the outer and inner radii of the grid (mas).
- `sigma=1.0`: the standard deviation, >= 0.
- `length_r=nothing`: the radial correlation length (mas); by default five node spacings.
- `length_theta=1.0`: the azimuthal correlation length (radians), > 0.
- `inc=0.0`, `pa=0.0`: the disc's inclination, and the position angle of its major axis (degrees).
- `dra=0.0`, `ddec=0.0`: the disc's centre in the image (mas).
- `nu=1.5`: the Matérn smoothness: 0.5, 1.5, 2.5 or `Inf`.
$TEMPLATE_DOC
- `outside=-20.0`: the log-brightness beyond the grid.
- `nu_theta=nothing`: the smoothness in azimuth; by default `nu`.
- `geometry_from=nothing`: the name of a sibling in a `System` that supplies `inc`, `pa`, `dra` and
  `ddec`.
"""
@node struct MultipoleField <: PixelField
    latent::Matrix
    image_shape::Vector{Int}
    r_max_mas::Float64
    r_min_mas::Float64 = 0.0
    sigma = 1.0
    length_r::Part = nothing
    length_theta = 1.0
    inc::Part = 0.0
    pa::Part = 0.0
    dra::Part = 0.0
    ddec::Part = 0.0
    nu::Float64 = 1.5
    mean::Union{Matrix{Float64}, Nothing} = nothing
    mean_floor::Float64 = 1.0e-3
    outside::Float64 = -20.0
    nu_theta::Union{Float64, Nothing} = nothing
    geometry_from::Union{String, Nothing} = nothing
    # The geometry if the `GEOMETRY_FIELDS` are `nothing`.
    fallback::Union{Vector{Float64}, Nothing} = nothing
end

const GEOMETRY_FIELDS = (:inc, :pa, :dra, :ddec)

image_shape(field::MultipoleField) = (field.image_shape[1], field.image_shape[2])
get_node_spacing(field::MultipoleField) =
    (field.r_max_mas - field.r_min_mas) / (size(field.latent, 1) - 1)

get_field_geometry(field::MultipoleField{T}) where {T} = ntuple(Val(4)) do k
    field.inc === nothing ? T(field.fallback[k]) : getfield(field, GEOMETRY_FIELDS[k])::T
end

function fault(field::MultipoleField)
    (; latent, r_min_mas, r_max_mas) = field
    inc = get_field_geometry(field)[1]
    minimum(size(latent)) >= 2 ||
        return "latent must have at least two radii and two azimuths, got shape $(size(latent))"
    0 <= r_min_mas < r_max_mas < Inf ||
        return "r_min_mas must be >= 0 and below r_max_mas, got $r_min_mas and $r_max_mas"
    return @first_error(
        check_value(length(field.image_shape) == 2, :image_shape, field.image_shape, "a pair"),
        check_value(abs(primal(inc) % 180) != 90, :inc, inc, "other than edge-on"),
        check_positive(field, :length_r, :length_theta), negative_field(field, :sigma),
        get_smoothness_error(field.nu),
        get_smoothness_error(something(field.nu_theta, field.nu), "nu_theta"), check_template(field)
    )
end

const HARTLEY_BASES = LockedCache{Int, Matrix{Float64}}()

"The orthonormal Hartley transform: it is self-inverse, and diagonalises any even circulant matrix."
get_hartley_basis(n::Int) = get!(HARTLEY_BASES, n) do
    [sum(sincospi(2i * j / n)) / sqrt(n) for i in 0:(n - 1), j in 0:(n - 1)]
end

"The field at its nodes, [radius, azimuth] by columns."
function compute_polar_nodes(field::MultipoleField{T}, context::Context{T}) where {T}
    (; arena), (radii, azimuths) = context, size(field.latent)
    ell = field.length_r === nothing ? T(5) : field.length_r::T / get_node_spacing(field)
    radial_draws = compute_matern_draws(collect(0.0:(radii - 1)), ell, vec(field.latent), field.nu)
    orders = [min(j, azimuths - j) for j in 0:(azimuths - 1)]
    nu_theta = something(field.nu_theta, field.nu)
    gains = T[exp(compute_log_matern_spectrum(m, field.length_theta, nu_theta) / 2) for m in orders]
    gains .*= field.sigma / sqrt(sum(abs2, gains) / azimuths)
    # Order m of a smooth field vanishes as rᵐ at the centre.
    radial_taper = [field.r_min_mas == 0 ? tanh(k) : 1.0 for k in 0:(radii - 1)]
    taper = acquire_buffer!(arena, Float64, length(radial_draws))
    reshape_to_rows(taper, radii) .= radial_taper .^ orders'
    hartley = KroneckerMap(Matrix{Float64}(I, radii, radii), get_hartley_basis(azimuths), 1)
    node_gains = T[gain for gain in gains for _ in 1:radii]
    varying = (apply_linear_map(hartley, radial_draws, arena), to_tracked_array(node_gains, arena))
    return apply_linear_map(hartley, map_pixels(*, context; fixed = (taper,), varying), arena)
end

"A pixel's position in the disc's plane, from the plane's affine map."
@inline map_to_plane(row, column, a, b, x, c, d, y) =
    (a * row + b * column + x, c * row + d * column + y)

@inline function compute_plane_radius(row, column, a, b, x, c, d, y)
    major, minor = map_to_plane(row, column, a, b, x, c, d, y)
    return fast_sqrt(major^2 + minor^2 + 1.0e-24)
end

@inline function compute_plane_azimuth(row, column, a, b, x, c, d, y)
    major, minor = map_to_plane(row, column, a, b, x, c, d, y)
    # At the centre the azimuth is rounding error, so it and its derivative are set to zero.
    is_centre = (primal(major)^2 + primal(minor)^2 < 1.0e-18)::Bool
    return ifelse(is_centre, 0.0, 1 / 2π) * fast_atan(minor, major)
end

function compute_log_pixels(field::MultipoleField{T}, pixel_size::T, context::Context{T}) where {T}
    (; arena) = context
    (inc, pa, dra, ddec) = get_field_geometry(field)
    spacing = get_node_spacing(field)
    s, c = sincos_degrees(pa) ./ spacing
    deprojection = inv(abs(sincos_degrees(inc)[2]))
    parameters = (
        -c * pixel_size, -s * pixel_size, -s * dra - c * ddec,
        (deprojection .* (s * pixel_size, -c * pixel_size, s * ddec - c * dra))...,
    )
    fixed = compute_pixel_positions(image_shape(field), arena)
    lookup = PolarLookup(size(field.latent)..., field.r_min_mas / spacing, field.outside)
    log_values = interpolate_polar(
        lookup, compute_polar_nodes(field, context),
        map_pixels(compute_plane_radius, context; fixed, parameters),
        map_pixels(compute_plane_azimuth, context; fixed, parameters), arena
    )
    return add_log_template(log_values, field, context)
end

const CHROMATIC_TIE_MESSAGE = "geometry_from cannot tie a geometry or an Image that depends on " *
    "WAVELENGTH; give the field's inc, pa, dra and ddec as Reference expressions instead"

"The `inc`, `pa` and centre of `disk` in the frame of `image`'s pixels."
function compute_tied_geometry(image::Image{T}, @nospecialize(disk), name::String) where {T}
    disk === nothing &&
        throw_input_error("geometry_from=\"$name\" names no sibling of the Image in its System")
    if disk isa ChromaticComponent
        is_tied(path) = Symbol(path) in GEOMETRY_FIELDS
        any(is_tied, disk.parts.paths) && throw_input_error(CHROMATIC_TIE_MESSAGE)
        disk = disk.parts.node
    end
    hasfield(typeof(disk), :inc) && disk isa Shape || throw_input_error(
        "geometry_from=\"$name\" names a ", nameof(typeof(disk)), ", which has no inc and pa"
    )
    inc, pa, dra, ddec = map(field -> getfield(disk, field)::T, GEOMETRY_FIELDS)
    (s, c), east, north = sincos_degrees(image.rotation_deg), dra - image.dra, ddec - image.ddec
    return (inc, pa - image.rotation_deg, c * east - s * north, s * east + c * north)
end

function resolve_sibling_references(image::Image, siblings::NamedChildren)
    field = image.log_brightness
    field isa MultipoleField && field.geometry_from !== nothing || return image
    name = field.geometry_from::String
    k = findfirst(==(Symbol(name)), siblings.names)
    geometry = compute_tied_geometry(image, k === nothing ? nothing : siblings.parts[k], name)
    for (field_name, value) in zip(GEOMETRY_FIELDS, geometry)
        field = replace_field(field, field_name, value)
    end
    return replace_field(image, :log_brightness, field)
end

function resolve_sibling_references(node::ChromaticComponent, siblings::NamedChildren)
    component = (node.parts::Template).node
    resolve_sibling_references(component, siblings) === component ||
        throw_input_error(CHROMATIC_TIE_MESSAGE)
    return node
end
