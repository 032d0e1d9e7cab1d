include("interferometry/interferometry.jl")  # from visibilities to the density of one block of data
include("workspace.jl")                      # the buffers of one evaluation
include("terms.jl")                          # the interface of a likelihood term
include("epoch_channels.jl")                 # the channels of each epoch, for scenes that vary
include("interferometric_term.jl")           # a term for each `OIData`
include("gaussian_term.jl")                  # terms of independent Gaussian points
include("expression_terms.jl")               # measurements of expressions, and constraints
include("orbit_terms.jl")                    # radial velocities and positions
include("photometry.jl")                     # calibrated fluxes
include("regularizers.jl")                   # penalties on images
include("allowance.jl")                      # the tempering of terms with correlated residuals
include("linked_scene.jl")                   # a scene, its free parameters and its terms
include("total.jl")                          # `Likelihood`: the sum of all terms, and its gradient
include("single_data_set.jl")                # shortcuts for one scene and one `OIData`

export Likelihood, model_loglike, whitened_residuals
export TV, TSV, MaxEntropy, Centroid
