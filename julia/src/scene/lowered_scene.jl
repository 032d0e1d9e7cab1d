# A lowered scene, ready to run on blocks of samples.

"""
The terms of a scene. `by_epoch[e]` indexes those present at epoch `e`; it is empty for a static
scene.
"""
struct LoweredScene{T}
    terms::Vector{Term{T}}
    by_epoch::Vector{Vector{Int}}
    coefficient_sources::Vector{Int}  # the first term that has the same coefficients
    weight_sources::Vector{Int}  # the first of the adjacent terms that have the same weight
end

"The channel rule of each leaf, or `nothing` where the data's channels are not averaged."
const LeafRules = Union{Vector{ChannelRule}, Nothing}

get_leaf_rule(rules::LeafRules, k::Int) = rules === nothing ? nothing : rules[k]

function LoweredScene(
        leaves::Vector{Leaf{T}}, context::Context{T}, rules::LeafRules = nothing
    ) where {T}
    by_epoch, coefficient_sources = Vector{Int}[], collect(eachindex(leaves))
    if any(leaf -> leaf.epoch != 0, leaves)
        append!(by_epoch, Int[] for _ in context.epochs)
        first_indices = IdDict{Vector{T}, Int}()
        for (k, leaf) in enumerate(leaves)
            coefficient_sources[k] = get!(first_indices, leaf.coefficients, k)
            leaf.epoch == 0 ? foreach(indices -> push!(indices, k), by_epoch) :
                push!(by_epoch[leaf.epoch], k)
        end
    end
    weight_sources = collect(eachindex(leaves))
    for k in 2:length(leaves)
        leaves[k].weight === leaves[k - 1].weight && (weight_sources[k] = weight_sources[k - 1])
    end
    return LoweredScene(
        build_terms(leaves, rules, coefficient_sources, weight_sources, context.arena), by_epoch,
        coefficient_sources, weight_sources
    )
end

build_terms(leaves::Vector{Leaf{T}}, rules::LeafRules, _, _, ::BufferArena) where {T} =
    Term{T}[Term(leaf, get_leaf_rule(rules, k)) for (k, leaf) in enumerate(leaves)]

function build_terms(
        leaves::Vector{Leaf{Tracked}}, rules::LeafRules, coefficient_sources, weight_sources,
        arena::BufferArena
    )
    terms = Vector{Term{Float64}}(undef, length(leaves))
    for (k, leaf) in enumerate(leaves)
        coefficients = coefficient_sources[k] == k ? get_primals(arena, leaf.coefficients) :
            terms[coefficient_sources[k]].leaf.coefficients
        weight = weight_sources[k] == k ? get_primals(arena, leaf.weight) :
            terms[weight_sources[k]].leaf.weight
        primal_leaf = Leaf{Float64}(
            leaf.kernel, coefficients, primal.(leaf.frame), primal.(leaf.blur),
            primal.(leaf.offset), weight, leaf.epoch
        )
        terms[k] = Term(leaf, get_leaf_rule(rules, k), primal_leaf)
    end
    return terms
end

"A block's samples, and their partition into runs of one epoch for time-dependent scenes."
mutable struct EpochPartition
    const all_samples::Samples
    @atomic by_epoch::Union{Nothing, Vector{Samples}}
end

EpochPartition(samples::Samples) = EpochPartition(samples, nothing)

function get_epoch_runs(partition::EpochPartition)
    cached_runs = @atomic partition.by_epoch
    cached_runs === nothing || return cached_runs
    (; u, v, smear, channel, epoch) = partition.all_samples
    edges = push!(pushfirst!(findall(!iszero, diff(epoch)), 0), length(epoch))
    ranges = [(edges[k] + 1):edges[k + 1] for k in 1:(length(edges) - 1) if edges[k] < edges[k + 1]]
    runs = Samples[
        Samples(u[r], v[r], isempty(smear) ? smear : smear[r], channel[r], epoch[r]) for r in ranges
    ]
    return @atomic partition.by_epoch = runs
end

