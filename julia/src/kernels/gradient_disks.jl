# With Λₘ(x) = m! (2/x)ᵐ Jₘ(x), a uniform disc transforms to Λ₁, and a linear gradient across it to
# -i u Λ₂. The derivative of Λₘ with respect to x² is -Λₘ₊₁ / 4(m + 1).

"""
Discs on the first axis, each with a brightness gradient along it, inside a disc of radius 1/2π.

Each has four coefficients, its `radius`, `centre`, `flux` and `moment`, and the visibility
exp(-i centre u) [flux Λ₁(x) - i moment u Λ₂(x)], with x = radius √(u² + v²).
"""
struct GradientDisks <: Kernel end

const GRADIENT_DISK_ROWS = 5  # Λ₁, Λ₂, Λ₃, and the sine and cosine of the centre's phase

get_disk_coefficients(coefficients::Vector, disk::Int) =
    ntuple(k -> coefficients[4(disk - 1) + k], Val(4))

get_disk_rows(storage::Vector, n::Int, disk::Int) =
    StridedRows(storage, (disk - 1) * GRADIENT_DISK_ROWS * n, n)

function transform!(::GradientDisks, buffers::KernelBuffers)
    (; u, v, re, im, coefficients, arena), n = buffers, length(buffers.u)
    disk_count, x = length(coefficients) ÷ 4, acquire_buffer!(buffers)
    storage = acquire_buffer!(buffers, disk_count * GRADIENT_DISK_ROWS * n)
    save_buffers!(buffers; storage)
    fill!(re, 0), fill!(im, 0)
    for disk in 1:disk_count
        radius, centre, flux, moment = get_disk_coefficients(coefficients, disk)
        @inbounds @simd ivdep for i in 1:n
            x[i] = fast_sqrt(muladd(radius^2, muladd(u[i], u[i], v[i] * v[i]), RADIUS_EPSILON))
        end
        bessel, rows = compute_bessel_rows(x, 3, arena), get_disk_rows(storage, n, disk)
        @inbounds @simd ivdep for i in 1:n
            scale, (s, c) = 2 / x[i], sincos2pi(centre * u[i] * (1 / 2π))
            lambda1, lambda2 = scale * bessel[i, 1], 2scale^2 * bessel[i, 2]
            rows[i, 0], rows[i, 1], rows[i, 2] = lambda1, lambda2, 6scale^3 * bessel[i, 3]
            rows[i, 3], rows[i, 4] = s, c
            even, odd = flux * lambda1, moment * u[i] * lambda2
            re[i] += muladd(c, even, -s * odd)
            im[i] -= muladd(s, even, c * odd)
        end
    end
    return nothing
end

function pullback!(::GradientDisks, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; u, v, coefficients), n = buffers, length(buffers.u)
    re_bar, im_bar = adjoints.re, adjoints.im
    u_bar, v_bar = fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    for disk in 1:(length(coefficients) ÷ 4)
        radius, centre, flux, moment = get_disk_coefficients(coefficients, disk)
        rows = get_disk_rows(buffers.saved.storage, n, disk)
        radius_bar = centre_bar = flux_bar = moment_bar = 0.0
        @inbounds @simd ivdep for i in 1:n
            lambda1, lambda2, lambda3 = rows[i, 0], rows[i, 1], rows[i, 2]
            s, c = rows[i, 3], rows[i, 4]
            even_bar, odd_bar = c * re_bar[i] - s * im_bar[i], -s * re_bar[i] - c * im_bar[i]
            phase_bar = odd_bar * flux * lambda1 - even_bar * moment * u[i] * lambda2
            # Twice the adjoint of x².
            square_bar = -even_bar * flux * lambda2 / 4 - odd_bar * moment * u[i] * lambda3 / 6
            u_bar[i] +=
                square_bar * radius^2 * u[i] + phase_bar * centre + odd_bar * moment * lambda2
            v_bar[i] += square_bar * radius^2 * v[i]
            radius_bar += square_bar * radius * muladd(u[i], u[i], v[i] * v[i])
            centre_bar += phase_bar * u[i]
            flux_bar += even_bar * lambda1
            moment_bar += odd_bar * u[i] * lambda2
        end
        for (k, value) in enumerate((radius_bar, centre_bar, flux_bar, moment_bar))
            adjoints.coefficients[4(disk - 1) + k] += value
        end
    end
    return nothing
end
