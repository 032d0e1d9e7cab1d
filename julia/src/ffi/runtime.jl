# Entry points that query and control the Julia runtime.

@api function limit_threads(limit::Union{Int, Nothing})
    THREAD_LIMIT[] = something(limit, typemax(Int))
    return nothing
end

@api get_runtime() =
    (; julia = string(VERSION), threads = get_usable_thread_count(), package = pkgdir(Virgil))

@api has_package = is_package_installed

"Run Julia source in `Main`, and return the value of its last expression."
@api evaluate(source::String) = include_string(Main, source)

"Call `f`, a handle to a Julia function, with `arguments`."
@api apply(f, arguments...) = (@nospecialize; f(arguments...))

"Call `API.name(arguments...)`. `monitor` cancels its `parallel_for` loops between items."
@api function run_cancellable(monitor::Monitor, name::String, arguments::Vector{Any})
    return task_local_storage(:virgil_monitor, monitor) do
        throw_if_cancelled(monitor)
        invokelatest(getglobal(API, Symbol(name)), arguments...)
    end
end

@api function create_monitor()
    monitor = Monitor()
    return monitor, Int(pointer_from_objref(monitor.steps)), Int(pointer_from_objref(monitor.stop))
end
