# Expressions of one variable. Their `inputs` are parameters, which a `ParameterGraph` or an
# enclosing `Varying` node sets.

"An expression of wavelength, which can read `spectra`. It is a spectrum itself."
@node struct WavelengthExpression <: SpectralFeature
    program::Program
    inputs::Vector
    spectra::Part = ()
end

"An expression of time (MJD)."
@node struct TimeExpression
    program::Program
    inputs::Vector
end

"An expression of the radius (mas) in the plane of a disc."
@node struct RadiusExpression
    program::Program
    inputs::Vector
end

function compute_spectrum(expression::WavelengthExpression{T}, context::Context{T}) where {T}
    columns = Vector{T}[compute_spectrum(x, context) for x in expression.spectra::Vector]
    return map_program(expression.program, expression.inputs, context.wavelengths, columns)
end

"The values at `radii` (mas) of a field that is a number or a `RadiusExpression`."
evaluate_at_radii(value::Real, radii::Vector{T}) where {T} = fill(convert(T, value), length(radii))

function evaluate_at_radii(expression::RadiusExpression, radii::Vector{T}) where {T}
    (; program, inputs) = expression
    return map_program(program, inputs isa Vector{T} ? inputs : T.(primal.(inputs)), radii)
end

"The radii between `low` and `high` (mas) at which a number or a `RadiusExpression` has a kink."
find_radial_breakpoints(::Real, low, high) = Float64[]
find_radial_breakpoints(expression::RadiusExpression, low, high) =
    find_breakpoints(expression.program, expression.inputs, primal(low), primal(high))

# A feature can lie between the nodes of a polynomial only if something sets its wavelength.
const LOCALIZING_OPERATIONS = (OP_ADD, OP_SUBTRACT, OP_LOG, OP_LOG10, OP_SIN, OP_COS, OP_TAN)
const FEATURE_TOLERANCE = 1.0e-7
const LINE_PROBE_OFFSETS = vcat(0.0, 0.25 .^ (3:9), -0.25 .^ (3:9))

is_localizing(instruction::Instruction) = instruction.operation in LOCALIZING_OPERATIONS

has_panel_edges(expression::WavelengthExpression) = any(expression.program.instructions) do x
    is_localizing(x) || has_branch(x) || is_direct_table(x)
end

function add_panel_edges!(
        edges::Vector{Float64}, expression::WavelengthExpression, low::Float64, high::Float64,
        wavelengths::Vector{Float64}
    )
    kinks = find_breakpoints(expression.program, expression.inputs, low, high)
    append!(edges, kinks)
    any(is_localizing, expression.program.instructions) || return edges
    plain_expression = replace_parameters(expression, collect_primal_values(expression))
    evaluate(points) = compute_spectrum(plain_expression, Context{Float64}(points))::Vector{Float64}
    # A line lies where a difference such as λ - λ₀ vanishes, and may be narrower than any channel.
    inputs = Float64[primal(x) for x in expression.inputs]
    centers = find_sign_changes(expression.program, inputs, low, high)
    points = vcat(wavelengths, vec(centers' .* (1 .+ LINE_PROBE_OFFSETS)))
    filter!(x -> low <= x <= high, points)
    values = evaluate(points)
    tolerance = FEATURE_TOLERANCE * maximum(abs, values; init = 0.0)
    boundaries = vcat(low, kinks, high)
    pending = collect(zip(boundaries, boundaries[2:end]))
    while !isempty(pending)
        start, stop = pop!(pending)
        rows, middle = findall(x -> start <= x <= stop, points), (start + stop) / 2
        (isempty(rows) || stop - start < 1.0e-8stop) && continue
        nodes = middle .+ (stop - middle) .* PANEL_ABSCISSAE[PANEL_NODE_COUNT]
        polynomial = PANEL_FITS[PANEL_NODE_COUNT] * evaluate(nodes)
        get_error(i) = abs(evalpoly((points[i] - middle) / (stop - middle), polynomial) - values[i])
        any(i -> get_error(i) > tolerance, rows) || continue
        push!(edges, middle)
        push!(pending, (start, middle), (middle, stop))
    end
    return edges
end
