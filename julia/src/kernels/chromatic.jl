# A shape whose parameters depend on wavelength, as a sum of other kernels whose frames, blurs,
# offsets and weights are piecewise polynomials in wavelength.

"Whether a kernel's shape depends on `buffers.channel`. If so, it defines `resample_kernel`."
is_chromatic(::Kernel) = false

"""
    resample_kernel(kernel, context_wavelengths, wavelengths) -> Kernel

For a `kernel` that was lowered at `context_wavelengths`, the kernel with the same coefficients
whose channel c lies at `wavelengths[c]` (m).
"""
function resample_kernel end

"A bound on |d ln V / d ln λ| of a chromatic kernel, at a fixed spatial frequency."
get_chromatic_rate(::Kernel) = 3.0

"""
One summand. `coefficients` is the range of its `kernel`'s own, and `frame` that of a constant
frame. The other ranges hold polynomials, in ascending powers: `size` multiplies the frame, and the
rest are the fields of a `Leaf`. An empty field is trivial.
"""
struct ChromaticPart
    kernel::Kernel
    coefficients::UnitRange{Int}
    frame::UnitRange{Int}
    size::UnitRange{Int}
    blur::Vector{UnitRange{Int}}
    offset::Vector{UnitRange{Int}}
    weight::UnitRange{Int}
end

has_carrier(part::ChromaticPart) = !(isempty(part.blur) && isempty(part.offset))

"""
The sum of `parts[p]` for wavelengths in `intervals[p]`, which ascend. Channel c lies in the
interval `interval_indices[c]`, at the coordinate `abscissae[c]` in [-1, 1].
"""
struct ChromaticKernel <: Kernel
    intervals::Vector{NTuple{2, Float64}}
    parts::Vector{Vector{ChromaticPart}}
    support_radius::Float64
    rate::Float64
    interval_indices::Vector{Int}
    abscissae::Vector{Float64}
end

"The index of the interval that contains each of `wavelengths`, and its coordinate there."
function locate_wavelengths(intervals::Vector{NTuple{2, Float64}}, wavelengths::Vector{Float64})
    indices, abscissae = similar(wavelengths, Int), similar(wavelengths)
    boundaries = [(intervals[p][2] + intervals[p + 1][1]) / 2 for p in 1:(length(intervals) - 1)]
    for (c, wavel) in enumerate(wavelengths)
        indices[c] = searchsortedfirst(boundaries, wavel)
        low, high = intervals[indices[c]]
        abscissae[c] = high > low ? (2wavel - low - high) / (high - low) : 0.0
    end
    return indices, abscissae
end

is_chromatic(::ChromaticKernel) = true
get_chromatic_rate(kernel::ChromaticKernel) = kernel.rate

function resample_kernel(kernel::ChromaticKernel, ::Vector{Float64}, wavelengths::Vector{Float64})
    (; intervals, parts, support_radius, rate) = kernel
    locations = locate_wavelengths(intervals, wavelengths)
    return ChromaticKernel(intervals, parts, support_radius, rate, locations...)
end

"""
Call `f(part, child, rows, x)` for each part, with the `rows` of its samples and their abscissae.
`rows` is empty if they are all the samples, in order.
"""
function for_each_part(f::F, kernel::ChromaticKernel, buffers::KernelBuffers) where {F}
    (; channel, arena), (; interval_indices, abscissae, parts) = buffers, kernel
    rows_by_interval, child_count = [Int[] for _ in parts], 0
    length(parts) > 1 && for (row, c) in enumerate(channel)
        push!(rows_by_interval[interval_indices[c]], row)
    end
    for (interval_parts, rows) in zip(parts, rows_by_interval)
        isempty(rows) && length(parts) > 1 && continue
        x = acquire_buffer!(arena, Float64, isempty(rows) ? length(channel) : length(rows))
        gather_weights!(x, abscissae, 0, 1.0, isempty(rows) ? channel : channel[rows])
        for part in interval_parts
            f(part, get_child_buffers!(buffers, child_count += 1), rows, x)
        end
    end
    return
