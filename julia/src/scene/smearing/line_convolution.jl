# The channel average of a line kernel, which varies too fast for a polynomial in a channel. It is
# evaluated along each baseline at points that resolve it, and convolved with the response.

"""
The response of each of `channels` to a line, as a quadrature on the points `wavelengths` (m).

The kth channel sums the points `ranges[k]`, with the `weights` that follow `starts[k]`. Its samples
lie at `middles[k]` (m).
"""
struct LineConvolution
    wavelengths::Vector{Float64}
    channels::UnitRange{Int}
    middles::Vector{Float64}
    ranges::Vector{UnitRange{Int}}
    starts::Vector{Int}
    weights::Vector{Float64}
end

"`source` at the points of a convolution: the kernel of a line's `ChannelRule`, which has no nodes."
struct ConvolvedKernel <: Kernel
    source::Kernel
    convolution::LineConvolution
end

is_convolved(rule::ChannelRule) = isempty(rule.nodes)
get_convolved_kernel(rule::ChannelRule) = rule.kernels[1]::ConvolvedKernel

const MAX_CONVOLUTION_PANEL_PHASE = 64.0
const MAX_CONVOLUTION_POINT_COUNT = 1 << 20

"""
Append a composite Gauss-Legendre rule from `low` to `high` (m) for an integrand that varies at
`rate` radians per metre, times a polynomial on each of `panels`.
"""
function append_composite_rule!(
        points::Vector{Float64}, weights::Vector{Float64}, low::Float64, high::Float64,
        rate::Float64, panels::Vector{Panel}
    )
    index = searchsortedlast(panels, Panel(low, low, 1:0); by = panel -> panel.high) + 1
    while low < high
        stop = min(high, low + 2MAX_CONVOLUTION_PANEL_PHASE / rate)
        extra_degree = index <= length(panels) ? 4 : 0
        extra_degree > 0 && panels[index].high <= stop && (stop = panels[(index += 1) - 1].high)
        middle, half_width = (low + stop) / 2, (stop - low) / 2
        # The rate is that of a spectrum's far tail, so few further digits are needed.
        degree = estimate_wave_degree(rate * half_width, 2) + extra_degree
        nodes, node_weights = get_gauss_legendre_rule(round_up_rule_size(degree / 2))
        for (node, weight) in zip(nodes, node_weights)
            push!(points, middle + half_width * node), push!(weights, half_width * weight)
        end
        low = stop
    end
    return
end

"""
The points (m) and the weights of a rule over all of `line`, which resolves it times a Gaussian of
`sigma` (m). The other arguments are those of `LineConvolution`.
"""
function build_shared_rule(
        line::LineRings, sigma::Float64, fringe_rate::Float64, panels::Vector{Panel}
    )
    (; center, max_offset), cutoff = line, get_gaussian_cutoff(line.digits)
    points, weights = Float64[], Float64[]
    isinf(sigma) && return points, weights
    rate = fringe_rate +
        min(get_line_rate(line) + cutoff / sigma, cutoff * hypot(1 / sigma, 1 / line.min_sigma))
    max_offset * rate <= MAX_CONVOLUTION_POINT_COUNT || throw_line_size_error()
    if isempty(panels)
        # The trapezoidal rule is exact for a smooth integrand that has no higher frequency.
        step, count = 2π / rate, floor(Int, max_offset * rate / 2π)
        return Float64[center + step * k for k in -count:count], fill(step, 2count + 1)
    end
    append_composite_rule!(points, weights, center - max_offset, center + max_offset, rate, panels)
    return points, weights
end

"The highest spectral frequency of `line`, in radians per metre."
get_line_rate(line::LineRings) = get_spectral_frequency(line.frequency_count) / line.half_period

