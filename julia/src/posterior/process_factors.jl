# The factor σ L of a radial Gaussian process g = σ L z, as a function of a posterior's coordinates.

"A fixed `value` if `coordinate` is 0, and otherwise the parameter of that coordinate and `prior`."
struct Hyperparameter
    value::Float64
    coordinate::Int
    prior::Prior
end

function Hyperparameter(fields::Dict{String, Any}, name::String, priors::Vector{Prior})
    value, parameter_index, coordinate = fields[name]::Vector{Float64}
    return Hyperparameter(value, Int(coordinate) + 1, priors[max(Int(parameter_index), 0) + 1])
end

"Return the value at the coordinates `x`, as a dual in its own coordinate."
function evaluate_hyperparameter((; value, coordinate, prior)::Hyperparameter, x::Vector{Float64})
    coordinate == 0 && return Dual{1}(value)
    dual = constrain(prior, seed_coordinate(x[coordinate]))[1]
    return Dual{1}(dual.value, (dual.partials[1],))
end

"Add `derivative` to the element of `gradient` for a hyperparameter, unless it is fixed."
function add_derivative!(gradient::Vector{Float64}, (; coordinate)::Hyperparameter, derivative)
    coordinate == 0 || (gradient[coordinate] += derivative)
    return
end

"""
The standard deviation of the azimuthal `order`, relative to the rms of the `reference_orders`,
under a Matérn spectrum whose correlation angle is `ell_theta` / `radius`.
"""
struct OrderGain
    ell_theta::Hyperparameter
    radius::Float64
    nu::Float64
    order::Int
    reference_orders::Vector{Int}
end

const MIN_GAIN = 1.0e-6  # keeps σ L invertible where a squared-exponential spectrum underflows

function compute_gain((; radius, nu, order, reference_orders)::OrderGain, ell_theta::Dual{1})
    angle, total = ell_theta / radius, Dual{1}(0.0)
    log_max = compute_log_matern_spectrum(minimum(reference_orders), angle, nu)
    for m in reference_orders
        total += exp(compute_log_matern_spectrum(m, angle, nu) - log_max)
    end
    rms = sqrt(total / length(reference_orders))
    gain = exp((compute_log_matern_spectrum(order, angle, nu) - log_max) / 2) / rms
    return gain.value > MIN_GAIN ? gain : Dual{1}(MIN_GAIN)
end

"A radial process g = σ L z at the radii `nodes`. z is `x[latents]`, and σ is `sigma` times `gain`."
struct ProcessCurve
    latents::Vector{Int}
    sigma::Hyperparameter
    ell::Hyperparameter
    gain::OrderGain
    nodes::Vector{Float64}
    nu::Float64
    jitter::Float64
end

function ProcessCurve(fields::Dict{String, Any}, priors::Vector{Prior})
    gain = OrderGain(
        Hyperparameter(fields, "ell_theta", priors), fields["radius"]::Float64,
        fields["nu_theta"]::Float64, fields["order"]::Int, fields["reference_orders"]::Vector{Int}
    )
    return ProcessCurve(
        fields["latents"]::Vector{Int} .+ 1, Hyperparameter(fields, "sigma", priors),
        Hyperparameter(fields, "ell", priors), gain, fields["nodes"]::Vector{Float64},
        fields["nu"]::Float64, max(fields["jitter"]::Float64, 1.0e-9)
    )
end

"""
σ (`amplitude`) and L (`factor`) of a `curve`. L carries its derivative with respect to the
coordinate of `ell`. The last two fields are the derivatives of log σ with respect to the
coordinates of `sigma` and `ell_theta`. `amplitude` is NaN if `sigma` or `ell` is out of range.
"""
struct CurveFactor
    curve::ProcessCurve
    amplitude::Float64
    factor::Union{Vector{MaternStep{Dual{1}}}, Matrix{Dual{1}}}
    sigma_partial::Float64
    ell_theta_partial::Float64
end

function CurveFactor(curve::ProcessCurve, x::Vector{Float64})
    sigma, ell = evaluate_hyperparameter(curve.sigma, x), evaluate_hyperparameter(curve.ell, x)
    gain = compute_gain(curve.gain, evaluate_hyperparameter(curve.gain.ell_theta, x))
    is_valid = 0 < sigma.value < 1.0e50 && 1.0e-50 < ell.value < 1.0e50
    valid_ell = is_valid ? ell : Dual{1}(1.0, ell.partials)
    factor = compute_matern_factor(curve.nodes, valid_ell, curve.nu, curve.jitter)
    return CurveFactor(
        curve, is_valid ? sigma.value * gain.value : NaN, factor,
        sigma.partials[1] / sigma.value, gain.partials[1] / gain.value
    )
end

"Add the adjoints of log σ and of the coordinate of `ell` to `gradient`."
function backpropagate_hyperparameters!(
        gradient::Vector{Float64}, (; curve, sigma_partial, ell_theta_partial)::CurveFactor,
        log_amplitude_bar::Float64, ell_bar::Float64
    )
    add_derivative!(gradient, curve.sigma, sigma_partial * log_amplitude_bar)
    add_derivative!(gradient, curve.gain.ell_theta, ell_theta_partial * log_amplitude_bar)
    add_derivative!(gradient, curve.ell, ell_bar)
    return
end
