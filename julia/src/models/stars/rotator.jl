"""
    GravityDarkenedStar(diam_eq, omega=0.0, inc=90.0, pa=0.0, flux=1.0, dra=0.0, ddec=0.0,
                        n_lat=nothing, t_pole=nothing, wavel0=1.65e-6, u=(), beta=nothing,
                        parallax=nothing, period=nothing)

A rapid rotator with the shape and gravity darkening of Espinosa Lara & Rieutord (2011).

# Arguments
- `diam_eq`: the equatorial diameter (mas), >= 0.
- `omega=0.0`: the rotation rate divided by the Keplerian rate at the equator, in [0, 1).
- `inc=90.0`: the inclination (degrees); 0 is pole-on.
- `pa=0.0`: the position angle of the visible pole (degrees).
$PLACEMENT_DOC
- `n_lat=nothing`: the number of rings of a triangular mesh that replaces the exact surface.
- `t_pole=nothing`: the polar temperature (K). If it is set, the surface radiates as black bodies
  and `flux` is a number, the flux at `wavel0`; otherwise the star is grey.
- `wavel0=1.65e-6`: the reference wavelength (m), > 0.
- `u=()`: limb-darkening coefficients, as for `LimbDarkenedDisk`.
- `beta=nothing`: the exponent of T ∝ g^β, in [0, 0.5]. If it is set, that law replaces Espinosa
  Lara & Rieutord's.
- `parallax=nothing`: the parallax (mas), > 0, from which the radii and the luminosity are derived.
- `period=nothing`: the rotation period (days), > 0. With `parallax`, it gives v sin i and the mass.
"""
@shape struct GravityDarkenedStar
    diam_eq
    omega = 0.0
    inc = 90.0
    pa = 0.0
    _
    n_lat::Union{Nothing, Int} = nothing
    t_pole::Part = nothing
    wavel0 = 1.65e-6
    u::Vector = ()
    beta::Part = nothing
    parallax::Part = nothing
    period::Part = nothing
end

function fault(star::GravityDarkenedStar)
    (; omega, flux, t_pole, beta, parallax, period) = star
    return @first_error(
        check_value(0 <= omega < 1, :omega, omega, "in [0, 1)"),
        check_range(:n_lat, star.n_lat, 4, MAX_LATITUDES), check_limb_coefficients(star.u),
        check_positive(star, :t_pole, :wavel0, :parallax, :period), negative_field(star, :diam_eq),
        check_type(:beta, beta, Union{Real, Nothing}, "a number"), check_range(:beta, beta, 0, 0.5),
        check_value(
            period === nothing || parallax !== nothing, :parallax, parallax, "set if period is set"
        ),
        check_value(t_pole === nothing || flux isa Real, :flux, flux, "a number if t_pole is set")
    )
end

get_rotation_fields(::GravityDarkenedStar) = [:pa]

get_unphysical_reason(star::GravityDarkenedStar) =
    isempty(star.u) ? nothing : check_limb_brightness(expand_polynomial_limb_law(star.u)...)

get_beta(star::GravityDarkenedStar{T}) where {T} = star.beta::Union{T, Nothing}

function compute_derived(star::GravityDarkenedStar)
    spin = star.omega^2
    radius_ratio = compute_polar_radius(spin)
    equatorial_temperature =
        compute_temperature_ratio(compute_equatorial_flux(spin, get_beta(star)))
    # T ∝ g^β between the pole and the equator; it tends to von Zeipel's 1/4 - ω²/6 at slow
    # rotation.
    beta = spin > 1.0e-6 ? log(equatorial_temperature) / log((1 - spin) * radius_ratio^2) :
        1 / 4 - spin / 6
    omega_roche = star.omega * sqrt(27 / 8 * radius_ratio^3)
    diam_pole = star.diam_eq * radius_ratio
    values = [:diam_pole => diam_pole, :oblateness => 1 - radius_ratio]
    star.beta === nothing && push!(values, :beta => beta)
    push!(values, :omega_roche => omega_roche)
    star.t_pole === nothing || push!(values, :t_eq => star.t_pole * equatorial_temperature)
    star.parallax === nothing || append_physical_scale!(values, star)
    return (; values...)
end

const MAX_STAR_FRINGES = 128   # across the equatorial diameter
const MAX_WIEN_EXPONENT = 100  # hc/λkT at the pole
const RENDERED_LATITUDE_COUNT = 97

"Throw unless the diameter in the field `name` of `star` spans at most `MAX_STAR_FRINGES`."
function check_fringe_count(star::Shape, name::Symbol, context::Context)
    diam = primal(getfield(star, name))
    diam * context.max_frequency <= MAX_STAR_FRINGES || throw_input_error(
        "a ", nameof(typeof(star)), " with ", name, "=", diam, " mas spans ",
        round(diam * context.max_frequency; sigdigits = 3),
        " fringes of the longest baseline; the limit is ", MAX_STAR_FRINGES
    )
    return nothing
end