end

"The polynomial `buffers.coefficients[range]` at each `x`; one if `range` is empty."
function expand_polynomial(buffers::KernelBuffers, range::UnitRange{Int}, x::Vector{Float64})
    values = acquire_buffer!(buffers, length(x))
    fill!(values, isempty(range) ? 1 : buffers.coefficients[last(range)])
    for k in (last(range) - 1):-1:first(range)
        coefficient = buffers.coefficients[k]
        @inbounds @simd ivdep for i in eachindex(x)
            values[i] = muladd(values[i], x[i], coefficient)
        end
    end
    return values
end

"`column[rows]`, or `column` itself if `rows` is empty."
gather_rows(buffers::KernelBuffers, column::Vector, rows::Vector{Int}) = isempty(rows) ? column :
    map!(row -> @inbounds(column[row]), acquire_buffer!(buffers, length(rows)), rows)

"Add `values` to `column[rows]`, or to all of `column` if `rows` is empty."
function scatter_rows!(column::Vector, values::Vector, rows::Vector{Int})
    isempty(rows) && return (column .+= values; nothing)
    @inbounds for (i, row) in enumerate(rows)
        column[row] += values[i]
    end
    return nothing
end

get_part_frame(part::ChromaticPart, coefficients::Vector) =
    ntuple(k -> coefficients[part.frame[k]], 4)

function transform!(kernel::ChromaticKernel, buffers::KernelBuffers)
    fill!(buffers.re, 0), fill!(buffers.im, 0)
    for_each_part(kernel, buffers) do part, child, rows, x
        mark = buffers.arena.used_count
        add_part!(buffers, part, child, rows, x)
        buffers.differentiate || (buffers.arena.used_count = mark)
    end
    return nothing
end

function add_part!(
        buffers::KernelBuffers{T}, part::ChromaticPart, child::KernelBuffers{T}, rows::Vector{Int},
        x::Vector{Float64}
    ) where {T}
    n, (a, b, c, d) = length(x), get_part_frame(part, buffers.coefficients)
    u, v = gather_rows(buffers, buffers.u, rows), gather_rows(buffers, buffers.v, rows)
    size = expand_polynomial(buffers, part.size, x)
    frame_u, frame_v = acquire_buffer!(buffers, n), acquire_buffer!(buffers, n)
    @inbounds @simd ivdep for i in 1:n
        frame_u[i] = size[i] * muladd(a, u[i], b * v[i])
        frame_v[i] = size[i] * muladd(c, u[i], d * v[i])
    end
    coefficients = acquire_buffer!(buffers, length(part.coefficients))
    copyto!(coefficients, 1, buffers.coefficients, first(part.coefficients), length(coefficients))
    channel = length(child.channel) == n ? child.channel : ones(Int32, n)
    run_kernel!(child, part.kernel, coefficients, frame_u, frame_v, channel, buffers.differentiate)
    save_buffers!(child; part_u = u, part_v = v, part_size = size)
    re, im = child.re, child.im
    if has_carrier(part) || !isempty(part.weight)
        re, im = apply_part_factors(buffers, part, child, u, v, x)
    end
    return scatter_rows!(buffers.re, re, rows), scatter_rows!(buffers.im, im, rows)
end

