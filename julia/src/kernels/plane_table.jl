# A source of bounded size has a band-limited visibility, so a short double Chebyshev series in
# (u, v) gives it at any number of samples. V(-u, -v) is the conjugate of V(u, v), so the terms of
# even total order are its real part and the others its imaginary part: each coefficient is real.

"""
Chebyshev interpolation across the data's wavelengths, for a source whose image varies smoothly with
wavelength. Layer j has the weight Tⱼ₋₁(`abscissae[channel]`). `get_chebyshev_grid(count)[2]` maps
the images at the wavelengths `nodes` to the layers.
"""
struct SpectralBasis
    nodes::Vector{Float64}
    abscissae::Vector{Float64}
end

const ACHROMATIC = SpectralBasis([NaN], Float64[])

"The basis of `count` layers that is polynomial in 1/λ."
function SpectralBasis(wavelengths::Vector{Float64}, count::Int)
    max_wavenumber, min_wavenumber = inv.(extrema(wavelengths))
    midpoint = (max_wavenumber + min_wavenumber) / 2
    half_range = (max_wavenumber - min_wavenumber) / 2
    half_range > 0 || return SpectralBasis(wavelengths[1:1], zeros(length(wavelengths)))
    return SpectralBasis(
        inv.(midpoint .+ half_range .* get_chebyshev_grid(count)[1]),
        (inv.(wavelengths) .- midpoint) ./ half_range
    )
end

layer_count(basis::SpectralBasis) = length(basis.nodes)

"""
    Extent(half_x, half_y; round=false, is_mirrored=false)

The support of a source in its kernel's frame: the box of these half-widths or, if `round`, the
inscribed ellipse. If `is_mirrored`, the source is symmetric under x → -x.
"""
struct Extent
    half_widths::NTuple{2, Float64}
    round::Bool
    is_mirrored::Bool
end

Extent(half_x::Real, half_y::Real; round = false, is_mirrored = false) =
    Extent((max(primal(half_x), 1.0e-30), max(primal(half_y), 1.0e-30)), round, is_mirrored)

"The digits of V that a rule needs, so that changing rules has no effect on the log posterior."
get_required_digits(context::Context) =
    context.sample_count <= 1000 ? 7 : context.sample_count <= 30_000 ? 8 : 9

const MAX_TABLE_PHASE = 512.0

"The maximum phase (radians) along each axis of `extent` in `frame`, rounded up to a cached size."
function compute_table_phases(extent::Extent, frame::Tuple, context::Context)
    a, b, c, d = primal.(frame)
    norms = (sqrt(a * a + b * b), sqrt(c * c + d * d))
    # With skew axes, the samples extend beyond the ellipse of the two maximum frequencies.
    skew = sqrt(1 + abs(a * c + b * d) / max(norms[1] * norms[2], 1.0e-300))
    phases = (2π * context.max_frequency * skew) .* norms .* extent.half_widths
    return map(phase -> phase < 1.0e6 ? round_up_rule_size(4phase) / 4 : Inf, phases)
end

"""
The kernel that evaluates a series. Its coefficients are those of each layer in turn, and its
frequencies are scaled to lie in the unit disc.
"""
struct PlaneTable <: Kernel
    extent::Extent
    phases::NTuple{2, Float64}
    layers::Vector{SeriesTerms}
    abscissae::Vector{Float64}
end

"The table for a source within `extent`, whose layers need these numbers of `digits`."
function PlaneTable(
        extent::Extent, frame::Tuple, context::Context, digits = (get_required_digits(context),),
        basis = ACHROMATIC
    )
    phases = compute_table_phases(extent, frame, context)
    layers = SeriesTerms[
        get_series_terms(phases, extent.round, extent.is_mirrored, count) for count in digits
    ]
    return PlaneTable(extent, phases, layers, basis.abscissae)
end

term_count(table::PlaneTable) = sum(terms -> terms.count, table.layers)

"The frequencies, in the source's own frame, at the edges of `table`."
get_max_frequencies(table::PlaneTable) = table.phases ./ (2π .* table.extent.half_widths)

function acquire_basis!(::Type{T}, arena::BufferArena, table::PlaneTable) where {T}
    orders = mapreduce(terms -> terms.orders, (a, b) -> max.(a, b), table.layers)
    buffers =
        map(count -> acquire_aligned!(arena, T, count * simd_width(T)), (orders..., orders...))
    return PlaneBasis{T}(buffers..., orders, table.extent.is_mirrored)
end

"The leaf that evaluates `table` instead of a kernel with this `frame`."
@inline function build_table_leaf(
        table::PlaneTable, coefficients::Vector, frame::Tuple; leaf_fields...
    )
    x_scale, y_scale = inv.(get_max_frequencies(table))
    return Leaf(
        table, coefficients; frame = frame .* (x_scale, x_scale, y_scale, y_scale), leaf_fields...
    )
end

