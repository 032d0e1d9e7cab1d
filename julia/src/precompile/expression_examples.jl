"The program of max(input, 0) (variable + 1)^0.1 + interp(variable), as Python sends it."
build_example_program() = WireDict(
    "input_count" => 1, "constants" => [0.0, 1.0, 0.1], "outputs" => [10],
    "instructions" => Any[
        Any["maximum", [1, 2]], Any["add", [0, 3]], Any["power", [6, 4]], Any["multiply", [5, 7]],
        Any["interp", [0, 2, 3, 2, 4]], Any["add", [8, 9]],
    ]
)

function build_expression_examples()
    program = parse_program(build_example_program())
    wrap(type, node, path, expression) = type(Template(node, Slot[(path, 0)]), Any[expression])
    chromatic = WavelengthExpression(program, [1.0], Any[])
    scene = System(
        rim = wrap(ChromaticComponent, ModulatedGaussianRim(2, 1, 30, 10), "diam", chromatic),
        star = wrap(ChromaticComponent, PowerLawLimbDarkenedDisk(1, 0.1), "alpha", chromatic),
        disk = wrap(ChromaticComponent, GaussianDisk(1), "sigma", chromatic),
        point = wrap(ChromaticComponent, PointSource(chromatic, 1, 1), "dra", chromatic),
        halo = Resolved(wrap(ChromaticSpectrum, PowerLaw(1.0), "index", chromatic))
    )
    return Any[wrap(TimeVaryingScene, scene, "halo.flux.ratio", TimeExpression(program, [1.0]))]
end

"Add a measurement and a constraint of the parameter star.diam of `scene`."
function add_expression_terms!(likelihood::Likelihood, @nospecialize(scene))
    program, slots = build_example_program(), Any[Any["star.diam", 0]]
    expression = precompile_call(:build_scene_expression, program, slots)
    named = WireDict("size" => [1.0])
    graph = precompile_call(:build_graph, scene, named, program, Any[Any["\$size", 0]], slots)
    measurement = precompile_call(:build_measurement_term, "", expression, 1.0, 0.1, 0.0)
    for term in (measurement, precompile_call(:build_constraint_term, "", expression))
        push!(likelihood.scenes, LinkedScene(scene, term, (;), Links(), graph))
    end
    return precompile_call(:apply_graph, scene, graph)
end

function precompile_expressions(@nospecialize(scene))
    likelihood = Likelihood(LinkedScene[], 1)
    add_expression_terms!(likelihood, scene)
    precompile_call(:compute_residual_rows, likelihood, ones(1, 1))
    precompile_call(:get_derived_paths, scene)
    precompile_call(:build_node, build_example_program())
    return precompile_call(:evaluate_program, build_example_program(), ones(1, 1))
end
