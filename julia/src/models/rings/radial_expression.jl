# Profiles that are formulas. Their range is split at the formula's kinks and zeros, and bisected
# until a polynomial represents it on each panel. The result depends on the parameters alone.

"""
    RadialExpression(intensity, r_in, r_out, weight=nothing)

A radial profile given by a formula between two radii, and zero outside them.

# Arguments
- `intensity`: the brightness on any scale, as a number or a `RadiusExpression`.
- `r_in`, `r_out`: the radial range (mas), with 0 <= `r_in` < `r_out`.
$WEIGHT_DOC
"""
@node struct RadialExpression <: Profile
    intensity::Part
    r_in
    r_out
    weight::Part = nothing
end

fault(profile::RadialExpression) = @first_error(
    check_radial_range(profile),
    check_type(
        :intensity, profile.intensity, Union{Real, RadiusExpression},
        "a number or an expression in RADIUS"
    )
)

get_radial_support(profile::RadialExpression, tail_lengths) = (profile.r_in, profile.r_out)

evaluate_formula(profile::RadialExpression, radii::Vector{T}) where {T} =
    evaluate_at_radii(profile.intensity, radii)::Vector{T}

evaluate_brightness(profile::RadialExpression, r) = evaluate_formula(profile, [r])[1]

"""
The radii between `low` and `high` at which a formula has a kink, or at which one of its sums,
logarithms or periodic terms changes sign. A ring or an edge, however narrow, lies at one of them.
"""
find_formula_breakpoints(::Real, low::Float64, high::Float64) = Float64[]

function find_formula_breakpoints(formula::RadiusExpression, low::Float64, high::Float64)
    (; input_count, constants, instructions, outputs) = formula.program
    offset = VARIABLE_REGISTER + input_count + length(constants)
    # A sign change is a kink of the absolute value.
    probes = Instruction[
        Instruction(OP_ABSOLUTE, offset + k, offset + k, Int[])
            for k in eachindex(instructions) if instructions[k].operation in LOCALIZING_OPERATIONS
    ]
    probed_program = Program(input_count, constants, vcat(instructions, probes), outputs)
    return find_breakpoints(probed_program, formula.inputs, low, high)
end

function find_formula_edges(profile::RadialExpression)
    low, high = primal(profile.r_in), primal(profile.r_out)
    return vcat(low, find_formula_breakpoints(profile.intensity, low, high)::Vector{Float64}, high)
end

const FORMULA_NODE_COUNT = 32
const EDGE_MARGIN = 1.0e-6  # of a panel; a formula may be singular on the edge itself
const MIN_FORMULA_PANEL = 1.0e-11  # relative to its radius
const MIN_FORMULA_RADIUS = 1.0e-100  # mas
const MAX_FORMULA_PANELS = 1 << 12

"""
The Chebyshev series of r I(r) from `start` to `stop` (mas). `flux` estimates ∫ |I| r dr. The other
fields bound errors in that integral: `tails[n]` if the terms from n on are omitted, and
`edge_error` from a feature between an edge and the nearest node.
"""
struct FormulaPanel
    start::Float64
    stop::Float64
    flux::Float64
    tails::Vector{Float64}
    edge_error::Float64
end

"The Chebyshev nodes of a panel in [-1, 1], followed by a point beside each edge."
const FORMULA_ABSCISSAE =
    vcat(get_chebyshev_grid(FORMULA_NODE_COUNT)[1], 2EDGE_MARGIN - 1, 1 - 2EDGE_MARGIN)
const FORMULA_EDGE_TERMS =
    [cos.((0:(FORMULA_NODE_COUNT - 1)) .* acos(x)) for x in FORMULA_ABSCISSAE[(end - 1):end]]

get_panel_radii(start::Float64, stop::Float64) =
    start .+ (stop - start) / 2 .* (1 .+ FORMULA_ABSCISSAE)

