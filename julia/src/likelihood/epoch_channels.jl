# A scene that varies with time is lowered at each epoch for that epoch's channels only. Barycentric
# shifts give each frame its own channels, so lowering all of them would cost epochs × frames.

"Some channels of a data set, by their ascending `indices`, and the state for averaging over them."
struct ChannelSubset
    indices::Vector{Int32}
    wavelengths::Vector{Float64}
    averager::Union{ChannelAverager, Nothing}
    response::Union{LineResponse, Nothing}
end

"""
The channels of each epoch; epochs with equal channels share one subset. A flux has an entry for
each channel of each epoch in turn, and those of an epoch follow its entry of `flux_offsets`.
"""
struct EpochChannels
    subsets::Vector{ChannelSubset}
    flux_offsets::Vector{Int}
end

"The channel indices of each epoch of `data`. The first epoch also has the reference channel."
function find_epoch_channels(data::OIData)
    (; smear, reference), indices = data.blocks[1].channels, [Int32[] for _ in data.epochs]
    push!(indices[1], reference)
    for block in data.blocks, (channel, epoch) in zip(block.points.channel, block.points.epoch)
        push!(indices[epoch], channel)
    end
    for channels in indices
        # An average needs a channel of nonzero width.
        isempty(smear) || any(c -> smear[c] > 0, channels) || push!(channels, argmax(smear))
        unique!(sort!(channels))
    end
    return indices
end

"The index of each of `channels` among `indices[epoch]`, for the corresponding one of `epochs`."
find_local_channels(indices::Vector{Vector{Int32}}, channels::Vector, epochs::Vector) =
    Int32[searchsortedfirst(indices[e], c) for (c, e) in zip(channels, epochs)]

"The `rows` of `samples`, with channels that index those of their epoch, `indices[epoch]`."
function localize_samples(samples::Samples, indices::Vector{Vector{Int32}}, rows::UnitRange{Int})
    smear, epoch = isempty(samples.smear) ? Float64[] : samples.smear[rows], samples.epoch[rows]
    channel = find_local_channels(indices, samples.channel[rows], epoch)
    return Samples(samples.u[rows], samples.v[rows], smear, channel, epoch)
end

function ChannelSubset(
        @nospecialize(scene), all_channels::SpectralChannels, indices::Vector{Int32},
        blocks::Vector{Samples}
    )
    (; wavel, smear, is_averaged, spread) = all_channels
    channels = SpectralChannels(
        wavel[indices], isempty(smear) ? smear : smear[indices], is_averaged, 1, spread[indices]
    )
    averager = build_averager(scene, channels, blocks)
    return ChannelSubset(indices, channels.wavel, averager, build_line_response(scene, channels))
end

function EpochChannels(@nospecialize(scene), data::OIData, indices::Vector{Vector{Int32}})
    first_epochs = Dict{Vector{Int32}, Int}()
    owners = Int[get!(first_epochs, channels, epoch) for (epoch, channels) in enumerate(indices)]
    blocks = [Samples[] for _ in indices]
    for (; samples) in data.blocks,
            rows in find_equal_runs(i -> samples.epoch[i], 1:length(samples))
        push!(blocks[owners[samples.epoch[first(rows)]]], localize_samples(samples, indices, rows))
    end
    subsets = ChannelSubset[]
    for (epoch, owner) in enumerate(owners)
        subset = owner < epoch ? subsets[owner] :
            ChannelSubset(scene, data.blocks[1].channels, indices[epoch], blocks[epoch])
        push!(subsets, subset)
    end
    return EpochChannels(subsets, pushfirst!(cumsum(map(length, indices)), 0))
end

"The index in the scene's flux of each of `samples`, as a term's partition holds them."
get_flux_indices(::Nothing, samples::Samples) = Vector{Int}(samples.channel)
get_flux_indices(channels::EpochChannels, samples::Samples) =
    channels.flux_offsets[samples.epoch] .+ samples.channel

"`block`, with each point reading the flux of its own epoch."
function index_epoch_fluxes(
        block::Block, indices::Vector{Vector{Int32}}, flux_offsets::Vector{Int}
    )
    (; channel, epoch) = block.points
    flux_index = Int32.(flux_offsets[epoch] .+ find_local_channels(indices, channel, epoch))
    reference_flux_index = searchsortedfirst(indices[1], block.channels.reference)
    return replace_fields(
        block; points = replace_fields(block.points; flux_index), reference_flux_index
    )
end

"""
The `EpochChannels` of `data`, a copy of `data` that reads fluxes in their layout, and each block's
`samples` with channels that index those of their epoch.
"""
function split_channels_by_epoch(@nospecialize(scene), data::OIData, samples::Vector{Samples})
    indices = find_epoch_channels(data)
    channels = EpochChannels(scene, data, indices)
    blocks = Block[index_epoch_fluxes(x, indices, channels.flux_offsets) for x in data.blocks]
    local_samples = Samples[localize_samples(x, indices, 1:length(x)) for x in samples]
    return channels, replace_fields(data; blocks), local_samples
end
