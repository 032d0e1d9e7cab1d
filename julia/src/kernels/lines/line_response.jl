"""
The spectral response of a data set's channels, for components that integrate their own lines.

Channel c is centred on `wavelengths[c]`, which ascend. Its response is a Gaussian of `sigmas[c]`
convolved with a top hat of half-width `half_tops[c]`, and ends within `max_half_width` (all in m).
`mode` is how a line meets it:

- `:deferred`: the line's `Emission` has only a negligible constant flux, so that no wavelength grid
  has to resolve it. The channel average convolves the line, and adds it to the total flux.
- `:resolved`: the emission has the line's flux, because a nested `System` divides by it or the
  channels are monochromatic.
- `:broadened`: for searches that only locate modes. The line adds the response's variance to its
  own, and has coarse rules.
"""
struct LineResponse
    mode::Symbol
    wavelengths::Vector{Float64}
    sigmas::Vector{Float64}
    half_tops::Vector{Float64}
    max_half_width::Float64
end

"The number of standard deviations at which a line spread is truncated."
const SPREAD_CUTOFF_SIGMAS = 5.5

"The distance (m) from the centre of channel `c` at which its response ends."
get_half_width(response::LineResponse, c::Int) =
    response.half_tops[c] + SPREAD_CUTOFF_SIGMAS * response.sigmas[c]

"The channels whose response may reach within `offset` of the wavelength `center` (m)."
function find_nearby_channels(response::LineResponse, center::Float64, offset::Float64)
    (; wavelengths), distance = response, offset + response.max_half_width
    return searchsortedfirst(wavelengths, center - distance):searchsortedlast(
        wavelengths, center + distance
    )
end

"The extreme `sigmas` and `half_tops` (m) of the channels that overlap a line."
struct ResponseBounds
    min_sigma::Float64
    max_sigma::Float64
    max_half_top::Float64
    min_variance::Float64  # of the whole response
end

"The bounds within `offset` of the wavelength `center` (m), or `nothing` if no channel is there."
function bound_response(response::LineResponse, center::Float64, offset::Float64)
    min_sigma, max_sigma, max_half_top, min_variance = Inf, 0.0, 0.0, Inf
    for c in find_nearby_channels(response, center, offset)
        abs(response.wavelengths[c] - center) < offset + get_half_width(response, c) || continue
        sigma, half_top = response.sigmas[c], response.half_tops[c]
        min_sigma, max_sigma = min(min_sigma, sigma), max(max_sigma, sigma)
        max_half_top = max(max_half_top, half_top)
        min_variance = min(min_variance, sigma^2 + half_top^2 / 3)
    end
    return isinf(min_sigma) ? nothing :
        ResponseBounds(min_sigma, max_sigma, max_half_top, min_variance)
end
