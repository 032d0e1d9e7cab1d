# Shared by the ring kernels: each frequency's modulus q and direction φ in the plane of the rings,
# and the series Σ (-i)ᵐ Fₘ(q) (cₘ cos mφ + sₘ sin mφ), evaluated in pairs of an even and an odd
# order.

"Added to a radius that may be zero, so that directions and logarithmic derivatives are defined."
const RADIUS_EPSILON = 1.0e-60

const MODULUS_ROW, COSINE_ROW, SINE_ROW = 0, 1, 2  # the rows of `polar`

"The rows 2πq, cos φ and sin φ, with `v` scaled by `axis_ratio`. They are saved as `polar`."
function compute_polar_frequencies(buffers::KernelBuffers{T}, axis_ratio::T) where {T}
    (; u, v) = buffers
    polar = StridedRows(acquire_buffer!(buffers, 3length(u)), 0, length(u))
    save_buffers!(buffers; polar = polar.values)
    @inbounds @simd ivdep for i in eachindex(u)
        x, y = u[i] + RADIUS_EPSILON, axis_ratio * v[i]
        q = fast_sqrt(muladd(x, x, y * y))
        reciprocal = inv(q)
        polar[i, MODULUS_ROW], polar[i, COSINE_ROW] = 2π * q, x * reciprocal
        polar[i, SINE_ROW] = y * reciprocal
    end
    return polar
end

get_saved_polar(buffers::KernelBuffers{Float64}) =
    StridedRows(buffers.saved.polar, 0, length(buffers.u))

"""
Convert the adjoints of log q and φ, stored in `adjoints.u` and `adjoints.v`, to those of `u`, `v`
and the axis ratio, which is the first coefficient.
"""
function backpropagate_polar!(adjoints::KernelBuffers{Float64}, buffers::KernelBuffers{Float64})
    polar, axis_ratio, v = get_saved_polar(buffers), buffers.coefficients[1], buffers.v
    u_bar, v_bar = adjoints.u, adjoints.v
    axis_ratio_bar = 0.0
    @inbounds @simd ivdep for i in eachindex(v)
        reciprocal, c, s = 2π / polar[i, MODULUS_ROW], polar[i, COSINE_ROW], polar[i, SINE_ROW]
        y_bar = muladd(u_bar[i], s, v_bar[i] * c) * reciprocal
        u_bar[i], v_bar[i] = muladd(u_bar[i], c, -v_bar[i] * s) * reciprocal, axis_ratio * y_bar
        axis_ratio_bar = muladd(y_bar, v[i], axis_ratio_bar)
    end
    adjoints.coefficients[1] += axis_ratio_bar
    return nothing
end

"""
The `n` samples after the first `start`: their `polar` rows, and two rows for the recurrence of
cos mφ and sin mφ.
"""
struct Tile{T}
    polar::StridedRows{T}
    phasors::StridedRows{T}
    start::Int
    n::Int
end

"Iterate over the tiles of the samples in `polar`, whose stride is the sample count."
@inline iterate_tiles(polar::StridedRows, phasors::StridedRows) = (
    Tile(offset_rows(polar, start), phasors, start, min(TILE_LENGTH, polar.stride - start))
        for start in 0:TILE_LENGTH:(polar.stride - 1)
)

"The cosine and sine of mφ and of (m + 1)φ. Call it for m = 0 (`is_first`), 2, 4, … in order."
@inline function advance_phasors!(tile::Tile, i::Int, ::Val{is_first}) where {is_first}
    c, s = tile.polar[i, COSINE_ROW], tile.polar[i, SINE_ROW]
    rotate_phasor(x, y) = (muladd(x, c, -y * s), muladd(x, s, y * c))
    even = is_first ? (one(c), zero(c)) : rotate_phasor(tile.phasors[i, 0], tile.phasors[i, 1])
    odd = tile.phasors[i, 0], tile.phasors[i, 1] = is_first ? (c, s) : rotate_phasor(even...)
    return even, odd
end

"The signs that (-i)ᵐ gives to the real part at an even m, and to the imaginary part at m + 1."
@inline get_pair_signs(m::Int) = (sign = m & 2 == 0 ? 1.0 : -1.0; (sign, sign, -sign, -sign))

"cₘ, sₘ, cₘ₊₁ and sₘ₊₁ times `get_pair_signs(m)`, from the series c₀, s₀, c₁, … at `offset`."
@inline load_signed_pair(coefficients, offset::Int, m::Int) =
    map(*, get_pair_signs(m), ntuple(k -> @inbounds(coefficients[offset + 2m + k]), Val(4)))

