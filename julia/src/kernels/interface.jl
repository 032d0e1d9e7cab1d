"""
A function from coefficients and frequencies to visibilities. A kernel stores only sizes and other
settings, and implements `transform!`, `pullback!` and optionally `draw!`.
"""
abstract type Kernel end

"The buffers that `transform!` has saved for `pullback!`. Each is a property."
struct SavedBuffers
    entries::Vector{Pair{Symbol, Vector{Float64}}}
end

function Base.getproperty(saved::SavedBuffers, name::Symbol)
    for (key, buffer) in getfield(saved, :entries)
        key === name && return buffer
    end
    throw(KeyError(name))
end

"""
The inputs and outputs of a kernel: its `coefficients`, the frequencies `u` and `v` in its frame,
each sample's `channel`, and the visibilities `re` and `im`.
"""
mutable struct KernelBuffers{T}
    coefficients::Vector{T}
    u::Vector{T}
    v::Vector{T}
    channel::Vector{Int32}
    re::Vector{T}
    im::Vector{T}
    const arena::BufferArena
    const saved::SavedBuffers
    differentiate::Bool  # whether `pullback!` will be called
    const children::Vector{KernelBuffers{T}}
end

KernelBuffers{T}(arena::BufferArena) where {T} =
    KernelBuffers{T}(T[], T[], T[], Int32[], T[], T[], arena, SavedBuffers([]), false, [])

"The buffers in which a kernel runs the `k`th of the kernels that it wraps. They persist."
function get_child_buffers!(buffers::KernelBuffers{T}, k::Int) where {T}
    k > length(buffers.children) && push!(buffers.children, KernelBuffers{T}(buffers.arena))
    return buffers.children[k]
end

"""
    transform!(kernel, buffers::KernelBuffers{T})

Fill `buffers.re` and `buffers.im`, for any real number type `T`. Get temporaries from
`acquire_buffer!(buffers)`, and pass those that `pullback!` needs to `save_buffers!`.
"""
function transform! end

"""
    pullback!(kernel, buffers, adjoints::KernelBuffers{Float64})

Given `adjoints.re` and `adjoints.im`, which it may overwrite, set `adjoints.u` and `adjoints.v` and
add to `adjoints.coefficients`. `adjoints.u` and `adjoints.v` are read only if
`adjoints.differentiate` is true.
"""
function pullback! end

"Whether a kernel reads the frequencies. If not, it needs no `pullback!`."
has_structure(::Kernel) = true

acquire_buffer!(buffers::KernelBuffers{T}, n::Int = length(buffers.re)) where {T} =
    acquire_buffer!(buffers.arena, T, n)

"""
    save_buffers!(buffers; name = buffer, ...)

Save each `buffer` for `pullback!`, which reads it as `buffers.saved.name`. Nothing is copied, and
repeated evaluations do not allocate. Only `Float64` evaluations have a pullback.
"""
@inline function save_buffers!(buffers::KernelBuffers{T}; named_buffers...) where {T}
    T === Float64 || return nothing
    entries = getfield(buffers.saved, :entries)
    map(keys(named_buffers), Tuple(values(named_buffers))) do name, buffer
        push!(entries, name => buffer)
    end
    return nothing
end

"Set the inputs of `buffers`, acquire `re` and `im` from the arena, and call `transform!`."
function run_kernel!(
        buffers::KernelBuffers{T}, kernel::Kernel, coefficients, u, v, channel, differentiate
    ) where {T}
    buffers.coefficients, buffers.u, buffers.v, buffers.channel = coefficients, u, v, channel
    buffers.re, buffers.im =
        acquire_buffer!(buffers, length(u)), acquire_buffer!(buffers, length(u))
    buffers.differentiate = differentiate
    empty!(getfield(buffers.saved, :entries))
    transform!(kernel, buffers)
    return buffers
end

"""
    evaluate_kernel_at(kernel, coefficients, u, v, arena, channel=ones) -> Vector

The visibilities at the frequencies `u` and `v` (of the coefficients' type, or `Float64`): all real
parts, then all imaginary parts. It is recorded as one rule, so lowering can use any kernel to fill
a table.
"""
function evaluate_kernel_at(
        kernel::Kernel, coefficients::Vector{T}, u::Vector, v::Vector, arena::BufferArena,
        channel::Vector{Int32} = ones(Int32, length(u))
    ) where {T}
    buffers = run_kernel!(
        KernelBuffers{T}(arena), kernel, coefficients,
        convert(Vector{T}, u), convert(Vector{T}, v), channel, false
    )
    return vcat(buffers.re, buffers.im)
end

function evaluate_kernel_at(
        kernel::Kernel, coefficients::Vector{Tracked}, u::Vector, v::Vector, arena::BufferArena,
        channel::Vector{Int32} = ones(Int32, length(u))
    )
    tape, n = find_tape(coefficients, u, v), length(u)
    buffers = run_kernel!(
        KernelBuffers{Float64}(arena), kernel, get_primals(arena, coefficients),
        get_primals(arena, u), get_primals(arena, v), channel, tape !== nothing
    )
    return record_array_rule(vcat(buffers.re, buffers.im), tape) do values_bar
        adjoints = KernelBuffers{Float64}(arena)
        adjoints.re = copyto!(acquire_buffer!(buffers), 1, values_bar, 1, n)
        adjoints.im = copyto!(acquire_buffer!(buffers), 1, values_bar, n + 1, n)
        adjoints.u, adjoints.v = acquire_buffer!(buffers), acquire_buffer!(buffers)
        adjoints.coefficients = acquire_zeros!(arena, Float64, length(coefficients))
        adjoints.differentiate = eltype(u) === Tracked || eltype(v) === Tracked
        pullback!(kernel, buffers, adjoints)
        add_adjoint!(coefficients, adjoints.coefficients)
        eltype(u) === Tracked && add_adjoint!(u, adjoints.u)
        eltype(v) === Tracked && add_adjoint!(v, adjoints.v)
    end
end
