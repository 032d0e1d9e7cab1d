# Thermal emission of rings whose temperature and optical depth are powers of the radius. The flux
# per unit ln r is smooth for any wavelength and opacity, so a polynomial in ln r represents it.

"""
An annulus that spans `log_ratio` in ln r from `inner_radius`, where it has this `temperature` and,
for unit opacity, the optical `depth` along the line of sight. A position is a fraction of that
span.
"""
struct TemperatureLaw{T}
    inner_radius::T
    log_ratio::T
    temperature::T
    t_index::T
    depth::T
    tau_index::T
end

get_primal_law(law::TemperatureLaw) =
    TemperatureLaw(ntuple(k -> primal(getfield(law, k)), Val(6))...)

get_radius(law::TemperatureLaw, position::Float64) =
    law.inner_radius * exp(law.log_ratio * position)

"The part of `law` between the positions `start` and `stop`."
function restrict_law(law::TemperatureLaw{T}, start::Float64, stop::Float64) where {T}
    (; log_ratio, t_index, tau_index), shift = law, law.log_ratio * start
    return TemperatureLaw{T}(
        get_radius(law, start), log_ratio * (stop - start), law.temperature * exp(t_index * shift),
        t_index, law.depth * exp(tau_index * shift), tau_index
    )
end

const EMISSIVITY_SERIES = ntuple(k -> (-1.0)^(k - 1) / factorial(k), 6)

"The intensity at `ratio` times a reference temperature, over that of an opaque ring at it."
@inline function compute_relative_intensity(ratio, depth, x::Float64, decay::Float64)
    thin_emissivity = depth * @inline(evalpoly(depth, EMISSIVITY_SERIES))
    emissivity = ifelse(primal(depth) < 0.01, thin_emissivity, 1 - fast_exp(-depth))
    return compute_planck_contrast(ratio, x, decay) * emissivity
end

"Rings with these `areas`, `ratios` to a reference temperature, and `depths` for unit opacity."
struct ThermalRings{T}
    areas::Vector{T}
    ratios::Vector{T}
    depths::Vector{T}
end

"""
Divide `fluxes[c, k]` by its sum over the rings k. Returns the quotients, by ring first, and the
sums.
"""
function normalize_ring_spectra(fluxes::StridedRows{T}, n_rings::Int, arena::BufferArena) where {T}
    n = fluxes.stride
    result = acquire_buffer!(arena, T, (n_rings + 1) * n)
    totals = StridedRows(result, n_rings * n, 0)
    fill!(view(result, (n_rings * n + 1):length(result)), zero(T))
    for k in 0:(n_rings - 1)
        @simd ivdep for c in 1:n
            totals[c, 0] += fluxes[c, k]
        end
    end
    for c in 1:n
        scale = inv(totals[c, 0])
        @inbounds for k in 1:n_rings
            result[(c - 1) * n_rings + k] = scale * fluxes[c, k - 1]
        end
    end
    return result
end

"""
Each ring's fraction of the flux in each channel, followed by the relative flux of each channel. A
channel has an opacity, and `x` = hc/λkT at the reference temperature. It is recorded as one rule.
"""
function compute_ring_spectra(
        (; areas, ratios, depths)::ThermalRings{T}, opacities::Vector{T}, x::Vector{Float64},
        arena::BufferArena
    ) where {T}
    n, decay = length(x), fast_exp.(.-x)
    fluxes = StridedRows(acquire_buffer!(arena, T, n * length(areas)), 0, n)
    for k in eachindex(areas)
        area, ratio, depth = areas[k], ratios[k], depths[k]
        @inbounds @simd ivdep for c in 1:n
            fluxes[c, k - 1] =
                area * compute_relative_intensity(ratio, depth * opacities[c], x[c], decay[c])
        end
    end
    return normalize_ring_spectra(fluxes, length(areas), arena)
end

