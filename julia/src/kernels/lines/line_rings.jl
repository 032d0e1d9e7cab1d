# The coherent flux of moving rings in a spectral line.
#
# On a ring the Doppler shift is A cos(θ - θ₀). The Fourier transform of the flux along wavelength,
# at the spectral frequency t, is therefore a series Σ (-i)ᵐ Jₘ(tA) exp(-σ²t²/2) Pₘ, in which Pₘ is
# the visibility of the ring times cos m(θ - θ₀). The spectral factor does not depend on the
# baseline, and the spatial factor Pₘ does not depend on t, so the sum over all rings and orders is
# a matrix product. A second product transforms back to wavelength.

"""
`count` coplanar rings with harmonics up to `degree`, each with a Gaussian local line profile. The
result is the coherent flux per unit wavelength times `half_period`, which is not normalised.

The coefficients are the central wavelength (m), and then one row over the rings for each of: the
radius, A and σ (in units of `half_period`), θ₀ (turns), and c₀, s₀, c₁, s₁, … of the ring's flux.

- `radius`: of the largest ring (mas).
- `wavelengths`: of the channels (m).
- `center`, `half_period`: the line lies within this distance of this wavelength (m).
- `max_offset`: the distance (m) from `center` beyond which the result is zero. If it exceeds
  `half_period`, the line is under-resolved, and is correct only after the instrument's convolution.
- `frequency_count`: the number of spectral frequencies.
- `min_sigma`: the smallest σ (m).
- `digits`: the accuracy, relative to the line's peak.
- `is_flux_deferred`: whether the line's flux is missing from its `Emission`; see `LineResponse`.
"""
struct LineRings <: Kernel
    count::Int
    degree::Int
    radius::Float64
    wavelengths::Vector{Float64}
    center::Float64
    half_period::Float64
    max_offset::Float64
    frequency_count::Int
    min_sigma::Float64
    digits::Float64
    is_flux_deferred::Bool
end

const RING_RADIUS_ROW, RING_SHIFT_ROW, RING_SIGMA_ROW, RING_ANGLE_ROW, RING_FLUX_ROW = 0:4

"The flux that a line has at all wavelengths, relative to its peak, so that fractions are defined."
const LINE_FLUX_FLOOR = 1.0e-12

"The maximum number of values in the spectral and spatial factors."
const MAX_LINE_FACTOR_COUNT = 1 << 25

get_ring_table(kernel::LineRings, coefficients::Vector) = StridedRows(coefficients, 1, kernel.count)

"The `j`th spectral frequency, in radians per `half_period`."
@inline get_spectral_frequency(j::Int) = π * (j - 0.5)

"The distance, in standard deviations, at which a Gaussian falls to 10^-`digits`."
get_gaussian_cutoff(digits::Real) = sqrt(2 * log(10) * digits)

is_chromatic(::LineRings) = true

resample_kernel(kernel::LineRings, ::Vector{Float64}, wavelengths::Vector{Float64}) = LineRings(
    kernel.count, kernel.degree, kernel.radius, wavelengths, kernel.center, kernel.half_period,
    kernel.max_offset, kernel.frequency_count, kernel.min_sigma, kernel.digits,
    kernel.is_flux_deferred
)

"The `LineRings` that `kernel` is or wraps, or `nothing`."
get_line_rings(::Kernel) = nothing
get_line_rings(kernel::LineRings) = kernel
get_line_rings(kernel::BlurredKernel) = get_line_rings(kernel.source)

"""
Adjacent `rings` whose series end at the same odd orders. `row` counts the earlier groups' rows of
one parity in each factor, and `bessel_row` their rows of spatial Bessel functions.
"""
struct RingGroup
    rings::UnitRange{Int}
    spectral_order::Int
    spatial_order::Int
    row::Int
    bessel_row::Int
end

const RINGS_PER_GROUP = 8

"The order beyond which Jₘ(`x`) is below 10^-`digits`."
estimate_bessel_order(x::Float64, digits::Float64) =
    floor(Int, min(estimate_wave_degree(x, digits) - 2.5, 1.0e9))

