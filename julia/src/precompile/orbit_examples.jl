function build_orbit_examples()
    orbit = KeplerOrbit(300, 40, 0.3, 50, 60, 120, 8, 60000)
    rim = ModulatedGaussianRim(2, 1, 0, 0, 0.5, 0)
    cone = TruncatedCone(1, 50, 1, 1, 1; az_amps = 0.5, az_pas = 0)
    scene = System(
        a = Attached(Rotated(PointSource(), 10), orbit),
        b = Attached(EllipticalGaussian(1, 0.5), orbit, 0.4, (pa = "line_pa",), (pa = 10,)),
        c = Attached(rim, orbit, "primary", (inc = "apparent_inc", az_pas = "line_pa")),
        d = Attached(cone, orbit, 0.8, (tilt = "line_tilt", az_pas = "node_pa"))
    )
    return Any[scene, build_triple_example()]
end

function build_triple_example()
    inner = KeplerOrbit(3, 1, 0.3, 50, 60, 120, 2, 60000; k_primary = 30, k_secondary = 40)
    outer = KeplerOrbit(90, 4, 0.3, 50, 60, 120, 8, 60000; k_primary = 3, parallax = 5)
    line, nodes = GaussianLine(0.5, 1.6e-6, 1.0e-7), Nodes([1, 2], [1.0e-6, 3.0e-6])
    return System(
        a = Attached(PointSource(Sum(; continuum = 1, line)), "b", "primary"),
        b = Attached(PointSource(nodes), inner), c = Attached(PointSource(), outer)
    )
end

"The likelihood of velocities and positions of the orbit at `path`, and its parameters."
function build_orbit_likelihood(@nospecialize(scene), path::String)
    times, values = [60001.0, 60050.0, 60090.0], [1.0, 2.0, 3.0]
    terms = Any[
        precompile_call(
            :build_velocity_term, path, times, values, values, [true, false, false], values,
            [-1, 0, 0]
        ),
        precompile_call(
            :build_astrometry_term, path, false, times, values, values, [values 0values values]
        ),
    ]
    links = WireDict(name => collect(range .- 1) for (name, range) in parameter_paths(scene))
    entries = Any[Any[scene, ParameterGraph(scene), term, WireDict(), links] for term in terms]
    x = parameter_values(scene)
    precompile_call(:compute_orbit_motion, scene, path, false, times)
    return precompile_call(:build_likelihood, entries, Any[], length(x)), x
end

function precompile_orbit_terms()
    build_orbit(period; options...) = KeplerOrbit(period, 4, 0.3, 50, 60, 120, 8, 60000; options...)
    pair = System(a = PointSource(), b = Attached(PointSource(), build_orbit(9; k_primary = 3)))
    inner = Attached(PointSource(), build_orbit(3; k_primary = 3, k_secondary = 4))
    outer = Attached(pair, build_orbit(300; k_primary = 3, parallax = 5, omega_dot = 0.1))
    problems = (
        (System(a = PointSource(), b = inner, c = outer), "c.orbit"),
        (build_orbit(9; parallax = 5), ""), (build_orbit(9; k_secondary = 3, parallax = 5), ""),
    )
    for (scene, path) in problems
        likelihood, x = build_orbit_likelihood(precompile_call(:build_node, to_spec(scene)), path)
        API.value_and_gradient(likelihood, x)
        for name in (
                :compute_log_likelihood, :compute_residuals, :compute_tapered_dof,
                :compute_predictions,
            )
            precompile_call(name, likelihood, x)
        end
        precompile_call(:get_unphysical_reason, scene)
        precompile_call(:get_residual_layouts, likelihood)
        precompile_call(:simulate_data, likelihood, x, 1)
        precompile_call(:compute_derived_values, likelihood, permutedims(x))
        precompile_call(:compute_pointwise_log_likelihoods, Monitor(), likelihood, permutedims(x))
    end
    return
end

function precompile_orbits()
    precompile_orbit_terms()
    precompile_call(:compute_motion_changes, build_triple_example(), 60000.0)
    components = first(build_orbit_examples()).components.parts
    for attached in components
        precompile_call(:compute_snapshot, attached, 60000.0)
        precompile_call(:compute_orbit_frame, attached.orbit, [60000.0])
    end
    tape, cone = Tape(), last(components)
    epochs = collect(60000.0 .+ (1:(2 * EPOCHS_PER_CHUNK)))
    parameters = Tracked[track_variable!(tape, x) for x in parameter_values(cone)]
    compute_emission(
        replace_parameters(cone, parameters), Context{Tracked}([2.0e-6]; epochs, tape.arena)
    )
    return reset_adjoints!(tape), run_reverse_pass!(tape)
end
