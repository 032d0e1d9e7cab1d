# Radial velocities and relative positions of the orbit at `path` in a scene.

const OFFSET_PRIOR_WIDTH = 200.0  # km/s; it affects only the evidence

function predict_velocities(@nospecialize(scene), path, anchor::Float64, times, ::Type{T}) where {T}
    return map_orbit(scene, path, times, T) do orbit, mjd
        compute_velocities(orbit, anchor, mjd)
    end::Vector{T}
end

function predict_offsets(@nospecialize(scene), path, is_barycentric, times, ::Type{T}) where {T}
    return map_orbit(scene, path, times, T) do orbit, mjd
        compute_offsets(orbit, is_barycentric, mjd)
    end::Vector{NTuple{2, T}}
end

"""
Radial velocities (km/s). `rows` has the indices of the primary's points, then the secondary's.

The model adds `fixed_offsets`. The points of each of `offset_groups` share an unknown offset with a
flat prior. It is marginalised analytically, and the predictions include its best value.
"""
struct VelocityTerm <: GaussianTerm
    observable::String
    values::Vector{Float64}
    errors::Vector{Float64}
    path::Vector{Symbol}
    times::Vector{Float64}
    rows::NTuple{2, Vector{Int}}
    fixed_offsets::Vector{Float64}
    offset_groups::Vector{Vector{Int}}
end

sum_weights(term::VelocityTerm, group::Vector{Int}) = sum(i -> term.errors[i]^-2, group)

function predict_values(term::VelocityTerm, inputs::TermInputs{T}) where {T}
    velocities = Vector{T}(undef, length(term.times))
    for (rows, anchor) in zip(term.rows, (0.0, 1.0))
        isempty(rows) && continue
        velocities[rows] = predict_velocities(inputs.scene, term.path, anchor, term.times[rows], T)
    end
    map!(+, velocities, velocities, term.fixed_offsets)
    for group in term.offset_groups
        offset = zero(T)
        for i in group
            offset += (term.values[i] - velocities[i]) * term.errors[i]^-2
        end
        offset /= sum_weights(term, group)
        for i in group
            velocities[i] += offset
        end
    end
    return velocities
end

"Each point's log normalisation, with an equal part of the integral over its group's offset."
function compute_log_normalizations(term::VelocityTerm)
    constants = map(compute_log_normalization, term.errors)
    for group in term.offset_groups
        log_volume = log(sqrt(2π / sum_weights(term, group)) / OFFSET_PRIOR_WIDTH)
        foreach(i -> constants[i] += log_volume / length(group), group)
    end
    return constants
end

compute_pointwise(term::VelocityTerm, inputs::TermInputs) =
    compute_log_normalizations(term) .- compute_whitened(term, inputs) .^ 2 ./ 2

function fill_residuals!(residuals::Vector, term::VelocityTerm, inputs::TermInputs, ::Bool)
    copyto!(residuals, compute_whitened(term, inputs))
    return sum(compute_log_normalizations(term))
end

# Each offset absorbs one degree of freedom, which its points share by weight.
function fill_tapered_dof!(dof::Vector{Float64}, term::VelocityTerm, ::TermInputs)
    for group in term.offset_groups
        total_weight = sum_weights(term, group)
        foreach(i -> dof[i] = term.errors[i]^-2 / total_weight, group)
    end
    return dof
end

"""
Offsets of the secondary from the primary (mas); see `compute_offsets`. Each of `factors` has the
elements (1, 1), (2, 1) and (2, 2) of the Cholesky factor of a covariance of `dra` and `ddec`.
"""
struct AstrometryTerm <: LikelihoodTerm
    path::Vector{Symbol}
    is_barycentric::Bool
    times::Vector{Float64}
    dra::Vector{Float64}
    ddec::Vector{Float64}
    factors::Vector{NTuple{3, Float64}}
end

"The `factors` entry of the covariance with these elements."
function factor_covariance(east::Float64, cross::Float64, north::Float64)
    slope = cross / sqrt(east)
    return (sqrt(east), slope, sqrt(north - slope^2))
end

predict_offsets(term::AstrometryTerm, inputs::TermInputs{T}) where {T} =
    predict_offsets(inputs.scene, term.path, term.is_barycentric, term.times, T)

"The residuals of each `dra`, and then those of each `ddec` given its `dra`."
function compute_whitened(term::AstrometryTerm, inputs::TermInputs{T}) where {T}
    count = length(term.times)
    residuals = Vector{T}(undef, 2count)
    for (i, (dra, ddec)) in enumerate(predict_offsets(term, inputs))
        east, cross, north = term.factors[i]
        residuals[i] = (dra - term.dra[i]) / east
        residuals[count + i] = (ddec - term.ddec[i] - cross * residuals[i]) / north
    end
    return residuals
end

compute_log_normalization((east, _, north)::NTuple{3, Float64}) = -log(2π * east * north)

function compute_pointwise(term::AstrometryTerm, inputs::TermInputs{T}) where {T}
    residuals, count = compute_whitened(term, inputs), length(term.times)
    return T[
        compute_log_normalization(factor) - (residuals[i]^2 + residuals[count + i]^2) / 2
            for (i, factor) in enumerate(term.factors)
    ]
end

compute_log_density(term::AstrometryTerm, inputs::TermInputs) = sum(compute_pointwise(term, inputs))

function fill_residuals!(residuals::Vector, term::AstrometryTerm, inputs::TermInputs, ::Bool)
    copyto!(residuals, compute_whitened(term, inputs))
    return sum(compute_log_normalization, term.factors)
end

count_residuals(term::AstrometryTerm) = 2 * length(term.times)
label_pointwise(term::AstrometryTerm) = fill("position", length(term.times))

function label_residuals(term::AstrometryTerm)
    count = length(term.times)
    return ["dra", "ddec"], vcat(fill(1, count), fill(2, count)), fill(true, 2count)
end

function predict_points(term::AstrometryTerm, inputs::TermInputs)
    offsets = predict_offsets(term, inputs)
    return Dict("dra" => map(first, offsets), "ddec" => map(last, offsets))
end

function simulate_points(rng::AbstractRNG, term::AstrometryTerm, inputs::TermInputs)
    points = predict_points(term, inputs)
    for (i, (east, cross, north)) in enumerate(term.factors)
        deviate = randn(rng)
        points["dra"][i] += east * deviate
        points["ddec"][i] += cross * deviate + north * randn(rng)
    end
    return points
end
