"""
One summand of the log-likelihood: interferometric data, a measurement or a regularizer.

Every term defines `compute_log_density(term, inputs::TermInputs{T})::T` for any number type `T`.
The gradient calls it with `T = Tracked`, so a term needs no adjoint of its own.

A term with data (`has_data`, the default) also defines the methods below. A subtype of
`GaussianTerm` inherits them all from one method, `predict_values`.

- `count_residuals(term)`
- `label_residuals(term)`: the names of its observables, each residual's index in those, and
  whether each residual is a degree of freedom.
- `fill_residuals!(residuals, term, inputs, for_least_squares)`: write the whitened residuals, and
  return c such that the log density is c - χ²/2.
- `predict_points(term, inputs)`: the model value of every point, by observable.
- `simulate_points(rng, term, inputs)`: the same, plus noise.
- `label_pointwise(term)`: the observable of each independent group of points.
- `compute_pointwise(term, inputs)`: the log density of each such group.
"""
abstract type LikelihoodTerm end

"""
The values at which a term is evaluated: the `scene`, the flat vector of its `parameters` and the
named ones, and the `noise` parameters. A term may use `workspace`, and up to `worker_count`
threads.
"""
struct TermInputs{T, W <: Workspace}
    scene::Any
    parameters::Vector{T}
    noise::Vector{T}
    workspace::W
    worker_count::Int
end

has_data(::LikelihoodTerm) = true

"`term`, with its paths located in the flat vector that `graph` describes."
link_term(term::LikelihoodTerm, @nospecialize(scene), ::ParameterGraph) = term

"Whether the `Allowance` for correlated residuals applies to `term`."
is_tempered(::LikelihoodTerm) = false

"Write the degrees of freedom that each residual loses at a visibility null. The default is none."
fill_tapered_dof!(dof::Vector{Float64}, ::LikelihoodTerm, ::TermInputs) = dof
