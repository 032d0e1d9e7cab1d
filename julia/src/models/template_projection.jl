# A channel average needs only the first few moments of a template between channel edges. Its
# projection on polynomials has the same moments, so the grid need not resolve the template's nodes.

const PROJECTION_ORDER = 8  # polynomials on each panel
"The limit, per half-panel, on the phase or the log-variation of what multiplies the template."
const MAX_PROJECTION_PHASE = 1.0
const MAX_PROJECTION_SIGMAS = 0.6  # of a line spread, per half-panel
const MAX_CONTINUUM_INDEX = 10.0   # of a smooth factor, which counts as a phase per log wavelength
const MIN_PROJECTED_NODES = 4      # in a panel; fewer are cheaper to resolve

"The coefficients of ascending powers (columns) of each Legendre polynomial (rows)."
const LEGENDRE_POWERS = let x = PANEL_ABSCISSAE[PROJECTION_ORDER]
    permutedims(PANEL_FITS[PROJECTION_ORDER] * tabulate_legendre(x, one.(x), PROJECTION_ORDER))
end

const PanelMoments = NTuple{PROJECTION_ORDER, Float64}

"""
The interval from `low` to `high` (m), where a template is replaced by the polynomial `value` of a
coordinate in [-1, 1], and its derivative with respect to log wavelength by `derivative`.
"""
struct ProjectedPanel
    low::Float64
    high::Float64
    value::PanelMoments
    derivative::PanelMoments
end

"A `template` that is replaced within `panels`. It is a polynomial between its `edges` (m)."
@node struct ProjectedSpectrum <: SpectralFeature
    template::TabulatedSpectrum  # a setting, so that its nodes are not found as a feature
    panels::Vector{ProjectedPanel}
    edges::Vector{Float64}
end

add_panel_edges!(edges::Vector{Float64}, spectrum::ProjectedSpectrum) =
    append!(edges, spectrum.edges)
needs_full_panels(::ProjectedSpectrum) = true

function compute_spectrum(spectrum::ProjectedSpectrum{T}, context::Context{T}) where {T}
    (; panels), (; wavelengths) = spectrum, context
    template, k = spectrum.template::TabulatedSpectrum{T}, 1
    values, derivatives = interpolate_template(template, wavelengths)
    for (i, wavel) in enumerate(wavelengths)
        k = wavel < panels[k].low ? 1 : k
        while k < length(panels) && wavel > panels[k].high
            k += 1
        end
        (; low, high, value, derivative) = panels[k]
        low <= wavel <= high || continue
        x = (2wavel - low - high) / (high - low)
        values[i], derivatives[i] = evalpoly(x, value), evalpoly(x, derivative)
    end
    return scale_template(template, values, derivatives, context)
end

"Σₖ aᵏ bⁿ⁻ᵏ for n from 1: the divided differences of xⁿ⁺¹ between `a` and `b`."
@inline function compute_divided_powers(a::Float64, b::Float64)
    total, power = Ref(1.0), Ref(1.0)
    return ntuple(_ -> (@inline; total[] = muladd(a, total[], power[] *= b)), Val(PROJECTION_ORDER))
end

"""
The means over [-1, 1] of xᵖ times a template, and times its derivative with respect to log
wavelength. The interval is from `low` to `high` (m) at rest, and contains the nodes `indices`.
"""
function compute_power_moments(
        wavel::Vector{Float64}, flux::Vector{Float64}, indices::UnitRange{Int}, low::Float64,
        high::Float64
    )
    first_flux = interpolate_segment(wavel, flux, first(indices) - 1, low)
    last_flux = interpolate_segment(wavel, flux, last(indices), high)
    center, scale = (low + high) / 2, 2 / (high - low)
    # Integration by parts leaves the change of the flux over each segment.
    sums, x, previous_flux = ntuple(_ -> 0.0, Val(PROJECTION_ORDER)), -1.0, first_flux
    @inbounds for k in indices
        next_x = (wavel[k] - center) * scale
        sums = muladd.(flux[k] - previous_flux, compute_divided_powers(x, next_x), sums)
        x, previous_flux = next_x, flux[k]
    end
    sums = muladd.(last_flux - previous_flux, compute_divided_powers(x, 1.0), sums)
    n = ntuple(identity, Val(PROJECTION_ORDER))  # one more than the power
    signs, offset = ifelse.(isodd.(n), 1.0, -1.0), center * scale
    moments = (last_flux .+ signs .* first_flux .- sums ./ (n .+ 1)) ./ (2 .* n)
    boundary_terms = ((offset + 1) * last_flux .- signs .* ((offset - 1) * first_flux)) ./ 2
    lower_moments = (0.0, Base.front(moments)...)
    return moments, boundary_terms .- n .* moments .- offset .* (n .- 1) .* lower_moments
end

"The polynomial that has these power `moments`, and a lower bound of it on [-1, 1]."
function fit_moments(moments::PanelMoments)
    powers, min_value = ntuple(_ -> 0.0, Val(PROJECTION_ORDER)), 0.0
    for p in 1:PROJECTION_ORDER
        legendre = ntuple(k -> LEGENDRE_POWERS[p, k], Val(PROJECTION_ORDER))
        coefficient = (2p - 1) * sum(legendre .* moments)
        powers = muladd.(coefficient, legendre, powers)
        min_value += p == 1 ? coefficient : -abs(coefficient)
    end
    return powers, min_value
