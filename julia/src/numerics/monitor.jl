"""
    Monitor()

The progress counter and cancellation flag of a long computation, safe to use from any thread. See
[`advance!`](@ref) and [`throw_if_cancelled`](@ref). Python passes one as the first argument of a
monitored call.
"""
struct Monitor
    # Python accesses these fields by address, so that polling does not enter Julia.
    steps::Threads.Atomic{Int}
    stop::Threads.Atomic{Int}
end

Monitor() = Monitor(Threads.Atomic{Int}(0), Threads.Atomic{Int}(0))

"Throw an `InterruptException` if cancellation has been requested."
throw_if_cancelled(monitor::Monitor) = monitor.stop[] == 0 ? nothing : throw(InterruptException())

"Add `steps` to the progress counter, then call [`throw_if_cancelled`](@ref)."
function advance!(monitor::Monitor, steps::Int = 1)
    Threads.atomic_add!(monitor.steps, steps)
    return throw_if_cancelled(monitor)
end

"The monitor of the `API.run_cancellable` call that this task is running, or `nothing`."
get_task_monitor() = get(task_local_storage(), :virgil_monitor, nothing)::Union{Monitor, Nothing}

throw_if_cancelled(::Nothing) = nothing
