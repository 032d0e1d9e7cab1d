"Return scenes that cover all the code of the basic models."
function build_basic_examples()
    lines = Sum(
        continuum = 0.4, emission = GaussianLine(0.3, 1.7e-6, 2.0e-7),
        absorption = LorentzianLine(-0.2, 1.6e-6, 3.0e-7)
    )
    narrow_line = Sum(continuum = 0.1, line = GaussianLine(90, 1.6e-6, 1.0e-10))
    group = System(
        disk = UniformDisk(1.5, BlackBody(0.6, 2200)), point = PointSource(lines, -2, 2.5), dra = -3
    )
    star, spectrum = PointSource(PowerLaw(1, -4)), Nodes([0.2, 0.5], [1.52e-6, 1.72e-6])
    return Any[
        System(; star, group = Rotated(group, 35), background = Resolved(0.2)),
        System(circle = GaussianDisk(0.7, spectrum), ellipse = EllipticalGaussian(4, 0.4, 25)),
        System(star = PointSource(), companion = GaussianDisk(0.3, narrow_line, 900)),
        System(
            a = LimbDarkenedDisk(19, (0.2, 0.1)),
            b = QuadraticLimbDarkenedDisk(2, 0.2, 0.3; dra = 1)
        ),
        System(
            a = SquareRootLimbDarkenedDisk(3, 0.2, 0.3),
            b = PowerLawLimbDarkenedDisk(20, 0.2; ddec = 2)
        ),
    ]
end
