build_spotted_example() = SpottedStar(
    3.0, 60.0, 30.0, 40.0, 60000.0, 0.2, [20.0, 10.0], [0.0, 20.0], [20.0, 10.0], [0.5, 0.7]
)

build_star_examples() = Any[
    GravityDarkenedStar(3.0, 0.8, 60.0, 30.0),
    GravityDarkenedStar(2.0, 0.6, 40.0; t_pole = 9000.0, u = (0.2,)),
    GravityDarkenedStar(2.0, 0.6, 40.0; n_lat = 6),
    GravityDarkenedStar(2.0, 0.6; t_pole = 9000.0, beta = 0.2, parallax = 50.0, period = 0.5),
    System(star = build_spotted_example(), companion = PointSource(0.1, 3, 1)),
    build_spotted_example(),
]

function precompile_stars()
    precompile_call(:compute_star_facets, GravityDarkenedStar(2.0, 0.6; n_lat = 6), 2.0e-6)
    star = build_spotted_example()
    precompile_call(:compute_star_facets, replace_field(star, :period, nothing), 2.0e-6)
    return precompile_call(:compute_spot_longitudes, star, 60000.0)
end
