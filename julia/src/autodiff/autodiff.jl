include("derivatives.jl")     # Scalar derivative rules, shared by both modes.
include("duals.jl")           # Forward mode.
include("tape.jl")            # Reverse mode.
include("array_rules.jl")     # Array operations recorded as single rules.
include("forward_rule.jl")    # Forward mode inside a rule, for few inputs and many outputs.
include("tracked_arrays.jl")  # Long vectors in consecutive tape slots.
include("linear_maps.jl")     # Linear maps and their transposes.
include("elementwise.jl")     # Vectorised elementwise functions.
include("matern_rule.jl")     # Draws from Matérn processes.
include("roots.jl")           # Differentiable root finding.
