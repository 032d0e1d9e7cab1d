# The image of a blurred source. The Lorentzian blur is a scale mixture of Gaussians: the mean of
# those with σ = a/|z|, for a standard normal z, has the visibility exp(-2π a q).

const MIN_BLUR_SIGMA = 0.3     # in pixels; a narrower Gaussian is omitted
const COARSE_BLUR_SIGMA = 4.0  # in pixels of the coarser image on which a wide Gaussian is applied

function draw!(canvas::Canvas, kernel::BlurredKernel, coefficients::Vector{Float64})
    _, fwhm, fraction = get_blur_parameters(coefficients)
    (a, c, b, d), n = .-canvas.map, size(canvas.pixels, 1)
    # The leaf that gives `canvas`, in units of its pixels.
    offset = (n + 1) / 2 .- canvas.centre
    source = unwrap_blur(Leaf(kernel, coefficients; frame = (a, b, c, d), canvas.blur, offset))
    major_scale = compute_singular_values((a, b, c, d))[1]
    gaussians = [(fwhm / FWHM_PER_SIGMA, 1 - fraction)]
    z, scale = 4.0, fwhm * LORENTZIAN_BLUR_RATE / 2π
    # The trapezoidal rule in log z, up to Gaussians that are much wider than the image.
    while fraction > 0 && (z > 0.05 || z > 1.0e-6 && scale * major_scale < 4n * z)
        push!(gaussians, (scale / z, fraction * log(2) * sqrt(2 / π) * z * exp(-z^2 / 2)))
        z /= 2
    end
    unblurred_weight = 0.0
    for (sigma, weight) in gaussians
        if sigma * major_scale < MIN_BLUR_SIGMA
            unblurred_weight += weight
        elseif weight > 0
            covariance = gaussian_blur(sigma * FWHM_PER_SIGMA, (a, b, c, d))
            weighted_source = Leaf(source; weight = [weight * canvas.flux])
            draw_convolved!(canvas.pixels, weighted_source, covariance)
        end
    end
    unblurred_weight > 0 &&
        draw_leaf!(canvas.pixels, Leaf(source; weight = [unblurred_weight * canvas.flux]), 1.0)
    return nothing
end

draw_leaf!(pixels::Matrix{Float64}, leaf::Leaf{Float64}, pixel_size::Float64) =
    draw!(Canvas(pixels, leaf, pixel_size), leaf.kernel, leaf.coefficients)

"Add `leaf`, convolved with a Gaussian of this `covariance`, to `pixels`. Lengths are in pixels."
function draw_convolved!(
        pixels::Matrix{Float64}, leaf::Leaf{Float64}, covariance::NTuple{3, Float64}
    )
    throw_if_cancelled(get_task_monitor())
    n, margin = size(pixels, 1), 5.5sqrt(max(covariance[1], covariance[3]))
    minor_sigma = sqrt(compute_min_variance(covariance))
    pixel_size = max(1.0, minor_sigma / COARSE_BLUR_SIGMA, margin / max(n, 256))
    interpolation_variance = pixel_size > 1 ? 1 / 6 : 0.0
    coarse_covariance = covariance ./ pixel_size^2 .- interpolation_variance .* (1, 0, 1)
    extra_variance =
        max(MIN_BLUR_SIGMA^2 + interpolation_variance - (minor_sigma / pixel_size)^2, 0.0)
    count, pad = ceil(Int, n / pixel_size) + 2, ceil(Int, margin / pixel_size) + 2
    source, blurred = zeros(count + 2pad, count + 2pad), zeros(count, count)
    draw_leaf!(source, leaf, pixel_size)
    add_blurred!(blurred, source, coarse_covariance .+ (extra_variance, 0.0, extra_variance))
    # Bilinear interpolation, which is a copy if `pixel_size` is 1.
    locate_pixel(i) = (i - (n + 1) / 2) / pixel_size + (count + 1) / 2
    for j in 1:n, i in 1:n
        x, y = locate_pixel(i), locate_pixel(j)
        k, l = floor(Int, x), floor(Int, y)
        top = muladd(x - k, blurred[k + 1, l] - blurred[k, l], blurred[k, l])
        bottom = muladd(x - k, blurred[k + 1, l + 1] - blurred[k, l + 1], blurred[k, l + 1])
        pixels[i, j] += muladd(y - l, bottom - top, top) / pixel_size^2
    end
    return nothing
end
