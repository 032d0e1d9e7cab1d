# The visibility of a source within a circle, as a Fourier series in the baseline's angle ψ, a
# Chebyshev series in its length x <= 1, and a Chebyshev series in time. The channels of a baseline
# share ψ and the time, and so form a ray. One matrix product gives each ray's series in x, and a
# sample then costs only that series.
#
# The terms cos mψ Tₖ(x) and sin mψ Tₖ(x) have k and m of equal parity: the even ones are the real
# part, and the odd ones the imaginary part.

"""
The kernel of such a series, for fringes of up to `phase` radians per radius of the source.

Epoch e lies in the time segment `segments[e]`, where layer j has the weight Tⱼ₋₁(`abscissae[e]`).
Layer j has `orders[j]` values of m, and each parity has `radial_count` values of k. The `orders`
are even and descending. A table with one epoch applies at all times. One with several must be the
kernel of a leaf, not wrapped in another, since it is given each sample's epoch as its `channel`.

The coefficients are a scale factor for each epoch, and then, from `offsets[s]`, the
`layer_counts[s]` layers of segment s. These are a matrix for each parity, with a column for each k
and a row for each layer, each m, and cos then sin.
"""
struct PolarTable <: Kernel
    phase::Float64
    orders::Vector{Int}
    radial_count::Int
    layer_counts::Vector{Int}
    offsets::Vector{Int}
    segments::Vector{Int}
    abscissae::Vector{Float64}
end

const MAX_RAY_LENGTH = 32
const RAYS_PER_TILE = 32  # so that a tile's harmonics fit in the L1 cache

count_rows(table::PolarTable, layer_count::Int) = sum(view(table.orders, 1:layer_count))

"The number of coefficients of a segment that has `layer_count` layers."
term_count(table::PolarTable, layer_count::Int) =
    2 * table.radial_count * count_rows(table, layer_count)

"The even number of terms that give `amplitude` exp(i `phase` cos θ) within `tolerance`."
function estimate_polar_order(phase::Float64, amplitude::Float64, tolerance::Float64)
    order = 4  # derivatives need the low orders, however small the source
    while estimate_log_bessel(order, phase) > log(tolerance / amplitude)
        order += 2
    end
    return order
end

"""
Up to `RAYS_PER_TILE` adjacent rays in one `segment`. They are the `count` that follow the first
`offset`.
"""
struct RayTile
    segment::Int
    offset::Int
    count::Int
end

"The first sample of each ray, followed by the sample count plus one; each ray's epoch; the tiles."
function find_rays(table::PolarTable, buffers::KernelBuffers)
    (; u, v), epoch, is_static = buffers, buffers.channel, length(table.segments) == 1
    starts, epochs = sizehint!(Int[], length(u) ÷ 4 + 2), sizehint!(Int[], length(u) ÷ 4 + 2)
    i = 1
    @inbounds while i <= length(u)
        ray_u, ray_v, ray_epoch = primal(u[i]), primal(v[i]), is_static ? Int32(1) : epoch[i]
        push!(starts, i), push!(epochs, ray_epoch)
        tolerance, stop = 1.0e-13 * (ray_u^2 + ray_v^2), min(i + MAX_RAY_LENGTH - 1, length(u))
        i += 1
        while i <= stop && abs(primal(u[i]) * ray_v - primal(v[i]) * ray_u) < tolerance &&
                (is_static || epoch[i] == ray_epoch)
            i += 1
        end
    end
    tiles = RayTile[]
    for rays in find_equal_runs(ray -> table.segments[epochs[ray]], 1:length(epochs))
        segment = table.segments[epochs[first(rays)]]
        for offset in (first(rays) - 1):RAYS_PER_TILE:(last(rays) - 1)
            push!(tiles, RayTile(segment, offset, min(RAYS_PER_TILE, last(rays) - offset)))
        end
    end
    return push!(starts, i), epochs, tiles
end

"The matrix of `parity` among the two that follow `offset` in `values`."
view_parity(values::Vector, offset::Int, row_count::Int, column_count::Int, parity::Int) = reshape(
    view(values, offset .+ get_chunk_range(parity + 1, row_count * column_count)), row_count,
    column_count
)

