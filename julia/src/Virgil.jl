"""
Models, likelihoods and gradients for optical and radio interferometry.

Baselines and wavelengths are metres, sky sizes mas, angles degrees and times MJD.
"""
module Virgil

using LinearAlgebra
using Random

# The layers, in dependency order: each uses only the names that it or an earlier layer declares.
include("numerics/numerics.jl")      # Buffers, threads, SIMD, special functions and quadrature.
include("autodiff/autodiff.jl")      # Dual numbers, the reverse-mode tape and its array rules.
include("kernels/kernels.jl")        # Visibility kernels, each with a hand-written adjoint.
include("scene/scene.jl")            # Parameter trees, their lowering, and bandwidth smearing.
include("rendering/rendering.jl")    # Images of lowered scenes.
include("models/models.jl")          # Shapes, spectra and orbits.
include("likelihood/likelihood.jl")  # Likelihood terms, their sum and its gradient.
include("posterior/posterior.jl")    # Priors and the coordinates of optimisers and samplers.
include("search/search.jl")          # Searches for modes and for companions.
include("ffi/ffi.jl")                # Every entry point that Python calls.
include("precompile/precompile.jl")  # The precompilation workload.

end