"""
The groups of rings for frequencies up to `max_modulus` (radians per mas), the number of rows of one
parity, and the number of rows of spatial Bessel functions.
"""
function group_line_rings(kernel::LineRings, coefficients::Vector, max_modulus::Float64)
    rings, (; degree) = get_ring_table(kernel, coefficients), kernel
    groups, row, bessel_row = RingGroup[], 0, 0
    for index in 1:cld(kernel.count, RINGS_PER_GROUP)
        range, spatial, spectral = get_chunk_range(index, RINGS_PER_GROUP, kernel.count), 0, 0
        for k in range
            # A faint ring needs fewer digits, but keeps some for the derivative by its flux.
            flux = abs(primal(rings[k, RING_FLUX_ROW]))
            digits = kernel.digits + log10(clamp(60flux, 0.02, 20.0))
            x = max_modulus * primal(rings[k, RING_RADIUS_ROW])
            y = get_spectral_frequency(kernel.frequency_count) * primal(rings[k, RING_SHIFT_ROW])
            spatial = max(spatial, estimate_bessel_order(x, digits))
            spectral = max(spectral, estimate_bessel_order(y, digits))
        end
        spectral_order = min(spectral, spatial + degree) | 1
        spatial_order = min(spatial, spectral + degree) | 1
        max(spectral_order, spatial_order) <= MAX_DEGREE || throw_line_size_error()
        push!(groups, RingGroup(range, spectral_order, spatial_order, row, bessel_row))
        row += length(range) * (spectral_order + 1) ÷ 2
        bessel_row += length(range) * (spatial_order + 1)
    end
    return groups, row, bessel_row
end

throw_line_size_error() = throw_input_error(
    "a LineDisk spans too many fringes and local line widths to be evaluated; ",
    "reduce its outer radius or its speeds, or increase its width"
)

"The sizes of one evaluation: its samples, its groups of rings, and their numbers of rows."
struct LineLayout
    samples::LineSamples
    groups::Vector{RingGroup}
    row_count::Int
    bessel_row_count::Int
    column_count::Int
    part_count::Int  # odd harmonics are a second part, which is multiplied by -i
end

function LineLayout(kernel::LineRings, buffers::KernelBuffers)
    (; wavelengths, center, max_offset, radius, digits) = kernel
    samples = LineSamples(buffers, wavelengths, center, max_offset, radius, digits)
    groups, row_count, bessel_row_count =
        group_line_rings(kernel, buffers.coefficients, samples.max_modulus)
    column_count = length(samples.column_samples)
    2row_count * (column_count + kernel.frequency_count) <= MAX_LINE_FACTOR_COUNT ||
        throw_line_size_error()
    return LineLayout(
        samples, groups, row_count, bessel_row_count, column_count, kernel.degree > 0 ? 2 : 1
    )
end

"The `index`th (from 0) of the `row_count` × `column_count` matrices that `values` holds."
get_matrix_block(values::Vector, index::Int, row_count::Int, column_count::Int) = reshape(
    view(values, get_chunk_range(index + 1, row_count * column_count)), row_count, column_count
)

"The entries of a factor, which has `stride` for each row, for the order `m` of `group`."
@inline function get_order_entries(
        factor::Vector, layout::LineLayout, group::RingGroup, m::Int, part::Int, stride::Int
    )
    row = (2part + (m & 1)) * layout.row_count + group.row + (m >> 1) * length(group.rings)
    return StridedRows(factor, row * stride, 0)
end

"The rows, by order, of a table of `group` that starts at `row` and has `stride` for each ring."
get_group_rows(table::Vector, group::RingGroup, row::Int, stride::Int) =
    StridedRows(table, row * stride, length(group.rings) * stride)

"The entries of `group` in a table that has `stride` for each ring."
get_group_entries(table::Vector, group::RingGroup, stride::Int) =
    StridedRows(table, (first(group.rings) - 1) * stride, 0)

