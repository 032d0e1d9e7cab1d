# Entry points that evaluate the likelihood on given visibilities, with no scene. The tests load
# this file into Main with `evaluate_source`.

"The names and default values of the noise parameters."
Virgil.@api function get_noise_parameters()
    return (; names = Any[Virgil.NOISE_NAMES...], defaults = Virgil.NOISE_DEFAULTS)
end

"The samples and wavelengths at which `data` needs a scene, with u and v in cycles per mas."
Virgil.@api function get_data_samples(data)
    gather_field(name) = reduce(vcat, [getfield(block.samples, name) for block in data.blocks])
    return (;
        u = gather_field(:u), v = gather_field(:v), smear = gather_field(:smear),
        wavel = data.wavelengths[gather_field(:channel)], data.wavelengths,
    )
end

"""
Every output of the likelihood, for a `visibility` at each of `get_data_samples` and a total `flux`
at each wavelength.
"""
Virgil.@api function evaluate_visibility_likelihood(data, visibility, flux, noise)
    sample_count = sum(block -> length(block.samples), data.blocks; init = 0)
    @assert length(visibility) == sample_count && length(flux) == length(data.wavelengths)
    (; is_data), arena = Virgil.get_residual_layout(data), Virgil.BufferArena()
    residuals, terms = zeros(length(is_data)), zeros(length(Virgil.get_term_layout(data)))
    predicted = Virgil.allocate_predictions(data)
    gradient, flux_gradient, noise_gradient = ComplexF64[], zero(flux), zero(noise)
    loglike = gradient_loglike = log_norm = 0.0
    for block in data.blocks
        n = length(block.samples)
        block_visibility = visibility[length(gradient) .+ (1:n)]
        model = Virgil.BlockModel(real(block_visibility), imag(block_visibility), flux, noise)
        model_bar = Virgil.BlockModel(zeros(n), zeros(n), flux_gradient, noise_gradient)
        loglike += Virgil.compute_block_loglike(block, model, arena)
        gradient_loglike += Virgil.compute_block_gradient!(model_bar, block, model, arena)
        log_norm += Virgil.compute_block_residuals!(residuals, block, model, arena)
        Virgil.compute_block_pointwise!(terms, block, model, arena)
        Virgil.predict_block!(predicted, block, model, arena)
        append!(gradient, complex.(model_bar.re, model_bar.im))
    end
    return (;
        loglike, gradient_loglike, log_norm, residuals, is_data, terms, predicted, gradient,
        flux_gradient, noise_gradient,
    )
end

"The columns `predicted` plus a draw from the noise model with the parameters `noise`."
Virgil.@api function draw_noisy_values(data, predicted, noise, seed)
    return Virgil.draw_noise(Virgil.Xoshiro(seed), data, predicted, noise)
end

nothing
