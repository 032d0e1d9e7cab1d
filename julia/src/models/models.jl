# Shapes, spectra and orbits.

include("interface.jl")    # The optional methods of a component.
include("spectra.jl")      # Continua, lines and their sums.
include("templates.jl")    # `TabulatedSpectrum`.
include("system.jl")       # `System` and `Rotated`.
include("modifiers.jl")    # `Inclined` and `Blurred`.
include("points.jl")       # Points, Gaussians and resolved flux.
include("disks.jl")        # Uniform and limb-darkened stellar discs.
include("atmosphere.jl")   # `TabulatedLimbDarkenedDisk`.
include("crescent.jl")     # `Crescent`.
include("spiral.jl")       # `ArchimedeanSpiral`.

# Rings
include("rings/stack.jl")               # Stacks of thin rings, and the choice of their kernel.
include("rings/radial_functions.jl")    # Functions of the radius, and surface heights.
include("rings/radial_rules.jl")        # Quadrature in radius.
include("rings/profiles.jl")            # Radial profiles: types and validation.
include("rings/profile_quadrature.jl")  # Their brightness, and the flux of their rings.
include("rings/tabulated_profile.jl")   # `TabulatedProfile`.
include("rings/radial_expression.jl")   # `RadialExpression`, and its adaptive quadrature.
include("rings/positive_series.jl")     # Non-negative Fourier series, and their adjoint.
include("rings/harmonics.jl")           # `Harmonics` and its prior.
include("rings/von_mises.jl")           # `VonMises`.
include("rings/multipole_disk.jl")      # A radial profile times an azimuthal one.
include("rings/temperature_law.jl")     # Thermal emission of rings, and its radial basis.
include("rings/temperature_disk.jl")    # `TemperatureDisk`.
include("rings/rim.jl")                 # `ModulatedGaussianRim`.
include("rings/arc.jl")                 # `GaussianArc`.
include("rings/cone.jl")                # `TruncatedCone`.

# Line discs
include("lines/velocities.jl")    # Velocity laws, and the radial rule that resolves them.
include("lines/line_disk.jl")     # `LineDisk`.
include("lines/line_results.jl")  # Its derived quantities and its velocity field.

# Rapidly rotating stars
include("stars/roche.jl")     # The shape and the flux of a rigid rotator.
include("stars/surface.jl")   # Surface elements.
include("stars/arcs.jl")      # Quadrature on the exact surface.
include("stars/mesh.jl")      # The triangulated surface.
include("stars/radiance.jl")  # Grey and Planck weights.
include("stars/facets.jl")    # Rendering of triangles.
include("stars/rotator.jl")   # `GravityDarkenedStar`.
include("stars/physical_scale.jl")  # Its radii, speeds, mass and luminosity.

# Spotted stars
include("stars/spot_profile.jl")   # The brightness across a spot.
include("stars/spot_patches.jl")   # Quadrature nodes near the spots.
include("stars/spot_weights.jl")   # Their weights and table, and the adjoint.
include("stars/spot_segments.jl")  # Interpolation in time.
include("stars/spotted.jl")        # `SpottedStar`.

# Models on pixel grids
include("pixels/flared_disk.jl")      # Flared discs: types and brightness.
include("pixels/flared_outline.jl")   # Their extent.
include("pixels/flared_sampling.jl")  # Their sampling and integration.
include("pixels/softmax.jl")          # From log-brightness to flux.
include("pixels/image.jl")            # `Image`.
include("pixels/cube.jl")             # `ImageCube`.
include("pixels/gaussian_field.jl")   # A Gaussian process on a Cartesian grid.
include("pixels/polar_lookup.jl")     # Interpolation on a polar grid.
include("pixels/multipole_field.jl")  # A Gaussian process on a polar grid.

# Orbits
include("orbits/kepler.jl")           # `KeplerOrbit` and the angles of its frame.
include("orbits/dynamics.jl")         # Its velocities, masses and parallax.
include("orbits/binding.jl")          # Binding a component's angles to that frame.
include("orbits/parallel_epochs.jl")  # Lowering epochs on several threads.
include("orbits/attached.jl")         # `Attached`.
include("orbits/hierarchy.jl")        # Orbits within orbits.
include("orbits/motion.jl")           # Doppler shifts and reflex motions.

include("template_projection.jl")  # Channel averages of long templates.
include("user_shapes.jl")  # Shapes that are defined from Python.

export System, Rotated, PointSource, Resolved, GaussianDisk, EllipticalGaussian
export UniformDisk, LimbDarkenedDisk, QuadraticLimbDarkenedDisk, SquareRootLimbDarkenedDisk
export PowerLawLimbDarkenedDisk, ClaretLimbDarkenedDisk, TabulatedLimbDarkenedDisk
export Inclined, Blurred, Crescent, ArchimedeanSpiral
export PowerLaw, BlackBody, GaussianLine, LorentzianLine, Nodes, Sum
export StellarSpectrum, TabulatedSpectrum, ImageCube, CubePlanes
export ModulatedGaussianRim, GaussianArc, TruncatedCone, MultipoleDisk
export ModulatedGaussianRim, GaussianArc, TruncatedCone, MultipoleDisk, TemperatureDisk
export ThinRing, GaussianRing, RadialPowerLaw, ExpTail, Gap, RadialSum, RadialGP
export TabulatedProfile, RadialExpression
export RadialLinear, RadialPower, RadialGPFunction, Cone, PowerLawHeight
export Harmonics, VonMises, MultipoleKernel
export bessel_jn, multipole_disk_cvis, min_intensity, radial_profile, suggest_n_r
export GravityDarkenedStar
export LineDisk, compute_velocity_field
export GravityDarkenedStar, SpottedStar
export KeplerOrbit, Attached
export FlaredDiskHG, FlaredDiskGaussian, FlaredDiskPowerLaw, Image, GaussianField, MultipoleField
