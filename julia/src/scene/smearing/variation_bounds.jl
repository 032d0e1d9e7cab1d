# Bounds on how fast a leaf's centred visibility S varies within a channel.

"""
The Legendre coefficient of S of order k ≥ 2 is at most `amplitude` `phase`ᵏ / (2k - 1)!!, and that
of order 1 at most `linear_bound`. `offset_phase` is the largest a. Phases are in radians.
"""
struct LeafStructure
    phase::Float64
    amplitude::Float64
    linear_bound::Float64
    offset_phase::Float64
end

merge_structures(a::LeafStructure, b::LeafStructure) = LeafStructure(
    max(a.phase, b.phase), max(a.amplitude, b.amplitude), max(a.linear_bound, b.linear_bound),
    max(a.offset_phase, b.offset_phase)
)

"""
    get_support_radius(kernel, coefficients) -> Union{Float64,Nothing}

The radius, in the kernel's frame, that contains all its flux; `nothing` to have it estimated.
"""
get_support_radius(::Kernel, coefficients::Vector) = nothing
get_support_radius(::Union{Point, Background}, ::Vector) = 0.0
get_support_radius(kernel::ChromaticKernel, ::Vector) = kernel.support_radius
get_support_radius(::Disk, ::Vector) = 1 / 2π
get_support_radius(table::PlaneTable, ::Vector) =
    (table.extent.round ? max(table.phases...) : hypot(table.phases...)) / 2π
get_support_radius(kernel::RingTable, coefficients::Vector) =
    get_hankel_table(kernel).rate * max(1.0, abs(primal(coefficients[1])))

function get_support_radius(::Points, coefficients::Vector)
    n = length(coefficients) ÷ 3
    return sqrt(
        maximum(k -> primal(coefficients[k])^2 + primal(coefficients[n + k])^2, 1:n; init = 0.0)
    )
end

function get_support_radius(kernel::Rings, coefficients::Vector)
    axis_ratio = max(1.0, abs(primal(coefficients[1])))
    return maximum(1:kernel.count) do k
        index = ring_index(kernel, k)
        axis_ratio * abs(primal(coefficients[index])) + abs(primal(coefficients[index + 1]))
    end
end

const PROBE_COUNT = 16
const PROBE_LENGTH = 9

"""
Estimate the support radius (mas) of `leaf` from radial finite differences of its kernel, in steps
of at most `step`, on a spiral out to `max_frequency` (both in cycles per mas).

The ratio of the 8th to the 6th difference finds the fastest oscillation, even at low amplitude.
"""
function estimate_support_radius(
        leaf::Leaf, max_frequency::Float64, step::Float64, arena::BufferArena
    )
    (a, b, c, d), mark, n = primal.(leaf.frame), arena.used_count, PROBE_COUNT * PROBE_LENGTH
    u, v = acquire_buffer!(arena, Float64, n), acquire_buffer!(arena, Float64, n)
    for k in 1:PROBE_COUNT
        east, north = sincos2pi(k / MathConstants.golden)
        for j in 0:(PROBE_LENGTH - 1)
            frequency = (max_frequency - j * step) * (k / PROBE_COUNT)
            u[j * PROBE_COUNT + k] = frequency * (a * east + b * north)
            v[j * PROBE_COUNT + k] = frequency * (c * east + d * north)
        end
    end
    coefficients = get_primals(arena, leaf.coefficients)
    values = evaluate_kernel_at(leaf.kernel, coefficients, u, v, arena)::Vector{Float64}
    arena.used_count = mark
    step_phase = max_difference = sixth_difference = 0.0
    for order in 1:(PROBE_LENGTH - 1)
        max_difference = 0.0
        for start in (0, n), i in (start + 1):(start + n - order * PROBE_COUNT)
            values[i] = values[i + PROBE_COUNT] - values[i]
            max_difference = max(max_difference, abs(values[i]))
        end
        order in (2, 4) &&
            (step_phase = max(step_phase, max(max_difference - 1.0e-13, 0.0)^(1 / order)))
        order == 6 && (sixth_difference = max_difference)
    end
    step_phase =
        max(step_phase, sixth_difference > 1.0e-11 ? sqrt(max_difference / sixth_difference) : 0.0)
    is_aliased = step_phase > 1 && step > 1.0e-6max_frequency
    is_aliased && return estimate_support_radius(leaf, max_frequency, step / 8, arena)
    return isnan(step_phase) ? 0.0 : 1.5step_phase / (2π * step)
end

"The singular values of a `frame`, the larger first."
function compute_singular_values((a, b, c, d)::NTuple{4, Float64})
    rotation, reflection = sqrt((a + d)^2 + (b - c)^2), sqrt((a - d)^2 + (b + c)^2)
    return (rotation + reflection) / 2, abs(rotation - reflection) / 2
end

"Whether the kernel is a disc no brighter at the limb than a uniform one, whose V ≈ 1 - x²/8."
is_darkened_disk(leaf::Leaf) = leaf.kernel isa Disk && -0.126 < primal(leaf.coefficients[2]) < 0

"The support radius (mas) of the kernel of `leaf` on the sky. See `estimate_support_radius`."
function get_leaf_radius(leaf::Leaf, max_frequency::Float64, step::Float64, arena::BufferArena)
    radius = get_support_radius(leaf.kernel, leaf.coefficients)::Union{Float64, Nothing}
    radius === nothing && return estimate_support_radius(leaf, max_frequency, step, arena)
    return radius * compute_singular_values(primal.(leaf.frame))[1]
