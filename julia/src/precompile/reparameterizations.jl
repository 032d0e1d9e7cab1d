"Compile each change of variables, on a posterior with no data."
function precompile_reparameterizations()
    normal_prior, uniform_prior, angle_prior = [2 -Inf Inf 0 1], [0 0.5 2 0 0], [6 0 180 0.1 0]
    priors = vcat(repeat(normal_prior, 4), uniform_prior, uniform_prior, angle_prior)
    likelihood = precompile_call(:build_likelihood, Any[], Any[], 7)
    posterior = precompile_call(:build_posterior, likelihood, priors)
    x, hyperparameter = fill(0.3, 8), [1.0, 4, 4]
    for nu in (1.5, Inf)
        curve = WireDict(
            "kind" => "curve", "latents" => [0, 1], "nodes" => [1.0, 2.0], "nu" => nu,
            "jitter" => 1.0e-6, "sigma" => hyperparameter, "ell" => hyperparameter,
            "ell_theta" => hyperparameter, "radius" => 1.0, "nu_theta" => nu, "order" => 2,
            "reference_orders" => [1], "reference" => ones(2, 1), "measured" => ones(2, 1)
        )
        block_flux = WireDict("block" => 0, "flux" => hyperparameter, "response" => [0.1])
        flux = WireDict(
            "kind" => "flux", "curves" => Any[curve], "scalars" => [2],
            "logits" => Matrix(1.0I, 3, 3), "offsets" => zeros(3), "block_bounds" => [0, 3],
            "weights" => [1.0], "directions" => Matrix(1.0I, 3, 1), "center" => [0.1],
            "linear_term" => zeros(3, 1), "block_fluxes" => Any[block_flux]
        )
        tilt = WireDict("kind" => "tilt", "inc" => 5, "pa" => 6, "power" => 2.0)
        rotation = WireDict(
            "kind" => "rotation", "latents" => [0, 1, 2, 3], "basis" => Matrix(1.0I, 2, 2),
            "pair_count" => 1, "sign" => 1.0, "pa" => [0.0, 6, 6]
        )
        density = precompile_call(:build_whitened_density, posterior, x, zeros(0, 0), 1)
        descriptions = Any[curve, flux, tilt, rotation]
        density = precompile_call(:attach_reparameterizations, density, descriptions)
        API.value_and_gradient(density, zero(x))
        draws = precompile_call(:apply_reparameterizations, density, permutedims(x))
        precompile_call(:invert_reparameterizations, density, draws)
        precompile_call(:compute_curve_factor, posterior, curve, x)
    end
    return nothing
end
