"Compile both directions of the wire format, for every supported type."
function precompile_wire_format()
    arrays = Any[zeros(T, ntuple(Returns(1), rank)) for T in ELEMENT_TYPES for rank in 1:3]
    dicts = Any[WireDict("a" => 1), Dict("a" => [1.0]), Dict("a" => 1), Dict("a" => 1.0)]
    values = Any[
        nothing, true, 1, 1.0, 1.0im, :a, ["a"], [[1.0]], trues(1), (; a = 1), arrays, dicts,
    ]
    for (name, arguments) in (
            ("apply", Any[identity, values]),
            ("apply", Any[throw_input_error, "message"]),
            ("apply", Any[error, "message"]),
            ("has_package", Any["Turing"]),
            ("limit_threads", Any[1]),
            ("limit_threads", Any[nothing]),
            ("create_monitor", Any[]),
            ("run_cancellable", Any[Monitor(), "get_runtime", Any[]]),
            ("get_runtime", Any[]),
        )
        request = WireMessage()
        encode!(request, Any[Any[create_handle(nothing)], name, arguments])
        GC.@preserve request serve_call(pointer(request.words))
    end
    empty!(HANDLES)
    for array in arrays
        precompile(wrap_array, (Type{eltype(array)}, Int, Dims{ndims(array)}))
    end
    precompile(serve_density, (Ptr{Int}, Ptr{Cvoid}, Ptr{Cvoid}))
    precompile(initialize_ffi, (Int, Bool))
    return nothing
end

"Compile the batch entry points, at the parameter `values`."
function precompile_batches(objective::MapObjective, density::WhitenedPosterior, values::Vector)
    vectors, whitened_points = [values'; values'], zeros(2, length(density.centre))
    precompile_call(:compute_log_likelihoods, Monitor(), objective.likelihood, vectors)
    points = precompile_call(:compute_fit_coordinates, objective, vectors)
    precompile_call(:compute_fit_log_densities, Monitor(), objective, points)
    precompile_call(:compute_whitened_log_densities, Monitor(), density, whitened_points)
    return precompile_call(:compute_log_priors, objective, vectors)
end
