# Julia's private interfaces. Check each wrapper against every new Julia release.

# Threads need Julia's signal handlers, and no public function reports whether they are installed.
has_signal_handlers() = Base.JLOptions().handle_signals != 0

# The CPU's spin-wait hint. `yield` would enter the scheduler, which takes microseconds.
@inline pause_cpu() = ccall(:jl_cpu_pause, Cvoid, ())

# The domain check of `sqrt` prevents vectorisation, and `@fastmath` leaves NaN results undefined.
@inline sqrt_unchecked(x::Float64) = Base.sqrt_llvm(x)

# The loop metadata of `@simd ivdep`, plus an interleave count, which no public macro can set.
build_interleave_hint(count::Int) = Expr(
    :loopinfo, Symbol("julia.simdloop"), Symbol("julia.ivdep"),
    (Symbol("llvm.loop.interleave.count"), count)
)

const MachineInteger = Base.BitInteger

# Macros that unroll code. Only Julia's developer documentation describes them.
using Base.Cartesian: @nexprs, @nif

"The parametric type `Name` of a `Name{T}`."
strip_type_parameters(@nospecialize(type::Type)) = Base.typename(type).wrapper

"The axes of the result of broadcasting `arrays` together."
get_broadcast_axes(arrays::Tuple) = Base.Broadcast.broadcast_shape(map(axes, arrays)...)

"Whether this process is precompiling a package."
is_precompiling() = ccall(:jl_generating_output, Cint, ()) == 1

"Whether the package `name` is in the load path. The package is not loaded."
is_package_installed(name::String) = Base.find_package(name) !== nothing

"Whether the depot has a cache file, possibly stale, for the extension `name` of `parent`."
function has_extension_cache(parent::Module, name::String)
    extension = Base.PkgId(Base.uuid5(Base.PkgId(parent).uuid, name), name)
    return !isempty(Base.find_all_in_cache_path(extension))
end

"Let any thread run timers and I/O. Outside a threaded region, only the first thread does."
enter_threaded_region() = ccall(:jl_enter_threaded_region, Cvoid, ())

exit_threaded_region() = ccall(:jl_exit_threaded_region, Cvoid, ())

"If I/O is pending, wake the other threads so that one of them runs the event loop."
function hand_off_event_loop()
    is_pending = ccall(:uv_loop_alive, Cint, (Ptr{Cvoid},), Base.eventloop()) != 0
    is_pending && ccall(:jl_wakeup_thread, Cvoid, (Int16,), -1)
    return nothing
end

"Return `exception` without the wrappers that tasks and `include` add."
function get_root_cause(@nospecialize(exception))
    exception isa TaskFailedException && return get_root_cause(exception.task.result)
    exception isa CompositeException && return get_root_cause(first(exception.exceptions))
    exception isa CapturedException && return get_root_cause(exception.ex)
    exception isa LoadError && return get_root_cause(exception.error)
    return exception
end
