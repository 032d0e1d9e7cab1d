"Draw a gamma deviate of unit scale (Marsaglia & Tsang 2000)."
function draw_gamma(rng::AbstractRNG, shape::Float64)
    shape < 1 && return draw_gamma(rng, shape + 1) * rand(rng)^(1 / shape)
    d = shape - 1 / 3
    while true
        x = randn(rng)
        v = (1 + x / sqrt(9d))^3
        v > 0 && log(rand(rng)) < x^2 / 2 + d * (1 - v + log(v)) && return d * v
    end
    return
end

"Draw a von Mises deviate with κ = 1/σ², by rejection sampling with a Gaussian or uniform envelope."
function draw_von_mises(rng::AbstractRNG, σ::Float64)
    while true
        angle = σ < 1 ? π / 2 * σ * randn(rng) : π * (2 * rand(rng) - 1)
        envelope = σ < 1 ? 2 * (angle / π)^2 : 0.0
        abs(angle) <= π && σ^2 * log(rand(rng)) < envelope - 2 * sin(angle / 2)^2 && return angle
    end
    return
end

"Read the column of `predicted` for `observable`, which must have a finite value for each point."
function read_predicted_column(data::OIData, predicted::AbstractDict, observable::Int)
    name, n = OBSERVABLES[observable], length(data.tables[observable])
    return read_column(Float64, "predicted", to_string_dict(predicted), name, n)
end

"Every group of correlated points in `block`, including those in batches."
function collect_whitening_groups(block::Block)
    groups = copy(block.groups)
    for (; offset, matrix) in block.batches
        group_count, triangle_count, dof = size(matrix)
        for g in 1:group_count
            indices = range(offset + g; step = group_count, length = triangle_count)
            push!(groups, WhiteningGroup(indices, indices[1:dof], matrix[g, :, :]))
        end
    end
    return groups
end

"Convert the deviates of `group` to deviations. Closure phases close, except for the `misclosure`."
function correlate_deviates!(rng::AbstractRNG, work::BlockWorkspace, group::WhiteningGroup)
    (; points), (; matrix), members = work, group, group.points
    weight, deviates = work.weight[members], work.whitened[group.independent_points]
    directions = matrix ./ points.weight[members]
    deviation = directions * ((matrix' * (weight .* directions)) \ deviates)
    if any(p -> points.misclosure[p] > 0, members)
        z = sqrt.(points.misclosure[members]) .* randn(rng, length(members))
        deviation += (z - matrix * ((matrix' * matrix) \ (matrix' * z))) ./ weight
    end
    work.deviation[members] = deviation
    return
end

"Draw the noise of each point of `block` about the predicted values `columns[observable]`."
function draw_deviations(
        rng::AbstractRNG, block::Block, columns::Vector{Vector{Float64}}, noise::Vector{Float64}
    )
    work = BlockWorkspace(block, Float64[], Float64[], Float64[], noise, BufferArena())
    (; points), ν = block, noise[STUDENT_NU_INDEX]
    for series in block.series, p in series.range
        work.predicted[p] = columns[series.observable][points.table_index[p]]
        work.deviation[p] = 0.0
    end
    whiten!(work)

    term_scale = [isfinite(ν) ? sqrt(ν / 2draw_gamma(rng, ν / 2)) : 1.0 for _ in block.terms]
    for p in 1:length(points)
        work.whitened[p] = points.is_independent[p] ? term_scale[points.term[p]] * randn(rng) : 0.0
    end
    work.column_count > 0 && restore_nuisances!(work)
    for series in block.series
        is_von_mises = is_phase(series) && series.kind == ABSOLUTE && !isfinite(ν) &&
            SeriesNoise(noise, series).offset == 0
        for p in series.range
            σ = 1 / work.weight[p]
            work.deviation[p] = is_von_mises ? draw_von_mises(rng, σ) : σ * work.whitened[p]
        end
    end
    for group in collect_whitening_groups(block)
        correlate_deviates!(rng, work, group)
    end
    return work.deviation
end

"""
    draw_noise(rng, data, predicted, noise)

Simulated values of each observable: `predicted` (as from `predict_block!`) plus a draw from the
likelihood's noise model with the parameters `noise`.
"""
function draw_noise(rng::AbstractRNG, data::OIData, predicted::AbstractDict, noise::Vector{Float64})
    columns = [read_predicted_column(data, predicted, k) for k in eachindex(OBSERVABLES)]
    for block in data.blocks
        deviation = draw_deviations(rng, block, columns, noise)
        for series in block.series, p in series.range
            column, i = columns[series.observable], block.points.table_index[p]
            column[i] = is_phase(series) ? rad2deg(wrap_phase(deg2rad(column[i]) + deviation[p])) :
                column[i] + deviation[p]
        end
    end
    return Dict{String, Vector{Float64}}(
        name => column for (name, column) in zip(OBSERVABLES, columns) if !isempty(column)
    )
end
