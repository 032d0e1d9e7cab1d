"Return scenes that cover all the code of the pixel models."
function build_pixel_examples()
    geometry = (;
        radius = 2.0, fwhm = 1.2, inc = 40.0, pa = 20.0, skew = 1.0, aspect = 0.1, symmetric = 0.01,
    )
    grid, pixels = (; npix = 16, pixel_scale_mas = 0.6), [sin(i * j) for i in 1:5, j in 1:4]
    field = MultipoleField(pixels, [5, 4], 2.0; length_r = 1.0, geometry_from = "disk")
    return Any[
        System(
            a = FlaredDiskHG(0.3; geometry..., grid...),
            b = FlaredDiskGaussian(50.0; geometry..., grid...),
            c = FlaredDiskPowerLaw(2.5; geometry..., npix = 16)
        ),
        System(
            a = FlaredDiskHG(0.3; geometry...), b = FlaredDiskGaussian(50.0; geometry...),
            c = FlaredDiskPowerLaw(2.5; geometry...)
        ),
        Image(pixels, 0.5, Matrix(pixels .> -0.9); rotation_deg = 20.0),
        Image(GaussianField(pixels; mean = abs.(pixels)), 0.5),
        System(
            disk = FlaredDiskHG(0.3; geometry..., grid..., dra = 0.1), image = Image(field, 0.5)
        ),
    ]
end

"Compile the regularizers, and the entry points that return pixels."
function precompile_pixels(data::OIData)
    scene = last(build_pixel_examples())
    disk, image = scene.components.parts
    nodes = (TV(1.0), TSV(1.0), MaxEntropy(1.0), Centroid(1.0))
    regularizers = Any[precompile_call(:build_node, to_spec(node)) for node in nodes]
    likelihood, values = build_example_likelihood(scene, data, regularizers)
    API.value_and_gradient(likelihood, values)
    likelihood(values)
    foreach(regularizer -> precompile_call(:compute_penalty, regularizer, scene), regularizers)
    precompile_call(:compute_brightness, image)
    precompile_call(:compute_log_brightness, image)
    precompile_call(:compute_polar_values, image.log_brightness)
    precompile_call(:get_tied_geometry, image, disk, "disk")
    return nothing
end
