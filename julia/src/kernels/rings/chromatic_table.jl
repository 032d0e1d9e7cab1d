# A table for coplanar rings whose radial profile depends on wavelength. Each channel's profile is a
# weighted sum of fixed radial basis functions, so the Hankel transforms are tabulated once, for any
# number of channels and any spectrum.

"The number of basis functions in one SIMD vector."
const BASIS_LANES = 8

"""
As `table`, with each Fₘ up to `degree` tabulated for `basis_count` radial basis functions, a
multiple of `BASIS_LANES`. The coefficients are the axis ratio and the series, as in `table`; the
polynomials, ordered by layer, order, cell, group of basis functions, power and basis function; and,
after `channel_start`, the weights of the basis functions in each channel.
"""
struct ChromaticHankelTable <: RingTable
    table::HankelTable
    degree::Int
    basis_count::Int
    channel_start::Int
end

function ChromaticHankelTable(table::HankelTable, degree::Int, basis_count::Int)
    kernel = ChromaticHankelTable(table, degree, basis_count, 0)
    channel_start = strip_start(kernel, table.layers + 1, 0)
    return ChromaticHankelTable(table, degree, basis_count, channel_start)
end

get_hankel_table(kernel::ChromaticHankelTable) = kernel.table
is_chromatic(::ChromaticHankelTable) = true

"The offset of the polynomials of order `m`, which is aligned for SIMD loads."
function strip_start((; table, degree, basis_count)::ChromaticHankelTable, layer::Int, m::Int)
    header_length = BASIS_LANES * cld(series_start(table, table.layers + 1), BASIS_LANES)
    return header_length +
        ((layer - 1) * (degree + 1) + m) * basis_count * CELL_TERMS * table.cell_count
end

@inline get_weights_offset(kernel::ChromaticHankelTable, channel::Integer) =
    kernel.channel_start + (channel - 1) * kernel.basis_count

@inline load_lanes(values::Vector, offset::Int) = load_vec(values, offset, Val(BASIS_LANES))

@inline add_to_lanes!(totals::Vector, offset::Int, a::Vec, b::Vec) =
    store_vec!(totals, offset, muladd(a, b, load_lanes(totals, offset)))

@inline function sum_lanes(x::Vec{8})
    low, high = generate_vec(k -> x[k], Val(4)), generate_vec(k -> x[k + 4], Val(4))
    pairs = muladd(low, Vec{4}(one(x[1])), high)
    return (pairs[1] + pairs[3]) + (pairs[2] + pairs[4])
end

function interpolate_layer!(
        values::StridedRows{T}, derivatives::StridedRows{T}, kernel::ChromaticHankelTable,
        buffers::KernelBuffers{T}, layer::Int, tile::Tile{T}
    ) where {T}
    (; table, degree, basis_count), (; coefficients, channel) = kernel, buffers
    for m in 0:degree
        start = strip_start(kernel, layer, m)
        @inbounds for i in 1:tile.n
            cell, position = locate_cell(table, tile.polar[i, MODULUS_ROW])
            index, t = start + cell * basis_count * CELL_TERMS, Vec{BASIS_LANES}(position)
            weights_offset = get_weights_offset(kernel, channel[tile.start + i])
            @nexprs 8 p -> term_p = Vec{BASIS_LANES}(zero(T))
            for lane in 0:BASIS_LANES:(basis_count - 1)
                weights = load_lanes(coefficients, weights_offset + lane)
                @nexprs 8 p -> begin
                    term_p = muladd(weights, load_lanes(coefficients, index), term_p)
                    index += BASIS_LANES
                end
            end
            derivative, value = term_8, muladd(term_8, t, term_7)
            @nexprs 6 p -> begin
                derivative = muladd(derivative, t, value)
                value = muladd(value, t, term_{7 - p})
            end
            values[i, m], derivatives[i, m] = sum_lanes(value), sum_lanes(derivative)
        end
    end
    for m in (degree + 1):table.max_order, i in 1:tile.n
        values[i, m], derivatives[i, m] = zero(T), zero(T)
    end
    return
end

function backpropagate_layer!(
        coefficients_bar::Vector{Float64}, kernel::ChromaticHankelTable,
        buffers::KernelBuffers{Float64}, layer::Int, values_bar::StridedRows{Float64},
        tile::Tile{Float64}
    )
    (; table, degree, basis_count), (; coefficients, channel) = kernel, buffers
    for m in 0:degree
        start = strip_start(kernel, layer, m)
        @inbounds for i in 1:tile.n
            cell, position = locate_cell(table, tile.polar[i, MODULUS_ROW])
            index, t = start + cell * basis_count * CELL_TERMS, Vec{BASIS_LANES}(position)
            weights_offset = get_weights_offset(kernel, channel[tile.start + i])
            term_bar_1 = Vec{BASIS_LANES}(values_bar[i, m])
            @nexprs 7 p -> term_bar_{p + 1} = term_bar_p * t
            for lane in 0:BASIS_LANES:(basis_count - 1)
                weights = load_lanes(coefficients, weights_offset + lane)
                weights_bar = load_lanes(coefficients_bar, weights_offset + lane)
                @nexprs 8 p -> begin
                    weights_bar = muladd(term_bar_p, load_lanes(coefficients, index), weights_bar)
                    add_to_lanes!(coefficients_bar, index, term_bar_p, weights)
                    index += BASIS_LANES
                end
                store_vec!(coefficients_bar, weights_offset + lane, weights_bar)
            end
        end
    end
    return
end

