"""
A kernel with its geometry and weight. Every scene lowers to a vector of leaves.

- `frame = (a, b, c, d)`: the kernel is evaluated at the frequencies `(a u + b v, c u + d v)`.
- `blur = (xx, xy, yy)`: the covariance, in mas², of the Gaussian that it is convolved with.
- `offset = (dra, ddec)`: in mas.
- `weight`: its fraction of the flux; one number, or one per wavelength.
- `epoch`: the index of the only epoch to which it applies, or 0 for all.
"""
struct Leaf{T}
    kernel::Kernel
    coefficients::Vector{T}
    frame::NTuple{4, T}
    blur::NTuple{3, T}
    offset::NTuple{2, T}
    weight::Vector{T}
    epoch::Int
end

@inline Leaf(
    kernel::Kernel, coefficients::Vector{T}; frame = (1, 0, 0, 1), blur = (0, 0, 0),
    offset = (0, 0), weight = T[1], epoch = 0
) where {T} =
    Leaf{T}(kernel, coefficients, frame, blur, offset, weight, epoch)

"A copy of `leaf`, with the fields that the keywords name replaced."
@inline Leaf(
    leaf::Leaf{T}; frame = leaf.frame, blur = leaf.blur, offset = leaf.offset,
    weight = leaf.weight, epoch = leaf.epoch
) where {T} =
    Leaf{T}(leaf.kernel, leaf.coefficients, frame, blur, offset, weight, epoch)

const FWHM_PER_SIGMA = 2 * sqrt(2 * log(2))

sincos_degrees(angle) = sincos2pi(angle / 360)

"The frame whose first axis is along `pa`, and whose second, at `pa` + 90°, is scaled by `ratio`."
function compute_tilted_frame(pa, ratio)
    s, c = sincos_degrees(pa)
    return (s, c, ratio * c, -ratio * s)
end

"The frame of a flat source inclined by `inc`, with its major axis along `pa`."
compute_inclined_frame(inc, pa) = compute_tilted_frame(pa, sincos_degrees(inc)[2])

"The covariance of a Gaussian that is circular in `frame`, with this `fwhm`."
function gaussian_blur(fwhm, frame = (1, 0, 0, 1))
    a, b, c, d = frame
    variance = (fwhm / FWHM_PER_SIGMA)^2
    return (variance * (a * a + c * c), variance * (a * b + c * d), variance * (b * b + d * d))
end

const BLUR_EXPONENTS = (-2π^2, -4π^2, -2π^2)  # of u², uv and v², for each unit of covariance

@inline evaluate_blur((xx, xy, yy), u, v) = fast_exp(muladd(u, muladd(xx, u, xy * v), yy * v * v))

"`leaf` without derivatives."
strip_leaf(leaf::Leaf, arena::BufferArena) = Leaf{Float64}(
    leaf.kernel, get_primals(arena, leaf.coefficients), primal.(leaf.frame), primal.(leaf.blur),
    primal.(leaf.offset), get_primals(arena, leaf.weight), leaf.epoch
)

shift_leaf(leaf::Leaf, dra, ddec) = Leaf(leaf; offset = leaf.offset .+ (dra, ddec))

"Rescale `leaves` for data whose true wavelengths are `wavelength_scale` times the nominal ones."
function apply_wavelength_scale!(leaves::Vector{Leaf{T}}, wavelength_scale::T) where {T}
    requires_gradient(wavelength_scale) || wavelength_scale != 1 || return leaves
    frequency_scale = inv(wavelength_scale)
    return map!(leaves, leaves) do leaf
        frame, blur = frequency_scale .* leaf.frame, frequency_scale^2 .* leaf.blur
        Leaf(leaf; frame, blur, offset = frequency_scale .* leaf.offset)
    end
end

"`leaf` rotated about the origin by `degrees`, from North through East."
function rotate_leaf(leaf::Leaf, degrees)
    s, c = sincos_degrees(degrees)
    rotate_vector(east, north) = (c * east + s * north, c * north - s * east)
    xx, xy, yy = leaf.blur
    x, y = rotate_vector(xx, xy), rotate_vector(xy, yy)
    f = leaf.frame
    frame = (rotate_vector(f[1], f[2])..., rotate_vector(f[3], f[4])...)
    blur = (rotate_vector(x[1], y[1])..., rotate_vector(x[2], y[2])[2])
    return Leaf(leaf; frame, blur, offset = rotate_vector(leaf.offset...))
end

"Map `f` over two spectra, each of which has one element or one per wavelength."
function map_spectra(f::F, a::Vector{T}, b::Vector{T}) where {F, T}
    result = Vector{T}(undef, max(length(a), length(b)))
    @inbounds for i in eachindex(result)
        result[i] = f(a[min(i, end)], b[min(i, end)])
    end
    return result
end

is_unit(spectrum::Vector) =
    length(spectrum) == 1 && !requires_gradient(spectrum[1]) && spectrum[1] == 1

multiply_spectra(a, b) = is_unit(a) ? b : is_unit(b) ? a : map_spectra(*, a, b)

scale_leaf(leaf::Leaf, fraction::Vector) =
    Leaf(leaf; weight = multiply_spectra(leaf.weight, fraction))
