# The wavelengths at which a `ChromaticComponent` is lowered. On each panel, its visibility at a
# fixed spatial frequency is a polynomial in wavelength. Where wavelength changes only the size, the
# blur or the offset of a shape, those are the polynomials instead, and one kernel serves the panel.

const CHROMATIC_NODE_COUNTS = (5, 9)  # of Chebyshev-Lobatto points, so the first set is reused
const CHROMATIC_TOLERANCE = 1.0e-6    # of the last Chebyshev coefficient; the error is smaller
const MAX_CHROMATIC_DEPTH = 9

get_lobatto_points(n::Int) = [-cospi((k - 1) / (n - 1)) for k in 1:n]

"By node count, the matrices from values at the nodes to Chebyshev coefficients, and to powers."
const LOBATTO_FITS = Dict(
    n => (
        inv([cos((m - 1) * acos(x)) for x in get_lobatto_points(n), m in 1:n]),
        inv([x^(p - 1) for x in get_lobatto_points(n), p in 1:n]),
    ) for n in CHROMATIC_NODE_COUNTS
)

get_power_fit(node_count::Int) = node_count == 1 ? ones(1, 1) : LOBATTO_FITS[node_count][2]

"""
    get_placement_roles(shape) -> NamedTuple

For a shape that lowers to one leaf, the fields that change only its `:blur`, and one that is the
`:size` of its kernel.
Expressions of wavelength in those fields then cost little. The default is `nothing`.
"""
get_placement_roles(@nospecialize(shape)) = nothing

"""
A `ChromaticComponent` prepared for lowering at single wavelengths. `roles` has the placement role
of each expression, or is empty if any has none. `is_shifted` is false if the offset is applied
afterwards.
"""
struct ChromaticSource{T}
    node::ChromaticComponent{T}
    context::Context{T}
    roles::Vector{Symbol}
    is_shifted::Bool
end

function ChromaticSource(node::ChromaticComponent{T}, context::Context{T}) where {T}
    (; paths), shape = node.parts::Template, (node.parts::Template).node
    declared, roles = get_placement_roles(shape), Symbol[]
    for path in paths
        name = Symbol(path)
        role = declared === nothing ? nothing :
            name in (:dra, :ddec) ? :offset : get(declared, name, nothing)
        role === nothing ? (empty!(roles); break) : push!(roles, role)
    end
    return ChromaticSource{T}(node, context, roles, "dra" in paths || "ddec" in paths)
end

"An `emission` at one wavelength. Its kernel has `lowered_size`, and is to be scaled to `size`."
struct ChromaticNode{T}
    emission::Emission{T}
    size::T
    lowered_size::Float64
end

const SIZE_MARGIN = 1.1  # a kernel serves sizes up to the one that it was lowered at

"The component at `wavelengths`, without a `Shape`'s flux. `fraction` of the samples use each."
function lower_at_wavelengths(
        source::ChromaticSource{T}, wavelengths::Vector{Float64}, fraction::Float64
    ) where {T}
    (; context, roles, node), nodes = source, ChromaticNode{T}[]
    sample_count = ceil(Int, fraction * context.sample_count)
    method, size_index = isempty(roles) ? context.method : :direct, findfirst(==(:size), roles)
    rows = evaluate_at_wavelengths(node, wavelengths, context)
    lowered_size = size_index === nothing ? 1.0 :
        maximum(values -> SIZE_MARGIN * primal(values[size_index]), rows; init = 1.0e-9)
    for (wavel, values) in zip(wavelengths, rows)
        size = size_index === nothing ? one(T) : values[size_index]
        # An invalid size is left for the shape to reject.
        if size_index !== nothing && 0 <= size < Inf
            values[size_index] = lowered_size
            if length(roles) == 1 && !isempty(nodes)
                push!(nodes, ChromaticNode{T}(nodes[1].emission, size, lowered_size))
                continue
            end
        end
        component = fill_at_wavelength(node.parts::Template, values, wavel)
        node_context =
            Context(context; wavelengths = [wavel], bands = NO_BANDS, sample_count, method)
        emission = (
            component isa Shape ? Emission(lower(component, node_context)) :
                compute_emission(component, node_context)
        )::Emission{T}
        (; leaves) = emission
        component isa Shape && source.is_shifted &&
            map!(leaf -> shift_leaf(leaf, component.dra::T, component.ddec::T), leaves, leaves)
        push!(nodes, ChromaticNode{T}(emission, size, lowered_size))
    end
    return nodes
end

"Frequencies, relative to the highest: evenly spaced, and then geometrically for resolved sources."
const PROBE_FREQUENCIES = vcat((16:-1:1) ./ 16, 0.5 .^ (4.5:0.75:9.75))

