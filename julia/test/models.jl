using Test
using Random
using Virgil

const DATA = Virgil.API.build_data(first(Virgil.build_example_descriptions()))

const SCENES = Virgil.build_example_scenes()

@testset "$(nameof(typeof(scene))) gradient matches finite differences" for scene in SCENES
    likelihood, x = Virgil.build_example_likelihood(scene, DATA)
    gradient = similar(x)
    @test Virgil.value_and_gradient!(gradient, likelihood, x) ≈ likelihood(x) rtol = 1.0e-10
    # Relative steps do not move parameters that are zero, which may be a bound of their range.
    direction = x .* randn(Xoshiro(0), length(x)) ./ max.(1, abs.(x) ./ 1000) .^ 2
    # A smaller step would measure the rounding of a wavelength's offset from a line.
    step = 1.0e-6 .* direction
    expected = (likelihood(x .+ step) - likelihood(x .- step)) / 2.0e-6
    @test sum(gradient .* direction) ≈ expected rtol = 1.0e-5
    @test model(scene, 0.0, 0.0, 2.0e-6; mjd = 60000.0) ≈ 1 atol = 1.0e-6
end
