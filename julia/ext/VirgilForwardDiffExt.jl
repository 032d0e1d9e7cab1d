"""
ForwardDiff's duals propagate through all of Virgil's primal code. First derivatives of a
log-likelihood use the package's adjoint instead, which needs no compilation and costs one gradient
for any number of chunks.
"""
module VirgilForwardDiffExt

using ForwardDiff: Dual, partials, value
using Virgil: Virgil, Likelihood, project_gradient, value_and_gradient

@inline Virgil.primal(x::Dual) = Virgil.primal(value(x))

struct Evaluation
    likelihood::Likelihood
    x::Vector{Float64}
    value::Float64
    gradient::Vector{Float64}
end

const CACHE_SIZE = 8  # a model may sum several likelihoods

"Return the evaluation at `x`, from a task-local cache if another chunk has just computed it."
function evaluate_cached(likelihood::Likelihood, x::Vector{Float64})
    cache = get!(() -> Evaluation[], task_local_storage(), Evaluation)::Vector{Evaluation}
    for entry in cache
        entry.likelihood === likelihood && entry.x == x && return entry
    end
    length(cache) == CACHE_SIZE && pop!(cache)
    return first(pushfirst!(cache, Evaluation(likelihood, x, value_and_gradient(likelihood, x)...)))
end

function Virgil.compute_log_likelihood(
        likelihood::Likelihood, x::Vector{Dual{Tag, Float64, N}}
    ) where {Tag, N}
    evaluation = evaluate_cached(likelihood, value.(x))
    derivatives = ntuple(Val(N)) do k
        project_gradient(evaluation.gradient, (partials(element, k) for element in x))
    end
    return Dual{Tag}(evaluation.value, derivatives)
end

end
