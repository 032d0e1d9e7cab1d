# Bessel functions of orders 0 to `max_order`, for many arguments at once. Below a threshold they
# come from the stable downward recurrence in Λₘ = m! (2/x)ᵐ Jₘ, which is a series in y = x²/4 and
# so is regular at zero. Above it, Hankel's forms of J₀ and J₁ start the upward recurrence.

"The number of samples per tile, chosen so that all their rows fit in the L1 cache."
const TILE_LENGTH = 288

acquire_tile!(arena::BufferArena, ::Type{T}, rows::Int) where {T} =
    StridedRows(acquire_buffer!(arena, T, rows * TILE_LENGTH), 0, TILE_LENGTH)

"Beyond this order the scaled recurrence would overflow."
const MAX_DEGREE = 1000

const BESSEL_THRESHOLD = 8

"Λₘ for each m < `BESSEL_THRESHOLD`, as a polynomial in y - 8."
const SCALED_BESSEL = map(0:(BESSEL_THRESHOLD - 1)) do m
    fit_polynomial(t -> 1 + sum(cumprod([-(t + 8) / (k * (k + m)) for k in 1:50])), -8, 8, 15)
end

"P + iQ of Hankel's form Jₘ = √(2/πx) (P cos χ - Q sin χ), from its integral."
function compute_hankel_modulation(m::Int, x)
    weights = [exp(-s^2) * s^2m for s in big.(-8:0.25:8)]
    return sum(weights .* sqrt.(1 .+ im .* (-8:0.25:8) .^ 2 ./ 2x) .^ (2m - 1)) / sum(weights)
end

"For J₀ and J₁, P and xQ as polynomials in 1/x²."
const HANKEL_P, HANKEL_Q = map(((x, form) -> real(form), (x, form) -> x * imag(form))) do get_part
    map((0, 1)) do m
        fit_polynomial(0, 1 / BESSEL_THRESHOLD^2, 7) do t
            get_part(1 / sqrt(t), compute_hankel_modulation(m, 1 / sqrt(t)))
        end
    end
end

const BESSEL_WORK_ROWS = 3
const ARGUMENT_ROW, SCALE_ROW, AUXILIARY_ROW = 0, 1, 2  # the rows of `workspace`

"""
    fill_bessel_orders!(bessel, workspace, n, max_order, min_x, max_x)

Set `bessel[i, m]` to Jₘ(`workspace[i, ARGUMENT_ROW]`) for `i` in `1:n` and `m` in `0:max_order`,
where `max_order` is odd. The arguments lie between `min_x` ≥ 0 and `max_x`.
"""
function fill_bessel_orders!(
        bessel::StridedRows{T}, workspace::StridedRows{T}, n::Int, max_order::Int, min_x::Float64,
        max_x::Float64
    ) where {T}
    threshold = Float64(max(max_order, BESSEL_THRESHOLD))
    if min_x < threshold && max_order < BESSEL_THRESHOLD
        fill_scaled_by_polynomials!(bessel, workspace, n, max_order)
    elseif min_x < threshold
        fill_scaled_by_miller!(bessel, workspace, n, max_order, min(max_x, threshold))
    end
    if max_x < threshold
        unscale_bessel!(bessel, workspace, n, max_order)
    else
        recur_upward!(bessel, workspace, n, max_order, threshold)
    end
    return nothing
end

@inline compute_series_variable(x, limit) = (y = ifelse(primal(x) < limit, x, zero(x)); y * y / 4)

"As `evalpoly`, which is not always inlined for 15 terms, but with two independent Horner chains."
@inline function evalpoly_unrolled(x, terms::NTuple{15, Float64})
    square = x * x
    even, odd = muladd(terms[15], square, terms[13]), oftype(x, terms[14])
    @nexprs 6 k -> begin
        even = muladd(even, square, terms[13 - 2k])
        odd = muladd(odd, square, terms[14 - 2k])
    end
    return muladd(odd, x, even)
end

