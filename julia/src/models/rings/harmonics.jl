# Azimuthal profiles. Each defines `prepare_azimuthal_curves`, and `compute_series_columns`, which
# converts their values at the rings to the coefficients c₁, s₁, c₂, … of the series
# 1 + Σ cₘ cos mθ + sₘ sin mθ.

"""
A brightness of mean one as a function of the azimuth θ, which runs from the major axis towards
`pa` + 90.
"""
abstract type Azimuthal <: Node end

"""
    MultipoleKernel(ell_r, ell_theta, sigma=0.3, r_in, r_out, r_ref=nothing, n=16, nu_r=1.5,
                    nu_theta=1.5)

A prior for `Harmonics`. Each coefficient is a Matérn process in radius, and the variances of the
orders follow a Matérn spectrum in azimuth.

# Arguments
- `ell_r`: the radial correlation length (mas), > 0.
- `ell_theta`: the correlation length along the ring at `r_ref` (mas), > 0.
- `sigma=0.3`: the standard deviation of the first order, >= 0.
- `r_in`, `r_out`: the radial range (mas), with 0 <= `r_in` < `r_out`.
- `r_ref=nothing`: the reference radius (mas), > 0; by default the middle of the range.
- `n=16`: the number of radii.
- `nu_r=1.5`, `nu_theta=1.5`: the Matérn smoothness on each axis: 0.5, 1.5, 2.5 or `Inf`.
"""
@node struct MultipoleKernel
    ell_r
    ell_theta
    sigma = 0.3
    r_in::Part = nothing
    r_out::Part = nothing
    r_ref::Part = nothing
    n::Int = 16
    nu_r::Float64 = 1.5
    nu_theta::Float64 = 1.5
end

fault(kernel::MultipoleKernel) = @first_error(
    check_radial_range(kernel), check_positive(kernel, :ell_r, :ell_theta, :r_ref),
    negative_field(kernel, :sigma), check_range(:n, kernel.n, 2, MAX_LATENTS),
    get_smoothness_error(kernel.nu_r, "nu_r"), get_smoothness_error(kernel.nu_theta, "nu_theta")
)

"The standard deviation of the coefficients of order `m`, relative to that of the first."
function compute_order_scale(kernel::MultipoleKernel{T}, m::Int) where {T}
    r_ref = kernel.r_ref === nothing ? (kernel.r_in::T + kernel.r_out::T) / 2 : kernel.r_ref::T
    angle, nu = kernel.ell_theta / r_ref, kernel.nu_theta
    log_ratio =
        compute_log_matern_spectrum(m, angle, nu) - compute_log_matern_spectrum(1, angle, nu)
    return exp(log_ratio / 2)
end

"The two curves of each order in turn, from latents `z` of size (2, M, n)."
function build_prior_curves(kernel::MultipoleKernel{T}, z::Array{T, 3}) where {T}
    (; n), inner_radius, outer_radius, count = kernel, kernel.r_in::T, kernel.r_out::T, 2size(z, 2)
    positions = build_uniform_positions(n)
    sorted_latents = T[z[(j ÷ n) + count * (j % n) + 1] for j in 0:(length(z) - 1)]
    draws = compute_matern_draws(
        positions, kernel.ell_r / (outer_radius - inner_radius), sorted_latents, kernel.nu_r
    )
    nodes = convert_to_radii(positions, inner_radius, outer_radius)
    curves = Any[]
    for j in 0:(count - 1)
        scale = kernel.sigma * compute_order_scale(kernel, j ÷ 2 + 1)
        push!(curves, Polyline(nodes, T[scale * draws[j * n + k] for k in 1:n]))
    end
    return curves
end

"""
    Harmonics(c=(), s=(); degree=nothing, form=nothing, re=(), im=(), prior=nothing, z=nothing)

An azimuthal Fourier series. The `"linear"` form is 1 + Σ c[m] cos mθ + s[m] sin mθ. The
`"positive"` form is |h(exp(iθ))|² for the minimum-phase polynomial h whose reflection coefficients
are w tanh|w| / |w|, with w = `re` + i `im`.

# Arguments
- `c=()`, `s=()`: the coefficients of the linear form, each a number or a radial function.
- `degree=nothing`: the highest order; by default the number of coefficients.
- `form=nothing`: `"linear"` or `"positive"`; by default linear if `c` or `s` is given.
- `re=()`, `im=()`: the latents of the positive form, each a number or a radial function.
- `prior=nothing`: a `MultipoleKernel`, which replaces the coefficients.
- `z=nothing`: the prior's latents, of size (2, `degree`, `prior.n`); by default zeros.
"""
@node struct Harmonics <: Azimuthal
    c::Part = ()
    s::Part = ()
    degree::Union{Int, Nothing} = nothing
    form::Union{String, Nothing} = nothing
    re::Part = ()
    im::Part = ()
    prior::Part = nothing
    z::Part = nothing