end

"""
The wavelengths (m) at which a channel's response is discontinuous, and the relative width of a
panel between them on which the response times any leaf of `scene` is a polynomial.
"""
function choose_projection_steps(
        @nospecialize(scene), averager::ChannelAverager, context::Context{T}
    ) where {T}
    (; channels, continuum, max_frequency, max_h) = averager
    probe_context, phase = Context(context; wavelengths = channels.wavel[[1, end]]), 0.0
    for leaf in (compute_emission(scene, probe_context)::Emission{T}).leaves
        bound = bound_structure(leaf, max_frequency, max_frequency * max_h, max_h, context.arena)
        phase = max(phase, bound.phase + bound.offset_phase)
    end
    max_width = 2MAX_PROJECTION_PHASE / (phase / max_h + MAX_CONTINUUM_INDEX)  # relative to λ
    steps = Float64[bound for panel in continuum.panels for bound in (panel.low, panel.high)]
    for (wavel, smear, spread) in zip(channels.wavel, channels.smear, channels.spread)
        spread == 0 ? push!(steps, wavel * (1 - smear / 2), wavel * (1 + smear / 2)) :
            (max_width = min(max_width, 2MAX_PROJECTION_SIGMAS * spread / FWHM_PER_SIGMA / wavel))
    end
    return unique!(sort!(steps)), max_width
end

"How often `template` is a term of the scene's total flux, with only smooth factors."
function count_additive_uses(@nospecialize(part), template::TabulatedSpectrum, is_root::Bool)
    part === template && return 1
    if part isa Sum || part isa System && is_root
        children = (part isa Sum ? part.parts : part.components)::NamedChildren
        return sum(child -> count_additive_uses(child, template, false), children.parts)::Int
    end
    part isa Union{Rotated, Inclined, Blurred, Attached} &&
        return count_additive_uses(getfield(part, 1), template, is_root)
    part isa Component && hasfield(typeof(part), :flux) || return 0
    is_smooth = length(find_spectral_features(part)) == length(find_spectral_features(part.flux))
    is_smooth &= !contains_node(has_line_kernel, part)
    return is_smooth ? count_additive_uses(part.flux, template, false) : 0
end

is_additive(@nospecialize(scene), template::TabulatedSpectrum) =
    count_additive_uses(scene, template, true) ==
    count(feature -> feature === template, find_spectral_features(scene))

"The indices of the nodes of `template` that are observed above `low` and up to `high` (m)."
function find_template_nodes(template::TabulatedSpectrum, low::Float64, high::Float64)
    (; wavel), factor = template, primal(get_doppler_factor(template))
    return (searchsortedlast(wavel, low / factor) + 1):searchsortedlast(wavel, high / factor)
end

"Add the edges of the template's nodes from `low` to `high` (m), which is then not projected."
function add_resolved_panel!(spectrum::ProjectedSpectrum{T}, low::Float64, high::Float64) where {T}
    template = spectrum.template::TabulatedSpectrum{T}
    nodes = view(template.wavel, find_template_nodes(template, low, high))
    return append!(spectrum.edges, nodes .* primal(get_doppler_factor(template)))
end

"Project the template from `low` to `high` (m), unless that could make a flux negative."
function add_projected_panel!(spectrum::ProjectedSpectrum{T}, low::Float64, high::Float64) where {T}
    template = spectrum.template::TabulatedSpectrum{T}
    indices, factor = find_template_nodes(template, low, high), primal(get_doppler_factor(template))
    length(indices) < MIN_PROJECTED_NODES && return add_resolved_panel!(spectrum, low, high)
    moments, derivative_moments =
        compute_power_moments(template.wavel, template.flux, indices, low / factor, high / factor)
    value, min_value = fit_moments(moments)
    min_value > 0 || return add_resolved_panel!(spectrum, low, high)
    push!(spectrum.panels, ProjectedPanel(low, high, value, fit_moments(derivative_moments)[1]))
    return push!(spectrum.edges, low, high)
end

function adapt_feature(
        template::TabulatedSpectrum{T}, @nospecialize(scene), averager::ChannelAverager,
        context::Context{T}
    ) where {T}
    (; panels) = averager.continuum
    node_count = sum(panel -> length(find_template_nodes(template, panel.low, panel.high)), panels)
    is_dense = node_count > MIN_PROJECTED_NODES * length(averager.channels.wavel)
    is_dense && averager.max_h > 0 && is_additive(scene, template) || return template
    steps, max_width = choose_projection_steps(scene, averager, context)
    spectrum = ProjectedSpectrum{T}(template, ProjectedPanel[], Float64[])
    for (start, stop) in zip(steps, view(steps, 2:length(steps)))
        any(panel -> panel.low <= start < panel.high, panels) || continue
        count = ceil(Int, (stop / start - 1) / max_width)
        if MIN_PROJECTED_NODES * count > length(find_template_nodes(template, start, stop))
            add_resolved_panel!(spectrum, start, stop)
            continue
        end
        edges = LinRange(start, stop, count + 1)
        foreach(k -> add_projected_panel!(spectrum, edges[k], edges[k + 1]), 1:count)
    end
    return isempty(spectrum.panels) ? template : spectrum
end
