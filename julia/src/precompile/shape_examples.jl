"Return scenes that cover the code of modifiers, crescents, spirals and atmospheres."
function build_shape_examples()
    ring = Inclined(Blurred(ModulatedGaussianRim(4, 0.5, 0, 0; dra = 1), 1.5, 0.4), 50, 70)
    atmosphere = TabulatedLimbDarkenedDisk(
        19, [1, 0.5, 0.1], [1 0.8 0.4; 1 0.9 0.6], [1.52e-6, 2.2e-6]
    )
    return Any[
        System(; ring, halo = Blurred(PointSource(), 20)),
        System(a = Crescent(25, 9, 0.5, 0.4, 30), b = Crescent(4, 3)),
        ArchimedeanSpiral(5, 1.5, 1.7, 70, 50, 130, 0.4),
        System(; atmosphere, star = ClaretLimbDarkenedDisk(19, [0.7, -0.04, -0.2, 0.1])),
        TabulatedLimbDarkenedDisk(2, [0.0, 1.0], [0.5, 1.0]),
    ]
end
