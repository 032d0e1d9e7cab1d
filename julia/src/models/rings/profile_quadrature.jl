# Evaluation of radial profiles. Each defines `get_radial_support`, an unnormalised
# `compute_radial_brightness`, and `compute_ring_fluxes`: quadrature radii, and the flux of the ring
# at each on the same scale.

"The number of scale lengths at which an infinite tail is truncated. It omits 2e-9 of the flux."
const TAIL_LENGTHS = 23.0
"The extent of an infinite tail, in scale lengths, for plots and for processes that span it."
const NOMINAL_TAIL_LENGTHS = 10.0

get_edge_cutoff(law::RadialPowerLaw{T}) where {T} =
    law.edge_sigma === nothing ? zero(T) : GAUSSIAN_CUTOFF_SIGMAS * law.edge_sigma::T
pad_radial_range(inner_radius, outer_radius, margin) =
    (max(inner_radius - margin, zero(inner_radius)), outer_radius + margin)

"""
The inner and outer radius of a profile, with an infinite tail truncated after `tail_lengths` scale
lengths.
"""
get_radial_support(ring::ThinRing, tail_lengths) = (ring.radius, ring.radius)
get_radial_support(ring::GaussianRing, tail_lengths) =
    pad_radial_range(ring.radius, ring.radius, GAUSSIAN_CUTOFF_SIGMAS * ring.sigma)
get_radial_support(law::RadialPowerLaw, tail_lengths) =
    pad_radial_range(law.r_in, law.r_out, get_edge_cutoff(law))

function get_radial_support(tail::ExpTail, tail_lengths)
    length_count = min(something(tail.cutoff, tail_lengths), TAIL_LENGTHS)
    return (tail.r_in, tail.r_in + length_count * tail.scale_length)
end

get_radial_support(process::RadialGP, tail_lengths) = (process.r_in, process.r_out)
get_radial_support(gap::Gap, tail_lengths) = get_radial_support(gap.base, tail_lengths)

function get_radial_support(sum::RadialSum{T}, tail_lengths) where {T}
    ranges = NTuple{2, T}[get_radial_support(part, tail_lengths) for part in get_parts(sum)]
    return minimum(first, ranges), maximum(last, ranges)
end

evaluate_unit_gaussian(r, centre, sigma) = exp(((r - centre) / sigma)^2 * -0.5)

evaluate_brightness(ring::GaussianRing, r) = evaluate_unit_gaussian(r, ring.radius, ring.sigma)
evaluate_brightness(tail::ExpTail, r) = exp((tail.r_in - r) / tail.scale_length)

function evaluate_brightness(law::RadialPowerLaw{T}, r) where {T}
    power = exp(law.index * log(r / law.r_out + RADIUS_EPSILON))
    law.edge_sigma === nothing && return power
    width = sqrt(2) * law.edge_sigma::T
    return power * erfc((law.r_in - r) / width) * erfc((r - law.r_out) / width)
end

compute_transmission(gap::Gap, r) = 1 - gap.depth * evaluate_unit_gaussian(r, gap.radius, gap.sigma)

"`plan` with the zones that resolve the shape of a profile."
refine_plan(plan::RadialPlan, ::Profile) = plan
refine_plan(plan::RadialPlan, shape::Union{GaussianRing, Gap}) =
    extend_plan(plan, build_gaussian_zone(shape.radius, shape.sigma))
refine_plan(plan::RadialPlan, tail::ExpTail) =
    extend_plan(plan, (0.0, Inf, 0.7 / primal(tail.scale_length)))

function refine_plan(plan::RadialPlan, law::RadialPowerLaw{T}) where {T}
    law.edge_sigma === nothing && return plan
    sigma = law.edge_sigma::T
    return extend_plan(
        plan, build_gaussian_zone(law.r_in, sigma), build_gaussian_zone(law.r_out, sigma)
    )
end

function integrate_smooth_profile(profile::Profile, plan::RadialPlan, index = nothing)
    radii, fluxes = build_radial_rule(
        get_radial_support(profile, TAIL_LENGTHS)..., refine_plan(plan, profile), index
    )
    return radii, map!((r, area) -> area * evaluate_brightness(profile, r), fluxes, radii, fluxes)
end

compute_ring_fluxes(ring::ThinRing{T}, ::RadialPlan) where {T} = (T[ring.radius], T[1])
compute_ring_fluxes(ring::GaussianRing, plan::RadialPlan) = integrate_smooth_profile(ring, plan)
compute_ring_fluxes(law::RadialPowerLaw, plan::RadialPlan) =
    integrate_smooth_profile(law, plan, law.index)

function compute_ring_fluxes(tail::ExpTail{T}, plan::RadialPlan) where {T}
    (plan.count == 0 || tail.cutoff !== nothing) && return integrate_smooth_profile(tail, plan)
    nodes, weights = get_laguerre_rule(plan.count)
    radii = convert_to_radii(nodes, tail.r_in, tail.r_in + tail.scale_length)
    return radii, T[tail.scale_length * weights[k] * radii[k] for k in eachindex(radii)]
end

function compute_ring_fluxes(gap::Gap{T}, plan::RadialPlan) where {T}
    radii, fluxes = compute_ring_fluxes(gap.base, refine_plan(plan, gap))::NTuple{2, Vector{T}}
    return radii, map!((r, x) -> x * compute_transmission(gap, r), fluxes, radii, fluxes)
end

"Scale `fluxes` so that they sum to `total_flux`."
function normalize_fluxes!(fluxes::Vector{T}, total_flux = 1) where {T}
    total = zero(T)
    for x in fluxes
        total += x
    end
    throw_if_invalid(
        check_value(0 < total < Inf, "a radial profile's flux", total, "finite and > 0")
    )
    scale = total_flux / total
    return map!(x -> x * scale, fluxes, fluxes)
