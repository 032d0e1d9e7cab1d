using Test
using Virgil

# One file for each layer. Each also runs alone: julia --project julia/test/scene.jl
@testset "Virgil" begin
    @testset "$file" for file in (
            "numerics.jl", "autodiff.jl", "kernels.jl", "scene.jl", "models.jl", "likelihood.jl",
            "posterior.jl", "package.jl", "ext/ext.jl",
        )
        Base.include(Module(), joinpath(@__DIR__, file))
    end
end
