# Interferometric data sets and array geometry. Returned indices are zero-based.

@api build_data(description) = OIData(description)

"""
`data` with the errors of each observable multiplied by `factors[name]`, which has an entry per
point. The correlations are unchanged, so the closure phases of one frame need one factor.
"""
@api function rescale_errors(data::OIData, factors::WireDict)
    columns = Vector{Float64}[
        read_column(Float64, "factors", factors, name, length(table), 1.0)
            for (name, table) in zip(OBSERVABLES, data.tables)
    ]
    blocks = Block[rescale_errors(block, columns) for block in data.blocks]
    return replace_fields(data; blocks)
end

@api compute_channel_correlation

"For each residual, the index of its point in the table of its observable."
@api function get_residual_points(data::OIData)
    indices = Int[]
    for block in data.blocks, is_datum in (true, false), series in block.series, p in series.range
        has_residual = is_datum ? block.points.is_independent[p] : is_phase(series)
        has_residual && push!(indices, block.points.table_index[p] - 1)
    end
    return indices
end

"By observable, the index of the pointwise term of each point."
@api function get_pointwise_indices(data::OIData)
    columns = Vector{Int}[zeros(Int, length(table)) for table in data.tables]
    for block in data.blocks, series in block.series, p in series.range
        (; table_index, term) = block.points
        columns[series.observable][table_index[p]] = block.terms[term[p]] - 1
    end
    return WireDict(zip(OBSERVABLES, columns))
end

@api project_stations

@api compute_hour_angles(mjds, ra, longitude) =
    Float64[compute_hour_angle(mjd, ra, longitude) for mjd in mjds]
