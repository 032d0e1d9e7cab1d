# Data whose errors are multiplied point by point, without rebuilding the blocks.

"A copy of `value` in which the fields named in `changes` are replaced."
replace_fields(value::T; changes...) where {T} =
    T((get(changes, name, getfield(value, name)) for name in fieldnames(T))...)

"A copy of `block` with the error of each point multiplied by `factors[observable][table index]`."
function rescale_errors(block::Block, factors::Vector{Vector{Float64}})
    (; table_index, row_basis, continuum_basis), weight = block.points, copy(block.points.weight)
    for series in block.series, p in series.range
        weight[p] /= factors[series.observable][table_index[p]]
    end
    points = replace_fields(
        block.points; weight, variance = weight .^ -2, row_basis = Vector{Float64}[],
        continuum_basis = Vector{Float64}[], measured_continuum = ones(length(weight))
    )
    # The polynomial bases of differential rows are orthonormal under the weights.
    for series in block.series, row in series.rows
        order, degree = get_basis_degree(continuum_basis, row), get_basis_degree(row_basis, row)
        set_row_polynomials!(points, row, get_wavenumbers(block, row), order, degree)
    end
    quoted_norms = QuotedNorm[QuotedNorm(points, series) for series in block.series]
    return replace_fields(block; points, quoted_norms)
end
