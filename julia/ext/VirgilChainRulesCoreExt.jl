"The adjoint of a `Likelihood` or a `Posterior` as ChainRules, for Zygote and similar packages."
module VirgilChainRulesCoreExt

using ChainRulesCore: ChainRulesCore, AbstractZero, NoTangent, ProjectTo, unthunk
using Virgil: Density, project_gradient, value_and_gradient

function ChainRulesCore.rrule(density::Density, x::AbstractVector{<:Real})
    value, gradient = value_and_gradient(density, x)
    project = ProjectTo(x)
    density_pullback(value_bar) = NoTangent(), project(unthunk(value_bar) * gradient)
    return value, density_pullback
end

function ChainRulesCore.frule((_, direction), density::Density, x::AbstractVector{<:Real})
    direction isa AbstractZero && return density(x), direction
    value, gradient = value_and_gradient(density, x)
    return value, project_gradient(gradient, unthunk(direction))
end

end
