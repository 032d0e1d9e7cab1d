"""
    parallel_for(f, count, workers)

Call `f(item, worker)` for each item in `1:count`, on up to `workers` threads. Concurrent calls have
distinct `worker` indices, which can select their buffers. Nested loops divide the thread budget.
"""
function parallel_for(f::F, count::Int, workers::Int) where {F}
    if min(count, workers) <= 1
        monitor = count > 1 ? get_task_monitor() : nothing
        for item in 1:count
            throw_if_cancelled(monitor)
            f(item, 1)
        end
    else
        run_on_threads(f, count, min(count, workers))
    end
    return nothing
end

@noinline function run_on_threads(@nospecialize(f), count::Int, workers::Int)
    task_budget = get(task_local_storage(), :virgil_threads, typemax(Int))::Int
    budget = min(task_budget, get_usable_thread_count())
    task_count = min(workers, budget) - 1
    monitor = get_task_monitor()
    claimed_count, finished_count = Threads.Atomic{Int}(0), Threads.Atomic{Int}(0)
    failure = Ref{Any}(nothing)
    run_worker(worker::Int) = task_local_storage(:virgil_threads, budget ÷ (task_count + 1)) do
        while (item = Threads.atomic_add!(claimed_count, 1) + 1) <= count
            try
                if failure[] === nothing
                    throw_if_cancelled(monitor)
                    f(item, worker)
                end
            catch error
                failure[] = error
            end
            Threads.atomic_add!(finished_count, 1)
        end
    end
    for worker in 2:(task_count + 1)
        Threads.@spawn run_worker(worker)
    end
    # The caller is worker 1 and waits for items, not tasks, so a late thread causes no delay.
    run_worker(1)
    while finished_count[] < count
        GC.safepoint()
        pause_cpu()
    end
    failure[] === nothing || throw(failure[])
    return nothing
end

"""
    get_usable_thread_count()

The number of tasks that can run concurrently; if it is 1, spawn none. Threads need Julia's signal
handlers, which juliacall disables by default.
"""
get_usable_thread_count() =
    has_signal_handlers() ? min(Threads.nthreads(:default), THREAD_LIMIT[]) : 1

"The maximum thread count. It is reduced while an executor runs tasks concurrently."
const THREAD_LIMIT = Threads.Atomic{Int}(typemax(Int))

const ELEMENTS_PER_TASK = 4096
const MIN_THREADED_LENGTH = 20_000

"The `k`th run of `size` consecutive indices, truncated at `last_index`."
@inline get_chunk_range(k::Int, size::Int, last_index::Int = k * size) =
    ((k - 1) * size + 1):min(k * size, last_index)

"Call `f(range)` for each chunk of `1:n`, on up to `workers` threads."
function for_each_chunk(f::F, n::Int, workers::Int) where {F}
    worker_count = n < MIN_THREADED_LENGTH ? 1 : workers
    return parallel_for(cld(n, ELEMENTS_PER_TASK), worker_count) do chunk, _
        f(get_chunk_range(chunk, ELEMENTS_PER_TASK, n))
    end
end

"""
Split `items` into at most `max_count` chunks, whose number is a power of two. It does not depend on
the thread count, so neither do sums over the chunks.
"""
function split_range(items::AbstractRange, max_count::Int)
    count = prevpow(2, clamp(max_count, 1, 8))
    return [items[((k - 1) * end ÷ count + 1):(k * end ÷ count)] for k in 1:count]
end
