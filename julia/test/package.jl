# The public Julia interface, without Python.

using Test
using Virgil

@testset "every exported name has a docstring" begin
    docstrings = Base.Docs.meta(Virgil)
    has_docstring(name) = haskey(docstrings, Base.Docs.Binding(Virgil, name))
    @test filter(!has_docstring, names(Virgil)) == []
end

@testset "every model is exported" begin
    types = [type for type in values(Virgil.NODE_TYPES) if parentmodule(type) === Virgil]
    internal_names = [
        :ChromaticComponent, :ChromaticSpectrum, :Displaced, :ProjectedSpectrum, :RadiusExpression,
        :TimeExpression, :TimeVaryingScene, :WavelengthExpression,
    ]
    @test sort(setdiff(nameof.(types), names(Virgil))) == internal_names
end

@testset "a likelihood from arrays" begin
    u, v, wavel = [30.0, 55, 80], [5.0, 40, -9], 1.65e-6
    scene = System(star = UniformDisk(1.2), comp = PointSource(0.1, 3, -2))
    v2 = abs2.(model(scene, u, v, wavel)) .+ 0.02
    data = OIData(v2 = (; value = v2, error = 0.01, u, v, wavel))
    @test model_loglike(scene, data) ≈ 3 * (-2 - log(0.01 * sqrt(2π)))
    likelihood = Likelihood(scene, ["star.diam"], data)
    value, gradient = Virgil.value_and_gradient(likelihood, [1.2])
    @test value ≈ model_loglike(scene, data)
    expected = (likelihood([1.2 + 1.0e-6]) - likelihood([1.2 - 1.0e-6])) / 2.0e-6
    @test only(gradient) ≈ expected rtol = 1.0e-6
    @test sprint(show, likelihood) == "Likelihood(1 parameter, OIData(3 v2))"
end
