"""
The distinct spectral channels of a data set, in ascending order of their centres `wavel` (m).

`smear` is Δλ/λ, or empty for no smearing. `is_averaged` selects the channel average of the whole
scene over the first-order form. `reference` is the channel of `total_flux`.

`spread` is the FWHM (m) of each channel's Gaussian line spread, at most Δλ. The channel's response
is that Gaussian convolved with a top hat of `get_top_hat_width`. It is therefore a top hat of Δλ if
`spread` is 0, and a Gaussian if `spread` is Δλ; a bin of Gaussian channels has both parts.
"""
struct SpectralChannels
    wavel::Vector{Float64}
    smear::Vector{Float64}
    is_averaged::Bool
    reference::Int
    spread::Vector{Float64}
end

"The full width (m) of the top hat in the response of channel `c`; 0 if it is a pure Gaussian."
function get_top_hat_width(channels::SpectralChannels, c::Integer)
    band, spread = channels.smear[c] * channels.wavel[c], channels.spread[c]
    return spread > (1 - 1.0e-6) * band ? 0.0 : sqrt(band^2 - spread^2)
end

"The wavelength whose wavenumber lies midway between those of a channel's edges."
@inline get_middle_wavelength(wavel::Float64, smear::Float64) = wavel * (1 - smear^2 / 4)
