# From a `SpotQuadrature` to the coefficients of a table, and the adjoint. The table's layers are
# the Chebyshev coefficients of the weights across the times of the `SpotMap`.

"The weight and the sign of the radius of each edge function in `factor`."
get_edge_terms(factor::SpotFactor) = ((factor.edge_weight, -1.0), (factor.tail_weight, 1.0))

is_edge_term_zero(weight::Float64, shift, sigma) =
    weight == 0 || primal(shift) >= EDGE_CUTOFF_SIGMAS * primal(sigma)

"Fill `separation` (γ) and `profile` (the factor of the depth) on the nodes in `range`."
function fill_spot_profile!(
        separation::Vector{T}, profile::Vector{T}, quadrature::SpotQuadrature,
        range::UnitRange{Int}, factor::SpotFactor, spots::SpotMap{T}, time_index::Int
    ) where {T}
    (; x, y, mu), offset, inverse_sigma = quadrature, first(range) - 1, inv(spots.sigma)
    center_x, center_y, center_mu = spots.centers[factor.spot, time_index]
    @interleaved for i in eachindex(profile)
        cosine = center_x * x[offset + i] + center_y * y[offset + i] + center_mu * mu[offset + i]
        separation[i], profile[i] = compute_separation(cosine), zero(T)
    end
    for (weight, sign) in get_edge_terms(factor)
        shift = sign * spots.radii[factor.spot]
        is_edge_term_zero(weight, shift, spots.sigma) && continue
        @interleaved for i in eachindex(profile)
            profile[i] += weight * evaluate_edge((separation[i] + shift) * inverse_sigma)
        end
    end
    return nothing
end

"Multiply `product` by `factor`, given its `profile`."
function apply_spot_factor!(product::Vector, profile::Vector, factor::SpotFactor, spots::SpotMap)
    offset, depth = factor.offset, spots.depths[factor.spot]
    @inbounds @simd ivdep for i in eachindex(product)
        product[i] *= offset - depth * profile[i]
    end
    return product
end

"Each node's fraction of the unspotted star's flux."
function compute_node_fluxes(quadrature::SpotQuadrature, exponent::T, arena::BufferArena) where {T}
    (; mu, solid_angle), fluxes = quadrature, acquire_buffer!(arena, T, length(quadrature.mu))
    scale = (exponent + 1) / 2π
    @interleaved for i in eachindex(fluxes)
        fluxes[i] = solid_angle[i] * scale * fast_exp(exponent * fast_log(mu[i]))
    end
    return fluxes
end

"The weights of the nodes in each layer in turn."
function compute_spot_weights(
        quadrature::SpotQuadrature, spots::SpotMap{T}, arena::BufferArena
    ) where {T}
    node_count, time_count = length(quadrature.x), size(spots.centers, 2)
    weights = acquire_zeros!(arena, T, time_count * node_count)
    mark, analysis = arena.used_count, get_chebyshev_grid(time_count)[2]
    fluxes = compute_node_fluxes(quadrature, spots.exponent, arena)
    for (; range, factors) in quadrature.patches
        separation, profile, product = ntuple(_ -> acquire_buffer!(arena, T, length(range)), Val(3))
        for time_index in 1:time_count
            copyto!(product, 1, fluxes, first(range), length(range))
            for factor in factors
                fill_spot_profile!(
                    separation, profile, quadrature, range, factor, spots, time_index
                )
                apply_spot_factor!(product, profile, factor, spots)
            end
            for layer in 1:time_count
                offset = (layer - 1) * node_count + first(range) - 1
                weight = analysis[layer, time_index]
                @inbounds @simd ivdep for i in eachindex(product)
                    weights[offset + i] += weight * product[i]
                end
            end
        end
    end
    arena.used_count = mark
    return weights
end

"The coefficients of a segment of `table`, for the change of brightness that `spots` cause."
function tabulate_spots(
        table::PolarTable, quadrature::SpotQuadrature, spots::SpotMap{T}, arena::BufferArena
    ) where {T}
    layer_count = size(spots.centers, 2)
    coefficients, mark = acquire_buffer!(arena, T, term_count(table, layer_count)), arena.used_count
    weights = compute_spot_weights(quadrature, spots, arena)
    fill_arc_coefficients!(coefficients, table, quadrature.arcs, weights, layer_count, arena)
    arena.used_count = mark
    return coefficients
end

