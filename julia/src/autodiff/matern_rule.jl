"""
    compute_matern_draws(positions, ell, z, nu, jitter=1e-6) -> Vector

L z, where L is the Cholesky factor of the Matérn correlation of the ascending `positions`, plus
`jitter` on its diagonal. `z` concatenates one or more sets of latents. The result depends only on
`positions / ell`, so for nodes that span a fitted range, pass `positions` in [0, 1] and `ell`
divided by that range. It is recorded as one rule.
"""
compute_matern_draws(
    positions::Vector{Float64}, ell::T, z::Vector{T}, nu::Float64, jitter::Float64 = 1.0e-6
) where {T} =
    multiply_factor(compute_matern_factor(positions, ell, nu, jitter), z)

function compute_matern_draws(
        positions::Vector{Float64}, ell::Tracked, z::Vector{Tracked}, nu::Float64, jitter::Float64
    )
    factor = compute_matern_factor(positions, Dual{1}(primal(ell), (1.0,)), nu, jitter)
    draws = multiply_factor(factor, map(primal, z))
    return record_array_rule(map(primal, draws), find_tape((ell,), z)) do adjoints
        add_adjoint!(ell, sum(i -> adjoints[i] * draws[i].partials[1], eachindex(adjoints)))
        add_adjoint!(z, multiply_factor_transpose!(adjoints, factor))
    end
end
