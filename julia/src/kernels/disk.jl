# Discs whose brightness is a sum of powers of μ. The power μᵅ transforms to
# Λ(x) = Γ(ν + 1) (2/x)^ν J_ν(x), with ν = 1 + α/2. Lowering expands Λ in a power series below
# `DISK_THRESHOLD` and in Hankel's asymptotic series above, so for any real order the kernel
# evaluates only polynomials.

const DISK_THRESHOLD = 12.0
const HANKEL_TERMS = 12   # per parity; both series are then accurate to 1e-11
const MAX_DISK_POWER = 20

"""
A disc whose frame is scaled so that x = √(u² + v²). Its coefficients are `taylor_count` terms in
x², then for each of `hankel_count` powers of μ: ν + ½, the phase in cycles, and the two series in
1/x².
"""
struct Disk <: Kernel
    taylor_count::Int
    hankel_count::Int
end

const HANKEL_SERIES_LENGTH = 2 + 2HANKEL_TERMS

"The leaf of a disc of brightness Σ amplitudes[k] μ^powers[k]."
function build_disk_leaf(
        diam::T, powers::Vector{T}, amplitudes::Vector{T}, context::Context{T}
    ) where {T}
    fractions = amplitudes ./ (powers .+ 2)
    total = sum(fractions)
    total > 0 ||
        throw_input_error("the total flux of a limb-darkened disc must be > 0, got ", primal(total))
    fractions ./= total
    scale = π * diam
    if context.rendering
        return Leaf(DiskImage(), vcat(powers, fractions); frame = (diam / 2, 0, 0, diam / 2))
    end
    max_argument = primal(scale) * context.max_frequency
    taylor_count, term_bound = 2, 1.0
    while term_bound > 1.0e-15
        term_bound *= min(max_argument, DISK_THRESHOLD)^2 / (4taylor_count * (taylor_count - 1))
        taylor_count += 1
    end
    hankel_count = max_argument > 0.999DISK_THRESHOLD ? length(powers) : 0
    coefficients = zeros(T, taylor_count)
    for (power, fraction) in zip(powers, fractions)
        order, term = 1 + power / 2, fraction
        for k in 1:taylor_count
            coefficients[k] += term
            term /= (order + k) * -4k
        end
        hankel_count > 0 && append_hankel_series!(coefficients, order, fraction)
    end
    return Leaf(Disk(taylor_count, hankel_count), coefficients; frame = (scale, 0, 0, scale))
end

function append_hankel_series!(coefficients, order, fraction)
    push!(coefficients, order + 0.5, order / 4 + 1 / 8)
    term = fraction * exp(loggamma(order + 1) + order * log(2)) * sqrt(2 / π)
    for k in 1:2HANKEL_TERMS
        push!(coefficients, term)
        term *= (4order^2 - (2k - 1)^2) / (iseven(k) ? -8k : 8k)
    end
    return
end

function transform!(kernel::Disk, buffers::KernelBuffers)
    (; u, v, re, coefficients) = buffers
    x_squared, derivative = acquire_buffer!(buffers), acquire_buffer!(buffers)  # x² and dV/d(x²)
    @inbounds @simd ivdep for i in eachindex(u)
        x_squared[i] = muladd(u[i], u[i], v[i] * v[i])
    end
    save_buffers!(buffers; x_squared, derivative)
    evaluate_horner!(re, derivative, coefficients, 1:kernel.taylor_count, x_squared)
    fill!(buffers.im, 0)
    kernel.hankel_count > 0 && transform_asymptotic!(kernel, buffers, x_squared, derivative)
    return nothing
end

is_asymptotic(x_squared) = primal(x_squared) > DISK_THRESHOLD^2

"Copy the elements of `values` for which x > `DISK_THRESHOLD` into `asymptotic_values`."
function gather_asymptotic!(asymptotic_values, values, x_squared)
    j = 0
    @inbounds for i in eachindex(x_squared)
        is_asymptotic(x_squared[i]) && (asymptotic_values[j += 1] = values[i])
    end
    return asymptotic_values
end

get_series_ranges(start) =
    (start .+ (3:2:HANKEL_SERIES_LENGTH), start .+ (4:2:HANKEL_SERIES_LENGTH))

"""
The factors of the even and of the odd series, the visibility, and its derivative with respect to
the phase, for the `k`th power of μ at `n` samples.
"""
@inline view_hankel_terms(hankel_terms::Vector, n::Int, k::Int) =
    ntuple(j -> view(hankel_terms, get_chunk_range(4k + j - 4, n)), Val(4))

