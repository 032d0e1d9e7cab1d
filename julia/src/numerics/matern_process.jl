# Cholesky factors L of Matérn correlations on a line. For finite ν the correlation at a distance d
# is e₁ᵀ A(d) p, with A(d) = e⁻ᵈ [1 d d²/2; 0 1 d; 0 0 1]. As A(a) A(b) = A(a + b), L has the same
# form, and both the factorisation and products with L take O(n) operations.

const MATERN_ORDERS = (0.5, 1.5, 2.5, Inf)

get_smoothness_error(nu, name = "nu") =
    nu in MATERN_ORDERS ? nothing : "$name must be 0.5, 1.5, 2.5 or infinite, got $nu"

get_matern_polynomial(nu) = (1.0, nu > 1 ? 1.0 : 0.0, nu > 2 ? 2 / 3 : 0.0)

"The Matérn correlation at `distance`, in correlation lengths."
function compute_matern_correlation(distance, nu::Float64)
    isinf(nu) && return exp(-distance^2 / 2)
    d = sqrt(2nu) * abs(distance)
    return apply_transition(exp(-d), d, get_matern_polynomial(nu))[1]
end

"The log of the periodic Matérn spectral density at the order `m`, for a correlation `angle` (rad)."
compute_log_matern_spectrum(m, angle, nu::Float64) =
    isinf(nu) ? -(m * angle)^2 / 2 : -(nu + 0.5) * log1p((m * angle)^2 / 2nu)

@inline apply_transition(decay, d, (a, b, c)) =
    (decay * (a + d * (b + d * c / 2)), decay * (b + d * c), decay * c)

"""
One node of the factor: the transition from the previous node, the diagonal element, and the
generator of the column below it.
"""
struct MaternStep{T}
    decay::T
    distance::T
    diagonal::T
    column::NTuple{3, T}
end

function sqrt_pivot(pivot)
    pivot > 0 || throw_input_error(
        "the correlation matrix of a Gaussian process is singular; increase its jitter"
    )
    return sqrt(pivot)
end

function compute_matern_steps(
        positions::Vector{Float64}, ell::T, nu::Float64, jitter::Float64
    ) where {T}
    steps, rate = Vector{MaternStep{T}}(undef, length(positions)), sqrt(2nu) / ell
    a = b = c = (zero(T), zero(T), zero(T))  # columns of the covariance explained by earlier nodes
    for i in eachindex(positions)
        d = rate * (positions[i] - positions[max(i - 1, 1)])
        decay = fast_exp(-d)
        @inline advance_state(state) = apply_transition(decay, d, state)
        rows = map(tuple, advance_state(a), advance_state(b), advance_state(c))
        a, b, c = map(advance_state, rows)
        residual = get_matern_polynomial(nu) .- a
        diagonal = sqrt_pivot(residual[1] + jitter)
        column = residual .* inv(diagonal)
        steps[i] = MaternStep{T}(decay, d, diagonal, column)
        a, b = add_scaled(a, column, column[1]), add_scaled(b, column, column[2])
        c = add_scaled(c, column, column[3])
    end
    return steps
end

@inline add_scaled(x::NTuple{3}, y::NTuple{3}, factor) = x .+ y .* factor

"The dense factor, for the squared exponential (ν = ∞), which has no state-space form."
function compute_dense_factor(
        positions::Vector{Float64}, ell::T, nu::Float64, jitter::Float64
    ) where {T}
    n = length(positions)
    factor = zeros(T, n, n)
    @inbounds for j in 1:n
        for i in j:n
            factor[i, j] = compute_matern_correlation((positions[i] - positions[j]) / ell, nu)
        end
        for k in 1:(j - 1), i in j:n
            factor[i, j] -= factor[i, k] * factor[j, k]
        end
        factor[j, j] = sqrt_pivot(factor[j, j] + jitter)
        for i in (j + 1):n
            factor[i, j] /= factor[j, j]
        end
    end
    return factor