"The numbers that must be polynomials on a panel, each scaled so that its error is one in V."
function compute_probe_values(source::ChromaticSource, node::ChromaticNode, center::ChromaticNode)
    (; max_frequency, arena), (; emission), reference = source.context, node, center.emission
    if !isempty(source.roles)
        (; blur, offset), phase_rate = emission.leaves[1], 2π * max_frequency
        (; kernel, coefficients), (xx, _, yy) = reference.leaves[1], reference.leaves[1].blur
        radius = something(get_support_radius(kernel, coefficients), 1.0)::Float64 *
            compute_singular_values(primal.(reference.leaves[1].frame))[1] / center.lowered_size
        blur_scale = inv(max(primal(xx) + primal(yy), 2 / phase_rate^2))
        return Float64[
            phase_rate * radius * primal(node.size), (blur_scale .* primal.(blur))...,
            (phase_rate .* primal.(offset))...,
        ]
    end
    n, mark = length(PROBE_FREQUENCIES), arena.used_count
    directions = [sincos2pi(k / MathConstants.golden) for k in 1:n]
    u, v = (max_frequency .* PROBE_FREQUENCIES .* getindex.(directions, k) for k in 1:2)
    samples = Samples(u, v, Float64[], ones(Int32, n), ones(Int32, n))
    re, im = zeros(n), zeros(n)
    for leaf in emission.leaves
        leaf.epoch <= 1 || continue
        term = Term(strip_leaf(leaf, arena))
        add_term!(re, im, 0, term, samples, TermBuffers{Float64}(arena), false)
    end
    arena.used_count = mark
    get_ratio(a, b) = primal(a[1]) / max(primal(b[1]), 1.0e-300)
    return push!(
        append!(re, im), get_ratio(emission.flux, reference.flux),
        get_ratio(emission.total, reference.total)
    )
end

"The `nodes` of `band`. `rate` bounds |d ln V / d ln λ|."
struct ChromaticPanel{T}
    band::Band
    nodes::Vector{ChromaticNode{T}}
    rate::Float64
end

"""
The panel on `band`, and whether its polynomials have converged. `fraction` of the samples lie in
it.
"""
function fit_chromatic_panel(source::ChromaticSource{T}, band::Band, fraction::Float64) where {T}
    (low, high), nodes, probes = band, ChromaticNode{T}[], Vector{Float64}[]
    for n in CHROMATIC_NODE_COUNTS
        points = get_lobatto_points(n)[isempty(nodes) ? (1:1:n) : (2:2:n)]
        wavelengths = (low + high) / 2 .+ (high - low) / 2 .* points
        new_nodes = lower_at_wavelengths(source, wavelengths, fraction)
        center = isempty(nodes) ? new_nodes[3] : nodes[3]
        stride = isempty(nodes) ? 1 : 2
        for (k, node) in enumerate(new_nodes)
            insert!(nodes, stride * k, node)
            insert!(probes, stride * k, compute_probe_values(source, node, center))
        end
        fit, sizes = LOBATTO_FITS[n][1], zeros(n)
        for m in 1:n, i in eachindex(probes[1])
            coefficient = 0.0
            for k in 1:n
                coefficient = muladd(fit[m, k], probes[k][i], coefficient)
            end
            sizes[m] = max(sizes[m], abs(coefficient))
        end
        is_converged = sizes[n] + 0.01sizes[n - 1] <= CHROMATIC_TOLERANCE
        is_converged || n == last(CHROMATIC_NODE_COUNTS) || continue
        # The coefficients of exp(iωx) are about 2 (ω/2)ᵐ / m!.
        phase = maximum(1:(n - 1)) do m
            2 * (max(sizes[m + 1] - CHROMATIC_TOLERANCE, 0.0) * factorial(m) / 2)^(1 / m)
        end
        return ChromaticPanel{T}(band, nodes, phase * (high + low) / (high - low)), is_converged
    end
    return
end

"""
Append the panels that cover `band`. If the kernel will be evaluated only at the context's
wavelengths, and `band` has few of those, each becomes a panel of one node.
"""
function add_chromatic_panels!(
        panels::Vector{ChromaticPanel{T}}, source::ChromaticSource{T}, band::Band,
        wavelengths::Vector{Float64}, depth::Int = 0
    ) where {T}
    is_discrete, (low, high) = isempty(source.context.bands), band
    points = filter(x -> low <= x < high, wavelengths)
    fraction = max(length(points), 1) / length(wavelengths)
    if is_discrete && (length(points) <= last(CHROMATIC_NODE_COUNTS) || depth > MAX_CHROMATIC_DEPTH)
        nodes = lower_at_wavelengths(source, points, 1 / length(wavelengths))
        append!(panels, ChromaticPanel{T}((x, x), [y], 0.0) for (x, y) in zip(points, nodes))
        return
    end
    start, stop = is_discrete ? (points[1], points[end]) : band
    if stop <= MAX_PANEL_RATIO * start * (1 + 1.0e-9)
        panel, is_converged = fit_chromatic_panel(source, (start, stop), fraction)
        if is_converged || !is_discrete && depth >= MAX_CHROMATIC_DEPTH
            push!(panels, panel)
            return
        end
    end
    middle = sqrt(start * stop)
    add_chromatic_panels!(panels, source, (low, middle), wavelengths, depth + 1)
    return add_chromatic_panels!(panels, source, (middle, high), wavelengths, depth + 1)
end

"Ascending panels that cover the context's bands, or its wavelengths if it has none."
function build_chromatic_panels(source::ChromaticSource{T}) where {T}
    (; context, node), panels = source, ChromaticPanel{T}[]
    wavelengths = unique!(sort(context.wavelengths))
    bands = isempty(context.bands) ? [(wavelengths[1], nextfloat(wavelengths[end]))] : context.bands
    # A shape's own flux is applied afterwards, so its features need no panels.
    is_shape = (node.parts::Template).node isa Shape
    features = find_spectral_features(is_shape ? node._expressions : node)
    for (low, high) in bands
        edges = Float64[]
        foreach(feature -> add_panel_edges!(edges, feature, low, high, wavelengths), features)
        edges = vcat(low, unique!(sort!(filter!(x -> low < x < high, edges))), high)
        for band in zip(edges, edges[2:end])
            add_chromatic_panels!(panels, source, band, wavelengths)
        end
    end
    return panels
end
