# The linear map from a flux on a `SpectralGrid` to its Legendre moments ⟨flux Pₚ(x)⟩ in each
# channel.

"The overlap of one `channel` with one panel, integrated by the quadrature's `points`."
struct Overlap
    channel::Int
    points::UnitRange{Int}
end

"""
Gauss-Legendre rules on the overlaps of channels and panels, for the moments of order below
`order_count`.

The overlaps of panel `k` are `overlaps[by_panel[k]]`. Each point has a `coordinates` entry in its
panel, and a row of `basis`: its weight in the channel's mean, times each Pₚ(x).
"""
struct MomentQuadrature
    grid::SpectralGrid
    channel_count::Int
    order_count::Int
    by_panel::Vector{UnitRange{Int}}
    overlaps::Vector{Overlap}
    coordinates::Vector{Float64}
    basis::Matrix{Float64}
end

"The matrix of `weights[i]` Pₚ(`x[i]`), with a column for each p below `order_count`."
function tabulate_legendre(x::Vector{Float64}, weights::Vector{Float64}, order_count::Int)
    table = Matrix{Float64}(undef, length(x), order_count)
    copyto!(table, weights)
    for p in 1:(order_count - 1)
        a, b, previous = (2p - 1) / p, (p - 1) / p, max(p - 1, 1)
        @inbounds @simd ivdep for i in eachindex(x)
            table[i, p + 1] = a * x[i] * table[i, p] - b * table[i, previous]
        end
    end
    return table
end

"Convert between x and (wavelength - centre) / half-width in a channel. The map is its own inverse."
@inline convert_channel_coordinate(x::Float64, h::Float64) = -(h + x) / (1 + h * x)

"""
The number of polynomials that span the first `order_count` Legendre polynomials on [`x_low`,
`x_high`].
"""
function estimate_order_count(order_count::Int, x_low::Float64, x_high::Float64)
    order_count <= 12 && return order_count
    phase = order_count * abs(acos(clamp(x_low, -1, 1)) - acos(clamp(x_high, -1, 1))) / 2
    return min(order_count, ceil(Int, 1.2phase) + 12)
end

"""
Append a rule for the mean over the channel `c`, restricted to the offsets from `lower_edge` to
`upper_edge` half-widths, to `x` and `weights`. Its integrand has `order_count` Legendre polynomials
times a flux of this `degree`. `rule` is the last Gauss-Legendre rule, and the new one is returned.
"""
@inline function append_overlap_rule!(
        x::Vector{Float64}, weights::Vector{Float64}, rule::NTuple{2, Vector{Float64}},
        channels::SpectralChannels, c::Int, (lower_edge, upper_edge), order_count::Int, degree::Int
    )
    h, has_spread = channels.smear[c] / 2, channels.spread[c] > 0
    x_low, x_high = convert_channel_coordinate.((upper_edge, lower_edge), h)
    degree += estimate_order_count(order_count, x_low, x_high)
    sigma, half_top = get_response_shape(channels, c) ./ (h * channels.wavel[c])
    if has_spread
        if half_top == 0 && upper_edge - lower_edge == 2 && degree <= 2MAX_HERMITE_NODES
            deviates, probabilities = HERMITE_RULES[cld(degree, 2)]
            for (deviate, probability) in zip(deviates, probabilities)
                push!(x, convert_channel_coordinate(sigma * deviate, h))
                push!(weights, probability)
            end
            return rule
        end
        degree += estimate_gaussian_degree((upper_edge - lower_edge) / 2sigma)
    end
    count = round_up_rule_size(cld(degree, 2))
    count == length(rule[1]) || (rule = get_gauss_legendre_rule(count))
    for (node, weight) in zip(rule...)
        position = (x_low + x_high) / 2 + node * (x_high - x_low) / 2
        # The response is a density in wavelength, which is not linear in x.
        density = has_spread ?
            evaluate_response(convert_channel_coordinate(position, h), sigma, half_top) : 0.5
        push!(x, position)
        push!(weights, weight * (x_high - x_low) / 2 * density * (1 - h^2) / (1 + h * position)^2)
    end
    return rule
end