end

compute_matern_factor(positions, ell, nu, jitter) = isinf(nu) ?
    compute_dense_factor(positions, ell, nu, jitter) :
    compute_matern_steps(positions, ell, nu, jitter)

function multiply_factor(steps::Vector{MaternStep{T}}, z::Vector) where {T}
    result = Vector{T}(undef, length(z))
    @inbounds for offset in 0:length(steps):(length(z) - 1)
        state = (zero(T), zero(T), zero(T))
        for (i, step) in enumerate(steps)
            state = apply_transition(step.decay, step.distance, state)
            result[offset + i] = state[1] + step.diagonal * z[offset + i]
            state = add_scaled(state, step.column, z[offset + i])
        end
    end
    return result
end

function multiply_factor(factor::Matrix{T}, z::Vector) where {T}
    result, n = zeros(T, length(z)), size(factor, 1)
    @inbounds for offset in 0:n:(length(z) - 1), j in 1:n, i in j:n
        result[offset + i] += factor[i, j] * z[offset + j]
    end
    return result
end

"Overwrite `adjoints` with Lᵀ `adjoints`, applying `project` to each element of the factor."
function multiply_factor_transpose!(
        adjoints::Vector{T}, steps::Vector{<:MaternStep}, project::F = primal
    ) where {T, F}
    @inbounds for offset in 0:length(steps):(length(adjoints) - 1)
        a = b = c = zero(T)
        for i in length(steps):-1:1
            (; decay, distance, diagonal, column), x = steps[i], adjoints[offset + i]
            adjoints[offset + i] = project(diagonal) * x + project(column[1]) * a +
                project(column[2]) * b + project(column[3]) * c
            c, b, a = apply_transition(project(decay), project(distance), (c, b, a + x))
        end
    end
    return adjoints
end

function multiply_factor_transpose!(adjoints::Vector, factor::Matrix, project::F = primal) where {F}
    n = size(factor, 1)
    @inbounds for offset in 0:n:(length(adjoints) - 1), j in 1:n
        adjoints[offset + j] = sum(i -> project(factor[i, j]) * adjoints[offset + i], j:n)
    end
    return adjoints
end

"L⁻¹ `values`, for one set of nodes."
function solve_factor(steps::Vector{MaternStep{T}}, values::Vector{Float64}) where {T}
    z, state = Vector{T}(undef, length(values)), (zero(T), zero(T), zero(T))
    @inbounds for (i, step) in enumerate(steps)
        state = apply_transition(step.decay, step.distance, state)
        z[i] = (values[i] - state[1]) / step.diagonal
        state = add_scaled(state, step.column, z[i])
    end
    return z
end

function solve_factor(factor::Matrix{T}, values::Vector{Float64}) where {T}
    z = Vector{T}(values)
    @inbounds for j in eachindex(z)
        z[j] /= factor[j, j]
        for i in (j + 1):length(z)
            z[i] -= factor[i, j] * z[j]
        end
    end
    return z
end

"Overwrite `adjoints` with L⁻ᵀ `adjoints`, for one set of nodes."
function solve_factor_transpose!(adjoints::Vector{Float64}, steps::Vector{<:MaternStep})
    a = b = c = 0.0
    @inbounds for i in length(steps):-1:1
        (; decay, distance, diagonal, column) = steps[i]
        p, q, r = map(primal, column)
        adjoints[i] = (adjoints[i] - p * a - q * b - r * c) / primal(diagonal)
        c, b, a = apply_transition(primal(decay), primal(distance), (c, b, a + adjoints[i]))
    end
    return adjoints
end

function solve_factor_transpose!(adjoints::Vector{Float64}, factor::Matrix)
    @inbounds for j in length(adjoints):-1:1
        for i in (j + 1):length(adjoints)
            adjoints[j] -= primal(factor[i, j]) * adjoints[i]
        end
        adjoints[j] /= primal(factor[j, j])
    end
    return adjoints
end
