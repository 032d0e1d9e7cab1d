using Distributions: Beta, Gamma, LogNormal, LogUniform, Normal, Uniform, logpdf, truncated
using LogDensityProblems: LogDensityOrder, capabilities, dimension
using LogDensityProblems: logdensity, logdensity_and_gradient

@test capabilities(LIKELIHOOD) == LogDensityOrder{1}()
@test dimension(LIKELIHOOD) == 3
@test logdensity(LIKELIHOOD, X) == VALUE
@test is_close(logdensity_and_gradient(LIKELIHOOD, view(X, :))[2], GRADIENT)

@testset "the density is likelihood × prior × Jacobian" for priors in (
        Any[Uniform(0.1, 3), LogUniform(1.0e-3, 1), Normal(2, 5)],
        Any[LogNormal(0, 0.5), Beta(2, 5), truncated(Normal(2, 5), -1, 9)],
        Any[truncated(Normal(1, 2); lower = 0), Uniform(), truncated(Normal(2, 5); upper = 4)],
    )
    posterior = Posterior(build_binary(X...), PATHS .=> priors, DATA)
    x = Virgil.unconstrain(posterior, X)
    @test Virgil.constrain(posterior, x) ≈ X
    partials = compute_differences(x -> sum(Virgil.constrain(posterior, x)), x)
    expected = sum(logpdf.(priors, X)) + sum(log ∘ abs, partials)
    @test logdensity(posterior, x) - VALUE ≈ expected atol = 1.0e-7
    gradient = logdensity_and_gradient(posterior, x)[2]
    @test is_close(gradient, compute_differences(posterior, x))
end

let priors = ["u" => Normal(), "diam" => Uniform(0, 2)]
    @test dimension(Posterior(LimbDarkenedDisk(1.0, [0.1, 0.2]), priors, DATA)) == 3
end

build_posterior(priors...) = Posterior(build_binary(X...), [priors...], DATA)

@test_throws "got Gamma" build_posterior("star.diam" => Gamma())
@test_throws "no parameter star.size" build_posterior("star.size" => Normal())
@test_throws "more than one prior" build_posterior("comp.dra" => Normal(), "comp.dra" => Normal())
