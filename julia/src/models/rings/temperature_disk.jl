"""
    TemperatureDisk(r_in, r_out, t_in, t_index, inc=0.0, pa=0.0, tau_in=nothing, tau_index=0.0,
                    opacity=nothing, dra=0.0, ddec=0.0, harmonics=nothing)

A flat disc of intensity B_λ(T) (1 - exp(-τ)), with T = `t_in` (r / `r_in`)^`t_index` and
τ = `tau_in` (r / `r_in`)^`tau_index` `opacity`(λ) / cos `inc`. Its flux is F_λ, in W m⁻² µm⁻¹.

# Arguments
- `r_in`, `r_out`: the radial range (mas), with 0 < `r_in` < `r_out`.
- `t_in`: the temperature at `r_in` (K), > 0.
- `t_index`: the exponent of the temperature.
- `inc=0.0`: the inclination (degrees); 0 is face-on.
- `pa=0.0`: the position angle of the major axis (degrees).
- `tau_in=nothing`: the vertical optical depth at `r_in` for unit opacity, >= 0; by default the disc
  is opaque.
- `tau_index=0.0`: the exponent of the optical depth.
- `opacity=nothing`: a number or a spectrum, >= 0; by default 1. It is used only with `tau_in`.
- `dra=0.0`, `ddec=0.0`: the offset East and North of the phase centre (mas).
- `harmonics=nothing`: the azimuthal factor, a `Harmonics` or a `VonMises`.
"""
@node struct TemperatureDisk <: Component
    r_in
    r_out
    t_in
    t_index
    inc = 0.0
    pa = 0.0
    tau_in::Part = nothing
    tau_index = 0.0
    opacity::Part = nothing
    dra = 0.0
    ddec = 0.0
    harmonics::Part = nothing
end

const MAX_LOG_CONTRAST = 100  # of a power of the radius across the disc; larger ones could overflow

function fault(disk::TemperatureDisk)
    (; r_in, r_out, tau_in, opacity) = disk
    check_index(name, index) = check_value(
        max(abs(primal(index)), 2) * log(primal(r_out) / primal(r_in)) < MAX_LOG_CONTRAST, name,
        index, "small enough that (r_out / r_in)^", name, " is within exp(±", MAX_LOG_CONTRAST, ")"
    )
    return @first_error(
        check_positive(disk, :r_in, :t_in), check_value(r_out > r_in, :r_out, r_out, "> r_in"),
        check_index(:t_index, disk.t_index), check_index(:tau_index, disk.tau_index),
        check_value(tau_in === nothing || tau_in isa Real && tau_in >= 0, :tau_in, tau_in, ">= 0"),
        check_type(:opacity, opacity, Union{Nothing, Real, Spectrum}, "a number or a spectrum"),
        check_harmonics(disk.harmonics)
    )
end

get_rotation_fields(::TemperatureDisk) = [:pa]

function check_opacities(values::Vector, wavelengths::Vector{Float64})
    k = findfirst(value -> !(0 <= value < Inf), values)
    k === nothing && return nothing
    return "$(format_violation(:opacity, values[k], ">= 0")) at wavel=$(wavelengths[k]) m"
end

function get_unphysical_reason(disk::TemperatureDisk)
    opacity = disk.tau_in === nothing ? 1.0 : something(disk.opacity, 1.0)
    wavelengths = append!([1.65e-6], get_critical_wavelengths(opacity))
    return @first_error(
        check_opacities(sample_spectrum(opacity, wavelengths), wavelengths),
        is_always_positive(disk.harmonics) ? nothing : check_min_brightness(
                min_intensity(MultipoleDisk(RadialPowerLaw(disk.r_in, disk.r_out), disk.harmonics))
            )
    )
end

"Added to an opacity or an optical depth, so that a transparent disc has a visibility."
const DEPTH_EPSILON = 1.0e-40

"The opacity of `disk` at each wavelength of `context`."
function evaluate_opacities(disk::TemperatureDisk{T}, context::Context{T}) where {T}
    (; opacity), (; wavelengths) = disk, context
    (disk.tau_in === nothing || opacity === nothing) && return fill(one(T), length(wavelengths))
    values = opacity isa T ? T[opacity] : compute_spectrum(opacity, context)::Vector{T}
    throw_if_invalid(TemperatureDisk, check_opacities(values, wavelengths))
    return T[values[min(c, end)] + DEPTH_EPSILON for c in eachindex(wavelengths)]
