const TARGET_BLOCK_SAMPLE_COUNT = 1024

"""
Index the frames from 1. Return the frame of each point of each table, and the MJD and the estimated
sample count of each frame.
"""
function index_frames(tables::Vector{DataTable})
    index_by_frame, mjd = Dict{Int, Int}(), Float64[]
    get_index!(frame, time) = get!(() -> length(push!(mjd, time)), index_by_frame, frame)
    frame_indices = Vector{Int}[map(get_index!, table.frame, table.mjd) for table in tables]
    sample_counts = zero(mjd)
    for indices in frame_indices
        point_counts = zero(mjd)
        foreach(f -> point_counts[f] += 1, indices)
        # Different observables mostly use the same samples.
        sample_counts .= max.(sample_counts, point_counts)
    end
    return frame_indices, mjd, sample_counts
end

"Return the block index of each frame, in order of time. The frames of one set get the same block."
function partition_frames(sets::DisjointSets, mjd::Vector{Float64}, sample_counts::Vector{Float64})
    total_count = sum(sample_counts)
    target_count = total_count / max(1, round(total_count / TARGET_BLOCK_SAMPLE_COUNT))
    block_indices, block_index, sample_count = zeros(Int, length(mjd)), 1, 0.0
    frames = Int32[]
    for root in sortperm(mjd)
        find_set_root(sets, root) == root || continue
        sample_count >= target_count && ((block_index, sample_count) = (block_index + 1, 0.0))
        for f in append_set!(empty!(frames), sets, root)
            block_indices[f] = block_index
            sample_count += sample_counts[f]
        end
    end
    return block_indices
end

function build_blocks(source::BlockSource, correlations::Vector{PointCorrelation})
    frame_indices, mjd, sample_counts = index_frames(source.tables)
    get_frame((observable, i)) = frame_indices[observable][i]
    sets = DisjointSets(length(mjd))
    foreach(c -> merge_sets!(sets, get_frame(c.first), get_frame(c.second)), correlations)
    block_indices = partition_frames(sets, mjd, sample_counts)

    point_indices = [[Int[] for _ in OBSERVABLES] for _ in 1:maximum(block_indices; init = 0)]
    for (observable, frames) in enumerate(frame_indices), (i, f) in enumerate(frames)
        push!(point_indices[block_indices[f]][observable], i)
    end
    block_correlations = [PointCorrelation[] for _ in point_indices]
    foreach(c -> push!(block_correlations[block_indices[get_frame(c.first)]], c), correlations)

    blocks, residual_offset, term_offset = Block[], 0, 0
    for b in eachindex(point_indices)
        block = Block(source, point_indices[b], block_correlations[b], residual_offset, term_offset)
        residual_offset, term_offset = last(block.residuals), last(block.terms)
        push!(blocks, block)
    end
    return blocks
end

"Set `points.term` to consecutive indices, and return the degrees of freedom of each term."
function index_pointwise_terms!(points::BlockPoints, all_series::Vector{PointSeries})
    dof, term_indices = zeros(Int32, length(points)), zeros(Int32, length(points))
    term_dof = Int32[]
    for p in 1:length(points)
        dof[points.term[p]] += points.is_independent[p]
    end
    for series in all_series
        # A term with no degree of freedom is merged into the next, or else into the last.
        term_offset = length(term_dof)
        for p in series.range
            dof[p] > 0 && push!(term_dof, dof[p])
            term_indices[p] = length(term_dof) + (dof[p] == 0)
        end
        length(term_dof) == term_offset && push!(term_dof, 0)
        for p in series.range
            points.term[p] = min(term_indices[points.term[p]], length(term_dof))
        end
    end
    return term_dof
end

function QuotedNorm(points::BlockPoints, series::PointSeries)
    dof = log_weight_sum = excess_sum = derivative_sum = 0.0
    for p in series.range
        fraction = points.dof_fraction[p]
        dof += fraction
        log_weight_sum += fraction * log(points.weight[p])
        is_phase(series) || continue
        excess, derivative = compute_circular_excess(points.variance[p])
        excess_sum += fraction * excess
        derivative_sum += fraction * derivative * points.variance[p]
    end
    return QuotedNorm(dof, log_weight_sum, excess_sum, derivative_sum)
end

"Convert `correlations` to (point, point, coefficient), with point indices in the block."
function index_correlations(builder::BlockBuilder, correlations::Vector{PointCorrelation})
    isempty(correlations) && return Tuple{Int, Int, Float64}[]
    point_indices = Dict(
        (series.observable, Int(builder.points.table_index[p])) => p
            for series in builder.series for p in series.range
    )
    return [(point_indices[c.first], point_indices[c.second], c.value) for c in correlations]
end

"Build the block of the points `indices[observable]`. The offsets count all the earlier blocks."
function Block(
        source::BlockSource, indices::Vector{Vector{Int}}, correlations::Vector{PointCorrelation},
        residual_offset::Int, term_offset::Int
    )
    points = BlockPoints(sum(length, indices))
    oi_corr_indices = Set{Int}(
        i for c in correlations for (observable, i) in (c.first, c.second) if observable == CP
    )
    builder = BlockBuilder(points, [], [], [], oi_corr_indices, [])
    for (observable, table) in enumerate(source.tables), kind in ABSOLUTE:CORRELATED_FLUX
        series_indices = filter(i -> table.kind[i] == kind, indices[observable])
        isempty(series_indices) && continue
        add_point_series!(builder, source, observable, kind, series_indices)
    end
    pairs = index_correlations(builder, correlations)
    append!(builder.groups, build_correlated_groups!(points, pairs, builder.oi_corr_groups))
    points.sqrt_dof_fraction .= sqrt.(points.dof_fraction)

    samples = build_fringe_samples(deduplicate_fringes!(builder, source), source.channels)
    foreach(series -> find_point_runs!(series, points), builder.series)
    nuisances = build_nuisances!(builder, source)
    term_dof = index_pointwise_terms!(points, builder.series)
    dof_counts = [Int(dof) => count(==(dof), term_dof) for dof in unique(term_dof)]
    total_dof = count(points.is_independent)
    penalty_count = sum(series -> is_phase(series) * length(series.range), builder.series)
    return Block(
        samples, residual_offset .+ (1:(total_dof + penalty_count)),
        term_offset .+ (1:length(term_dof)), source.channels, points, builder.series,
        [QuotedNorm(points, series) for series in builder.series], builder.batches, builder.groups,
        nuisances, term_dof, dof_counts, sum(points.log_jacobian) - total_dof * log(2π) / 2,
        source.channels.reference
    )
end