function MomentQuadrature(grid::SpectralGrid, channels::SpectralChannels, order_count::Int)
    (; wavel, smear), max_h = channels, maximum(channels.smear) / 2
    by_panel, overlaps = UnitRange{Int}[], sizehint!(Overlap[], length(wavel) + length(grid.panels))
    coordinates, x, weights = ntuple(_ -> sizehint!(Float64[], 4length(wavel)), Val(3))
    rule = get_gauss_legendre_rule(1)
    for (; low, high, indices) in grid.panels
        first_overlap = length(overlaps) + 1
        # The polynomial degree that the flux has within a channel that is narrower than the panel.
        fraction = min(2max_h * high / (high - low), 0.9)
        degree =
            min(floor(Int, log(1.0e-7) / log(fraction)), length(indices) + 1 + floor(Int, 30max_h))
        first_channel = searchsortedfirst(wavel, low / (1 + max_h))
        for c in first_channel:searchsortedlast(wavel, high / (1 - max_h))
            h, start = smear[c] / 2, length(x)
            h > 0 || low <= wavel[c] < high || continue
            lower_edge = h > 0 ? max((low / wavel[c] - 1) / h, -1.0) : -1.0
            upper_edge = h > 0 ? min((high / wavel[c] - 1) / h, 1.0) : 1.0
            lower_edge < upper_edge || continue
            rule = append_overlap_rule!(
                x, weights, rule, channels, c, (lower_edge, upper_edge), order_count, degree
            )
            push!(overlaps, Overlap(c, (start + 1):length(x)))
            for i in (start + 1):length(x)
                point_wavel = wavel[c] * (1 - h^2) / (1 + h * x[i])
                push!(coordinates, (2point_wavel - low - high) / (high - low))
            end
        end
        push!(by_panel, first_overlap:length(overlaps))
    end
    basis = tabulate_legendre(x, weights, order_count)
    return MomentQuadrature(
        grid, length(wavel), order_count, by_panel, overlaps, coordinates, basis
    )
end

function get_panel_points(quadrature::MomentQuadrature, k::Int)
    (; overlaps), range = quadrature, quadrature.by_panel[k]
    return isempty(range) ? (1:0) :
        first(overlaps[first(range)].points):last(overlaps[last(range)].points)
end

"`flux`, which is one number or one for each wavelength of the grid, at the points of `quadrature`."
function interpolate_flux(
        quadrature::MomentQuadrature, flux::Vector{T}, arena::BufferArena
    ) where {T}
    (; coordinates) = quadrature
    values = acquire_zeros!(arena, T, length(coordinates))
    length(flux) == 1 && return fill!(values, flux[1])
    for (k, (; indices)) in enumerate(quadrature.grid.panels)
        fit, points = PANEL_FITS[length(indices)], get_panel_points(quadrature, k)
        @inbounds for power in length(indices):-1:1
            coefficient = zero(T)
            for (j, index) in enumerate(indices)
                coefficient = muladd(fit[power, j], flux[index], coefficient)
            end
            @simd ivdep for i in points
                values[i] = muladd(values[i], coordinates[i], coefficient)
            end
        end
    end
    return values
end

"The moments of `flux` of order below `order_count`: a channel for each row, stored by columns."
function compute_moments(
        quadrature::MomentQuadrature, flux::Vector{T}, order_count::Int, arena::BufferArena
    ) where {T}
    (; basis, channel_count) = quadrature
    moments, mark = acquire_zeros!(arena, T, channel_count * order_count), arena.used_count
    values = interpolate_flux(quadrature, flux, arena)
    @inbounds for p in 1:order_count, (; channel, points) in quadrature.overlaps
        total = zero(T)
        for i in points
            total = muladd(basis[i, p], values[i], total)
        end
        moments[(p - 1) * channel_count + channel] += total
    end
    arena.used_count = mark
    return moments
end

"Add the adjoint of `compute_moments` to `flux`."
function backpropagate_moments!(
        flux::Vector{Tracked}, quadrature::MomentQuadrature, moments_bar::Vector{Float64},
        arena::BufferArena
    )
    (; basis, coordinates, channel_count) = quadrature
    values_bar = acquire_zeros!(arena, Float64, length(coordinates))
    order_count = length(moments_bar) ÷ channel_count
    @inbounds for p in 1:order_count, (; channel, points) in quadrature.overlaps
        moment_bar = moments_bar[(p - 1) * channel_count + channel]
        for i in points
            values_bar[i] = muladd(basis[i, p], moment_bar, values_bar[i])
        end
    end
    length(flux) == 1 && return add_adjoint!(flux[1], sum(values_bar))
    flux_bar = acquire_zeros!(arena, Float64, length(flux))
    for (k, (; indices)) in enumerate(quadrature.grid.panels)
        fit, points = PANEL_FITS[length(indices)], get_panel_points(quadrature, k)
        @inbounds for power in eachindex(indices)
            coefficient_bar = 0.0
            @simd ivdep for i in points
                coefficient_bar += values_bar[i]
                values_bar[i] *= coordinates[i]
            end
            for (j, index) in enumerate(indices)
                flux_bar[index] = muladd(fit[power, j], coefficient_bar, flux_bar[index])
            end
        end
    end
    return add_adjoint!(flux, flux_bar)
end

"The primal values of `numbers` if they are tracked; otherwise `numbers`."
strip_tape(numbers::Vector, ::BufferArena) = numbers
strip_tape(numbers::Vector{Tracked}, arena::BufferArena) = get_primals(arena, numbers)

"The mean of `flux` over each channel."
average_flux(quadrature::MomentQuadrature, flux::Vector, arena::BufferArena) =
    compute_moments(quadrature, flux, 1, arena)

function average_flux(quadrature::MomentQuadrature, flux::Vector{Tracked}, arena::BufferArena)
    means = average_flux(quadrature, get_primals(arena, flux), arena)
    return record_array_rule(means, find_tape(flux)) do means_bar
        backpropagate_moments!(flux, quadrature, means_bar, arena)
    end
end
