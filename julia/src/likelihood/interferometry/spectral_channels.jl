"""
Find the distinct (wavelength, bandwidth, spread) of `tables`. Return them as `SpectralChannels` in
ascending wavelength, Doppler shifted, and the channel index of each point of each table.
"""
function build_spectral_channels(tables::Vector{DataTable}, smearing::String)
    index_by_passband, passbands = Dict{NTuple{3, Float64}, Int32}(), NTuple{3, Float64}[]
    is_smeared = smearing != "none"
    function get_index!(center, band, spread, doppler_factor)
        passband = doppler_factor .* (is_smeared ? (center, band, spread) : (center, 0.0, 0.0))
        return get!(() -> length(push!(passbands, passband)), index_by_passband, passband)
    end
    channel_indices = Vector{Int32}[
        map(get_index!, table.wavel, table.band, table.spread, table.doppler_factor)
            for table in tables
    ]
    order = sortperm(first.(passbands))
    ranks = invperm(order)
    foreach(indices -> map!(c -> ranks[c], indices, indices), channel_indices)
    wavel, band, spread = ntuple(k -> Float64[passbands[c][k] for c in order], 3)
    smear = band ./ wavel
    any(>(0), smear) || empty!(smear)
    is_averaged = !isempty(smear) && smearing != "first_order"
    channels = SpectralChannels(wavel, smear, is_averaged, cld(length(wavel), 2), spread)
    return channels, channel_indices
end
