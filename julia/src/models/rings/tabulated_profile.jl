"""
    TabulatedProfile(radius, intensity, weight=nothing)

A radial profile that is linear between nodes, and zero outside them.

# Arguments
- `radius`: the radii of two or more nodes (mas), >= 0 and strictly increasing.
- `intensity`: the brightness at each node, on any scale.
$WEIGHT_DOC
"""
@node struct TabulatedProfile <: Profile
    radius::Vector
    intensity::Vector
    weight::Part = nothing
end

function fault((; radius, intensity)::TabulatedProfile)
    lengths = length(radius), length(intensity)
    lengths[1] == lengths[2] >= 2 ||
        return "radius and intensity must have the same length >= 2, got $lengths"
    is_increasing = radius[1] >= 0 && issorted(radius; lt = <=)
    return check_value(is_increasing, :radius, radius, ">= 0 and strictly increasing")
end

"Check that each of `intensities`, at `radii` (mas), satisfies `is_valid`."
function check_intensities(
        is_valid::F, intensities::Vector, radii::Vector, constraint::String
    ) where {F}
    k = findfirst(!is_valid, intensities)
    k === nothing && return nothing
    return "$(format_violation(:intensity, intensities[k], constraint)) at $(primal(radii[k])) mas"
end

get_unphysical_reason(profile::TabulatedProfile) =
    check_intensities(>=(0), profile.intensity, profile.radius, ">= 0")

get_radial_support(profile::TabulatedProfile, tail_lengths) =
    (profile.radius[1], profile.radius[end])

evaluate_brightness(profile::TabulatedProfile, r) =
    evaluate_curve(Polyline(profile.radius, profile.intensity), r)

# The nodes of a curve become panel edges. The integrand is linear in it, so it adds no phase.
function refine_plan(plan::RadialPlan, profile::TabulatedProfile)
    curves = push!(copy(plan.curves), Polyline(profile.radius, profile.intensity) => 0.0)
    (; frequency, digits, count, rendering, zones, heights) = plan
    return RadialPlan(frequency, digits, count, rendering, zones, curves, heights)
end

compute_ring_fluxes(profile::TabulatedProfile, plan::RadialPlan) =
    integrate_smooth_profile(profile, plan)
