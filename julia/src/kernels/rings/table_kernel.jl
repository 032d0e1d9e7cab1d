# The `RingTable` kernels. Each layer saves the rows of its Fₘ, then those of their derivatives.

"""
The cell that contains 2πq, counted from zero, and the position in that cell. Beyond the table the
position is clamped; the leaf's blur makes the value negligible there.
"""
@inline function locate_cell(table::HankelTable, modulus)
    steps = modulus * table.rate
    position =
        ifelse(primal(steps) < table.cell_count, steps, oftype(steps, table.cell_count - 0.5))
    cell = unsafe_trunc(Int, primal(position))
    return cell, position - cell
end

function interpolate_strip!(
        values::StridedRows{T}, derivatives::StridedRows{T}, table::HankelTable,
        coefficients::Vector{T}, start::Int, tile::Tile{T}
    ) where {T}
    for i in 1:tile.n
        cell, position = locate_cell(table, tile.polar[i, MODULUS_ROW])
        t, index = Vec{4}(position), start + 4CELL_TERMS * cell
        derivative = load_vec(coefficients, index + 28, Val(4))
        value = muladd(derivative, t, load_vec(coefficients, index + 24, Val(4)))
        @nexprs 6 p -> begin
            derivative = muladd(derivative, t, value)
            value = muladd(value, t, load_vec(coefficients, index + 24 - 4p, Val(4)))
        end
        @nexprs 4 k -> values[i, k - 1] = value[k]
        @nexprs 4 k -> derivatives[i, k - 1] = derivative[k]
    end
    return
end

function backpropagate_strip!(
        coefficients_bar::Vector{Float64}, start::Int, table::HankelTable,
        values_bar::StridedRows{Float64}, tile::Tile{Float64}
    )
    for i in 1:tile.n
        cell, position = locate_cell(table, tile.polar[i, MODULUS_ROW])
        t, term = Vec{4}(position), generate_vec(k -> values_bar[i, k - 1], Val(4))
        @nexprs 8 p -> begin
            index = start + 4CELL_TERMS * cell + 4(p - 1)
            store_vec!(coefficients_bar, index, term + load_vec(coefficients_bar, index, Val(4)))
            term *= t
        end
    end
    return
end

"Fill the rows of one layer's Fₘ, and of their derivatives by the position in a cell."
function interpolate_layer!(
        values::StridedRows{T}, derivatives::StridedRows{T}, table::HankelTable,
        buffers::KernelBuffers{T}, layer::Int, tile::Tile{T}
    ) where {T}
    for group in 0:(group_count(table) - 1)
        interpolate_strip!(
            offset_rows(values, 0, 4group), offset_rows(derivatives, 0, 4group), table,
            buffers.coefficients, strip_start(table, layer, group), tile
        )
    end
    return
end

"Add to `coefficients_bar`, given the adjoints of one layer's Fₘ."
function backpropagate_layer!(
        coefficients_bar::Vector{Float64}, table::HankelTable, ::KernelBuffers{Float64}, layer::Int,
        values_bar::StridedRows{Float64}, tile::Tile{Float64}
    )
    for group in 0:(group_count(table) - 1)
        backpropagate_strip!(
            coefficients_bar, strip_start(table, layer, group), table,
            offset_rows(values_bar, 0, 4group), tile
        )
    end
    return
end

"The rows of one layer's values and derivatives, for one tile."
function get_layer_rows(table::HankelTable, storage::Vector, (; start, n)::Tile, layer::Int)
    orders = 4group_count(table)
    values = StridedRows(storage, (start * table.layers + (layer - 1) * n) * 2orders, n)
    return values, offset_rows(values, 0, orders)
end

function transform!(kernel::RingTable, buffers::KernelBuffers{T}) where {T}
    (; coefficients, u), table = buffers, get_hankel_table(kernel)
    polar = compute_polar_frequencies(buffers, coefficients[1])
    storage = acquire_buffer!(buffers, 8group_count(table) * table.layers * length(u))
    phasors = acquire_tile!(buffers.arena, T, 2)
    save_buffers!(buffers; storage, phasors = phasors.values)
    fill!(buffers.re, 0), fill!(buffers.im, 0)
    for tile in iterate_tiles(polar, phasors), layer in 1:table.layers
        values, derivatives = get_layer_rows(table, storage, tile, layer)
        interpolate_layer!(values, derivatives, kernel, buffers, layer, tile)
        re, im = StridedRows(buffers.re, tile.start, 0), StridedRows(buffers.im, tile.start, 0)
        add_series!(re, im, values, tile, coefficients, series_start(table, layer), table.max_order)
    end
    return nothing
end

function pullback!(kernel::RingTable, buffers::KernelBuffers, adjoints::KernelBuffers)
    table = get_hankel_table(kernel)
    polar, storage = get_saved_polar(buffers), buffers.saved.storage
    phasors = StridedRows(buffers.saved.phasors, 0, TILE_LENGTH)
    values_bar = StridedRows(
        acquire_zeros!(buffers.arena, Float64, 4group_count(table) * TILE_LENGTH), 0, TILE_LENGTH
    )
    fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    for tile in iterate_tiles(polar, phasors), layer in 1:table.layers
        values, derivatives = get_layer_rows(table, storage, tile, layer)
        backpropagate_series!(
            SeriesAdjoints(adjoints, tile.start), values, tile, buffers.coefficients,
            series_start(table, layer), table.max_order
        ) do i, m, even_bar, odd_bar
            @inline
            values_bar[i, m], values_bar[i, m + 1] = even_bar, odd_bar
            position_bar = muladd(even_bar, derivatives[i, m], odd_bar * derivatives[i, m + 1])
            position_bar * (tile.polar[i, MODULUS_ROW] * table.rate)
        end
        backpropagate_layer!(adjoints.coefficients, kernel, buffers, layer, values_bar, tile)
    end
    return backpropagate_polar!(adjoints, buffers)
end
