# Data calibrated on a uniform disc of diameter θ, whose true diameter is θ + δθ, measure the
# scene's visibility times 1 + x J₂(x)/J₁(x) δθ/θ, with x = π θ B/λ. V² changes by twice that
# fraction.

const FIRST_BESSEL_ZERO = 3.8317059702075125

has_calibrator(noise::Vector) = noise[ASSUMED_DIAM_INDEX] > 0

"""
The calibration factor at sample `f`, and its derivative with respect to δθ (per mas), from the
continued fraction of J₂/J₁.
"""
function compute_calibrator_factor(samples::Samples, f::Int, noise::Vector)
    assumed_diam = primal(noise[ASSUMED_DIAM_INDEX])
    x_squared = (π * assumed_diam)^2 * (samples.u[f]^2 + samples.v[f]^2)
    x_squared < FIRST_BESSEL_ZERO^2 || throw_input_error(
        "assumed_calibrator_diam=", assumed_diam,
        " mas puts the longest baselines past the calibrator's first null"
    )
    ratio = 0.0
    for order in 14:-1:2
        ratio = x_squared / (2order - ratio)
    end
    derivative = ratio / assumed_diam
    return 1 + derivative * (noise[CALIBRATOR_DIAM_INDEX] - assumed_diam), derivative
end

"Return `model.re` and `model.im` multiplied by the calibration factors."
function apply_calibrator(block::Block, model::BlockModel{T}, arena::BufferArena) where {T}
    has_calibrator(model.noise) || return model.re, model.im
    n = length(block.samples)
    re, im = acquire_buffer!(arena, T, n), acquire_buffer!(arena, T, n)
    for f in 1:n
        factor, _ = compute_calibrator_factor(block.samples, f, model.noise)
        re[f], im[f] = factor * model.re[f], factor * model.im[f]
    end
    return re, im
end

"The adjoint of `apply_calibrator`, in place on `model_bar`."
function backpropagate_calibrator!(
        model_bar::BlockModel{Float64}, block::Block, model::BlockModel{Float64}
    )
    has_calibrator(model.noise) || return
    for f in 1:length(block.samples)
        factor, derivative = compute_calibrator_factor(block.samples, f, model.noise)
        factor_bar = model_bar.re[f] * model.re[f] + model_bar.im[f] * model.im[f]
        model_bar.noise[CALIBRATOR_DIAM_INDEX] += derivative * factor_bar
        model_bar.re[f] *= factor
        model_bar.im[f] *= factor
    end
    return
end
