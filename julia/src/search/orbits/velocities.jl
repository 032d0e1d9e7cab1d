# The likelihood of the radial velocities. At a given ω they are linear in the two amplitudes and
# in each instrument's zero point, which are integrated out.

const OMEGA_ITERATION_COUNT = 3
const VALUE_INDEX = 5
const WEIGHTS_PER_LOGARITHM = 8  # few enough that their product cannot overflow

"`values` and `errors` are in km/s. `amplitude_scale` is the width of each amplitude's prior."
struct VelocitySeries
    times::Vector{Float64}
    values::Vector{Float64}
    errors::Vector{Float64}
    is_secondary::Vector{Bool}
    instruments::Vector{Int}
    instrument_count::Int
    has_stars::NTuple{2, Bool}
    amplitude_scale::Float64
end

"""
Weighted sums of five columns: the factors of K cos ω and K sin ω for the primary, those for the
secondary, and the velocity. `gram` has their products, with each instrument's mean subtracted.
"""
struct VelocityWorkspace
    gram::Matrix{Float64}
    sums::Matrix{Float64}     # (column, instrument)
    weights::Vector{Float64}  # by instrument
end

VelocityWorkspace((; instrument_count)::VelocitySeries) =
    VelocityWorkspace(zeros(5, 5), zeros(5, instrument_count), zeros(instrument_count))

count_dof(series::VelocitySeries) = length(series.times) - series.instrument_count

"The variance of v/K at `time` over `cell`."
function compute_velocity_variance(cell::OrbitCell, time::Float64, position::PlanePosition)
    variance, squared_minor_axis = compute_anomaly_variance(cell, time), 1 - cell.ecc^2
    phase_term = variance * squared_minor_axis / abs2(soften_radius(position.radius, variance)^2)
    ecc_derivative = position.y * (2 + cell.ecc * position.x / position.radius) /
        (position.radius * squared_minor_axis)
    return min(phase_term + cell.spreads[3]^2 * (1 + ecc_derivative^2), 1.0) / 2
end

"Fill `workspace` for `cell`, and return the log of the likelihood's normalisation."
function accumulate_velocities!(
        (; gram, sums, weights)::VelocityWorkspace, series::VelocitySeries,
        half_range::Float64, cell::OrbitCell
    )
    foreach(array -> fill!(array, 0.0), (gram, sums))
    fill!(weights, 0.0)
    log_norm, weight_product, position, extra_variance = 0.0, 1.0, PlanePosition(0, 0, 0), 0.0
    @inbounds for (k, time) in enumerate(series.times)
        if k == 1 || time != series.times[k - 1]
            position = compute_plane_position(cell, time)
            extra_variance = half_range^2 * compute_velocity_variance(cell, time, position)
        end
        weight, instrument = inv(series.errors[k]^2 + extra_variance), series.instruments[k]
        sign, column = series.is_secondary[k] ? (1, 3) : (-1, 1)
        columns = (column, column + 1, VALUE_INDEX)
        (; x, y, radius) = position
        row = (sign * (x / radius + cell.ecc), -sign * y / radius, series.values[k])
        for i in 1:3
            sums[columns[i], instrument] += weight * row[i]
            for j in 1:3
                gram[columns[j], columns[i]] += weight * row[i] * row[j]
            end
        end
        weights[instrument] += weight
        weight_product *= weight
        if k % WEIGHTS_PER_LOGARITHM == 0 || k == length(series.times)
            log_norm, weight_product = log_norm + log(weight_product) / 2, 1.0
        end
    end
    @inbounds for (instrument, weight) in enumerate(weights)
        log_norm -= log(weight) / 2
        for i in 1:5, j in 1:5
            gram[j, i] -= sums[i, instrument] * sums[j, instrument] * inv(weight)
        end
    end
    return log_norm
end

"The solution of a linear model with two coefficients, and its `precision` (11, 12, 22)."
struct PairFit
    coefficients::NTuple{2, Float64}
    precision::NTuple{3, Float64}
    determinant::Float64
    chi2::Float64
end

