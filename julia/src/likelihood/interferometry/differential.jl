# A pipeline divides a differential amplitude by a polynomial in wavenumber, and subtracts one from
# a differential phase. The model is normalised by its own polynomial of the same order. The
# likelihood then marginalises the coefficients (see `add_row_polynomials!`), which accounts for the
# noise of the continuum. The marginalised polynomial may have a higher degree than that order: a
# flux, for one, is normalised by a constant and multiplied by the instrument's response.

# The expected variance of the phase difference between adjacent channels, used in unwrapping.
const PHASE_STEP_VARIANCE = deg2rad(20.0)^2

wrap_phase(angle) = angle - 2π * round(angle * (1 / 2π))

get_row_weight(points::BlockPoints, p::Int) = points.weight[p]^2
get_continuum_weight(points::BlockPoints, p::Int) = points.is_continuum[p] * points.weight[p]^2

"The mean measured continuum of `row`, or 1 if that is not positive, as in a simulation template."
function compute_continuum_level(points::BlockPoints, row::UnitRange{Int})
    level = sum(p -> get_continuum_weight(points, p) * points.value[p], row) /
        sum(p -> get_continuum_weight(points, p), row)
    return level > 0 ? level : 1.0
end

"""
The polynomials in `x` of degree 0 to `order` that are orthonormal under `weight`, evaluated at `x`.
There are fewer if `weight` is positive at too few distinct values.
"""
function build_orthonormal_polynomials(x::Vector{Float64}, weight::Vector{Float64}, order::Int)
    basis = [fill(1 / sqrt(sum(weight)), length(x))]
    centered_x = x .- sum(x) / length(x)
    for _ in 1:min(order, length(unique!(x[weight .> 0])) - 1)
        polynomial = centered_x .* basis[end]
        for _ in 1:2, basis_vector in basis
            polynomial .-= sum(weight .* polynomial .* basis_vector) .* basis_vector
        end
        push!(basis, polynomial ./ sqrt(sum(weight .* polynomial .^ 2)))
    end
    return basis
end

"The highest degree of `basis` on `row`."
get_basis_degree(basis::Vector{Vector{Float64}}, row::UnitRange{Int}) =
    count(polynomial -> any(!iszero, view(polynomial, row)), basis) - 1

"""
Set the polynomial bases and the measured continuum of one differential row, which is normalised by
a polynomial of `order` and has a marginalised polynomial of `degree`.
"""
function set_row_polynomials!(
        points::BlockPoints, row::UnitRange{Int}, wavenumber::Vector{Float64}, order::Int,
        degree::Int
    )
    (; row_basis, continuum_basis, measured_continuum) = points
    # A continuum with too few channels to determine the polynomial is replaced by the whole row.
    count(view(points.is_continuum, row)) <= degree && (points.is_continuum[row] .= true)
    row_weight = points.weight[row] .^ 2
    continuum_weight = points.is_continuum[row] .* row_weight
    bases = ((row_basis, row_weight, degree), (continuum_basis, continuum_weight, order))
    for (basis, weight, n) in bases
        for (k, polynomial) in enumerate(build_orthonormal_polynomials(wavenumber, weight, n))
            k > length(basis) && push!(basis, zeros(length(points)))
            basis[k][row] = polynomial
        end
    end
    fit_continuum!(measured_continuum, points.value, points, row)
    all(>(0), view(measured_continuum, row)) ||
        (measured_continuum[row] .= compute_continuum_level(points, row))
    return
end

"Fill `continuum[row]` with the polynomial that fits `values` over the continuum channels of `row`."
function fit_continuum!(
        continuum::Vector{T}, values::Vector{T}, points::BlockPoints, row::UnitRange{Int}
    ) where {T}
    fill!(view(continuum, row), zero(T))
    for polynomial in points.continuum_basis
        coefficient = sum(p -> get_continuum_weight(points, p) * polynomial[p] * values[p], row)
        for p in row
            continuum[p] += coefficient * polynomial[p]
        end
    end
    return
end

function scale_to_continuum!(work::BlockWorkspace, series::PointSeries)
    (; points), model_continuum = work, work.penalty
    for row in series.rows
        fit_continuum!(model_continuum, work.predicted, points, row)
        for p in row
            work.predicted[p] *= points.measured_continuum[p] / model_continuum[p]
        end
    end
    return
end

