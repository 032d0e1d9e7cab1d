# From a scene to leaves that carry channel rules.

const MAX_GRID_REFINEMENTS = 10
"Added to the total flux, so that a channel with zero flux has a visibility."
const MIN_RELATIVE_FLUX = 1.0e-12

"""
The precomputed state for averaging one scene over one data set's `channels`. Those and the
samples in `blocks` are widened to any line spread that applies.

`max_spread` is the largest change of frequency (cycles per mas) from the middle of a channel to its
edge, and `max_h` the largest relative half-width. `flat_bounds` are those of a flat spectrum. The
caches hold functions of their keys and the data alone.
"""
struct ChannelAverager
    channels::SpectralChannels
    blocks::Vector{Samples}
    max_frequency::Float64
    max_spread::Float64
    max_h::Float64
    has_features::Bool
    has_spread::Bool
    subset::Samples
    continuum::SpectralGrid
    bands::Vector{Band}
    flat_bounds::MomentBounds
    flat_rules::LockedCache{NTuple{2, Int}, ChannelRule}
    continuum_quadratures::LockedCache{Int, MomentQuadrature}
end

"The number of Legendre moments, of a flat spectrum times a line spread, that are not negligible."
const SPREAD_ORDER_COUNT = 40

"The number of Legendre moments of a flat spectrum that matter in `channels`."
count_flat_moments(channels::SpectralChannels) =
    clamp(ceil(Int, log(1.0e-10) / log(maximum(channels.smear) / 2)), 2, 64) +
    SPREAD_ORDER_COUNT * any(>(0), channels.spread)

"The first `count` moments of a flat spectrum in `channels`, which `grid` covers."
compute_flat_moments(grid::SpectralGrid, channels::SpectralChannels, count::Int) =
    compute_moments(MomentQuadrature(grid, channels, count), [1.0], count, BufferArena())

"The bounds of a flat spectrum, which the widest top hat and the widest line spread attain."
function bound_flat_moments(channels::SpectralChannels)
    (; wavel, smear, spread) = channels
    indices = sort!([argmax(smear .* (spread .== 0)), argmax(smear .* (spread .> 0))])
    widest = SpectralChannels(wavel[indices], smear[indices], true, 1, spread[indices])
    moments =
        compute_flat_moments(build_continuum_grid(widest), widest, count_flat_moments(channels))
    return bound_moments(moments, moments[1:2], widest.smear)
end

"The averager of `scene` on blocks of samples, or `nothing` if `data_channels` are not averaged."
function build_averager(
        @nospecialize(scene), data_channels::SpectralChannels, data_blocks::Vector{Samples}
    )
    data_channels.is_averaged || return nothing
    channels = widen_channels(scene, data_channels)
    blocks = Samples[widen_samples(samples, channels) for samples in data_blocks]
    max_frequency = max_spread = 0.0
    for samples in blocks, i in 1:length(samples)
        frequency, h = sqrt(samples.u[i]^2 + samples.v[i]^2), samples.smear[i] / 2
        max_frequency = max(max_frequency, frequency * (1 + h))
        max_spread = max(max_spread, frequency * h)
    end
    continuum = build_continuum_grid(channels)
    return ChannelAverager(
        channels, blocks, max_frequency, max_spread, maximum(channels.smear) / 2,
        !isempty(find_spectral_features(scene)), any(>(0), channels.spread),
        select_sample_subset(blocks), continuum, [(x.low, x.high) for x in continuum.panels],
        bound_flat_moments(channels), LockedCache{NTuple{2, Int}, ChannelRule}(),
        LockedCache{Int, MomentQuadrature}()
    )
end

"The total flux of `emission`, with a floor above zero. It is 1 if it is constant."
function floor_total_flux(emission::Emission{T}) where {T}
    length(emission.total) == 1 && !any(has_deferred_flux, emission.leaves) && return T[1]
    min_flux, max_flux = extrema(primal, emission.total)
    floor = MIN_RELATIVE_FLUX * max_flux + 1.0e-200
    return min_flux > 1.0e9floor ? emission.total : emission.total .+ floor
end