end

function TemperatureLaw(disk::TemperatureDisk{T}, axis_ratio::T) where {T}
    depth, tau_index = disk.tau_in === nothing ? (T(2OPAQUE_DEPTH), zero(T)) :
        ((disk.tau_in::T + DEPTH_EPSILON) / axis_ratio, disk.tau_index)
    log_ratio = log(disk.r_out / disk.r_in)
    return TemperatureLaw{T}(disk.r_in, log_ratio, disk.t_in, disk.t_index, depth, tau_index)
end

"""
Rings that resolve the fringes, the `harmonics`, and polynomials of `basis_count` terms in the
position of `law`. Returns them, weighted by their quadrature weights, and their positions.
"""
function build_law_rings(
        law::TemperatureLaw{T}, basis_count::Int, @nospecialize(harmonics), view::RingView{T},
        context::Context{T}
    ) where {T}
    primal_law, plan = get_primal_law(law), RadialPlan(view.frequency, nothing, context)
    (; inner_radius, log_ratio), outer_radius = primal_law, get_radius(primal_law, 1.0)
    curves, degree = plan_harmonics!(plan, harmonics, (inner_radius, outer_radius), context)
    add_resolution_constraint!(plan, primal_law, basis_count / 4)
    rule_radii, areas = build_radial_rule(inner_radius, outer_radius, plan, -2.0)
    positions = Float64[log(r / inner_radius) / log_ratio for r in rule_radii]
    weights = T[area / (r^2 * log_ratio) for (r, area) in zip(rule_radii, areas)]
    radii = T[get_radius(law, position) for position in positions]
    series = compute_ring_series(harmonics, curves, radii, degree)
    return RingStack(radii, weights, T[], series), positions
end

"The leaf of `stack` with the radial `basis`, whose `fractions` of the flux vary by channel."
function build_chromatic_leaf(
        stack::RingStack{T}, basis::Matrix{Float64}, fractions::AbstractVector{T},
        view::RingView{T}, arena::BufferArena
    ) where {T}
    table = size_ring_table(stack, view)
    table === nothing && throw_input_error(
        "a TemperatureDisk that emits out to ", round(maximum(primal, stack.radii); sigdigits = 3),
        " mas is too large for these baselines; reduce r_out, and add a Resolved component"
    )
    kernel = ChromaticHankelTable(table, size(stack.harmonics, 1) ÷ 2, size(basis, 1))
    header, weights = split_table_terms(table, stack, view.axis_ratio)
    polynomials = tabulate_rings(kernel, basis, stack.radii, weights, arena)
    coefficients = copyto!(concatenate(polynomials, fractions), header)
    return Leaf(kernel, coefficients; frame = compute_tilted_frame(view.pa, 1))
end

function compute_emission(disk::TemperatureDisk{T}, context::Context{T}) where {T}
    (; wavelengths, arena), digits = context, get_required_digits(context)
    view = build_inclined_view(disk.inc, disk.pa, zero(T), context)
    axis_ratio = abs(view.axis_ratio) + DEPTH_EPSILON
    full_law, opacities = TemperatureLaw(disk, axis_ratio), evaluate_opacities(disk, context)
    probes = choose_probe_channels(get_primal_law(full_law), wavelengths, opacities)
    range = find_emitting_range(get_primal_law(full_law), probes, digits, arena)
    law = restrict_law(full_law, range...)
    basis_count = choose_basis_count(get_primal_law(law), probes, digits, arena)
    stack, positions = build_law_rings(law, basis_count, disk.harmonics, view, context)
    is_grey = length(wavelengths) == 1
    rule = is_grey ? (positions, primal.(stack.weights)) : build_unit_rule(basis_count)
    fractions, fluxes = integrate_law(law, rule..., wavelengths, opacities, arena)
    if is_grey
        map!(identity, stack.weights, fractions)
        leaf = build_ring_leaf(stack, view, context)
    else
        basis = tabulate_radial_basis(basis_count, positions)
        leaf = build_chromatic_leaf(stack, basis, fractions, view, arena)
    end
    scale = 2π * RADIANS_PER_MAS^2 * axis_ratio
    return Emission([shift_leaf(leaf, disk.dra, disk.ddec)], map!(x -> scale * x, fluxes, fluxes))
end