"""
Multiply `work.predicted[row]` by the marginalised polynomial that fits the continuum channels of
the data, if the normalisation has not already applied one of that degree.
"""
function apply_best_polynomial!(work::BlockWorkspace{Float64}, row::UnitRange{Int})
    (; points, block), predicted = work, work.predicted[row]
    degree = get_basis_degree(points.row_basis, row)
    degree > get_basis_degree(points.continuum_basis, row) && any(!iszero, predicted) || return
    weight = Float64[get_continuum_weight(points, p) for p in row]
    wavenumber, fit = get_wavenumbers(block, row), zero(predicted)
    for polynomial in build_orthonormal_polynomials(wavenumber, weight .* predicted .^ 2, degree)
        shape = polynomial .* predicted
        fit .+= sum(weight .* shape .* points.value[row]) .* shape
    end
    work.predicted[row] = fit
    return
end

get_wavenumbers((; channels, points)::Block, row::UnitRange{Int}) =
    Float64[1 / channels.wavel[points.channel[p]] for p in row]

"""
Subtract from `values[row]` its projection on `basis`, which is orthonormal under
`get_weight(points, p)`. If `is_adjoint`, apply the transpose of that operation.
"""
function remove_polynomial!(
        values::Vector{T}, get_weight::F, basis::Vector{Vector{Float64}}, points::BlockPoints,
        row::UnitRange{Int}, is_adjoint::Bool = false
    ) where {T, F}
    for polynomial in basis
        coefficient = zero(T)
        for p in row
            coefficient += (is_adjoint ? 1.0 : get_weight(points, p)) * polynomial[p] * values[p]
        end
        for p in row
            values[p] -= (is_adjoint ? get_weight(points, p) : 1.0) * polynomial[p] * coefficient
        end
    end
    return
end

"""
Fill `work.deviation[row]` with the predicted minus the measured phase, unwrapped.

Each channel is unwrapped against a Kalman-filtered running mean, so that one noisy channel cannot
shift the later ones by 2π.
"""
function unwrap_phase_deviations!(work::BlockWorkspace, series::PointSeries, row::UnitRange{Int})
    (; points) = work
    if series.observable == CP
        compute_phase_deviations!(work, row, get_indexed_legs(points))
    else
        compute_phase_deviations!(work, row, get_indexed_legs(points)[1:1])
    end
    @inbounds @simd ivdep for p in row
        work.deviation[p] = fast_atan(work.deviation[p], work.predicted[p] + MIN_MODULUS)
    end
    mean_phase, mean_variance = 0.0, 1.0e12
    @inbounds for p in row
        difference = primal(work.deviation[p]) - mean_phase
        innovation = wrap_phase(difference)
        work.deviation[p] += innovation - difference
        gain = mean_variance / (mean_variance + points.variance[p])
        mean_phase += gain * innovation
        mean_variance = gain * points.variance[p] + PHASE_STEP_VARIANCE
    end
    return
end

function compute_differential_deviations!(work::BlockWorkspace, series::PointSeries)
    (; points) = work
    for row in series.rows
        unwrap_phase_deviations!(work, series, row)
        remove_polynomial!(work.deviation, get_row_weight, points.row_basis, points, row)
        @inbounds @simd ivdep for p in row
            work.deviation[p], work.predicted[p] = sincos2pi(work.deviation[p] * (1 / 2π))
        end
    end
    return
end

"Convert `predicted_bar` to the adjoint of the predicted values before continuum normalisation."
function backpropagate_differential!(
        predicted_bar::Vector{Float64}, work::BlockWorkspace, series::PointSeries
    )
    (; points) = work
    # The deviations of this series are no longer needed, so their buffer is reused.
    model_continuum, continuum_bar = work.penalty, work.deviation
    for row in series.rows
        if is_phase(series)
            remove_polynomial!(predicted_bar, get_row_weight, points.row_basis, points, row, true)
            continue
        end
        fill!(view(continuum_bar, row), 0.0)
        for polynomial in points.continuum_basis
            coefficient_bar = sum(row) do p
                predicted_bar[p] * work.predicted[p] / model_continuum[p] * polynomial[p]
            end
            for p in row
                weight = get_continuum_weight(points, p)
                continuum_bar[p] += coefficient_bar * weight * polynomial[p]
            end
        end
        for p in row
            scaled_bar = predicted_bar[p] * points.measured_continuum[p] / model_continuum[p]
            predicted_bar[p] = scaled_bar - continuum_bar[p]
        end
    end
    return
end