"""
Lower `scene` on a grid that resolves its spectra. `context` gives all but the wavelengths.

Returns the grid, the emission, its total flux, and each leaf's flux, which adjacent leaves may
share.
"""
function emit_on_grid(
        @nospecialize(scene), averager::ChannelAverager, context::Context{T}
    ) where {T}
    averager.has_features && (scene = adapt_to_channels(scene, averager, context))
    grid = averager.has_features ?
        split_at_features(averager.continuum, find_spectral_features(scene), averager.channels) :
        averager.continuum
    refinement_count, has_line_edges = 0, context.response === nothing
    while true
        grid_context = Context(context; grid.wavelengths, averager.bands)
        emission = compute_emission(scene, grid_context)::Emission{T}
        if !has_line_edges
            edges, has_line_edges = collect_line_edges(emission.leaves), true
            isempty(edges) || (grid = split_panels(grid, sort!(edges), true); continue)
        end
        (; leaves), total = emission, floor_total_flux(emission)
        fluxes = Vector{Vector{T}}(undef, length(leaves))
        is_unresolved = fill(false, length(grid.panels))
        mark_unresolved!(is_unresolved, grid, total, total)
        for (k, leaf) in enumerate(leaves)
            if has_deferred_flux(leaf)
                # Its flux is constant, even if the total is not.
                fluxes[k] = T[leaf.weight[1] * emission.total[1] / LINE_FLUX_FLOOR]
                continue
            end
            is_shared = k > 1 && leaf.weight === leaves[k - 1].weight
            fluxes[k] = is_shared ? fluxes[k - 1] : multiply_spectra(leaf.weight, total)
            is_shared || mark_unresolved!(is_unresolved, grid, fluxes[k], total)
        end
        any(is_unresolved) && refinement_count < MAX_GRID_REFINEMENTS ||
            return grid, emission, total, fluxes
        grid, refinement_count = refine_panels(grid, is_unresolved), refinement_count + 1
    end
    return
end

"""
The quadrature on `grid` for the moments required by leaves whose phase changes by up to
`max_phase`.
"""
function get_moment_quadrature(averager::ChannelAverager, grid::SpectralGrid, max_phase::Float64)
    is_continuum = grid === averager.continuum
    max_count = !is_continuum ? MAX_CHANNEL_NODES + MAX_FILON_ORDER :
        10 + floor(Int, 50averager.max_h) + SPREAD_ORDER_COUNT * averager.has_spread
    count, coefficient = 2, max_phase^2 / 3
    while coefficient > RULE_TOLERANCE && count < max_count
        count += 1
        coefficient *= max_phase / (2count - 1)
    end
    order_count = count  # capturing the reassigned `count` would box it
    build_quadrature() = MomentQuadrature(grid, averager.channels, order_count)
    is_continuum || return build_quadrature()
    return get!(build_quadrature, averager.continuum_quadratures, order_count)
end

"The rule of `size`, a node count and a moment count, for a flat spectrum."
function get_flat_rule(averager::ChannelAverager, size::NTuple{2, Int})
    (; channels, continuum), n = averager, length(averager.channels.wavel)
    return get!(averager.flat_rules, size) do
        order_count = min(sum(size) - 1, count_flat_moments(channels))
        moments = compute_flat_moments(continuum, channels, order_count)
        weights =
            compute_rule_weights(get_rule_matrix(size...), moments, moments[1:n], BufferArena())
        ChannelRule(get_gauss_legendre_rule(size[1])[1], size[2], n, weights, Kernel[])
    end
end

"The rule for a point with a flat spectrum at `offset` (mas)."
function choose_point_rule(averager::ChannelAverager, offset::NTuple{2, Float64})
    structure = LeafStructure(0.0, 0.0, 0.0, 2π * averager.max_spread * hypot(offset...))
    return get_flat_rule(averager, choose_rule_size(structure, averager.flat_bounds, true))
end

"The node count and the moment count for the `leaves` of one group."
function choose_group_size(
        averager::ChannelAverager, leaves::AbstractVector{<:Leaf}, structure::LeafStructure,
        bounds::MomentBounds, arena::BufferArena
    )
    is_shifted = any(leaf -> is_nontrivial(leaf.offset), leaves)
    size = choose_rule_size(structure, bounds, is_shifted)
    is_measurable = length(leaves) == 1 && length(averager.subset) > 0 &&
        0 < structure.phase < MAX_MEASURED_PHASE &&
        (leaves[1].kernel isa ChromaticKernel || !is_chromatic(leaves[1].kernel))
    size[1] > 1 && is_measurable || return size
    measured = measure_structure(leaves[1], structure, averager.subset, averager.channels, arena)
    measured_size = choose_rule_size(measured, bounds, is_shifted)
    return measured_size[1] == 1 ? measured_size : size
end

