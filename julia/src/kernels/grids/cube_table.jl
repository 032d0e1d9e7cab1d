# The transforms of a stack of fixed images. They are tabulated once, so a fit only interpolates.

"The `GridTable` nodes of every image, consecutively. Only those that are `is_filled` are defined."
struct StackTables
    table::GridTable
    nodes::Vector{Float64}
    is_filled::Vector{Bool}
end

"""
Fixed images `pixels[row, column, image]` with their `sums`, and their `tables` by size class. The
tables are functions of their keys and the pixels alone.
"""
struct ImageStack
    pixels::Array{Float64, 3}
    sums::Vector{Float64}
    tables::LockedCache{Int, StackTables}
end

ImageStack(pixels::Array{Float64, 3}) =
    ImageStack(pixels, vec(sum(pixels; dims = (1, 2))), LockedCache{Int, StackTables}())

get_stack_grid(stack::ImageStack) = PixelGrid(size(stack.pixels, 1), size(stack.pixels, 2))

"The pixels of image `k` by columns, times `weight` over their sum; zeros if the sum is zero."
scale_image((; pixels, sums)::ImageStack, k::Int, weight::Float64) =
    vec(pixels[:, :, k]) .* (sums[k] > 0 ? weight / sums[k] : 0.0)

"The tables of `images`, for frequencies up to `max_frequency` (cycles per pixel)."
function get_stack_tables(stack::ImageStack, images::UnitRange{Int}, max_frequency::Float64)
    # The transform is periodic, so no table extends beyond half a cycle per pixel.
    size_class = ceil(Int, 2 * log2(clamp(max_frequency, 1 / 128, 0.5)))
    tables = get!(stack.tables, size_class) do
        limit = exp2(size_class / 2)
        table = GridTable(get_stack_grid(stack), FINE_WINDOW, (limit, limit))
        nodes = Vector{Float64}(undef, count_table_values(table) * length(stack.sums))
        StackTables(table, nodes, fill(false, length(stack.sums)))
    end
    @lock stack.tables.lock begin
        all(view(tables.is_filled, images)) || fill_tables!(tables, stack, images)
    end
    return tables
end

count_table_values(table::GridTable) = line_length(table) * line_count(table)

function fill_tables!(tables::StackTables, stack::ImageStack, images::UnitRange{Int})
    context, count = Context{Float64}(Float64[]), count_table_values(tables.table)
    table_map, (; arena) = PixelTableMap(tables.table, context), context
    mark = arena.used_count
    for k in images
        tables.is_filled[k] && continue
        nodes = apply_map(table_map, scale_image(stack, k, 1.0), arena)
        copyto!(tables.nodes, (k - 1) * count + 1, nodes)
        tables.is_filled[k], arena.used_count = true, mark
    end
    return nothing
end

"""
The normalised transform of one of `images` in each channel: the one that is nearest by index, where
image k lies at `image_wavelengths[k]`. `starts` holds each channel's offset in the table's nodes.
It has no coefficients.
"""
struct CubeTable <: Kernel
    tables::StackTables
    image_wavelengths::Vector{Float64}
    images::StepRange{Int, Int}
    starts::Vector{Float64}
end

function build_cube_table(
        tables::StackTables, image_wavelengths::Vector{Float64}, images::StepRange{Int, Int},
        wavelengths::Vector{Float64}
    )
    count = Float64(count_table_values(tables.table))
    starts = map(wavelengths) do wavel
        position = searchsortedlast(image_wavelengths, wavel) + 0.5
        index = round(Int, (position - first(images)) / step(images)) + 1
        count * (images[clamp(index, 1, length(images))] - 1)
    end
    return CubeTable(tables, image_wavelengths, images, starts)
end

is_chromatic(::CubeTable) = true
resample_kernel(kernel::CubeTable, ::Vector{Float64}, wavelengths::Vector{Float64}) =
    build_cube_table(kernel.tables, kernel.image_wavelengths, kernel.images, wavelengths)
get_support_radius(kernel::CubeTable, coefficients::Vector) =
    get_support_radius(kernel.tables.table, coefficients)

"""
`frequencies` minus the nearest integers. Each period multiplies `signs` by -1 if the `pixel_count`
is even, since the pixels then lie at half-integer positions.
"""
function wrap_frequencies!(
        signs::Vector{Float64}, buffers::KernelBuffers, frequencies::Vector, pixel_count::Int
    )
    wrapped, is_alternating = acquire_buffer!(buffers), iseven(pixel_count)
    @inbounds @simd ivdep for i in eachindex(frequencies)
        periods = round(primal(frequencies[i]))
        wrapped[i] = frequencies[i] - periods
        signs[i] *= ifelse(is_alternating & (periods != 2 * round(periods / 2)), -1.0, 1.0)
    end
    return wrapped
end

function transform!(kernel::CubeTable, buffers::KernelBuffers)
    (; table, nodes), (; channel) = kernel.tables, buffers
    rows, columns = grid_shape(table.grid)
    period_signs = fill!(acquire_buffer!(buffers.arena, Float64, length(channel)), 1.0)
    u = wrap_frequencies!(period_signs, buffers, buffers.u, rows)
    v = wrap_frequencies!(period_signs, buffers, buffers.v, columns)
    starts, _ = location = locate_samples(table, buffers, u, v)
    @inbounds for i in eachindex(channel)
        starts[i] += kernel.starts[channel[i]]
    end
    interpolate_table!(buffers, table, nodes, location)
    buffers.re .*= period_signs
    buffers.im .*= period_signs
    save_buffers!(buffers; period_signs = period_signs)
    return nothing
end

function pullback!(kernel::CubeTable, buffers::KernelBuffers, adjoints::KernelBuffers)
    adjoints.differentiate || return nothing
    (; period_signs, signs) = buffers.saved
    adjoints.re .*= period_signs
    adjoints.im .*= period_signs .* signs
    return backpropagate_frequencies!(adjoints, buffers, kernel.tables.table, kernel.tables.nodes)
end