"Set `bessel[i, m]` to Jₘ(`x[i, 0]`) for each of the `bessel.stride` arguments."
function fill_bessel_rows!(bessel::StridedRows, x::StridedRows, max_order::Int, workspace)
    for start in 0:TILE_LENGTH:(bessel.stride - 1)
        n = min(TILE_LENGTH, bessel.stride - start)
        copyto!(workspace.values, 1, x.values, x.start + start + 1, n)
        fill_bessel_orders!(
            offset_rows(bessel, start), workspace, n, max_order,
            compute_row_extrema(workspace, n, ARGUMENT_ROW)...
        )
    end
    return
end

"The spectral factor Jₘ(tA) exp(-σ²t²/2), with a column for each ring and order."
function compute_spectral_factor(
        kernel::LineRings, layout::LineLayout, buffers::KernelBuffers{T}, workspace
    ) where {T}
    rings, stride = get_ring_table(kernel, buffers.coefficients), kernel.frequency_count
    spectral_x = acquire_buffer!(buffers, stride * kernel.count)
    damping = acquire_buffer!(buffers, stride * kernel.count)
    for k in 1:kernel.count
        shift, sigma = rings[k, RING_SHIFT_ROW] + RADIUS_EPSILON, rings[k, RING_SIGMA_ROW]
        @inbounds @simd ivdep for j in 1:stride
            spectral_x[(k - 1) * stride + j] = shift * get_spectral_frequency(j)
            damping[(k - 1) * stride + j] = sigma * get_spectral_frequency(j)
        end
    end
    @inbounds @simd ivdep for i in eachindex(damping)
        damping[i] = fast_exp(-0.5 * damping[i] * damping[i])
    end
    spectral = acquire_buffer!(buffers, 2layout.row_count * stride)
    scratch = acquire_buffer!(buffers, 0)
    for group in layout.groups
        resize!(scratch, (group.spectral_order + 1) * length(group.rings) * stride)
        bessel = get_group_rows(scratch, group, 0, stride)
        gaussian = get_group_entries(damping, group, stride)
        x = get_group_entries(spectral_x, group, stride)
        fill_bessel_rows!(bessel, x, group.spectral_order, workspace)
        for m in 0:group.spectral_order
            entries = get_order_entries(spectral, layout, group, m, 0, stride)
            @simd ivdep for i in 1:bessel.stride
                entries[i, 0] = bessel[i, m] * gaussian[i, 0]
            end
        end
    end
    save_buffers!(buffers; spectral_x, spectral)
    return spectral
end

"""
Call `f(m, n, sign, factor)` for each term of the spatial factor that the harmonic `h` gives.

The term of Pₘ is `factor` Jₙ (e cos mα + `sign` e′ sin mα). Here α = φ - θ₀ for a frequency of
direction φ, e = cₕ cos hφ + sₕ sin hφ, and e′ = sₕ cos hφ - cₕ sin hφ. `factor` includes the (-i)ᵐ
of the series.
"""
@inline function for_each_spatial_term(f::F, group::RingGroup, h::Int) where {F}
    for m in 0:group.spectral_order, sign in (1, -1)
        n, is_single = abs(h + sign * m), h == 0 || m == 0
        n <= group.spatial_order && !(is_single && sign < 0) || continue
        magnitude = h == 0 && m > 0 ? 2.0 : 1.0
        f(m, n, Float64(sign), (m + n) & 2 == 0 ? magnitude : -magnitude)
    end
    return
end

"The sine and the cosine of `h` times each of `angles` (turns)."
function compute_phasor_rows(buffers::KernelBuffers, angles::Vector, h::Int)
    phasors = StridedRows(acquire_buffer!(buffers, 2length(angles)), 0, length(angles))
    @inbounds @simd ivdep for q in eachindex(angles)
        phasors[q, 0], phasors[q, 1] = sincos2pi(h * angles[q])
    end
    return phasors
end

