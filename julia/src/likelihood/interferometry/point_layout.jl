# The order of the points within a block.

const MIN_BATCH_SIZE = 4

"The inputs that all blocks of a data set are built from."
struct BlockSource
    tables::Vector{DataTable}
    channels::SpectralChannels
    channel_indices::Vector{Vector{Int32}}  # by observable and point
    epochs::Vector{Float64}
    has_correlated_closures::Bool
    pattern_cache::ClosurePatternCache
end

"A block under construction."
struct BlockBuilder
    points::BlockPoints
    series::Vector{PointSeries}
    batches::Vector{WhiteningBatch}
    groups::Vector{WhiteningGroup}
    oi_corr_indices::Set{Int}               # the table indices of the closure phases in OI_CORR
    oi_corr_groups::Vector{WhiteningGroup}  # the closure groups that contain any of those
end

"Assign the triangles of `group` to the points `point_indices`, and return its whitening matrix."
function assign_closure_group!(
        points::BlockPoints, table::DataTable, group::ClosureGroup,
        point_indices::AbstractVector{Int}
    )
    matrix, dof_fraction, log_jacobian = compute_closure_whitening(table, group)
    for (t, p) in enumerate(point_indices)
        i = points.table_index[p] = abs(group.members[t])
        points.is_independent[p] = t <= size(matrix, 2)
        points.term[p] = first(point_indices)
        points.dof_fraction[p] = dof_fraction[t]
        points.misclosure[p] = group.misclosure
        log_jacobian += dof_fraction[t] * log(deg2rad(table.error[i]))
    end
    points.log_jacobian[first(point_indices)] = log_jacobian
    return matrix
end

"Add `groups` after point `offset`, in batches where at least `MIN_BATCH_SIZE` have one shape."
function add_closure_groups!(
        builder::BlockBuilder, table::DataTable, groups::Vector{ClosureGroup}, offset::Int
    )
    is_in_oi_corr(member) = abs(member) in builder.oi_corr_indices
    shapes = [
        (any(is_in_oi_corr, group.members), size(group.pattern.basis)..., g)
            for (g, group) in enumerate(groups)
    ]
    sort!(shapes)
    for run in find_equal_runs(k -> shapes[k][1:3], 1:length(shapes))
        (uses_oi_corr, triangle_count, dof), group_count = shapes[first(run)], length(run)
        is_batched = !uses_oi_corr && group_count >= MIN_BATCH_SIZE
        is_batched &&
            push!(builder.batches, WhiteningBatch(offset, zeros(group_count, triangle_count, dof)))
        for (g, k) in enumerate(run)
            indices = range(offset + g; step = group_count, length = triangle_count)
            matrix = assign_closure_group!(builder.points, table, groups[last(shapes[k])], indices)
            if is_batched
                builder.batches[end].matrix[g, :, :] = matrix
            else
                group = WhiteningGroup(indices, indices[1:dof], matrix)
                push!(uses_oi_corr ? builder.oi_corr_groups : builder.groups, group)
            end
        end
        offset += group_count * triangle_count
    end
    return
end

"Add `groups`, whose members already have their points in `range`, as differential rows do."
function add_closure_groups!(
        builder::BlockBuilder, table::DataTable, groups::Vector{ClosureGroup}, range::UnitRange{Int}
    )
    point_by_index = Dict{Int, Int}(builder.points.table_index[p] => p for p in range)
    for group in groups
        indices = Int[point_by_index[abs(member)] for member in group.members]
        matrix = assign_closure_group!(builder.points, table, group, indices)
        uses_oi_corr = any(member -> abs(member) in builder.oi_corr_indices, group.members)
        whitening = WhiteningGroup(indices, indices[1:size(matrix, 2)], matrix)
        push!(uses_oi_corr ? builder.oi_corr_groups : builder.groups, whitening)
    end
    return
end

"Add the points `indices` of one `observable` and `kind` as a series."
function add_point_series!(
        builder::BlockBuilder, source::BlockSource, observable::Int, kind::Int, indices::Vector{Int}
    )
    table, (; points), (; channels) = source.tables[observable], builder, source
    offset = isempty(builder.series) ? 0 : last(builder.series[end].range)
    range = offset .+ (1:length(indices))
    has_closure_groups = observable == CP && source.has_correlated_closures
    if has_closure_groups && kind == ABSOLUTE
        indices, groups = find_closure_groups(table, indices, source.pattern_cache)
        add_closure_groups!(builder, table, groups, offset + length(indices))
    end
    points.table_index[offset .+ (1:length(indices))] = sort_by_row(table, indices)
    if has_closure_groups && kind == DIFFERENTIAL
        _, groups = find_closure_groups(table, indices, source.pattern_cache)
        add_closure_groups!(builder, table, groups, range)
    end

    rows = kind == DIFFERENTIAL ?
        find_equal_runs(p -> get_row_key(table, points.table_index[p]), range) : UnitRange{Int}[]
    is_calibrated = all(p -> table.flux_factor[points.table_index[p]] > 0, range)
    series = PointSeries(observable, kind, range, rows, PointRun[], is_calibrated)
    for p in range
        i = points.table_index[p]
        points.channel[p] = points.flux_index[p] = source.channel_indices[observable][i]
        points.epoch[p] = searchsortedfirst(source.epochs, table.mjd[i] + 0.0)
        points.value[p] = get_unit_factor(observable) * table.value[i]
        error = get_unit_factor(observable) * table.error[i]
        points.weight[p], points.variance[p] = 1 / error, error^2
        points.is_continuum[p] = table.is_continuum[i]
        is_phase(observable) && ((points.sine[p], points.cosine[p]) = sincos(points.value[p]))
        if uses_flux(series)
            wavel_ratio = table.wavel[i] / channels.wavel[channels.reference]
            points.flux_factor[p] =
                is_calibrated ? table.flux_factor[i] : wavel_ratio^table.flux_exponent[i]
            points.log_transmission[p] = log(table.transmission[i])
        end
    end
    for row in rows
        # A row with too few channels in the continuum window is normalised by all its channels.
        min_count = observable == VISPHI ? 2 : 1
        count(view(points.is_continuum, row)) < min_count && (points.is_continuum[row] .= true)
    end
    push!(builder.series, series)
    return
end
