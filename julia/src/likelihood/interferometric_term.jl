const SAMPLES_PER_GROUP = 2500
const MAX_GROUP_COUNT = 64

"""
The likelihood term of one `OIData`. Each of `groups` is a range of blocks that one thread sums.
`epoch_channels` is `nothing` unless the scene's flux varies with time. `method` is that of
`Context`.
"""
struct InterferometricTerm <: LikelihoodTerm
    data::OIData
    partitions::Vector{EpochPartition}
    groups::Vector{UnitRange{Int}}
    max_frequency::Float64
    sample_count::Int
    residual_count::Int
    uses_flux::Bool
    epoch_channels::Union{EpochChannels, Nothing}
    averager::Union{ChannelAverager, Nothing}
    response::Union{LineResponse, Nothing}
    method::Symbol
end

function InterferometricTerm(@nospecialize(scene), data::OIData, method::Symbol = :auto)
    samples = Samples[block.samples for block in data.blocks]
    sample_count, n = sum(length, samples; init = 0), length(samples)
    group_count = choose_group_count(sample_count, n)
    groups = [((k - 1) * n ÷ group_count + 1):(k * n ÷ group_count) for k in 1:group_count]
    averager = n == 0 ? nothing : build_averager(scene, data.blocks[1].channels, samples)
    response = n == 0 ? nothing : build_line_response(scene, data.blocks[1].channels)
    averager === nothing || (samples = averager.blocks)
    frequency = averager !== nothing ? averager.max_frequency :
        maximum(block -> compute_max_frequency(block.u, block.v), samples; init = 0.0)
    epoch_channels = nothing
    if n > 0 && has_variable_flux(scene) && (uses_flux(data) || !normalizes_each_epoch(scene))
        epoch_channels, data, samples = split_channels_by_epoch(scene, data, samples)
    end
    return InterferometricTerm(
        data, map(EpochPartition, samples), groups, frequency, sample_count,
        length(get_residual_layout(data).observable), uses_flux(data), epoch_channels, averager,
        response, method
    )
end

"The data alone fix the groups, and so the order of sums: threads never change a result."
function choose_group_count(sample_count::Int, block_count::Int)
    count = min(clamp(sample_count ÷ SAMPLES_PER_GROUP, 1, MAX_GROUP_COUNT), max(block_count, 1))
    return count > 1 && isodd(count) ? count + (count < block_count ? 1 : -1) : count
end

is_tempered(::InterferometricTerm) = true

Base.show(io::IO, term::InterferometricTerm) = show(io, term.data)

"""
A scene lowered for the samples of one term. `flux` is empty unless the data depend on it. It has an
entry for each channel or, if the flux varies with time, the layout of `EpochChannels`.
"""
struct TermEmission{T}
    context::Context{T}
    leaves::Vector{Leaf{T}}
    rules::LeafRules
    total_flux::Vector{T}  # one number, or laid out as `flux` is
    flux::Vector{T}
end

function TermEmission(term::InterferometricTerm, inputs::TermInputs{T}) where {T}
    (; data, averager), scale = term, inputs.noise[WAVEL_SCALE_INDEX]
    scale > 0 || throw_input_error("noise.wavel_scale must be > 0, got ", primal(scale))
    context = Context{T}(
        data.wavelengths; data.epochs, term.sample_count, term.method, inputs.workspace.tape.arena,
        workers = inputs.worker_count, max_frequency = term.max_frequency / primal(scale),
        term.response
    )
    expand_channels(total, wavelengths) =
        length(total) == 1 ? fill(total[1], length(wavelengths)) : total
    if term.epoch_channels !== nothing
        rules, total = averager === nothing ? nothing : ChannelRule[], T[]
        leaves = lower_each_epoch(inputs.scene, context) do snapshot, epoch_context
            epoch = searchsortedfirst(data.epochs, epoch_context.epochs[1])
            subset = (term.epoch_channels::EpochChannels).subsets[epoch]
            subset_context = Context(epoch_context; subset.wavelengths, subset.response)
            epoch_leaves, epoch_rules, epoch_total =
                lower_for_channels(snapshot, subset.averager, subset_context, scale)
            rules === nothing || append!(rules, epoch_rules)
            append!(total, expand_channels(epoch_total, subset.wavelengths))
            epoch_leaves
        end
        return TermEmission{T}(context, leaves, rules, total, term.uses_flux ? total : T[])
    end
    static_leaves, static_rules, static_total =
        lower_for_channels(inputs.scene, averager, context, scale)
    flux = term.uses_flux ? expand_channels(static_total, data.wavelengths) : T[]
    return TermEmission{T}(context, static_leaves, static_rules, static_total, flux)
end

"The leaves, their rules and the total flux of `scene`, with baselines divided by `scale`."
function lower_for_channels(
        @nospecialize(scene), averager::Union{ChannelAverager, Nothing}, context::Context{T},
        scale::T
    ) where {T}
    averager === nothing || return lower_averaged(scene, averager, context, scale)
    (; leaves, total) = compute_emission(scene, context)::Emission{T}
    return apply_wavelength_scale!(leaves, scale), nothing, total
end

LoweredScene((; leaves, context, rules)::TermEmission) = LoweredScene(leaves, context, rules)

