# Double Chebyshev series, Σ c[m, n] Tₘ(s) Tₙ(t), truncated to the terms that a band limit requires.

"The `count` terms of order `y_order` in t and of orders `x_parity`, `x_parity` + 2, … in s."
struct SeriesRow
    y_order::Int
    x_parity::Int
    count::Int
end

"""
The terms of a series. `rows[1]` are those of even total order and `rows[2]` those of odd total
order: the real and the imaginary part of a visibility. Coefficients are stored in that order.
"""
struct SeriesTerms
    rows::NTuple{2, Vector{SeriesRow}}
    orders::NTuple{2, Int}  # the number of orders along each axis
    count::Int
end

"Debye's approximation of log max |Jₘ(x)| over 0 ≤ x ≤ `a`."
function estimate_log_bessel(m::Int, a::Float64)
    m <= a && return 0.0
    root = sqrt(m^2 - a^2)
    return root - m * log((m + root) / a) - log1p(2π * root) / 2
end

const SERIES_TERMS = LockedCache{Tuple{NTuple{2, Float64}, Bool, Bool, Int}, SeriesTerms}()

"""
The terms that give exp(i(a s x + b t y)) to `digits` digits, where `(a, b) = phases` and (x, y)
lies in the unit square, or if `is_round` the unit disc. `is_mirrored` keeps only even orders in s.
"""
function get_series_terms(
        phases::NTuple{2, Float64}, is_round::Bool, is_mirrored::Bool, digits::Int
    )
    return get!(SERIES_TERMS, (phases, is_round, is_mirrored, digits)) do
        boundary = is_round ? [phases .* sincospi(k / 128) for k in 0:64] : [phases]
        log_threshold = -digits * log(10) - log(4)
        is_needed(m, n) = any(
            ((a, b),) -> estimate_log_bessel(m, a) + estimate_log_bessel(n, b) > log_threshold,
            boundary
        )
        max_order = 2  # derivatives need the low orders, however small the source
        while is_needed(max_order + 1, 0)
            max_order += 1
        end
        rows, x_orders, n = (SeriesRow[], SeriesRow[]), max_order + 1, 0
        while n <= 2 || is_needed(0, n)
            while max_order > max(2 - n, 0) && !is_needed(max_order, n)
                max_order -= 1
            end
            for parity in 0:(is_mirrored ? 0 : min(max_order, 1))
                count = (max_order - parity) ÷ 2 + 1
                push!(rows[1 + (n + parity) % 2], SeriesRow(n, parity, count))
            end
            n += 1
        end
        SeriesTerms(rows, (x_orders, n), sum(row -> row.count, vcat(rows...)))
    end
end

"""
Call `f(k, index, m, n)` for the `k`th term, whose orders are `m` - 1 and `n` - 1. `index` is the
linear index of [m, n] in a matrix of size `terms.orders`.
"""
@inline function for_each_series_term(f::F, terms::SeriesTerms) where {F}
    k = 0
    for rows in terms.rows, row in rows, j in 1:row.count
        m = row.x_parity + 2j - 1
        f(k += 1, m + row.y_order * terms.orders[1], m, row.y_order + 1)
    end
    return
end

"The Chebyshev polynomials in s and t, and their derivatives, at one SIMD vector of points."
struct PlaneBasis{T}
    x::Vector{T}
    y::Vector{T}
    x_derivatives::Vector{T}
    y_derivatives::Vector{T}
    orders::NTuple{2, Int}
    is_mirrored::Bool
end

"Fill alternate orders of `buffer`, from the first (`current`) and the one two below it."
@inline function fill_alternate_orders!(
        buffer::Vector{T}, orders::StepRange{Int, Int}, previous, current, factor,
        scale_by_order::Bool
    ) where {T}
    for order in orders
        value = scale_by_order ? broadcast_vec(T, order) * current : current
        store_vec!(buffer, order * simd_width(T), value)
        previous, current = current, muladd(factor, current, -previous)
    end
    return
