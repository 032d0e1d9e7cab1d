"""
    GaussianField(latent, sigma=1.0, length_mas=1.0, order=2, mean=nothing, mean_floor=1e-3)

A Gaussian process for an `Image`'s log-brightness: the inverse cosine transform of √S `latent`,
with S ∝ (1/`length_mas`² + Λ)^-`order`, where Λ holds the eigenvalues of the Laplacian.

# Arguments
- `latent`: a matrix of latents, with the shape of the image.
- `sigma=1.0`: the square root of the pixel-averaged variance, >= 0.
- `length_mas=1.0`: the correlation length (mas), > 0, or a (vertical, horizontal) pair.
- `order=2`: the exponent of the power spectrum, in (0, 16].
$TEMPLATE_DOC
"""
@node struct GaussianField <: PixelField
    latent::Matrix
    sigma = 1.0
    length_mas::Part = 1.0
    order::Float64 = 2.0
    mean::Union{Matrix{Float64}, Nothing} = nothing
    mean_floor::Float64 = 1.0e-3
end

image_shape(field::GaussianField) = size(field.latent)

function fault(field::GaussianField)
    lengths = field.length_mas
    is_length = lengths isa Real || (lengths isa Vector && length(lengths) == 2)
    return @first_error(
        check_value(length(field.latent) >= 2, "length(latent)", length(field.latent), ">= 2"),
        check_value(is_length, :length_mas, lengths, "one length or a pair"),
        check_value(all(>(0), lengths), :length_mas, lengths, "> 0"),
        check_value(0 < field.order <= 16, :order, field.order, "in (0, 16]"),
        negative_field(field, :sigma), check_template(field)
    )
end

const COSINE_BASES = LockedCache{Int, Matrix{Float64}}()

"The orthonormal inverse DCT-II, as [pixel, mode]. Shared: do not modify."
get_cosine_basis(n::Int) = get!(COSINE_BASES, n) do
    [sqrt((k == 0 ? 1 : 2) / n) * cospi(k * (i + 0.5) / n) for i in 0:(n - 1), k in 0:(n - 1)]
end

"The eigenvalues of the reflecting Laplacian on `n` pixels, in 1/pixel²."
compute_laplacian_eigenvalues(n::Int) = [(2sincos2pi(k / 4n)[1])^2 for k in 0:(n - 1)]

"√S, up to a factor, for correlation lengths in pixels. It is zero for the constant mode."
@inline function compute_mode_amplitude(
        row_eigenvalue, column_eigenvalue, row_length, column_length, order::Float64
    )
    denominator = 1 + row_length^2 * row_eigenvalue + column_length^2 * column_eigenvalue
    amplitude = fast_exp(-order / 2 * fast_log(denominator))
    return ifelse(row_eigenvalue + column_eigenvalue > 0, 1.0, 0.0) * amplitude
end

function compute_log_pixels(field::GaussianField{T}, pixel_size::T, context::Context{T}) where {T}
    (; arena), order, shape = context, field.order, image_shape(field)
    lengths = (first(field.length_mas)::T / pixel_size, last(field.length_mas)::T / pixel_size)
    eigenvalues = expand_grid(map(compute_laplacian_eigenvalues, shape)..., arena)
    amplitudes = map_pixels(
        (p, q, a, b) -> compute_mode_amplitude(p, q, a, b, order), context;
        fixed = eigenvalues, parameters = lengths
    )
    variance = sum_tracked(map_pixels(abs2, context; varying = (amplitudes,)), arena) / prod(shape)
    varying = (amplitudes, to_tracked_array(vec(field.latent), arena))
    modes = map_pixels(*, context; varying, parameters = (field.sigma / sqrt(variance),))
    transform =
        KroneckerMap(get_cosine_basis(shape[1]), get_cosine_basis(shape[2]), context.workers)
    return add_log_template(apply_linear_map(transform, modes, arena), field, context)
end
