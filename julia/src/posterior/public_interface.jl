"A log density of one vector, with a hand-written adjoint."
const Density = Union{Likelihood, Posterior}

"""
    value_and_gradient(density, x) -> (Float64, Vector{Float64})

Return the value of a [`Likelihood`](@ref) or a [`Posterior`](@ref) at `x`, and its gradient from
the package's adjoint.
"""
function value_and_gradient(density::Density, x::AbstractVector{<:Real})
    gradient = Vector{Float64}(undef, length(x))
    return value_and_gradient!(gradient, density, Vector{Float64}(x)), gradient
end

"Return `gradient` ⋅ `direction`. A zero in `direction` cancels an infinite derivative."
project_gradient(gradient::Vector{Float64}, direction) =
    sum(((partial, dx),) -> iszero(dx) ? 0.0 : partial * dx, zip(gradient, direction); init = 0.0)

"""
    constrain(posterior, x) -> Vector

Return the parameter values at the unconstrained coordinates `x`, in the order of the priors.
"""
constrain(posterior::Posterior, x::AbstractVector{<:Real}) =
    compute_parameters(posterior, float.(x))[1]

"""
    unconstrain(posterior, values, margin=1e-12) -> Vector{Float64}

Return the unconstrained coordinates of the parameter `values`: the inverse of `constrain`. Each
value is first moved at least the fraction `margin` of its prior's range from a bound.
"""
function unconstrain((; priors)::Posterior, values::AbstractVector{<:Real}, margin = 1.0e-12)
    check_length(values, length(priors))
    x = Float64[]
    for (prior, value) in zip(priors, values)
        append!(x, unconstrain(prior, Float64(value), margin))
    end
    return x
end

"""
    Posterior(scene, priors, data; noise=(;)) -> Posterior

Return the posterior as a log density in unconstrained coordinates. It supports `posterior(x)` and
the LogDensityProblems interface. `Virgil.constrain(posterior, x)` returns the parameter values.

# Arguments
- `scene::Component`: the model, which supplies the values of the fixed parameters.
- `priors`: a vector of `path => distribution` pairs, such as `"star.diam" => Uniform(0.1, 3)`, in
  the units of each parameter. A distribution is a `Uniform`, `LogUniform`, `Normal` (truncated or
  not), `LogNormal` or `Beta` from Distributions.jl. The prior of an array applies to each element.
- `data::OIData`: the observations.
- `noise=(;)`: fixed noise parameters by name, such as `(; v2_scale = 1.5)`.
"""
function Posterior(
        @nospecialize(scene::Component), priors::AbstractVector{<:Pair}, data::OIData; noise = (;)
    )
    paths, ranges = String[first(pair) for pair in priors], parameter_paths(scene)
    allunique(paths) || throw_input_error("a path has more than one prior in ", join(paths, ", "))
    scalar_priors =
        Prior[convert_to_prior(prior) for (path, prior) in priors for _ in get(ranges, path, 1:1)]
    return Posterior(Likelihood(scene, paths, data; noise), scalar_priors)
end

"Return the `Prior` equal to `distribution`. The Distributions extension adds the methods."
convert_to_prior(@nospecialize(distribution)) = throw_input_error(
    "priors must be Uniform, LogUniform, Normal, truncated Normal, LogNormal or Beta, got ",
    nameof(typeof(distribution)), "; use a Turing model for other distributions"
)

function Base.show(io::IO, density::Density)
    likelihood = density isa Posterior ? density.likelihood : density
    count = density isa Posterior ? length(density.priors) : density.dimension
    print(io, nameof(typeof(density)), "(", count, count == 1 ? " parameter" : " parameters")
    foreach(term -> print(io, ", ", term), get_data_terms(likelihood))
    return print(io, ")")
end
