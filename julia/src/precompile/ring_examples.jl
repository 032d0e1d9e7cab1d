"Return scenes that cover all the code of the ring models."
function build_ring_examples()
    kernel = MultipoleKernel(3, 4, 0.3, 1.0, 8.0; n = 3)
    profile = RadialSum(
        a = GaussianRing(2, 0.3), b = (Gap(RadialPowerLaw(3, 6, -1, 0.2), 4, 0.4), 0.6),
        c = ThinRing(3), d = ExpTail(1, 0.2)
    )
    spectral_index = RadialGPFunction(1.0, 8.0; ell = 1.0, z = [0.2, -0.1, 0.3], nu = Inf)
    program = parse_program(build_example_program())
    return Any[
        System(
            rim = ModulatedGaussianRim(7, 1, 50, 30, (0.4, 0.2), (20, 80)),
            cone = TruncatedCone(1, 50, 1, 0.5, 1, 30; az_amps = 0.3, az_pas = 20)
        ),
        System(long = GaussianArc(4, 1, 4), narrow = GaussianArc(30, 1, 1)),
        MultipoleDisk(
            RadialGP(1, 6; ell = 1.0, z = zeros(24)), Harmonics(re = [0.2], im = [0.1]);
            inc = 40, spectral_index = -1, wavel0 = 2.0e-6
        ),
        MultipoleDisk(
            profile, Harmonics(degree = 1, prior = kernel, z = fill(0.1, 2, 1, 3));
            spectral_index, wavel0 = 2.0e-6
        ),
        MultipoleDisk(
            ExpTail(1, 1), Harmonics((0.1, RadialLinear(0.1, 0.001))), Cone(70), 40; n_r = 8
        ),
        MultipoleDisk(
            GaussianRing(3, 0.3), VonMises(RadialPower(1, 0.5, 3), 20), PowerLawHeight(0.2, 3),
            40, 10, 0.5
        ),
        MultipoleDisk(
            RadialSum(
                a = TabulatedProfile([1, 2, 4], [0.2, 1, 0.1]),
                b = RadialExpression(RadiusExpression(program, [1.0]), 0, 5)
            )
        ),
        TemperatureDisk(
            1, 8, 1500, -0.5, 40, 10, 2.0, -1, PowerLaw(1, -1); harmonics = Harmonics(0.2)
        ),
    ]
end

"Compile the entry points of the ring models."
function precompile_rings()
    gp_disk, sum_disk, cone_disk, flared_disk, formula_disk = build_ring_examples()[3:7]
    gap_disk = MultipoleDisk(RadialSum(b = sum_disk.profile.parts.parts[2]))
    radii, coefficients = [2.0, 3.0], [0.1 + 0.2im, 0.3im]
    for disk in (gp_disk, gap_disk, cone_disk, flared_disk, formula_disk)
        precompile_call(:evaluate_radial_profile, disk, radii)
        precompile_call(:get_radial_range, disk.profile)
        precompile_call(:suggest_ring_count, disk, 0.1)
        precompile_call(:compute_min_intensity, disk, 16)
    end
    precompile_call(:evaluate_radial_function, gp_disk.profile, radii)
    precompile_call(:get_process_nodes, gp_disk.profile)
    precompile_call(:evaluate_harmonics, gp_disk.harmonics, radii)
    precompile_call(:evaluate_harmonic_curves, sum_disk.harmonics, radii)
    precompile_call(:compute_order_variances, sum_disk.harmonics.prior, 2)
    precompile_call(
        :compute_ring_visibilities,
        radii, radii, radii, radii, 0.0, 0.0, 0.0, ones(1, 2), ones(1, 2), radii
    )
    precompile_call(:compute_bessel_jn, 2, radii)
    precompile_call(:convert_modulation, radii, radii, 0.0)
    precompile_call(:uses_arc_quadrature, GaussianArc(4, 1, 4))
    precompile_call(:compute_reflection_coefficients, coefficients)
    precompile_call(:run_levinson_recursion, coefficients)
    precompile_call(:compute_autocorrelation, coefficients)
    return nothing
end