function tabulate_spots(
        table::PolarTable, quadrature::SpotQuadrature, spots::SpotMap{Tracked}, arena::BufferArena
    )
    values, layer_count = get_primal_map(spots), size(spots.centers, 2)
    tape = find_tape((spots.exponent, spots.sigma), spots.radii, spots.depths)
    for center in spots.centers
        tape === nothing && (tape = find_first_tape(center))
    end
    return record_array_rule(tabulate_spots(table, quadrature, values, arena), tape) do result_bar
        mark = arena.used_count
        weights_bar = acquire_zeros!(arena, Float64, layer_count * length(quadrature.x))
        backpropagate_arc_coefficients!(
            weights_bar, table, quadrature.arcs, result_bar, layer_count, arena
        )
        backpropagate_spot_weights!(spots, values, quadrature, weights_bar, arena)
        arena.used_count = mark
    end
end

"The adjoint of `compute_spot_weights`, added to `spots`, whose primal is `values`."
function backpropagate_spot_weights!(
        spots::SpotMap{Tracked}, values::SpotMap{Float64}, quadrature::SpotQuadrature,
        weights_bar::Vector{Float64}, arena::BufferArena
    )
    node_count, time_count = length(quadrature.x), size(spots.centers, 2)
    analysis = get_chebyshev_grid(time_count)[2]
    fluxes = compute_node_fluxes(quadrature, values.exponent, arena)
    for (; range, factors) in quadrature.patches
        acquire_column(_) = acquire_buffer!(arena, Float64, length(range))
        separations, profiles = map(acquire_column, factors), map(acquire_column, factors)
        product_bar, factor_bar, log_derivative = ntuple(acquire_column, Val(3))
        log_derivative .= fast_log.(view(quadrature.mu, range)) .+ inv(values.exponent + 1)
        for time_index in 1:time_count
            fill!(product_bar, 0)
            for layer in 1:time_count
                weight, offset = analysis[layer, time_index], first(range) - 1
                layer_offset = (layer - 1) * node_count + offset
                @inbounds @simd ivdep for i in eachindex(product_bar)
                    product_bar[i] += weight * weights_bar[layer_offset + i] * fluxes[offset + i]
                end
            end
            for (j, factor) in enumerate(factors)
                fill_spot_profile!(
                    separations[j], profiles[j], quadrature, range, factor, values, time_index
                )
            end
            for (j, factor) in enumerate(factors)
                copyto!(factor_bar, product_bar)
                for k in eachindex(factors)
                    k == j || apply_spot_factor!(factor_bar, profiles[k], factors[k], values)
                end
                add_adjoint!(spots.depths[factor.spot], -dot_simd(factor_bar, profiles[j]))
                backpropagate_spot_profile!(
                    spots, factor_bar, separations[j], quadrature, range, factor, time_index
                )
            end
            apply_spot_factor!(factor_bar, profiles[end], factors[end], values)
            add_adjoint!(spots.exponent, dot_simd(factor_bar, log_derivative))
        end
    end
    return nothing
end

"The adjoint of `fill_spot_profile!`, given that of the factor's value at each node."
function backpropagate_spot_profile!(
        spots::SpotMap{Tracked}, factor_bar::Vector{Float64}, separation::Vector{Float64},
        quadrature::SpotQuadrature, range::UnitRange{Int}, factor::SpotFactor, time_index::Int
    )
    (; x, y, mu), offset, inverse_sigma = quadrature, first(range) - 1, inv(primal(spots.sigma))
    radius, center = spots.radii[factor.spot], spots.centers[factor.spot, time_index]
    center_x, center_y, center_mu = map(primal, center)
    for (weight, sign) in get_edge_terms(factor)
        shift = sign * primal(radius)
        is_edge_term_zero(weight, shift, spots.sigma) && continue
        scale = -weight * primal(spots.depths[factor.spot]) * inverse_sigma
        shift_bar = sigma_bar = x_bar = y_bar = mu_bar = 0.0
        @inbounds @simd for i in eachindex(separation)
            node_x, node_y, node_mu = x[offset + i], y[offset + i], mu[offset + i]
            z = (separation[i] + shift) * inverse_sigma
            angle_bar = scale * factor_bar[i] * evaluate_edge_derivative(z)
            cosine = center_x * node_x + center_y * node_y + center_mu * node_mu
            cosine_bar = -angle_bar / fast_sqrt(abs(1 - cosine * cosine) + MIN_VERSINE)
            shift_bar += angle_bar
            sigma_bar -= angle_bar * z
            x_bar += cosine_bar * node_x
            y_bar += cosine_bar * node_y
            mu_bar += cosine_bar * node_mu
        end
        add_adjoint!((radius, spots.sigma), (sign * shift_bar, sigma_bar))
        add_adjoint!(center, (x_bar, y_bar, mu_bar))
    end
    return nothing
end