"The `n_lat` or the `ArcRule` of `star`'s surface."
function choose_surface_rule(star::GravityDarkenedStar{T}, context::Context{T}) where {T}
    fringe_count = context.rendering ? 0.0 : primal(star.diam_eq) * context.max_frequency
    temperature_exponent = 4.0
    if star.t_pole !== nothing
        min_wavel = min(minimum(context.wavelengths), primal(star.wavel0))
        t_pole = primal(star.t_pole::T)
        temperature_exponent = 1 + SECOND_RADIATION_CONSTANT / (min_wavel * t_pole)
        temperature_exponent <= 1 + MAX_WIEN_EXPONENT || throw_input_error(
            "a GravityDarkenedStar with t_pole=", t_pole, " K is too cold at wavel=", min_wavel,
            " m: hc/λkT must be <= ", MAX_WIEN_EXPONENT, ", got ", temperature_exponent - 1
        )
    end
    star.n_lat === nothing || return star.n_lat
    context.rendering || check_fringe_count(star, :diam_eq, context)
    star.beta === nothing || (temperature_exponent *= max(4 * primal(star.beta::T), 1.0))
    digits = get_required_digits(context)
    return ArcRule(π * fringe_count, length(star.u), temperature_exponent, digits)
end

function lower(star::GravityDarkenedStar{T}, context::Context{T}) where {T}
    rule = choose_surface_rule(star, context)
    is_grey = star.t_pole === nothing
    spin = primal(star.omega)^2
    t_pole = is_grey ? zero(T) : star.t_pole::T
    (; wavelengths), digits = context, get_required_digits(context)
    has_beta, beta = star.beta !== nothing, something(get_beta(star), zero(T))
    basis = if is_grey
        ACHROMATIC
    else
        min_flux = compute_equatorial_flux(spin, has_beta ? primal(beta) : nothing)
        count = estimate_spectral_term_count(
            compute_temperature_ratio(min_flux), primal(t_pole), wavelengths, digits
        )
        SpectralBasis(wavelengths, count)
    end
    parameters = append!(T[star.omega, star.inc, t_pole, star.wavel0, beta], star.u)
    points = apply_forward_rule(parameters) do inputs
        surface = build_visible_surface(
            rule, inputs[1]^2, inputs[2], has_beta ? inputs[5] : nothing, inputs[6:end];
            layers = layer_count(basis), extra_count = length(basis.abscissae)
        )
        is_grey ? fill_grey_points!(surface) :
            fill_planck_points!(surface, inputs[3], inputs[4], basis)
    end::Vector{T}
    intrinsic_spectrum = T[1]
    if !is_grey
        relative_spectrum =
            splice!(points, (length(points) - length(basis.abscissae) + 1):length(points))
        intrinsic_spectrum = multiply_spectra(
            relative_spectrum, compute_spectrum(BlackBody{T}(1, t_pole, star.wavel0), context)
        )
    end
    s, c = star.diam_eq / 2 .* sincos_degrees(star.pa)
    frame = (c, -s, s, c)
    if T === Float64 && context.rendering
        corners = vec(compute_facet_corners(star, wavelengths[1]))
        return Emission([Leaf(Facets(), corners; frame)], intrinsic_spectrum)
    end
    # The star lies within the spheroid through its poles and its equator.
    sin_inc, cos_inc = sincos_degrees(primal(star.inc))
    minor_axis = sqrt(cos_inc^2 + (compute_polar_radius(spin) * sin_inc)^2)
    extent = Extent(1.0, minor_axis; round = true, is_mirrored = rule isa ArcRule)
    # For a resolved star, only the flux near the limb, under a tenth of the total, contributes to a
    # table's highest orders.
    digits -= star.diam_eq * context.max_frequency > 1
    leaves = build_point_leaves(points, context; frame, basis, extent, digits)
    return Emission(leaves, intrinsic_spectrum)
end

"""
x, y (in equatorial radii) and the brightness relative to the pole's, at each corner of each visible
triangle.
"""
function compute_facet_corners(star::GravityDarkenedStar{Float64}, wavel::Float64)
    n_lat = something(star.n_lat, RENDERED_LATITUDE_COUNT)
    vertices, triangles = build_visible_mesh(n_lat, star.omega^2, star.inc, get_beta(star))
    is_grey = star.t_pole === nothing
    x = is_grey ? 0.0 : SECOND_RADIATION_CONSTANT / (wavel * star.t_pole::Float64)
    decay = exp(-x)
    brightness = map(vertices) do vertex
        flux = is_grey ? vertex.flux : compute_planck_contrast(vertex.temperature, x, decay)
        flux * evaluate_limb_darkening(star.u, max(vertex.mu, 0.0))
    end
    return gather_facet_corners(vertices, triangles, brightness)
end

"x, y and the `brightness` at each corner of each of `triangles`."
function gather_facet_corners(vertices::Vector, triangles::Vector, brightness::Vector{Float64})
    corners = Array{Float64}(undef, 3, 3, length(triangles))
    for (k, triangle) in enumerate(triangles), (j, index) in enumerate(triangle)
        vertex = vertices[index]
        corners[1, j, k], corners[2, j, k], corners[3, j, k] = vertex.x, vertex.y, brightness[index]
    end
    return corners
end

"Return East and North (mas from the centre) and brightness at the vertices of visible facets."
function compute_star_facets(star, wavel)
    0 < wavel < Inf || throw_input_error("wavel must be > 0 and finite (m), got ", wavel)
    context = Context{Float64}([wavel]; rendering = true)
    leaf = lower(promote_and_validate(star), context).leaves[1]
    (a, b, c, d), vertices = leaf.frame, reshape(leaf.coefficients, 3, :)
    x, y = vertices[1, :], vertices[2, :]
    return a .* x .+ c .* y, b .* x .+ d .* y, vertices[3, :]
end
