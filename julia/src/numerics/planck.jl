const SECOND_RADIATION_CONSTANT = 6.62607015e-34 * 299792458 / 1.380649e-23  # hc/k, in m K
const FIRST_RADIATION_CONSTANT = 2 * 6.62607015e-34 * 299792458.0^2 * 1.0e-6  # 2hc², per µm

"""
    compute_planck(wavel, temperature)

The Planck function B_λ, in W m⁻² µm⁻¹ sr⁻¹. Vectorises.

# Arguments
- `wavel`: the wavelength (m), > 0.
- `temperature`: the temperature (K), > 0.
"""
@inline function compute_planck(wavel::Real, temperature::Real)
    decay, square = fast_exp(-SECOND_RADIATION_CONSTANT / (wavel * temperature)), wavel * wavel
    return FIRST_RADIATION_CONSTANT * decay / ((1 - decay) * (square * square * wavel))
end