function fill_scaled_by_polynomials!(
        bessel::StridedRows{T}, workspace::StridedRows{T}, n, max_order
    ) where {T}
    even_terms, odd_terms = SCALED_BESSEL[max_order], SCALED_BESSEL[max_order + 1]
    @simd ivdep for i in 1:n
        y = workspace[i, AUXILIARY_ROW] = compute_series_variable(
            workspace[i, ARGUMENT_ROW], Float64(BESSEL_THRESHOLD)
        )
        bessel[i, max_order - 1] = evalpoly_unrolled(y - 8, even_terms)
        bessel[i, max_order] = evalpoly_unrolled(y - 8, odd_terms)
        workspace[i, SCALE_ROW] = one(T)
    end
    for m in (max_order - 3):-2:0
        recur_downward!(bessel, workspace, n, m, m + 2, m, Val(false))
    end
    return
end

"Compute Λₘ and Λₘ₊₁ at `target_row` from Λₘ₊₂ and Λₘ₊₃ at `source_row`."
@inline function recur_downward!(
        bessel, workspace, n, m, source_row, target_row, ::Val{should_sum}
    ) where {should_sum}
    odd_factor, even_factor = -1 / ((m + 2) * (m + 3)), -1 / ((m + 1) * (m + 2))
    @simd ivdep for i in 1:n
        y, previous = workspace[i, AUXILIARY_ROW], bessel[i, source_row]
        odd = muladd(odd_factor * y, bessel[i, source_row + 1], previous)
        even = muladd(even_factor * y, previous, odd)
        bessel[i, target_row], bessel[i, target_row + 1] = even, odd
        should_sum &&
            (workspace[i, SCALE_ROW] = muladd(-(even_factor * y), workspace[i, SCALE_ROW], even))
    end
    return nothing
end

"""
Miller's algorithm: start far above `max_order` with arbitrary values, and normalise by
J₀ + 2 Σ J₂ₖ = 1.
"""
function fill_scaled_by_miller!(
        bessel::StridedRows{T}, workspace::StridedRows{T}, n, max_order, max_x
    ) where {T}
    @simd ivdep for i in 1:n
        workspace[i, AUXILIARY_ROW] =
            compute_series_variable(workspace[i, ARGUMENT_ROW], Float64(max_order))
        bessel[i, max_order - 1], bessel[i, max_order] = one(T), one(T)
        workspace[i, SCALE_ROW] = one(T)
    end
    for m in max(2ceil(Int, max_x / 2 + 4.5cbrt(max_x)), max_order + 1):-2:0
        recur_downward!(
            bessel, workspace, n, m, min(m + 2, max_order - 1), min(m, max_order - 1), Val(true)
        )
    end
    @simd ivdep for i in 1:n
        workspace[i, SCALE_ROW] = inv(2workspace[i, SCALE_ROW] - bessel[i, 0])
    end
    return nothing
end

"Convert each Λₘ to Jₘ."
function unscale_bessel!(bessel, workspace, n, max_order)
    for m in 0:2:max_order
        even_factor, odd_factor = 0.5 / (m + 1), 0.5 / (m + 2)
        @simd ivdep for i in 1:n
            x, even = workspace[i, ARGUMENT_ROW], workspace[i, SCALE_ROW]
            odd = even * (x * even_factor)
            bessel[i, m], bessel[i, m + 1] = even * bessel[i, m], odd * bessel[i, m + 1]
            workspace[i, SCALE_ROW] = odd * (x * odd_factor)
        end
    end
    return
end

