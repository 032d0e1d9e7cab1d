"Run every entry point of the companion search once."
function precompile_companion_search(data::OIData)
    likelihood, x = build_example_likelihood(System(star = UniformDisk(0.8)), data)
    n, axis = length(get_residual_layout(data).observable), [3.0, 2.0, 1.0]
    scan = precompile_call(:build_companion_scan, likelihood, x, x, Matrix(1.0I, n + 1, 1), [0.0])
    scan_arguments = (Monitor(), scan, axis, axis)
    precompile_call(:fit_companion_fluxes, scan_arguments..., 1.0e-3, 1.0)
    precompile_call(:compute_injected_fluxes, scan_arguments..., 3.0, 1.0e-3, 1.0)
    roles, loadings, clusters = fill(SEARCHED_CELL_ROLE, 3, 3), ones(n, 1), fill(1, n, 1)
    precompile_call(:run_null_searches, scan_arguments..., roles, 1.0e-3, loadings, clusters, 4, 0)
    return
end

"Run every entry point of the mode search once."
function precompile_modes(@nospecialize(scene), data::OIData)
    likelihood, values = build_example_likelihood(scene, data)
    prior_table = repeat(Float64[Int(UNIFORM) -10 10 0 0], length(values))
    posterior = MapObjective(API.build_posterior(likelihood, prior_table))
    groups = zero(get_residual_layout(data).observable)
    cost = precompile_call(:build_search_cost, posterior, groups, [10.0], [1])
    points = repeat(permutedims(to_fit_coordinate.(posterior.priors, values)), 2 * POINTS_PER_TASK)
    precompile_call(:evaluate_costs, Monitor(), cost, points)
    precompile_call(:evaluate_search_residuals, cost, points[1:2, :])
    precompile_call(:minimize_costs, Monitor(), cost, points[1:2, :], [0, 1], 2, 1.0e-3)
    return
end
