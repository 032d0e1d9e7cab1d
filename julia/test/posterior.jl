using Test
using Virgil
using Virgil: Prior

const PRIORS = (
    Prior(Virgil.UNIFORM, 0.0, 2.0, 0.0, 0.0), Prior(Virgil.LOG_UNIFORM, 0.1, 2.0, 0.0, 0.0),
    Prior(Virgil.NORMAL, -Inf, Inf, 1.0, 2.0), Prior(Virgil.NORMAL, 0.0, Inf, 1.0, 2.0),
    Prior(Virgil.NORMAL, 0.0, 2.0, 1.0, 2.0), Prior(Virgil.LOG_NORMAL, 0.0, Inf, 0.0, 0.5),
    Prior(Virgil.BETA, 0.0, 1.0, 2.0, 5.0), Prior(Virgil.ISOTROPIC, 0.0, 90.0, 0.0, 0.0),
)

@testset "both coordinate systems give one $(prior.kind) density" for prior in PRIORS
    x = only(Virgil.unconstrain(prior, 0.3, 1.0e-12))
    value, log_density = Virgil.constrain(prior, Virgil.seed_coordinate(x))
    @test value.value ≈ 0.3
    @test log_density.value - log(value.partials[1]) ≈ Virgil.compute_log_prior(prior, 0.3)
end
