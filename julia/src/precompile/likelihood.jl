"The columns of `observable` for four telescopes, five channels and two frames."
function build_example_table(observable::Int, has_spectra::Bool = false)
    east, north = (0.0, 31.0, -12.0, 64.0), (0.0, 17.0, 55.0, -23.0)
    stations = is_triple(observable) ? [(1, 2, 3), (1, 2, 4), (1, 3, 4), (2, 3, 4)] :
        [(a, b, b) for a in 1:4 for b in (a + 1):4]
    grid = vec(CartesianIndices((5, length(stations), 2)))
    channels, rows, frames = ntuple(k -> [index[k] for index in grid], 3)
    compute_leg(position, k) = [position[s[k + 1]] - position[s[k]] for s in stations[rows]]
    n, suffix = length(grid), is_triple(observable) ? "1" : ""
    kind_count = !has_spectra ? 1 : observable == VISAMP ? 3 : observable <= VISPHI ? 2 : 1
    columns = WireDict(
        "value" => [is_phase(observable) ? sin(k) : 0.7 + 0.01 * sin(k) for k in 1:n],
        "error" => [is_phase(observable) ? 1.0 + 20 * (k == 1) : 0.02 for k in 1:n],
        "wavel" => 1.5e-6 .+ 5.0e-8 .* channels, "band" => fill(5.0e-9, n),
        "mjd" => 60000.0 .+ frames, "frame" => frames, "row" => 10 .* frames .+ rows,
        "continuum" => [channel != 3 for channel in channels], "kind" => rows .% kind_count,
        "u" * suffix => compute_leg(east, 1), "v" * suffix => compute_leg(north, 1),
        "u2" => compute_leg(east, 2), "v2" => compute_leg(north, 2)
    )
    has_spectra && (columns["degree"] = fill(1, n))
    observable == FLUX && (columns["flux_factor"] = frames .- 1.0)
    for k in 1:3
        columns["sta$k"] = getindex.(stations[rows], k)
    end
    return columns
end

"Descriptions of data, as Python sends them, that together cover every branch of the likelihood."
function build_example_descriptions()
    build_correlation(name, i, j) = WireDict(
        "first" => name, "second" => name, "i" => i, "j" => j, "value" => fill(0.3, length(i))
    )
    build_description(smearing, observables, correlations) = WireDict(
        "closure" => "correlated", "smearing" => smearing, "correlations" => correlations,
        "observables" => WireDict(
            OBSERVABLES[k] => build_example_table(k, FLUX in observables) for k in observables
        )
    )
    oi_corr = Any[build_correlation("v2", [0, 1], [1, 2]), build_correlation("cp", [0], [1])]
    return [
        build_description("offset", V2:CP, Any[]),
        build_description("integrate", V2:VIS_IM, oi_corr),
    ]
end

"Run the likelihood of every observable with every noise parameter active."
function precompile_likelihood()
    noise, arena = replace(NOISE_DEFAULTS, 0.0 => 0.01, Inf => 5.0), BufferArena()
    for description in build_example_descriptions()
        data = API.build_data(description)
        predicted = allocate_predictions(data)
        for block in data.blocks
            n, flux = length(block.samples), ones(length(data.wavelengths))
            model = BlockModel(fill(0.8, n), fill(0.1, n), flux, noise)
            model_bar = BlockModel(zeros(n), zeros(n), zero(flux), zero(noise))
            compute_block_gradient!(model_bar, block, model, arena)
            predict_block!(predicted, block, model, arena)
        end
        draw_noise(Xoshiro(0), data, predicted, noise)
        API.compute_channel_correlation(data, WireDict(predicted))
        API.rescale_errors(data, WireDict("v2" => fill(2.0, length(data.tables[V2]))))
    end
    return
end
