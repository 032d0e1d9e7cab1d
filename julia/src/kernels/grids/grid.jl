const MAX_GRID_SIDE = 4096
const MAX_TABLE_NODES = 2^23

"""
The frame of pixels whose first row is towards the position angle `rotation`, and whose first column
is 90° East of that.
"""
compute_pixel_frame(pixel_size, rotation) = -pixel_size .* compute_tilted_frame(rotation, 1)

"""
The element of `row_positions` and that of `column_positions` for each pixel, in column-major order.
"""
function expand_grid(
        row_positions::Vector{Float64}, column_positions::Vector{Float64}, arena::BufferArena
    )
    rows = length(row_positions)
    pixel_rows, pixel_columns =
        ntuple(_ -> acquire_buffer!(arena, Float64, rows * length(column_positions)), Val(2))
    reshape_to_rows(pixel_rows, rows) .= row_positions
    reshape_to_rows(pixel_columns, rows) .= column_positions'
    return pixel_rows, pixel_columns
end

"The row and the column of each pixel, relative to the centre of the grid."
function compute_pixel_positions(shape::NTuple{2, Int}, arena::BufferArena)
    grid = PixelGrid(shape...)
    return expand_grid(grid.u_positions, grid.v_positions, arena)
end

"""
    build_grid_leaf(fluxes, grid, frame, context) -> Leaf

The leaf of `fluxes` on `grid`, which sum to one and are in column-major order. It uses the direct
transform or a table, whichever is faster.
"""
function build_grid_leaf(
        fluxes::AbstractVector{T}, grid::PixelGrid, frame::NTuple{4, T}, context::Context{T}
    ) where {T}
    (a, b, c, d), (rows, columns) = primal.(frame), grid_shape(grid)
    n_samples = context.sample_count
    window = get_required_digits(context) <= 7 ? COARSE_WINDOW : FINE_WINDOW
    table = GridTable(grid, window, context.max_frequency .* (hypot(a, b), hypot(c, d)))
    half_count, n_lines = table.half_counts[1], line_count(table)
    fill_time = 0.07half_count * columns * (rows + 2n_lines) + 15half_count * n_lines
    table_time = half_count * n_lines > MAX_TABLE_NODES ? Inf : fill_time + 25n_samples
    direct_time = n_samples * (0.15rows * columns + 3 * (rows + columns))
    should_use_table(context, table_time, direct_time) ||
        return Leaf(grid, convert(Vector{T}, fluxes); frame)
    nodes = apply_linear_map(PixelTableMap(table, context), fluxes, context.arena)
    return Leaf(table, convert(Vector{T}, nodes); frame)
end
