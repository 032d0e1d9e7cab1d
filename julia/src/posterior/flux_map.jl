# The data are nearly linear in the fluxes of a disc's rings or pixels, and a process sets their
# logarithms u, so a well-measured sum of fluxes is a thin curved manifold in u. Those sums are
# Qᵀ∇ψ, for the convex
#
#     ψ(u) = Σ β log Σ exp(G u + o).
#
# The sampler's coordinates ξ solve ξ + Q (c + Λᵀξ) = u + Q Qᵀ∇ψ(u), where c + Λᵀξ is Qᵀ∇ψ
# linearised. The measured sums are then nearly linear in ξ, and other directions are unchanged. As
# ψ is convex, the map is a bijection. With B = G Q, u = ξ - Q λ, where λ minimises
# |λ|²/2 + ψ(ξ - Q λ) + (c + Λᵀξ)ᵀλ. That has the Hessian M = I + Bᵀ Ψ B, and the Jacobian is
# det(I + ΛᵀQ) / det M.
#
# With several processes the data are linear in each one's fractions times its total flux. A β may
# therefore be proportional to a flux parameter, which the map leaves unchanged, so that it remains
# a bijection.

"The softmax `block` has its β multiplied by `flux`."
struct BlockFlux
    block::Int
    flux::Hyperparameter
end

"""
u is the values g = σ L z of the `curves`, at their current hyperparameters, followed by the
coordinates `scalars`. `logits` is G and `offsets` is o. Each of `blocks` is the rows of one
softmax, with its β in `weights`. `directions` is Q, `center` is c, `linear_term` is Λ and
`linear_inverse` is (I + ΛᵀQ)⁻¹. `response` is B, plus for each of `block_fluxes` one row, added
throughout its block, for the response of the sums to that flux.
"""
struct FluxMap
    curves::Vector{ProcessCurve}
    scalars::Vector{Int}
    logits::Matrix{Float64}
    offsets::Vector{Float64}
    blocks::Vector{UnitRange{Int}}
    weights::Vector{Float64}
    block_fluxes::Vector{BlockFlux}
    directions::Matrix{Float64}
    center::Vector{Float64}
    response::Matrix{Float64}
    linear_term::Matrix{Float64}
    linear_inverse::Matrix{Float64}
    linear_log_determinant::Float64
end

function FluxMap(fields::Dict{String, Any}, priors::Vector{Prior})
    logits, directions = fields["logits"]::Matrix{Float64}, fields["directions"]::Matrix{Float64}
    linear_term = fields["linear_term"]::Matrix{Float64}
    bounds = fields["block_bounds"]::Vector{Int}
    specs = fields["curves"]::Vector{Any}
    curves = ProcessCurve[ProcessCurve(spec::Dict{String, Any}, priors) for spec in specs]
    blocks = UnitRange{Int}[(bounds[k] + 1):bounds[k + 1] for k in 1:(length(bounds) - 1)]
    response, block_fluxes = logits * directions, BlockFlux[]
    for entry::Dict{String, Any} in get(fields, "block_fluxes", Any[])::Vector{Any}
        block, row = entry["block"]::Int + 1, entry["response"]::Vector{Float64}
        push!(block_fluxes, BlockFlux(block, Hyperparameter(entry, "flux", priors)))
        response[blocks[block], :] .+= row'
    end
    return FluxMap(
        curves, fields["scalars"]::Vector{Int} .+ 1, logits, fields["offsets"]::Vector{Float64},
        blocks, fields["weights"]::Vector{Float64}, block_fluxes, directions,
        fields["center"]::Vector{Float64}, response, linear_term,
        invert_gram(linear_term, directions)...
    )
end

"Overwrite the logits in `fluxes` with `weights` times their softmax, and return ψ."
function apply_softmax!(fluxes::Vector{Float64}, map::FluxMap, weights::Vector{Float64})
    potential = 0.0
    @inbounds for (block, weight) in zip(map.blocks, weights)
        max_logit, total = -Inf, 0.0
        for i in block
            max_logit = ifelse(fluxes[i] > max_logit, fluxes[i], max_logit)
        end
        @simd for i in block
            total += fluxes[i] = fast_exp(max(fluxes[i] - max_logit, -600.0))
        end
        @simd for i in block
            fluxes[i] *= weight / total
        end
        potential += weight * (max_logit + log(total))
    end
    return potential
end