"For each node of `rule`, a chromatic `kernel` resampled from `grid` to that node of each channel."
function build_node_kernels(
        kernel::Kernel, rule::ChannelRule, grid::SpectralGrid, channels::SpectralChannels
    )
    kernels = Kernel[]
    for j in eachindex(rule.nodes)
        wavelengths = map(channels.wavel, channels.smear) do wavel, smear
            get_middle_wavelength(wavel, smear) / get_node_scale(rule, j, smear)
        end
        push!(kernels, resample_kernel(kernel, grid.wavelengths, wavelengths))
    end
    return kernels
end

"""
Runs of adjacent `leaves` that differ only in placement, such as the epochs of an orbit. Each gets
one rule.
"""
function group_leaves(leaves::Vector{<:Leaf})
    groups = UnitRange{Int}[]
    for (k, leaf) in enumerate(leaves)
        is_repeat = k > 1 && leaf.weight === leaves[k - 1].weight &&
            leaf.coefficients === leaves[k - 1].coefficients && leaf.kernel === leaves[k - 1].kernel
        is_repeat ? (groups[end] = first(groups[end]):k) : push!(groups, k:k)
    end
    return groups
end

"""
Lower `scene` for channel averages, with baselines divided by `wavelength_scale`.

Returns its leaves, their rules, and its total flux: one number, or the mean in each channel.
"""
function lower_averaged(
        @nospecialize(scene), averager::ChannelAverager, context::Context{T}, wavelength_scale::T
    ) where {T}
    (; channels, max_frequency, max_spread, max_h), (; arena) = averager, context
    grid, emission, total, fluxes = emit_on_grid(scene, averager, context)
    leaves = apply_wavelength_scale!(emission.leaves, wavelength_scale)
    groups, rules = group_leaves(leaves), Vector{ChannelRule}(undef, length(leaves))
    bound_leaf(k) = is_line_leaf(leaves[k]) ? LeafStructure(0.0, 0.0, 0.0, 0.0) :
        bound_structure(leaves[k], max_frequency, max_spread, max_h, arena)
    structures = LeafStructure[mapreduce(bound_leaf, merge_structures, group) for group in groups]
    has_lines = any(is_line_leaf, leaves)
    is_constant = length(total) == 1 && !has_lines
    is_flat = is_constant && all(flux -> length(flux) == 1, fluxes)
    quadrature = is_flat ? nothing :
        get_moment_quadrature(averager, grid, maximum(s -> s.phase + s.offset_phase, structures))
    mean_total = quadrature === nothing ? total : average_flux(quadrature, total, arena)
    has_lines && convolve_lines!(leaves, rules, mean_total, groups, fluxes, grid, channels, context)
    for (group, structure) in zip(groups, structures)
        (; kernel), flux = leaves[first(group)], fluxes[first(group)]
        is_line_leaf(leaves[first(group)]) && continue
        if get_unblurred_kernel(kernel) isa ChromaticHankelTable
            rules[group] .= Ref(
                average_basis_weights!(
                    view(leaves, group), structure, quadrature::MomentQuadrature, flux, mean_total,
                    channels.smear, arena
                )
            )
            continue
        elseif quadrature === nothing || is_constant && length(flux) == 1
            # The leaf has a constant fraction of a constant total flux.
            (; envelope, centroid) = averager.flat_bounds
            bounds = MomentBounds(envelope, centroid, max(abs(primal(flux[1])), MIN_RULE_FRACTION))
            rule_size = choose_group_size(averager, view(leaves, group), structure, bounds, arena)
            rule = get_flat_rule(averager, rule_size)
        else
            moments =
                compute_moments(quadrature, strip_tape(flux, arena), quadrature.order_count, arena)
            bounds = bound_moments(moments, mean_total, channels.smear)
            node_count, moment_count =
                choose_group_size(averager, view(leaves, group), structure, bounds, arena)
            rule = ChannelRule(
                get_gauss_legendre_rule(node_count)[1], moment_count, length(mean_total), Float64[],
                Kernel[]
            )
            weight = track_rule_weights(
                get_rule_matrix(node_count, moment_count), quadrature, flux, moments, mean_total,
                arena
            )
            foreach(k -> leaves[k] = Leaf(leaves[k]; weight), group)
        end
        if is_chromatic(kernel)
            kernels = build_node_kernels(kernel, rule, grid, channels)
            rule = ChannelRule(
                rule.nodes, rule.moment_count, rule.channel_count, rule.flat_weights, kernels
            )
        end
        fill!(view(rules, group), rule)
    end
    return leaves, rules, is_constant ? emission.total : mean_total
end
