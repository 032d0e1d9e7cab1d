using ChainRulesCore: @thunk, NoTangent, ZeroTangent, frule, rrule

let (value, pullback) = rrule(LIKELIHOOD, X)
    @test value ≈ VALUE
    @test pullback(2.0)[1] === NoTangent()
    @test is_close(pullback(2.0)[2], 2GRADIENT)
    @test is_close(pullback(@thunk(-1.0))[2], -GRADIENT)
    @test pullback(ZeroTangent())[2] isa ZeroTangent
end

@test is_close(frule((NoTangent(), [1.0, 0, 2]), LIKELIHOOD, X)[2], GRADIENT[1] + 2GRADIENT[3])
@test frule((NoTangent(), ZeroTangent()), LIKELIHOOD, X) == (VALUE, ZeroTangent())
