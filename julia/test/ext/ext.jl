# The package extensions, against the real packages. Each test set runs if its packages are in the
# active environment, or in the one that VIRGIL_TEST_JULIA_PROJECT names.

module ExtensionTests

using Test
using Virgil

let project = get(ENV, "VIRGIL_TEST_JULIA_PROJECT", "")
    isempty(project) || abspath(project) in LOAD_PATH || push!(LOAD_PATH, abspath(project))
end

const DATA = OIData(Virgil.build_example_descriptions()[1])
const PATHS = ["star.diam", "comp.flux", "comp.dra"]
const X = [0.9, 0.2, 3.0]

build_binary(diam, flux, dra) =
    System(star = UniformDisk(diam), comp = PointSource(flux, dra, -2.0))

const LIKELIHOOD = Likelihood(build_binary(X...), PATHS, DATA)

function compute_differences(f, x)
    steps = eachcol(1.0e-6 .* (eachindex(x) .== eachindex(x)'))
    return [(f(x .+ step) - f(x .- step)) / 2.0e-6 for step in steps]
end

const VALUE, GRADIENT = LIKELIHOOD(X), compute_differences(LIKELIHOOD, X)

is_close(actual, expected) = isapprox(actual, expected; rtol = 1.0e-7)

@testset "$file" for (file, packages) in (
        "forwarddiff.jl" => ["ForwardDiff"],
        "distributions.jl" => ["Distributions", "LogDensityProblems"],
        "chainrules.jl" => ["ChainRulesCore"],
        "enzyme_rules.jl" => ["EnzymeCore"],
        "enzyme.jl" => ["Enzyme"],
        "turing.jl" => ["Turing"],
    )
    missing_packages = filter(!Virgil.is_package_installed, packages)
    if isempty(missing_packages)
        include(file)
    else
        @info "Skipping $file: $(join(missing_packages, " and ")) not installed"
        @test_skip isempty(missing_packages)
    end
end

end
