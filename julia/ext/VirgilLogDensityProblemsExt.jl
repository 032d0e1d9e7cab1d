"A `Likelihood` and a `Posterior` are log-density problems that supply their own gradients."
module VirgilLogDensityProblemsExt

using LogDensityProblems: LogDensityProblems, LogDensityOrder
using Virgil: Density, value_and_gradient

LogDensityProblems.capabilities(::Type{<:Density}) = LogDensityOrder{1}()
LogDensityProblems.dimension(density::Density) = density.dimension
LogDensityProblems.logdensity(density::Density, x) = density(x)
LogDensityProblems.logdensity_and_gradient(density::Density, x) = value_and_gradient(density, x)

end
