# Calibrated fluxes of the whole scene, at single wavelengths or through filters.

"""
A photon response that is linear between its nodes `wavel` (m) and zero outside them. A point
measures `gain` ∫ F_λ `response` λ dλ.
"""
struct Passband
    wavel::Vector{Float64}
    response::Vector{Float64}
    gain::Float64
end

"Exact for a panel's polynomial times a linear response and λ."
const PASSBAND_NODE_COUNT = PANEL_NODE_COUNT ÷ 2 + 1

"Call `f(wavel, weight)` at each node of a rule for ∫ `response` λ dλ from `low` to `high` (m)."
@inline function for_each_passband_node(
        f::F, passband::Passband, low::Float64, high::Float64, (nodes, weights)
    ) where {F}
    (; wavel, response, gain) = passband
    last_segment = min(searchsortedfirst(wavel, high), length(wavel)) - 1
    for k in max(searchsortedlast(wavel, low), 1):last_segment
        start, stop = max(wavel[k], low), min(wavel[k + 1], high)
        for (node, weight) in zip(nodes, weights)
            x = (start + stop) / 2 + node * (stop - start) / 2
            density = gain * x * interpolate_segment(wavel, response, k, x)
            f(x, density * weight * (stop - start) / 2)
        end
    end
    return nothing
end

"""
The passband of the filter `curve` that measures `factor` for F_λ = (`wavel` / λ)^`exponent`, which
is constant in the unit of the data.
"""
function Passband(curve::TabulatedSpectrum, wavel::Float64, factor::Float64, exponent::Int)
    total, rule = Ref(0.0), get_gauss_legendre_rule(24)
    for_each_passband_node(Passband(curve.wavel, curve.flux, 1.0), 0.0, Inf, rule) do x, weight
        total[] += weight * (wavel / x)^exponent
    end
    return Passband(curve.wavel, curve.flux, factor / total[])
end

"The matrix from a flux on `grid` (columns) to its measurement in each of `passbands` (rows)."
function compute_passband_weights(passbands::Vector{Passband}, grid::SpectralGrid)
    weights, moments = zeros(length(passbands), length(grid.wavelengths)), zeros(PANEL_NODE_COUNT)
    rule = get_gauss_legendre_rule(PASSBAND_NODE_COUNT)
    for (; low, high, indices) in grid.panels, (row, passband) in enumerate(passbands)
        low < last(passband.wavel) && high > first(passband.wavel) || continue
        fill!(moments, 0)
        for_each_passband_node(passband, low, high, rule) do x, weight
            coordinate = (2x - low - high) / (high - low)
            for power in eachindex(indices)
                moments[power] += weight
                weight *= coordinate
            end
        end
        fit = PANEL_FITS[length(indices)]
        for (j, index) in enumerate(indices), power in eachindex(indices)
            weights[row, index] += moments[power] * fit[power, j]
        end
    end
    return weights
end

"The monochromatic points `indices` of one epoch, each of which is `factors` times F_λ."
struct MonochromaticPoints
    indices::Vector{Int}
    mjd::Float64
    wavelengths::Vector{Float64}
    channels::Vector{Int32}
    factors::Vector{Float64}
end

"The points `indices` of one epoch that have filters. `weights` apply to the continuum grid."
struct FilteredPoints
    indices::Vector{Int}
    mjd::Float64
    passbands::Vector{Passband}
    averager::ChannelAverager
    weights::Matrix{Float64}
end

function FilteredPoints(
        @nospecialize(scene), indices::Vector{Int}, mjd::Float64, passbands::Vector{Passband}
    )
    # Each response is linear within each of these channels.
    edges = unique!(sort!(reduce(vcat, [passband.wavel for passband in passbands])))
    centers = (edges[1:(end - 1)] .+ edges[2:end]) ./ 2
    is_covered = [any(x -> x.wavel[1] < center < x.wavel[end], passbands) for center in centers]
    smear = (diff(edges) ./ centers)[is_covered]
    channels = SpectralChannels(centers[is_covered], smear, true, 1, zero(smear))
    averager = build_averager(scene, channels, Samples[])::ChannelAverager
    weights = compute_passband_weights(passbands, averager.continuum)
    return FilteredPoints(indices, mjd, passbands, averager, weights)
