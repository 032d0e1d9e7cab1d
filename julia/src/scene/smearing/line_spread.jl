# The response of a channel. For a scene with spectral structure it includes the spectrograph's
# Gaussian line spread. Such a channel is widened to the support of its response, so that the
# moments, bounds and rules of a top hat apply to it, with the response as part of the flux.

"A wider response would reach zero wavelength, and is treated as a top hat."
const MAX_RELATIVE_HALF_WIDTH = 0.9

"Whether `node` lowers to `LineRings`."
has_line_kernel(::Node) = false

"Whether `node` divides the fluxes of its children by their sum."
normalizes_flux(::Node) = false

"The paths of the nodes of `scene` that satisfy `predicate`."
function find_node_paths(@nospecialize(predicate), @nospecialize(scene))
    paths = String[]
    walk_tree((path, x) -> x isa Node && predicate(x)::Bool && push!(paths, path), scene)
    return paths
end

"Whether any node of `scene` satisfies `predicate`."
function contains_node(@nospecialize(predicate), @nospecialize(scene))
    is_found = Ref(false)
    walk_tree(scene, nothing) do _, @nospecialize(part)
        part isa Node && predicate(part)::Bool && (is_found[] = true)
    end
    return is_found[]
end

"Whether `scene` has lines, tables or expressions of wavelength."
has_spectral_structure(@nospecialize(scene)) =
    contains_node(x -> has_panel_edges(x) || has_line_kernel(x), scene)

"Whether the flux of every line kernel is added to the total flux of `scene` unchanged."
function can_defer_line_flux(@nospecialize(scene))
    prefixes = [join_path(path, "") for path in find_node_paths(normalizes_flux, scene)]
    count_ancestors(path) = count(prefix -> startswith(path, prefix), prefixes)
    return all(path -> count_ancestors(path) <= 1, find_node_paths(has_line_kernel, scene))
end

"""
The channels over which `scene` is averaged. Where their `spread` is not zero, their `smear` is the
whole support of the response.
"""
function widen_channels(@nospecialize(scene), channels::SpectralChannels)
    (; wavel), smear, spread = channels, copy(channels.smear), zero(channels.spread)
    for c in (has_spectral_structure(scene) ? eachindex(wavel) : Base.OneTo(0))
        support = get_top_hat_width(channels, c) +
            2SPREAD_CUTOFF_SIGMAS * channels.spread[c] / FWHM_PER_SIGMA
        channels.spread[c] > 0 && support < 2MAX_RELATIVE_HALF_WIDTH * wavel[c] || continue
        smear[c], spread[c] = support / wavel[c], channels.spread[c]
    end
    return SpectralChannels(wavel, smear, channels.is_averaged, channels.reference, spread)
end

"`samples`, moved to the middle wavenumbers of the `widened` channels."
function widen_samples(samples::Samples, widened::SpectralChannels)
    smear = widened.smear[samples.channel]
    smear == samples.smear && return samples
    scale = @. get_middle_wavelength(1.0, samples.smear) / get_middle_wavelength(1.0, smear)
    return Samples(samples.u .* scale, samples.v .* scale, smear, samples.channel, samples.epoch)
end

"The σ of the Gaussian and the half-width of the top hat (m) of the widened channel `c`."
function get_response_shape(widened::SpectralChannels, c::Integer)
    sigma = widened.spread[c] / FWHM_PER_SIGMA
    half_top = widened.smear[c] * widened.wavel[c] / 2 - SPREAD_CUTOFF_SIGMAS * sigma
    return sigma, half_top > 1.0e-6sigma ? half_top : 0.0
end

"""
The response, of unit area, at `offset` from a channel's centre: a Gaussian of `sigma` > 0 convolved
with a top hat of half-width `half_top`.
"""
@inline function evaluate_response(offset::Float64, sigma::Float64, half_top::Float64)
    scale = inv(sqrt(2) * sigma)
    half_top == 0 && return scale / sqrt(π) * fast_exp(-(scale * offset)^2)
    return compute_gaussian_area(scale * abs(offset), scale * half_top) / 2half_top
end

"∫ exp(-x²) dx / √π within `half_length` of `middle`."
@noinline compute_gaussian_area(middle::Float64, half_length::Float64) =
    (erfc(middle - half_length) - erfc(middle + half_length)) / 2

"The degree of the polynomial that resolves a Gaussian on an interval of this half-length in σ."
estimate_gaussian_degree(half_length::Float64) =
    ceil(Int, 4.4half_length + 5sqrt(half_length)) + 2

const MAX_HERMITE_NODES = 8  # more would reach the end of a line spread's support

"Nodes and weights for the mean over a standard normal variable, by Golub and Welsch's method."
const HERMITE_RULES = map(1:MAX_HERMITE_NODES) do n
    nodes, vectors = LAPACK.stev!('V', zeros(n), sqrt.(1:(n - 1)))
    (nodes, vectors[1, :] .^ 2)
end

"The `LineResponse` of `channels` for `scene`, or `nothing` if it has no line kernel."
function build_line_response(@nospecialize(scene), channels::SpectralChannels)
    contains_node(has_line_kernel, scene) || return nothing
    (; wavel) = channels
    isempty(channels.smear) && return LineResponse(:resolved, wavel, zero(wavel), zero(wavel), 0.0)
    widened = widen_channels(scene, channels)
    shapes = [get_response_shape(widened, c) for c in eachindex(wavel)]
    mode = !channels.is_averaged ? :broadened : can_defer_line_flux(scene) ? :deferred : :resolved
    max_half_width = maximum(widened.smear .* wavel) / 2
    return LineResponse(mode, wavel, first.(shapes), last.(shapes), max_half_width)
end
