# The precompilation workload, so that nothing compiles at the user's first call.

# Example scenes for each family of models, and calls of the family's entry points.
include("basic_examples.jl")
include("spectrum_examples.jl")
include("shape_examples.jl")
include("ring_examples.jl")
include("line_examples.jl")
include("pixel_examples.jl")
include("star_examples.jl")
include("orbit_examples.jl")
include("expression_examples.jl")

include("likelihood.jl")           # Example data, and the entry points that use them.
include("reparameterizations.jl")  # The samplers' changes of variables.
include("search.jl")               # The searches for modes and for companions.
include("orbit_search.jl")         # The search for orbits.
include("entry_points.jl")         # The wire format and the batch densities.
include("workload.jl")             # Shared functions, and the driver. It must be last.
