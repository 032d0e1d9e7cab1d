"Run every entry point of the orbit search once."
function precompile_orbit_search()
    epochs, peaks = [0.0 0 -9 1; 3 0 -9 1], [1.0 2 0.01 0 0.01 1; -2 1 0.01 0 0.01 1]
    velocities = [0.0 5 1 0 0; 3 -5 1 0 0]
    arguments = (epochs, peaks, 2.0, [0.1, 100.0], velocities, 5.0, 30.0)
    problem = precompile_call(:build_orbit_problem, arguments...)
    cells = repeat([0.1 0.2 0.3], 2 * ORBIT_CELLS_PER_TASK)
    precompile_call(:score_orbit_cells, Monitor(), problem, cells, [0.01, 0.1, 0.1])
    precompile_call(:draw_orbits, Monitor(), problem, cells, collect(axes(cells, 1)))
    return
end
