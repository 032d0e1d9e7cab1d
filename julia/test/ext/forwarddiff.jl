using ForwardDiff: ForwardDiff

@test is_close(ForwardDiff.gradient(LIKELIHOOD, X), GRADIENT)
@test is_close(ForwardDiff.gradient(x -> model_loglike(build_binary(x...), DATA), X), GRADIENT)

@testset "derivatives with respect to noise parameters" begin
    compute_loglike(scale) = model_loglike(build_binary(X...), DATA; v2_scale = scale)
    expected = only(compute_differences(compute_loglike ∘ only, [1.5]))
    @test is_close(ForwardDiff.derivative(compute_loglike, 1.5), expected)
end

@testset "chunks share one gradient" begin
    config = ForwardDiff.GradientConfig(LIKELIHOOD, X, ForwardDiff.Chunk{1}())
    compute_chunked_gradient(x) = ForwardDiff.gradient(LIKELIHOOD, x, config)
    evaluations = task_local_storage(Base.get_extension(Virgil, :VirgilForwardDiffExt).Evaluation)
    empty!(evaluations)
    @test is_close(compute_chunked_gradient(X), GRADIENT)
    @test !is_close(compute_chunked_gradient(X .+ 0.01), GRADIENT)
    @test length(evaluations) == 2
end

@testset "unphysical values give -Inf" begin
    @test ForwardDiff.value(LIKELIHOOD([ForwardDiff.Dual(-1.0, 1.0), 0.2, 3.0])) == -Inf
end

@testset "second derivatives propagate through the primal code" begin
    hessian = compute_differences(x -> Virgil.value_and_gradient(LIKELIHOOD, x)[2], X)
    curvature = ForwardDiff.derivative(0.0) do s
        ForwardDiff.derivative(t -> LIKELIHOOD([X[1] + s, X[2] + t, X[3]]), 0.0)
    end
    @test is_close(curvature, hessian[1][2])
end
