"Weighted points. The coefficients are every x, then every y, then the weights, which sum to one."
struct Points <: Kernel end

const POINT_PAIR_TIME = 1.2  # nanoseconds for one point at one sample, value and gradient

function transform!(::Points, buffers::KernelBuffers)
    (; u, v, re, im, coefficients) = buffers
    n = length(coefficients) ÷ 3
    fill!(re, 0), fill!(im, 0)
    for k in 1:n
        x, y, weight = -coefficients[k], -coefficients[n + k], coefficients[2n + k]
        @inbounds @simd ivdep for i in eachindex(u)
            s, c = sincos2pi(muladd(u[i], x, v[i] * y))
            re[i], im[i] = muladd(weight, c, re[i]), muladd(weight, s, im[i])
        end
    end
    return
end

# The phasors are recomputed, since saving them would take memory for every point-sample pair.
function pullback!(::Points, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; u, v, coefficients) = buffers
    re_bar, im_bar = adjoints.re, adjoints.im
    u_bar, v_bar = fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    n = length(coefficients) ÷ 3
    for k in 1:n
        x, y, phase_factor = coefficients[k], coefficients[n + k], -2π * coefficients[2n + k]
        x_bar = y_bar = weight_bar = 0.0
        @inbounds @simd ivdep for i in eachindex(u)
            s, c = sincos2pi(muladd(u[i], x, v[i] * y))
            cycles_bar = phase_factor * muladd(re_bar[i], s, im_bar[i] * c)
            u_bar[i], v_bar[i] = muladd(cycles_bar, x, u_bar[i]), muladd(cycles_bar, y, v_bar[i])
            x_bar, y_bar = muladd(cycles_bar, u[i], x_bar), muladd(cycles_bar, v[i], y_bar)
            weight_bar += muladd(re_bar[i], c, -im_bar[i] * s)
        end
        adjoints.coefficients[k] += x_bar
        adjoints.coefficients[n + k] += y_bar
        adjoints.coefficients[2n + k] += weight_bar
    end
    return
end

"The smallest centred box that holds the first `n` positions of `points`."
compute_box_extent(points::Vector, n::Int) = Extent(
    maximum(abs ∘ primal, view(points, 1:n)), maximum(abs ∘ primal, view(points, (n + 1):2n))
)

"""
    build_point_leaves(points, context; frame, blur, offset, basis, extent, digits) -> Vector{Leaf}

The leaves of weighted points, summed directly or through a table, whichever is faster. `points`
holds every x, then every y, then the weights of each layer of the `SpectralBasis` `basis`. With a
mirrored `extent`, half of each point's weight lies at -x. A table is accurate to `digits` digits
for each point.
"""
@inline build_point_leaves(
    points::Vector{T}, context::Context{T}; basis = ACHROMATIC,
    digits = get_required_digits(context),
    extent = compute_box_extent(points, length(points) ÷ (2 + layer_count(basis))), leaf_fields...
) where {T} =
    build_point_leaves(Leaf(Points(), points; leaf_fields...), context, basis, extent, digits)

function build_point_leaves(
        source::Leaf{T}, context::Context{T}, basis::SpectralBasis, extent::Extent, digits::Int
    ) where {T}
    (; coefficients, frame, blur, offset) = source
    n_layers, n_samples = layer_count(basis), context.sample_count
    n = length(coefficients) ÷ (2 + n_layers)
    cost = estimate_table_cost(extent, frame, context, n_layers)
    direct_time = POINT_PAIR_TIME * n * n_samples * n_layers * (1 + extent.is_mirrored)
    should_use_table(context, cost.fixed + (n + n_samples) * cost.per_sample, direct_time) ||
        return build_direct_point_leaves(source, basis, extent.is_mirrored)
    table = PlaneTable(
        extent, frame, context, compute_layer_digits(coefficients, n_layers, digits), basis
    )
    series = compute_point_coefficients(table, coefficients, context.arena, context.workers)
    return [build_table_leaf(table, series, frame; blur, offset)]
end

"The digits required for each layer. A zero layer still needs some, for its derivatives."
function compute_layer_digits(points::Vector, n_layers::Int, digits::Int)
    n = length(points) ÷ (2 + n_layers)
    return map(1:n_layers) do layer
        layer == 1 && return digits
        total_weight = sum(k -> abs(primal(points[k])), get_chunk_range(2 + layer, n))
        min_digits = (n_layers + 1 - layer) * digits ÷ 2n_layers
        clamp(ceil(Int, digits + log10(clamp(total_weight, 1.0e-30, 1.0))), min_digits, digits)
    end
end

function build_direct_point_leaves(
        source::Leaf{T}, basis::SpectralBasis, is_mirrored::Bool
    ) where {T}
    points, n_layers, leaves = source.coefficients, layer_count(basis), Leaf{T}[]
    n, (a, b, c, d) = length(points) ÷ (2 + n_layers), source.frame
    for layer in 1:n_layers
        weight_range = get_chunk_range(2 + layer, n)
        layer_points = n_layers == 1 ? points : vcat(points[1:2n], points[weight_range])
        weights = layer == 1 ? [1.0] : cos.((layer - 1) .* acos.(clamp.(basis.abscissae, -1, 1)))
        weight = T.(weights ./ (1 + is_mirrored))
        leaf = Leaf(Points(), layer_points; source.frame, source.blur, source.offset, weight)
        push!(leaves, leaf)
        is_mirrored && push!(leaves, Leaf(leaf; frame = (-a, -b, c, d)))
    end
    return leaves
end