"""
The state of the Newton iteration. `weights` are the current β, and `log_flux_derivatives` are those
of the map's `block_fluxes`. Ψ = CᵀC, `centered_response` is C B, and `upper_factor` is the upper
Cholesky factor of M.
"""
struct FluxSolution
    weights::Vector{Float64}
    log_flux_derivatives::Vector{Float64}
    fluxes::Vector{Float64}
    sqrt_fluxes::Vector{Float64}
    centered_response::Matrix{Float64}
    upper_factor::Matrix{Float64}
end

"Set the other fields of `solution` from its `fluxes`."
function factor_hessian!(solution::FluxSolution, map::FluxMap)
    (; weights, fluxes, sqrt_fluxes, centered_response, upper_factor), (; response) = solution, map
    @inbounds @simd for i in eachindex(fluxes)
        sqrt_fluxes[i] = fast_sqrt(fluxes[i])
    end
    @inbounds for k in axes(response, 2)
        for (block, weight) in zip(map.blocks, weights)
            mean = dot_simd(view(response, block, k), view(fluxes, block)) / weight
            @simd ivdep for i in block
                centered_response[i, k] = sqrt_fluxes[i] * (response[i, k] - mean)
            end
        end
        column = view(centered_response, :, k)
        for j in 1:k
            entry = (j == k) + dot_simd(view(centered_response, :, j), column)
            for i in 1:(j - 1)
                entry -= upper_factor[i, j] * upper_factor[i, k]
            end
            upper_factor[j, k] = j == k ? fast_sqrt(entry) : entry / upper_factor[j, j]
        end
    end
    return
end

const MAX_NEWTON_STEPS = 100
const NEWTON_TOLERANCE = 1.0e-11  # on the squared Newton decrement before the last step
const FULL_STEP_DECREMENT = 1.0e-6  # below it, rounding could fail the line search

"""
Return λ for the `logits` G ξ + o, by Newton's method with backtracking, or NaNs if it does not
converge.
"""
function solve_multipliers!(
        solution::FluxSolution, map::FluxMap, logits::Vector{Float64}, center::Vector{Float64}
    )
    (; response), (; fluxes) = map, solution
    multipliers, step, gradient = zero(center), similar(center), similar(center)
    function compute_objective!()
        add_matvec!(copyto!(fluxes, logits), response, multipliers, -1.0)
        return apply_softmax!(fluxes, map, solution.weights) +
            dot_simd(multipliers, multipliers) / 2 + dot_simd(center, multipliers)
    end
    objective, decrement = compute_objective!(), Inf
    for _ in 1:MAX_NEWTON_STEPS
        factor_hessian!(solution, map)
        decrement < NEWTON_TOLERANCE && return multipliers
        add_transposed_matvec!(gradient .= multipliers .+ center, response, fluxes, -1.0)
        solve_cholesky!(copyto!(step, gradient), solution.upper_factor)
        decrement = dot_simd(step, gradient)
        isfinite(decrement) || break
        multipliers .-= step
        previous_objective, objective, fraction = objective, compute_objective!(), 1.0
        while objective > previous_objective - 0.1 * fraction * decrement &&
                fraction * decrement > FULL_STEP_DECREMENT
            fraction /= 2
            multipliers .+= fraction .* step
            objective = compute_objective!()
        end
    end
    return fill!(multipliers, NaN)
end

"One curve of a `FluxMap`: its input `values` σ L z, and the `shift` (σ L)⁻¹ Q λ of its latents."
struct CurveShift
    curve_factor::CurveFactor
    values::Vector{Dual{1}}
    shift::Vector{Dual{1}}
end

const FluxCache = Tuple{FluxSolution, Vector{CurveShift}}

