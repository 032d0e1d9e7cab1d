"Scenes that together reach the code of every model."
build_example_scenes() = Any[
    build_shape_examples();
    build_line_examples();
    build_basic_examples(); build_ring_examples(); build_star_examples();
    build_orbit_examples(); build_pixel_examples();
    build_spectrum_examples();
    build_expression_examples();
]

"The likelihood of `data` with every parameter of `scene` free, and their values."
function build_example_likelihood(
        @nospecialize(scene), data::OIData, regularizers = Any[], method = "auto"
    )
    paths, values = parameter_paths(scene), parameter_values(scene)::Vector{Float64}
    links = WireDict(path => collect(range .- 1) for (path, range) in paths)
    term = precompile_call(:build_interferometric_term, scene, data, method)
    entries = Any[Any[scene, ParameterGraph(scene), term, WireDict("wavel_scale" => 1.0), links]]
    return precompile_call(:build_likelihood, entries, regularizers, length(values)), values
end

"A node as Python sends it."
to_spec(@nospecialize(value)) = value
to_spec(list::Vector{Any}) = Any[to_spec(item) for item in list]
to_spec((; names, parts)::NamedChildren) =
    WireDict("names" => Any[string.(names)...], "parts" => to_spec(parts))

to_spec(template::Template) = WireDict(
    "template" => to_spec(template.node), "targets" => Any[Any[path, 0] for path in template.paths]
)

function to_spec(@nospecialize(node::Node))
    type = typeof(node)
    fields = WireDict(string(k) => to_spec(getfield(node, k)) for k in fieldnames(type))
    return WireDict("type" => string(nameof(type)), "fields" => fields)
end

"Call an entry point as Python does, so that the encoding of its result is compiled too."
function precompile_call(name::Symbol, @nospecialize(arguments...))
    result = invokelatest(getglobal(API, name), arguments...)
    encode!(WireMessage(), result)
    return result
end

function precompile_scene(@nospecialize(example), data::OIData)
    scene = precompile_call(:build_node, to_spec(example))
    for method in ("direct", "table", "auto")
        likelihood, values = build_example_likelihood(scene, data, Any[], method)
        precompile_call(:compute_log_likelihood, likelihood, values)
        precompile_call(:compute_derived_values, likelihood, permutedims(values))
        API.value_and_gradient(likelihood, values)
    end
    samples = [10.0, 20.0], [5.0, 1.0], [2.0e-6, 1.6e-6], [1.0e-8, 0.0], [60001.0, 60000.0]
    precompile_call(:fill_visibilities, zeros(ComplexF64, 2), scene, samples..., "auto")
    precompile_call(:render_image, zeros(16, 16), scene, 60.0, 2.0e-6, 60000.0)
    return precompile_call(:get_unphysical_reason, scene)
end

function precompile_terms(@nospecialize(scene), data::OIData)
    likelihood, values = build_example_likelihood(scene, data)
    add_expression_terms!(likelihood, scene)
    API.value_and_gradient(likelihood, values)
    for name in (:compute_log_likelihood, :compute_residuals, :compute_tapered_dof)
        precompile_call(name, likelihood, values)
    end
    predictions = precompile_call(:compute_predictions, likelihood, values)
    precompile_call(:compute_channel_correlation, data, WireDict(predictions[1]))
    precompile_call(:get_residual_layouts, likelihood)
    precompile_call(:get_residual_points, data)
    precompile_call(:get_pointwise_indices, data)
    precompile_call(:simulate_data, likelihood, values, 1)
    precompile_call(:compute_pointwise_log_likelihoods, Monitor(), likelihood, permutedims(values))
    curvature = Matrix(1.0I, length(values), length(values))
    anchor = WireDict(
        "center" => values, "level" => 0.0, "curvature" => curvature, "excess" => curvature
    )
    allowance = WireDict(
        "temperature" => 2.0, "level" => 0.0, "periods" => zero(values), "anchors" => Any[anchor]
    )
    precompile_call(:attach_allowance, likelihood, allowance)
    Likelihood(scene, ["star.diam"], data)([-1.0])
    return model_loglike(scene, data)
end

function precompile_posterior(@nospecialize(scene), data::OIData)
    likelihood, values = build_example_likelihood(scene, data)
    table = repeat([Int(UNIFORM) -10 10 0.1 0], length(values))
    table[2:2:end, 1] .= Int(ANGLE)
    posterior = precompile_call(:build_posterior, likelihood, table)
    objective = precompile_call(:build_map_objective, posterior)
    x = precompile_call(:unconstrain_values, posterior, values, 1.0e-4)
    fit_point = precompile_call(:convert_to_fit_coordinates, objective, values)[1]
    for (density, point) in ((posterior, x), (objective, fit_point))
        API.value_and_gradient(density, point)
        precompile_call(:compute_log_density, density, point)
        precompile_call(:constrain_points, density, permutedims(point))
        precompile_call(:compute_fit_residuals, density, point)
        precompile_call(:compute_jacobian, density, point, [0, 1])
    end
    precompile_call(:compute_value_derivatives, objective, fit_point)
    precompile_call(:compute_prior_curvature, posterior, x)
    factor = Matrix(1.0e-3I, length(x), length(x))
    whitened = precompile_call(:build_whitened_density, posterior, x, factor, 1)
    API.value_and_gradient(whitened, zero(x))
    precompile_call(:create_nutpie_chain, whitened, Monitor())
    return precompile_batches(objective, whitened, values)
end

if is_precompiling() && get(ENV, "VIRGIL_SKIP_WORKLOAD", "") != "1"
    let data = API.build_data(first(build_example_descriptions()))
        binary = System(star = UniformDisk(0.8), companion = PointSource(0.1, 6, 2))
        precompile_likelihood()
        foreach(example -> precompile_scene(example, data), build_example_scenes())
        precompile_terms(binary, data)
        precompile_posterior(binary, data)
        precompile_call(:evaluate_spectrum, PowerLaw(1.0), [2.0e-6])
        precompile_call(:render_image, zeros(8, 8), binary, 60.0, 2.0e-6, nothing)
        precompile_call(:get_thread_count)
        precompile_call(:get_unphysical_reason, UniformDisk(-1))
        model(binary, [1.0], [1.0], 2.0e-6)
        precompile_reparameterizations()
        precompile_expressions(binary)
        precompile_rings()
        precompile_lines()
        precompile_stars()
        precompile_orbits()
        precompile_modes(binary, data)
        precompile_companion_search(data)
        precompile_orbit_search()
        precompile_pixels(data)
        precompile_photometry(data)
        precompile_wire_format()
        empty!(CHUNKS.idle_items)
    end
end
