include("canvas.jl")   # `Canvas`, and the rasterisation of points and brightness functions.
include("kernels.jl")  # `draw!`: the default method, points and discs.
include("rings.jl")    # `draw!` for rings.
include("grids.jl")    # `draw!` for pixel grids.
include("blurred.jl")  # `draw!` for a blurred source.
include("render.jl")   # `render`: the image of a scene.
include("lines.jl")    # Line discs at one wavelength.
