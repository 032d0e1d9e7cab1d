"""
The kernel `source` times a circular blur: (1 - f) exp(-(π fwhm q)² / 4 ln 2) + f exp(-π fwhm q/√3).

The coefficients are those of `source`, then its frame relative to the blur's plane, `fwhm` and f.
"""
struct BlurredKernel <: Kernel
    source::Kernel
end

const BLUR_COEFFICIENT_COUNT = 6
const GAUSSIAN_BLUR_RATE = π^2 / 4log(2)
const LORENTZIAN_BLUR_RATE = π / sqrt(3)

"`leaf` with its kernel wrapped in a `BlurredKernel`."
function wrap_in_blur(leaf::Leaf{T}, fwhm::T, lorentzian_fraction::T) where {T}
    coefficients = vcat(leaf.coefficients, T[leaf.frame..., fwhm, lorentzian_fraction])
    return Leaf(
        BlurredKernel(leaf.kernel), coefficients; leaf.blur, leaf.offset, leaf.weight, leaf.epoch
    )
end

"The source's frame, `fwhm` and the Lorentzian fraction, from the coefficients of a blurred kernel."
function get_blur_parameters(coefficients::Vector)
    start = length(coefficients) - BLUR_COEFFICIENT_COUNT
    return ntuple(k -> coefficients[start + k], Val(4)), coefficients[end - 1], coefficients[end]
end

"The source of a `leaf` that has a `BlurredKernel`, with the leaf's placement and weight."
function unwrap_blur(leaf::Leaf)
    frame = multiply_frames(get_blur_parameters(leaf.coefficients)[1], leaf.frame)
    return Leaf(
        (leaf.kernel::BlurredKernel).source, leaf.coefficients[1:(end - BLUR_COEFFICIENT_COUNT)];
        frame, leaf.blur, leaf.offset, leaf.weight, leaf.epoch
    )
end

"The product of two 2 × 2 matrices, each stored by rows."
multiply_frames((a, b, c, d), (e, f, g, h)) =
    (a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h)

"The kernel inside any blurs."
get_unblurred_kernel(@nospecialize(kernel::Kernel)) =
    kernel isa BlurredKernel ? get_unblurred_kernel(kernel.source) : kernel

is_chromatic(kernel::BlurredKernel) = is_chromatic(kernel.source)::Bool
get_chromatic_rate(kernel::BlurredKernel) = get_chromatic_rate(kernel.source)::Float64

resample_kernel(kernel::BlurredKernel, context_wavelengths::Vector, wavelengths::Vector) =
    BlurredKernel(resample_kernel(kernel.source, context_wavelengths, wavelengths))

function transform!(kernel::BlurredKernel, buffers::KernelBuffers{T}) where {T}
    (; u, v, re, im, coefficients, channel, differentiate) = buffers
    (a, b, c, d), fwhm, fraction = get_blur_parameters(coefficients)
    count = length(coefficients) - BLUR_COEFFICIENT_COUNT
    source_coefficients = copyto!(acquire_buffer!(buffers, count), 1, coefficients, 1, count)
    source_u, source_v, modulus, gaussian, lorentzian =
        ntuple(_ -> acquire_buffer!(buffers), Val(5))
    @inbounds @simd ivdep for i in eachindex(u)
        source_u[i], source_v[i] = muladd(a, u[i], b * v[i]), muladd(c, u[i], d * v[i])
        q = modulus[i] = fast_sqrt(muladd(u[i], u[i], muladd(v[i], v[i], RADIUS_EPSILON^2)))
        gaussian[i] = fast_exp(-GAUSSIAN_BLUR_RATE * (fwhm * q)^2)
        lorentzian[i] = fast_exp(-LORENTZIAN_BLUR_RATE * (fwhm * q))
    end
    source = run_kernel!(
        get_child_buffers!(buffers, 1), kernel.source, source_coefficients, source_u, source_v,
        channel, differentiate
    )
    source_re, source_im = source.re, source.im
    @inbounds @simd ivdep for i in eachindex(u)
        factor = muladd(fraction, lorentzian[i] - gaussian[i], gaussian[i])
        re[i], im[i] = factor * source_re[i], factor * source_im[i]
    end
    return save_buffers!(buffers; modulus, gaussian, lorentzian)
end

function pullback!(kernel::BlurredKernel, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; u, v) = buffers
    (; modulus, gaussian, lorentzian) = buffers.saved
    source = get_child_buffers!(buffers, 1)
    source_re, source_im = source.re, source.im
    (a, b, c, d), fwhm, fraction = get_blur_parameters(buffers.coefficients)
    u_bar, v_bar, re_bar, im_bar = adjoints.u, adjoints.v, adjoints.re, adjoints.im
    fwhm_bar = fraction_bar = 0.0
    @inbounds @simd ivdep for i in eachindex(u)
        factor_bar, q = muladd(re_bar[i], source_re[i], im_bar[i] * source_im[i]), modulus[i]
        gaussian_term, lorentzian_term = (1 - fraction) * gaussian[i], fraction * lorentzian[i]
        argument_bar = -factor_bar * muladd(
            2GAUSSIAN_BLUR_RATE * fwhm * q, gaussian_term, LORENTZIAN_BLUR_RATE * lorentzian_term
        )
        fwhm_bar = muladd(argument_bar, q, fwhm_bar)
        fraction_bar = muladd(factor_bar, lorentzian[i] - gaussian[i], fraction_bar)
        radial_bar = argument_bar * fwhm / q
        u_bar[i], v_bar[i] = radial_bar * u[i], radial_bar * v[i]
        re_bar[i] *= gaussian_term + lorentzian_term
        im_bar[i] *= gaussian_term + lorentzian_term
    end
    adjoints.coefficients[end - 1] += fwhm_bar
    adjoints.coefficients[end] += fraction_bar
    has_structure(kernel.source)::Bool || return nothing

    source_bar, count = get_child_buffers!(adjoints, 1), length(source.coefficients)
    source_bar.re, source_bar.im, source_bar.differentiate = re_bar, im_bar, true
    x_bar, y_bar = source_bar.u, source_bar.v = acquire_buffer!(buffers), acquire_buffer!(buffers)
    coefficients_bar = source_bar.coefficients = acquire_zeros!(buffers.arena, Float64, count)
    pullback!(kernel.source, source, source_bar)
    @inbounds @simd ivdep for i in eachindex(u)
        u_bar[i] += muladd(a, x_bar[i], c * y_bar[i])
        v_bar[i] += muladd(b, x_bar[i], d * y_bar[i])
    end
    @inbounds @simd ivdep for k in 1:count
        adjoints.coefficients[k] += coefficients_bar[k]
    end
    frame_bar = dot_simd(x_bar, u), dot_simd(x_bar, v), dot_simd(y_bar, u), dot_simd(y_bar, v)
    for k in 1:4
        adjoints.coefficients[count + k] += frame_bar[k]
    end
    return nothing
end
