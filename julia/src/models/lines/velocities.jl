# The velocity field of a `LineDisk`, and the radial rule that resolves it. Speeds are in km/s.

"""
The laws of rotation and outflow. Within `min_radius` the speeds and the local width are constant,
because a power law diverges at the centre.
"""
struct VelocityLaw{T}
    v_in::T
    r_in::T
    beta::T
    v_0::T
    v_inf::T
    gamma::T
    min_radius::T
end

"For a profile that reaches the centre, `r_in` over the `min_radius` of its law."
const CORE_RADIUS_RATIO = 16
const NEGLIGIBLE_CORE_FLUX = 1.0e-10

"The radius within which `profile` has a negligible fraction of its flux."
function find_negligible_radius(@nospecialize(profile), ::Type{T}) where {T}
    radii, fluxes = compute_ring_fluxes(profile, RadialPlan())::NTuple{2, Vector{T}}
    radii, fluxes = primal.(radii), primal.(fluxes)
    order = sortperm(radii)
    count = searchsortedlast(cumsum(fluxes[order]), NEGLIGIBLE_CORE_FLUX * sum(fluxes))
    return count == 0 ? 0.0 : radii[order[count]]
end

function VelocityLaw(@nospecialize(disk), ::Type{T} = get_number_type(disk)) where {T}
    inner_radius, outer_radius = get_radial_support(disk.profile, TAIL_LENGTHS)::NTuple{2, T}
    r_in = disk.r_in::T
    min_radius = inner_radius >= r_in ? zero(T) : T(find_negligible_radius(disk.profile, T))
    if iszero(primal(inner_radius))
        core_radius = (0 < outer_radius < r_in ? outer_radius : r_in) / CORE_RADIUS_RATIO
        min_radius = max(min_radius, core_radius)
    end
    return VelocityLaw{T}(disk.v_in, r_in, disk.beta, disk.v_0, disk.v_inf, disk.gamma, min_radius)
end

"The speeds of rotation and of outflow at `radius` (mas)."
@inline function compute_speeds(law::VelocityLaw{T}, radius::T) where {T}
    ratio = law.r_in / max(radius, law.min_radius)
    rotation = law.v_in * fast_exp(-law.beta * fast_log(ratio))
    ratio < 1 && is_nontrivial((law.v_0, law.v_inf)) || return rotation, law.v_0
    return rotation, law.v_0 + (law.v_inf - law.v_0) * fast_exp(law.gamma * fast_log(1 - ratio))
end

"The signed speed at `radius` (mas), and the azimuth (turns) at which it recedes fastest."
@inline function compute_polar_velocity(law::VelocityLaw{T}, radius::T) where {T}
    rotation, outflow = compute_speeds(law, radius)
    is_nontrivial((outflow,)) || return rotation, zero(T)
    rotation += 1.0e-30  # gives gas at rest a direction
    return sqrt(rotation^2 + outflow^2), fast_atan(outflow, rotation) / 2π
end

"The FWHM of the local line profile of `disk` at `radii` (mas)."
function compute_local_widths(@nospecialize(disk), law::VelocityLaw{T}, radii::Vector{T}) where {T}
    widths = evaluate_at_radii(disk.width, T[max(r, law.min_radius) for r in radii])::Vector{T}
    k = findfirst(width -> !(0 < primal(width) < Inf), widths)
    k === nothing || throw_input_error(
        "LineDisk: width must be finite and > 0, got ", primal(widths[k]), " km/s at the radius ",
        primal(radii[k]), " mas"
    )
    return widths
end

const MAX_ZONE_RATIO = 5      # of the radii at the ends of a zone
const WIND_GRADING_RATIO = 8  # of their distances from `r_in`, where the outflow law is singular
const ZONE_STEP_COUNT = 6
const ZONE_FRACTIONS = [sinpi(k / 2ZONE_STEP_COUNT)^2 for k in 0:ZONE_STEP_COUNT]

"""
The velocity field at the Chebyshev points of radial zones, which lie between `edges` and cover the
profile's `support`. `velocities` are the projected rotation and outflow, and `sigmas` the local σ.
`wind_radius` is where the outflow law is singular, or 0.
"""
struct VelocitySurvey
    support::NTuple{2, Float64}
    edges::Vector{Float64}
    wind_radius::Float64
    velocities::Vector{NTuple{2, Float64}}
    sigmas::Vector{Float64}
    max_speed::Float64
end

