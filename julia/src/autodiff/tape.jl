"One scalar operation: slot `result` depends on slots `left` and `right`."
struct TapeStep
    result::Int32
    left::Int32
    right::Int32
    left_partial::Float64
    right_partial::Float64
end

"The record of one evaluation, which the reverse pass differentiates."
mutable struct Tape
    const steps::Vector{TapeStep}
    const rules::Vector{Pair{Int, Any}}  # step count at recording => array pullback
    const adjoints::Vector{Float64}
    const arena::BufferArena
    step_count::Int
    slot_count::Int
end

Tape() =
    Tape(Vector{TapeStep}(undef, 256), Pair{Int, Any}[], Float64[], BufferArena(), 0, CONSTANT_SLOT)

const CONSTANT_SLOT = 1  # shared by all constants; its adjoint is never read

"""
A number on a tape. It holds a raw pointer, so that it is an `isbits` type; the caller must keep the
tape alive.
"""
struct Tracked <: Differentiable
    value::Float64
    slot::Int
    tape::Ptr{Cvoid}
end

@inline Tracked(x::Constant) = Tracked(Float64(x), CONSTANT_SLOT, C_NULL)
@inline requires_gradient(x::Tracked) = x.slot != CONSTANT_SLOT
@inline get_tape(x::Tracked) = unsafe_pointer_to_objref(x.tape)::Tape

function reset_tape!(tape::Tape)
    tape.step_count, tape.slot_count, tape.arena.used_count = 0, CONSTANT_SLOT, 0
    empty!(tape.rules)
    return tape
end

"A new independent variable."
@inline track_variable!(tape::Tape, value::Float64) =
    Tracked(value, tape.slot_count += 1, pointer_from_objref(tape))

@noinline function push_step!(tape::Tape, left, right, value, left_partial, right_partial)
    count = tape.step_count += 1
    count > length(tape.steps) && resize!(tape.steps, 2count)
    result = track_variable!(tape, value)
    @inbounds tape.steps[count] =
        TapeStep(result.slot % Int32, left % Int32, right % Int32, left_partial, right_partial)
    return result
end

@inline function apply_chain_rule(x::Tracked, value, derivative)
    requires_gradient(x) || return Tracked(value)
    return push_step!(get_tape(x), x.slot, CONSTANT_SLOT, value, derivative, 0.0)
end

@inline function apply_chain_rule(x::Tracked, y::Tracked, value, partial_x, partial_y)
    owner = ifelse(requires_gradient(x), x, y)
    requires_gradient(owner) || return Tracked(value)
    return push_step!(get_tape(owner), x.slot, y.slot, value, partial_x, partial_y)
end

"Zero the adjoints. Then call `add_adjoint!` on the outputs, and `run_reverse_pass!`."
reset_adjoints!(tape::Tape) = fill!(resize!(tape.adjoints, tape.slot_count), 0.0)

@inline get_adjoint(x::Tracked) =
    requires_gradient(x) ? @inbounds(get_tape(x).adjoints[x.slot]) : 0.0

@inline function add_adjoint!(x::Tracked, adjoint::Float64)
    requires_gradient(x) && @inbounds(get_tape(x).adjoints[x.slot] += adjoint)
    return nothing
end

function add_adjoint!(numbers::Union{AbstractArray{Tracked}, Tuple}, adjoints)
    @inbounds for i in eachindex(numbers)
        add_adjoint!(numbers[i], adjoints[i])
    end
    return nothing
end

"Propagate the adjoints from the outputs to the independent variables."
function run_reverse_pass!(tape::Tape)
    adjoints, step_index = tape.adjoints, tape.step_count
    for rule_index in length(tape.rules):-1:0
        stop_index = rule_index == 0 ? 0 : tape.rules[rule_index].first
        @inbounds while step_index > stop_index
            step = tape.steps[step_index]
            adjoint = adjoints[step.result]
            # Skip zeros, so that an infinite derivative on an unused branch gives no NaN.
            if adjoint != 0
                adjoints[step.left] += adjoint * step.left_partial
                adjoints[step.right] += adjoint * step.right_partial
            end
            step_index -= 1
        end
        rule_index == 0 || tape.rules[rule_index].second()
    end
    return
end