function compute_ring_spectra(
        (; areas, ratios, depths)::ThermalRings{Tracked}, opacities::Vector{Tracked},
        x::Vector{Float64}, arena::BufferArena
    )
    n, n_rings, decay = length(x), length(areas), fast_exp.(.-x)
    opacity_values = get_primals(arena, opacities)
    fluxes, ratio_partials, depth_partials =
        ntuple(_ -> StridedRows(acquire_buffer!(arena, Float64, n * n_rings), 0, n), Val(3))
    for k in 0:(n_rings - 1)
        area, ratio, depth = primal(areas[k + 1]), primal(ratios[k + 1]), primal(depths[k + 1])
        @inbounds @simd ivdep for c in 1:n
            duals = seed_sparse_duals((ratio, depth * opacity_values[c]))
            flux = area * compute_relative_intensity(duals..., x[c], decay[c])
            fluxes[c, k], (ratio_partials[c, k], depth_partials[c, k]) = flux.value, flux.partials
        end
    end
    result = normalize_ring_spectra(fluxes, n_rings, arena)
    return record_tracked_array(result, find_tape(areas, ratios, depths, opacities)) do result_bar
        scales, offsets, opacities_bar = ntuple(_ -> acquire_zeros!(arena, Float64, n), Val(3))
        @inbounds for c in 1:n
            range, scale = get_chunk_range(c, n_rings), inv(result[n_rings * n + c])
            mean_bar = dot_simd(view(result_bar, range), view(result, range))
            scales[c], offsets[c] = scale, result_bar[n_rings * n + c] - scale * mean_bar
        end
        for k in 0:(n_rings - 1)
            depth, log_area_bar, ratio_bar, depth_bar = primal(depths[k + 1]), 0.0, 0.0, 0.0
            @inbounds @simd ivdep for c in 1:n
                flux_bar = muladd(result_bar[(c - 1) * n_rings + k + 1], scales[c], offsets[c])
                product_bar = flux_bar * depth_partials[c, k]
                log_area_bar = muladd(flux_bar, fluxes[c, k], log_area_bar)
                ratio_bar = muladd(flux_bar, ratio_partials[c, k], ratio_bar)
                depth_bar = muladd(product_bar, opacity_values[c], depth_bar)
                opacities_bar[c] = muladd(product_bar, depth, opacities_bar[c])
            end
            add_adjoint!(areas[k + 1], log_area_bar / primal(areas[k + 1]))
            add_adjoint!(ratios[k + 1], ratio_bar), add_adjoint!(depths[k + 1], depth_bar)
        end
        add_adjoint!(opacities, opacities_bar)
    end
end

"""
Integrate `law` by the rule with these `positions` and `weights`. Returns each ring's fraction of
the flux at each of `wavelengths`, and ∫ I_λ r dr there (mas² W m⁻² µm⁻¹ sr⁻¹).
"""
function integrate_law(
        law::TemperatureLaw{T}, positions::Vector{Float64}, weights::Vector{Float64},
        wavelengths::Vector{Float64}, opacities::Vector{T}, arena::BufferArena
    ) where {T}
    (; log_ratio, t_index) = law
    function compute_power(scale::T, index::T)
        rate = index * log_ratio
        return T[scale * exp(rate * position) for position in positions]
    end
    temperatures = compute_power(law.temperature, t_index)
    # Intensities are relative to the hottest ring's, so that the fractions never underflow.
    max_temperature = maximum(primal, temperatures)
    areas = compute_power(law.inner_radius^2 * log_ratio, T(2))
    rings = ThermalRings(
        map!(*, areas, areas, weights), map!(t -> t / max_temperature, temperatures, temperatures),
        compute_power(law.depth, law.tau_index)
    )
    x = SECOND_RADIATION_CONSTANT ./ (wavelengths .* max_temperature)
    spectra, count = compute_ring_spectra(rings, opacities, x, arena), length(positions) * length(x)
    planck = compute_planck.(wavelengths, max_temperature)
    return view(spectra, 1:count), T[planck[c] * spectra[count + c] for c in eachindex(x)]
end

"The `n`-point Gauss-Legendre rule on [0, 1]."
function build_unit_rule(n::Int)
    nodes, weights = get_gauss_legendre_rule(n)
    return (nodes .+ 1) ./ 2, weights ./ 2
end

# Below the first optical depth a profile has the optically thin shape, and above the second the
# opaque one.
const THIN_DEPTH, OPAQUE_DEPTH = 1.0e-3, 30.0