function view_segment(table::PolarTable, coefficients::Vector, segment::Int, parity::Int)
    row_count = count_rows(table, table.layer_counts[segment])
    return view_parity(coefficients, table.offsets[segment], row_count, table.radial_count, parity)
end

"""
The buffers of one tile. `harmonics` holds a matrix for each parity, with a row for each ray and a
column for each row of the coefficients. `x`, `re` and `im` hold a SIMD vector of rays for each
position along them.
"""
struct TileBuffers{T}
    cosines::Vector{T}
    sines::Vector{T}
    abscissae::Vector{T}
    scales::Vector{T}
    x::Vector{T}
    re::Vector{T}
    im::Vector{T}
    harmonics::Vector{T}
    basis::Vector{T}
end

function TileBuffers{T}(table::PolarTable, arena::BufferArena) where {T}
    ray_columns = ntuple(_ -> acquire_zeros!(arena, T, RAYS_PER_TILE), Val(4))
    sample_columns = ntuple(_ -> acquire_zeros!(arena, T, MAX_RAY_LENGTH * simd_width(T)), Val(3))
    harmonics = acquire_aligned!(arena, T, 2sum(table.orders) * RAYS_PER_TILE)
    basis = acquire_aligned!(arena, T, 2table.radial_count * simd_width(T))
    return TileBuffers{T}(ray_columns..., sample_columns..., harmonics, basis)
end

"Fill the directions, the scale factors and the harmonics of the rays of `tile`."
function prepare_tile!(
        work::TileBuffers{T}, table::PolarTable, buffers::KernelBuffers{T}, tile::RayTile,
        starts::Vector{Int}, epochs::Vector{Int}
    ) where {T}
    (; cosines, sines, abscissae, scales, harmonics), (; u, v, coefficients) = work, buffers
    @inbounds for ray in 1:tile.count
        i, epoch = starts[tile.offset + ray], epochs[tile.offset + ray]
        inverse_length = inv(fast_sqrt(u[i] * u[i] + v[i] * v[i] + 1.0e-200))
        cosines[ray], sines[ray] = u[i] * inverse_length, v[i] * inverse_length
        abscissae[ray], scales[ray] = table.abscissae[epoch], coefficients[epoch]
    end
    layer_count = table.layer_counts[tile.segment]
    column_count = count_rows(table, layer_count)
    for offset in 0:simd_width(T):(RAYS_PER_TILE - 1)
        cosine, sine = load_vec(cosines, offset), load_vec(sines, offset)
        time = load_vec(abscissae, offset)
        weight, previous_weight, first_column = broadcast_vec(T, 1), time, 0
        for order in view(table.orders, 1:layer_count)
            current, previous = (weight, broadcast_vec(T, 0)), (weight * cosine, -(weight * sine))
            for m in 0:(order - 1)
                column = (m & 1) * column_count + first_column + (m & ~1)
                store_vec!(harmonics, column * RAYS_PER_TILE + offset, current[1])
                store_vec!(harmonics, (column + 1) * RAYS_PER_TILE + offset, current[2])
                previous, current = current, advance_harmonic(cosine + cosine, current, previous)
            end
            weight, previous_weight = muladd(time + time, weight, -previous_weight), weight
            first_column += order
        end
    end
    return nothing
end

"The cosine and the sine of (m + 1)ψ, from `factor` = 2 cos ψ and those of mψ and (m - 1)ψ."
@inline advance_harmonic(factor, current::Tuple, previous::Tuple) =
    muladd(factor, current[1], -previous[1]), muladd(factor, current[2], -previous[2])

"""
Call `f(index, i, ray)` for each sample `i` of the SIMD vector of rays at `offset` in `tile`.
`index` orders the samples by position in the ray, and then by ray. Returns the longest length.
"""
@inline function for_each_ray_sample(
        f::F, starts::Vector{Int}, tile::RayTile, offset::Int, width::Int
    ) where {F}
    max_length = 0
    @inbounds for lane in 1:min(width, tile.count - offset)
        start, stop = starts[tile.offset + offset + lane], starts[tile.offset + offset + lane + 1]
        i, index = start, lane
        while i < stop  # too short to vectorise
            @inline f(index, i, offset + lane)
            i, index = i + 1, index + width
        end
        max_length = max(max_length, stop - start)
    end
    return max_length