"The visibilities in `child`, times the weight and the carrier of `part`."
function apply_part_factors(
        buffers::KernelBuffers{T}, part::ChromaticPart, child::KernelBuffers{T}, u::Vector{T},
        v::Vector{T}, x::Vector{Float64}
    ) where {T}
    n, expand = length(x), range -> expand_polynomial(buffers, range, x)
    carrier_re = fill!(acquire_buffer!(buffers, n), 1)
    carrier_im = fill!(acquire_buffer!(buffers, n), 0)
    if !isempty(part.offset)
        dra, ddec = expand(part.offset[1]), expand(part.offset[2])
        @inbounds @simd ivdep for i in 1:n
            carrier_im[i], carrier_re[i] = sincos2pi(-muladd(u[i], dra[i], v[i] * ddec[i]))
        end
        save_buffers!(child; part_dra = dra, part_ddec = ddec)
    end
    if !isempty(part.blur)
        xx, xy, yy = expand(part.blur[1]), expand(part.blur[2]), expand(part.blur[3])
        @inbounds @simd ivdep for i in 1:n
            gaussian = evaluate_blur(BLUR_EXPONENTS .* (xx[i], xy[i], yy[i]), u[i], v[i])
            carrier_re[i] *= gaussian
            carrier_im[i] *= gaussian
        end
        save_buffers!(child; part_xx = xx, part_xy = xy, part_yy = yy)
    end
    weight, re, im = expand(part.weight), acquire_buffer!(buffers, n), acquire_buffer!(buffers, n)
    kernel_re, kernel_im = child.re, child.im
    @inbounds @simd ivdep for i in 1:n
        re[i] = weight[i] * (carrier_re[i] * kernel_re[i] - carrier_im[i] * kernel_im[i])
        im[i] = weight[i] * (carrier_re[i] * kernel_im[i] + carrier_im[i] * kernel_re[i])
    end
    save_buffers!(
        child; part_weight = weight, part_carrier_re = carrier_re, part_carrier_im = carrier_im
    )
    return re, im
end

function pullback!(kernel::ChromaticKernel, buffers::KernelBuffers, adjoints::KernelBuffers)
    fill!(adjoints.u, 0), fill!(adjoints.v, 0)
    for_each_part(kernel, buffers) do part, child, rows, x
        mark, child_bar = buffers.arena.used_count, get_child_buffers!(adjoints, 1)
        child_bar.re = gather_rows(child, adjoints.re, rows)
        child_bar.im = gather_rows(child, adjoints.im, rows)
        u_bar = acquire_zeros!(child.arena, Float64, length(x))
        v_bar = acquire_zeros!(child.arena, Float64, length(x))
        # Only a sole part has no weight, so its kernel may overwrite the adjoints.
        (has_carrier(part) || !isempty(part.weight)) &&
            backpropagate_part_factors!(adjoints, child_bar, u_bar, v_bar, part, child, x)
        has_structure(part.kernel)::Bool && backpropagate_part_kernel!(
            adjoints.coefficients, child_bar, u_bar, v_bar, part, child, x,
            get_part_frame(part, buffers.coefficients)
        )
        scatter_rows!(adjoints.u, u_bar, rows), scatter_rows!(adjoints.v, v_bar, rows)
        buffers.arena.used_count = mark
    end
    return nothing
end

"The adjoint of a part's kernel, its size and its frame, given `child_bar.re` and `child_bar.im`."
function backpropagate_part_kernel!(
        coefficients_bar::Vector{Float64}, child_bar::KernelBuffers{Float64},
        u_bar::Vector{Float64}, v_bar::Vector{Float64}, part::ChromaticPart,
        child::KernelBuffers{Float64}, x::Vector{Float64}, (a, b, c, d)::NTuple{4, Float64}
    )
    u, v, size = child.saved.part_u, child.saved.part_v, child.saved.part_size
    frame_u_bar = child_bar.u = acquire_buffer!(child)
    frame_v_bar = child_bar.v = acquire_buffer!(child)
    child_bar.coefficients = acquire_zeros!(child.arena, Float64, length(part.coefficients))
    child_bar.differentiate, size_bar = true, acquire_buffer!(child)
    pullback!(part.kernel, child, child_bar)
    view(coefficients_bar, part.coefficients) .+= child_bar.coefficients
    @inbounds @simd ivdep for i in eachindex(x)
        u_term = muladd(a, frame_u_bar[i], c * frame_v_bar[i])
        v_term = muladd(b, frame_u_bar[i], d * frame_v_bar[i])
        size_bar[i] = muladd(u_term, u[i], v_term * v[i])
        u_bar[i], v_bar[i] = muladd(size[i], u_term, u_bar[i]), muladd(size[i], v_term, v_bar[i])
    end
    backpropagate_horner!(coefficients_bar, part.size, x, size_bar)
    u_moments = compute_frequency_moments(frame_u_bar .*= size, u, v)
    v_moments = compute_frequency_moments(frame_v_bar .*= size, u, v)
    view(coefficients_bar, part.frame) .+= (u_moments..., v_moments...)
    return nothing
