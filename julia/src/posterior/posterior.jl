# Priors, and the coordinates in which optimisers and samplers evaluate a posterior.

include("priors.jl")                     # Scalar priors, in unconstrained and in fit coordinates.
include("densities.jl")                  # `Posterior` and `MapObjective`, with their gradient.
include("least_squares.jl")              # Residuals, their Jacobian, and the priors' curvature.
include("public_interface.jl")           # The functions for Julia users and package extensions.

# Changes of variables that improve a sampler's efficiency.
include("dense_algebra.jl")              # Products and solves with small matrices.
include("process_factors.jl")            # Factors of Gaussian processes with free hyperparameters.
include("latent_reparameterization.jl")  # Partial centring of the latents of a process.
include("flux_map.jl")                   # Linearisation of sums of fluxes.
include("orientation.jl")                # The orientation of a nearly face-on disc.
include("reparameterization.jl")         # Their composition, and the whitened posterior.

export Posterior
