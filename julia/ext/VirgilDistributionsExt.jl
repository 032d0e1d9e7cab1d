"Priors from Distributions.jl for `Posterior(scene, priors, data)`."
module VirgilDistributionsExt

using Distributions: Beta, LogNormal, LogUniform, Normal, Truncated, Uniform, params
using Virgil: Virgil, Prior

build_prior(kind, low, high, a = 0, b = 0) = Prior(kind, Float64.((low, high, a, b))...)

Virgil.convert_to_prior(d::Uniform) = build_prior(Virgil.UNIFORM, extrema(d)...)
Virgil.convert_to_prior(d::LogUniform) = build_prior(Virgil.LOG_UNIFORM, extrema(d)...)
Virgil.convert_to_prior(d::Normal) = build_prior(Virgil.NORMAL, -Inf, Inf, params(d)...)
Virgil.convert_to_prior(d::Truncated{<:Normal}) =
    build_prior(Virgil.NORMAL, extrema(d)..., params(d.untruncated)...)
Virgil.convert_to_prior(d::LogNormal) = build_prior(Virgil.LOG_NORMAL, 0, Inf, params(d)...)
Virgil.convert_to_prior(d::Beta) = build_prior(Virgil.BETA, 0, 1, params(d)...)

end
