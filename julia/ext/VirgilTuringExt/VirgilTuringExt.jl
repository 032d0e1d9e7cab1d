"The Turing engine of Python's `sample`, and user-defined Turing models run from Python."
module VirgilTuringExt

using AdvancedHMC: AdvancedHMC
using LogDensityProblems: LogDensityProblems
using Turing: Turing, AbstractMCMC, DynamicPPL
using Virgil: Virgil, API, Monitor, advance!, throw_if_cancelled, throw_input_error
using LinearAlgebra: BLAS
using Random: AbstractRNG, Xoshiro

include("chains.jl")
include("engine.jl")
include("user_models.jl")

Virgil.is_precompiling() && precompile_engine()

end
