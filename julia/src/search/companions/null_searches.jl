# Searches of pure noise. A faint companion adds a fixed template to the whitened residuals, so the
# signal-to-noise maps of many nulls are one matrix product. Single precision is sufficient.

# Below this fraction of its squared norm, a template's part orthogonal to the basis is rounding.
const MIN_TEMPLATE_FRACTION = 1.0e-4
# A cell below this fraction of the maximum cannot be interpolated to a higher peak.
const MIN_PEAK_FRACTION = 0.8f0
# The role of a grid cell: 0 is skipped, 1 only serves for interpolation, and 2 is searched.
const SEARCHED_CELL_ROLE = 2

"""
The matrix that multiplies the templates, with a column for each of `scan.data_rows`. Its rows are
`null_count` noise draws projected off the basis, and then the basis vectors.

Each cluster draws one standard normal deviate. Entry `i` of the noise is the sum over levels of
`loadings[i, level]` times the deviate of the one-based `clusters[i, level]`.
"""
function draw_null_vectors(
        scan::CompanionScan, loadings::Matrix{Float64}, clusters::Matrix{Int}, null_count::Int,
        seed::Int
    )
    rng, n = Xoshiro(seed), length(scan.data_rows)
    rows = append!(copy(scan.data_rows), scan.prior_rows)
    basis = Float64[column[row] for row in rows, column in scan.basis]
    orthonormalize_columns!(basis)
    columns = Vector{Float64}[basis[:, j] for j in axes(basis, 2)]
    vectors = Matrix{Float32}(undef, null_count + length(columns), n)
    deviates = zeros(maximum(clusters))
    function draw_null()
        noise = append!(zeros(n), randn(rng, length(scan.prior_rows)))
        map!(_ -> randn(rng), deviates, deviates)
        for level in axes(loadings, 2), i in 1:n
            noise[i] += loadings[i, level] * deviates[clusters[i, level]]
        end
        for column in columns
            noise .-= dot_simd(column, noise) .* column
        end
        return noise
    end
    for k in axes(vectors, 1)
        vector = k <= null_count ? draw_null() : columns[k - null_count]
        vectors[k, :] = view(vector, 1:n)
    end
    return vectors
end

"Convert the first `null_count` rows of `maps[:, cell]` to signal-to-noise ratios."
function normalize_null_maps!(maps::Matrix{Float32}, cell::Int, template, null_count::Int)
    projections = view(maps, (null_count + 1):size(maps, 1), cell)
    squared_norm = dot_simd(template, template)
    variance = squared_norm - dot_simd(projections, projections)
    scale = Float32(1 / sqrt(max(variance, MIN_TEMPLATE_FRACTION * squared_norm, 1.0e-30)))
    @inbounds @simd for k in 1:null_count
        maps[k, cell] *= scale
    end
    return
end

"Write to `template` the change in the data rows from a companion of `flux` at `position`."
function compute_template!(template, workspace::SearchWorkspace, position, flux::Float64)
    trial_residuals, (; data_rows, residuals) = workspace.residual_buffers[1], workspace.scan
    set_companion_position!(workspace, position...)
    compute_trial_residuals!(trial_residuals, workspace, flux)
    @inbounds @simd ivdep for i in eachindex(data_rows)
        template[i] = trial_residuals[data_rows[i]] - residuals[data_rows[i]]
    end
    return
end

"""
The maximum of the quadratic through the 3 × 3 values of map `k` about (`i`, `j`), or the central
value if the maximum does not lie among them.
"""
function interpolate_peak(maps::Matrix{Float32}, k::Int, cell_indices::Matrix{Int}, i::Int, j::Int)
    z(di, dj) = Float64(maps[k, cell_indices[i + di, j + dj]])
    gx, gy = (z(1, 0) - z(-1, 0)) / 2, (z(0, 1) - z(0, -1)) / 2
    xx, yy = 2 * z(0, 0) - z(1, 0) - z(-1, 0), 2 * z(0, 0) - z(0, 1) - z(0, -1)
    xy = (z(1, -1) + z(-1, 1) - z(1, 1) - z(-1, -1)) / 4
    determinant = xx * yy - xy^2
    dx, dy = (yy * gx - xy * gy) / determinant, (xx * gy - xy * gx) / determinant
    has_maximum = xx > 0 && determinant > 0 && max(abs(dx), abs(dy)) <= 1
    return has_maximum ? z(0, 0) + (gx * dx + gy * dy) / 2 : z(0, 0)
end

"The interpolated maximum and the sum of squares of each map over `searched_cells`."
function summarize_null_maps(
        maps::Matrix{Float32}, null_count::Int, cell_indices::Matrix{Int},
        searched_cells::Vector{NTuple{2, Int}}
    )
    maxima, square_sums = zeros(Float32, null_count), zeros(null_count)
    for (i, j) in searched_cells
        cell = cell_indices[i, j]
        @inbounds @simd for k in 1:null_count
            maxima[k] = ifelse(maps[k, cell] > maxima[k], maps[k, cell], maxima[k])
            square_sums[k] += maps[k, cell]^2
        end
    end
    peaks = Vector{Float64}(maxima)
    for (i, j) in searched_cells
        all(>(0), view(cell_indices, (i - 1):(i + 1), (j - 1):(j + 1))) || continue
        cell = cell_indices[i, j]
        @inbounds for k in 1:null_count
            maps[k, cell] > MIN_PEAK_FRACTION * maxima[k] || continue
            peaks[k] = max(peaks[k], interpolate_peak(maps, k, cell_indices, i, j))
        end
    end
    return peaks, square_sums
end

"""
Search `null_count` noise draws on the grid `ddec` × `dra`, whose cells have `roles`. Return each
draw's highest interpolated signal-to-noise ratio, and the sum of squares of its map. `loadings` and
`clusters` are those of `draw_null_vectors`.
"""
function run_null_searches(
        monitor::Monitor, scan::CompanionScan, dra::Vector{Float64}, ddec::Vector{Float64},
        roles::Matrix{Int}, template_flux::Float64, loadings::Matrix{Float64},
        clusters::Matrix{Int}, null_count::Int, seed::Int
    )
    cell_indices = zeros(Int, size(roles) .+ 2)  # with a border of skipped cells
    positions, searched_cells = NTuple{2, Float64}[], NTuple{2, Int}[]
    for j in axes(roles, 2), i in axes(roles, 1)
        roles[i, j] > 0 || continue
        cell_indices[i + 1, j + 1] = length(push!(positions, (dra[j], ddec[i])))
        roles[i, j] == SEARCHED_CELL_ROLE && push!(searched_cells, (i + 1, j + 1))
    end
    vectors = draw_null_vectors(scan, loadings, clusters, null_count, seed)
    maps = Matrix{Float32}(undef, size(vectors, 1), length(positions))
    template_size = (length(scan.data_rows), CELLS_PER_TASK)
    buffers = [Matrix{Float32}(undef, template_size) for _ in 1:get_usable_thread_count()]
    for_each_cell_chunk(monitor, scan, length(positions)) do cells, workspace, worker
        templates = view(buffers[worker], :, 1:length(cells))
        for (template, cell) in zip(eachcol(templates), cells)
            compute_template!(template, workspace, positions[cell], template_flux)
        end
        BLAS.gemm!('N', 'N', 1.0f0, vectors, templates, 0.0f0, view(maps, :, cells))
        for (template, cell) in zip(eachcol(templates), cells)
            normalize_null_maps!(maps, cell, template, null_count)
        end
    end
    return summarize_null_maps(maps, null_count, cell_indices, searched_cells)
end