end

"The even and the odd sum of `basis` times the `series` at `offset`, for one SIMD vector of rays."
@inline function sum_ray_series(series::Vector{T}, offset::Int, basis, count::Int) where {T}
    even = odd = broadcast_vec(T, 0)
    for k in 0:(count - 1)
        index = offset + k * RAYS_PER_TILE
        even = muladd(load_vec(series, index), load_order(basis, 2k), even)
        index += count * RAYS_PER_TILE
        odd = muladd(load_vec(series, index), load_order(basis, 2k + 1), odd)
    end
    return even, odd
end

function transform!(table::PolarTable, buffers::KernelBuffers{T}) where {T}
    (; u, v, re, im, coefficients, arena), width, count = buffers, simd_width(T), table.radial_count
    starts, epochs, tiles = find_rays(table, buffers)
    series = acquire_aligned!(arena, T, 2count * RAYS_PER_TILE * length(tiles))
    save_buffers!(buffers; series)
    mark, work = arena.used_count, TileBuffers{T}(table, arena)
    (; cosines, sines, x, basis) = work
    for (index, tile) in enumerate(tiles)
        prepare_tile!(work, table, buffers, tile, starts, epochs)
        series_offset = 2count * RAYS_PER_TILE * (index - 1)
        for parity in 0:1
            matrix = view_segment(table, coefficients, tile.segment, parity)
            multiply!(
                view_parity(series, series_offset, RAYS_PER_TILE, count, parity),
                view_parity(work.harmonics, 0, RAYS_PER_TILE, size(matrix, 1), parity), matrix
            )
        end
        for offset in 0:width:(tile.count - 1)
            max_length = for_each_ray_sample(starts, tile, offset, width) do slot, i, ray
                @inbounds x[slot] = u[i] * cosines[ray] + v[i] * sines[ray]
            end
            scale = load_vec(work.scales, offset)
            for position in 0:(max_length - 1)
                fill_axis!(basis, basis, 2count, load_order(x, position), true, false)
                even, odd = sum_ray_series(series, series_offset + offset, basis, count)
                store_vec!(work.re, position * width, scale * even)
                store_vec!(work.im, position * width, scale * odd)
            end
            for_each_ray_sample(starts, tile, offset, width) do slot, i, _
                @inbounds re[i], im[i] = work.re[slot], work.im[slot]
            end
        end
    end
    arena.used_count = mark
    return nothing
end

