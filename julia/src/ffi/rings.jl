# Entry points of the ring models.

# Multipole discs and arcs.

@api compute_ring_visibilities(u, v, r, w, inc, pa, blur_fwhm, c, s, height) =
    multipole_disk_cvis(u, v, r, w; inc, pa, blur_fwhm, c, s, height)
@api compute_bessel_jn = bessel_jn
@api suggest_ring_count = suggest_n_r
@api compute_min_intensity = min_intensity
@api uses_arc_quadrature(arc) = uses_quadrature(promote_and_validate(arc))

# Radial profiles and functions.

@api evaluate_radial_profile = radial_profile
@api get_radial_range(@nospecialize(profile)) =
    collect(get_nominal_support(promote_and_validate(profile)))
@api evaluate_radial_function(@nospecialize(f), radii) =
    evaluate_at_radii(prepare_radial_function(promote_and_validate(f)), radii)
@api get_process_nodes(@nospecialize(process)) =
    prepare_radial_function(promote_and_validate(process)).nodes

# Azimuthal harmonics.

"Return c₁, s₁, c₂, … as rows. `radii` may be empty only if no coefficient depends on the radius."
@api function evaluate_harmonics(@nospecialize(harmonics), radii::Vector{Float64})
    node = promote_and_validate(harmonics)
    isempty(radii) && !all(f -> f isa Real, prepare_azimuthal_curves(node)::Vector{Any}) &&
        throw_input_error("r is required for harmonics that vary with the radius")
    return evaluate_series(node, isempty(radii) ? [0.0] : radii)
end

@api evaluate_harmonic_curves(harmonics, radii) =
    tabulate_curves(prepare_azimuthal_curves(promote_and_validate(harmonics)), radii)

@api function compute_order_variances(kernel, degree)
    node = promote_and_validate(kernel)
    return Float64[compute_order_scale(node, m)^2 for m in 1:degree]
end

@api convert_modulation = compute_modulation_harmonics
@api compute_reflection_coefficients(w) =
    ComplexF64[compute_reflection_coefficient(real(x), imag(x)) for x in w]
@api run_levinson_recursion = build_minimum_phase_polynomial
@api compute_autocorrelation = compute_normalized_autocorrelation