"""
The convolution of `line`, whose fringes vary at `fringe_rate` radians per metre of wavelength. It
is multiplied by a polynomial on each of `panels`, or by a constant if there are none.
"""
function LineConvolution(
        line::LineRings, response::LineResponse, widened::SpectralChannels, panels::Vector{Panel},
        fringe_rate::Float64
    )
    (; center, half_period, max_offset), (; sigmas) = line, response
    channels = find_nearby_channels(response, center, half_period)
    # The period of an under-resolved line already includes the response.
    is_inside(c) = abs(response.wavelengths[c] - center) <
        half_period + (max_offset > half_period ? 0.0 : get_half_width(response, c))
    min_sigma = minimum(c -> sigmas[c] > 0 && is_inside(c) ? sigmas[c] : Inf, channels; init = Inf)
    # All the channels that have a line spread share these points.
    shared_points, areas = build_shared_rule(line, min_sigma, fringe_rate, panels)
    points, weights = copy(shared_points), sizehint!(Float64[], 16length(channels))
    ranges, starts = fill(1:0, length(channels)), zeros(Int, length(channels))
    for (k, c) in enumerate(channels)
        is_inside(c) || continue
        wavel, sigma, half_top = response.wavelengths[c], sigmas[c], response.half_tops[c]
        low, high = wavel .+ (-1, 1) .* get_half_width(response, c)
        start, point_count = length(weights), length(points)
        if sigma > 0
            range = searchsortedfirst(shared_points, low):searchsortedlast(shared_points, high)
            ranges[k] = range
            resize!(weights, start + length(range))
            @inbounds @simd ivdep for n in range
                density = evaluate_response(shared_points[n] - wavel, sigma, half_top)
                weights[start + 1 + n - first(range)] = areas[n] * density
            end
        elseif half_top > 0
            append_composite_rule!(
                points, weights, max(low, center - max_offset), min(high, center + max_offset),
                get_line_rate(line) + fringe_rate, panels
            )
            view(weights, (start + 1):length(weights)) ./= 2half_top
        else
            push!(points, wavel), push!(weights, 1.0)
        end
        sigma > 0 || (ranges[k] = (point_count + 1):length(points))
        starts[k] = start
    end
    middles = [get_middle_wavelength(widened.wavel[c], widened.smear[c]) for c in channels]
    return LineConvolution(points, channels, middles, ranges, starts, weights)
end

"The sum of the `k`th channel of `convolution`, for `values` whose point n is at `offset + n`."
@inline function convolve_channel(convolution::LineConvolution, k::Int, values::Vector, offset::Int)
    (; weights), range, total = convolution, convolution.ranges[k], zero(eltype(values))
    start = convolution.starts[k] - first(range) + 1
    @inbounds @simd for n in range
        total = muladd(weights[start + n], values[offset + n], total)
    end
    return total
end

"The adjoint of `convolve_channel`."
@inline function backpropagate_channel!(
        values_bar::Vector{Float64}, convolution::LineConvolution, k::Int, offset::Int, bar::Float64
    )
    (; weights), range = convolution, convolution.ranges[k]
    start = convolution.starts[k] - first(range) + 1
    @inbounds @simd ivdep for n in range
        values_bar[offset + n] = muladd(weights[start + n], bar, values_bar[offset + n])
    end
    return
end

"The mean in each of `convolution.channels` of a spectrum that has these `values` at the points."
convolve_spectrum(convolution::LineConvolution, values::Vector, arena) =
    [convolve_channel(convolution, k, values, 0) for k in eachindex(convolution.ranges)]

function convolve_spectrum(convolution::LineConvolution, values::Vector{Tracked}, arena)
    means = convolve_spectrum(convolution, get_primals(arena, values), arena)
    return record_array_rule(means, find_tape(values)) do means_bar
        values_bar = acquire_zeros!(arena, Float64, length(values))
        for (k, bar) in enumerate(means_bar)
            backpropagate_channel!(values_bar, convolution, k, 0, bar)
        end
        add_adjoint!(values, values_bar)
    end
end

