using Enzyme: Enzyme

double_likelihood(x, likelihood) = 2 * likelihood(x)

@testset "$mode" for mode in (Enzyme.Reverse, Enzyme.Forward)
    gradient = Enzyme.gradient(mode, double_likelihood, X, Enzyme.Const(LIKELIHOOD))[1]
    @test is_close(collect(gradient), 2GRADIENT)
end