function pullback!(table::PolarTable, buffers::KernelBuffers, adjoints::KernelBuffers)
    (; u, v, coefficients, arena), count = buffers, table.radial_count
    starts, epochs, tiles = find_rays(table, buffers)
    work, work_bar = TileBuffers{Float64}(table, arena), TileBuffers{Float64}(table, arena)
    series_bar = acquire_aligned!(arena, Float64, 2count * RAYS_PER_TILE)
    for (index, tile) in enumerate(tiles)
        prepare_tile!(work, table, buffers, tile, starts, epochs)
        series_offset = 2count * RAYS_PER_TILE * (index - 1)
        backpropagate_ray_samples!(
            series_bar, work_bar, adjoints, table, work, buffers, tile, starts, series_offset
        )
        for parity in 0:1
            matrix = view_segment(table, coefficients, tile.segment, parity)
            product_bar = view_parity(series_bar, 0, RAYS_PER_TILE, count, parity)
            view_harmonics(x) = view_parity(x.harmonics, 0, RAYS_PER_TILE, size(matrix, 1), parity)
            matrix_bar = view_segment(table, adjoints.coefficients, tile.segment, parity)
            multiply!(matrix_bar, view_harmonics(work)', product_bar; add = true)
            multiply!(view_harmonics(work_bar), product_bar, matrix')
        end
        # A ray's angle is that of its first sample. A linear frame keeps the others on the ray.
        angles_bar = backpropagate_ray_angles!(work_bar, table, work, tile)
        for ray in 1:tile.count
            i = starts[tile.offset + ray]
            factor = angles_bar[ray] / (u[i]^2 + v[i]^2 + 1.0e-200)
            adjoints.u[i] -= factor * v[i]
            adjoints.v[i] += factor * u[i]
            adjoints.coefficients[epochs[tile.offset + ray]] += work_bar.scales[ray]
        end
    end
    return nothing
end

"The adjoint of each ray's angle, from `work_bar.harmonics`. It is stored in `work_bar.sines`."
function backpropagate_ray_angles!(
        work_bar::TileBuffers{Float64}, table::PolarTable, work::TileBuffers{Float64}, tile::RayTile
    )
    harmonics, harmonics_bar = work.harmonics, work_bar.harmonics
    for offset in 0:simd_width(Float64):(tile.count - 1)
        total, cosine = broadcast_vec(Float64, 0), offset
        for parity in 0:1, layer in 1:table.layer_counts[tile.segment]
            for k in 0:(table.orders[layer] ÷ 2 - 1)
                sine = cosine + RAYS_PER_TILE
                product = load_vec(harmonics_bar, cosine) * load_vec(harmonics, sine)
                term = muladd(load_vec(harmonics_bar, sine), load_vec(harmonics, cosine), -product)
                total = muladd(broadcast_vec(Float64, 2k + parity), term, total)
                cosine += 2RAYS_PER_TILE
            end
        end
        store_vec!(work_bar.sines, offset, total)
    end
    return work_bar.sines
end

"Set `series_bar`, `work_bar.scales`, and the adjoints of the frequencies along the rays of `tile`."
function backpropagate_ray_samples!(
        series_bar::Vector{Float64}, work_bar::TileBuffers{Float64},
        adjoints::KernelBuffers{Float64}, table::PolarTable, work::TileBuffers{Float64},
        buffers::KernelBuffers{Float64}, tile::RayTile, starts::Vector{Int}, series_offset::Int
    )
    (; u, v), (; series), (; cosines, sines, x, basis) = buffers, buffers.saved, work
    re_bar, im_bar, u_bar, v_bar = adjoints.re, adjoints.im, adjoints.u, adjoints.v
    width, count, derivatives = simd_width(Float64), table.radial_count, work_bar.basis
    fill!(series_bar, 0), fill!(work_bar.scales, 0)
    for offset in 0:width:(tile.count - 1)
        max_length = for_each_ray_sample(starts, tile, offset, width) do slot, i, ray
            @inbounds x[slot] = u[i] * cosines[ray] + v[i] * sines[ray]
            @inbounds work_bar.re[slot], work_bar.im[slot] = re_bar[i], im_bar[i]
        end
        scale = load_vec(work.scales, offset)
        for position in 0:(max_length - 1)
            even_bar, odd_bar = load_order(work_bar.re, position), load_order(work_bar.im, position)
            # Shorter rays may follow, and will not overwrite these.
            store_vec!(work_bar.re, position * width, broadcast_vec(Float64, 0))
            store_vec!(work_bar.im, position * width, broadcast_vec(Float64, 0))
            fill_axis!(basis, derivatives, 2count, load_order(x, position), true, true)
            even, odd = sum_ray_series(series, series_offset + offset, derivatives, count)
            store_vec!(work_bar.x, position * width, scale * muladd(even_bar, even, odd_bar * odd))
            for k in 0:(count - 1)
                index = offset + k * RAYS_PER_TILE
                accumulate_vec!(series_bar, index, even_bar, load_order(basis, 2k))
                index += count * RAYS_PER_TILE
                accumulate_vec!(series_bar, index, odd_bar, load_order(basis, 2k + 1))
            end
        end
        for column in 0:(2count - 1)
            index = offset + column * RAYS_PER_TILE
            term_bar, term = load_vec(series_bar, index), load_vec(series, series_offset + index)
            accumulate_vec!(work_bar.scales, offset, term_bar, term)
            store_vec!(series_bar, index, scale * term_bar)
        end
        for_each_ray_sample(starts, tile, offset, width) do slot, i, ray
            @inbounds x_bar = work_bar.x[slot]
            @inbounds u_bar[i], v_bar[i] = x_bar * cosines[ray], x_bar * sines[ray]
        end
    end
    return nothing
end
