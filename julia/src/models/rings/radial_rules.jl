# Quadrature in radius. The range is split into panels on which the integrand is smooth, and each
# panel gets a Gauss-Legendre rule that resolves its fastest variation.

"""
The variations that a radial rule must resolve.

- `frequency`: the fringe frequency, in cycles per mas of radius.
- `count`: the requested number of nodes, or 0.
- `zones`: `(start, stop, rate)` for each interval in which the brightness varies at `rate` radians
  per mas.
- `curves`: functions of the radius, each with the integrand's phase change (radians) per unit
  value.
- `heights`: the subset of `curves` that shifts the fringes.
"""
struct RadialPlan
    frequency::Float64
    digits::Int
    count::Int
    rendering::Bool
    zones::Vector{NTuple{3, Float64}}
    curves::Vector{Pair{Any, Float64}}
    heights::Vector{Pair{Any, Float64}}
end

function RadialPlan(
        frequency::Float64 = 0.0, digits::Int = 9, count::Int = 0, rendering::Bool = false
    )
    return RadialPlan(
        frequency, digits, count, rendering, NTuple{3, Float64}[], Pair{Any, Float64}[],
        Pair{Any, Float64}[]
    )
end

function RadialPlan(frequency::Float64, count::Union{Int, Nothing}, context::Context)
    node_count = context.rendering ? 0 : something(count, 0)
    return RadialPlan(frequency, get_required_digits(context), node_count, context.rendering)
end

"A copy of `plan` that also resolves `zones`."
extend_plan(plan::RadialPlan, zones::NTuple{3, Float64}...) = RadialPlan(
    plan.frequency, plan.digits, plan.count, plan.rendering, push!(copy(plan.zones), zones...),
    plan.curves, plan.heights
)

function add_resolution_constraint!(plan::RadialPlan, @nospecialize(f), radians::Float64)
    f isa Real || push!(plan.curves, Pair{Any, Float64}(f, radians))
    return plan
end

add_height_constraint!(plan::RadialPlan, @nospecialize(f), radians::Float64) =
    push!(plan.heights, last(add_resolution_constraint!(plan, f, radians).curves))

"The number of standard deviations at which Gaussians and soft edges are truncated."
const GAUSSIAN_CUTOFF_SIGMAS = 6

function build_gaussian_zone(centre, sigma)
    margin = GAUSSIAN_CUTOFF_SIGMAS * primal(sigma)
    return (primal(centre) - margin, primal(centre) + margin, 4.5 / primal(sigma))
end

const MAX_RINGS = 1 << 14
const MAX_RENDERED_RINGS = 1 << 19  # most lie outside the field, and cost little
const MAX_RADIAL_PANEL_NODES = 256  # longer rules are slow to compute, and save few nodes
const PANEL_GRADING_RATIO = 8  # the ratio of the ends of a panel near a power of r

"Half the maximum phase change (radians) of the integrand on [`a`, `b`]."
function compute_panel_phase(plan::RadialPlan, a::Float64, b::Float64)
    rate = 2π * plan.frequency
    for (start_radius, end_radius, zone_rate) in plan.zones
        start_radius < b && a < end_radius && (rate += zone_rate)
    end
    for (f, radians) in plan.curves
        rate += radians * compute_max_derivative(f, a, b)::Float64
    end
    return rate * (b - a) / 2
end

"""
The powers of r in an integrand: the brightness's `index`, and the sum of all absolute exponents.
"""
struct Cusp
    is_present::Bool
    index::Float64
    total_exponent::Float64
end

function Cusp(index::Union{Nothing, Float64}, plan::RadialPlan)
    is_present, total_exponent = index !== nothing, abs(something(index, 0.0))
    for (f, _) in plan.curves
        f isa RadialPower || continue
        is_present = true
        total_exponent += abs(invokelatest(primal, f.index)::Float64)
    end
    return Cusp(is_present, something(index, 0.0), total_exponent)
end

"The digits required within radius `r`, given the fraction of the flux that it encloses."
get_digits_within(r::Float64, outer_radius::Float64, cusp::Cusp, plan::RadialPlan) =
    plan.digits + max(cusp.index + 2, 0) * min(log10(30r / outer_radius), 0)

function compute_panel_edges(
        inner_radius::Float64, outer_radius::Float64, cusp::Cusp, plan::RadialPlan
    )
    edges = [inner_radius, outer_radius]
    function add_edge(r::Float64)
        k = searchsortedfirst(edges, r)
        1 < k <= length(edges) || return nothing
        min(r - edges[k - 1], edges[k] - r) > 1.0e-12r && insert!(edges, k, r)
        return nothing
    end
    for (start_radius, end_radius, _) in plan.zones
        add_edge(start_radius), add_edge(end_radius)
    end
    for (f, _) in plan.curves
        f isa Polyline && foreach(add_edge, invokelatest(map, primal, f.nodes)::Vector{Float64})
    end
    # Grade towards the centre, until the enclosed flux is negligible or, for a full disc,
    # unresolved.
    r = outer_radius
    min_radius = inner_radius == 0 ? 1.0e-9 * min(outer_radius, 1 / plan.frequency) : 0.0
    while cusp.is_present && r > max(PANEL_GRADING_RATIO * inner_radius, min_radius) &&
            get_digits_within(r, outer_radius, cusp, plan) > -1
        add_edge(r /= PANEL_GRADING_RATIO)
    end
    return edges
