"""
    OIData(; closure = "correlated", smearing = "offset", correlations = [], tables...)
    OIData(description::AbstractDict)

Return interferometric data, arranged for the likelihood. `OIData()` is the empty data set. Invalid
input throws a `VirgilError`.

# Arguments
- `closure`: `"correlated"` (default) whitens the closure phases of each frame and channel together;
  `"independent"` treats each as a separate measurement.
- `smearing`: `"offset"` (default) or `"integrate"`, which both average the whole scene over each
  channel, or `"none"`.
- `correlations`: the entries of OI_CORR (default: none). Each has `first` and `second`, the names
  of two observables; `i` and `j`, zero-based indices into their tables; and `value`, the
  correlation coefficients.
- `tables...`: one keyword for each observable (`v2`, `cp`, `t3amp`, `visamp`, `visphi`, `flux`,
  `vis_re`, `vis_im`), whose value is a named tuple of the columns below.
- `description`: the same options by name, with the tables under `"observables"`.

# Columns
Each column is a vector, or (except `value`) a scalar that applies to all points.
- `value`, `error`: the measurement and its standard error, with phases in degrees.
- `wavel`: the wavelength, in m.
- `u`, `v`: the baseline, in m. `cp` and `t3amp` take `u1`, `v1`, `u2` and `v2`; `flux` takes none.
- `band`: the full width of the channel, in m (default 0).
- `spread`: the FWHM of a Gaussian line spread, in m, at most `band` (default 0, a top hat).
- `mjd`: the time, as an MJD (default 0).
- `row`: an integer that is common to one spectrum (default: one per point, or 0 for `flux`).
- `frame`: an integer that is common to one exposure (default `row`).
- `sta1`, `sta2`, `sta3`: station numbers (default 0). Without these and `frame`, closure phases are
  independent.
- `kind`: 0 for absolute (default), 1 for differential (all but `vis_re` and `vis_im`), or 2 for
  correlated flux (`visamp`).
- `continuum`: whether the channel normalises its differential spectrum (default `true`).
- `order`: the degree of the polynomial in wavenumber that was removed from a differential spectrum
  (default 1 for `visphi`, otherwise 0).
- `degree`: the degree of a differential spectrum's marginalised polynomial (default `order`).
- `flux_exponent`: fluxes are proportional to F_λ λ^`flux_exponent` (default 0; 2 for Jy).
- `flux_factor`: the value of a calibrated flux or correlated flux for a scene of unit flux. The
  default, 0, is for a scene in relative units.
- `transmission`: the telluric template of a `flux` (default 1).
- `doppler_factor`: spectra are evaluated at `wavel` times this (default 1). The spatial frequencies
  do not change.

# Examples
```julia
v2 = (value = [0.8, 0.4], error = 0.01, u = [30.0, 80.0], v = [5.0, -9.0], wavel = 1.65e-6)
OIData(; v2)
```
"""
struct OIData
    wavelengths::Vector{Float64}
    epochs::Vector{Float64}
    blocks::Vector{Block}
    tables::Vector{DataTable}
end

OIData(; closure = "correlated", smearing = "offset", correlations = [], tables...) =
    OIData(to_string_dict((; closure, smearing, correlations, observables = tables)))

OIData(@nospecialize(description::AbstractDict)) = OIData(to_string_dict(description))

"Read `description[name]`, which must be one of `choices` and defaults to the first."
function read_data_option(description::Dict{String, Any}, name::String, choices::Vector{String})
    choice = string(get(description, name, choices[1]))::String
    choice in choices || throw_input_error(
        name, " must be \"", join(choices, "\", \"", "\" or \""), "\", got \"", choice, "\""
    )
    return choice
end

function OIData(description::Dict{String, Any})
    closure = read_data_option(description, "closure", ["correlated", "independent"])
    # "first_order" is the approximation of `smeared_model`, for searches that only locate modes.
    smearing =
        read_data_option(description, "smearing", ["offset", "none", "integrate", "first_order"])
    inputs = to_string_dict(get(description, "observables", Dict{String, Any}()))::Dict{String, Any}
    foreach(get_observable_index, keys(inputs))
    tables = DataTable[
        DataTable(observable, to_string_dict(get(inputs, name, Dict{String, Any}())))
            for (observable, name) in enumerate(OBSERVABLES)
    ]
    entries = get(description, "correlations", [])
    correlations = invokelatest(read_correlations, entries, tables)::Vector{PointCorrelation}

    channels, channel_indices = build_spectral_channels(tables, smearing)
    epochs = sort!(collect(Set{Float64}(mjd + 0.0 for table in tables for mjd in table.mjd)))
    source = BlockSource(
        tables, channels, channel_indices, epochs, closure == "correlated", ClosurePatternCache()
    )
    return OIData(channels.wavel, epochs, build_blocks(source, correlations), tables)
end

"The number of points of each observable that `data` has."
function count_points(data::OIData)
    return Dict{String, Int}(
        name => length(table) for (name, table) in zip(OBSERVABLES, data.tables)
            if length(table) > 0
    )
end

"Allocate the columns that `predict_block!` fills."
allocate_predictions(data::OIData) =
    Dict{String, Vector{Float64}}(name => fill(NaN, n) for (name, n) in count_points(data))

function Base.show(io::IO, data::OIData)
    counts = count_points(data)
    labels = ["$(counts[name]) $name" for name in OBSERVABLES if haskey(counts, name)]
    return print(io, "OIData(", join(labels, ", "), ")")
end

"Whether the likelihood of `data` reads `BlockModel.flux`."
uses_flux(data::OIData) = any(block -> any(uses_flux, block.series), data.blocks)
