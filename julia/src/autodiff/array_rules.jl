# Array operations that are recorded as one rule, instead of one step per element.

"The tape of the first tracked element of `inputs` (arrays or tuples), or `nothing`."
function find_tape(inputs...)
    for input in inputs
        tape = find_first_tape(input)
        tape === nothing || return tape
    end
    return nothing
end

function find_first_tape(numbers)
    for x in numbers
        requires_gradient(x) && return get_tape(x)
    end
    return nothing
end

"""
    record_array_rule(pullback, values, tape) -> Array{Tracked}

Record on `tape`, from `find_tape(inputs...)`, an array operation whose result is `values`. The
reverse pass calls `pullback(values_bar::Vector{Float64})`, which must call `add_adjoint!` on the
inputs.
"""
function record_array_rule(pullback, values::Array{Float64}, tape::Tape)
    results = record_tracked_array(vec(values), tape) do adjoints
        pullback(copyto!(acquire_buffer!(tape.arena, Float64, length(adjoints)), adjoints))
    end
    # Unlike `copyto!`, `map!` has no aliasing check, which would allocate for a `TrackedArray`.
    return map!(identity, similar(values, Tracked), results)
end

record_array_rule(pullback, values::Array{Float64}, ::Nothing) = Tracked.(values)

"The primal values of `numbers`, in a buffer of `arena`."
get_primals(arena::BufferArena, numbers::AbstractArray) =
    map!(primal, acquire_buffer!(arena, Float64, length(numbers)), numbers)

"""
    map_pointwise(f, parameters::NTuple, x::Vector{Float64}) -> Vector

`f(x[i], parameters...)` for each `i`. Both the values and their derivatives vectorise when `f` is
branch-free and inlined.
"""
function map_pointwise(f::F, parameters::Tuple{T, Vararg{T}}, x::Vector{Float64}) where {F, T}
    values = Vector{T}(undef, length(x))
    @inbounds @simd ivdep for i in eachindex(x)
        values[i] = @inline f(x[i], parameters...)
    end
    return values
end

function map_pointwise(
        f::F, parameters::Tuple{Tracked, Vararg{Tracked, M}}, x::Vector{Float64}
    ) where {F, M}
    tape, n = find_first_tape(parameters), length(x)
    tape === nothing && return Tracked.(map_pointwise(f, map(primal, parameters), x))
    values = acquire_buffer!(tape.arena, Float64, n)
    partials = acquire_buffer!(tape.arena, Float64, n * (M + 1))
    duals = seed_duals(map(primal, parameters))
    @inbounds @simd ivdep for i in 1:n
        y = convert(Dual{M + 1}, @inline f(x[i], duals...))
        values[i] = y.value
        store_strided!(partials, i, n, y.partials)
    end
    return record_array_rule(values, tape) do values_bar
        for (k, parameter) in enumerate(parameters)
            add_adjoint!(parameter, dot_simd(values_bar, view(partials, get_chunk_range(k, n))))
        end
    end
end
