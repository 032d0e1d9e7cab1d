using Test
using Virgil
using Virgil: VirgilError

const DATA = Virgil.API.build_data(first(Virgil.build_example_descriptions()))

@testset "constructors take fields by position or by name" begin
    @test UniformDisk(2, 0.5; ddec = 3) ===
        UniformDisk(diam = 2.0, flux = 0.5, dra = 0, ddec = 3)
    @test parameter_paths(System(a = UniformDisk(1), b = PointSource()))["b.dra"] == 6:6
    @test_throws VirgilError UniformDisk()
    @test_throws VirgilError UniformDisk(1; diameter = 2)
end

@testset "unphysical values throw in model and give -Inf in a Likelihood" begin
    scene = System(a = UniformDisk(-1), b = PointSource())
    @test !is_physical(scene)
    @test_throws "a.diam must be >= 0, got -1.0" model(scene, 1.0, 1.0, 2.0e-6)
    likelihood = Likelihood(UniformDisk(1), ["diam"], DATA)
    @test likelihood([1.5]) ≈ model_loglike(UniformDisk(1.5), DATA)
    @test likelihood([-1.0]) == likelihood([NaN]) == -Inf
end

@shape struct Cauchy
    width
end

Virgil.visibility(shape::Cauchy, u, v) = exp(-2π * shape.width * hypot(u, v))

@testset "an analytic shape has gradients and renders" begin
    scene = System(a = PointSource(), b = Cauchy(0.4; dra = 2))
    likelihood = Likelihood(scene, ["b.width", "b.dra"], DATA)
    gradient = zeros(2)
    Virgil.value_and_gradient!(gradient, likelihood, [0.4, 2.0])
    expected = (likelihood([0.4 + 1.0e-6, 2.0]) - likelihood([0.4 - 1.0e-6, 2.0])) / 2.0e-6
    @test gradient[1] ≈ expected rtol = 1.0e-6
    @test argmax(render(Cauchy(1.0; dra = 4, ddec = -2), 21, 21.0)) == CartesianIndex(13, 7)
end
