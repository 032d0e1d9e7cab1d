using Turing

@testset "only the documented name is exported by both packages" begin
    @test intersect(names(Virgil), names(Turing)) == [:VonMises]
end

@model function binary_model(data)
    diam ~ Uniform(0.1, 3)
    flux ~ LogUniform(1.0e-3, 1)
    dra ~ Normal(2, 5)
    @addlogprob! model_loglike(build_binary(diam, flux, dra), data)
end

@testset "a likelihood in a user's model" begin
    log_prior = sum(logpdf.([Uniform(0.1, 3), LogUniform(1.0e-3, 1), Normal(2, 5)], X))
    values = (diam = X[1], flux = X[2], dra = X[3])
    @test logjoint(binary_model(DATA), values) ≈ VALUE + log_prior
end
