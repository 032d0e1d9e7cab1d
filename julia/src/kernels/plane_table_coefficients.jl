# The coefficients of a `PlaneTable`, from any kernel or from points. Each method ends in one
# `KroneckerMap`, of whose result the table stores some elements.

# With cas = cos + sin, Re + Im of exp(-i(a + b)) is cas a · cas b with every term negated except
# cos a cos b.
@inline get_cas_sign(m::Int, n::Int) = ifelse(isodd(m) & isodd(n), 1.0, -1.0)

"""
    tabulate_leaf(leaf, context, extent; sample_time=1e100) -> Leaf

Convert `leaf` to a table, if that is faster than its direct cost of `sample_time` nanoseconds per
sample. Its kernel must not depend on the channel, and is evaluated out to the corners of
`get_max_frequencies`: up to 1.6 times the data's maximum frequency, or more for an unresolved
source.
"""
function tabulate_leaf(
        leaf::Leaf{T}, context::Context{T}, extent::Extent; sample_time = 1.0e100
    ) where {T}
    cost, n_samples = estimate_table_cost(extent, leaf.frame, context), context.sample_count
    fill_time = cost.fixed + (sample_time + 10) * prod(cost.orders) / 2
    should_use_table(context, fill_time + n_samples * cost.per_sample, n_samples * sample_time) ||
        return leaf
    table = PlaneTable(extent, leaf.frame, context)
    terms, max_frequencies = table.layers[1], get_max_frequencies(table)
    x_orders, y_orders = terms.orders
    half_count = cld(y_orders, 2)
    (s, left), (t, right) = get_chebyshev_grid(x_orders), get_chebyshev_grid(2half_count)
    u = repeat(max_frequencies[1] .* s; outer = half_count)
    v = repeat(max_frequencies[2] .* t[1:half_count]; inner = x_orders)
    values = evaluate_kernel_at(leaf.kernel, leaf.coefficients, u, v, context.arena)
    # The grid of Re + Im. Its second half is the conjugate of the first, reflected in the origin.
    re, im = view(values, eachindex(u)), view(values, get_chunk_range(2, length(u)))
    grid = vcat(re .+ im, reverse!(re .- im))
    product = apply_linear_map(KroneckerMap(left, right[1:y_orders, :], 1), grid, context.arena)
    coefficients = acquire_buffer!(context.arena, T, terms.count)
    for_each_series_term(terms) do k, index, _, _
        coefficients[k] = product[index]
    end
    return build_table_leaf(
        table, coefficients, leaf.frame; leaf.blur, leaf.offset, leaf.weight, leaf.epoch
    )
end

const CAS_SERIES = LockedCache{Tuple{Float64, Int}, Matrix{Float64}}()

"The coefficients of Tₘ(s) Tₚ(x) in cas(`phase` s x): a symmetric matrix."
get_cas_series(phase::Float64, orders::Int) = get!(CAS_SERIES, (phase, orders)) do
    x, analysis = get_chebyshev_grid(orders + 4)
    values = [sum(sincos2pi(phase / 2π * s * position)) for s in x, position in x]
    (analysis[1:orders, :] * values) * transpose(analysis[1:orders, :])
end

"Convert Chebyshev moments to the coefficients of `table`, in place. The map is symmetric."
function convert_moments!(values::Vector{T}, table::PlaneTable, arena::BufferArena) where {T}
    next_offset = 0
    for terms in table.layers
        mark, offset = arena.used_count, next_offset
        matrix = acquire_zeros!(arena, T, prod(terms.orders))
        for_each_series_term(terms) do k, index, _, _
            matrix[index] = values[offset + k]
        end
        left, right = map(get_cas_series, table.phases, terms.orders)
        product = apply_map(KroneckerMap(left, right, 1), matrix, arena)
        for_each_series_term(terms) do k, index, m, n
            values[offset + k] = get_cas_sign(m, n) * product[index]
        end
        next_offset, arena.used_count = offset + terms.count, mark
    end
    return values
end

