"Coefficients, in ascending powers, of the interpolant of `f` at `n` Chebyshev points of [a, b]."
function fit_polynomial(@nospecialize(f), @nospecialize(a), @nospecialize(b), n::Int)
    x_min, x_max = big(Float64(a)::Float64), big(Float64(b)::Float64)
    nodes, terms = BigFloat[], BigFloat[]
    for k in 1:n
        push!(nodes, (x_min + x_max + (x_max - x_min) * cospi(BigFloat(2k - 1) / 2n)) / 2)
        push!(terms, f(nodes[k])::BigFloat)
    end
    # Björck and Pereyra: divided differences, then conversion to the monomial basis.
    for k in 1:(n - 1), i in n:-1:(k + 1)
        terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - k])
    end
    for k in (n - 1):-1:1, i in k:(n - 1)
        terms[i] -= nodes[k] * terms[i + 1]
    end
    return (Float64[term for term in terms]...,)
end

"Evaluate the polynomial `coefficients[range]` and its derivative at each `x`."
function evaluate_horner!(values, derivatives, coefficients, range::AbstractRange, x)
    fill!(values, coefficients[last(range)])
    fill!(derivatives, 0)
    k = length(range) - 1
    # Unrolled three times, because stores, not arithmetic, limit this loop.
    while k >= 3
        a, b, c = coefficients[range[k]], coefficients[range[k - 1]], coefficients[range[k - 2]]
        @inbounds @simd ivdep for i in eachindex(x)
            t, p, d = x[i], values[i], derivatives[i]
            d, p = muladd(d, t, p), muladd(p, t, a)
            d, p = muladd(d, t, p), muladd(p, t, b)
            derivatives[i], values[i] = muladd(d, t, p), muladd(p, t, c)
        end
        k -= 3
    end
    for j in k:-1:1
        a = coefficients[range[j]]
        @inbounds @simd ivdep for i in eachindex(x)
            derivatives[i] = muladd(derivatives[i], x[i], values[i])
            values[i] = muladd(values[i], x[i], a)
        end
    end
    return
end

"""
Add the adjoint of `evaluate_horner!`'s coefficients to `coefficients_bar[range]`. Overwrites
`values_bar`.
"""
function backpropagate_horner!(coefficients_bar, range::AbstractRange, x, values_bar)
    for k in range
        total = 0.0
        @inbounds @simd ivdep for i in eachindex(x)
            total += values_bar[i]
            values_bar[i] *= x[i]
        end
        coefficients_bar[k] += total
    end
    return
end

const CHEBYSHEV_GRIDS = LockedCache{Int, Tuple{Vector{Float64}, Matrix{Float64}}}()

"""
The `n` Chebyshev points, in descending order, and the matrix that maps values at them to
coefficients. Cached: do not modify.
"""
function get_chebyshev_grid(n::Int)
    return get!(CHEBYSHEV_GRIDS, n) do
        angles = [(2k - 1) / 2n for k in 1:n]
        analysis = [(m == 0 ? 1 : 2) / n * cospi(m * angle) for m in 0:(n - 1), angle in angles]
        (cospi.(angles), analysis)
    end
end

"The polynomial that is one at `nodes[j]` and zero at the others."
function evaluate_lagrange_basis(nodes::Vector{Float64}, j::Int, x::Float64)
    x in nodes && return Float64(x == nodes[j])
    return prod(k -> k == j ? 1.0 : (x - nodes[k]) / (nodes[j] - nodes[k]), eachindex(nodes))
end

"""
The polynomial degree that resolves exp(i `phase` x) on [-1, 1]; also the order beyond which
Jₘ(`phase`) is negligible.
"""
estimate_wave_degree(phase::Float64, digits::Real) = phase + 1.8cbrt(digits^2 * phase) + 2
