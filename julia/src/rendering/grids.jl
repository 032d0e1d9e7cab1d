"Draw each pixel of a grid with unit spacing as a square of uniform brightness."
function draw!(canvas::Canvas, grid::PixelGrid, fluxes::Vector{Float64})
    (a, b, c, d), (rows, columns) = canvas.map, grid_shape(grid)
    is_aligned = abs(a) + abs(d) < 1.0e-12 * abs(b)
    is_aligned && canvas.blur[1] == 0 && return rebin!(canvas, reshape_to_rows(fluxes, rows), b, c)
    oversampling = clamp(ceil(Int, 0.6 / canvas.step), 1, max(2048 ÷ max(rows, columns), 1))
    offsets = center_index.(1:oversampling, oversampling) ./ oversampling
    for j in 1:columns, i in 1:rows
        flux = fluxes[(j - 1) * rows + i] / oversampling^2
        flux > 0 || continue
        for dy in offsets, dx in offsets
            deposit_flux!(canvas, grid.u_positions[i] + dx, grid.v_positions[j] + dy, flux)
        end
    end
    return
end

"""
The overlaps (pixel, cell, fraction of the cell) of `n` pixels with `count` cells of this `width`,
centred on `centre`.
"""
function find_cell_overlaps(n::Int, centre::Float64, width::Float64, count::Int)
    overlaps = sizehint!(Tuple{Int, Int, Float64}[], n + count)
    for k in 1:count
        cell_center = centre + width * center_index(k, count)
        get_edge_fraction(edge) = clamp((edge - cell_center) / abs(width), -0.5, 0.5)
        for j in get_pixel_range(cell_center, abs(width) / 2 + 0.5, n)
            push!(overlaps, (j, k, get_edge_fraction(j + 0.5) - get_edge_fraction(j - 0.5)))
        end
    end
    return overlaps
end

const BAND_ROWS = 8

"Add `cells`, of size `width` × `height` pixels and aligned with the axes of the canvas."
function rebin!(canvas::Canvas, cells::AbstractMatrix{Float64}, width::Float64, height::Float64)
    (; pixels, centre, flux), (rows, columns) = canvas, size(cells)
    n = size(pixels, 1)
    column_overlaps = find_cell_overlaps(n, centre[1], width, columns)
    row_overlaps = find_cell_overlaps(n, centre[2], height, rows)
    # Process a band of rows at a time, so that both passes are contiguous and stay in the cache.
    band, line, next_overlap = zeros(BAND_ROWS, n), zeros(n), 1
    @inbounds for offset in 0:BAND_ROWS:(rows - 1)
        count = min(BAND_ROWS, rows - offset)
        fill!(band, 0)
        for (j, k, fraction) in column_overlaps
            if count == BAND_ROWS
                sums = ntuple(Val(BAND_ROWS)) do i
                    @inbounds muladd(fraction, cells[offset + i, k], band[i, j])
                end
                ntuple(i -> @inbounds(band[i, j] = sums[i]), Val(BAND_ROWS))
            else
                foreach(i -> band[i, j] += fraction * cells[offset + i, k], 1:count)
            end
        end
        for i in 1:count
            line .= view(band, i, :)
            while next_overlap <= length(row_overlaps) &&
                    row_overlaps[next_overlap][2] == offset + i
                row, _, fraction = row_overlaps[next_overlap]
                @simd ivdep for j in 1:n
                    pixels[j, row] = muladd(flux * fraction, line[j], pixels[j, row])
                end
                next_overlap += 1
            end
        end
    end
    return nothing
end