"`flux`, which is one number or one for each wavelength of `grid`, at `wavelengths` (m)."
function interpolate_on_grid(grid::SpectralGrid, flux::Vector, wavelengths::Vector{Float64})
    length(flux) == 1 && return fill(flux[1], length(wavelengths))
    (; panels) = grid
    return map(wavelengths) do wavel
        index = searchsortedfirst(panels, Panel(wavel, wavel, 1:0); by = panel -> panel.high)
        (; low, high, indices) = panels[min(index, end)]
        nodes = PANEL_ABSCISSAE[length(indices)]
        x = clamp((2wavel - low - high) / (high - low), -1, 1)
        sum(j -> evaluate_lagrange_basis(nodes, j, x) * flux[indices[j]], eachindex(nodes))
    end
end

is_line_leaf(leaf::Leaf) = get_line_rings(leaf.kernel) !== nothing
has_deferred_flux(leaf::Leaf) =
    is_line_leaf(leaf) && (get_line_rings(leaf.kernel)::LineRings).is_flux_deferred

"The rule of `leaves` that share a line kernel, and differ only in placement."
function build_line_rule(
        leaves::Vector{<:Leaf}, grid::SpectralGrid, widened::SpectralChannels, context::Context
    )
    line = get_line_rings(leaves[1].kernel)::LineRings
    distance = maximum(leaves) do (; offset, blur)
        hypot(primal.(offset)...) + 3sqrt(primal(blur[1]) + primal(blur[3]))
    end
    # The constant covers the spectra and the blurs that multiply the kernel.
    fringe_rate = (2π * context.max_frequency * (line.radius + distance) + 10) / line.center
    panels, response = line.is_flux_deferred ? Panel[] : grid.panels, context.response::LineResponse
    convolution = LineConvolution(line, response, widened, panels, fringe_rate)
    kernel = resample_kernel(leaves[1].kernel, grid.wavelengths, convolution.wavelengths)
    return ChannelRule(Float64[], 1, 0, Float64[], Kernel[ConvolvedKernel(kernel, convolution)])
end

"""
Give the `groups` of line leaves their `rules` and their weights, and add any deferred flux to each
channel's `total`. `fluxes` are the factors of the leaves' kernels on `grid`.
"""
function convolve_lines!(
        leaves::Vector{Leaf{T}}, rules::Vector{ChannelRule}, total::Vector{T},
        groups::Vector{UnitRange{Int}}, fluxes::Vector{Vector{T}}, grid::SpectralGrid,
        widened::SpectralChannels, context::Context{T}
    ) where {T}
    line_groups = filter(group -> is_line_leaf(leaves[first(group)]), groups)
    for group in line_groups
        k = first(group)
        # A `System` gives each epoch of an orbit its own weight, and so its own group.
        indices = findall(leaf -> leaf.kernel === leaves[k].kernel, leaves)
        rule = indices[1] < k ? rules[indices[1]] :
            build_line_rule(leaves[indices], grid, widened, context)
        fill!(view(rules, group), rule)
        has_deferred_flux(leaves[k]) && leaves[k].epoch <= 1 || continue
        (; source, convolution) = get_convolved_kernel(rule)
        spectrum = compute_line_spectrum(source, leaves[k].coefficients, context.arena)
        means = convolve_spectrum(convolution, spectrum, context.arena)
        for (c, mean) in zip(convolution.channels, means)
            primal(mean) > 0 && (total[c] += fluxes[k][1] * mean)
        end
    end
    for group in line_groups
        (; wavelengths, channels) = get_convolved_kernel(rules[first(group)]).convolution
        weight = interpolate_on_grid(grid, fluxes[first(group)], wavelengths)
        append!(weight, inv(total[c]) for c in channels)
        foreach(k -> leaves[k] = Leaf(leaves[k]; weight), group)
    end
    return
end

const LINE_PANEL_SIGMAS = 2.0

"The panel edges (m) that resolve the line kernels of `leaves` whose flux is not deferred."
function collect_line_edges(leaves::Vector{<:Leaf})
    edges = Float64[]
    for group in group_leaves(leaves)
        line = get_line_rings(leaves[first(group)].kernel)::Union{LineRings, Nothing}
        (line === nothing || line.is_flux_deferred) && continue
        count = ceil(Int, line.half_period / (LINE_PANEL_SIGMAS * line.min_sigma))
        append!(edges, line.center .+ line.half_period / count .* (-count:count))
    end
    return edges
end
