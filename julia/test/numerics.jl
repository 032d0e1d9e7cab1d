using Test
using Random
using Virgil

compute_max_error(f, xs) = maximum(x -> abs(f(x)), xs)
draw_points(low, high) = low .+ (high - low) .* rand(Xoshiro(1), 5000)

@testset "vectorised functions match Base" begin
    @test compute_max_error(draw_points(-1.0e4, 1.0e4)) do x
        hypot((Virgil.sincos2pi(x) .- sincospi(2x))...)
    end < 1.0e-15
    @test compute_max_error(x -> Virgil.fast_exp(x) / exp(x) - 1, draw_points(-700, 700)) < 1.0e-15
    @test Virgil.fast_exp(-1.0e9) == 0
    @test isnan(Virgil.fast_exp(NaN))
    @test compute_max_error(draw_points(-300, 300)) do x
        Virgil.fast_log(exp(x)) / log(exp(x)) - 1
    end < 1.0e-15
    @test compute_max_error(draw_points(-3.14, 3.14)) do x
        Virgil.fast_atan(sincos(x)...) - x
    end < 1.0e-15
    @test Virgil.erf(0.5) ≈ 0.5204998778130465 rtol = 1.0e-14
    @test Virgil.erfc(10.0) ≈ 2.088487583762545e-45 rtol = 1.0e-12
    @test Virgil.erfc(-1.0) ≈ 1.842700792949715 rtol = 1.0e-14
    @test Virgil.loggamma(0.5) ≈ log(π) / 2 rtol = 1.0e-14
    @test Virgil.loggamma(21.0) ≈ log(factorial(20)) rtol = 1.0e-14
end

@testset "Gauss-Legendre rules are exact for polynomials" for n in (1, 2, 7, 500)
    nodes, weights = Virgil.get_gauss_legendre_rule(n)
    @test sum(weights .* nodes .^ (2n - 2)) ≈ 2 / (2n - 1) rtol = 1.0e-10
end

@testset "parallel_for runs each item once and rethrows exceptions" begin
    counts = zeros(Int, 100)
    Virgil.parallel_for((item, _) -> counts[item] += 1, 100, 3)
    @test all(==(1), counts)
    @test_throws Virgil.VirgilError Virgil.parallel_for(100, 3) do item, _
        item == 7 && Virgil.throw_input_error("invalid item")
    end
end
