# The larger structs are mutable with constant fields, so that calls pass them without a copy.

"""
The points of a block, as one array per field, with phases in radians.

After whitening, a point's entry is one standard normal deviate if it `is_independent`, and zero
otherwise: four closure phases become three deviates. `dof_fraction` is the fraction of a degree of
freedom that is attributed to the point.
"""
mutable struct BlockPoints
    const table_index::Vector{Int32}
    const channel::Vector{Int32}
    const epoch::Vector{Int32}
    const flux_index::Vector{Int32}                     # `channel`, unless the flux varies in time
    const fringe::NTuple{3, Vector{Int32}}              # the index of the visibility on each leg
    const conjugation_sign::NTuple{3, Vector{Float64}}  # -1 where that visibility is conjugated
    const value::Vector{Float64}
    const cosine::Vector{Float64}
    const sine::Vector{Float64}
    const weight::Vector{Float64}                       # 1 / quoted error
    const variance::Vector{Float64}
    const is_continuum::Vector{Bool}
    const is_independent::Vector{Bool}
    const term::Vector{Int32}                           # the index of the point's pointwise term
    const dof_fraction::Vector{Float64}
    const sqrt_dof_fraction::Vector{Float64}
    const log_jacobian::Vector{Float64}  # of the whitening, minus dof_fraction × log(weight)
    const misclosure::Vector{Float64}    # the non-closing fraction of a closure phase's variance
    const flux_factor::Vector{Float64}   # converts F_λ to the spectral density of the point's unit
    const log_transmission::Vector{Float64}  # of a flux's telluric template
    # For differential rows: ascending polynomials, zero above the row's degree or order.
    const row_basis::Vector{Vector{Float64}}        # orthonormal under weight²
    const continuum_basis::Vector{Vector{Float64}}  # orthonormal under `get_continuum_weight`
    const measured_continuum::Vector{Float64}
end

function BlockPoints(n::Int)
    return BlockPoints(
        ntuple(_ -> zeros(Int32, n), 4)..., ntuple(_ -> zeros(Int32, n), 3),
        ntuple(_ -> zeros(n), 3), zeros(n), zeros(n), zeros(n), zeros(n), zeros(n), fill(true, n),
        fill(true, n), collect(Int32, 1:n), ones(n), ones(n), zeros(n), zeros(n), ones(n),
        zeros(n), Vector{Float64}[], Vector{Float64}[], ones(n)
    )
end

Base.length(points::BlockPoints) = length(points.table_index)

"One leg of a `PointRun`: point `p` reads fringe `p + offset`, so that loads are contiguous."
struct ContiguousLeg
    offset::Int
    conjugation_sign::Float64
end

"Consecutive points along which every leg reads consecutive fringes."
struct PointRun
    range::UnitRange{Int}
    legs::NTuple{3, ContiguousLeg}
end

"""
The consecutive points of one observable and kind.

`rows` are the spectra of a differential quantity. `runs` is empty if the runs would be too short to
vectorise profitably. If the series `is_calibrated`, it measures the scene's absolute flux.
"""
mutable struct PointSeries
    const observable::Int
    const kind::Int
    const range::UnitRange{Int}
    const rows::Vector{UnitRange{Int}}
    const runs::Vector{PointRun}
    const is_calibrated::Bool
end

is_phase(series::PointSeries) = is_phase(series.observable)

"The terms of the normalisation of a series at its quoted errors."
struct QuotedNorm
    dof::Float64
    log_weight_sum::Float64
    circular_excess::Float64
    circular_derivative::Float64  # of `circular_excess`, with respect to the squared error scale
end

"""
Closure groups of one shape, interleaved so that a loop over them vectorises.

Triangle `j` of group `g` is point `offset + (j - 1) * size(matrix, 1) + g`, and `matrix[g, j, k]`
is its coefficient in the `k`th deviate of that group.
"""
struct WhiteningBatch
    offset::Int
    matrix::Array{Float64, 3}
end

"Correlated `points`, whose deviates `matrix' * z` are stored at `independent_points`."
struct WhiteningGroup
    points::Vector{Int32}
    independent_points::Vector{Int32}
    matrix::Matrix{Float64}
end

"""
An amplitude that shifts several points together and is marginalised analytically.

Its prior is normal with the width `unit_factor * noise[noise_index]`. If `noise_index` is 0 the
prior is flat, which removes the degree of freedom at `pivot`. If it `is_relative`, it multiplies
the predicted values.
"""
struct Nuisance
    index::Int  # in `Nuisances.list`
    noise_index::Int
    unit_factor::Float64
    is_relative::Bool
    entries::UnitRange{Int}
    column::Int
    support::UnitRange{Int}
    pivot::Int
end

"Nuisances in the order of their removal, with the arrays that their ranges index."
struct Nuisances
    list::Vector{Nuisance}
    entry_point::Vector{Int32}
    entry_shape::Vector{Float64}
    support_point::Vector{Int32}
    column_counts::Vector{Int}  # at `noise_index + 1`, the columns that those nuisances need
end

"""
A statistically independent part of a data set, read-only once built.

A fringe is the visibility of one baseline in one channel. Each has one of the `samples`.
`residuals` and `terms` are the block's ranges in the residuals and pointwise terms of the data set.
"""
mutable struct Block
    const samples::Samples
    const residuals::UnitRange{Int}
    const terms::UnitRange{Int}
    const channels::SpectralChannels
    const points::BlockPoints
    const series::Vector{PointSeries}
    const quoted_norms::Vector{QuotedNorm}
    const batches::Vector{WhiteningBatch}
    const groups::Vector{WhiteningGroup}
    const nuisances::Nuisances
    const term_dof::Vector{Int32}
    const dof_counts::Vector{Pair{Int, Int}}  # degrees of freedom => number of terms
    const log_constant::Float64
    const reference_flux_index::Int  # the entry of the scene's flux that `total_flux` scales
end

"One evaluation of a block: its inputs, and arrays with one entry per point unless stated."
struct BlockWorkspace{T}
    block::Block
    points::BlockPoints   # of `block`
    arena::BufferArena
    noise::Vector{T}      # the noise parameters
    flux::Vector{T}       # indexed by `points.flux_index`
    re::Vector{T}         # per fringe, like `im` and `inverse_modulus`
    im::Vector{T}
    inverse_modulus::Vector{T}
    predicted::Vector{T}  # for a phase, cos Δ
    deviation::Vector{T}  # predicted - measured; for a phase, sin Δ
    weight::Vector{T}
    penalty::Vector{T}    # for a phase, (1 - cos Δ) / σ; for a differential amplitude, continuum
    whitened::Vector{T}   # the deviates, then `column_count` columns of nuisance shapes
    tape::Vector{T}       # the values needed to reverse the removal of each nuisance
    column_count::Int
    is_near_null::Bool    # whether any fringe is within the taper
    has_amplitudes::Bool
    # `apply_phase_weights!` saves these for its adjoint.
    taper::Vector{T}
    null_cost::Vector{T}        # the increase in χ² where the taper is zero
    circular_excess::Vector{T}  # at the total variance
    circular_derivative::Vector{T}
end

"The adjoints of the arrays of a `BlockWorkspace`."
struct BlockAdjoints
    # Per point. `whitened` has the columns of `BlockWorkspace.whitened`.
    whitened::Vector{Float64}
    penalty::Vector{Float64}
    predicted::Vector{Float64}
    log_weight::Vector{Float64}
    # Per fringe. Most observables depend on a fringe through |V|² or the phase.
    power::Vector{Float64}
    phase::Vector{Float64}
    model::BlockModel{Float64}  # the caller's `model_bar`
end