end

function estimate_panel_node_count(
        a::Float64, b::Float64, outer_radius::Float64, cusp::Cusp, plan::RadialPlan
    )
    degree = estimate_wave_degree(compute_panel_phase(plan, a, b), plan.digits) + 2
    if cusp.is_present
        # The decay rate of Chebyshev terms, for a branch point at zero.
        decay = 2atanh(sqrt(max(a / b, 1 / PANEL_GRADING_RATIO)))
        digits = max(get_digits_within(b, outer_radius, cusp, plan), 0)
        degree += (log(10) * digits + 2cusp.total_exponent) / decay
    end
    return degree / 2
end

function add_panel!(radii::Vector{T}, areas::Vector{T}, a::T, b::T, n::Int) where {T}
    (nodes, weights), middle, half_width = get_gauss_legendre_rule(n), (a + b) / 2, (b - a) / 2
    for k in 1:n
        r = middle + half_width * nodes[k]
        push!(radii, r), push!(areas, half_width * weights[k] * r)
    end
    return
end

"""
    build_radial_rule(inner_radius, outer_radius, plan, index=nothing) -> (radii, areas)

A rule for ∫ f(r) r dr from `inner_radius` to `outer_radius`, where f may contain the factor
r^`index`.
"""
function build_radial_rule(
        inner_radius::T, outer_radius::T, plan::RadialPlan, index::Union{Nothing, T} = nothing
    ) where {T}
    radii, areas = sizehint!(T[], 64), sizehint!(T[], 64)
    if plan.count > 0
        add_panel!(radii, areas, inner_radius, outer_radius, plan.count)
        return radii, areas
    end
    cusp = Cusp(index === nothing ? nothing : primal(index), plan)
    edges = compute_panel_edges(primal(inner_radius), primal(outer_radius), cusp, plan)
    counts = Float64[
        estimate_panel_node_count(edges[k], edges[k + 1], edges[end], cusp, plan)
            for k in 1:(length(edges) - 1)
    ]
    excess_ratio = sum(counts) / (plan.rendering ? MAX_RENDERED_RINGS : MAX_RINGS)
    excess_ratio <= 1 || plan.rendering && isfinite(excess_ratio) || throw_input_error(
        "a source of radius ", round(edges[end]; sigdigits = 3),
        " mas needs more than the limit of ", MAX_RINGS,
        " rings on these baselines; model it as Resolved"
    )
    for (k, count) in enumerate(counts)
        a = k == 1 ? inner_radius : T(edges[k])
        b = k == length(counts) ? outer_radius : T(edges[k + 1])
        if cusp.is_present && edges[k] == 0
            # One ring, with the exact flux of a power law.
            push!(radii, b), push!(areas, b * b / (something(index, zero(T)) + 2))
            continue
        end
        part_count = ceil(Int, count / max(excess_ratio, 1) / MAX_RADIAL_PANEL_NODES)
        panel_width = edges[k + 1] - edges[k]
        for part in 1:part_count
            start_radius = edges[k] + panel_width * (part - 1) / part_count
            end_radius = edges[k] + panel_width * part / part_count
            node_count = part_count == 1 ? count :
                estimate_panel_node_count(start_radius, end_radius, edges[end], cusp, plan)
            add_panel!(
                radii, areas, part == 1 ? a : T(start_radius),
                part == part_count ? b : T(end_radius),
                round_up_rule_size(node_count / max(excess_ratio, 1))
            )
        end
    end
    return radii, areas
end

const MAX_LAGUERRE_NODES = 150
const LAGUERRE_RULES = LockedCache{Int, NTuple{2, Vector{Float64}}}()

"Nodes and weights for ∫ f(t) exp(-t) dt from zero to infinity, by Golub and Welsch's method."
function get_laguerre_rule(n::Int)
    n <= MAX_LAGUERRE_NODES || throw_input_error(
        "n_r must be <= ", MAX_LAGUERRE_NODES, " for an ExpTail with no cutoff, got ", n,
        "; omit n_r to select it automatically"
    )
    return get!(LAGUERRE_RULES, n) do
        nodes, vectors =
            LAPACK.stev!('V', Float64[2k - 1 for k in 1:n], Float64[k for k in 1:(n - 1)])
        (nodes, Float64[vectors[1, k]^2 for k in 1:n])
    end
end
