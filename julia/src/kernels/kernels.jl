include("samples.jl")                   # The uv samples and the model values at them.
include("lines/line_response.jl")       # The spectral response of channels to a line.
include("context.jl")                   # The inputs of lowering, other than the parameters.
include("interface.jl")                 # `Kernel`, its buffers, `transform!` and `pullback!`.
include("leaves.jl")                    # `Leaf`: a kernel with a frame, blur, offset and weight.

include("constant.jl")                  # Point sources and resolved flux.
include("analytic.jl")                  # Any closed-form visibility.
include("disk.jl")                      # Limb-darkened discs.

include("chromatic.jl")                 # Sums of kernels that vary with wavelength.

include("plane_series.jl")              # Double Chebyshev series.
include("plane_table.jl")               # The kernel that evaluates such a series in (u, v).
include("plane_table_coefficients.jl")  # Its coefficients, from kernels, pixels or points.
include("points.jl")                    # Weighted points.

include("rings/bessel.jl")              # Bessel functions of integer order.
include("rings/azimuth.jl")             # Polar frequencies and azimuthal series.
include("rings/ring_kernel.jl")         # Thin rings, summed directly.
include("rings/hankel_table.jl")        # Tables of the Hankel transforms of coplanar rings.
include("rings/table_kernel.jl")        # The kernel that interpolates those tables.
include("rings/chromatic_table.jl")     # Such tables for a profile that depends on wavelength.
include("gradient_disks.jl")            # Discs with a linear brightness gradient.
include("blurred.jl")                   # Any kernel times a Gaussian and Lorentzian blur.

include("lines/line_samples.jl")        # The samples inside a spectral line, by baseline.
include("lines/line_rings.jl")          # The coherent flux of moving rings in a line.
include("lines/line_pullback.jl")       # Its adjoint.

include("polar_table.jl")               # Series in a baseline's angle, length and time.
include("polar_table_coefficients.jl")  # Their coefficients, from points on concentric arcs.

include("grids/window.jl")              # The Kaiser-Bessel window.
include("grids/direct_transform.jl")    # The direct Fourier transform of pixels.
include("grids/table.jl")               # The kernel that interpolates a gridded transform.
include("grids/table_coefficients.jl")  # Its coefficients, from pixels.
include("grids/cube_table.jl")          # The kernel of fixed images at several wavelengths.
include("grids/grid.jl")                # Pixel geometry, and the choice between the two kernels.
