"Return scenes that cover all the code of absolute and tabulated spectra, and of cubes."
function build_spectrum_examples()
    wavel = collect(range(1.4e-6, 2.4e-6; length = 400))
    template = TabulatedSpectrum(wavel, 2 .+ sin.(1:400), 1.0e-12, 20.0)
    star = UniformDisk(0.5, StellarSpectrum(6000, 0.5))
    pixels = [sin(i * j + k)^2 for i in 1:5, j in 1:4, k in 1:3]
    cube = ImageCube(CubePlanes(pixels, [1.5e-6, 1.65e-6, 2.3e-6]), 0.5, 1.0e-13, 1.0)
    return Any[System(; star, companion = PointSource(template, 3, 2)), System(; star, cube)]
end

"Compile photometry, with and without a filter, and the fluxes of an SED plot."
function precompile_photometry(data::OIData)
    wavel, curve = [1.6e-6, 2.2e-6], TabulatedSpectrum([2.0e-6, 2.1e-6, 2.3e-6], [0.0, 1.0, 0.5])
    for scene in build_spectrum_examples()
        likelihood, values = build_example_likelihood(scene, data)
        term = precompile_call(
            :build_photometry_term, scene, ones(2), ones(2), wavel, [NaN, NaN], Any[nothing, curve],
            ones(2), 2
        )
        empty!(likelihood.scenes[1].terms)
        push!(likelihood.scenes[1].terms, term)
        API.value_and_gradient(likelihood, values)
        for name in (:compute_log_likelihood, :compute_residuals, :compute_predictions)
            precompile_call(name, likelihood, values)
        end
        precompile_call(:get_residual_layouts, likelihood)
        precompile_call(:simulate_data, likelihood, values, 1)
        vectors = permutedims(values)
        precompile_call(:compute_pointwise_log_likelihoods, Monitor(), likelihood, vectors)
        precompile_call(:compute_component_fluxes, scene, wavel, NaN)
    end
    planes = WireDict("brightness" => ones(2, 2, 2), "wavel" => wavel)
    return precompile_call(:build_node, WireDict("type" => "CubePlanes", "fields" => planes))
end
