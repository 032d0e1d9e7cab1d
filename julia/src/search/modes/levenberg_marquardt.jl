# Many short local fits. Each depends only on its start, so the thread count never changes a result.

const INITIAL_DAMPING = 1.0e-2
const MIN_DAMPING = 1.0e-9
const NEGLIGIBLE_DAMPING = 1.0e-4  # below this, a step is effectively that of Gauss-Newton
const DAMPING_FACTOR = 6.0
const MAX_REJECTED_STEPS = 9
# The curvature of a uniform prior, which limits the steps in unconstrained coordinates.
const MIN_DAMPED_CURVATURE = 12.0
# Steps stop short of a bound, where a zero flux or size leaves other parameters no gradient.
const FRACTION_TO_BOUNDARY = 0.9

"""
The damped Gauss-Newton step between `min_step` and `max_step`, or `nothing` if the system is
singular. A coordinate that would cross its limit is fixed there, and the others are solved again.
"""
function solve_bounded_step(
        gradient::Vector{Float64}, hessian::Matrix{Float64}, damping::Float64,
        min_step::Vector{Float64}, max_step::Vector{Float64}
    )
    n = length(gradient)
    step, is_fixed = zeros(n), fill(false, n)
    while true
        matrix, rhs = zeros(n, n), zeros(n)
        for j in 1:n
            if is_fixed[j]
                matrix[j, j], rhs[j] = 1, step[j]
                continue
            end
            rhs[j] = -gradient[j]
            for i in 1:n
                is_fixed[i] ? (rhs[j] -= hessian[i, j] * step[i]) : (matrix[i, j] = hessian[i, j])
            end
            matrix[j, j] += damping * (hessian[j, j] + MIN_DAMPED_CURVATURE)
        end
        factor = cholesky!(Symmetric(matrix); check = false)
        issuccess(factor) && all(isfinite, ldiv!(factor, rhs)) || return nothing
        is_feasible = true
        for j in 1:n
            is_fixed[j] && continue
            step[j] = clamp(rhs[j], min_step[j], max_step[j])
            step[j] == rhs[j] || ((is_fixed[j], is_feasible) = (true, false))
        end
        is_feasible && return step
    end
    return
end

"""
Minimise `cost` over `w[columns]`, in place, until an iteration decreases it by less than
`tolerance`.

Return the value, whether that happened within `max_iterations`, the number of evaluations, and the
Gauss-Newton Hessian of the last iteration.
"""
function minimize_cost!(
        w::Vector{Float64}, cost::SearchCost, columns::Vector{Int}, max_iterations::Int,
        tolerance::Float64, monitor::Monitor
    )
    n = length(columns)
    gradient, hessian = zeros(n), zeros(n, n)
    evaluation, damping, evaluation_count = evaluate_cost(cost, w), INITIAL_DAMPING, 1
    isfinite(evaluation.value) || return Inf, false, evaluation_count, hessian
    bounds = get_fit_bounds.(cost.posterior.priors[columns])
    for _ in 1:max_iterations
        throw_if_cancelled(monitor)
        linearize_cost!(gradient, hessian, cost, w, evaluation, columns)
        evaluation_count += n
        min_step = FRACTION_TO_BOUNDARY .* (first.(bounds) .- w[columns])
        max_step = FRACTION_TO_BOUNDARY .* (last.(bounds) .- w[columns])
        decrease, rejected_count = 0.0, 0
        while decrease == 0 && rejected_count < MAX_REJECTED_STEPS
            origin = copy(w)
            step = solve_bounded_step(gradient, hessian, damping, min_step, max_step)
            # Far from a good fit Gauss-Newton steps are too short, so a successful one is doubled.
            while step !== nothing
                trial_point = copy(origin)
                trial_point[columns] .+= clamp.(step, min_step, max_step)
                trial = evaluate_cost(cost, trial_point)
                evaluation_count += 1
                trial.value < evaluation.value || break
                decrease += evaluation.value - trial.value
                evaluation = trial
                copyto!(w, trial_point)
                decrease > -0.7 * dot_simd(gradient, step) && all(x -> abs(x) < 1, step) || break
                step .*= 2
            end
            rejected_count += decrease == 0
            damping = decrease > 0 ? max(damping / DAMPING_FACTOR, MIN_DAMPING) :
                max(damping * DAMPING_FACTOR, NEGLIGIBLE_DAMPING)
        end
        # A small decrease under high damping shows convergence only if a longer step was rejected.
        is_converged = decrease < tolerance && (rejected_count > 0 || damping < NEGLIGIBLE_DAMPING)
        is_converged && return evaluation.value, true, evaluation_count, hessian
    end
    return evaluation.value, false, evaluation_count, hessian
end