end

"""
The `LeafStructure` of `leaf`, for samples up to `max_frequency` that move by up to `max_spread`
(both in cycles per mas) from the middle of a channel to its edge.
"""
function bound_structure(
        leaf::Leaf, max_frequency::Float64, max_spread::Float64, max_h::Float64, arena::BufferArena
    )
    max_spread > 0 || return LeafStructure(0.0, 0.0, 0.0, 0.0)
    leaf.kernel isa BlurredKernel &&
        return bound_blurred_structure(leaf, max_frequency, max_spread, max_h, arena)
    radius = get_leaf_radius(leaf, max_frequency, max_spread / 4, arena)
    xx, xy, yy = primal.(leaf.blur)
    major_sigma, minor_sigma = sqrt.(compute_singular_values((xx, xy, xy, yy)))
    # A Gaussian is below 1e-7 beyond 5.7σ, and its derivatives by log frequency are bounded.
    phase = radius * min(2π * max_spread, 5.7max_h / max(minor_sigma, 1.0e-300)) +
        min(3π * max_spread * major_sigma, 4max_h)
    is_chromatic(leaf.kernel)::Bool && (phase += get_chromatic_rate(leaf.kernel)::Float64 * max_h)
    argument = 2π * max_frequency * (radius + 1.5major_sigma)
    amplitude = is_darkened_disk(leaf) && major_sigma == 0 ?
        min(0.3, 2.5 / (argument * sqrt(argument))) : 1.0
    # An unresolved source that is symmetric about its centre has V = 1 - O(argument²).
    linear_bound = leaf.kernel isa Union{Point, Disk} ?
        min(argument / 2, 1.0, max(amplitude, inv(argument))) : 1.0
    dra, ddec = primal.(leaf.offset)
    return LeafStructure(
        phase, amplitude, linear_bound * phase, 2π * max_spread * sqrt(dra^2 + ddec^2)
    )
end

# At high resolving power a second node is rarely needed, but the bounds are too loose to show it:
# they allow all of a leaf's flux to lie on its edge. S is then measured on a subset of the samples.

const SUBSET_SPACING = 48         # in half-widths of a channel
const MAX_MEASURED_PHASE = 0.04   # the phase of S then changes by < 2 rad between subset samples
const MIN_SUBSAMPLING_RATIO = 12  # a denser subset would cost more than it saves

"""
A subset of the samples of `blocks` that resolves each baseline's spectrum: all at x = -1, then at
0, then at 1. It is empty if it would exceed `1 / MIN_SUBSAMPLING_RATIO` of the samples.
"""
function select_sample_subset(blocks::Vector{Samples})
    u, v, h, channel, sample_count = Float64[], Float64[], Float64[], Int32[], 0
    for samples in blocks, i in 1:length(samples)
        sample_u, sample_v, sample_h = samples.u[i], samples.v[i], samples.smear[i] / 2
        sample_count += 1
        is_covered = !isempty(u) && sample_h < 1.1h[end] && (sample_u - u[end])^2 +
            (sample_v - v[end])^2 <= (SUBSET_SPACING * sample_h)^2 * (sample_u^2 + sample_v^2)
        is_covered && continue
        push!(u, sample_u), push!(v, sample_v), push!(h, sample_h)
        push!(channel, samples.channel[i])
    end
    MIN_SUBSAMPLING_RATIO * length(u) > sample_count && foreach(empty!, (u, v, h, channel))
    expand_channels(column) = vcat(column .* (1 .- h), column, column .* (1 .+ h))
    return Samples(
        expand_channels(u), expand_channels(v), Float64[], repeat(channel, 3),
        ones(Int32, 3length(u))
    )
end

"""
`bound` with the first and second derivatives that `leaf` has on `subset`. It is valid for a rule of
one node.
"""
function measure_structure(
        leaf::Leaf, bound::LeafStructure, subset::Samples, channels::SpectralChannels,
        arena::BufferArena
    )
    mark, n, (; kernel) = arena.used_count, length(subset) ÷ 3, leaf
    channel = subset.epoch  # all ones
    if kernel isa ChromaticKernel
        wavelengths = map(enumerate(subset.channel)) do (i, c)
            smear, x = channels.smear[c], (i - 1) ÷ n - 1
            get_middle_wavelength(channels.wavel[c], smear) / (1 + x * smear / 2)
        end
        kernel, channel = resample_kernel(kernel, wavelengths, wavelengths), Int32.(1:3n)
    end
    samples = Samples(subset.u, subset.v, subset.smear, channel, subset.epoch)
    centered_leaf = Leaf(
        kernel, get_primals(arena, leaf.coefficients); frame = primal.(leaf.frame),
        blur = primal.(leaf.blur)
    )
    re, im = acquire_zeros!(arena, Float64, 3n), acquire_zeros!(arena, Float64, 3n)
    add_term!(re, im, 0, Term(centered_leaf), samples, TermBuffers{Float64}(arena), false)
    linear_bound = curvature = 0.0
    for i in 1:n
        lower_value, center_value, upper_value = map(k -> complex(re[k], im[k]), i .+ (0, n, 2n))
        linear_bound = max(linear_bound, abs2((upper_value - lower_value) / 2))
        curvature = max(curvature, abs2(upper_value + lower_value - 2center_value))
    end
    arena.used_count = mark
    return LeafStructure(
        bound.phase, sqrt(curvature) / bound.phase^2, sqrt(linear_bound), bound.offset_phase
    )
end