"""
Call `f(buffer_index, term_index, samples, start)` for each term on each run in which it is present.
"""
@inline function for_each_term(f::F, scene::LoweredScene, partition::EpochPartition) where {F}
    if isempty(scene.by_epoch)
        for k in eachindex(scene.terms)
            f(k, k, partition.all_samples, 0)
        end
    else
        buffer_index = start = 0
        for samples in get_epoch_runs(partition)
            for k in scene.by_epoch[samples.epoch[1]]
                f(buffer_index += 1, k, samples, start)
            end
            start += length(samples)
        end
    end
    return nothing
end

"The buffers with which one task evaluates blocks."
struct WorkerBuffers{T}
    arena::BufferArena
    term_buffers::Vector{TermBuffers{T}}
    signal::BlockModel{T}
    signal_bar::BlockModel{Float64}
    kernel_bar::KernelBuffers{Float64}
end

function WorkerBuffers{T}() where {T}
    arena = BufferArena()
    return WorkerBuffers{T}(
        arena, TermBuffers{T}[], BlockModel{T}([], [], [], []),
        BlockModel{Float64}([], [], [], []), KernelBuffers{Float64}(arena)
    )
end

"Fill `worker.signal.re` and `.im` with the scene's visibilities."
function compute_visibilities!(
        worker::WorkerBuffers{T}, scene::LoweredScene{T}, partition::EpochPartition,
        differentiate::Bool
    ) where {T}
    re = worker.signal.re = acquire_zeros!(worker.arena, T, length(partition.all_samples))
    im = worker.signal.im = acquire_zeros!(worker.arena, T, length(partition.all_samples))
    for_each_term(scene, partition) do buffer_index, k, samples, start
        buffer_index > length(worker.term_buffers) &&
            push!(worker.term_buffers, TermBuffers{T}(worker.arena))
        mark = worker.arena.used_count
        add_term!(
            re, im, start, scene.terms[k], samples, worker.term_buffers[buffer_index],
            differentiate
        )
        differentiate || (worker.arena.used_count = mark)
    end
    return worker.signal
end

function reset_term_adjoints!(
        term_adjoints::Vector{TermAdjoint}, scene::LoweredScene{Float64}, arena::BufferArena
    )
    for (k, term) in enumerate(scene.terms)
        k > length(term_adjoints) &&
            push!(term_adjoints, TermAdjoint([], [], (0, 0, 0, 0), (0, 0, 0), (0, 0)))
        bar, source_index = term_adjoints[k], scene.coefficient_sources[k]
        bar.coefficients = source_index != k ? term_adjoints[source_index].coefficients :
            acquire_zeros!(arena, Float64, length(term.leaf.coefficients))
        bar.weight = scene.weight_sources[k] != k ? term_adjoints[scene.weight_sources[k]].weight :
            acquire_zeros!(arena, Float64, length(term.leaf.weight))
        bar.frame, bar.blur, bar.offset = (0, 0, 0, 0), (0, 0, 0), (0, 0)
    end
    return
end

"Backpropagate `worker.signal_bar` into `term_adjoints`."
function backpropagate_visibilities!(
        term_adjoints::Vector{TermAdjoint}, worker::WorkerBuffers{Float64},
        scene::LoweredScene{Float64}, partition::EpochPartition
    )
    return for_each_term(scene, partition) do buffer_index, k, samples, start
        mark = worker.arena.used_count
        backpropagate_term!(
            term_adjoints[k], worker.signal_bar.re, worker.signal_bar.im, start,
            scene.terms[k], samples, worker.term_buffers[buffer_index], worker.kernel_bar
        )
        worker.arena.used_count = mark
    end
end

"Add `term_adjoints` to the tape that `leaves` are on."
function add_leaf_adjoints!(
        leaves::Vector{Leaf{Tracked}}, scene::LoweredScene{Float64},
        term_adjoints::Vector{TermAdjoint}
    )
    for (k, leaf) in enumerate(leaves)
        bar = term_adjoints[k]
        scene.coefficient_sources[k] == k && add_adjoint!(leaf.coefficients, bar.coefficients)
        scene.weight_sources[k] == k && add_adjoint!(leaf.weight, bar.weight)
        add_adjoint!(leaf.frame, bar.frame)
        add_adjoint!(leaf.blur, bar.blur)
        add_adjoint!(leaf.offset, bar.offset)
    end
    return
end