end

count_entries(@nospecialize(entries)) = entries isa Array ? length(entries)::Int : 1
count_orders((; c, s, re, im)::Harmonics, uses_linear_form::Bool) = uses_linear_form ?
    max(count_entries(c), count_entries(s)) : max(count_entries(re), count_entries(im))
is_linear(harmonics::Harmonics) =
    harmonics.form === nothing ? count_orders(harmonics, true) > 0 : harmonics.form == "linear"
get_degree(harmonics::Harmonics) =
    harmonics.degree === nothing ? count_orders(harmonics, is_linear(harmonics)) : harmonics.degree

function fault(harmonics::Harmonics)
    (; form, prior, z) = harmonics
    form === nothing || form in ("linear", "positive") ||
        return format_violation(:form, form, "\"positive\" or \"linear\"")
    uses_linear_form, degree = is_linear(harmonics), get_degree(harmonics)
    order_count = count_orders(harmonics, uses_linear_form)
    count_orders(harmonics, !uses_linear_form) == 0 ||
        return "c and s belong to the linear form, and re and im to the positive form"
    order_count <= degree ||
        return format_violation(:degree, degree, ">= the number of coefficients, ", order_count)
    if prior !== nothing
        prior isa MultipoleKernel || return format_violation(:prior, prior, "a MultipoleKernel")
        order_count == 0 || return "prior replaces the coefficients, so they must be omitted"
        z === nothing || size(z) == (2, degree, prior.n) ||
            return "z must have the shape (2, degree, prior.n), got $(size(z))"
    end
    return check_range(:degree, degree, 0, MAX_DEGREE)
end

function prepare_azimuthal_curves(harmonics::Harmonics{T}) where {T}
    degree = get_degree(harmonics)
    if harmonics.prior !== nothing
        z = harmonics.z === nothing ? zeros(T, 2, degree::Int, harmonics.prior.n::Int) : harmonics.z
        return build_prior_curves(harmonics.prior, z)::Vector{Any}
    end
    curves = Any[]
    (; c, s, re, im) = harmonics
    for m in 1:degree, entries in (is_linear(harmonics) ? (c, s) : (re, im))
        entry = m > count_entries(entries) ? zero(T) : entries isa Vector{T} ? entries[m] :
            prepare_radial_function(entries isa Array ? entries[m] : entries)
        push!(curves, entry)
    end
    return curves
end

compute_series_columns(harmonics::Harmonics, table::Matrix, degree::Int) =
    is_linear(harmonics) ? table : compute_positive_series(table)

"The degree required on the radial `range`, if orders above `max_order` are negligible."
get_required_degree(harmonics::Harmonics, curves, range, max_order, digits) = get_degree(harmonics)

"""
The phase change (radians) of the coefficients per unit of curve `j`. The positive form has poles
π/4 from real latents.
"""
get_curve_sensitivity(harmonics::Harmonics, j::Int, degree::Int) = is_linear(harmonics) ? 0.0 : 20.0

"Results whose names are known only at run time."
struct DerivedValues
    values::Vector{Pair{Symbol, Float64}}
end

Base.pairs(results::DerivedValues) = results.values

# The latents are an internal coordinate, so results also report the Fourier coefficients.
function compute_derived(harmonics::Harmonics{Float64})
    curves = prepare_azimuthal_curves(harmonics)
    (is_linear(harmonics) || !all(f -> f isa Float64, curves)) && return (;)
    series =
        compute_series_columns(harmonics, tabulate_curves(curves, Float64[]), get_degree(harmonics))
    get_name(j) = Symbol(isodd(j) ? "c" : "s", cld(j, 2))
    return DerivedValues(Pair{Symbol, Float64}[get_name(j) => series[j] for j in eachindex(series)])
end
