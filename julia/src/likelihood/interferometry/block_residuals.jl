"With Student noise, scale each term's residuals so that their χ² is its `compute_student_chi2`."
function shrink_outliers!(work::BlockWorkspace)
    (; block, points), ν = work, work.noise[STUDENT_NU_INDEX]
    isfinite(ν) || return
    factor = compute_term_chi2(work)
    for (t, dof) in enumerate(block.term_dof)
        chi2 = factor[t] + MIN_MODULUS
        factor[t] = sqrt(compute_student_chi2(chi2, ν, dof) / chi2)
    end
    for series in block.series, p in series.range
        work.whitened[p] *= factor[points.term[p]]
        is_phase(series) && (work.penalty[p] *= factor[points.term[p]])
    end
    return
end

"""
Copy the penalties of the phases to `output`, after `offset` entries. If `for_least_squares`, they
include the taper's term, and the returned `log_norm` is corrected for that.
"""
function write_penalties!(
        output::AbstractVector, offset::Int, work::BlockWorkspace, for_least_squares::Bool, log_norm
    )
    for series in work.block.series
        is_phase(series) || continue
        for_least_squares && (log_norm += add_taper_penalties!(work, series))
        copyto!(output, offset + 1, work.penalty, first(series.range), length(series.range))
        offset += length(series.range)
    end
    return log_norm
end

"""
Write the whitened residuals (model minus data) to `output[block.residuals]`, and return `c`, where
the log-likelihood is `c - sum(abs2, residuals) / 2`.

`c` depends on the scene through gains, relative floors, the free scales of differential amplitudes
and, unless `for_least_squares`, the taper of phases near a null.
"""
function compute_block_residuals!(
        output::AbstractVector, block::Block, model::BlockModel, arena::BufferArena,
        for_least_squares::Bool = false
    )
    work, ν = compare_to_data(block, model, arena), model.noise[STUDENT_NU_INDEX]
    log_norm = whiten!(work) + compute_student_norm(block, ν)[1]
    shrink_outliers!(work)
    offset = first(block.residuals) - 1
    for (p, is_independent) in enumerate(block.points.is_independent)
        is_independent && (output[offset += 1] = work.whitened[p])
    end
    return write_penalties!(output, offset, work, for_least_squares, log_norm)
end

"""
Write the least-squares residuals with `fixed_nuisances` to `output`, after `offset` entries. Every
point has an entry, which is zero unless the point `is_independent`, so the copy is contiguous.
"""
function compute_padded_residuals!(
        output::Vector{Float64}, offset::Int, block::Block, model::BlockModel{Float64},
        fixed_nuisances::FixedNuisances, arena::BufferArena
    )
    work, n = compare_to_data(block, model, arena), length(block.points)
    whiten!(work; fixed_nuisances)
    shrink_outliers!(work)
    copyto!(output, offset + 1, work.whitened, 1, n)
    write_penalties!(output, offset + n, work, true, 0.0)
    return
end

"Write the degrees of freedom that the taper removes to the penalties in `output[block.residuals]`."
function compute_block_tapered_dof!(
        output::Vector{Float64}, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    work, (; points) = compare_to_data(block, model, arena), block
    offset = first(block.residuals) - 1 + count(points.is_independent)
    for series in block.series
        is_phase(series) || continue
        compute_tapers!(work, series)
        for p in series.range
            output[offset += 1] = points.dof_fraction[p] * (1 - work.taper[p]^2)
        end
    end
    return output
end

"Write the predicted value of each point, with phases in degrees, to `columns[observable name]`."
function predict_block!(
        columns::AbstractDict, block::Block, model::BlockModel{Float64}, arena::BufferArena
    )
    work, (; points) = compare_to_data(block, model, arena), block
    (; deviation, predicted), basis = work, points.continuum_basis
    for series in block.series
        if is_phase(series) && series.kind == DIFFERENTIAL
            for row in series.rows
                unwrap_phase_deviations!(work, series, row)
                remove_polynomial!(deviation, get_continuum_weight, basis, points, row)
            end
        elseif is_phase(series)
            for p in series.range
                deviation[p] = fast_atan(deviation[p], predicted[p])
            end
        else
            foreach(row -> apply_best_polynomial!(work, row), series.rows)
        end
        column = columns[OBSERVABLES[series.observable]]::Vector{Float64}
        for p in series.range
            column[points.table_index[p]] = is_phase(series) ?
                rad2deg(wrap_phase(points.value[p] + deviation[p])) : predicted[p]
        end
    end
    return columns
end
