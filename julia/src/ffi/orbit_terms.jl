# An orbit is addressed by its dotted path, which is empty if the scene is the orbit itself.

split_orbit_path(path::String) =
    Symbol[Symbol(name) for name in split(path, '.'; keepempty = false)]

@api function build_velocity_term(
        path::String, times::Vector{Float64}, values::Vector{Float64}, errors::Vector{Float64},
        is_secondary::Vector{Bool}, fixed_offsets::Vector{Float64}, offset_indices::Vector{Int}
    )
    rows = (findall(!, is_secondary), findall(is_secondary))
    groups = Vector{Int}[findall(==(k), offset_indices) for k in 0:maximum(offset_indices)]
    filter!(!isempty, groups)
    return VelocityTerm(
        "rv", values, errors, split_orbit_path(path), times, rows, fixed_offsets, groups
    )
end

@api function build_astrometry_term(
        path::String, is_barycentric::Bool, times::Vector{Float64}, dra::Vector{Float64},
        ddec::Vector{Float64}, covariances::Matrix{Float64}
    )
    factors = [
        factor_covariance(covariances[i, 1], covariances[i, 2], covariances[i, 3])
            for i in eachindex(times)
    ]
    return AstrometryTerm(split_orbit_path(path), is_barycentric, times, dra, ddec, factors)
end

@api function compute_orbit_motion(
        @nospecialize(scene), path::String, is_barycentric::Bool, times::Vector{Float64}
    )
    node, names = promote_and_validate(scene), split_orbit_path(path)
    offsets = predict_offsets(node, names, is_barycentric, times, Float64)
    columns = Any[map(first, offsets), map(last, offsets)]
    (; orbit) = find_orbit_at(evaluate_at_time(node, get(times, 1, 0.0)), names, Float64)
    for (amplitude, anchor) in zip(get_amplitudes(orbit), (0.0, 1.0))
        velocities = predict_velocities(node, names, anchor, times, Float64)
        push!(columns, amplitude === nothing ? fill!(velocities, NaN) : velocities)
    end
    return columns
end

@api compute_motion_changes
