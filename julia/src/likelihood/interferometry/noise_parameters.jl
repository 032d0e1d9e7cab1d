"""
The name and default of each noise parameter, in the order of `BlockModel.noise`. A parameter whose
default is 0 must be >= 0, and any other must be > 0.
"""
const NOISE_PARAMETERS = [
    OBSERVABLES .* "_scale" .=> 1.0
    OBSERVABLES .* "_floor" .=> 0.0
    ["v2", "t3amp", "visamp", "flux"] .* "_relative_floor" .=> 0.0
    ["v2", "t3amp", "visamp", "v2_frame"] .* "_gain" .=> 0.0
    ["cp", "visphi"] .* "_offset" .=> 0.0
    "student_nu" => Inf
    ["total_flux", "wavel_scale"] .=> 1.0
    ["calibrator_diam", "assumed_calibrator_diam"] .=> 0.0
    "flux_calibration" => 1.0
    "telluric_exponent" => 0.0
]
const NOISE_NAMES = map(first, NOISE_PARAMETERS)
const NOISE_DEFAULTS = map(last, NOISE_PARAMETERS)

"The index of the noise parameter `name`, or 0 if there is none."
get_noise_index(name::String) = something(findfirst(==(name), NOISE_NAMES), 0)

"For each observable, the index of its noise parameter with `suffix`, or 0 if it has none."
get_noise_indices(suffix::String) = Tuple(get_noise_index.(OBSERVABLES .* suffix))

const SCALE_INDICES = get_noise_indices("_scale")
const FLOOR_INDICES = get_noise_indices("_floor")
const RELATIVE_FLOOR_INDICES = get_noise_indices("_relative_floor")
const GAIN_INDICES = get_noise_indices("_gain")
const OFFSET_INDICES = get_noise_indices("_offset")
const FRAME_GAIN_INDEX = get_noise_index("v2_frame_gain")
const STUDENT_NU_INDEX = get_noise_index("student_nu")
const TOTAL_FLUX_INDEX = get_noise_index("total_flux")
const FLUX_CALIBRATION_INDEX = get_noise_index("flux_calibration")
const TELLURIC_EXPONENT_INDEX = get_noise_index("telluric_exponent")
const WAVEL_SCALE_INDEX = get_noise_index("wavel_scale")
const CALIBRATOR_DIAM_INDEX = get_noise_index("calibrator_diam")
const ASSUMED_DIAM_INDEX = get_noise_index("assumed_calibrator_diam")

get_noise_value(noise::Vector{T}, index::Int) where {T} = index == 0 ? zero(T) : noise[index]

function check_noise(noise::Vector)
    length(noise) == length(NOISE_NAMES) ||
        throw_input_error("noise must have length ", length(NOISE_NAMES), ", got ", length(noise))
    @inbounds for (index, value) in enumerate(noise)
        allows_zero = NOISE_DEFAULTS[index] == 0
        (allows_zero ? value >= 0 : value > 0) || throw_input_error(
            "noise.", NOISE_NAMES[index], " must be ", allows_zero ? ">=" : ">", " 0, got ",
            primal(value)
        )
    end
    return
end
