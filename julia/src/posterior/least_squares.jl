# Residuals and their derivatives, for least squares and for whitening. Finite differences of the
# vectorised primal code cost less than dual numbers, and need no further compilation.

const DIFFERENCE_STEP = 1.0e-7  # in coordinates where the prior is about one unit wide

"The residuals at the coordinates `x`, tempered ones over √temperature; NaNs if `x` is invalid."
function compute_tempered_residuals(
        posterior::AnyPosterior, likelihood::Likelihood, x::Vector{Float64}
    )
    try
        values = compute_residuals(likelihood, compute_parameters(posterior, x)[1], true)[1]
        (; temperature) = likelihood.allowance
        temperature == 1 ||
            rmul!(view(values, 1:count_residuals(likelihood, is_tempered)), 1 / sqrt(temperature))
        return values
    catch exception
        is_rejection(exception) || rethrow()
        return fill(NaN, count_residuals(likelihood))
    end
end

"Return the Jacobian of the residuals with respect to `x[columns]`, by one-sided differences."
function compute_residual_jacobian(
        posterior::AnyPosterior, x::Vector{Float64}, columns::Vector{Int}
    )
    (; likelihood, priors), start_time = posterior, time_ns()
    base_residuals = compute_tempered_residuals(posterior, likelihood, x)
    use_threads = (time_ns() - start_time) * length(columns) > THREADING_NANOSECONDS
    serial_likelihood = with_workers(likelihood, 1)
    jacobian = Matrix{Float64}(undef, length(base_residuals), length(columns))
    has_failed = fill(false, length(columns))
    parallel_for(length(columns), use_threads ? likelihood.workers : 1) do j, _
        k = columns[j]
        step = DIFFERENCE_STEP * max(1, abs(x[k]))
        posterior isa MapObjective && x[k] + step > get_fit_bounds(priors[k])[2] && (step = -step)
        for signed_step in (step, -step)
            perturbed_x = copy(x)
            perturbed_x[k] += signed_step
            column = compute_tempered_residuals(posterior, serial_likelihood, perturbed_x)
            jacobian[:, j] .= (column .- base_residuals) ./ (perturbed_x[k] - x[k])
            all(isfinite, column) && return
        end
        has_failed[j] = true
    end
    any(has_failed) && throw_input_error(
        "the residuals cannot be differentiated with respect to coordinate ",
        columns[findfirst(has_failed)] - 1,
        ": the scene cannot be evaluated on either side of the parameter vector [",
        join(first(compute_parameters(posterior, x)[1], 12), ", "), length(x) > 12 ? ", …]" : "]"
    )
    return jacobian
end

const MIN_PRIOR_CURVATURE = 0.3  # that of a uniform prior in unconstrained coordinates

"Return the curvature that the priors and their transforms add to that of the residuals at `x`."
function estimate_prior_curvature(posterior::Posterior, x::Vector{Float64})
    values, _ = compute_parameters(posterior, x)
    likelihood_gradient, curvature, k = similar(values), zeros(length(x), length(x)), 1
    value_and_gradient!(likelihood_gradient, posterior.likelihood, values)
    for (j, prior) in enumerate(posterior.priors)
        if prior.kind == ANGLE
            indices = k:(k + 1)
            direction = x[indices] ./ hypot(x[k], x[k + 1])
            curvature[indices, indices] = direction * direction' / prior.a^2 + I
        else
            function compute_derivative(coordinate)
                value, log_density = constrain(prior, seed_coordinate(coordinate))
                return likelihood_gradient[j] * value.partials[1] + log_density.partials[1]
            end
            difference = compute_derivative(x[k] - 1.0e-4) - compute_derivative(x[k] + 1.0e-4)
            curvature[k, k] = max(difference / 2.0e-4, MIN_PRIOR_CURVATURE)
        end
        k += coordinate_count(prior)
    end
    return curvature
end