end

# Tₘ and Uₘ both have a recurrence over two orders with the factor 2 T₂, and Tₘ′ = m Uₘ₋₁.
@inline function fill_axis!(
        values::Vector{T}, partials::Vector{T}, count::Int, s, with_odd::Bool,
        with_derivatives::Bool
    ) where {T}
    two_s, unit = s + s, broadcast_vec(T, 1)
    t2 = muladd(two_s, s, -unit)
    factor, even_orders, odd_orders = t2 + t2, 0:2:(count - 1), 1:2:(count - 1)
    fill_alternate_orders!(values, even_orders, t2, unit, factor, false)
    with_odd && fill_alternate_orders!(values, odd_orders, s, s, factor, false)
    with_derivatives &&
        fill_alternate_orders!(partials, even_orders, -two_s, broadcast_vec(T, 0), factor, true)
    with_derivatives && with_odd &&
        fill_alternate_orders!(partials, odd_orders, -unit, unit, factor, true)
    return nothing
end

"Evaluate `basis` at the SIMD vector of points at `offset` in `s` and `t`."
function evaluate_basis!(
        basis::PlaneBasis, s::Vector, t::Vector, offset::Int, with_derivatives::Bool
    )
    fill_axis!(
        basis.x, basis.x_derivatives, basis.orders[1], load_vec(s, offset), !basis.is_mirrored,
        with_derivatives
    )
    return fill_axis!(
        basis.y, basis.y_derivatives, basis.orders[2], load_vec(t, offset), true, with_derivatives
    )
end

@inline load_order(buffer::Vector{T}, order::Int) where {T} =
    load_vec(buffer, order * simd_width(T))

"The sum over `rows`, whose coefficients follow the first `k`, and the index of the last of them."
@inline function sum_rows(
        rows::Vector{SeriesRow}, coefficients::Vector{T}, k::Int, basis::PlaneBasis{T}
    ) where {T}
    value = broadcast_vec(T, 0)
    @inbounds for row in rows
        row_sum = broadcast_vec(T, 0)
        for j in 0:(row.count - 1)
            coefficient, order = broadcast_vec(T, coefficients[k += 1]), row.x_parity + 2j
            row_sum = muladd(coefficient, load_order(basis.x, order), row_sum)
        end
        value = muladd(row_sum, load_order(basis.y, row.y_order), value)
    end
    return value, k
end

"As `sum_rows`, returning the derivatives with respect to s and t after the value."
@inline function sum_rows_with_derivatives(
        rows::Vector{SeriesRow}, coefficients::Vector{Float64}, k::Int, basis::PlaneBasis{Float64}
    )
    value = s_derivative = t_derivative = Vec{16}(0.0)
    @inbounds for row in rows
        row_sum = row_derivative = Vec{16}(0.0)
        for j in 0:(row.count - 1)
            coefficient, order = Vec{16}(coefficients[k += 1]), row.x_parity + 2j
            row_sum = muladd(coefficient, load_order(basis.x, order), row_sum)
            row_derivative =
                muladd(coefficient, load_order(basis.x_derivatives, order), row_derivative)
        end
        y_factor = load_order(basis.y, row.y_order)
        value = muladd(row_sum, y_factor, value)
        s_derivative = muladd(row_derivative, y_factor, s_derivative)
        t_derivative = muladd(row_sum, load_order(basis.y_derivatives, row.y_order), t_derivative)
    end
    return value, s_derivative, t_derivative, k
end

"The transpose of `sum_rows`: add `weight` times each term to the accumulators after the first `k`."
@inline function add_moments!(
        sums::Vector, rows::Vector{SeriesRow}, weight, k::Int, basis::PlaneBasis
    )
    for row in rows
        y_factor = weight * load_order(basis.y, row.y_order)
        for j in 0:(row.count - 1)
            accumulate_product!(sums, k += 1, y_factor, load_order(basis.x, row.x_parity + 2j))
        end
    end
    return k
end
