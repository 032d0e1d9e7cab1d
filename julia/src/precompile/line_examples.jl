"Return scenes that cover all the code of line discs. Their lines lie in the example data."
function build_line_examples()
    profile = RadialPowerLaw(0.4, 2, -2)
    wind = LineDisk(
        GaussianRing(0.5, 0.2), 1.6e-6, 1.0e-9, 100, 0.4, 3000; inc = 40, v_inf = 100, gamma = 0.8,
        harmonics = Harmonics([0.1])
    )
    return Any[
        System(star = UniformDisk(0.8), gas = LineDisk(profile, 1.6e-6, 1.0e-9, 300, 0.4, 3000)),
        System(star = PointSource(), pair = System(; star = PointSource(), wind)),
    ]
end

"Compile the entry points of line discs."
function precompile_lines()
    disk = build_line_examples()[1].components.parts[2]
    precompile_call(:compute_velocity_field, disk, [1.0], [0.5])
    precompile_call(:compute_line_flux, disk, [1.6e-6])
    return nothing
end