"As `unscale_bessel!` for arguments below `threshold`, and the upward recurrence for the others."
function recur_upward!(bessel, workspace, n, max_order, threshold)
    @simd ivdep for i in 1:n
        x, scale = workspace[i, ARGUMENT_ROW], workspace[i, SCALE_ROW]
        is_small = primal(x) < threshold
        reciprocal = workspace[i, AUXILIARY_ROW] = inv(x)
        s, c = sincos2pi(muladd(x, 1 / 2π, -1 / 8))
        t, amplitude = reciprocal * reciprocal, fast_sqrt(reciprocal * (2 / π))
        j0 = muladd(evalpoly(t, HANKEL_P[1]), c, -(evalpoly(t, HANKEL_Q[1]) * reciprocal) * s)
        j1 = muladd(evalpoly(t, HANKEL_P[2]), s, evalpoly(t, HANKEL_Q[2]) * reciprocal * c)
        odd = workspace[i, SCALE_ROW] = scale * (x / 2)
        bessel[i, 0] = ifelse(is_small, scale * bessel[i, 0], amplitude * j0)
        bessel[i, 1] = ifelse(is_small, odd * bessel[i, 1], amplitude * j1)
    end
    for m in 2:2:max_order
        even_factor, odd_factor = 0.5 / m, 0.5 / (m + 1)
        even_gain, odd_gain = 2.0 * (m - 1), 2.0 * m
        @simd ivdep for i in 1:n
            x, reciprocal = workspace[i, ARGUMENT_ROW], workspace[i, AUXILIARY_ROW]
            j_previous = bessel[i, m - 1]
            is_small = primal(x) < threshold
            even = workspace[i, SCALE_ROW] * (x * even_factor)
            odd = workspace[i, SCALE_ROW] = even * (x * odd_factor)
            j_current = muladd(even_gain * reciprocal, j_previous, -bessel[i, m - 2])
            bessel[i, m] = ifelse(is_small, even * bessel[i, m], j_current)
            j_next = muladd(odd_gain * reciprocal, j_current, -j_previous)
            bessel[i, m + 1] = ifelse(is_small, odd * bessel[i, m + 1], j_next)
        end
    end
    return
end

"x Jₘ′(x) and x Jₘ₊₁′(x), from Jₘ and Jₘ₊₁."
@inline compute_log_derivatives(order::Float64, x, even, odd) =
    muladd(order, even, -x * odd), muladd(x, even, -(order + 1) * odd)

"The minimum and maximum of `rows[1:n, m]`, which must be >= 0."
@inline function compute_row_extrema(rows::StridedRows, n::Int, m::Int)
    min_bits, max_bits = typemax(Int), 0  # as integers, whose comparisons vectorise
    @simd for i in 1:n
        bits = reinterpret(Int, primal(rows[i, m]))
        min_bits, max_bits = min(min_bits, bits), max(max_bits, bits)
    end
    return reinterpret(Float64, min_bits), reinterpret(Float64, max_bits)
end

"The rows of Jₘ(`x`) for m from 0 to the odd `max_order`, for any number of arguments `x` ≥ 0."
function compute_bessel_rows(x::Vector{T}, max_order::Int, arena::BufferArena) where {T}
    bessel = StridedRows(acquire_buffer!(arena, T, length(x) * (max_order + 1)), 0, length(x))
    workspace = acquire_tile!(arena, T, BESSEL_WORK_ROWS)
    for start in 0:TILE_LENGTH:(length(x) - 1)
        n = min(TILE_LENGTH, length(x) - start)
        copyto!(workspace.values, 1, x, start + 1, n)
        fill_bessel_orders!(
            offset_rows(bessel, start), workspace, n, max_order,
            compute_row_extrema(workspace, n, ARGUMENT_ROW)...
        )
    end
    return bessel
end

"""
    bessel_jn(n, x) -> Matrix

Evaluate the Bessel functions of the first kind J₀ to Jₙ, to about 1e-13.

# Arguments
- `n`: the maximum order, from 0 to 1000.
- `x`: a vector of real arguments, each smaller than 1e12 in magnitude.

# Returns
A matrix with Jₘ(`x[i]`) at `[m + 1, i]`.
"""
function bessel_jn(n::Integer, x::AbstractVector{<:Real})
    0 <= n <= MAX_DEGREE ||
        throw_input_error("bessel_jn: the order n must be between 0 and ", MAX_DEGREE, ", got ", n)
    all(value -> abs(value) < 1.0e12, x) ||
        throw_input_error("bessel_jn: abs(x) must be smaller than 1e12, got ", maximum(abs, x))
    # Extra orders give the highest requested ones full relative precision.
    max_order = (n < BESSEL_THRESHOLD ? Int(n) : Int(n) + 20) | 1
    bessel = compute_bessel_rows([abs(float(value)) for value in x], max_order, BufferArena())
    return [
        isodd(m) && signbit(x[i]) ? -bessel[i, m] : bessel[i, m]
            for m in 0:Int(n), i in eachindex(x)
    ]
end
