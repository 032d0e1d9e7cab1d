# The adjoint of `LineRings`. The frequencies of a baseline's samples are proportional, so their
# adjoint is assigned to the first of them.

function pullback!(kernel::LineRings, buffers::KernelBuffers, adjoints::KernelBuffers)
    fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    layout, (; frequency_count) = LineLayout(kernel, buffers), kernel
    (; samples, row_count, column_count) = layout
    column_count == 0 && return nothing
    spectral, spatial, arena = buffers.saved.spectral, buffers.saved.spatial, buffers.arena
    synthesis, transforms = buffers.saved.synthesis, buffers.saved.transforms
    spectral_bar = acquire_buffer!(buffers, length(spectral))
    spatial_bar = acquire_buffer!(buffers, length(spatial))
    spectra_bar = acquire_matrix!(arena, Float64, length(samples.channels), column_count)
    transform_bar = acquire_matrix!(arena, Float64, frequency_count, column_count)
    get_phasors(parity) = get_matrix_block(synthesis, parity, frequency_count, size(spectra_bar, 1))
    for index in 0:(2layout.part_count - 1)
        (output_bar, sign), parity = get_product_output(adjoints, index), index & 1
        fill!(spectra_bar, 0)
        for_each_interpolation_weight(samples) do row, slot, column, weight
            @inbounds spectra_bar[slot, column] += sign * weight * output_bar[row]
        end
        # By the central wavelength, cos tδ has the derivative t sin tδ, and sin tδ has -t cos tδ.
        multiply!(transform_bar, get_phasors(1 - parity), spectra_bar)
        transform, center_bar = get_matrix_block(transforms, index, size(transform_bar)...), 0.0
        @inbounds for q in 1:column_count
            @simd for j in 1:frequency_count
                center_bar += get_spectral_frequency(j) * transform[j, q] * transform_bar[j, q]
            end
        end
        adjoints.coefficients[1] += (1 - 2parity) * center_bar / kernel.half_period
        multiply!(transform_bar, get_phasors(parity), spectra_bar)
        multiply!(
            get_matrix_block(spectral_bar, parity, frequency_count, row_count), transform_bar,
            get_matrix_block(spatial, index, column_count, row_count); add = index > 1
        )
        multiply!(
            get_matrix_block(spatial_bar, index, column_count, row_count), transform_bar',
            get_matrix_block(spectral, parity, frequency_count, row_count)
        )
    end
    backpropagate_spectral_factor!(adjoints, kernel, layout, buffers, spectral_bar)
    backpropagate_spatial_factor!(adjoints, kernel, layout, buffers, spatial_bar)
    return nothing
end

function backpropagate_spectral_factor!(
        adjoints::KernelBuffers, kernel::LineRings, layout::LineLayout, buffers::KernelBuffers,
        spectral_bar::Vector{Float64}
    )
    spectral_x, spectral = buffers.saved.spectral_x, buffers.saved.spectral
    stride = kernel.frequency_count
    log_shift_bar = acquire_zeros!(buffers.arena, Float64, length(spectral_x))
    log_damping_bar = acquire_zeros!(buffers.arena, Float64, length(spectral_x))
    for group in layout.groups, m in 0:2:group.spectral_order
        x, shift_bar, damping_bar = map(
            table -> get_group_entries(table, group, stride),
            (spectral_x, log_shift_bar, log_damping_bar)
        )
        get_entries(factor, order) = get_order_entries(factor, layout, group, order, 0, stride)
        even, odd = get_entries(spectral, m), get_entries(spectral, m + 1)
        even_bar, odd_bar = get_entries(spectral_bar, m), get_entries(spectral_bar, m + 1)
        @simd ivdep for i in 1:(length(group.rings) * stride)
            derivatives = compute_log_derivatives(Float64(m), x[i, 0], even[i, 0], odd[i, 0])
            shift_bar[i, 0] += even_bar[i, 0] * derivatives[1] + odd_bar[i, 0] * derivatives[2]
            damping_bar[i, 0] += even_bar[i, 0] * even[i, 0] + odd_bar[i, 0] * odd[i, 0]
        end
    end
    rings = get_ring_table(kernel, buffers.coefficients)
    rings_bar = get_ring_table(kernel, adjoints.coefficients)
    for k in 1:kernel.count
        shift_total = sigma_total = 0.0
        @inbounds @simd for j in 1:stride
            shift_total += log_shift_bar[(k - 1) * stride + j]
            sigma_total += log_damping_bar[(k - 1) * stride + j] * get_spectral_frequency(j)^2
        end
        rings_bar[k, RING_SHIFT_ROW] += shift_total / (rings[k, RING_SHIFT_ROW] + RADIUS_EPSILON)
        rings_bar[k, RING_SIGMA_ROW] -= sigma_total * rings[k, RING_SIGMA_ROW]
    end
    return
