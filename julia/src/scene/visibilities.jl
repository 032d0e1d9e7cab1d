const SAMPLES_PER_CHUNK = 512
const MIN_THREADED_SAMPLES = 4096

"""
    smeared_model(scene, u, v, wavel, bandwidth; mjd=nothing) -> Array{Complex}

Return `model`, with each component's offset averaged over a boxcar channel. This is the first-order
form of the channel average that a likelihood uses.

# Arguments
- `scene`, `u`, `v`, `wavel`, `mjd`: as for `model`.
- `bandwidth`: the full width of each channel (m), >= 0. It broadcasts with the other arrays.
"""
function smeared_model(@nospecialize(scene::Component), u, v, wavel, bandwidth; mjd = nothing)
    columns = (u, v, wavel, bandwidth, something(mjd, NaN))
    result_axes = get_broadcast_axes(columns)
    flat_columns =
        map(column -> vec(Array{Float64}(undef, length.(result_axes)) .= column), columns)
    valid_scene = promote_and_validate(scene)
    values = Vector{Complex{get_number_type(valid_scene)}}(undef, length(flat_columns[1]))
    fill_visibilities!(values, valid_scene, flat_columns...)
    return isempty(result_axes) ? values[1] : reshape(values, result_axes)
end

"""
    model(scene, u, v, wavel; mjd=nothing) -> Array{Complex}

Return the normalised complex visibility of `scene`. The arrays broadcast together.

# Arguments
- `scene`: a model.
- `u`, `v`: the baseline's East and North components (m).
- `wavel`: the wavelength (m).
- `mjd=nothing`: the time (MJD), which a time-dependent scene requires.
"""
model(@nospecialize(scene::Component), u, v, wavel; mjd = nothing) =
    smeared_model(scene, u, v, wavel, 0.0; mjd)

"The distinct `values`, sorted, and the index of each value among them."
function index_unique_values(values::Vector{Float64})
    unique_values = values[1:1]
    index_by_value = Dict(values[1] => Int32(1))
    indices = Vector{Int32}(undef, length(values))
    # Channels and times repeat in order, so a value's last successor usually avoids the lookup.
    successors, previous_index = Int32[1], Int32(1)
    @inbounds for (i, value) in enumerate(values)
        index = successors[previous_index]
        if value !== unique_values[index]
            index = get!(index_by_value, value, length(unique_values) + 1)
            successors[previous_index] = index
            index > length(unique_values) && (push!(unique_values, value); push!(successors, index))
        end
        indices[i] = previous_index = index
    end
    issorted(unique_values) && return unique_values, indices
    order = sortperm(unique_values)
    return unique_values[order], Vector{Int32}(invperm(order))[indices]
end

"Throw a `VirgilError` unless every element of `column` satisfies `is_valid`."
function validate_column(is_valid::F, name::Symbol, column::Vector, constraint::String) where {F}
    count(is_valid, column) == length(column) && return  # unlike `all`, `count` vectorises
    return throw_input_error(
        format_violation(name, column[findfirst(!is_valid, column)], constraint)
    )
end

"Fill `result` with visibilities. Each column has the length of `result`, or one element."
function fill_visibilities!(
        result::Vector{Complex{T}}, @nospecialize(scene), u, v, wavel, bandwidth, mjd,
        method::Symbol = :auto
    ) where {T}
    n = length(result)
    n == 0 && return nothing
    validate_column(isfinite, :u, u, "finite")
    validate_column(isfinite, :v, v, "finite")
    validate_column(w -> (0 < w) & (w < Inf), :wavel, wavel, "finite and > 0 (m)")
    validate_column(b -> (0 <= b) & (b < Inf), :bandwidth, bandwidth, "finite and >= 0 (m)")
    (wavelengths, channel), (epochs, epoch) = index_unique_values(wavel), index_unique_values(mjd)
    order, has_bandwidth = issorted(epoch) ? Int[] : sortperm(epoch), any(>(0), bandwidth)
    max_frequency = RADIANS_PER_MAS * compute_longest_baseline(u, v, wavel)
    workers = n >= MIN_THREADED_SAMPLES ? get_usable_thread_count() : 1
    context = Context{T}(wavelengths; epochs, max_frequency, sample_count = n, workers, method)
    lowered_scene = LoweredScene(lower_scene(scene, context), context)
    return parallel_for(cld(n, SAMPLES_PER_CHUNK), workers) do chunk, _
        range = get_chunk_range(chunk, SAMPLES_PER_CHUNK, n)
        with_chunk_buffers(T) do (; worker, samples)
            worker.arena.used_count = 0
            scale =
                gather!(acquire_buffer!(worker.arena, Float64, length(range)), wavel, order, range)
            has_bandwidth ? (gather!(samples.smear, bandwidth, order, range) ./= scale) :
                empty!(samples.smear)
            scale .= RADIANS_PER_MAS ./ scale
            gather!(samples.u, u, order, range) .*= scale
            gather!(samples.v, v, order, range) .*= scale
            gather!(samples.channel, channel, order, range)
            gather!(samples.epoch, epoch, order, range)
            (; re, im) =
                compute_visibilities!(worker, lowered_scene, EpochPartition(samples), false)
            isempty(order) ? (result[range] .= complex.(re, im)) :
                (result[view(order, range)] .= complex.(re, im))
        end
    end
end

"The buffers for one chunk of samples."
struct ChunkBuffers{T}
    worker::WorkerBuffers{T}
    samples::Samples
end

ChunkBuffers{T}() where {T} = ChunkBuffers{T}(WorkerBuffers{T}(), Samples([], [], [], [], []))

const CHUNKS = Pool{ChunkBuffers{Float64}}()

with_chunk_buffers(f::F, ::Type{Float64}) where {F} = with_pooled_item(f, CHUNKS)
with_chunk_buffers(f::F, ::Type{T}) where {F, T} = f(ChunkBuffers{T}())

"Set `destination` to `column[order][range]`, or to `column[range]` if `order` is empty."
function gather!(destination::Vector, column::Vector, order::Vector{Int}, range::UnitRange{Int})
    resize!(destination, length(range))
    length(column) == 1 && return fill!(destination, column[1])
    return isempty(order) ? copyto!(destination, 1, column, first(range), length(range)) :
        map!(i -> column[order[i]], destination, range)
end

"The length of the longest baseline, in wavelengths."
function compute_longest_baseline(u, v, wavel)
    length(u) == length(v) == length(wavel) ||
        return sqrt(maximum((u .^ 2 .+ v .^ 2) ./ wavel .^ 2))
    max_bits = zero(UInt64)  # positive floats are ordered as their bits are, and integers vectorise
    @inbounds @simd for i in eachindex(u)
        max_bits = max(max_bits, reinterpret(UInt64, (u[i]^2 + v[i]^2) / wavel[i]^2))
    end
    return sqrt(reinterpret(Float64, max_bits))
end

"The largest modulus of the frequencies (`u`, `v`), or zero if there are none."
compute_max_frequency(u, v) = sqrt(maximum(i -> u[i]^2 + v[i]^2, eachindex(u); init = 0.0))