"Fit the velocities with the combinations `u` and `v` of the first four columns of `gram`."
@inline function fit_column_pair(gram::Matrix{Float64}, u::Vector4, v::Vector4, ridge::Float64)
    uu, uv, vv, uy, vy = ridge, 0.0, ridge, 0.0, 0.0
    @inbounds for i in 1:4
        column = (gram[1, i], gram[2, i], gram[3, i], gram[4, i])
        u_product, v_product = sum(column .* u), sum(column .* v)
        uu, uv, vv = uu + u[i] * u_product, uv + v[i] * u_product, vv + v[i] * v_product
        uy, vy = uy + u[i] * gram[VALUE_INDEX, i], vy + v[i] * gram[VALUE_INDEX, i]
    end
    determinant = max(uu * vv - uv^2, ridge^2)
    a, b = (vv * uy - uv * vy) / determinant, (uu * vy - uv * uy) / determinant
    chi2 = max(gram[VALUE_INDEX, VALUE_INDEX] - a * uy - b * vy, 0.0)
    return PairFit((a, b), (uu, uv, vv), determinant, chi2)
end

"Fit the two amplitudes at the ω whose cosine and sine are `c` and `s`."
fit_amplitudes(workspace::VelocityWorkspace, series::VelocitySeries, c::Float64, s::Float64) =
    fit_column_pair(workspace.gram, (c, s, 0.0, 0.0), (0.0, 0.0, c, s), series.amplitude_scale^-2)

compute_log_marginal(fit::PairFit, series::VelocitySeries) =
    compute_log_t_kernel(fit.chi2, count_dof(series)) - log(fit.determinant) / 2

"Return the best ω (rad, modulo π), its error and the fit there, by alternating least squares."
function estimate_omega(workspace::VelocityWorkspace, series::VelocitySeries)
    a, b = Float64.(series.has_stars)
    local direction, c, s, fit
    for _ in 1:OMEGA_ITERATION_COUNT
        a, b = (a, b) ./ max(sqrt(a^2 + b^2), floatmin())
        direction = fit_column_pair(
            workspace.gram, (a, 0.0, b, 0.0), (0.0, a, 0.0, b), series.amplitude_scale^-2
        )
        amplitude = sqrt(sum(abs2, direction.coefficients))
        c, s = amplitude > 0 ? direction.coefficients ./ amplitude : (1.0, 0.0)
        fit = fit_amplitudes(workspace, series, c, s)
        a, b = fit.coefficients
    end
    uu, uv, vv = direction.precision
    variance = max(uu * c^2 + 2uv * c * s + vv * s^2, 0.0) / direction.determinant
    variance *= estimate_squared_scale(fit.chi2, count_dof(series))
    return atan(s, c), sqrt(variance / max(a^2 + b^2, floatmin())), fit
end

"""
Draw the amplitudes at `omega`. Return their log weight, the amplitudes and the squared error scale.
Amplitudes of opposite signs have no weight; two negative ones are those of `omega` + π.
"""
function draw_amplitudes(
        rng::Xoshiro, workspace::VelocityWorkspace, series::VelocitySeries, omega::Float64
    )
    fit = fit_amplitudes(workspace, series, cos(omega), sin(omega))
    squared_scale = draw_squared_scale(rng, fit.chi2, count_dof(series))
    uu, uv, _ = fit.precision
    b = randn(rng) * sqrt(squared_scale * uu / fit.determinant)
    a = randn(rng) * sqrt(squared_scale / uu) - uv / uu * b
    amplitudes = (fit.coefficients .+ (a, b)) .* series.has_stars
    # The conjugate prior widens with the error scale, and the true prior does not.
    log_ratio = sum(series.has_stars) * log(squared_scale) / 2 -
        sum(abs2, amplitudes) / series.amplitude_scale^2 * (1 - 1 / squared_scale) / 2
    log_weight = prod(amplitudes) < 0 ? -Inf : compute_log_marginal(fit, series) + log_ratio
    return log_weight, amplitudes, squared_scale
end

"Draw the zero point of `instrument`, given the other parameters."
function draw_zero_point(
        rng::Xoshiro, (; sums, weights)::VelocityWorkspace, instrument::Int, omega::Float64,
        (a, b)::NTuple{2, Float64}, squared_scale::Float64
    )
    s, c = sincos(omega)
    signal = sum((a * c, a * s, b * c, b * s) .* ntuple(i -> sums[i, instrument], Val(4)))
    weight = weights[instrument]
    return (sums[VALUE_INDEX, instrument] - signal) / weight +
        randn(rng) * sqrt(squared_scale / weight)
end
