# A nuisance with the whitened shape g makes the covariance I + g gᵀ. It is removed by a step
# t ← t - γ v (vᵀ t) on the deviates and on the shapes still to be removed. With a normal prior that
# is (I + g gᵀ)^(-1/2), and v = g. With a flat prior it is the Householder reflection that maps g
# onto the pivot, which is then dropped. Below, `v` and `t` are the offsets of those columns.

has_flat_prior(nuisance::Nuisance) = nuisance.noise_index == 0

"Iterate over the nuisances whose prior is flat or has a width > 0, in the order of removal."
function get_active_nuisances((; block, noise)::BlockWorkspace)
    is_active(nuisance) = has_flat_prior(nuisance) || noise[nuisance.noise_index] > 0
    return Iterators.filter(is_active, block.nuisances.list)
end

function count_active_columns((; column_counts)::Nuisances, noise::Vector)
    column_count = column_counts[1]
    @inbounds for index in eachindex(noise)
        noise[index] > 0 && (column_count = max(column_count, column_counts[index + 1]))
    end
    return column_count
end

# For each nuisance the tape holds gᵀg, and then for each column vᵀt and the dropped value.
get_tape_stride(column_count::Int) = 2column_count + 3
get_tape_index(work::BlockWorkspace, nuisance::Nuisance) =
    (nuisance.index - 1) * get_tape_stride(work.column_count) + 1

function compute_nuisance_width((; block, noise)::BlockWorkspace{T}, nuisance::Nuisance) where {T}
    has_flat_prior(nuisance) || return nuisance.unit_factor * noise[nuisance.noise_index]
    nuisance.is_relative || return one(T)
    first_point = Int(block.nuisances.entry_point[first(nuisance.entries)])
    row = range(first_point; length = length(nuisance.entries))
    return T(1 / compute_continuum_level(block.points, row))
end

"Write the shape of each active nuisance, divided by the errors, to its column of `work.whitened`."
function fill_nuisance_shapes!(work::BlockWorkspace{T}) where {T}
    (; points, whitened), (; entry_point, entry_shape) = work, work.block.nuisances
    n = length(points)
    fill!(view(whitened, (n + 1):length(whitened)), zero(T))
    for nuisance in get_active_nuisances(work)
        width = compute_nuisance_width(work, nuisance)
        @inbounds for e in nuisance.entries
            p = entry_point[e]
            shape = width * entry_shape[e] * work.weight[p]
            whitened[nuisance.column * n + p] =
                nuisance.is_relative ? shape * work.predicted[p] : shape
        end
    end
    return
end

function backpropagate_nuisance_shapes!(adjoints::BlockAdjoints, work::BlockWorkspace)
    (; noise), (; entry_point, entry_shape) = work, work.block.nuisances
    for nuisance in get_active_nuisances(work)
        width, log_width_bar = compute_nuisance_width(work, nuisance), 0.0
        (; noise_index), v = nuisance, nuisance.column * length(work.points)
        @inbounds for e in nuisance.entries
            p = entry_point[e]
            log_shape_bar = adjoints.whitened[v + p] * width * entry_shape[e] * work.weight[p]
            if nuisance.is_relative
                adjoints.predicted[p] += log_shape_bar
                log_shape_bar *= work.predicted[p]
            end
            adjoints.log_weight[p] += log_shape_bar
            log_width_bar += log_shape_bar
        end
        noise_index > 0 && (adjoints.model.noise[noise_index] -= log_width_bar / noise[noise_index])
    end
    return
end

"The points of the support of `nuisance`, and the offset of its column."
get_support_and_offset(block::Block, nuisance::Nuisance) =
    view(block.nuisances.support_point, nuisance.support), nuisance.column * length(block.points)

"Σ a[i + p] b[j + p] over the points p of `support`."
@inline function dot_on_support(a::Vector{T}, i::Int, b::Vector{T}, j::Int, support) where {T}
    total = zero(T)
    @inbounds @simd for k in eachindex(support)
        total += a[i + support[k]] * b[j + support[k]]
    end
    return total
end

"a[i + p] += factor × b[j + p] over the points p of `support`."
@inline function add_on_support!(a::Vector, i::Int, factor, b::Vector, j::Int, support)
    @inbounds for p in support
        a[i + p] = muladd(factor, b[j + p], a[i + p])
    end
    return
end

"γ of `nuisance`, and the factor by which it inflates the noise along g."
function compute_removal_step(work::BlockWorkspace, nuisance::Nuisance)
    squared_norm = work.tape[get_tape_index(work, nuisance)]
    if has_flat_prior(nuisance)
        inflation = sqrt(squared_norm)
        pivot_value = work.whitened[nuisance.column * length(work.points) + nuisance.pivot]
        return 1 / (inflation * abs(pivot_value)), inflation
    end
    inflation = sqrt(1 + squared_norm)
    return 1 / (inflation * (inflation + 1)), inflation