end

function backpropagate_spatial_factor!(
        adjoints::KernelBuffers, kernel::LineRings, layout::LineLayout, buffers::KernelBuffers,
        spatial_bar::Vector{Float64}
    )
    spatial_x, spatial_bessel = buffers.saved.spatial_x, buffers.saved.spatial_bessel
    sines, cosines, arena = buffers.saved.sines, buffers.saved.cosines, buffers.arena
    directions = buffers.saved.directions
    stride, count = layout.column_count, length(spatial_x)
    rings_bar = get_ring_table(kernel, adjoints.coefficients)
    # The rows are the adjoints of log x and of α (radians).
    polar_bar = StridedRows(acquire_zeros!(arena, Float64, 2count), 0, count)
    log_modulus_bar, direction_bar = ntuple(_ -> acquire_zeros!(arena, Float64, stride), Val(2))
    for h in 0:kernel.degree
        mark, phasors = arena.used_count, compute_phasor_rows(buffers, directions, h)
        harmonic = compute_harmonic_rows(kernel, buffers, phasors, h)
        harmonic_bar = StridedRows(acquire_zeros!(arena, Float64, 2count), 0, count)
        for group in layout.groups
            bessel = get_group_rows(spatial_bessel, group, group.bessel_row, stride)
            sine = get_group_rows(sines, group, 2group.row, stride)
            cosine = get_group_rows(cosines, group, 2group.row, stride)
            x = get_group_entries(spatial_x, group, stride)
            start = (first(group.rings) - 1) * stride
            e, e_bar = offset_rows(harmonic, start), offset_rows(harmonic_bar, start)
            bar = offset_rows(polar_bar, start)
            for_each_spatial_term(group, h) do m, n, sign, factor
                entries_bar = get_order_entries(spatial_bar, layout, group, m, h & 1, stride)
                parity_factor = isodd(n) ? -factor : factor
                @simd ivdep for i in 1:bessel.stride
                    s, c = sign * sine[i, m], cosine[i, m]
                    angular_bar = factor * entries_bar[i, 0] * bessel[i, n]
                    derivative = parity_factor * (n * bessel[i, n] - x[i, 0] * bessel[i, n ⊻ 1])
                    bar[i, 0] += entries_bar[i, 0] * derivative * (e[i, 0] * c + e[i, 1] * s)
                    bar[i, 1] += angular_bar * (sign * m) * (e[i, 1] * c - e[i, 0] * s)
                    e_bar[i, 0] += angular_bar * c
                    e_bar[i, 1] += angular_bar * s
                end
            end
        end
        for k in 1:kernel.count
            e = offset_rows(harmonic, (k - 1) * stride)
            e_bar, c_bar, s_bar = offset_rows(harmonic_bar, (k - 1) * stride), 0.0, 0.0
            @inbounds @simd ivdep for q in 1:stride
                c_bar += e_bar[q, 0] * phasors[q, 1] - e_bar[q, 1] * phasors[q, 0]
                s_bar += e_bar[q, 0] * phasors[q, 0] + e_bar[q, 1] * phasors[q, 1]
                direction_bar[q] += h * (e_bar[q, 0] * e[q, 1] - e_bar[q, 1] * e[q, 0])
            end
            rings_bar[k, RING_FLUX_ROW + 2h] += c_bar
            rings_bar[k, RING_FLUX_ROW + 2h + 1] += s_bar
        end
        arena.used_count = mark
    end
    rings = get_ring_table(kernel, buffers.coefficients)
    for k in 1:kernel.count
        bar, log_radius_bar, angle_bar = offset_rows(polar_bar, (k - 1) * stride), 0.0, 0.0
        @inbounds @simd ivdep for q in 1:stride
            log_radius_bar, angle_bar = log_radius_bar + bar[q, 0], angle_bar + bar[q, 1]
            log_modulus_bar[q] += bar[q, 0]
            direction_bar[q] += bar[q, 1]
        end
        radius = rings[k, RING_RADIUS_ROW] + RADIUS_EPSILON
        rings_bar[k, RING_RADIUS_ROW] += log_radius_bar / radius
        rings_bar[k, RING_ANGLE_ROW] -= 2π * angle_bar
    end
    return backpropagate_columns!(adjoints, buffers, layout.samples, log_modulus_bar, direction_bar)
end
