# A fitted scene, prepared for trial companions. Its visibilities are computed once, and its free
# parameters respond to the companion to first order, by projection.

"A block with the scene's `model` on it. Its padded residuals follow `row_offset` other rows."
struct ScanBlock
    block::Block
    samples::Samples  # those to which the averager's rules apply
    row_offset::Int
    model::BlockModel{Float64}
    scene_flux::Vector{Float64}  # at each sample
    origin::NTuple{2, Float64}
    averager::Union{ChannelAverager, Nothing}
    fixed_nuisances::FixedNuisances
end

"""
`residuals` are those of the scene without a companion: the rows of the blocks, then `prior_rows`.
The orthonormal `basis` spans the changes that the free parameters can make to them. `data_rows` are
the rows that are degrees of freedom of the data.
"""
struct CompanionScan
    blocks::Vector{ScanBlock}
    residuals::Vector{Float64}
    basis::Vector{Vector{Float64}}
    data_rows::Vector{Int}
    prior_rows::UnitRange{Int}
end

"A copy of the model of each block of `term`."
function collect_block_models(term::InterferometricTerm, inputs::TermInputs{Float64})
    return fill_from_blocks!(BlockModel{Float64}[], term, inputs) do models, _, model, _
        (; re, im, flux, noise) = model
        push!(models, BlockModel(copy(re), copy(im), copy(flux), copy(noise)))
    end
end

"""
Build the scan about the free parameters `x` of a `likelihood` whose scenes are `System`s, with the
nuisance shapes fixed at the free parameters `reference_x`. `basis` has a row for each residual of
the likelihood, and then one for each of the `prior_residuals`.
"""
function build_companion_scan(
        likelihood::Likelihood, x::Vector{Float64}, reference_x::Vector{Float64},
        basis::Matrix{Float64}, prior_residuals::Vector{Float64}
    )
    reference_models = map_terms(collect_block_models, with_workers(likelihood, 1), reference_x)
    blocks, basis_rows, data_rows, row_count = ScanBlock[], Int[], Int[], 0
    for (linked, references) in zip(likelihood.scenes, reference_models)
        term = linked.terms[1]::InterferometricTerm
        inputs = TermInputs(linked, x, Workspace{Float64}(), 1)
        models, (; total_flux) = collect_block_models(term, inputs), TermEmission(term, inputs)
        (; dra, ddec) = evaluate_at_time(inputs.scene, term.data.epochs[1])::System{Float64}
        for (k, block) in enumerate(term.data.blocks)
            indices = get_flux_indices(term.epoch_channels, term.partitions[k].all_samples)
            scene_flux = Float64[total_flux[min(index, end)] for index in indices]
            samples = term.averager === nothing ? block.samples : term.averager.blocks[k]
            nuisances = FixedNuisances(block, references[k]::BlockModel{Float64}, models[k].noise)
            scan_block = ScanBlock(
                block, samples, row_count, models[k], scene_flux, (dra, ddec), term.averager,
                nuisances
            )
            push!(blocks, scan_block)
            deviate_rows = row_count .+ findall(block.points.is_independent)
            row_count += length(block.points)
            penalty_count = length(block.residuals) - length(deviate_rows)
            append!(data_rows, deviate_rows)
            append!(basis_rows, deviate_rows, row_count .+ (1:penalty_count))
            row_count += penalty_count
        end
    end
    residuals = vcat(zeros(row_count), prior_residuals)
    prior_rows = (row_count + 1):length(residuals)
    append!(basis_rows, prior_rows)
    columns = [setindex!(zero(residuals), basis[:, j], basis_rows) for j in axes(basis, 2)]
    scan = CompanionScan(blocks, residuals, columns, data_rows, prior_rows)
    workspace = SearchWorkspace(scan)
    set_companion_position!(workspace, 0.0, 0.0)
    compute_trial_residuals!(residuals, workspace, 0.0)
    return scan
end
