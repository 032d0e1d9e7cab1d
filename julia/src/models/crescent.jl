"""
    Crescent(r_out, r_in, ecc=0.0, fade=0.0, pa=0.0, flux=1.0, dra=0.0, ddec=0.0)

A disc with a circular hole, of brightness 1 - fade/2 + fade x / (2 r_out), with x towards `pa`.

# Arguments
- `r_out`: the radius of the disc (mas), > `r_in`.
- `r_in`: the radius of the hole (mas), >= 0.
- `ecc=0.0`: the offset of the hole away from `pa`, as a fraction of `r_out` - `r_in`.
- `fade=0.0`: the fractional decrease of the brightness from the edge at `pa` to the opposite one.
- `pa=0.0`: the position angle of the thick, bright side (degrees).
$PLACEMENT_DOC
"""
@shape struct Crescent
    r_out
    r_in
    ecc = 0.0
    fade = 0.0
    pa = 0.0
end

fault(crescent::Crescent) = @first_error(
    negative_field(crescent, :r_in),
    check_value(
        crescent.r_out > crescent.r_in, :r_out, crescent.r_out, "> r_in=", primal(crescent.r_in)
    ),
    check_range(:ecc, crescent.ecc, -1, 1)
)

get_unphysical_reason((; fade)::Crescent) =
    check_value(fade <= 1, :fade, fade, "<= 1 for a non-negative brightness")

get_rotation_fields(::Crescent) = [:pa]

function lower((; r_out, r_in, ecc, fade, pa)::Crescent{T}, context::Context{T}) where {T}
    # Lengths are in units of `r_out`, and fluxes in those of its area.
    radius, level, gradient = r_in / r_out, 1 - fade / 2, fade / 2
    centre = ecc * (radius - 1)
    hole_flux = radius^2 * (level + gradient * centre)
    total = level - hole_flux
    total > 0 || throw_input_error(
        "the total flux of a Crescent must be > 0, got ", primal(total), " with fade=", primal(fade)
    )
    level, gradient, frame = level / total, gradient / total, r_out .* compute_tilted_frame(pa, 1)
    context.rendering && return Leaf(CrescentImage(), T[radius, centre, level, gradient]; frame)
    disk = (one(T), zero(T), level, gradient / 4)
    hole = (radius, centre, -hole_flux / total, -radius^4 * gradient / 4)
    return Leaf(GradientDisks(), T[disk..., hole...]; frame = 2π .* frame)
end

"""
A crescent of unit radius, for rendering. Its coefficients are the radius and the centre of its
hole, then the constant and the gradient of π times its brightness.
"""
struct CrescentImage <: Kernel end

const MIN_RASTER_STEPS = 16  # across a crescent; a thinner one would be undersampled

function draw!(canvas::Canvas, ::CrescentImage, coefficients::Vector{Float64})
    radius, centre, level, gradient = coefficients
    circle_count = ceil(Int, min(2 * (1 - radius) / canvas.step, MIN_RASTER_STEPS + 1))
    circle_count > MIN_RASTER_STEPS && return rasterize!(canvas, 1.0) do x, y
        is_inside = (x * x + y * y < 1) & ((x - centre)^2 + y * y >= radius^2)
        ifelse(is_inside, muladd(gradient, x, level) * (1 / π), 0.0)
    end
    # Circles that interpolate between the hole and the outer edge.
    point_count = 4ceil(Int, min(2π / canvas.step, MAX_RING_POINTS) / 4) + 8
    for (node, weight) in zip(get_gauss_legendre_rule(circle_count + 1)...), j in 1:point_count
        t, (s, c) = (node + 1) / 2, sincos2pi((j - 0.5) / point_count)
        r = radius + t * (1 - radius)
        x, area = (1 - t) * centre + r * c, r * (1 - radius - centre * c) * weight / point_count
        deposit_flux!(canvas, x, r * s, muladd(gradient, x, level) * area)
    end
    return nothing
end