function transform_asymptotic!(kernel::Disk, buffers::KernelBuffers, x_squared, derivative)
    n, coefficients = count(is_asymptotic, x_squared), buffers.coefficients
    x, log_x, inverse_square, value, value_derivative, even, even_derivative, odd, odd_derivative =
        ntuple(_ -> acquire_buffer!(buffers, n), Val(9))
    hankel_terms = acquire_buffer!(buffers, 4n * kernel.hankel_count)
    save_buffers!(buffers; log_x, inverse_square, hankel_terms)
    gather_asymptotic!(x, x_squared, x_squared)
    @inbounds @simd ivdep for j in 1:n
        inverse_square[j], log_x[j], x[j] = inv(x[j]), fast_log(x[j]) / 2, fast_sqrt(x[j])
        value[j] = value_derivative[j] = 0
    end
    for k in 1:kernel.hankel_count
        start = kernel.taylor_count + (k - 1) * HANKEL_SERIES_LENGTH
        exponent, phase = coefficients[start + 1], coefficients[start + 2]
        even_range, odd_range = get_series_ranges(start)
        evaluate_horner!(even, even_derivative, coefficients, even_range, inverse_square)
        evaluate_horner!(odd, odd_derivative, coefficients, odd_range, inverse_square)
        even_factor, odd_factor, component, quadrature = view_hankel_terms(hankel_terms, n, k)
        @inbounds @simd ivdep for j in 1:n
            s, c = sincos2pi(x[j] * (1 / 2π) - phase)
            decay, r = fast_exp(-exponent * log_x[j]), x[j] * inverse_square[j]
            even_factor[j], odd_factor[j] = decay * c, -decay * s * r
            component[j] = even[j] * even_factor[j] + odd[j] * odd_factor[j]
            quadrature[j] = -decay * (even[j] * s + odd[j] * r * c)
            series_derivative =
                even_derivative[j] * even_factor[j] + odd_derivative[j] * odd_factor[j]
            envelope_term = exponent * component[j] + odd[j] * odd_factor[j]
            x_derivative =
                quadrature[j] - r * (envelope_term + 2inverse_square[j] * series_derivative)
            value[j] += component[j]
            value_derivative[j] += x_derivative * r / 2
        end
    end
    j = 0
    @inbounds for i in eachindex(x_squared)
        is_asymptotic(x_squared[i]) || continue
        j += 1
        buffers.re[i], derivative[i] = value[j], value_derivative[j]
    end
    return nothing
end

function pullback!(kernel::Disk, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; u, v) = buffers
    (; x_squared, derivative) = buffers.saved
    u_bar, v_bar, re_bar = adjoints.u, adjoints.v, adjoints.re
    @inbounds @simd ivdep for i in eachindex(u)
        radial_bar = 2 * re_bar[i] * derivative[i]
        u_bar[i], v_bar[i] = radial_bar * u[i], radial_bar * v[i]
    end
    if kernel.hankel_count > 0
        (; log_x, inverse_square, hankel_terms) = buffers.saved
        n = length(log_x)
        value_bar = gather_asymptotic!(acquire_buffer!(buffers, n), re_bar, x_squared)
        series_bar = acquire_buffer!(buffers, n)
        for k in 1:kernel.hankel_count
            start = kernel.taylor_count + (k - 1) * HANKEL_SERIES_LENGTH
            even_factor, odd_factor, component, quadrature = view_hankel_terms(hankel_terms, n, k)
            series_bar .= value_bar .* log_x
            adjoints.coefficients[start + 1] -= dot_simd(series_bar, component)
            adjoints.coefficients[start + 2] -= 2π * dot_simd(value_bar, quadrature)
            for (range, factor) in zip(get_series_ranges(start), (even_factor, odd_factor))
                series_bar .= value_bar .* factor
                backpropagate_horner!(adjoints.coefficients, range, inverse_square, series_bar)
            end
        end
        re_bar .= ifelse.(is_asymptotic.(x_squared), 0.0, re_bar)
    end
    return backpropagate_horner!(adjoints.coefficients, 1:kernel.taylor_count, x_squared, re_bar)
end

"A disc of unit radius, for rendering. Its coefficients are powers of μ, then their flux fractions."
struct DiskImage <: Kernel end
