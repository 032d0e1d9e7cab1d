# Rules on long vectors. Each accepts any number type, and returns a `TrackedArray` if tracked.

"""
Consecutive slots of a tape. It stores only the primal values, in an arena buffer, so passing
thousands of pixels between rules does not allocate.
"""
struct TrackedArray <: AbstractVector{Tracked}
    values::Vector{Float64}
    offset::Int
    tape::Ptr{Cvoid}  # `C_NULL` if every element is constant
end

Base.size(array::TrackedArray) = size(array.values)
Base.IndexStyle(::Type{TrackedArray}) = IndexLinear()
Base.@propagate_inbounds Base.getindex(array::TrackedArray, i::Int) =
    Tracked(array.values[i], array.tape == C_NULL ? CONSTANT_SLOT : array.offset + i, array.tape)

find_first_tape(array::TrackedArray) =
    array.tape == C_NULL ? nothing : unsafe_pointer_to_objref(array.tape)::Tape
get_primals(::BufferArena, array::TrackedArray) = array.values

"As `record_array_rule`, but without copying `values`, which must outlive the reverse pass."
function record_tracked_array(pullback, values::Vector{Float64}, tape::Union{Tape, Nothing})
    tape === nothing && return TrackedArray(values, 0, C_NULL)
    offset, count = tape.slot_count, length(values)
    tape.slot_count += count
    run_pullback() = pullback(view(tape.adjoints, offset .+ (1:count)))
    push!(tape.rules, Pair{Int, Any}(tape.step_count, run_pullback))
    return TrackedArray(values, offset, pointer_from_objref(tape))
end

"Call `add!(adjoints)`, which must add the adjoints of the tracked vector to `adjoints`."
@inline function accumulate_adjoints!(add!::F, array::TrackedArray, ::BufferArena) where {F}
    tape = find_first_tape(array)
    tape === nothing || add!(view(tape.adjoints, array.offset .+ (1:length(array))))
    return nothing
end

@inline function accumulate_adjoints!(
        add!::F, numbers::Vector{Tracked}, arena::BufferArena
    ) where {F}
    adjoints = acquire_zeros!(arena, Float64, length(numbers))
    add!(view(adjoints, 1:length(adjoints)))
    add_adjoint!(numbers, adjoints)
    return nothing
end

accumulate_adjoints!(add!, ::Vector{Float64}, ::BufferArena) = nothing

const TrackedVector = Union{TrackedArray, Vector{Tracked}}

"Convert tracked `numbers` to a `TrackedArray`, so that later rules need not copy the primals."
to_tracked_array(numbers::AbstractVector, ::BufferArena) = numbers

function to_tracked_array(numbers::Vector{Tracked}, arena::BufferArena)
    return record_tracked_array(
        adjoints -> add_adjoint!(numbers, adjoints), get_primals(arena, numbers),
        find_first_tape(numbers)
    )
end

"Σ `numbers`."
sum_tracked(numbers::Vector, ::BufferArena) = sum(numbers)

function sum_tracked(numbers::TrackedArray, arena::BufferArena)
    return record_tracked_array([sum(numbers.values)], find_first_tape(numbers)) do adjoints
        accumulate_adjoints!(x_bar -> x_bar .+= adjoints[1], numbers, arena)
    end[1]
end

"`numbers` divided by their sum."
function normalize_tracked(numbers::Vector{T}, arena::BufferArena) where {T}
    total = sum(numbers)
    total > 0 || throw_input_error("the total flux of the pixels must be > 0, got ", primal(total))
    return acquire_buffer!(arena, T, length(numbers)) .= numbers .* inv(total)
end

function normalize_tracked(numbers::TrackedArray, arena::BufferArena)
    fractions = normalize_tracked(numbers.values, arena)
    return record_tracked_array(fractions, find_first_tape(numbers)) do adjoints
        mean_bar, scale = dot_simd(adjoints, fractions), inv(sum(numbers.values))
        accumulate_adjoints!(numbers, arena) do x_bar
            @inbounds @simd ivdep for i in eachindex(fractions)
                x_bar[i] = muladd(adjoints[i] - mean_bar, scale, x_bar[i])
            end
        end
    end
end
