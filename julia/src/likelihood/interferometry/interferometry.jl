# The normalised likelihood of interferometric data. The visibilities of each block are compared
# with the data, divided by the errors, decorrelated and summed. Adjoints run the same stages in
# reverse. Within a block, `x_bar` is the derivative of minus the log-likelihood with respect to
# `x`; `model_bar` and `noise_bar`, which leave the block, are derivatives of the log-likelihood.

# Data structures.
include("tables.jl")             # The observables, and their validated input tables.
include("spectral_channels.jl")  # The distinct channels of a data set.
include("noise_parameters.jl")   # The names, defaults and indices of the noise parameters.
include("block.jl")              # A statistically independent block, and its workspace.

# Construction, once per data set.
include("disjoint_sets.jl")      # Union-find with enumerable sets.
include("closure_groups.jl")     # Closure phases that have baselines in common.
include("closure_whitening.jl")  # The whitening matrix of one closure group.
include("correlations.jl")       # The whitening matrices of OI_CORR.
include("point_layout.jl")       # The order of the points in a block.
include("fringe_layout.jl")      # The distinct uv samples of a block.
include("nuisance_builder.jl")   # The gains, offsets and polynomials to marginalise.
include("closure_polynomials.jl") # The polynomials of differential closure phases.
include("block_builder.jl")      # The partition into blocks, and their assembly.
include("oidata.jl")             # `OIData`.
include("residual_layout.jl")    # The order of the residuals and of the pointwise terms.

# The stages of an evaluation, each with its adjoint.
include("fringes.jl")            # Loops from points to the visibilities on their legs.
include("calibrator.jl")         # The error in the calibrator's diameter.
include("fluxes.jl")             # The total flux, its scale and telluric absorption.
include("observables.jl")        # Predicted values, and their deviations from the data.
include("differential.jl")       # Continuum normalisation of differential spectra.
include("densities.jl")          # Von Mises and Student normalisations.
include("weights.jl")            # Division by the errors.
include("phase_weights.jl")      # The same for phases near a null, or with a floor or an offset.
include("decorrelation.jl")      # Multiplication by the whitening matrices.
include("nuisances.jl")          # Analytic marginalisation.
include("whitening.jl")          # The stages in sequence.

# Results.
include("block_likelihood.jl")   # The log-likelihood, its pointwise terms and its gradient.
include("fused_gradient.jl")     # The fast path of the gradient.
include("block_residuals.jl")    # Whitened residuals and predictions.
include("rescaling.jl")          # Data with rescaled errors.
include("simulation.jl")         # Draws from the noise model.
include("diagnostics.jl")        # The correlation of residuals between adjacent channels.

export OIData