"The rows e and e′ of the harmonic `h`, for each ring and each of the directions of `phasors`."
function compute_harmonic_rows(kernel::LineRings, buffers::KernelBuffers, phasors, h::Int)
    rings, stride = get_ring_table(kernel, buffers.coefficients), phasors.stride
    n = stride * kernel.count
    harmonic = StridedRows(acquire_buffer!(buffers, 2n), 0, n)
    for k in 1:kernel.count
        c, s = rings[k, RING_FLUX_ROW + 2h], rings[k, RING_FLUX_ROW + 2h + 1]
        entries = offset_rows(harmonic, (k - 1) * stride)
        @simd ivdep for q in 1:stride
            sine, cosine = phasors[q, 0], phasors[q, 1]
            entries[q, 0], entries[q, 1] = c * cosine + s * sine, s * cosine - c * sine
        end
    end
    return harmonic
end

"The spatial factor Pₘ, with a row for each frequency and a column for each ring and order."
function compute_spatial_factor(
        kernel::LineRings, layout::LineLayout, buffers::KernelBuffers{T}, workspace
    ) where {T}
    rings, stride = get_ring_table(kernel, buffers.coefficients), layout.column_count
    moduli, directions = compute_column_frequencies(layout.samples, buffers)
    spatial_x = acquire_buffer!(buffers, stride * kernel.count)
    angles = acquire_buffer!(buffers, stride * kernel.count)
    for k in 1:kernel.count
        radius, angle = rings[k, RING_RADIUS_ROW] + RADIUS_EPSILON, rings[k, RING_ANGLE_ROW]
        @inbounds @simd ivdep for q in 1:stride
            spatial_x[(k - 1) * stride + q] = radius * moduli[q]
            angles[(k - 1) * stride + q] = directions[q] - angle
        end
    end
    spatial_bessel = acquire_buffer!(buffers, layout.bessel_row_count * stride)
    sines, cosines = ntuple(_ -> acquire_buffer!(buffers, 2layout.row_count * stride), Val(2))
    for group in layout.groups
        fill_bessel_rows!(
            get_group_rows(spatial_bessel, group, group.bessel_row, stride),
            get_group_entries(spatial_x, group, stride), group.spatial_order, workspace
        )
        fill_angle_multiples!(
            get_group_rows(sines, group, 2group.row, stride),
            get_group_rows(cosines, group, 2group.row, stride),
            get_group_entries(angles, group, stride), group.spectral_order
        )
    end
    spatial = acquire_zeros!(buffers.arena, T, 2layout.part_count * layout.row_count * stride)
    for h in 0:kernel.degree
        mark = buffers.arena.used_count
        phasors = compute_phasor_rows(buffers, directions, h)
        harmonic = compute_harmonic_rows(kernel, buffers, phasors, h)
        for group in layout.groups
            bessel = get_group_rows(spatial_bessel, group, group.bessel_row, stride)
            sine = get_group_rows(sines, group, 2group.row, stride)
            cosine = get_group_rows(cosines, group, 2group.row, stride)
            e = offset_rows(harmonic, (first(group.rings) - 1) * stride)
            for_each_spatial_term(group, h) do m, n, sign, factor
                entries = get_order_entries(spatial, layout, group, m, h & 1, stride)
                @simd ivdep for i in 1:bessel.stride
                    angular = muladd(e[i, 0], cosine[i, m], sign * e[i, 1] * sine[i, m])
                    entries[i, 0] = muladd(factor * bessel[i, n], angular, entries[i, 0])
                end
            end
        end
        buffers.arena.used_count = mark
    end
    save_buffers!(buffers; directions, spatial_x, spatial_bessel, sines, cosines, spatial)
    return spatial
end

