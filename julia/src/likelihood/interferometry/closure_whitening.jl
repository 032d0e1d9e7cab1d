# The closure phases of one frame and channel are sums of baseline phases, so they span only the
# column space of the triangle-by-baseline matrix T. Their deviations are divided by σ, projected
# onto that space, and whitened with the correlation (1 - ε) R + ε I. R comes from the baseline
# variances that explain the quoted errors, and is T Tᵀ/3 where those are equal (Kammerer et al.
# 2020). ε, the `misclosure`, is the fraction of the variance that is independent between triangles.
# It is estimated from the closure relations of the frame, which depend on no model.

const BASELINE_FIT_ITERATIONS = 16
const MIN_BASELINE_VARIANCE_FRACTION = 0.2  # of the value after the first iteration

"""
Fit baseline variances whose sums over each triangle match the quoted variances `1 / weight²`.

The iterations minimise Σ (s weight² - log s) over those sums s, so a precise triangle is never
assigned a much larger variance than it quotes. A lower bound keeps every variance positive.
"""
function fit_baseline_variances(pattern::ClosurePattern, weight::Vector{Float64})
    n = pattern.baseline_count
    quoted_precision, fitted_precision = zeros(n), zeros(n)
    variance, min_variance = fill(1 / 3, n), zeros(n)
    for (t, legs) in enumerate(pattern.legs), b in legs
        quoted_precision[b] += weight[t]^2
    end
    @inbounds for iteration in 1:BASELINE_FIT_ITERATIONS
        for (a, b, c) in pattern.legs
            precision = 1 / (variance[a] + variance[b] + variance[c])
            fitted_precision[a] += precision
            fitted_precision[b] += precision
            fitted_precision[c] += precision
        end
        for b in 1:n
            estimate = variance[b] * fitted_precision[b] / quoted_precision[b]
            variance[b] = max(estimate, min_variance[b])
            iteration == 1 && (min_variance[b] = MIN_BASELINE_VARIANCE_FRACTION * variance[b])
            fitted_precision[b] = 0.0
        end
    end
    return variance
end

# Explicit Gram-Schmidt, because LAPACK's overhead would dominate for a 4 × 3 matrix.
"""
Orthonormalise the columns of `matrix`, and return the log of the volume that they spanned. The same
column operations are applied to `secondary_matrix`.
"""
function orthonormalize_columns!(
        matrix::Matrix{Float64}, secondary_matrix::Matrix{Float64} = zeros(0, 0)
    )
    log_volume = 0.0
    @inbounds for k in axes(matrix, 2)
        for _ in 1:2, j in 1:(k - 1)
            projection = sum(i -> matrix[i, j] * matrix[i, k], axes(matrix, 1))
            for target in (matrix, secondary_matrix), i in axes(target, 1)
                target[i, k] -= projection * target[i, j]
            end
        end
        column_norm = sqrt(sum(i -> matrix[i, k]^2, axes(matrix, 1)))
        for target in (matrix, secondary_matrix), i in axes(target, 1)
            target[i, k] /= column_norm
        end
        log_volume += log(column_norm)
    end
    return log_volume
end

"""
Return the matrix whose columns map the deviations over σ of `group` to standard normal deviates,
the `dof_fraction` of each triangle, and the log-determinant of the map from phases in radians.
"""
function compute_closure_whitening(table::DataTable, group::ClosureGroup)
    (; pattern, members, misclosure) = group
    weight = [1 / deg2rad(table.error[abs(i)]) for i in members]
    matrix = pattern.basis .* weight
    log_determinant = orthonormalize_columns!(matrix)
    dof = size(matrix, 2)
    dof_fraction = [sum(k -> matrix[t, k]^2, 1:dof) for t in eachindex(members)]

    # The projected correlation is factor' * factor.
    variance = fit_baseline_variances(pattern, weight)
    factor = zeros(pattern.baseline_count + dof, dof)
    for (t, legs) in enumerate(pattern.legs), (b, leg_sign) in zip(legs, TRIANGLE_LEG_SIGNS)
        loading = leg_sign * sqrt((1 - misclosure) * variance[b] / sum(l -> variance[l], legs))
        for k in 1:dof
            factor[b, k] += loading * matrix[t, k]
        end
    end
    for k in 1:dof
        factor[pattern.baseline_count + k, k] = sqrt(misclosure)
    end
    log_determinant -= orthonormalize_columns!(factor, matrix)
    matrix .*= sign.(members)
    return matrix, dof_fraction, log_determinant
end
