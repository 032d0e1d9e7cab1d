const MAX_CORRELATED_POINTS = 6000
# Coefficients rounded to a few digits perturb the zero eigenvalues of a matrix in either direction.
const ZERO_EIGENVALUE_TOLERANCE = 0.01

"A correlation coefficient from OI_CORR. Each point is (observable, index in its table)."
struct PointCorrelation
    first::NTuple{2, Int}
    second::NTuple{2, Int}
    value::Float64
end

function read_correlations(entries, tables::Vector{DataTable})
    correlations = PointCorrelation[]
    for entry in entries
        columns = to_string_dict(entry)
        a = get_observable_index(columns["first"])::Int
        b = get_observable_index(columns["second"])::Int
        n = length(columns["value"])::Int
        values = read_column(Float64, "OI_CORR", columns, "value", n)
        check_column(value -> abs(value) <= 1, values, "OI_CORR", "value", "between -1 and 1")
        read_indices(key) = read_column(Int, "OI_CORR", columns, key, n) .+ 1
        for (i, j, value) in zip(read_indices("i"), read_indices("j"), values)
            1 <= i <= length(tables[a]) && 1 <= j <= length(tables[b]) && (a, i) != (b, j) ||
                throw_input_error(
                "OI_CORR must relate two different points of the data, got ",
                OBSERVABLES[a], "[", i - 1, "] and ", OBSERVABLES[b], "[", j - 1, "]"
            )
            value == 0 || push!(correlations, PointCorrelation((a, i), (b, j), value))
        end
    end
    return correlations
end

"""
Build one `WhiteningGroup` for each connected set of points in OI_CORR. `pairs` holds (point, point,
coefficient), and `closures` the closure groups among those points, which the result replaces.
"""
function build_correlated_groups!(
        points::BlockPoints, pairs::Vector{Tuple{Int, Int, Float64}},
        closures::Vector{WhiteningGroup}
    )
    isempty(pairs) && return WhiteningGroup[]
    sets = DisjointSets(length(points))
    foreach(((p, q, _),) -> merge_sets!(sets, p, q), pairs)
    merge_groups!(sets, closures)
    components = Dict{Int, Tuple{typeof(pairs), typeof(closures)}}()
    get_component!(p) =
        get!(() -> (empty(pairs), empty(closures)), components, find_set_root(sets, p))
    foreach(pair -> push!(get_component!(pair[1])[1], pair), pairs)
    foreach(group -> push!(get_component!(group.points[1])[2], group), closures)
    return map(sort!(collect(keys(components)))) do root
        sets.size[root] <= MAX_CORRELATED_POINTS || throw_input_error(
            "OI_CORR must connect at most ", MAX_CORRELATED_POINTS, " points, got ",
            sets.size[root], ": select fewer channels"
        )
        members = sort!(append_set!(Int32[], sets, root))
        build_correlated_group!(points, members, components[root]...)
    end
end

# Closure groups are projected and whitened first, and OI_CORR is applied to the result. Where
# OI_CORR itself relates the triangles of a group, it replaces their closure correlation. A singular
# block already states the redundancy, and is not projected: with unequal errors its null space
# differs from that of the closure relations, and projection would leave some deviates almost no
# variance.
function build_correlated_group!(points::BlockPoints, members::Vector{Int32}, pairs, closures)
    find_row(p) = searchsortedfirst(members, p)
    correlation = Matrix{Float64}(I, length(members), length(members))
    for (p, q, value) in pairs
        i, j = find_row(p), find_row(q)
        correlation[i, j] = correlation[j, i] = value
    end
    projection = Matrix{Float64}(I, size(correlation))
    scales = ones(length(members))
    for group in closures
        rows, columns = find_row.(group.points), find_row.(group.independent_points)
        if eigmin(Symmetric(correlation[rows, rows])) < ZERO_EIGENVALUE_TOLERANCE
            points.is_independent[group.points] .= true
            points.dof_fraction[group.points] .= 1.0
            points.log_jacobian[group.points] .= 0.0
            continue
        end
        projection[rows, columns], singular_values, _ = svd(group.matrix)
        if isdiag(correlation[rows, rows])
            scales[columns] = singular_values
        else
            points.log_jacobian[group.independent_points] -= log.(singular_values)
        end
    end
    independent_points = members[points.is_independent[members]]
    columns = find_row.(independent_points)
    projection, scales = projection[:, columns], scales[columns]
    isempty(closures) || (correlation = projection' * correlation * projection)

    values, vectors = eigen(Symmetric(correlation))
    values[1] > -ZERO_EIGENVALUE_TOLERANCE || throw_input_error(
        "OI_CORR is not a correlation matrix: its eigenvalues must be >= 0, got ",
        round(values[1]; sigdigits = 2)
    )
    is_nonzero = values .> max(1.0e-8, -3 * values[1])
    values, vectors = values[is_nonzero], vectors[:, is_nonzero]
    rotation = vectors
    if !all(is_nonzero)
        # A singular matrix states that some points duplicate others, so they are counted once.
        pivots = sort(qr(Matrix(vectors'), ColumnNorm()).p[1:length(values)])
        left_vectors, _, right_vectors = svd(vectors[pivots, :])
        rotation = left_vectors * right_vectors'
        points.dof_fraction[members] = vec(sum(abs2, projection * vectors; dims = 2))
        points.is_independent[independent_points] .= false
        independent_points = independent_points[pivots]
        points.is_independent[independent_points] .= true
    end
    points.log_jacobian[independent_points] .-= sum(log, values) / 2length(independent_points)
    matrix = projection * (scales .* vectors ./ sqrt.(values)') * rotation'
    return WhiteningGroup(members, independent_points, matrix)
end
