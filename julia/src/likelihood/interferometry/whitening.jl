# From a block's visibilities to its standard normal deviates.

function BlockWorkspace(
        block::Block, re::Vector{T}, im::Vector{T}, flux::Vector{T}, noise::Vector{T},
        arena::BufferArena
    ) where {T}
    check_noise(noise)
    n, sample_count = length(block.points), length(block.samples)
    column_count = count_active_columns(block.nuisances, noise)
    tape_length =
        column_count == 0 ? 0 : get_tape_stride(column_count) * length(block.nuisances.list)
    acquire!(count) = acquire_buffer!(arena, T, count)
    return BlockWorkspace{T}(
        block, block.points, arena, noise, flux, re, im, acquire!(sample_count),
        acquire!(n), acquire!(n), acquire!(n), acquire!(n), acquire!((column_count + 1) * n),
        acquire!(tape_length), column_count, !isempty(re) && is_near_null(re, im, sample_count),
        has_amplitudes(block), acquire!(n), acquire!(n), acquire!(n), acquire!(n)
    )
end

"Return a workspace with the predicted value of each point and its deviation from the data."
function compare_to_data(block::Block, model::BlockModel, arena::BufferArena)
    check_sample_count(model, block)
    re, im = apply_calibrator(block, model, arena)
    work = BlockWorkspace(block, re, im, model.flux, model.noise, arena)
    @inbounds @simd ivdep for f in eachindex(work.inverse_modulus)
        work.inverse_modulus[f] = 1 / fast_sqrt(get_fringe_power(work, f) + MIN_MODULUS^2)
    end
    for series in block.series
        compute_deviations!(work, series)
    end
    return work
end

"""
Convert the deviations in `work` to standard normal deviates and penalties, and return the log of
the normalisation. The derivative of its von Mises part is added to `noise_bar`, if there is one.

With `fixed_nuisances` the normalisation is not needed, and the returned value is incomplete.
"""
function whiten!(
        work::BlockWorkspace{T}; noise_bar = nothing,
        fixed_nuisances::Union{FixedNuisances, Nothing} = nothing
    ) where {T}
    (; block, points, noise, arena), is_fixed = work, fixed_nuisances !== nothing
    log_norm = T(block.log_constant)
    for (series, quoted_norm) in zip(block.series, block.quoted_norms)
        series_noise = SeriesNoise(noise, series)
        log_norm += apply_weights!(work, series, series_noise, quoted_norm)
        if !is_fixed && is_phase(series) && !uses_phase_weights(work, series, series_noise)
            log_norm += compute_circular_norm!(noise_bar, series_noise, points, series, quoted_norm)
        end
    end
    column_count = is_fixed ? 0 : work.column_count
    column_count > 0 && fill_nuisance_shapes!(work)
    decorrelate!(work.whitened, block, column_count, Val(false), arena)
    column_count > 0 && (log_norm += remove_nuisances!(work))
    fixed_nuisances === nothing || replay_nuisance_steps!(work.whitened, block, fixed_nuisances)
    return log_norm
end

"Record the removal of the nuisances of `block` at `reference_model`, with the parameters `noise`."
function FixedNuisances(block::Block, reference_model::BlockModel{Float64}, noise::Vector{Float64})
    work = replace_fields(compare_to_data(block, reference_model, BufferArena()); noise)
    whiten!(work)
    steps = Pair{Nuisance, Float64}[
        nuisance => compute_removal_step(work, nuisance)[1]
            for nuisance in get_active_nuisances(work)
    ]
    return FixedNuisances(work.whitened, steps)
end