"""
    estimate_table_cost(extent, frame, context, n_layers=1) -> (; orders, per_sample, fixed)

Estimate the number of orders along each axis, and the time in nanoseconds of a value and gradient:
`per_sample`, and `fixed` for the matrix products. The times are infinite if a phase exceeds
`MAX_TABLE_PHASE`.
"""
function estimate_table_cost(extent::Extent, frame::Tuple, context::Context, n_layers::Int = 1)
    phases = compute_table_phases(extent, frame, context)
    m, n = map(phase -> phase + 0.9 * get_required_digits(context) * cbrt(phase) + 2, phases)
    maximum(phases) > MAX_TABLE_PHASE && return (orders = (m, n), per_sample = Inf, fixed = Inf)
    n_terms =
        m * n * (extent.round ? 0.7 : 0.9) * (extent.is_mirrored ? 0.5 : 1.0) * (1 + n_layers) / 2
    per_sample = 3 + 0.15 * (m + n) + 0.085n_terms
    return (; orders = (m, n), per_sample, fixed = n_layers * (1500 + 0.08 * m * n * (m + n)))
end

"Whether a table is faster than direct evaluation. `context.method` can force either."
function should_use_table(context::Context, table_time::Real, direct_time::Real)
    (context.rendering || context.method === :direct || !isfinite(table_time)) && return false
    return context.method === :table || table_time < direct_time
end

"The weight of each layer at each sample, layer by layer, padded to the SIMD width."
function compute_layer_weights(table::PlaneTable, buffers::KernelBuffers{T}) where {T}
    n, stride = length(buffers.u), padded_length(T, length(buffers.u))
    weights = fill!(acquire_buffer!(buffers, stride * length(table.layers)), one(T))
    length(table.layers) == 1 && return weights
    @inbounds for i in 1:n
        weights[stride + i] = table.abscissae[buffers.channel[i]]
    end
    for j in 2:(length(table.layers) - 1)
        @inbounds @simd ivdep for i in 1:n
            index = j * stride + i
            weights[index] =
                2 * weights[stride + i] * weights[index - stride] - weights[index - 2stride]
        end
    end
    return weights
end

function transform!(table::PlaneTable, buffers::KernelBuffers{T}) where {T}
    (; arena, coefficients) = buffers
    s, t = copy_padded(arena, buffers.u), copy_padded(arena, buffers.v)
    weights = compute_layer_weights(table, buffers)
    stride, with_derivatives = length(s), T === Float64 && buffers.differentiate
    # The real and imaginary parts, then their derivatives with respect to s, then to t.
    totals = acquire_zeros!(arena, T, (with_derivatives ? 6 : 2) * stride)
    save_buffers!(buffers; s, t, weights, totals)
    basis = acquire_basis!(T, arena, table)
    for offset in 0:simd_width(T):(stride - 1)
        evaluate_basis!(basis, s, t, offset, with_derivatives)
        k = 0
        for (layer, terms) in enumerate(table.layers), part in 0:1
            rows, index = terms.rows[part + 1], part * stride + offset
            weight = load_vec(weights, (layer - 1) * stride + offset)
            if with_derivatives
                value, s_derivative, t_derivative, k =
                    sum_rows_with_derivatives(rows, coefficients, k, basis)
                accumulate_vec!(totals, index + 2stride, weight, s_derivative)
                accumulate_vec!(totals, index + 4stride, weight, t_derivative)
            else
                value, k = sum_rows(rows, coefficients, k, basis)
            end
            accumulate_vec!(totals, index, weight, value)
        end
    end
    copyto!(buffers.re, 1, totals, 1, length(buffers.re))
    copyto!(buffers.im, 1, totals, stride + 1, length(buffers.im))
    return nothing
end

function pullback!(table::PlaneTable, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; s, t, weights, totals) = buffers.saved
    arena, stride, u_bar, v_bar = buffers.arena, length(s), adjoints.u, adjoints.v
    re_bar, im_bar = part_bars = (copy_padded(arena, adjoints.re), copy_padded(arena, adjoints.im))
    @inbounds @simd ivdep for i in eachindex(u_bar)
        u_bar[i] = muladd(re_bar[i], totals[2stride + i], im_bar[i] * totals[3stride + i])
        v_bar[i] = muladd(re_bar[i], totals[4stride + i], im_bar[i] * totals[5stride + i])
    end
    basis = acquire_basis!(Float64, arena, table)
    sums = acquire_accumulators!(arena, Float64, length(adjoints.coefficients))
    for offset in 0:simd_width(Float64):(stride - 1)
        evaluate_basis!(basis, s, t, offset, false)
        k = 0
        for (layer, terms) in enumerate(table.layers), part in 1:2
            layer_weight = load_vec(weights, (layer - 1) * stride + offset)
            weight = layer_weight * load_vec(part_bars[part], offset)
            k = add_moments!(sums, terms.rows[part], weight, k, basis)
        end
    end
    for k in eachindex(adjoints.coefficients)
        adjoints.coefficients[k] += reduce_accumulator(sums, k)
    end
    return
end

is_chromatic(table::PlaneTable) = length(table.layers) > 1

# The abscissae are linear in the wavenumber.
function resample_kernel(
        table::PlaneTable, context_wavelengths::Vector{Float64}, wavelengths::Vector{Float64}
    )
    first_wavenumber, first_abscissa = inv(context_wavelengths[1]), table.abscissae[1]
    derivative =
        (table.abscissae[end] - first_abscissa) / (inv(context_wavelengths[end]) - first_wavenumber)
    abscissae = first_abscissa .+ derivative .* (inv.(wavelengths) .- first_wavenumber)
    return PlaneTable(table.extent, table.phases, table.layers, abscissae)
end