end

"The adjoint of `apply_part_factors`. It leaves the kernel's in `child_bar.re` and `child_bar.im`."
function backpropagate_part_factors!(
        adjoints::KernelBuffers{Float64}, child_bar::KernelBuffers{Float64},
        u_bar::Vector{Float64}, v_bar::Vector{Float64}, part::ChromaticPart,
        child::KernelBuffers{Float64}, x::Vector{Float64}
    )
    (; saved, re, im), n, sum_re_bar, sum_im_bar = child, length(x), child_bar.re, child_bar.im
    u, v, weight = saved.part_u, saved.part_v, saved.part_weight
    carrier_re, carrier_im = saved.part_carrier_re, saved.part_carrier_im
    re_bar, im_bar, weight_bar, exponent_bar, product = ntuple(_ -> acquire_buffer!(child), 5)
    child_bar.re, child_bar.im = re_bar, im_bar
    @inbounds @simd ivdep for i in 1:n
        real_bar = sum_re_bar[i] * carrier_re[i] + sum_im_bar[i] * carrier_im[i]
        imaginary_bar = sum_im_bar[i] * carrier_re[i] - sum_re_bar[i] * carrier_im[i]
        re_bar[i], im_bar[i] = weight[i] * real_bar, weight[i] * imaginary_bar
        weight_bar[i] = real_bar * re[i] + imaginary_bar * im[i]
        exponent_bar[i] = weight[i] * weight_bar[i]
    end
    backpropagate_horner!(adjoints.coefficients, part.weight, x, weight_bar)
    function backpropagate_product!(range, scale, left, right)
        @inbounds @simd ivdep for i in 1:n
            product[i] = scale * left[i] * right[i]
        end
        return backpropagate_horner!(adjoints.coefficients, range, x, product)
    end
    function add_frequency_adjoints!(bar, u_factor, v_factor)
        @inbounds @simd ivdep for i in 1:n
            u_bar[i] = muladd(bar[i], u_factor[i], u_bar[i])
            v_bar[i] = muladd(bar[i], v_factor[i], v_bar[i])
        end
        return nothing
    end
    if !isempty(part.offset)
        cycles_bar = acquire_buffer!(child) .= 2π .* (re_bar .* im .- im_bar .* re)
        backpropagate_product!(part.offset[1], 1.0, cycles_bar, u)
        backpropagate_product!(part.offset[2], 1.0, cycles_bar, v)
        add_frequency_adjoints!(cycles_bar, saved.part_dra, saved.part_ddec)
    end
    if !isempty(part.blur)
        u_term = acquire_buffer!(child) .= BLUR_EXPONENTS[2] .* exponent_bar .* u
        v_term = acquire_buffer!(child) .= BLUR_EXPONENTS[2] .* exponent_bar .* v
        add_frequency_adjoints!(u_term, saved.part_xx, saved.part_xy)
        add_frequency_adjoints!(v_term, saved.part_xy, saved.part_yy)
        backpropagate_product!(part.blur[1], 0.5, u_term, u)
        backpropagate_product!(part.blur[2], 1.0, u_term, v)
        backpropagate_product!(part.blur[3], 0.5, v_term, v)
    end
    return nothing
end
