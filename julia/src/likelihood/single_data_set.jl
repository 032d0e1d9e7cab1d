function Likelihood(
        @nospecialize(scene::Component), paths, data::OIData; noise = (;), method::Symbol = :auto
    )
    ranges, links, dimension = parameter_paths(scene), Links(), 0
    for path in paths
        count = length(get(ranges, path, 1:1))
        push!(links, path => collect((dimension + 1):(dimension + count)))
        dimension += count
    end
    term = InterferometricTerm(scene, data, method)
    return Likelihood([LinkedScene(scene, term, noise, links)], dimension)
end

"A likelihood in which every parameter of `scene` and `noise` is free, and their values."
function build_full_likelihood(@nospecialize(scene), data::OIData, noise)
    values = vcat(parameter_values(scene), build_noise_vector(noise))
    paths = first.(sort!(collect(parameter_paths(scene)); by = pair -> first(pair.second)))
    return Likelihood(scene, vcat(paths, "noise." .* NOISE_NAMES), data), values
end

"""
    model_loglike(scene, data; noise...) -> Real

The normalised log-likelihood of `data`. In a Turing model, write
`Turing.@addlogprob! model_loglike(scene, data)`. For many evaluations or many parameters, build a
[`Likelihood`](@ref) once.

# Arguments
- `scene`: a component, whose parameters may have any real number type.
- `data`: an `OIData`.
- `noise`: noise parameters by name, such as `v2_scale = 2`. The default is the quoted errors.
"""
model_loglike(@nospecialize(scene::Component), data::OIData; noise...) =
    compute_log_likelihood(build_full_likelihood(scene, data, noise)...)

"""
    whitened_residuals(scene, data; noise...) -> Vector

The residuals whose sum of squares is χ².

# Arguments
- `scene`, `data`, `noise`: as for [`model_loglike`](@ref).
"""
whitened_residuals(@nospecialize(scene::Component), data::OIData; noise...) =
    compute_residuals(build_full_likelihood(scene, data, noise)...)[1]
