# The free polynomials of differential closure phases. Correlated triangles have fewer degrees of
# freedom than rows, and so have fewer independent polynomials.

"""
Add the free polynomials of `rows`, the correlated triangles of one frame: one for each independent
combination of triangles. `indices` has one table index for each row, in the order of its triangle.
"""
function add_closure_polynomials!(
        builder::NuisanceBuilder, source::BlockSource, rows::Vector{UnitRange{Int}},
        indices::Vector{Int}
    )
    (; points), table = builder, source.tables[CP]
    triangles = NTuple{3, Int}[sort_triangle(table, i)[1] for i in indices]
    (; basis) = get!(() -> ClosurePattern(triangles), source.pattern_cache, triangles)
    # Every row must determine the polynomial, or the shapes could be linearly dependent.
    degree = min(maximum(table.degree[indices]), minimum(length, rows) - 1)
    members, triangle_indices = Int[], Int[]
    for (t, row) in enumerate(rows)
        set_row_polynomials!(points, row, get_wavenumbers(points, table, row), degree, degree)
        append!(members, row)
        append!(triangle_indices, fill(t, length(row)))
    end
    parities = Int[sort_triangle(table, i)[2] for i in indices]
    wavenumber = get_wavenumbers(points, table, members)
    polynomials = build_orthonormal_polynomials(wavenumber, ones(length(members)), degree)
    for column in axes(basis, 2), polynomial in polynomials
        shape = (parities .* basis[:, column])[triangle_indices] .* polynomial
        add_nuisance!(k -> shape[k], builder, CP, 0, members)
    end
    return
end

"Add the free polynomials of each frame of `series`, which has differential closure phases."
function add_closure_polynomials!(
        builder::NuisanceBuilder, source::BlockSource, series::PointSeries
    )
    (; table_index), table = builder.points, source.tables[CP]
    row_indices = Int[table_index[first(row)] for row in series.rows]
    for frame in find_equal_runs(r -> table.frame[row_indices[r]], 1:length(row_indices))
        order = last.(sort!([(sort_triangle(table, row_indices[r])[1]..., r) for r in frame]))
        rows, indices = series.rows[order], row_indices[order]
        if is_single_exposure(table, indices)
            add_closure_polynomials!(builder, source, rows, indices)
        else
            foreach(row -> add_row_polynomials!(builder, CP, table, row), rows)
        end
    end
    return
end
