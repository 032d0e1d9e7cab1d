# From the panels of a `ChromaticComponent` to leaves with a `ChromaticKernel`.

"The coefficients, in ascending powers, of the polynomial through `values` at a panel's nodes."
function fit_panel_polynomial(values::Vector{T}) where {T}
    fit, n = get_power_fit(length(values)), length(values)
    return T[sum(k -> fit[p, k] * values[k], 1:n) for p in 1:n]
end

"Append `values` to `coefficients`, and return their range."
append_range!(coefficients::Vector, values) =
    (length(coefficients) + 1):length(append!(coefficients, values))

"Append a polynomial through each element of the tuples `numbers`, unless all are zero."
function append_polynomials!(coefficients::Vector{T}, numbers::Vector{<:Tuple}) where {T}
    any(is_nontrivial, numbers) || return UnitRange{Int}[]
    return UnitRange{Int}[
        append_range!(coefficients, fit_panel_polynomial(T[x[k] for x in numbers]))
            for k in eachindex(numbers[1])
    ]
end

"Whether only the kernel's size varies, so that the blur stays outside the kernel."
has_only_size(roles::Vector{Symbol}) = !isempty(roles) && all(==(:size), roles)

"Append the numbers of the leaves of `panel` that have this `epoch`, and return their parts."
function append_panel_parts!(
        coefficients::Vector{T}, panel::ChromaticPanel{T}, roles::Vector{Symbol}, epoch::Int
    ) where {T}
    (; nodes), fit = panel, get_power_fit(length(panel.nodes))
    function append_part!(leaves::Vector{Leaf{T}}, size::Vector{T}, weight::Vector{T})
        placed_leaves = has_only_size(roles) ? Leaf{T}[] : leaves
        return ChromaticPart(
            leaves[1].kernel, append_range!(coefficients, leaves[1].coefficients),
            append_range!(coefficients, leaves[1].frame), append_range!(coefficients, size),
            append_polynomials!(coefficients, NTuple{3, T}[x.blur for x in placed_leaves]),
            append_polynomials!(coefficients, NTuple{2, T}[x.offset for x in placed_leaves]),
            append_range!(coefficients, weight)
        )
    end
    if !isempty(roles)
        scales = T[x.size / nodes[1].lowered_size for x in nodes]
        size = :size in roles ? fit_panel_polynomial(scales) : T[]
        return [append_part!(Leaf{T}[x.emission.leaves[1] for x in nodes], size, T[])]
    end
    return ChromaticPart[
        append_part!([leaf], T[], T[leaf.weight[1] * x for x in fit[:, k]])
            for (k, node) in enumerate(nodes) for leaf in node.emission.leaves
            if leaf.epoch == epoch
    ]
end

"The radius (mas) that contains the flux of the part of `node` that is inside the kernel."
function bound_node_radius(node::ChromaticNode, source::ChromaticSource)
    (; max_frequency, arena), scale = source.context, primal(node.size) / node.lowered_size
    return maximum(node.emission.leaves) do leaf
        (xx, _, yy), offset = primal.(leaf.blur), primal.(leaf.offset)
        radius = scale * get_leaf_radius(leaf, max_frequency, max_frequency / 256, arena)
        has_only_size(source.roles) ? radius : radius + 1.5sqrt(xx + yy) + hypot(offset...)
    end
end

"The spectrum `name` of the emissions of `panels`, at the wavelengths that `locations` describes."
function interpolate_panel_spectrum(
        panels::Vector{ChromaticPanel{T}}, name::Symbol, (indices, abscissae)
    ) where {T}
    spectra = [T[getfield(x.emission, name)[1] for x in panel.nodes] for panel in panels]
    all(values -> all(x -> is_unit([x]), values), spectra) && return T[1]
    polynomials = map(fit_panel_polynomial, spectra)
    return T[evalpoly(x, polynomials[p]) for (p, x) in zip(indices, abscissae)]
end

function compute_emission(node::ChromaticComponent{T}, context::Context{T}) where {T}
    contains_node(has_line_kernel, node) && throw_input_error(
        "a LineDisk, or a component that contains one, cannot depend on WAVELENGTH"
    )
    if length(context.wavelengths) == 1 && isempty(context.bands)
        values = evaluate_at_wavelengths(node, context.wavelengths, context)[1]
        component = fill_at_wavelength(node.parts::Template, values, context.wavelengths[1])
        return compute_emission(component, context)::Emission{T}
    end
    source = ChromaticSource(node, context)
    panels = build_chromatic_panels(source)
    intervals = Band[panel.band for panel in panels]
    locations = locate_wavelengths(intervals, context.wavelengths)
    nodes = ChromaticNode{T}[x for panel in panels for x in panel.nodes[unique!([1, end])]]
    radius = isempty(context.bands) ? 0.0 : maximum(x -> bound_node_radius(x, source), nodes)
    # A channel can span several panels of a feature, whose spectrum is broader than any of theirs.
    rate = maximum(panel -> panel.rate, panels) * (length(panels) > length(context.bands) ? 2 : 1)
    first_leaves = nodes[1].emission.leaves
    leaves = map(unique!([leaf.epoch for x in nodes for leaf in x.emission.leaves])) do epoch
        coefficients = T[]
        parts = [append_panel_parts!(coefficients, panel, source.roles, epoch) for panel in panels]
        kernel = ChromaticKernel(intervals, parts, radius, rate, locations...)
        leaf = Leaf(kernel, coefficients; epoch)
        has_only_size(source.roles) ? Leaf(leaf; first_leaves[1].blur) : leaf
    end
    flux, shape = interpolate_panel_spectrum(panels, :flux, locations), node.parts.node
    shape isa Shape ||
        return Emission{T}(leaves, flux, interpolate_panel_spectrum(panels, :total, locations))
    source.is_shifted || return apply_flux_and_offset(Emission(leaves, flux), shape, context)
    return Emission(leaves, multiply_spectra(evaluate_flux(shape, context)::Vector{T}, flux))
end