@inline sum_harmonic(c, s, (cosine, sine)) = muladd(c, cosine, s * sine)

@inline function add_pair!(
        re::StridedRows, im::StridedRows, radial::StridedRows, tile::Tile, m::Int,
        (c, s, odd_c, odd_s), is_first::Val
    )
    @simd ivdep for i in 1:tile.n
        even, odd = advance_phasors!(tile, i, is_first)
        re[i, 0] = muladd(radial[i, m], sum_harmonic(c, s, even), re[i, 0])
        im[i, 0] = muladd(radial[i, m + 1], sum_harmonic(odd_c, odd_s, odd), im[i, 0])
    end
    return nothing
end

"Add the series with Fₘ = `radial[i, m]`, and the cₘ and sₘ at `offset`, to `re` and `im`."
function add_series!(
        re::StridedRows{T}, im::StridedRows{T}, radial::StridedRows{T}, tile::Tile{T},
        coefficients::Vector{T}, offset::Int, max_order::Int
    ) where {T}
    add_pair!(re, im, radial, tile, 0, load_signed_pair(coefficients, offset, 0), Val(true))
    for m in 2:2:max_order
        add_pair!(re, im, radial, tile, m, load_signed_pair(coefficients, offset, m), Val(false))
    end
    return
end

"""
The adjoints that `backpropagate_series!` reads (`re`, `im`) and adds to (`log_q`, `angle`,
`coefficients`).
"""
struct SeriesAdjoints
    re::StridedRows{Float64}
    im::StridedRows{Float64}
    log_q::StridedRows{Float64}
    angle::StridedRows{Float64}
    coefficients::Vector{Float64}
end

SeriesAdjoints(adjoints::KernelBuffers{Float64}, start::Int) = SeriesAdjoints(
    StridedRows(adjoints.re, start, 0), StridedRows(adjoints.im, start, 0),
    StridedRows(adjoints.u, start, 0), StridedRows(adjoints.v, start, 0), adjoints.coefficients
)

@inline function backpropagate_pair!(
        radial_pullback::F, adjoints::SeriesAdjoints, radial::StridedRows, tile::Tile, coefficients,
        offset, m, is_first::Val
    ) where {F}
    c, s, odd_c, odd_s = load_signed_pair(coefficients, offset, m)
    c_bar = s_bar = odd_c_bar = odd_s_bar = log_q_bar = 0.0
    order = Float64(m)
    @simd ivdep for i in 1:tile.n
        even, odd = advance_phasors!(tile, i, is_first)
        re_bar, im_bar = adjoints.re[i, 0], adjoints.im[i, 0]
        even_bar, odd_bar = re_bar * radial[i, m], im_bar * radial[i, m + 1]
        c_bar, s_bar = muladd(even_bar, even[1], c_bar), muladd(even_bar, even[2], s_bar)
        odd_c_bar, odd_s_bar =
            muladd(odd_bar, odd[1], odd_c_bar), muladd(odd_bar, odd[2], odd_s_bar)
        odd_derivative = sum_harmonic((order + 1) * odd_s, -(order + 1) * odd_c, odd)
        angle_bar = muladd(odd_bar, odd_derivative, adjoints.angle[i, 0])
        adjoints.angle[i, 0] = is_first === Val(true) ? angle_bar :
            muladd(even_bar, sum_harmonic(order * s, -order * c, even), angle_bar)
        even_sum, odd_sum = sum_harmonic(c, s, even), sum_harmonic(odd_c, odd_s, odd)
        sample_bar = radial_pullback(i, m, re_bar * even_sum, im_bar * odd_sum)
        adjoints.log_q[i, 0] += sample_bar
        log_q_bar += sample_bar
    end
    for (k, value) in enumerate(get_pair_signs(m) .* (c_bar, s_bar, odd_c_bar, odd_s_bar))
        @inbounds adjoints.coefficients[offset + 2m + k] += value
    end
    return log_q_bar
end

"""
The adjoint of `add_series!`. `radial_pullback(i, m, even_bar, odd_bar)` takes the adjoints of Fₘ
and Fₘ₊₁ and returns that of log q, whose total is the result.
"""
function backpropagate_series!(
        radial_pullback::F, adjoints::SeriesAdjoints, radial::StridedRows, tile::Tile, coefficients,
        offset::Int, max_order::Int
    ) where {F}
    total = backpropagate_pair!(
        radial_pullback, adjoints, radial, tile, coefficients, offset, 0, Val(true)
    )
    for m in 2:2:max_order
        total += backpropagate_pair!(
            radial_pullback, adjoints, radial, tile, coefficients, offset, m, Val(false)
        )
    end
    return total
end