"""
Sum `f(block, partition, buffers, group_sum)` over the blocks of `term`, with the visibilities of
`scene` in `buffers.signal`.
"""
function sum_over_groups(
        f::F, term::InterferometricTerm, inputs::TermInputs, scene::LoweredScene{T},
        flux::Vector{T}, noise::Vector{T}, differentiate::Bool
    ) where {F, T}
    (; workspace), (; groups, partitions), start_time = inputs, term, time_ns()
    (; worker_buffers, group_sums) = workspace
    use_threads = workspace.last_nanoseconds > THREADING_NANOSECONDS
    worker_count = use_threads ? min(inputs.worker_count, length(groups)) : 1
    while length(worker_buffers) < worker_count
        push!(worker_buffers, WorkerBuffers{T}())
    end
    while length(group_sums) < length(groups)
        push!(group_sums, GroupSum{T}(BufferArena(), TermAdjoint[], [], [], 0))
    end
    parallel_for(length(groups), worker_count) do group, worker
        buffers, sums = worker_buffers[worker], group_sums[group]
        buffers.signal.flux, buffers.signal.noise, sums.value = flux, noise, 0
        if differentiate
            (; arena), adjoint = sums, buffers.signal_bar
            arena.used_count = 0
            reset_term_adjoints!(sums.leaf_adjoints, scene, arena)
            sums.flux_adjoint = adjoint.flux = acquire_zeros!(arena, Float64, length(flux))
            sums.noise_adjoint = adjoint.noise = acquire_zeros!(arena, Float64, length(noise))
        end
        for k in groups[group]
            buffers.arena.used_count = 0
            compute_visibilities!(buffers, scene, partitions[k], differentiate)
            sums.value += f(term.data.blocks[k], partitions[k], buffers, sums)
        end
    end
    workspace.last_nanoseconds = (time_ns() - start_time) * worker_count
    total = zero(T)
    for group in eachindex(groups)
        total += group_sums[group].value
    end
    return total
end

"Hides the type of `f`, so that one compiled `sum_over_groups` serves every `sum_over_blocks`."
struct BlockFunction{T}
    f::Any
end

(wrapper::BlockFunction{T})(block, _, buffers, _) where {T} =
    convert(T, wrapper.f(block, buffers.signal, buffers.arena))::T

"Sum `f(block, model::BlockModel, arena)` over the blocks of `term`."
function sum_over_blocks(
        @nospecialize(f), term::InterferometricTerm, inputs::TermInputs{T}
    ) where {T}
    emission = TermEmission(term, inputs)
    scene, wrapper = LoweredScene(emission), BlockFunction{T}(f)
    return sum_over_groups(wrapper, term, inputs, scene, emission.flux, inputs.noise, false)
end

"Call `fill!(output, block, model, arena)` on each block of `term`, and return `output`."
function fill_from_blocks!(fill!, output, term::InterferometricTerm, inputs::TermInputs)
    sum_over_blocks((arguments...) -> (fill!(output, arguments...); 0.0), term, inputs)
    return output
end

compute_log_density(term::InterferometricTerm, inputs::TermInputs) =
    sum_over_blocks(compute_block_loglike, term, inputs)

# One rule on the tape. Its adjoints are computed with its value, while each block is in the cache.
# They assume that the value is only summed into the total, and they occupy `workspace.group_sums`.
function compute_log_density(term::InterferometricTerm, inputs::TermInputs{Tracked})
    (; tape, group_sums), emission = inputs.workspace, TermEmission(term, inputs)
    scene = LoweredScene(emission)
    flux, noise = get_primals(tape.arena, emission.flux), get_primals(tape.arena, inputs.noise)
    value = sum_over_groups(term, inputs, scene, flux, noise, true) do block, epochs, buffers, sums
        (; arena), adjoint, n = buffers, buffers.signal_bar, length(block.samples)
        adjoint.re = acquire_buffer!(arena, Float64, n)
        adjoint.im = acquire_buffer!(arena, Float64, n)
        block_value = compute_block_gradient!(adjoint, block, buffers.signal, arena)
        backpropagate_visibilities!(sums.leaf_adjoints, buffers, scene, epochs)
        block_value
    end
    results = record_array_rule([value], tape) do _
        for group in eachindex(term.groups)
            add_leaf_adjoints!(emission.leaves, scene, group_sums[group].leaf_adjoints)
            add_adjoint!(emission.flux, group_sums[group].flux_adjoint)
            add_adjoint!(inputs.noise, group_sums[group].noise_adjoint)
        end
    end
    return results[1]
end

count_residuals(term::InterferometricTerm) = term.residual_count
label_residuals(term::InterferometricTerm) = (OBSERVABLES, get_residual_layout(term.data)...)
label_pointwise(term::InterferometricTerm) = OBSERVABLES[get_term_layout(term.data)]

function fill_residuals!(
        residuals::Vector, term::InterferometricTerm, inputs::TermInputs, for_least_squares::Bool
    )
    return sum_over_blocks(term, inputs) do block, model, arena
        compute_block_residuals!(residuals, block, model, arena, for_least_squares)
    end
end

fill_tapered_dof!(dof::Vector{Float64}, term::InterferometricTerm, inputs::TermInputs) =
    fill_from_blocks!(compute_block_tapered_dof!, dof, term, inputs)

predict_points(term::InterferometricTerm, inputs::TermInputs) =
    fill_from_blocks!(predict_block!, allocate_predictions(term.data), term, inputs)

simulate_points(rng::AbstractRNG, term::InterferometricTerm, inputs::TermInputs) =
    draw_noise(rng, term.data, predict_points(term, inputs), inputs.noise)

function compute_pointwise(term::InterferometricTerm, inputs::TermInputs)
    count = sum(block -> length(block.terms), term.data.blocks; init = 0)
    return fill_from_blocks!(compute_block_pointwise!, zeros(count), term, inputs)
end
