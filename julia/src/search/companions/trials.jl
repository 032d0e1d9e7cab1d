# The residuals of a scan with a trial companion, and the parallel loop over its positions.

const CELLS_PER_TASK = 96

"The buffers of one task. `re` and `im` hold, by block, the companion's V minus the scene's."
struct SearchWorkspace
    scan::CompanionScan
    factors::TermBuffers{Float64}
    model::BlockModel{Float64}
    re::Vector{Vector{Float64}}
    im::Vector{Vector{Float64}}
    residual_buffers::NTuple{3, Vector{Float64}}
    projection_buffers::NTuple{2, Vector{Float64}}
end

function SearchWorkspace(scan::CompanionScan)
    re, im = ntuple(_ -> [similar(block.model.re) for block in scan.blocks], 2)
    return SearchWorkspace(
        scan, TermBuffers{Float64}(BufferArena()), BlockModel{Float64}([], [], [], []), re, im,
        ntuple(_ -> copy(scan.residuals), 3), ntuple(_ -> zeros(length(scan.basis)), 2)
    )
end

"Move the trial companion to (`dra`, `ddec`), in mas."
function set_companion_position!(workspace::SearchWorkspace, dra::Float64, ddec::Float64)
    (; scan, factors) = workspace
    for (scan_block, re, im) in zip(scan.blocks, workspace.re, workspace.im)
        (; samples, model, origin, averager) = scan_block
        factors.kernel_buffers.arena.used_count = 0
        offset = (origin .+ (dra, ddec)) ./ model.noise[WAVEL_SCALE_INDEX]
        rule = averager === nothing ? nothing : choose_point_rule(averager, offset)
        re .= .-model.re
        im .= .-model.im
        term = Term(Leaf(Point(), Float64[]; offset), rule)
        add_term!(re, im, 0, term, samples, factors, false)
    end
    return
end

"Write to `output` the residuals with a companion of `flux` at the position set in `workspace`."
function compute_trial_residuals!(
        output::Vector{Float64}, workspace::SearchWorkspace, flux::Float64
    )
    (; scan, model), arena = workspace, workspace.factors.kernel_buffers.arena
    for (scan_block, delta_re, delta_im) in zip(scan.blocks, workspace.re, workspace.im)
        (; block, row_offset, scene_flux, fixed_nuisances) = scan_block
        scene_re, scene_im = scan_block.model.re, scan_block.model.im
        arena.used_count = 0
        re = model.re = acquire_buffer!(arena, Float64, length(delta_re))
        im = model.im = acquire_buffer!(arena, Float64, length(delta_re))
        @inbounds @simd ivdep for i in eachindex(re)
            flux_fraction = flux / (scene_flux[i] + flux)
            re[i] = muladd(flux_fraction, delta_re[i], scene_re[i])
            im[i] = muladd(flux_fraction, delta_im[i], scene_im[i])
        end
        model.flux = acquire_buffer!(arena, Float64, length(scan_block.model.flux))
        model.flux .= scan_block.model.flux .+ flux
        model.noise = scan_block.model.noise
        compute_padded_residuals!(output, row_offset, block, model, fixed_nuisances, arena)
    end
    return output
end

"Return the χ² of `residuals` orthogonal to `scan.basis`, and set their `projections` on it."
function compute_projected_chi2!(
        projections::Vector{Float64}, scan::CompanionScan, residuals::Vector{Float64}
    )
    for j in eachindex(scan.basis)
        projections[j] = dot_simd(scan.basis[j], residuals)
    end
    return dot_simd(residuals, residuals) - dot_simd(projections, projections)
end

"Call `f(cells, workspace, worker)` on chunks of `1:cell_count` that do not depend on the threads."
function for_each_cell_chunk(
        @nospecialize(f), monitor::Monitor, scan::CompanionScan, cell_count::Int
    )
    task_count = cld(cell_count, CELLS_PER_TASK)
    worker_count = min(get_usable_thread_count(), task_count)
    workspaces = SearchWorkspace[SearchWorkspace(scan) for _ in 1:worker_count]
    return parallel_for(task_count, worker_count) do task, worker
        cells = ((task - 1) * CELLS_PER_TASK + 1):min(task * CELLS_PER_TASK, cell_count)
        f(cells, workspaces[worker], worker)
        advance!(monitor, length(cells))
    end
end
