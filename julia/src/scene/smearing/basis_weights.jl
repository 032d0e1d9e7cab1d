# The channel average of a `ChromaticHankelTable`. Its basis functions are grey, so the flux of each
# is integrated against the Lagrange polynomial of each node, as the weight of a leaf is. That is
# exact for spectra with lines or kinks inside a channel, which sampling at the nodes is not.

const PANEL_LANES = 16  # `PANEL_NODE_COUNT`, padded to a SIMD width

"For each node count, the Lagrange polynomials of a panel: `PANEL_LANES` entries for each power."
const PANEL_LAGRANGE_TERMS = [
    Float64[get(fit, (power, j), 0.0) for power in axes(fit, 1) for j in 1:PANEL_LANES]
        for fit in PANEL_FITS
]

"""
The linear map from a flux on the grid of `quadrature` to the weights of a rule. For each overlap
and each of `node_count` nodes, `entries` has `PANEL_LANES` factors: one for each wavelength of the
panel.
"""
struct RuleProjection
    quadrature::MomentQuadrature
    node_count::Int
    entries::Vector{Float64}
end

function RuleProjection(quadrature::MomentQuadrature, node_count::Int, arena::BufferArena)
    (; basis, coordinates, overlaps), matrix = quadrature, get_rule_matrix(node_count, 1)
    entries = acquire_zeros!(arena, Float64, PANEL_LANES * node_count * length(overlaps))
    for (k, (; indices)) in enumerate(quadrature.grid.panels)
        terms = PANEL_LAGRANGE_TERMS[length(indices)]
        @inbounds for overlap in quadrature.by_panel[k], i in overlaps[overlap].points
            t, lagrange = Vec{PANEL_LANES}(coordinates[i]), Vec{PANEL_LANES}(0.0)
            for offset in (length(terms) - PANEL_LANES):-PANEL_LANES:0
                lagrange = muladd(lagrange, t, load_vec(terms, offset))
            end
            for j in 1:node_count
                weight = 0.0
                for p in 1:min(node_count, quadrature.order_count)
                    weight = muladd(basis[i, p], matrix[p, j], weight)
                end
                offset = PANEL_LANES * ((overlap - 1) * node_count + j - 1)
                accumulate_vec!(entries, offset, Vec{PANEL_LANES}(weight), lagrange)
            end
        end
    end
    return RuleProjection(quadrature, node_count, entries)
end

"""
Call `f(column, indices, offset)` for each overlap and node. `column` counts channels and then
nodes, from zero. The factors of the grid's `indices` follow `offset` in the entries.
"""
@inline function for_each_entry(f::F, (; quadrature, node_count)::RuleProjection) where {F}
    for (k, (; indices)) in enumerate(quadrature.grid.panels)
        @inbounds for overlap in quadrature.by_panel[k], j in 0:(node_count - 1)
            column = j * quadrature.channel_count + quadrature.overlaps[overlap].channel - 1
            @inline f(column, indices, PANEL_LANES * ((overlap - 1) * node_count + j))
        end
    end
    return
end

"""
The weights of the basis functions, by channel and node. `fractions` are theirs of the leaf's `flux`
on the grid, and `total` is the scene's mean flux in each channel. It is recorded as one rule.
"""
function project_fractions(
        projection::RuleProjection, fractions::AbstractVector{T}, flux::Vector{T}, total::Vector{T},
        arena::BufferArena
    ) where {T}
    fraction_values = convert(Vector{T}, fractions)
    (; quadrature, node_count, entries), n = projection, length(total)
    basis_count = length(fractions) ÷ length(quadrature.grid.wavelengths)
    weights = acquire_zeros!(arena, T, basis_count * n * node_count)
    for_each_entry(projection) do column, indices, offset
        scale = Vec{BASIS_LANES}(inv(total[column % n + 1]))
        @inbounds for lane in 0:BASIS_LANES:(basis_count - 1)
            weight = Vec{BASIS_LANES}(zero(T))
            for (j, index) in enumerate(indices)
                factor = Vec{BASIS_LANES}(entries[offset + j] * flux[min(index, end)])
                fraction = load_lanes(fraction_values, (index - 1) * basis_count + lane)
                weight = muladd(factor, fraction, weight)
            end
            add_to_lanes!(weights, column * basis_count + lane, scale, weight)
        end
    end
    return weights