"Pairs of a wavelength and an opacity, whose profiles bracket those of all channels."
function choose_probe_channels(
        law::TemperatureLaw{Float64}, wavelengths::Vector{Float64}, opacities::Vector
    )
    min_depth, max_depth = minmax(law.depth, law.depth * exp(law.tau_index * law.log_ratio))
    low, high = clamp.(extrema(primal, opacities), THIN_DEPTH / max_depth, OPAQUE_DEPTH / min_depth)
    step_count = ceil(Int, min(log(high / low) / 2, 16))
    probes = Float64[low * (high / low)^(k / max(step_count, 1)) for k in 0:step_count]
    min_wavel, max_wavel = extrema(wavelengths)
    return Float64[wavel for wavel in (min_wavel, max_wavel) for _ in probes], vcat(probes, probes)
end

const SCAN_POSITIONS = build_uniform_positions(25)

"The positions between which `law` emits all but 10^-(`digits` + 1) of the flux of every probe."
function find_emitting_range(
        law::TemperatureLaw{Float64}, probes::NTuple{2, Vector{Float64}}, digits::Int,
        arena::BufferArena
    )
    start, stop, n, threshold = 0.0, 1.0, length(SCAN_POSITIONS), exp10(-digits - 2)
    while true
        fractions, width = integrate_law(
                restrict_law(law, start, stop), SCAN_POSITIONS, ones(n), probes..., arena
            )[1], stop - start
        is_emitting(k) = any(i -> !(fractions[i] < threshold), k:n:length(fractions))
        low = SCAN_POSITIONS[max(findfirst(is_emitting, 1:n)::Int - 1, 1)]
        high = SCAN_POSITIONS[min(findlast(is_emitting, 1:n)::Int + 1, n)]
        start, stop = start + low * width, stop - (1 - high) * width
        (high - low > 0.5 || width < 1.0e-6) && return start, stop
    end
    return
end

const MAX_BASIS_COUNT = 16BASIS_LANES

"The number of Legendre polynomials in ln r that represent the profile of every probe."
function choose_basis_count(
        law::TemperatureLaw{Float64}, probes::NTuple{2, Vector{Float64}}, digits::Int,
        arena::BufferArena
    )
    # The omitted terms are smaller than the last two, and they oscillate, so V is more accurate.
    tolerance = min(50exp10(-digits), 1.0e-6)
    for n in BASIS_LANES:BASIS_LANES:MAX_BASIS_COUNT
        fractions = integrate_law(law, build_unit_rule(n)..., probes..., arena)[1]
        legendre = tabulate_legendre(get_gauss_legendre_rule(n)[1], ones(n), n)
        is_resolved = all(eachindex(probes[1])) do probe
            profile = view(fractions, get_chunk_range(probe, n))
            sum(p -> (2p - 1) * abs(dot_simd(profile, view(legendre, :, p))), (n - 1):n) < tolerance
        end
        is_resolved && return n
    end
    return throw_input_error(
        "the radial profile of a TemperatureDisk needs more than ", MAX_BASIS_COUNT,
        " terms; reduce r_out / r_in, abs(t_index) or abs(tau_index)"
    )
end

"""
The Lagrange polynomials of the `n`-point Gauss-Legendre rule (rows) at `positions` in [0, 1], each
scaled to unit integral.
"""
function tabulate_radial_basis(n::Int, positions::Vector{Float64})
    at_nodes = tabulate_legendre(get_gauss_legendre_rule(n)[1], ones(n), n)
    at_positions = tabulate_legendre(2 .* positions .- 1, ones(length(positions)), n)
    basis = Matrix{Float64}(undef, n, length(positions))
    return multiply!(basis, at_nodes .*= (1:2:(2n - 1))', at_positions')
end

# As a curve of a `RadialPlan`, a law is the angle θ of its positions (1 - cos θ)/2, in which a
# polynomial oscillates uniformly.
function compute_max_derivative(law::TemperatureLaw{Float64}, a::Float64, b::Float64)
    compute_angle(r) = acos(clamp(1 - 2log(r / law.inner_radius) / law.log_ratio, -1, 1))
    return (compute_angle(b) - compute_angle(a)) / (b - a)
end