"Fill the rows 0 to `max_order` with the sine and the cosine of that multiple of `angles` (turns)."
function fill_angle_multiples!(
        sine::StridedRows{T}, cosine::StridedRows{T}, angles::StridedRows{T}, max_order::Int
    ) where {T}
    @simd ivdep for i in 1:sine.stride
        sine[i, 0], cosine[i, 0] = zero(T), one(T)
        sine[i, 1], cosine[i, 1] = sincos2pi(angles[i, 0])
    end
    for m in 2:max_order
        @simd ivdep for i in 1:sine.stride
            gain = 2cosine[i, 1]
            sine[i, m] = muladd(gain, sine[i, m - 1], -sine[i, m - 2])
            cosine[i, m] = muladd(gain, cosine[i, m - 1], -cosine[i, m - 2])
        end
    end
    return
end

"The matrices cos tδ and sin tδ, with a column for the offset δ of each of `channels`."
function compute_synthesis_matrices(kernel::LineRings, buffers::KernelBuffers, channels::Vector)
    stride, center = kernel.frequency_count, buffers.coefficients[1]
    n = stride * length(channels)
    synthesis = acquire_buffer!(buffers, 2n)
    for (slot, channel) in enumerate(channels)
        offset = (kernel.wavelengths[channel] - center) / (2π * kernel.half_period)
        @inbounds @simd ivdep for j in 1:stride
            synthesis[(slot - 1) * stride + j] = offset * get_spectral_frequency(j)
        end
    end
    @inbounds @simd ivdep for i in 1:n
        synthesis[n + i], synthesis[i] = sincos2pi(synthesis[i])
    end
    return synthesis
end

"""
The output (`re` or `im`) and the sign of a product. Products are indexed by twice the part plus the
parity of the orders: odd orders have the factor i, and the second part -i.
"""
get_product_output(buffers::KernelBuffers, index::Int) =
    (index in (0, 3) ? buffers.re : buffers.im), (index == 2 ? -1.0 : 1.0)

function transform!(kernel::LineRings, buffers::KernelBuffers{T}) where {T}
    fill!(buffers.re, 0), fill!(buffers.im, 0)
    layout, (; frequency_count) = LineLayout(kernel, buffers), kernel
    (; samples, row_count, column_count) = layout
    column_count == 0 && return nothing
    workspace = acquire_tile!(buffers.arena, T, BESSEL_WORK_ROWS)
    spectral = compute_spectral_factor(kernel, layout, buffers, workspace)
    spatial = compute_spatial_factor(kernel, layout, buffers, workspace)
    synthesis = compute_synthesis_matrices(kernel, buffers, samples.channels)
    transforms = acquire_buffer!(buffers, 2layout.part_count * frequency_count * column_count)
    spectra = acquire_matrix!(buffers.arena, T, length(samples.channels), column_count)
    for index in 0:(2layout.part_count - 1)
        transform = multiply!(
            get_matrix_block(transforms, index, frequency_count, column_count),
            get_matrix_block(spectral, index & 1, frequency_count, row_count),
            get_matrix_block(spatial, index, column_count, row_count)'
        )
        phasors = get_matrix_block(synthesis, index & 1, frequency_count, size(spectra, 1))
        multiply!(spectra, phasors', transform)
        output, sign = get_product_output(buffers, index)
        for_each_interpolation_weight(samples) do row, slot, column, weight
            @inbounds output[row] = muladd(sign * weight, spectra[slot, column], output[row])
        end
    end
    save_buffers!(buffers; synthesis, transforms)
    return nothing
end

"The flux of a `kernel` that is or wraps `LineRings`, at each of its wavelengths."
function compute_line_spectrum(kernel::Kernel, coefficients::Vector{T}, arena) where {T}
    (; wavelengths, center, max_offset) = get_line_rings(kernel)::LineRings
    channels = Vector{Int32}(findall(wavel -> abs(wavel - center) < max_offset, wavelengths))
    spectrum, origin = zeros(T, length(wavelengths)), zeros(length(channels))
    values = evaluate_kernel_at(kernel, coefficients, origin, origin, arena, channels)::Vector{T}
    for (k, channel) in enumerate(channels)
        spectrum[channel] = values[k]
    end
    return spectrum
end
