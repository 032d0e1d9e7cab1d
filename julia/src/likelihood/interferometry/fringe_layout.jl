# The distinct fringes of a block, and the index of each leg into them.

const BASELINE_RESOLUTION = 1.0e-8  # metres
const MIN_MEAN_RUN_LENGTH = 3

struct Fringe
    u::Float64
    v::Float64
    channel::Int32
    epoch::Int32
end

struct FringeKey
    u::Float64
    v::Float64
    channel_and_epoch::Int
end

function Base.hash(key::FringeKey, seed::UInt)
    bits = reinterpret(UInt64, key.u) + bitrotate(reinterpret(UInt64, key.v), 29)
    return hash(bits + key.channel_and_epoch * 0x9e3779b97f4a7c15, seed)
end

"Return the distinct fringes of a block in order of epoch, and set the fringe index of each leg."
function deduplicate_fringes!(builder::BlockBuilder, source::BlockSource)
    points, fringes = builder.points, Fringe[]
    fringe_indices = sizehint!(Dict{FringeKey, Int32}(), length(points))
    for series in builder.series, leg in 1:count_legs(series.observable)
        table = source.tables[series.observable]
        for p in series.range
            i, channel = Int(points.table_index[p]), points.channel[p]
            u, v = get_baseline(table, i, leg)
            epoch = Int(points.epoch[p])
            east, north = round(u / BASELINE_RESOLUTION), round(v / BASELINE_RESOLUTION)
            leg_sign = east > 0 || (east == 0 && north >= 0) ? 1.0 : -1.0
            # Adding 0.0 converts -0.0 to 0.0.
            key = FringeKey(leg_sign * east + 0.0, leg_sign * north + 0.0, epoch << 32 + channel)
            # The baseline is scaled like the channel, so that the spatial frequency is unchanged.
            scale = leg_sign * table.doppler_factor[i]
            f = get!(fringe_indices, key) do
                length(push!(fringes, Fringe(scale * u, scale * v, channel, epoch)))
            end
            points.fringe[leg][p], points.conjugation_sign[leg][p] = f, leg_sign
        end
    end
    order = sortperm([Int(fringe.epoch) for fringe in fringes])
    ranks = invperm(order)
    for indices in points.fringe
        map!(f -> f == 0 ? 0 : ranks[f], indices, indices)
    end
    return fringes[order]
end

"Fill `series.runs`, for V² and closure phases whose mean run has `MIN_MEAN_RUN_LENGTH` points."
function find_point_runs!(series::PointSeries, points::BlockPoints)
    (; observable, range), (; fringe, conjugation_sign) = series, points
    observable in (V2, CP) || return
    runs = find_equal_runs(range) do p
        ntuple(3) do leg
            offset = leg <= count_legs(observable) ? fringe[leg][p] - p : 0
            (offset, observable == CP && conjugation_sign[leg][p] > 0)
        end
    end
    length(range) >= MIN_MEAN_RUN_LENGTH * length(runs) || return
    for run in runs
        p = first(run)
        legs = ntuple(leg -> ContiguousLeg(fringe[leg][p] - p, conjugation_sign[leg][p]), 3)
        push!(series.runs, PointRun(run, legs))
    end
    return
end

"Build the sample of each of `fringes`. In an averaged channel it is at the middle wavenumber."
function build_fringe_samples(fringes::Vector{Fringe}, channels::SpectralChannels)
    n, is_smeared = length(fringes), !isempty(channels.smear)
    smear = zeros(is_smeared ? n : 0)
    samples = Samples(zeros(n), zeros(n), smear, zeros(Int32, n), zeros(Int32, n))
    for (f, (; u, v, channel, epoch)) in enumerate(fringes)
        samples.channel[f], samples.epoch[f] = channel, epoch
        is_smeared && (smear[f] = channels.smear[channel])
        wavel = channels.wavel[channel]
        channels.is_averaged && (wavel = get_middle_wavelength(wavel, smear[f]))
        samples.u[f], samples.v[f] = (u, v) .* (RADIANS_PER_MAS / wavel)
    end
    return samples
end