"Map ξ to u within `x`, or u to ξ if `inverse`."
function reparameterize!(x::Vector{Float64}, map::FluxMap, inverse::Bool)
    (; response), rank, position, shifts = map, length(map.center), Float64[], CurveShift[]
    for curve in map.curves
        curve_factor = CurveFactor(curve, x)
        (; amplitude, factor) = curve_factor
        values = multiply_factor(factor, x[curve.latents] .* amplitude)::Vector{Dual{1}}
        append!(position, primal.(values))
        push!(shifts, CurveShift(curve_factor, values, values))
    end
    logits = add_matvec!(copy(map.offsets), map.logits, append!(position, x[map.scalars]))
    solution = FluxSolution(
        copy(map.weights), Float64[], copy(logits), similar(logits), similar(response),
        zeros(rank, rank)
    )
    for (; block, flux) in map.block_fluxes
        (; value, partials) = evaluate_hyperparameter(flux, x)
        solution.weights[block] *= value
        push!(solution.log_flux_derivatives, partials[1] / value)
    end
    center = add_transposed_matvec!(copy(map.center), map.linear_term, position)
    if inverse
        apply_softmax!(solution.fluxes, map, solution.weights)
        add_transposed_matvec!(center, response, solution.fluxes, -1.0)
        multipliers = add_matvec!(zero(center), map.linear_inverse, center)
    else
        multipliers = solve_multipliers!(solution, map, logits, center)
    end
    displacement, offset = add_matvec!(zero(position), map.directions, multipliers), 0
    for (k, (; curve_factor, values)) in enumerate(shifts)
        (; curve, amplitude, factor) = curve_factor
        rows = (offset + 1):(offset + length(values))
        shift = solve_factor(factor, displacement[rows] ./ amplitude)::Vector{Dual{1}}
        @views x[curve.latents] .-= primal.(shift)
        shifts[k], offset = CurveShift(curve_factor, values, shift), last(rows)
    end
    @views x[map.scalars] .-= displacement[(offset + 1):end]
    return solution, shifts
end

function backpropagate_map!(gradient::Vector{Float64}, map::FluxMap, (solution, shifts)::FluxCache)
    (; fluxes, sqrt_fluxes, centered_response, upper_factor) = solution
    # The derivative of log det M with respect to a logit is its leverage, minus its flux fraction
    # times the total leverage of its block.
    whitened_response, logits_bar = copy(centered_response), zero(fluxes)
    log_jacobian = map.linear_log_determinant
    @inbounds for k in axes(whitened_response, 2)
        for j in 1:(k - 1)
            @simd ivdep for i in axes(whitened_response, 1)
                whitened_response[i, k] -= upper_factor[j, k] * whitened_response[i, j]
            end
        end
        reciprocal = inv(upper_factor[k, k])
        @simd ivdep for i in axes(whitened_response, 1)
            logits_bar[i] -= (whitened_response[i, k] *= reciprocal)^2
        end
        log_jacobian += 2log(reciprocal)
    end
    log_weights_bar = Float64[sum(view(logits_bar, block)) for block in map.blocks]
    for (block, weight, total) in zip(map.blocks, solution.weights, log_weights_bar)
        for i in block
            logits_bar[i] -= total / weight * fluxes[i]
        end
    end
    u_bar = Float64[]
    for (; curve_factor) in shifts
        (; curve, amplitude, factor) = curve_factor
        scaled_gradient = gradient[curve.latents] ./ amplitude
        append!(u_bar, solve_factor_transpose!(scaled_gradient, factor)::Vector{Float64})
    end
    append!(u_bar, gradient[map.scalars])
    multipliers_bar = add_transposed_matvec!(zero(map.center), map.directions, u_bar)
    add_transposed_matvec!(multipliers_bar, map.response, logits_bar)
    solve_cholesky!(multipliers_bar, upper_factor)
    for ((; block, flux), derivative) in zip(map.block_fluxes, solution.log_flux_derivatives)
        rows = map.blocks[block]
        for k in eachindex(multipliers_bar)
            flux_sum = dot_simd(view(map.response, rows, k), view(fluxes, rows))
            log_weights_bar[block] -= multipliers_bar[k] * flux_sum
        end
        gradient[flux.coordinate] += derivative * log_weights_bar[block]
    end
    logits_bar .-= sqrt_fluxes .* add_matvec!(zero(fluxes), centered_response, multipliers_bar)
    position_bar, offset = add_transposed_matvec!(zero(u_bar), map.logits, logits_bar), 0
    add_matvec!(position_bar, map.linear_term, multipliers_bar)
    for (; curve_factor, values, shift) in shifts
        (; curve, amplitude, factor) = curve_factor
        values_bar = position_bar[(offset + 1):(offset + length(values))]
        latents_bar = multiply_factor_transpose!(values_bar .* amplitude, factor)::Vector{Float64}
        log_amplitude_bar = ell_bar = 0.0
        for (i, latent) in enumerate(curve.latents)
            z_bar = gradient[latent]
            log_amplitude_bar += values_bar[i] * values[i].value + z_bar * shift[i].value
            ell_bar += values_bar[i] * values[i].partials[1] - z_bar * shift[i].partials[1]
            gradient[latent] += latents_bar[i]
        end
        backpropagate_hyperparameters!(gradient, curve_factor, log_amplitude_bar, ell_bar)
        offset += length(values)
    end
    @views gradient[map.scalars] .+= position_bar[(offset + 1):end]
    return log_jacobian
end
