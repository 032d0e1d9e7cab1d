# The rules called directly, as Enzyme would call them.

using EnzymeCore: Active, Const
using EnzymeCore: BatchDuplicated, BatchDuplicatedNoNeed, Duplicated, DuplicatedNoNeed
using EnzymeCore.EnzymeRules: EnzymeRules, FwdConfig, RevConfig, augmented_primal, forward

make_reverse_config(primal, width) =
    RevConfig{primal, false, width, (false, true), false, false}()
make_forward_config(primal, shadow, width) = FwdConfig{primal, shadow, width, false, false}()

const ANNOTATIONS = ((Duplicated, BatchDuplicated), (DuplicatedNoNeed, BatchDuplicatedNoNeed))

@testset "reverse, $Single" for (Single, Batch) in ANNOTATIONS
    config, x = make_reverse_config(true, 1), Single(copy(X), ones(3))
    result = augmented_primal(config, Const(LIKELIHOOD), Active{Float64}, x)
    @test result isa EnzymeRules.augmented_rule_return_type(typeof(config), Active{Float64})
    @test result.primal ≈ VALUE
    x.val .= 0  # the caller may overwrite its vector before the reverse pass
    run_reverse(input) =
        EnzymeRules.reverse(config, Const(LIKELIHOOD), Active(2.0), result.tape, input)
    @test run_reverse(x) === (nothing,)
    @test is_close(x.dval, 1 .+ 2GRADIENT)
    @test run_reverse(Const(X)) === (nothing,)

    config, x = make_reverse_config(false, 2), Batch(X, (zeros(3), zeros(3)))
    result = augmented_primal(config, Const(LIKELIHOOD), Active{Float64}, x)
    @test result.primal === nothing
    EnzymeRules.reverse(config, Const(LIKELIHOOD), (Active(1.0), Active(-3.0)), result.tape, x)
    @test is_close(x.dval[1], GRADIENT) && is_close(x.dval[2], -3GRADIENT)
end

@testset "forward, $Single" for (Single, Batch) in ANNOTATIONS
    run_forward(config, x) = forward(config, Const(LIKELIHOOD), Single{Float64}, x)
    single_input, batch_input = Single(X, [0.0, 1, 0]), Batch(X, ([1.0, 0, 0], [0.0, 0, 1]))
    result = run_forward(make_forward_config(true, true, 1), single_input)
    @test result.val ≈ VALUE && is_close(result.dval, GRADIENT[2])
    @test is_close(run_forward(make_forward_config(false, true, 1), single_input), GRADIENT[2])
    @test run_forward(make_forward_config(false, true, 1), Const(X)) == 0
    @test run_forward(make_forward_config(true, false, 1), single_input) ≈ VALUE
    @test run_forward(make_forward_config(false, false, 1), single_input) === nothing
    derivatives = run_forward(make_forward_config(true, true, 2), batch_input).dval
    @test all(is_close.(derivatives, GRADIENT[[1, 3]]))
end