end

function project_fractions(
        projection::RuleProjection, fractions::AbstractVector{Tracked}, flux::Vector{Tracked},
        total::Vector{Tracked}, arena::BufferArena
    )
    (; quadrature, entries), n = projection, length(total)
    basis_count = length(fractions) ÷ length(quadrature.grid.wavelengths)
    fraction_values, flux_values = get_primals(arena, fractions), get_primals(arena, flux)
    total_values = get_primals(arena, total)
    weights = project_fractions(projection, fraction_values, flux_values, total_values, arena)
    return record_tracked_array(weights, find_tape(fractions, flux, total)) do adjoints
        weights_bar = copyto!(acquire_buffer!(arena, Float64, length(weights)), adjoints)
        total_bar = acquire_zeros!(arena, Float64, n)
        unscale_columns!(weights_bar, total_bar, weights, total_values, basis_count)
        fractions_bar = acquire_zeros!(arena, Float64, length(fractions))
        for_each_entry(projection) do column, indices, offset
            @inbounds for lane in 0:BASIS_LANES:(basis_count - 1)
                weight_bar = load_lanes(weights_bar, column * basis_count + lane)
                for (j, index) in enumerate(indices)
                    factor = Vec{BASIS_LANES}(entries[offset + j])
                    add_to_lanes!(
                        fractions_bar, (index - 1) * basis_count + lane, factor, weight_bar
                    )
                end
            end
        end
        for index in eachindex(quadrature.grid.wavelengths)
            flux_bar, flux_value = 0.0, flux_values[min(index, end)]
            @inbounds @simd ivdep for i in get_chunk_range(index, basis_count)
                flux_bar = muladd(fractions_bar[i], fraction_values[i], flux_bar)
                fractions_bar[i] *= flux_value
            end
            add_adjoint!(flux[min(index, end)], flux_bar)
        end
        add_adjoint!(fractions, fractions_bar)
        add_adjoint!(total, total_bar)
    end
end

"The adjoint of dividing each column of `row_count` `weights` by the `total` of its channel."
function unscale_columns!(weights_bar, total_bar, weights, total, row_count::Int)
    for column in 1:(length(weights) ÷ row_count)
        channel = mod1(column, length(total))
        scale, product = inv(total[channel]), 0.0
        @inbounds @simd ivdep for i in get_chunk_range(column, row_count)
            product = muladd(weights_bar[i] *= scale, weights[i], product)
        end
        total_bar[channel] -= product
    end
    return
end

"""
Replace the basis weights and the weight of `leaves`, which share a `ChromaticHankelTable`, by their
channel averages, and return their rule. `flux` is theirs on the grid, and `total` the scene's mean.
"""
function average_basis_weights!(
        leaves::AbstractVector{Leaf{T}}, structure::LeafStructure, quadrature::MomentQuadrature,
        flux::Vector{T}, total::Vector{T}, smear::Vector{Float64}, arena::BufferArena
    ) where {T}
    leaves[1].kernel isa BlurredKernel &&
        return average_blurred_weights!(leaves, structure, quadrature, flux, total, smear, arena)
    (; table, degree, basis_count, channel_start) = leaves[1].kernel::ChromaticHankelTable
    moments = compute_moments(quadrature, strip_tape(flux, arena), quadrature.order_count, arena)
    # The nodes also sample the offset's phase, which multiplies each basis function's spectrum.
    node_count = choose_rule_size(structure, bound_moments(moments, total, smear), false)[1]
    grid_coefficients, n = leaves[1].coefficients, length(total)
    fractions = @view grid_coefficients[(channel_start + 1):end]
    projection = RuleProjection(quadrature, node_count, arena)
    weights = project_fractions(projection, fractions, flux, total, arena)
    coefficients, weight = concatenate(view(grid_coefficients, 1:channel_start), weights), T[1]
    map!(leaves, leaves) do (; kernel, frame, blur, offset, epoch)
        Leaf(kernel, coefficients; frame, blur, offset, weight, epoch)
    end
    kernels = Kernel[
        ChromaticHankelTable(table, degree, basis_count, channel_start + j * n * basis_count)
            for j in 0:(node_count - 1)
    ]
    nodes = get_gauss_legendre_rule(node_count)[1]
    return ChannelRule(nodes, 1, n, ones(n * node_count), kernels)
end