end

function compute_ring_fluxes(sum::RadialSum{T}, plan::RadialPlan) where {T}
    radii, fluxes = T[], T[]
    for part in get_parts(sum)
        part_radii, part_fluxes = compute_ring_fluxes(part, plan)::NTuple{2, Vector{T}}
        append!(radii, part_radii)
        append!(fluxes, normalize_fluxes!(part_fluxes, get_weight(part, T)))
    end
    return radii, fluxes
end

"The logarithm of the profile at its nodes."
function prepare_radial_function(process::RadialGP{T}, count::Int = 0) where {T}
    z = get_latents(process, T, count > 0 ? count : 64)
    count in (0, length(z)) || throw_input_error(
        "a RadialGP needs one latent for each ring, but z has ", length(z), " and n_r is ", count
    )
    positions = Float64[(x + 1) / 2 for x in get_gauss_legendre_rule(length(z))[1]]
    return build_process_polyline(process, positions, z)
end

function compute_ring_fluxes(process::RadialGP{T}, plan::RadialPlan) where {T}
    log_profile = prepare_radial_function(process, plan.count)
    n, max_log = length(log_profile.nodes), maximum(primal, log_profile.values)
    if plan.rendering
        zone = (0.0, Inf, 4n / primal(process.r_out - process.r_in))
        radii, areas = build_radial_rule(process.r_in, process.r_out, extend_plan(plan, zone))
        map!((r, area) -> area * exp(evaluate_curve(log_profile, r) - max_log), areas, radii, areas)
        return radii, areas
    end
    phase = compute_fringe_phase(process, plan)
    2n >= estimate_wave_degree(phase, 6) || throw_input_error(
        "the ", n, " nodes of a RadialGP cannot resolve the fringes of these baselines: set n_r=",
        suggest_node_count(process, plan), " with as many latents, or narrow the radial range"
    )
    weights, half_width = get_gauss_legendre_rule(n)[2], (process.r_out - process.r_in) / 2
    (; nodes, values) = log_profile
    return nodes, T[half_width * weights[k] * nodes[k] * exp(values[k] - max_log) for k in 1:n]
end

"Half the phase change (radians) of the fringes across `profile`."
function compute_fringe_phase(profile::Profile, plan::RadialPlan)
    inner_radius, outer_radius = get_nominal_support(profile)
    rate = 2π * plan.frequency
    for (f, radians) in plan.heights
        rate += radians * compute_max_derivative(f, inner_radius, outer_radius)::Float64
    end
    return inner_radius < outer_radius ? rate * (outer_radius - inner_radius) / 2 : 0.0
end

get_nominal_support(profile::Profile) = map(
    primal, get_radial_support(profile, NOMINAL_TAIL_LENGTHS)::NTuple{2, Any}
)::NTuple{2, Float64}

"A number of nodes with which one rule resolves the fringes and the shape of `profile`."
function suggest_node_count(profile::Profile, plan::RadialPlan)
    inner_radius, outer_radius = get_nominal_support(profile)
    rate = maximum(last, (refine_plan(plan, profile)::RadialPlan).zones; init = 0.0)
    phase = compute_fringe_phase(profile, plan)
    is_infinite = profile isa ExpTail && profile.cutoff === nothing
    total_phase = phase + rate * (outer_radius - inner_radius) / 2
    required_count = is_infinite ? min(3.2phase + 16, MAX_LAGUERRE_NODES - 7) :
        max(phase + 12, estimate_wave_degree(total_phase, 6) / 2)
    return 8ceil(Int, min(required_count, 1.0e9) / 8)
end

suggest_node_count(gap::Gap, plan::RadialPlan) =
    suggest_node_count(gap.base, refine_plan(plan, gap))::Int
suggest_node_count(sum::RadialSum, plan::RadialPlan) =
    maximum(part -> suggest_node_count(part, plan)::Int, get_parts(sum))

compute_radial_brightness(profile::Profile, radii::Vector{Float64}) =
    evaluate_on_support(r -> evaluate_brightness(profile, r), profile, radii)
compute_radial_brightness(::ThinRing, ::Vector{Float64}) =
    throw_input_error("a ThinRing has no finite brightness; use a GaussianRing")

function compute_radial_brightness(gap::Gap, radii::Vector{Float64})
    base_brightness = compute_radial_brightness(gap.base, radii)::Vector{Float64}
    return base_brightness .* compute_transmission.(Ref(gap), radii)
end

function compute_radial_brightness(process::RadialGP, radii::Vector{Float64})
    log_profile = prepare_radial_function(process)
    max_log = maximum(log_profile.values)
    return evaluate_on_support(r -> exp(evaluate_curve(log_profile, r) - max_log), process, radii)
end

function compute_radial_brightness(sum::RadialSum, radii::Vector{Float64})
    total = zeros(length(radii))
    for part in get_parts(sum)
        total .+= get_weight(part, Float64) .* compute_normalized_brightness(part, radii)
    end
    return total
end

"`f` at each of `radii` within the support of `profile`, and zero elsewhere."
function evaluate_on_support(f::F, profile::Profile, radii::Vector{Float64}) where {F}
    inner_radius, outer_radius = get_radial_support(profile, TAIL_LENGTHS)
    return Float64[inner_radius <= r <= outer_radius ? f(r) : 0.0 for r in radii]
end

"The brightness of `profile` at `radii`, scaled so that ∫ I r dr = 1."
function compute_normalized_brightness(@nospecialize(profile), radii::Vector{Float64})
    total = sum(compute_ring_fluxes(profile, RadialPlan())[2]::Vector{Float64})
    return compute_radial_brightness(profile, radii)::Vector{Float64} ./ total
end
