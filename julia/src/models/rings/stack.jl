# Every model of the ring family lowers to a stack of rings, and the stack to the cheapest kernel.

"""
Thin coaxial rings. `weights` are their fractions of the flux. `center_offsets` shift their centres
along the projected axis, and is empty for flat rings. `harmonics` has the rows c₁, s₁, c₂, …, and a
column for each ring or one for all.
"""
struct RingStack{T}
    radii::Vector{T}
    weights::Vector{T}
    center_offsets::Vector{T}
    harmonics::Matrix{T}
end

"""
The projection of a stack: the position angle `pa` of its major axis, its `axis_ratio` and
its `blur`. `frequency` is the highest frequency to resolve in the rings' plane, in cycles per mas.
"""
struct RingView{T}
    pa::T
    axis_ratio::T
    blur::NTuple{3, T}
    frequency::Float64
end

"The frequency beyond which a Gaussian blur of this `fwhm` has a visibility below 1e-10."
compute_blur_cutoff(fwhm) = 1.08FWHM_PER_SIGMA / primal(fwhm)

"""
The highest sky frequency that rules must resolve. For rendering, it is high enough that no
individual ring is visible.
"""
function compute_sky_frequency(context::Context, fwhm)
    context.rendering || return min(context.max_frequency, compute_blur_cutoff(fwhm))
    return min(2.5context.max_frequency, 1.5FWHM_PER_SIGMA / primal(fwhm))
end

"The view of rings inclined by `inc`, with a blur that is circular in their plane."
function build_inclined_view(inc::T, pa::T, fwhm::T, context::Context{T}) where {T}
    axis_ratio = sincos_degrees(inc)[2]
    return RingView{T}(
        pa, axis_ratio, gaussian_blur(fwhm, compute_tilted_frame(pa, axis_ratio)),
        compute_sky_frequency(context, fwhm)
    )
end

get_max_order(stack::RingStack) = (size(stack.harmonics, 1) ÷ 2) | 1

"Entry `j` of the series c₀, s₀, c₁, s₁, … of ring `k`, times `weight`."
@inline function get_series_term(stack::RingStack{T}, j::Int, k::Int, weight::T) where {T}
    j == 1 && return weight
    return 2 < j <= size(stack.harmonics, 1) + 2 ? weight * stack.harmonics[j - 2, min(k, end)] :
        zero(T)
end

function build_direct_kernel(stack::RingStack{T}, axis_ratio::T) where {T}
    kernel = Rings(length(stack.radii), get_max_order(stack), !isempty(stack.center_offsets))
    coefficients = Vector{T}(undef, ring_index(kernel, kernel.count + 1) - 1)
    coefficients[1] = axis_ratio
    for k in 1:kernel.count
        index = ring_index(kernel, k)
        coefficients[index] = stack.radii[k]
        coefficients[index + 1] = kernel.has_offsets ? stack.center_offsets[k] : zero(T)
        for j in 1:(2kernel.max_order + 2)
            coefficients[index + 1 + j] = get_series_term(stack, j, k, stack.weights[k])
        end
    end
    return kernel, coefficients
end

"""
The first coefficients of `table`, and the weights of its rings. Harmonics common to all rings are
factored out of the weights; otherwise the table has a cosine layer and a sine layer.
"""
function split_table_terms(table::HankelTable, stack::RingStack{T}, axis_ratio::T) where {T}
    term_count = 2table.max_order + 2
    if table.layers == 1
        series = T[get_series_term(stack, j, 1, one(T)) for j in 1:term_count]
        weights = stack.weights
    else
        series = T[isodd(j + layer - 1) for layer in 1:2 for j in 1:term_count]
        weights = T[
            get_series_term(stack, j, k, stack.weights[k])
                for layer in 1:2 for j in layer:2:term_count for k in eachindex(stack.radii)
        ]
    end
    return pushfirst!(series, axis_ratio), weights
