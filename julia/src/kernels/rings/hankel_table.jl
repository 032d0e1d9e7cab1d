# Tables for coplanar rings. Each order's Hankel transform Fₘ(q) = Σ wₖ Jₘ(2πq rₖ) is band-limited,
# so it is sampled at steps of one radian in 2πq r_max. A windowed sinc converts those samples to
# one polynomial per step, accurate to 1e-9. The cost of a lookup is independent of the source's
# size.

const CELL_TERMS = 8
const TABLE_HALO = 10  # samples used on each side of a cell, in addition to its two endpoints

"""
For each sample near a cell, its weight in each power of the position in the cell. The polynomials
are exact at both endpoints.
"""
const CELL_FILTER = let width = TABLE_HALO + 1
    nodes = (1 .- cospi.(big.(1:(CELL_TERMS - 1)) ./ (CELL_TERMS - 1))) ./ 2
    compute_taper(x) = sinh((π - 1) * sqrt(max(width^2 - x^2, 0))) / sinh((π - 1) * big(width))
    powers = [t^p for t in nodes, p in 1:(CELL_TERMS - 1)]
    map(-TABLE_HALO:width) do j
        values = [sinc(t - j) * compute_taper(t - j) - (j == 0) for t in nodes]
        (Float64(j == 0), Float64.(powers \ values)...)
    end
end

"""
A kernel that interpolates tabulated Fₘ. Subtypes define `get_hankel_table`, `interpolate_layer!`
and `backpropagate_layer!`.
"""
abstract type RingTable <: Kernel end

"""
Coplanar rings as `layers` series up to the odd order `max_order`, whose Fₘ are tabulated in
`cell_count` steps of `1 / rate` in 2πq. The coefficients are the axis ratio, each layer's c₀, s₀,
c₁, …, and then the polynomials, ordered by layer, group of four orders, cell, power and order.
"""
struct HankelTable <: RingTable
    max_order::Int
    layers::Int
    cell_count::Int
    rate::Float64
end

get_hankel_table(table::HankelTable) = table
group_count(table::HankelTable) = cld(table.max_order + 1, 4)
node_count(table::HankelTable) = table.cell_count + TABLE_HALO + 1
series_start(table::HankelTable, layer::Int) = 1 + (layer - 1) * 2(table.max_order + 1)
strip_start(table::HankelTable, layer::Int, group::Int) =
    series_start(table, table.layers + 1) +
    ((layer - 1) * group_count(table) + group) * 4CELL_TERMS * table.cell_count

"The index of sample `j` of Fₘ in a strip of samples, which starts at j = -`TABLE_HALO`."
@inline sample_index(j::Int, m::Int) = 4(j + TABLE_HALO) + (m & 3) + 1

"The offset of the weights of order `m`. All orders share one set if there is only one layer."
weights_start(table::HankelTable, n_rings::Int, layer::Int, m::Int) =
    table.layers == 1 ? 0 : ((layer - 1) * (table.max_order + 1) + m) * n_rings

function compute_bessel_arguments(
        table::HankelTable, radii::Vector{T}, arena::BufferArena
    ) where {T}
    x, n_rings = acquire_buffer!(arena, T, length(radii) * node_count(table)), length(radii)
    for j in 0:(node_count(table) - 1)
        step = j / table.rate
        @inbounds @simd ivdep for k in 1:n_rings
            x[j * n_rings + k] = (radii[k] + RADIUS_EPSILON) * step
        end
    end
    return x
end

function compute_cell_polynomials(
        table::HankelTable, bessel::StridedRows{T}, weights::Vector{T}, n_rings::Int,
        arena::BufferArena
    ) where {T}
    polynomials = acquire_zeros!(arena, T, strip_start(table, table.layers + 1, 0))
    samples = acquire_zeros!(arena, T, 4(node_count(table) + TABLE_HALO))
    for layer in 1:table.layers, group in 0:(group_count(table) - 1)
        for m in 4group:min(4group + 3, table.max_order), j in 0:(node_count(table) - 1)
            total, start = zero(T), weights_start(table, n_rings, layer, m)
            @inbounds @simd for k in 1:n_rings
                total = muladd(weights[start + k], bessel[j * n_rings + k, m], total)
            end
            j <= TABLE_HALO && (samples[sample_index(-j, m)] = isodd(m) ? -total : total)
            samples[sample_index(j, m)] = total
        end
        offset = strip_start(table, layer, group)
        fill_cells!(polynomials, offset, samples, 4, table.cell_count, Val(4))
    end
    return polynomials
end

