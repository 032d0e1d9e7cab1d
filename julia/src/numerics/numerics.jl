include("errors.jl")               # `VirgilError`, for invalid input.
include("julia_internals.jl")      # Wrappers of Julia's private interfaces.
include("buffer_arena.jl")         # Reusable buffers and pools of workspaces.
include("cache.jl")                # A thread-safe cache.
include("monitor.jl")              # Progress and cancellation.
include("threads.jl")              # Parallel loops.
include("simd.jl")                 # Explicit SIMD vectors and vectorised loops.
include("arrays.jl")               # Matrix views of buffers, and their products.
include("polynomials.jl")          # Chebyshev interpolation and Horner's method.
include("elementary.jl")           # Vectorisable sincos, exp, log, atan and sqrt.
include("complex_tuples.jl")       # Complex products that vectorise.
include("special.jl")              # erf, erfc and log Γ.
include("planck.jl")               # The Planck function.
include("quadrature.jl")           # Gauss-Legendre rules.
include("matern_process.jl")       # Cholesky factors of Matérn correlations on a line.
include("baseline_projection.jl")  # Station positions projected on the sky.

export project_stations, compute_hour_angle