"The Bessel functions of order `m`, with a row for each ring and a column for each table node."
get_bessel_matrix(bessel::StridedRows, m::Int, n_rings::Int) =
    reshape(view(bessel.values, m * bessel.stride .+ (1:bessel.stride)), n_rings, :)

"The columns of `samples` for the table nodes j >= 0."
get_sample_matrix(samples::Vector, basis_count::Int) = reshape(
    view(samples, (basis_count * TABLE_HALO + 1):length(samples)), basis_count, :
)

function compute_cell_polynomials(
        kernel::ChromaticHankelTable, bessel::StridedRows{T}, basis::Matrix{Float64},
        weights::Vector{T}, arena::BufferArena
    ) where {T}
    (; table, degree, basis_count), n_rings = kernel, size(basis, 2)
    polynomials = acquire_buffer!(arena, T, kernel.channel_start)
    fill!(view(polynomials, 1:strip_start(kernel, 1, 0)), zero(T))
    samples = acquire_buffer!(arena, T, basis_count * (node_count(table) + TABLE_HALO))
    weighted_basis = acquire_matrix!(arena, T, basis_count, n_rings)
    for layer in 1:table.layers, m in 0:degree
        start = weights_start(table, n_rings, layer, m)
        @inbounds for k in 1:n_rings, l in 1:basis_count
            weighted_basis[l, k] = basis[l, k] * weights[start + k]
        end
        multiply!(
            get_sample_matrix(samples, basis_count), weighted_basis,
            get_bessel_matrix(bessel, m, n_rings)
        )
        @inbounds for j in 1:TABLE_HALO, l in 1:basis_count
            sample = samples[(TABLE_HALO + j) * basis_count + l]
            samples[(TABLE_HALO - j) * basis_count + l] = isodd(m) ? -sample : sample
        end
        fill_cells!(
            polynomials, strip_start(kernel, layer, m), samples, basis_count, table.cell_count,
            Val(BASIS_LANES)
        )
    end
    return polynomials
end

"""
The coefficients of `kernel` before its `channel_start`, with zeros before the polynomials. Ring k
has the flux `basis[l, k]` times its entry of `weights` in basis function l. It is recorded as one
rule.
"""
function tabulate_rings(
        kernel::ChromaticHankelTable, basis::Matrix{Float64}, radii::Vector{T}, weights::Vector{T},
        arena::BufferArena
    ) where {T}
    x = compute_bessel_arguments(kernel.table, radii, arena)
    bessel = compute_bessel_rows(x, kernel.table.max_order, arena)
    return compute_cell_polynomials(kernel, bessel, basis, weights, arena)
end

function tabulate_rings(
        kernel::ChromaticHankelTable, basis::Matrix{Float64}, radii::Vector{Tracked},
        weights::Vector{Tracked}, arena::BufferArena
    )
    (; table, degree, basis_count), n_rings = kernel, length(radii)
    x = compute_bessel_arguments(table, get_primals(arena, radii), arena)
    bessel, values = compute_bessel_rows(x, table.max_order, arena), get_primals(arena, weights)
    polynomials = compute_cell_polynomials(kernel, bessel, basis, values, arena)
    return record_tracked_array(polynomials, find_tape(radii, weights)) do polynomials_bar
        weights_bar = acquire_zeros!(arena, Float64, length(values))
        log_radii_bar = acquire_zeros!(arena, Float64, n_rings)
        samples_bar =
            acquire_buffer!(arena, Float64, basis_count * (node_count(table) + TABLE_HALO))
        terms_bar = acquire_buffer!(arena, Float64, length(x))
        for layer in 1:table.layers, m in 0:degree
            backpropagate_cells!(
                samples_bar, parent(polynomials_bar),
                first(parentindices(polynomials_bar)[1]) - 1 + strip_start(kernel, layer, m),
                basis_count, table.cell_count, Val(BASIS_LANES)
            )
            @inbounds for j in 1:TABLE_HALO, l in 1:basis_count
                mirror_bar = samples_bar[(TABLE_HALO - j) * basis_count + l]
                samples_bar[(TABLE_HALO + j) * basis_count + l] +=
                    isodd(m) ? -mirror_bar : mirror_bar
            end
            multiply!(
                reshape_to_rows(terms_bar, n_rings), basis',
                get_sample_matrix(samples_bar, basis_count)
            )
            start = weights_start(table, n_rings, layer, m)
            for offset in 0:n_rings:(length(x) - 1)
                row = offset_rows(bessel, offset)
                @inbounds @simd ivdep for k in 1:n_rings
                    term_bar = terms_bar[offset + k]
                    weights_bar[start + k] = muladd(term_bar, row[k, m], weights_bar[start + k])
                    log_radii_bar[k] = muladd(
                        term_bar * values[start + k], get_log_derivative(row, k, m, x[offset + k]),
                        log_radii_bar[k]
                    )
                end
            end
        end
        add_adjoint!(weights, weights_bar)
        add_adjoint!(radii, log_radii_bar ./= primal.(radii) .+ RADIUS_EPSILON)
    end
end

"`vcat(head, tail)`, as a `Vector`. `vcat` is several times slower for a `TrackedArray`."
function concatenate(head::AbstractVector{T}, tail::AbstractVector{T}) where {T}
    result = Vector{T}(undef, length(head) + length(tail))
    @inbounds for i in eachindex(head)
        result[i] = head[i]
    end
    @inbounds for i in eachindex(tail)
        result[length(head) + i] = tail[i]
    end
    return result
end
