# The C functions through which Python enters Julia. No exception may escape from one.

"Return the outcome `(kind, message)` that describes the exception being handled."
function describe_exception(@nospecialize(exception))
    cause = get_root_cause(exception)
    cause isa VirgilError && return ("refused", getfield(cause, 1))
    cause isa InterruptException && return ("interrupted", "")
    details = haskey(ENV, "VIRGIL_DEBUG") ? (exception, catch_backtrace()) : (cause,)
    return ("failed", invokelatest(sprint, showerror, details...))
end

"Encode `outcome` after a handle to the message, which Python releases once it has decoded it."
function encode_reply(@nospecialize(outcome))
    message = WireMessage()
    push!(message.words, 0)
    encode!(message, outcome)
    message.words[1] = create_handle(message)
    return pointer(message.words)
end

"Return `f()`, or `on_error(exception)`, for a call from Python."
@inline function run_foreign_call(f, on_error)
    # The first thread may be running Python, and so be unable to run timers and I/O.
    is_foreign_thread = Threads.threadid() != 1
    is_foreign_thread && enter_threaded_region()
    try
        return f()
    catch exception
        return on_error(exception)
    finally
        is_foreign_thread && exit_threaded_region()
        # Threads that wait for I/O may have left the event loop to this one.
        hand_off_event_loop()
    end
end

"Handle the request `[handles to release, entry point name, arguments]`."
function serve_call(request::Ptr{Int})::Ptr{Int}
    return run_foreign_call(exception -> encode_reply(describe_exception(exception))) do
        addresses, name, arguments = decode!(MessageReader(request))::Vector{Any}
        for address in addresses::Vector{Any}
            release_handle(address::Int)
        end
        entry_point = invokelatest(getglobal, API, Symbol(name::String))
        encode_reply(Any["returned", invokelatest(entry_point, (arguments::Vector{Any})...)])
    end
end

"""
Return the log density at the NumPy array `x`, and write its gradient to the NumPy array `out`.
`request` holds the density's handle, the parameter count, and the offset of the data pointer in an
array object. On an exception this returns NaN, and Python calls `API.value_and_gradient` to get it.
"""
function serve_density(request::Ptr{Int}, x::Ptr{Cvoid}, out::Ptr{Cvoid})::Float64
    address, n, offset = unsafe_load(Ptr{NTuple{3, Int}}(request))
    get_data_pointer(array) = unsafe_load(Ptr{Ptr{Float64}}(array + offset))
    return run_foreign_call(Returns(NaN)) do
        point = copy_array(Float64, Int(get_data_pointer(x)), (n,))
        gradient = Vector{Float64}(undef, n)
        value = invokelatest(value_and_gradient!, gradient, resolve_handle(address), point)::Float64
        GC.@preserve gradient unsafe_copyto!(get_data_pointer(out), pointer(gradient), n)
        value
    end
end

@api function value_and_gradient(@nospecialize(density), x::Vector{Float64})
    gradient = similar(x)
    return Any[value_and_gradient!(gradient, density, x), gradient]
end

# Julia runs a full garbage collection when promoted objects exceed a fraction of the heap. The live
# heap is about 30 MB, so without a reserve those took up to 25% of a chain's time. The reserve is
# never written, and therefore occupies no physical memory.
const HEAP_RESERVE_BYTES = 2^28
const HEAP_RESERVE = Ref(UInt8[])

"Write the C functions' addresses to `out`. `owns_runtime` is true if Julia was started for Virgil."
function initialize_ffi(out::Int, owns_runtime::Bool)
    if owns_runtime
        BLAS.set_num_threads(1)
        HEAP_RESERVE[] = Vector{UInt8}(undef, HEAP_RESERVE_BYTES)
    end
    call_pointer = @cfunction(serve_call, Ptr{Int}, (Ptr{Int},))
    density_pointer = @cfunction(serve_density, Float64, (Ptr{Int}, Ptr{Cvoid}, Ptr{Cvoid}))
    unsafe_store!(Ptr{Ptr{Cvoid}}(out), call_pointer, 1)
    unsafe_store!(Ptr{Ptr{Cvoid}}(out), density_pointer, 2)
    return nothing
end
