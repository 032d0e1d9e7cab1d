"""
    MultipoleDisk(profile, harmonics=nothing, height=nothing, inc=0.0, pa=0.0, blur_fwhm=nothing,
                  flux=1.0, dra=0.0, ddec=0.0, n_r=nothing, spectral_index=nothing, wavel0=nothing)

A radial profile times an azimuthal factor, on a surface above an inclined plane.

# Arguments
- `profile`: a radial profile, such as a `GaussianRing`.
- `harmonics=nothing`: the azimuthal factor, a `Harmonics` or a `VonMises`.
- `height=nothing`: the surface, a `Cone` or a `PowerLawHeight`; by default flat.
- `inc=0.0`: the inclination (degrees); 0 is face-on.
- `pa=0.0`: the position angle of the major axis (degrees).
- `blur_fwhm=nothing`: the FWHM of a Gaussian blur in the plane (mas), >= 0.
$PLACEMENT_DOC
- `n_r=nothing`: the number of rings; by default chosen from the parameters and the baselines.
- `spectral_index=nothing`: α, a number or a radial function. Each ring's flux is ∝ (λ /
  `wavel0`)^α, and `flux` must be a number.
- `wavel0=nothing`: the reference wavelength (m), which `spectral_index` requires.
"""
@shape struct MultipoleDisk
    profile::Part
    harmonics::Part = nothing
    height::Part = nothing
    inc = 0.0
    pa = 0.0
    blur_fwhm::Part = nothing
    _
    n_r::Union{Int, Nothing} = nothing
    spectral_index::Part = nothing
    wavel0::Part = nothing
end

get_blur_fwhm(disk::MultipoleDisk{T}) where {T} =
    disk.blur_fwhm === nothing ? zero(T) : disk.blur_fwhm::T

check_harmonics(@nospecialize(harmonics)) =
    check_type(:harmonics, harmonics, Union{Nothing, Azimuthal}, "a Harmonics or a VonMises")

fault(disk::MultipoleDisk) = @first_error(
    check_harmonics(disk.harmonics),
    check_type(:height, disk.height, Union{Nothing, Height}, "a Cone or a PowerLawHeight"),
    check_value(!(get_blur_fwhm(disk) < 0), :blur_fwhm, get_blur_fwhm(disk), ">= 0"),
    disk.spectral_index === nothing ? nothing : check_spectral_index(disk),
    check_type(:profile, disk.profile, Profile, "a radial profile"),
    check_range(:n_r, disk.n_r, 1, MAX_RINGS)
)

function check_spectral_index(disk::MultipoleDisk{T}) where {T}
    (; spectral_index, wavel0, flux) = disk
    is_curve = spectral_index isa Union{T, RadialFunction}
    has_wavel0 = wavel0 isa T && wavel0 > 0
    return @first_error(
        check_value(is_curve, :spectral_index, spectral_index, "a number or a radial function"),
        check_value(has_wavel0, :wavel0, wavel0, "> 0 (m) if spectral_index is set"),
        check_type(:flux, flux, T, "a number (the flux at wavel0) if spectral_index is set")
    )
end

get_rotation_fields(::MultipoleDisk) = [:pa]

"Whether the azimuthal factor is >= 0 for all values of its parameters."
is_always_positive(@nospecialize(harmonics)) = harmonics === nothing ||
    (harmonics isa VonMises ? harmonics.degree === nothing : !is_linear(harmonics))

get_unphysical_reason(disk::MultipoleDisk) =
    is_always_positive(disk.harmonics) ? nothing : check_min_brightness(min_intensity(disk))

"""
    min_intensity(disk, n_theta=720) -> Float64

Return the minimum, over all rings and azimuths, of the brightness relative to its ring's mean.

# Arguments
- `disk`: a `MultipoleDisk`.
- `n_theta=720`: the number of azimuths to sample.
"""
function min_intensity(disk::MultipoleDisk, n_theta::Int = 720)
    disk.harmonics === nothing && return 1.0
    valid_disk, plan = promote_and_validate(disk), RadialPlan(0.0, 9, something(disk.n_r, 0))
    radii = compute_ring_fluxes(valid_disk.profile, plan)[1]::Vector{get_number_type(valid_disk)}
    return compute_min_brightness(evaluate_series(valid_disk.harmonics, radii), n_theta)
end

"""
The columns c₁, s₁, c₂, … of `harmonics` at `radii`, independent of the baselines; one column if
none varies.
"""
function evaluate_series(@nospecialize(harmonics::Azimuthal), radii::Vector{T}) where {T}
    curves, range = prepare_azimuthal_curves(harmonics)::Vector{Any}, extrema(primal, radii)
    degree = get_required_degree(harmonics, curves, range, Inf, 9)
    return compute_series_columns(harmonics, tabulate_curves(curves, radii), degree)::Matrix{T}
end

"""
The highest order that contributes for a ring of `radius` (mas), up to `frequency` (cycles per mas).
"""
function compute_max_order(radius::Float64, frequency::Float64, context::Context)
    context.rendering && return Float64(MAX_DEGREE)
    return estimate_wave_degree(2π * radius * frequency, get_required_digits(context))