end

function compute_ring_table_coefficients(
        table::HankelTable, stack::RingStack{T}, axis_ratio::T, arena::BufferArena
    ) where {T}
    header, weights = split_table_terms(table, stack, axis_ratio)
    return copyto!(tabulate_rings(table, stack.radii, weights, arena), header)
end

"The maximum number of Bessel function evaluations for one table."
const MAX_TABLE_BESSEL_COUNT = 1 << 24

"The table for `stack`, or `nothing` if it would exceed `MAX_TABLE_BESSEL_COUNT`."
function size_ring_table(stack::RingStack, view::RingView)
    max_order, layers = get_max_order(stack), size(stack.harmonics, 2) == 1 ? 1 : 2
    rate = max(maximum(primal, stack.radii), 1 / (2π * view.frequency + 1.0e-6))
    step_count = 2π * view.frequency * rate * 1.001 + 1
    bessel_count = (step_count + TABLE_HALO) * length(stack.radii) * (max_order + 1)
    bessel_count <= MAX_TABLE_BESSEL_COUNT || return nothing
    return HankelTable(max_order, layers, floor(Int, step_count), rate)
end

"The table for `stack`, or `nothing` where summing its rings costs less."
function choose_ring_table(stack::RingStack, view::RingView, context::Context)
    (context.rendering || context.method === :direct || !isempty(stack.center_offsets)) &&
        return nothing
    table, ring_count = size_ring_table(stack, view), length(stack.radii)
    (table === nothing || context.method === :table) && return table
    # The cost is in units of one ring at one sample.
    cost = node_count(table) * ring_count +
        table.layers * (30table.cell_count + 1.5context.sample_count)
    return cost < ring_count * context.sample_count ? table : nothing
end

function build_ring_leaf(stack::RingStack{T}, view::RingView{T}, context::Context{T}) where {T}
    frame, table = compute_tilted_frame(view.pa, 1), choose_ring_table(stack, view, context)
    kernel, coefficients = table === nothing ? build_direct_kernel(stack, view.axis_ratio) :
        (table, compute_ring_table_coefficients(table, stack, view.axis_ratio, context.arena))
    leaf = Leaf(kernel, coefficients; frame, view.blur)
    isempty(stack.center_offsets) && return leaf
    (; radii, center_offsets), axis_ratio = stack, abs(primal(view.axis_ratio))
    max_minor_extent = maximum(
        k -> axis_ratio * primal(radii[k]) + abs(primal(center_offsets[k])), eachindex(radii)
    )
    sample_time = length(radii) * (OFFSET_RING_NANOSECONDS + 0.5 * get_max_order(stack))
    extent = Extent(maximum(primal, radii), max_minor_extent)
    return tabulate_leaf(leaf, context, extent; sample_time)
end

const OFFSET_RING_NANOSECONDS = 5.0  # for one ring at one sample, value and gradient

build_thin_ring(radius::T, harmonics::Matrix{T}) where {T} =
    RingStack(T[radius], T[1], T[], harmonics)

"The minimum of 1 + Σ cₘ cos mθ + sₘ sin mθ over every column of `harmonics` and `count` azimuths."
function compute_min_brightness(harmonics::Matrix, count::Int = 720)
    min_brightness, degree = 1.0, size(harmonics, 1) ÷ 2
    for column in eachcol(harmonics)
        series, azimuth_count = append!([1.0, 0.0], primal.(column)), max(count, 8degree)
        for j in 1:azimuth_count
            sine, cosine = sincos2pi(j / azimuth_count)
            value = evaluate_fourier_series(series, 0, degree, cosine, sine)
            min_brightness = min(min_brightness, value)
        end
    end
    return min_brightness
end

function check_min_brightness(min_brightness::Float64)
    min_brightness < -1.0e-6 || return nothing
    return "the modulation makes the brightness negative, down to $min_brightness times the mean"
end
