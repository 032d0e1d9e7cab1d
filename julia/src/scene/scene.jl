# Parameter trees, their lowering to kernels, and the evaluation of their visibilities.

# The tree
include("nodes.jl")                # `@node`, `@shape` and their constructors.
include("parameters.jl")           # Paths, and the flat parameter vector.
include("validation.jl")           # Checks of fields and of whole scenes.
include("spectrum.jl")             # The interface of a wavelength-dependent flux.

# From the tree to visibilities
include("lowering.jl")             # Components to leaves.
include("epochs.jl")               # Scenes whose fluxes vary with time.
include("analytic_shapes.jl")      # Shapes that define `visibility`.
include("accumulation.jl")         # One leaf's contribution to the visibilities, and its adjoint.
include("lowered_scene.jl")        # All leaves on a block of samples.
include("visibilities.jl")         # `model` and `smeared_model`.

# Bandwidth smearing
include("smearing/channels.jl")          # A data set's spectral channels.
include("smearing/line_spread.jl")       # Their response to a scene with spectral structure.
include("smearing/spectral_grid.jl")     # The wavelengths at which a scene is lowered.
include("smearing/moments.jl")           # Legendre moments of a flux in each channel.
include("smearing/variation_bounds.jl")  # Bounds on a leaf's variation within a channel.
include("smearing/shape_bounds.jl")      # Those of crescents and blurs.
include("smearing/rules.jl")             # The size and the weights of a channel rule.
include("smearing/basis_weights.jl")     # The weights of a chromatic ring table.
include("smearing/averaging.jl")         # A rule for each leaf of a scene.
include("smearing/adaptation.jl")        # Spectral features that depend on the channels.
include("smearing/node_terms.jl")        # Evaluation by Gauss-Legendre quadrature.
include("smearing/filon_terms.jl")       # Evaluation by Filon quadrature, for offset leaves.
include("smearing/line_convolution.jl")  # The rule of a line kernel.
include("smearing/convolved_terms.jl")   # Its evaluation.

# Expressions
include("expressions/program.jl")             # Instructions, and their interpreter.
include("expressions/breakpoints.jl")         # The kinks of an expression.
include("expressions/expression.jl")          # Expressions of wavelength, time and radius.
include("expressions/graph.jl")               # Expressions of parameters alone.
include("expressions/varying.jl")             # Nodes whose parameters vary.
include("expressions/chromatic_panels.jl")    # The wavelengths at which those are lowered.
include("expressions/chromatic_lowering.jl")  # Their leaves.

export @shape, Shape, Analytic, is_physical, model, smeared_model, render, parameter_paths
