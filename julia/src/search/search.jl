# The inner loops of the global searches, each of which runs many small independent fits.

# The search for the modes of a posterior.
include("modes/cost.jl")                 # The objective, and its Gauss-Newton linearisation.
include("modes/levenberg_marquardt.jl")  # Bounded local minimisation of that objective.

# The search for a companion on a grid of positions.
include("companions/scan.jl")            # The fitted scene, prepared for trial companions.
include("companions/trials.jl")          # The residuals with a trial companion at each grid cell.
include("companions/fluxes.jl")          # Best-fit and injected fluxes.
include("companions/null_searches.jl")   # The highest peaks in simulated pure noise.

# The search for an orbit on a grid of period, time of periastron and eccentricity.
include("orbits/cells.jl")               # A box of that grid, and its orbital positions.
include("orbits/positions.jl")           # Candidate positions, and the Thiele-Innes constants.
include("orbits/velocities.jl")          # Radial velocities, and their amplitudes.
include("orbits/marginal.jl")            # The score of a box, and weighted draws of its orbits.
