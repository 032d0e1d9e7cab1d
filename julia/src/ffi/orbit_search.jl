# Entry points of the orbit search. Indices are 0-based, and each row of `cells` is the frequency,
# phase and eccentricity of an `OrbitCell`.

"""
The rows of `epochs` are (time, time spread, log outlier density, peak count). Those of `peaks` are
the fields of each `PositionPeak`, in order of epoch. Those of `velocities` are (time, value, error,
1 for the secondary, instrument index).
"""
@api function build_orbit_problem(
        epochs::Matrix{Float64}, peaks::Matrix{Float64}, mean_separation::Float64,
        axis_range::Vector{Float64}, velocities::Matrix{Float64}, half_range::Float64,
        amplitude_scale::Float64
    )
    initialize_position_table!()
    position_epochs, row = PositionEpoch[], 0
    for k in axes(epochs, 1)
        rows = row .+ (1:Int(epochs[k, 4]))
        epoch_peaks = [PositionPeak(ntuple(j -> peaks[i, j], Val(6))...) for i in rows]
        push!(position_epochs, PositionEpoch(epochs[k, 1], epochs[k, 2], epochs[k, 3], epoch_peaks))
        row += length(rows)
    end
    is_secondary = Bool[flag != 0 for flag in velocities[:, 4]]
    instruments = Int[index + 1 for index in velocities[:, 5]]
    series = VelocitySeries(
        velocities[:, 1], velocities[:, 2], velocities[:, 3], is_secondary, instruments,
        maximum(instruments; init = 0), (!all(is_secondary), any(is_secondary)), amplitude_scale
    )
    return OrbitProblem(
        position_epochs, mean_separation, (axis_range[1], axis_range[2]), series, half_range
    )
end

@api function score_orbit_cells(
        monitor::Monitor, problem::OrbitProblem, cells::Matrix{Float64}, widths::Vector{Float64}
    )
    scores, spreads = zeros(size(cells, 1)), (widths[1], widths[2], widths[3]) ./ sqrt(12)
    for_each_orbit_cell(monitor, problem, length(scores)) do row, workspace
        cell = OrbitCell(cells[row, 1], cells[row, 2], cells[row, 3], spreads)
        scores[row] = score_orbit_cell(workspace, problem, cell)
    end
    return scores
end

"""
Return for each row the log weight, (a_mas, inc, omega, Omega, k_primary, k_secondary), the zero
point of each instrument, and each epoch's peak index, which is -1 for an outlier.
"""
@api function draw_orbits(
        monitor::Monitor, problem::OrbitProblem, cells::Matrix{Float64}, seeds::Vector{Int}
    )
    row_count = size(cells, 1)
    log_weights, elements = zeros(row_count), zeros(row_count, 6)
    zero_points = zeros(row_count, problem.velocities.instrument_count)
    peak_indices = zeros(Int, row_count, length(problem.epochs))
    for_each_orbit_cell(monitor, problem, row_count) do row, workspace
        rng = Xoshiro(seeds[row])
        cell = OrbitCell(cells[row, 1], cells[row, 2], cells[row, 3], (0.0, 0.0, 0.0))
        log_weights[row], draw = draw_orbit(rng, workspace, problem, cell)
        (; a_mas, cos_inc, omega, Omega, amplitudes, squared_velocity_scale) = draw
        angles = mod.(rad2deg.((acos(cos_inc), omega, Omega)), 360)
        elements[row, :] .= (a_mas, angles..., amplitudes...)
        for instrument in axes(zero_points, 2)
            zero_points[row, instrument] = draw_zero_point(
                rng, workspace.velocities, instrument, omega, amplitudes, squared_velocity_scale
            )
        end
        peak_indices[row, :] .= workspace.peak_indices .- 1
    end
    return Any[log_weights, elements, zero_points, peak_indices]
end
