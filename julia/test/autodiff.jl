using Test
using Virgil: Virgil, Tape, track_variable!, reset_adjoints!, add_adjoint!
using Virgil: run_reverse_pass!, get_adjoint

@testset "tape and dual gradients match finite differences" begin
    f(x, y) = hypot(x, y)^y * atan(x, y) + sind(x) / tanh(y) - Virgil.erf(x * y) +
        log1p(x^2) * asin(y) + 2^x
    tape = Tape()
    GC.@preserve tape begin
        x, y = track_variable!(tape, 0.7), track_variable!(tape, 0.4)
        result = f(x, y)
        reset_adjoints!(tape)
        add_adjoint!(result, 1.0)
        run_reverse_pass!(tape)
        gradient = [get_adjoint(x), get_adjoint(y)]
    end
    h = 1.0e-6
    expected = [f(0.7 + h, 0.4) - f(0.7 - h, 0.4), f(0.7, 0.4 + h) - f(0.7, 0.4 - h)] ./ 2h
    @test gradient ≈ expected rtol = 1.0e-8
    @test gradient ≈ collect(f(Virgil.seed_duals((0.7, 0.4))...).partials) rtol = 1.0e-14
end
