# The average of a scene over top-hat channels: the mean coherent flux over the mean total flux.
#
# Within a channel of centre λ and half-width hλ, the wavenumber is (1 + h x) / (λ (1 - h²)) for x
# in [-1, 1]. A leaf contributes ∫ w(x) S(x) exp(-i a x) dx: w is its fraction of the channel's
# flux, S its centred visibility, and a the phase that its offset adds at the channel's edge. Each
# factor has a separate representation, so only S costs kernel evaluations:
#
# - w is sampled on a wavelength grid that resolves the spectra, and reduced to Legendre moments;
# - S is interpolated through Gauss-Legendre nodes;
# - exp(-i a x) is a series of spherical Bessel functions (Filon quadrature), or part of S if that
#   series is long.

# The wavelengths at which a scene is lowered. Between them each flux is a piecewise polynomial.

const PANEL_NODE_COUNT = 12
const NARROW_PANEL_NODE_COUNT = 5
const MAX_PANEL_RATIO = 1.35      # of a panel's longest wavelength to its shortest
const NARROW_PANEL_RATIO = 1.01
"The limit on a flux's last Chebyshev coefficient, relative to the total flux."
const PANEL_TOLERANCE = 3.0e-6

"The wavelengths from `low` to `high` (m), sampled by the entries `indices` of a grid."
struct Panel
    low::Float64
    high::Float64
    indices::UnitRange{Int}
end

"Ascending, disjoint `panels` that cover every channel, and the Chebyshev nodes of each."
struct SpectralGrid
    panels::Vector{Panel}
    wavelengths::Vector{Float64}
end

SpectralGrid() = SpectralGrid(Panel[], Float64[])

const PANEL_ABSCISSAE = [-get_chebyshev_grid(n)[1] for n in 1:PANEL_NODE_COUNT]

"""
For each node count, the matrix from values at `PANEL_ABSCISSAE` to coefficients of ascending
powers.
"""
const PANEL_FITS = [
    Float64.(inv([big(t)^(p - 1) for t in nodes, p in eachindex(nodes)]))
        for nodes in PANEL_ABSCISSAE
]

function append_panel!(grid::SpectralGrid, low::Float64, high::Float64, node_count::Int)
    push!(grid.panels, Panel(low, high, length(grid.wavelengths) .+ (1:node_count)))
    for t in PANEL_ABSCISSAE[node_count]
        push!(grid.wavelengths, (low + high) / 2 + t * (high - low) / 2)
    end
    return
end

"The coarsest grid that covers `channels`, which resolves a continuum."
function build_continuum_grid(channels::SpectralChannels)
    half_widths = max.(channels.smear ./ 2, 1.0e-6)
    lower_edges = channels.wavel .* (1 .- half_widths)
    upper_edges = channels.wavel .* (1 .+ half_widths)
    grid, order = SpectralGrid(), sortperm(lower_edges)
    low, high = lower_edges[order[1]], upper_edges[order[1]]
    for k in eachindex(order)
        high = max(high, upper_edges[order[k]])
        k < length(order) && lower_edges[order[k + 1]] < 1.05high && continue
        count = ceil(Int, log(high / low) / log(MAX_PANEL_RATIO))
        edges = push!([low * (high / low)^(j / count) for j in 0:(count - 1)], high)
        foreach(j -> append_panel!(grid, edges[j], edges[j + 1], PANEL_NODE_COUNT), 1:count)
        k < length(order) && (low = lower_edges[order[k + 1]])
    end
    return grid
end

"""
    add_panel_edges!(edges, spectrum)

Append to `edges` the wavelengths (m) between which `spectrum` is close to a polynomial. A spectrum
that must search for them extends this method instead, which has the interval to search, and the
`wavelengths` at which it must be resolved.
"""
add_panel_edges!(edges::Vector{Float64}, spectrum::Node, low, high, wavelengths) =
    add_panel_edges!(edges, spectrum)

"Whether a feature may be a polynomial of high degree even on a narrow panel."
needs_full_panels(feature::Node) = feature isa Line

"Whether `node` has structure in wavelength, and so defines `add_panel_edges!`."
has_panel_edges(node::Node) = node isa SpectralFeature

"Every node of `scene` that `has_panel_edges`."
function find_spectral_features(@nospecialize(scene))
    features = Node[]
    walk_tree(scene, nothing) do _, @nospecialize(part)
        part isa Node && has_panel_edges(part)::Bool && push!(features, part)
    end
    return features
end

"`continuum` with its panels split at the edges of `features`."
function split_at_features(
        continuum::SpectralGrid, features::Vector{Node}, channels::SpectralChannels
    )
    edges, has_lines = Float64[], any(needs_full_panels, features)
    start, stop = continuum.panels[1].low, continuum.panels[end].high
    foreach(feature -> add_panel_edges!(edges, feature, start, stop, channels.wavel), features)
    isempty(filter!(edge -> start < edge < stop, edges)) && return continuum
    return split_panels(continuum, sort!(edges), has_lines)
end

"`coarse_grid` with its panels split at the ascending `edges`. Lines need many nodes in each."
function split_panels(coarse_grid::SpectralGrid, edges::Vector{Float64}, has_lines::Bool)
    grid = SpectralGrid()
    for (; low, high) in coarse_grid.panels
        last_index = searchsortedfirst(edges, high)
        for k in (searchsortedlast(edges, low) + 1):last_index
            edge = k == last_index ? high : edges[k]
            is_narrow = !has_lines && edge < NARROW_PANEL_RATIO * low
            edge > low && append_panel!(
                grid, low, edge, is_narrow ? NARROW_PANEL_NODE_COUNT : PANEL_NODE_COUNT
            )
            low = edge
        end
    end
    return grid
end

"""
Set `is_unresolved` for each panel of `grid` on which `flux` is not a polynomial, relative to
`total`.
"""
function mark_unresolved!(
        is_unresolved::Vector{Bool}, grid::SpectralGrid, flux::Vector, total::Vector
    )
    length(flux) == 1 && return
    for (k, (; indices)) in enumerate(grid.panels)
        n, last_power, previous_power, min_total = length(indices), 0.0, 0.0, Inf
        fit = PANEL_FITS[n]
        for (j, index) in enumerate(indices)
            last_power += fit[n, j] * primal(flux[index])
            previous_power += fit[n - 1, j] * primal(flux[index])
            min_total = min(min_total, primal(total[min(index, end)]))
        end
        # Tₘ has the leading coefficient 2ᵐ⁻¹. The previous power covers a flux whose last one
        # vanishes by symmetry.
        residual = abs(last_power) + 0.2abs(previous_power)
        is_unresolved[k] |= residual > PANEL_TOLERANCE * min_total * (1 << (n - 2))
    end
    return
end

"`grid` with more nodes in the panels where `is_unresolved`."
function refine_panels(grid::SpectralGrid, is_unresolved::Vector{Bool})
    refined_grid = SpectralGrid()
    for ((; low, high, indices), needs_nodes) in zip(grid.panels, is_unresolved)
        if needs_nodes && length(indices) == PANEL_NODE_COUNT && high - low > 1.0e-12high
            append_panel!(refined_grid, low, (low + high) / 2, PANEL_NODE_COUNT)
            append_panel!(refined_grid, (low + high) / 2, high, PANEL_NODE_COUNT)
        else
            append_panel!(refined_grid, low, high, needs_nodes ? PANEL_NODE_COUNT : length(indices))
        end
    end
    return refined_grid
end