"The radii that split `support` into zones in which `law` is analytic, to `digits` digits."
function compute_zone_edges(
        law::VelocityLaw{Float64}, (inner_radius, outer_radius), wind_radius::Float64, digits
    )
    start = max(inner_radius, law.min_radius)
    count = ceil(Int, log(MAX_ZONE_RATIO, outer_radius / start + RADIUS_EPSILON))
    edges = Float64[start * (outer_radius / start)^(k / count) for k in 0:(count - 1)]
    law.v_inf == law.v_0 || push!(edges, law.r_in)
    if wind_radius > 0
        distance = min(wind_radius, outer_radius - inner_radius) / 2
        level_count = ceil(Int, (digits - 1.5) / (1 + law.gamma) / log10(WIND_GRADING_RATIO))
        append!(edges, wind_radius + distance / WIND_GRADING_RATIO^k for k in 0:level_count)
    end
    return edges
end

function VelocitySurvey(@nospecialize(disk), law::VelocityLaw{T}, digits::Float64) where {T}
    plain_law = VelocityLaw{Float64}(ntuple(k -> primal(getfield(law, k)), Val(7))...)
    support = primal.(get_radial_support(disk.profile, TAIL_LENGTHS)::NTuple{2, T})
    (low, high), (; gamma) = support, law
    is_singular = law.v_inf != law.v_0 && (requires_gradient(gamma) || !isinteger(primal(gamma)))
    wind_radius = is_singular ? plain_law.r_in : 0.0
    edges = compute_zone_edges(plain_law, support, wind_radius, digits)
    append!(edges, find_radial_breakpoints(disk.width, low, high)::Vector{Float64})
    sort!(filter!(r -> low * (1 + 1.0e-12) < r < high, edges))
    push!(pushfirst!(edges, low), high)
    radii = Float64[
        edges[k] + (edges[k + 1] - edges[k]) * x
            for k in 1:(length(edges) - 1) for x in ZONE_FRACTIONS
    ]
    sin_inc = sincos_degrees(primal(disk.inc::T))[1]
    velocities = [sin_inc .* compute_speeds(plain_law, r) for r in radii]
    sigmas = primal.(compute_local_widths(disk, law, T.(radii))) ./ FWHM_PER_SIGMA
    max_speed = sqrt(maximum(v -> v[1]^2 + v[2]^2, velocities))
    max_speed < SPEED_OF_LIGHT_KM_S / 2 || throw_input_error(
        "LineDisk: the projected speed must be below c/2, got ", max_speed, " km/s"
    )
    return VelocitySurvey(support, edges, wind_radius, velocities, sigmas, max_speed)
end

"The phase for which `estimate_wave_degree` is `degree`, by Cardano's formula."
function invert_wave_degree(degree::Float64, digits::Int)
    third, half = 0.6cbrt(Float64(digits^2)), max(degree - 2, 0.0) / 2
    root = cbrt(half + sqrt(half^2 + third^3))
    return max(root - third / root, 0.0)^3
end

"Add zones to `plan` that resolve the line of `survey` after a convolution of `sigma`."
function add_velocity_zones!(plan::RadialPlan, survey::VelocitySurvey, sigma::Float64)
    (; edges, velocities, sigmas, wind_radius, support) = survey
    for k in 1:(length(edges) - 1)
        (a, b), max_change = (edges[k], edges[k + 1]), 0.0
        a < b || continue
        # A Gauss-Legendre rule resolves evenly in the angle of the Chebyshev points.
        for i in ((k - 1) * (ZONE_STEP_COUNT + 1)) .+ (1:ZONE_STEP_COUNT)
            step = velocities[i + 1] .- velocities[i]
            change = sqrt(step[1]^2 + step[2]^2) + 2abs(sigmas[i + 1] - sigmas[i])
            max_change = max(max_change, change / sqrt(sigmas[i] * sigmas[i + 1] + sigma^2))
        end
        max_change > 0 || continue
        rate = max_change * ZONE_STEP_COUNT / π  # local widths per radian
        origin = a >= wind_radius ? wind_radius : 0.0
        # A narrow zone has little flux, and so needs fewer digits.
        flux_bound = min(3 * (b - a) / min(b, support[2] - support[1]), 1.0)
        digits = max(plan.digits + log10(flux_bound * min(rate, 1.0)), 0.0)
        decay = 2atanh(sqrt(max((a - origin) / (b - origin), 1 / WIND_GRADING_RATIO)))
        # The second term is for the branch point at `origin`. Its factor is set by measurement.
        degree = get_gaussian_cutoff(digits) * rate + digits / decay
        push!(plan.zones, (a, b, 2invert_wave_degree(degree - 2, plan.digits) / (b - a)))
    end
    return plan
end