"The point count, the positions scaled to the extent, and each layer's weights, padded for SIMD."
function copy_padded_points(table::PlaneTable, points::Vector{T}, arena::BufferArena) where {T}
    n = length(points) ÷ (2 + length(table.layers))
    x, y = map((0, n), table.extent.half_widths) do offset, half_width
        copy_padded(arena, points, offset, n, inv(half_width))
    end
    weights = Vector{T}[copy_padded(arena, points, (1 + k) * n, n) for k in eachindex(table.layers)]
    return n, x, y, weights
end

const PRODUCTS_PER_CHUNK = 500_000  # points times terms; amortises waking a thread

"The offsets of the SIMD vectors of `n` points, split into chunks."
split_point_offsets(::Type{T}, table::PlaneTable, n::Int) where {T} =
    split_range(0:simd_width(T):(n - 1), n * term_count(table) ÷ PRODUCTS_PER_CHUNK)

"The coefficients of `table` for `points`: every x, then every y, then the weights of each layer."
function compute_point_coefficients(
        table::PlaneTable, points::Vector{T}, arena::BufferArena, workers::Int
    ) where {T}
    n, x, y, weights = copy_padded_points(table, points, arena)
    chunks, count = split_point_offsets(T, table, n), term_count(table)
    workspaces =
        [(acquire_basis!(T, arena, table), acquire_accumulators!(arena, T, count)) for _ in chunks]
    parallel_for(length(chunks), workers) do chunk, _
        basis, sums = workspaces[chunk]
        for offset in chunks[chunk]
            evaluate_basis!(basis, x, y, offset, false)
            k = 0
            for (layer, terms) in enumerate(table.layers), rows in terms.rows
                k = add_moments!(sums, rows, load_vec(weights[layer], offset), k, basis)
            end
        end
    end
    moments = acquire_zeros!(arena, T, count)
    for (_, sums) in workspaces, k in 1:count
        moments[k] += reduce_accumulator(sums, k)
    end
    return convert_moments!(moments, table, arena)
end

function compute_point_coefficients(
        table::PlaneTable, points::Vector{Tracked}, arena::BufferArena, workers::Int
    )
    values = get_primals(arena, points)
    coefficients = compute_point_coefficients(table, values, arena, workers)
    return record_array_rule(coefficients, find_tape(points)) do coefficients_bar
        add_adjoint!(points, backpropagate_points(table, values, coefficients_bar, arena, workers))
    end
end

"The adjoint of `points` in `compute_point_coefficients`. Overwrites `coefficients_bar`."
function backpropagate_points(
        table::PlaneTable, points::Vector{Float64}, coefficients_bar::Vector{Float64},
        arena::BufferArena, workers::Int
    )
    convert_moments!(coefficients_bar, table, arena)
    n, x, y, weights = copy_padded_points(table, points, arena)
    chunks, stride = split_point_offsets(Float64, table, n), length(x)
    bases = [acquire_basis!(Float64, arena, table) for _ in chunks]
    totals = acquire_zeros!(arena, Float64, (2 + length(weights)) * stride)
    parallel_for(length(chunks), workers) do chunk, _
        for offset in chunks[chunk]
            evaluate_basis!(bases[chunk], x, y, offset, true)
            k = 0
            for (layer, terms) in enumerate(table.layers), rows in terms.rows
                value, x_derivative, y_derivative, k =
                    sum_rows_with_derivatives(rows, coefficients_bar, k, bases[chunk])
                weight = load_vec(weights[layer], offset)
                accumulate_vec!(totals, offset, weight, x_derivative)
                accumulate_vec!(totals, stride + offset, weight, y_derivative)
                accumulate_vec!(totals, (1 + layer) * stride + offset, Vec{16}(1.0), value)
            end
        end
    end
    points_bar = acquire_buffer!(arena, Float64, length(points))
    for column in 0:(length(weights) + 1)
        scale = column < 2 ? inv(table.extent.half_widths[column + 1]) : 1.0
        @inbounds @simd ivdep for i in 1:n
            points_bar[column * n + i] = scale * totals[column * stride + i]
        end
    end
    return points_bar
end
