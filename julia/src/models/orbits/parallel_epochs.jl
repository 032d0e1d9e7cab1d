# Lowering many epochs on several threads. A tape is not thread-safe, so each chunk of epochs is
# recorded on a separate branch tape, and the branches together are one rule on the main tape.

const EPOCHS_PER_CHUNK = 16
const IDLE_BRANCHES = Tape[]  # pooled to reuse their buffers
const BRANCH_LOCK = ReentrantLock()

"`lower_epochs` for each chunk of the context's epochs."
lower_in_chunks(node, context::Context{T}) where {T} =
    Emission{T}[lower_epochs(node, context, 1:length(context.epochs), context.arena)]

function lower_in_chunks(node, context::Context{Tracked})
    chunks = split_range(1:length(context.epochs), length(context.epochs) ÷ EPOCHS_PER_CHUNK)
    length(chunks) == 1 &&
        return Emission{Tracked}[lower_epochs(node, context, chunks[1], context.arena)]
    parameters = parameter_values(node)::Vector{Tracked}
    branches = @lock BRANCH_LOCK Tape[
        isempty(IDLE_BRANCHES) ? Tape() : reset_tape!(pop!(IDLE_BRANCHES)) for _ in chunks
    ]
    inputs = map(branches) do branch
        Tracked[requires_gradient(x) ? track_variable!(branch, x.value) : x for x in parameters]
    end
    emissions = Vector{Emission{Tracked}}(undef, length(chunks))
    outputs = [Tracked[] for _ in chunks]
    parallel_for(length(chunks), context.workers) do k, _
        emissions[k] =
            lower_epochs(replace_parameters(node, inputs[k]), context, chunks[k], branches[k].arena)
        for_each_number(x -> requires_gradient(x) && push!(outputs[k], x), emissions[k])
    end
    end_indices = cumsum(length.(outputs))
    get_output_range(k) = (end_indices[k] - length(outputs[k]) + 1):end_indices[k]
    values = acquire_buffer!(context.arena, Float64, end_indices[end])
    for k in eachindex(chunks)
        map!(primal, view(values, get_output_range(k)), outputs[k])
    end
    tracked_outputs = record_array_rule(values, find_first_tape(parameters)) do bar
        parallel_for(length(chunks), context.workers) do k, _
            reset_adjoints!(branches[k])
            add_adjoint!(outputs[k], view(bar, get_output_range(k)))
            run_reverse_pass!(branches[k])
        end
        foreach(branch_inputs -> add_adjoint!(parameters, get_adjoint.(branch_inputs)), inputs)
        @lock BRANCH_LOCK append!(IDLE_BRANCHES, branches)
    end
    parallel_for(length(chunks), context.workers) do k, _
        index = Ref(end_indices[k] - length(outputs[k]))
        emissions[k] =
            map_numbers(x -> requires_gradient(x) ? tracked_outputs[index[] += 1] : x, emissions[k])
    end
    return emissions
end

"Call `f` on each number of `emission`, in the order of `map_numbers`."
function for_each_number(f::F, emission::Emission) where {F}
    for leaf in emission.leaves
        foreach(f, leaf.coefficients), foreach(f, leaf.frame), foreach(f, leaf.blur)
        foreach(f, leaf.offset), foreach(f, leaf.weight)
    end
    foreach(f, emission.flux), foreach(f, emission.total)
    return nothing
end

function map_numbers(f::F, emission::Emission{T}) where {F, T}
    leaves = Leaf{T}[
        Leaf{T}(
            leaf.kernel, map(f, leaf.coefficients), map(f, leaf.frame), map(f, leaf.blur),
            map(f, leaf.offset), map(f, leaf.weight), leaf.epoch
        ) for leaf in emission.leaves
    ]
    return Emission{T}(leaves, map(f, emission.flux), map(f, emission.total))
end