"""
Write a strip of polynomials at `offset`, from `samples` of `function_count` interleaved functions.
It is ordered by cell, group of `N` functions, power and function.
"""
function fill_cells!(
        polynomials::Vector{T}, offset::Int, samples::Vector{T}, function_count::Int,
        cell_count::Int, width::Val{N}
    ) where {T, N}
    for start in 0:N:(cell_count * function_count - 1)
        terms = ntuple(_ -> Vec{N}(zero(T)), Val(CELL_TERMS))
        @inbounds for (tap, tap_weights) in enumerate(CELL_FILTER)
            sample = load_vec(samples, start + (tap - 1) * function_count, width)
            terms =
                map((w, term) -> @inline(muladd(Vec{N}(T(w)), sample, term)), tap_weights, terms)
        end
        for term in terms
            store_vec!(polynomials, offset, term)
            offset += N
        end
    end
    return
end

"x Jₘ′(x) for ring `k`, from the `row` of Bessel functions of its argument `x`."
@inline function get_log_derivative(row::StridedRows, k::Int, m::Int, x::Float64)
    even, odd = compute_log_derivatives(Float64(m & ~1), x, row[k, m & ~1], row[k, m | 1])
    return ifelse(isodd(m), odd, even)
end

"""
The coefficients of `table` for rings with these `radii` and `weights`, with zeros before the
polynomials. It is recorded as one rule.
"""
function tabulate_rings(
        table::HankelTable, radii::Vector{T}, weights::Vector{T}, arena::BufferArena
    ) where {T}
    bessel =
        compute_bessel_rows(compute_bessel_arguments(table, radii, arena), table.max_order, arena)
    return compute_cell_polynomials(table, bessel, weights, length(radii), arena)
end

function tabulate_rings(
        table::HankelTable, radii::Vector{Tracked}, weights::Vector{Tracked}, arena::BufferArena
    )
    n_rings, values = length(radii), get_primals(arena, weights)
    x = compute_bessel_arguments(table, get_primals(arena, radii), arena)
    bessel = compute_bessel_rows(x, table.max_order, arena)
    polynomials = compute_cell_polynomials(table, bessel, values, n_rings, arena)
    return record_array_rule(polynomials, find_tape(radii, weights)) do polynomials_bar
        weights_bar = acquire_zeros!(arena, Float64, length(values))
        log_radii_bar = acquire_zeros!(arena, Float64, n_rings)
        samples_bar = acquire_buffer!(arena, Float64, 4(node_count(table) + TABLE_HALO))
        has_tracked_radii = any(requires_gradient, radii)
        for layer in 1:table.layers, group in 0:(group_count(table) - 1)
            backpropagate_cells!(
                samples_bar, polynomials_bar, strip_start(table, layer, group), 4, table.cell_count,
                Val(4)
            )
            for m in 4group:min(4group + 3, table.max_order), j in 0:(node_count(table) - 1)
                mirror_bar = 0 < j <= TABLE_HALO ? samples_bar[sample_index(-j, m)] : 0.0
                sample_bar = samples_bar[sample_index(j, m)] + (isodd(m) ? -mirror_bar : mirror_bar)
                start = weights_start(table, n_rings, layer, m)
                row = offset_rows(bessel, j * n_rings)
                @inbounds @simd ivdep for k in 1:n_rings
                    weights_bar[start + k] = muladd(sample_bar, row[k, m], weights_bar[start + k])
                end
                has_tracked_radii || continue
                @inbounds @simd ivdep for k in 1:n_rings
                    derivative = get_log_derivative(row, k, m, x[j * n_rings + k])
                    log_radii_bar[k] =
                        muladd(sample_bar * values[start + k], derivative, log_radii_bar[k])
                end
            end
        end
        add_adjoint!(weights, weights_bar)
        add_adjoint!(radii, log_radii_bar ./= primal.(radii) .+ RADIUS_EPSILON)
    end
end

"The adjoint of `fill_cells!`. It overwrites `samples_bar`."
function backpropagate_cells!(
        samples_bar::Vector{Float64}, polynomials_bar::Vector{Float64}, offset::Int,
        function_count::Int, cell_count::Int, width::Val{N}
    ) where {N}
    fill!(samples_bar, 0)
    for start in 0:N:(cell_count * function_count - 1)
        terms_start = offset + start * CELL_TERMS
        terms = ntuple(
            p -> @inline(load_vec(polynomials_bar, terms_start + N * (p - 1), width)),
            Val(CELL_TERMS)
        )
        @inbounds for (tap, tap_weights) in enumerate(CELL_FILTER)
            index = start + (tap - 1) * function_count
            total = load_vec(samples_bar, index, width)
            @nexprs 8 p -> total = muladd(Vec{N}(tap_weights[p]), terms[p], total)
            store_vec!(samples_bar, index, total)
        end
    end
    return
end