end

"""
Add the curves of `harmonics` to `plan`, for rings in the radial `range`. Returns them and the
degree of the series.
"""
function plan_harmonics!(
        plan::RadialPlan, @nospecialize(harmonics), range::NTuple{2, Float64}, context::Context{T}
    ) where {T}
    harmonics === nothing && return Any[], 0
    curves = prepare_azimuthal_curves(harmonics)::Vector{Any}
    max_order = compute_max_order(range[2], plan.frequency, context)
    degree = get_required_degree(harmonics, curves, range, max_order, plan.digits + 1)::Int
    for (j, f) in enumerate(curves)
        f isa T || add_resolution_constraint!(
            plan, f, get_curve_sensitivity(harmonics, j, degree)::Float64
        )
    end
    return curves, degree
end

"The `harmonics` of a `RingStack` at `radii`, from the results of `plan_harmonics!`."
function compute_ring_series(
        @nospecialize(harmonics), curves::Vector{Any}, radii::Vector{T}, degree::Int
    ) where {T}
    harmonics === nothing && return Matrix{T}(undef, 0, 1)
    return compute_series_columns(harmonics, tabulate_curves(curves, radii), degree)::Matrix{T}
end

"The rings of `disk`, with their fluxes at `wavel0`. `index` is the curve of its spectral index."
function build_disk_rings(
        disk::MultipoleDisk{T}, @nospecialize(index), view::RingView{T}, context::Context{T}
    ) where {T}
    (; profile, harmonics), plan = disk, RadialPlan(view.frequency, disk.n_r, context)
    range = harmonics === nothing ? (0.0, 0.0) :
        primal.(get_radial_support(profile, TAIL_LENGTHS)::NTuple{2, T})
    curves, degree = plan_harmonics!(plan, harmonics, range, context)
    if index !== nothing
        wavel0 = primal(disk.wavel0::T)
        add_resolution_constraint!(
            plan, index, maximum(wavel -> abs(log(wavel / wavel0)), context.wavelengths)
        )
    end
    height = disk.height === nothing ? nothing : prepare_radial_function(disk.height)
    sin_inc = height === nothing ? zero(T) : sincos_degrees(disk.inc)[1]
    if height !== nothing
        # An in-plane blur attenuates the fringes less along the minor axis.
        frequency = compute_sky_frequency(
            context, primal(get_blur_fwhm(disk)) * abs(primal(view.axis_ratio))
        )
        add_height_constraint!(plan, height, 2π * abs(primal(sin_inc)) * frequency)
    end
    radii, fluxes = compute_ring_fluxes(profile, plan)::NTuple{2, Vector{T}}
    center_offsets = height === nothing ? T[] :
        T[sin_inc * h for h in evaluate_at_radii(height, radii)::Vector{T}]
    series = compute_ring_series(harmonics, curves, radii, degree)
    return RingStack(radii, normalize_fluxes!(fluxes), center_offsets, series)
end

function lower(disk::MultipoleDisk{T}, context::Context{T}) where {T}
    view = build_inclined_view(disk.inc, disk.pa, get_blur_fwhm(disk), context)
    index = disk.spectral_index === nothing ? nothing : prepare_radial_function(disk.spectral_index)
    stack = build_disk_rings(disk, index, view, context)
    index === nothing && return Emission(build_ring_leaf(stack, view, context))
    log_reference = log(disk.wavel0::T)
    if index isa T
        fluxes = T[exp(index * (log(wavel) - log_reference)) for wavel in context.wavelengths]
        return Emission([build_ring_leaf(stack, view, context)], fluxes)
    end
    return lower_chromatic_rings(
        stack, evaluate_at_radii(index, stack.radii)::Vector{T}, log_reference, view, context
    )
end

const MAX_SPECTRAL_LAYERS = 64

"""
The values of log λ at which to lower rings whose spectral indices differ from their midpoint by up
to `index_spread`.
"""
function choose_spectral_nodes(log_wavelengths::Vector{Float64}, index_spread::Float64, digits::Int)
    low, high = extrema(log_wavelengths)
    half_range, count, error = index_spread * (high - low) / 2, 1, 2.0
    while (error *= half_range / 2count) * exp(2half_range) > exp10(-digits) || count < 2
        (count += 1) >= length(log_wavelengths) && return log_wavelengths
    end
    count < length(log_wavelengths) || return log_wavelengths
    count <= MAX_SPECTRAL_LAYERS || throw_input_error(
        "spectral_index spans ", 2index_spread, " across the disc, which needs ", count,
        " spectral layers in this band; the limit is ", MAX_SPECTRAL_LAYERS
    )
    return Float64[(low + high + (high - low) * cospi((j - 0.5) / count)) / 2 for j in 1:count]
end

