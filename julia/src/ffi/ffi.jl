# The interface to Python. Its names and wire formats are mirrored in the Python package.

# Transport.
include("registry.jl")     # `API` and `@api`.
include("handles.jl")      # References from Python to Julia values.
include("wire_format.jl")  # Encoding and decoding of messages.
include("c_interface.jl")  # The C functions that Python calls.
include("runtime.jl")      # Threads, cancellation and evaluation of Julia source.

# Entry points for models and data.
include("expressions.jl")  # Programs, and the graphs that set parameters.
include("scenes.jl")       # Construction, visibilities and images of any scene.
include("rings.jl")        # Radial profiles and azimuthal harmonics.
include("lines.jl")        # Line discs.
include("models.jl")       # Orbits, pixel images and stellar surfaces.
include("user_shapes.jl")  # Shapes that users define in Julia.
include("data.jl")         # Interferometric data.

# Entry points for inference.
include("likelihood.jl")   # Likelihood terms and their sum.
include("orbit_terms.jl")  # Radial velocities and positions.
include("photometry.jl")   # Calibrated fluxes.
include("posterior.jl")    # Posteriors and their coordinates.
include("batches.jl")      # Densities at many points.
include("modes.jl")        # The global search for modes.
include("companions.jl")   # The search for companions.
include("orbit_search.jl") # The search for orbits.
include("nutpie.jl")       # Callbacks for the nutpie sampler.
include("turing.jl")       # The Turing extension.