end

function predict_fluxes(
        points::MonochromaticPoints, @nospecialize(scene), context::Context{T}
    ) where {T}
    (; total) = compute_emission(scene, Context(context; points.wavelengths))::Emission{T}
    return T[factor * total[min(k, end)] for (k, factor) in zip(points.channels, points.factors)]
end

function predict_fluxes(points::FilteredPoints, @nospecialize(scene), context::Context{T}) where {T}
    grid, (; total) = emit_on_grid(scene, points.averager, context)
    weights = grid === points.averager.continuum ? points.weights :
        compute_passband_weights(points.passbands, grid)
    flux = length(total) == 1 ? fill(total[1], size(weights, 2)) : total
    return apply_linear_map(PassbandMap(weights), flux, context.arena)
end

"Multiplies a flux on a grid by `weights`."
struct PassbandMap
    weights::Matrix{Float64}
end

function apply_map((; weights)::PassbandMap, flux::Vector{T}, arena::BufferArena) where {T}
    values = acquire_zeros!(arena, T, size(weights, 1))
    @inbounds for j in axes(weights, 2), i in axes(weights, 1)
        values[i] += weights[i, j] * flux[j]
    end
    return values
end

function add_transposed!(flux_bar, (; weights)::PassbandMap, values_bar, ::BufferArena)
    @inbounds for j in axes(weights, 2), i in axes(weights, 1)
        flux_bar[j] += weights[i, j] * values_bar[i]
    end
    return
end

"Calibrated fluxes, in `groups` that each lower the scene once."
struct PhotometryTerm <: GaussianTerm
    observable::String
    values::Vector{Float64}
    errors::Vector{Float64}
    groups::Vector{Union{MonochromaticPoints, FilteredPoints}}
end

"The epoch at which to evaluate the flux of `scene` for the time `mjd`, which may be NaN."
function get_flux_epoch(@nospecialize(scene), mjd::Float64)
    has_variable_flux(scene) || return 0.0  # an orbit needs an epoch, but has no effect
    isnan(mjd) && throw_input_error("the scene's flux depends on time, so mjd is required")
    return mjd
end

"""
The term of points at `wavel` (m) and `mjd`, each with a filter curve or `nothing` in `filters`.
Their unit varies as λ^`exponent` F_λ, and is `factors` times F_λ at `wavel`.
"""
function PhotometryTerm(
        @nospecialize(scene), values::Vector{Float64}, errors::Vector{Float64},
        wavel::Vector{Float64}, mjd::Vector{Float64}, filters::Vector{Any},
        factors::Vector{Float64}, exponent::Int
    )
    term = PhotometryTerm("photometry", values, errors, [])
    epochs = Float64[get_flux_epoch(scene, time) for time in mjd]
    for epoch in unique(epochs)
        monochromatic = findall(k -> epochs[k] == epoch && filters[k] === nothing, eachindex(wavel))
        filtered = findall(k -> epochs[k] == epoch && filters[k] !== nothing, eachindex(wavel))
        if !isempty(monochromatic)
            wavelengths, channels = index_unique_values(wavel[monochromatic])
            points = MonochromaticPoints(
                monochromatic, epoch, wavelengths, channels, factors[monochromatic]
            )
            push!(term.groups, points)
        end
        passbands = Passband[Passband(filters[k], wavel[k], factors[k], exponent) for k in filtered]
        isempty(filtered) || push!(term.groups, FilteredPoints(scene, filtered, epoch, passbands))
    end
    return term
end

function predict_values(term::PhotometryTerm, inputs::TermInputs{T}) where {T}
    values = Vector{T}(undef, length(term.values))
    for points in term.groups
        context = Context{T}(Float64[]; epochs = [points.mjd], inputs.workspace.tape.arena)
        fluxes = predict_fluxes(points, take_snapshot(inputs.scene, points.mjd), context)
        for (k, index) in enumerate(points.indices)
            values[index] = fluxes[k]
        end
    end
    return values
end