"A leaf for the rings at each of a few wavelengths, between which their flux is interpolated."
function lower_chromatic_rings(
        stack::RingStack{T}, indices::Vector{T}, log_reference::T, view::RingView{T},
        context::Context{T}
    ) where {T}
    log_wavelengths, (min_index, max_index) = log.(context.wavelengths), extrema(primal, indices)
    mid_index = (min_index + max_index) / 2
    index_spread = (max_index - min_index) / 2
    nodes = choose_spectral_nodes(log_wavelengths, index_spread, get_required_digits(context))
    leaves, total = Leaf{T}[], zeros(T, length(log_wavelengths))
    for (j, node) in enumerate(nodes)
        log_ratio = node - log_reference
        ring_fluxes = T[
            weight * exp((index - mid_index) * log_ratio)
                for (weight, index) in zip(stack.weights, indices)
        ]
        layer_flux = sum(ring_fluxes)
        layer_weights =
            T[layer_flux * evaluate_lagrange_basis(nodes, j, x) for x in log_wavelengths]
        total = map_spectra(+, total, layer_weights)
        layer = RingStack(
            stack.radii, normalize_fluxes!(ring_fluxes), stack.center_offsets, stack.harmonics
        )
        push!(leaves, Leaf(build_ring_leaf(layer, view, context); weight = layer_weights))
    end
    map!(leaf -> Leaf(leaf; weight = map_spectra(/, leaf.weight, total)), leaves, leaves)
    fluxes =
        T[total[k] * exp(mid_index * (x - log_reference)) for (k, x) in enumerate(log_wavelengths)]
    return Emission(leaves, fluxes)
end

"""
    radial_profile(disk, radii) -> Vector

Return the azimuthal mean I of the brightness, before any blur and at `wavel0`, normalised so that
∫ 2πr I dr = 1.

# Arguments
- `disk`: a `MultipoleDisk`.
- `radii`: the radii (mas).
"""
radial_profile(disk::MultipoleDisk, radii::AbstractVector{<:Real}) =
    compute_normalized_brightness(promote_and_validate(disk.profile), Vector{Float64}(radii)) ./ 2π

"""
    suggest_n_r(disk, frequency) -> Int

Return an `n_r` that resolves the radial profile and its fringes.

# Arguments
- `disk`: a `MultipoleDisk`.
- `frequency`: the highest spatial frequency (cycles per mas).
"""
function suggest_n_r(disk::MultipoleDisk, frequency::Real)
    (; profile, height, inc) = promote_and_validate(disk)
    plan = RadialPlan(Float64(frequency))
    height === nothing || add_height_constraint!(
        plan, prepare_radial_function(height), 2π * frequency * abs(sincos_degrees(inc)[1])
    )
    return suggest_node_count(profile, plan)::Int
end

"Rings with explicit radii and fluxes, for `multipole_disk_cvis`."
struct ExplicitRings
    stack::RingStack{Float64}
    inc::Float64
    pa::Float64
    blur_fwhm::Float64
end

compute_emission((; stack, inc, pa, blur_fwhm)::ExplicitRings, context::Context) =
    Emission(build_ring_leaf(stack, build_inclined_view(inc, pa, blur_fwhm, context), context))

"""
    multipole_disk_cvis(u, v, r, w; inc=0, pa=0, blur_fwhm=0, c, s, height) -> Vector{Complex}

Return the visibility of a stack of thin rings.

# Arguments
- `u`, `v`: the baseline's East and North components (wavelengths).
- `r`, `w`: the radius (mas) and the relative flux of each ring.
- `inc=0`, `pa=0`: the inclination, and the position angle of the major axis (degrees).
- `blur_fwhm=0`: the FWHM of a Gaussian blur in the rings' plane (mas).
- `c`, `s`: the cosine and sine coefficients, with a row for each order and a column for each ring;
  by default none.
- `height`: the height of each ring (mas); by default zero.
"""
function multipole_disk_cvis(
        u, v, r, w; inc = 0.0, pa = 0.0, blur_fwhm = 0.0, c = zeros(0, length(r)), s = zero(c),
        height = Float64[]
    )
    n = length(r)
    n > 0 && size(w) == (n,) && length(height) in (0, n) || throw_input_error(
        "r, w and height must have one entry for each ring, got lengths ", length.((r, w, height))
    )
    size(c) == size(s) == (size(c, 1), n) || throw_input_error(
        "c and s must both have a row for each order and a column for each ring, got sizes ",
        size(c), " and ", size(s)
    )
    throw_if_invalid(check_range("the number of orders in c and s", size(c, 1), 0, MAX_DEGREE))
    validate_column(>=(0), :r, Vector{Float64}(r), ">= 0")
    throw_if_invalid(check_value(blur_fwhm >= 0, :blur_fwhm, blur_fwhm, ">= 0"))
    series = Float64[(isodd(j) ? c : s)[cld(j, 2), k] for j in 1:2size(c, 1), k in 1:n]
    center_offsets = Float64[sind(inc) * h for h in height]
    stack =
        RingStack(Vector{Float64}(r), normalize_fluxes!(Vector{Float64}(w)), center_offsets, series)
    result = Vector{ComplexF64}(undef, length(u))
    fill_visibilities!(result, ExplicitRings(stack, inc, pa, blur_fwhm), u, v, [1.0], [0.0], [NaN])
    return result
end