function FormulaPanel(@nospecialize(formula), start::Float64, stop::Float64)
    n, width, radii = FORMULA_NODE_COUNT, stop - start, get_panel_radii(start, stop)
    intensities = evaluate_at_radii(formula, radii)::Vector{Float64}
    throw_if_invalid(
        RadialExpression, check_intensities(isfinite, intensities[1:n], radii, "finite")
    )
    values = width .* radii .* intensities
    terms = get_chebyshev_grid(n)[2] * values[1:n]
    edge_errors = (abs(values[n + k] - dot_simd(terms, FORMULA_EDGE_TERMS[k])) for k in 1:2)
    return FormulaPanel(
        start, stop, sum(abs, view(values, 1:n)) / n, reverse!(cumsum(reverse!(abs.(terms)))),
        sum(error -> isfinite(error) ? error : 0.0, edge_errors)
    )
end

is_resolved(panel::FormulaPanel, tolerance::Float64) =
    max(panel.tails[end - 2], panel.edge_error) <= tolerance

can_split((; start, stop)::FormulaPanel) =
    stop - start > MIN_FORMULA_PANEL * stop && stop > MIN_FORMULA_RADIUS

"The radius at which to split `panel`: graded towards zero, where a power of r is singular."
function choose_split_radius((; start, stop)::FormulaPanel)
    start == 0 && return stop / PANEL_GRADING_RATIO
    return stop > 4start ? sqrt(start) * sqrt(stop) : (start + stop) / 2
end

"The panels on which polynomials represent `profile` to `digits`, and the tolerance of each."
function resolve_formula(profile::RadialExpression, digits::Int)
    (; intensity), edges = profile, find_formula_edges(profile)
    panels = [FormulaPanel(intensity, edges[k - 1], edges[k]) for k in 2:length(edges)]
    while true
        # The flux is estimated again, since a narrow feature can dominate it.
        total_flux = sum(panel -> panel.flux, panels)
        tolerance, panel_count = exp10(-digits) * total_flux, length(panels)
        for k in 1:panel_count
            panel = panels[k]
            is_resolved(panel, tolerance) && continue
            if can_split(panel)
                middle = choose_split_radius(panel)
                panels[k] = FormulaPanel(intensity, panel.start, middle)
                push!(panels, FormulaPanel(intensity, middle, panel.stop))
            elseif panel.flux > 1.0e-4total_flux
                throw_input_error(
                    "RadialExpression: intensity is too singular to integrate at ",
                    round(panel.start; sigdigits = 6), " mas; exclude that radius by r_in or r_out"
                )
            end
        end
        length(panels) == panel_count && return panels, tolerance
        length(panels) <= MAX_FORMULA_PANELS || throw_input_error(
            "RadialExpression: intensity varies too fast to integrate on ", MAX_FORMULA_PANELS,
            " panels"
        )
    end
    return
end

function refine_plan(plan::RadialPlan, profile::RadialExpression)
    panels, tolerance = resolve_formula(profile, plan.digits)
    # A polynomial's high terms are small, so half its degree is enough as a phase.
    zones = NTuple{3, Float64}[
        (start, stop, count(>(tolerance), tails) / (stop - start))
            for (; start, stop, tails) in panels
    ]
    refined_plan = extend_plan(plan)
    append!(refined_plan.zones, zones)
    return refined_plan
end

function compute_ring_fluxes(profile::RadialExpression{T}, plan::RadialPlan) where {T}
    (; r_in, r_out), low, high = profile, primal(profile.r_in), primal(profile.r_out)
    # Where a power of r grades the rule, it must allow for a profile that is brightest at r = 0.
    index = Cusp(nothing, plan).is_present ? -1.0 : nothing
    rule_radii, areas =
        build_radial_rule(low, high, plan.count > 0 ? plan : refine_plan(plan, profile), index)
    # All rings move with the ends, so that a formula that is singular at one has a gradient.
    scale = (r_out - r_in) / (high - low)
    radii = T[r_in + scale * (r - low) for r in rule_radii]
    fluxes = evaluate_formula(profile, radii)
    for k in eachindex(radii)
        fluxes[k] *= radii[k] * (areas[k] / rule_radii[k]) * scale
    end
    return radii, fluxes
end

function get_unphysical_reason(profile::RadialExpression)
    edges = find_formula_edges(profile)
    radii = reduce(vcat, map(get_panel_radii, edges, edges[2:end]))
    return check_intensities(>=(0), evaluate_formula(profile, radii), radii, ">= 0")
end