end

"Remove the active nuisances from `work.whitened`, and return the log-determinant of that map."
function remove_nuisances!(work::BlockWorkspace{T}) where {T}
    (; block, whitened, tape), log_determinant = work, zero(T)
    for nuisance in get_active_nuisances(work)
        (; pivot, column), tape_index = nuisance, get_tape_index(work, nuisance)
        support, v = get_support_and_offset(block, nuisance)
        tape[tape_index] = dot_on_support(whitened, v, whitened, v, support)
        pivot > 0 &&
            (whitened[v + pivot] += (whitened[v + pivot] < 0 ? -1 : 1) * sqrt(tape[tape_index]))
        γ, inflation = compute_removal_step(work, nuisance)
        log_determinant -= log(inflation)
        for target_column in 0:work.column_count
            1 <= target_column <= column && continue
            t, entry = target_column * length(work.points), tape_index + 2target_column + 1
            tape[entry] = dot_on_support(whitened, v, whitened, t, support)
            add_on_support!(whitened, t, -γ * tape[entry], whitened, v, support)
            pivot > 0 && ((tape[entry + 1], whitened[t + pivot]) = (whitened[t + pivot], zero(T)))
        end
    end
    return log_determinant
end

"Reverse `remove_nuisances!` step by step, and propagate `whitened_bar` through each step."
function backpropagate_nuisance_removal!(whitened_bar::Vector{Float64}, work::BlockWorkspace)
    (; block, whitened, tape) = work
    for nuisance in Iterators.reverse(get_active_nuisances(work))
        (; pivot, column), tape_index = nuisance, get_tape_index(work, nuisance)
        support, v = get_support_and_offset(block, nuisance)
        (γ, inflation), γ_bar = compute_removal_step(work, nuisance), 0.0
        for target_column in 0:work.column_count
            1 <= target_column <= column && continue
            t, entry = target_column * length(work.points), tape_index + 2target_column + 1
            projection = tape[entry]
            pivot > 0 && ((whitened[t + pivot], whitened_bar[t + pivot]) = (tape[entry + 1], 0.0))
            add_on_support!(whitened, t, γ * projection, whitened, v, support)
            step_bar = dot_on_support(whitened, v, whitened_bar, t, support)
            γ_bar -= projection * step_bar
            add_on_support!(whitened_bar, v, -γ * projection, whitened_bar, t, support)
            add_on_support!(whitened_bar, v, -γ * step_bar, whitened, t, support)
            add_on_support!(whitened_bar, t, -γ * step_bar, whitened, v, support)
        end
        inflation_bar = 1 / inflation
        if pivot > 0
            add_on_support!(whitened_bar, v, -γ^2 * γ_bar, whitened, v, support)
            inflation_bar += sign(whitened[v + pivot]) * whitened_bar[v + pivot]
            whitened[v + pivot] -= copysign(inflation, whitened[v + pivot])
        else
            inflation_bar -= γ^2 * γ_bar * (2inflation + 1)
        end
        add_on_support!(whitened_bar, v, inflation_bar / inflation, whitened, v, support)
    end
    return
end

"""
The steps of `remove_nuisances!` at a reference model: the columns v, and each active nuisance with
its γ. Replaying them at another model skips the shapes, so each nuisance costs a single step.
"""
struct FixedNuisances
    columns::Vector{Float64}
    steps::Vector{Pair{Nuisance, Float64}}
end

"Apply t ← t + `factor` v (vᵀ t) to the `deviates` t, where v is the nuisance's one of `columns`."
@inline function apply_nuisance_step!(
        deviates::Vector{Float64}, columns::Vector{Float64}, block::Block, nuisance::Nuisance,
        factor::Float64
    )
    support, v = get_support_and_offset(block, nuisance)
    projection = dot_on_support(columns, v, deviates, 0, support)
    return add_on_support!(deviates, 0, factor * projection, columns, v, support)
end

function replay_nuisance_steps!(deviates::Vector{Float64}, block::Block, nuisances::FixedNuisances)
    for (nuisance, γ) in nuisances.steps
        apply_nuisance_step!(deviates, nuisances.columns, block, nuisance, -γ)
        nuisance.pivot > 0 && (deviates[nuisance.pivot] = 0.0)
    end
    return
end

"Give the standard normal deviates in `work.whitened` the covariance of the active nuisances."
function restore_nuisances!(work::BlockWorkspace{Float64})
    for nuisance in Iterators.reverse(get_active_nuisances(work))
        γ, inflation = compute_removal_step(work, nuisance)
        factor = has_flat_prior(nuisance) ? -γ : γ * inflation
        apply_nuisance_step!(work.whitened, work.whitened, work.block, nuisance, factor)
    end
    return
end
