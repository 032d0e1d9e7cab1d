"""
    Inclined(source, inc, pa)

`source` compressed by cos `inc` across `pa`, about the phase centre.

# Arguments
- `source`: a component.
- `inc`: the inclination (degrees); 0 is face-on, and above 90 the source is mirrored.
- `pa`: the position angle of the axis that keeps its length (degrees).
"""
@node struct Inclined <: Component
    source::Part
    inc
    pa
end

fault(node::Inclined) = check_type(:source, node.source, Component, "a Component")

"The symmetric matrix, by rows, that scales the sky by `ratio` across the position angle `pa`."
function compute_compression_matrix(pa, ratio)
    s, c = sincos_degrees(pa)
    cross_term = (1 - ratio) * s * c
    return (s * s + ratio * c * c, cross_term, cross_term, c * c + ratio * s * s)
end

"`leaf` with the sky mapped by the symmetric `matrix`."
function compress_leaf(leaf::Leaf, matrix::NTuple{4})
    leaf.kernel isa Background && return leaf
    (a, b, c, d), (dra, ddec), (xx, xy, yy) = matrix, leaf.offset, leaf.blur
    # Products with constant zeros would be recorded, and the leaf then evaluated with a carrier.
    offset = is_nontrivial(leaf.offset) ? (a * dra + b * ddec, c * dra + d * ddec) : leaf.offset
    blur = leaf.blur
    if is_nontrivial(blur)
        covariance = multiply_frames(matrix, multiply_frames((xx, xy, xy, yy), matrix))
        blur = (covariance[1], covariance[2], covariance[4])
    end
    return Leaf(leaf; frame = multiply_frames(leaf.frame, matrix), blur, offset)
end

"An edge-on surface needs an area to be rasterised."
const MIN_RENDERED_AXIS_RATIO = 0.003

function compute_emission(node::Inclined{T}, context::Context{T}) where {T}
    emission = compute_emission(node.source, context)::Emission{T}
    ratio = sincos_degrees(node.inc)[2]
    is_edge_on = context.rendering && abs(ratio) < MIN_RENDERED_AXIS_RATIO
    matrix = compute_compression_matrix(node.pa, is_edge_on ? T(MIN_RENDERED_AXIS_RATIO) : ratio)
    map!(leaf -> compress_leaf(leaf, matrix), emission.leaves, emission.leaves)
    return emission
end

function add_displacement!(
        changes::Dict, prefix::String, node::Inclined, dra::Float64, ddec::Float64
    )
    ratio = sincos_degrees(node.inc::Float64)[2]
    abs(ratio) > 1.0e-9 || throw_input_error(
        "an Inclined component with inc=", node.inc, " cannot be moved off its axis; ",
        "attach a System that contains it"
    )
    a, b, c, d = compute_compression_matrix(node.pa::Float64, inv(ratio))
    return add_displacement!(
        changes, prefix * "source.", node.source, a * dra + b * ddec, c * dra + d * ddec
    )
end

"""
    Blurred(source, fwhm, lorentzian_fraction=0.0)

`source` convolved with a circular kernel. With f = `lorentzian_fraction`, its visibility is
multiplied by (1 - f) exp(-(π fwhm q)² / 4 ln 2) + f exp(-π fwhm q/√3) (Lazareff et al. 2017).

# Arguments
- `source`: a component.
- `fwhm`: the FWHM of the Gaussian, and the half-flux diameter of both parts (mas), >= 0.
- `lorentzian_fraction=0.0`: the fraction of the flux in the Lorentzian part, in [0, 1].
"""
@node struct Blurred <: Component
    source::Part
    fwhm
    lorentzian_fraction = 0.0
end

fault(node::Blurred) = @first_error(
    check_type(:source, node.source, Component, "a Component"), negative_field(node, :fwhm),
    check_range(:lorentzian_fraction, node.lorentzian_fraction, 0, 1)
)

function compute_emission(node::Blurred{T}, context::Context{T}) where {T}
    (; fwhm, lorentzian_fraction) = node
    emission, blur = compute_emission(node.source, context)::Emission{T}, gaussian_blur(fwhm)
    # Not every kernel's `draw!` applies the blur of its leaf.
    needs_kernel = context.rendering || is_nontrivial((lorentzian_fraction,))
    map!(emission.leaves, emission.leaves) do leaf
        leaf.kernel isa Background ? leaf :
            needs_kernel ? wrap_in_blur(leaf, fwhm, lorentzian_fraction) :
            Leaf(leaf; blur = leaf.blur .+ blur)
    end
    return emission
end

add_displacement!(changes::Dict, prefix::String, node::Blurred, dra::Float64, ddec::Float64) =
    add_displacement!(changes, prefix * "source.", node.source, dra, ddec)
