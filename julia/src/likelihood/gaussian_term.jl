"""
A term of independent points with Gaussian errors. It has the fields `observable::String`,
`values::Vector{Float64}` and `errors::Vector{Float64}`, and defines
`predict_values(term, inputs::TermInputs{T})::Vector{T}`.
"""
abstract type GaussianTerm <: LikelihoodTerm end

compute_whitened(term::GaussianTerm, inputs::TermInputs) =
    (predict_values(term, inputs) .- term.values) ./ term.errors

compute_log_normalization(error::Float64) = -log(error) - log(2π) / 2

compute_pointwise(term::GaussianTerm, inputs::TermInputs) =
    compute_log_normalization.(term.errors) .- compute_whitened(term, inputs) .^ 2 ./ 2

compute_log_density(term::GaussianTerm, inputs::TermInputs) = sum(compute_pointwise(term, inputs))

function fill_residuals!(residuals::Vector, term::GaussianTerm, inputs::TermInputs, ::Bool)
    copyto!(residuals, compute_whitened(term, inputs))
    return sum(compute_log_normalization, term.errors)
end

count_residuals(term::GaussianTerm) = length(term.values)
label_pointwise(term::GaussianTerm) = fill(term.observable, length(term.values))
label_residuals(term::GaussianTerm) =
    ([term.observable], ones(Int, length(term.values)), fill(true, length(term.values)))

predict_points(term::GaussianTerm, inputs::TermInputs) =
    Dict(term.observable => predict_values(term, inputs))

function simulate_points(rng::AbstractRNG, term::GaussianTerm, inputs::TermInputs)
    noise = term.errors .* randn(rng, length(term.errors))
    return Dict(term.observable => predict_values(term, inputs) .+ noise)
end
