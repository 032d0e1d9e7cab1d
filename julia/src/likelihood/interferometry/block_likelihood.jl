function sum_squares(values::Vector, range::UnitRange{Int})
    slice = view(values, range)
    return dot_simd(slice, slice)
end

function compute_gaussian_chi2(work::BlockWorkspace)
    chi2 = sum_squares(work.whitened, 1:length(work.points))
    for series in work.block.series
        is_phase(series) && (chi2 += sum_squares(work.penalty, series.range))
    end
    return chi2
end

"The sum of the squared deviates and penalties in each pointwise term."
function compute_term_chi2(work::BlockWorkspace{T}) where {T}
    (; block, arena), (; term) = work, work.points
    chi2 = acquire_zeros!(arena, T, length(block.terms))
    @inbounds for series in block.series, p in series.range
        chi2[term[p]] += work.whitened[p]^2
        is_phase(series) && (chi2[term[p]] += work.penalty[p]^2)
    end
    return chi2
end

"The sum of `compute_student_excess` over a block's terms, and its derivative with respect to `ν`."
function compute_student_norm(block::Block, ν::T) where {T}
    total = (zero(T), zero(T))
    isfinite(ν) && for (dof, term_count) in block.dof_counts
        total = total .+ term_count .* compute_student_excess(ν, dof)
    end
    return total
end

"Replace a NaN log-likelihood by -Inf, so that every comparison rejects it."
reject_nan(loglike::T) where {T} = isnan(loglike) ? T(-Inf) : loglike

"The normalised log-likelihood of a block, with phases in radians; -Inf if the model is NaN."
function compute_block_loglike(block::Block, model::BlockModel, arena::BufferArena)
    work, ν = compare_to_data(block, model, arena), model.noise[STUDENT_NU_INDEX]
    loglike = whiten!(work)
    if isfinite(ν)
        loglike += compute_student_norm(block, ν)[1]
        chi2 = compute_term_chi2(work)
        @inbounds @simd for t in eachindex(chi2)
            loglike -= compute_student_chi2(chi2[t], ν, block.term_dof[t]) / 2
        end
    else
        loglike -= compute_gaussian_chi2(work) / 2
    end
    return reject_nan(loglike)
end

"Write to `output[block.terms]` log-likelihoods that sum to the block's (see `get_term_layout`)."
function compute_block_pointwise!(
        output::AbstractVector, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    (; points), (; noise) = block, model
    work, ν = compare_to_data(block, model, arena), noise[STUDENT_NU_INDEX]
    whiten!(work)
    terms, chi2 = view(output, block.terms), compute_term_chi2(work)
    for (t, dof) in enumerate(block.term_dof)
        log_density = !isfinite(ν) ? -chi2[t] / 2 :
            compute_student_excess(ν, dof)[1] - compute_student_chi2(chi2[t], ν, dof) / 2
        terms[t] = log_density - dof * log(2π) / 2
    end
    (; circular_excess, null_cost, taper) = work
    for series in block.series
        series_noise = SeriesNoise(noise, series)
        for p in series.range
            log_weight = log(work.weight[p])
            if uses_phase_weights(work, series, series_noise)
                log_weight -= circular_excess[p] + null_cost[p] * (1 - taper[p]^2) / 2
            elseif is_phase(series)
                log_weight -= compute_circular_excess(series_noise.scale^2 * points.variance[p])[1]
            end
            terms[points.term[p]] += points.dof_fraction[p] * log_weight + points.log_jacobian[p]
        end
    end
    work.column_count > 0 && for nuisance in get_active_nuisances(work)
        support, _ = get_support_and_offset(block, nuisance)
        log_inflation = log(compute_removal_step(work, nuisance)[2])
        for p in support
            terms[points.term[p]] -= log_inflation / length(support)
        end
    end
    map!(reject_nan, terms, terms)
    return output
end

"Return the contribution of the deviates and penalties to the log-likelihood, and their adjoints."
function compute_deviate_loglike!(model_bar::BlockModel{Float64}, work::BlockWorkspace{Float64})
    (; block, points, arena) = work
    n, m, ν = length(points), length(block.samples), work.noise[STUDENT_NU_INDEX]
    acquire!() = acquire_buffer!(arena, Float64, n)
    # The adjoint of half a sum of squares is the deviates, which only nuisances need again.
    whitened_bar, penalty_bar = work.whitened, work.penalty
    if work.column_count > 0
        whitened_bar = acquire_zeros!(arena, Float64, length(work.whitened))
        copyto!(whitened_bar, 1, work.whitened, 1, n)
    end
    if isfinite(ν)
        loglike, ν_bar = compute_student_norm(block, ν)
        term_weight = compute_term_chi2(work)  # Overwritten entry by entry.
        @inbounds @simd ivdep for t in eachindex(term_weight)
            chi2, dof = term_weight[t], block.term_dof[t]
            student_chi2 = compute_student_chi2(chi2, ν, dof)
            term_weight[t] = (ν + dof) / (ν + chi2)
            loglike -= student_chi2 / 2
            ν_bar += (term_weight[t] * chi2 / ν - student_chi2 / (ν + dof)) / 2
        end
        model_bar.noise[STUDENT_NU_INDEX] += ν_bar
        penalty_bar = acquire!()
        @inbounds for series in block.series, p in series.range
            weight = term_weight[points.term[p]]
            whitened_bar[p] *= weight
            is_phase(series) && (penalty_bar[p] = work.penalty[p] * weight)
        end
    else
        loglike = -compute_gaussian_chi2(work) / 2
    end
    power_bar, phase_bar = acquire_zeros!(arena, Float64, m), acquire_zeros!(arena, Float64, m)
    adjoints = BlockAdjoints(
        whitened_bar, penalty_bar, acquire!(), acquire!(), power_bar, phase_bar, model_bar
    )
    return loglike, adjoints
end

"""
Return `compute_block_loglike`. Its gradient overwrites `model_bar.re` and `model_bar.im`, and is
added to `model_bar.flux` and `model_bar.noise`.
"""
function compute_block_gradient!(
        model_bar::BlockModel{Float64}, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    arena_mark = arena.used_count
    check_sample_count(model, block)
    check_sample_count(model_bar, block)
    check_noise(model.noise)
    loglike = can_use_fused_gradient(block, model) ?
        compute_fused_gradient!(model_bar, block, model, arena) :
        compute_staged_gradient!(model_bar, block, model, arena)
    arena.used_count = arena_mark
    return reject_nan(loglike)
end

function compute_staged_gradient!(
        model_bar::BlockModel{Float64}, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    work = compare_to_data(block, model, arena)
    log_norm = whiten!(work; noise_bar = model_bar.noise)
    loglike, adjoints = compute_deviate_loglike!(model_bar, work)

    has_nuisances = work.column_count > 0
    has_nuisances && backpropagate_nuisance_removal!(adjoints.whitened, work)
    decorrelate!(adjoints.whitened, block, work.column_count, Val(true), arena)
    for series in block.series
        backpropagate_deviates!(adjoints, work, series)
    end
    has_nuisances && backpropagate_nuisance_shapes!(adjoints, work)
    fill!(model_bar.re, 0)
    fill!(model_bar.im, 0)
    for series in block.series
        backpropagate_weights!(adjoints, work, series)
        backpropagate_deviations!(adjoints, work, series)
    end
    backpropagate_fringes!(adjoints, work)
    backpropagate_calibrator!(model_bar, block, model)
    return log_norm + loglike
end
