"The nuisances of a block so far, and the sets of points that they and the decorrelation connect."
struct NuisanceBuilder
    points::BlockPoints
    nuisances::Nuisances
    sets::DisjointSets
    last_column::Vector{Int}  # by the root of each set
end

"""
Add a nuisance that shifts the point `members[k]` in proportion to `get_shape(k)`.

Removing it changes all the points connected to it so far, which are its support. A later nuisance
that overlaps that support takes a higher column, and disjoint nuisances use the same column.
"""
function add_nuisance!(
        get_shape, builder::NuisanceBuilder, observable::Int, noise_index::Int,
        members::AbstractVector{Int}
    )
    (; points, nuisances, sets, last_column) = builder
    column = 1 + maximum(p -> last_column[find_set_root(sets, p)], members)
    root, pivot, first_entry = 0, 0, length(nuisances.entry_point) + 1
    for (k, p) in enumerate(members)
        root = merge_sets!(sets, first(members), p)
        push!(nuisances.entry_point, p)
        push!(nuisances.entry_shape, get_shape(k))
    end
    last_column[root] = column
    if noise_index == 0
        candidates = append_set!(Vector{Int32}(members), sets, root)
        k = findfirst(p -> points.is_independent[p], candidates)
        k === nothing && return
        pivot = Int(candidates[k])
        points.is_independent[pivot] = false
    end
    entries = first_entry:length(nuisances.entry_point)
    nuisance = Nuisance(
        length(nuisances.list) + 1, noise_index, get_unit_factor(observable), !is_phase(observable),
        entries, column, root:(root + sets.size[root] - 1), pivot
    )
    push!(nuisances.list, nuisance)
    (; column_counts) = nuisances
    column_counts[noise_index + 1] = max(column_counts[noise_index + 1], column)
    return
end

"""
Concatenate the sets, which converts each support from (root, size) to a range, and keep only the
points for which `has_deviate` is true after decorrelation.
"""
function finalize_nuisances!((; nuisances, sets)::NuisanceBuilder, has_deviate::Vector{Bool})
    (; support_point, list) = nuisances
    for p in eachindex(sets.parent)
        sets.parent[p] == p && append_set!(support_point, sets, p)
    end
    position = invperm(support_point)
    offsets = pushfirst!(cumsum(has_deviate[support_point]), 0)
    filter!(p -> has_deviate[p], support_point)
    map!(list, list) do nuisance
        (; index, noise_index, unit_factor, is_relative, entries, column, support, pivot) = nuisance
        start = Int(position[first(support)])
        range = (offsets[start] + 1):offsets[start + length(support)]
        Nuisance(index, noise_index, unit_factor, is_relative, entries, column, range, pivot)
    end
    return nuisances
end

get_wavenumbers(points::BlockPoints, table::DataTable, members::AbstractVector{Int}) =
    Float64[1 / table.wavel[points.table_index[p]] for p in members]

"Add the free polynomial of a differential `row`, which scales an amplitude or shifts a phase."
function add_row_polynomials!(
        builder::NuisanceBuilder, observable::Int, table::DataTable, row::UnitRange{Int}
    )
    members, indices = collect(row), builder.points.table_index[row]
    wavenumber, degree = get_wavenumbers(builder.points, table, row), maximum(table.degree[indices])
    order = is_phase(observable) ? degree : min(maximum(table.order[indices]), degree)
    set_row_polynomials!(builder.points, row, wavenumber, order, degree)
    for shape in build_orthonormal_polynomials(wavenumber, ones(length(row)), degree)
        add_nuisance!(k -> shape[k], builder, observable, 0, members)
    end
    return
end

"Add a phase offset for each baseline of one frame, scaled so that each triangle has unit variance."
function add_baseline_offsets!(builder::NuisanceBuilder, table::DataTable, members::Vector{Int})
    points_by_baseline = Dict{NTuple{2, Int}, Vector{Int}}()
    squared_lengths = Dict{NTuple{2, Int}, Float64}()
    for p in members, leg in 1:3
        i = Int(builder.points.table_index[p])
        a, b = table.stations[leg][i], table.stations[mod1(leg + 1, 3)][i]
        # Without station numbers, each leg of each row is a separate baseline.
        key = a == b ? (typemin(Int) + leg, table.row[i]) : minmax(a, b)
        get!(() -> sum(abs2, get_baseline(table, i, leg)), squared_lengths, key)
        push!(get!(Vector{Int}, points_by_baseline, key), a > b ? -p : p)
    end
    for key in sort!(collect(keys(points_by_baseline)); by = key -> squared_lengths[key])
        signed_points = points_by_baseline[key]
        add_nuisance!(builder, CP, OFFSET_INDICES[CP], abs.(signed_points)) do k
            sign(signed_points[k]) / √3
        end
    end
    return
end

"Add the gains or phase offsets that are common to the channels of each row of `series`."
function add_calibration_errors!(builder::NuisanceBuilder, series::PointSeries, source::BlockSource)
    (; observable, range), (; table_index) = series, builder.points
    table = source.tables[observable]
    noise_index = max(GAIN_INDICES[observable], OFFSET_INDICES[observable])
    noise_index == 0 && return
    is_per_baseline = observable == CP && source.has_correlated_closures
    get_frame(p) = table.frame[table_index[p]]
    members = is_per_baseline ? range[sortperm(get_frame.(range))] : collect(range)
    for frame in find_equal_runs(k -> get_frame(members[k]), 1:length(members))
        if is_per_baseline
            add_baseline_offsets!(builder, table, members[frame])
            continue
        end
        for row in find_equal_runs(k -> table.row[table_index[members[k]]], frame)
            add_nuisance!(Returns(1.0), builder, observable, noise_index, view(members, row))
        end
        observable == V2 &&
            add_nuisance!(Returns(1.0), builder, V2, FRAME_GAIN_INDEX, view(members, frame))
    end
    return
end

function build_nuisances!(block_builder::BlockBuilder, source::BlockSource)
    (; points, batches, groups) = block_builder
    sets, has_deviate = DisjointSets(length(points)), copy(points.is_independent)
    for (; offset, matrix) in batches
        group_count, triangle_count = size(matrix)
        for k in 0:(group_count * triangle_count - 1)
            merge_sets!(sets, offset + k % group_count + 1, offset + k + 1)
        end
    end
    merge_groups!(sets, groups)
    nuisances = Nuisances([], [], [], [], zeros(length(NOISE_NAMES) + 1))
    builder = NuisanceBuilder(points, nuisances, sets, zeros(Int, length(points)))
    for series in block_builder.series
        (; observable, rows) = series
        if observable == CP && source.has_correlated_closures
            add_closure_polynomials!(builder, source, series)
            continue
        end
        for row in rows
            add_row_polynomials!(builder, observable, source.tables[observable], row)
        end
    end
    for series in block_builder.series
        series.kind == DIFFERENTIAL || add_calibration_errors!(builder, series, source)
    end
    return finalize_nuisances!(builder, has_deviate)
end
