# Nodes whose parameters are expressions of wavelength or of time. Each wraps a `Template`, and is
# absent from paths. Time is resolved at the root, so a node below it varies only with wavelength.

"A component whose parameters `parts.targets` are the `WavelengthExpression`s `_expressions`."
@node struct ChromaticComponent <: Component
    parts::Part
    _expressions::Part
end

"A spectrum whose parameters `parts.targets` are the `WavelengthExpression`s `_expressions`."
@node struct ChromaticSpectrum <: Spectrum
    parts::Part
    _expressions::Part
end

"A scene whose parameters `parts.targets` are the `TimeExpression`s `_time_expressions`."
@node struct TimeVaryingScene <: Component
    parts::Part
    _time_expressions::Part
end

function Template(@nospecialize(node), slots::Vector{Slot})
    ranges = parameter_paths(node)
    targets = Int[locate_slot(ranges, slot) for slot in slots]
    return Template(node, collect_primal_values(node), targets, first.(slots))
end

"The node of `template`, with `values` at its targets. Throws a `VirgilError` if it is invalid."
function fill_template(template::Template, values::Vector{T}) where {T}
    parameters = copy(template.values::Vector{T})
    parameters[template.targets] = values
    return replace_parameters(template.node, parameters)
end

"The values of the expressions of a chromatic `node` at each of `wavelengths` (m)."
function evaluate_at_wavelengths(
        @nospecialize(node), wavelengths::Vector{Float64}, context::Context{T}
    ) where {T}
    node_context = Context(context; wavelengths)
    columns = Vector{T}[compute_spectrum(x, node_context) for x in node._expressions::Vector{Any}]
    return Vector{T}[T[column[i] for column in columns] for i in eachindex(wavelengths)]
end

"`fill_template`, whose error also names the wavelength `wavel`."
function fill_at_wavelength(template::Template, values::Vector, wavel::Float64)
    try
        return fill_template(template, values)
    catch error
        error isa VirgilError || rethrow()
        throw_input_error(getfield(error, 1), ", at wavel=", wavel, " m")
    end
end

function compute_spectrum(node::ChromaticSpectrum{T}, context::Context{T}) where {T}
    rows = evaluate_at_wavelengths(node, context.wavelengths, context)
    return map(rows, context.wavelengths) do values, wavel
        spectrum = fill_at_wavelength(node.parts::Template, values, wavel)
        (compute_spectrum(spectrum, Context(context; wavelengths = [wavel]))::Vector{T})[1]
    end
end

needs_separate_epochs(::TimeVaryingScene) = true

function evaluate_at_time(scene::TimeVaryingScene{T}, mjd::Float64) where {T}
    isnan(mjd) && throw_input_error(
        "a scene with an expression of MJD needs a time: pass mjd, or take a snapshot with at(mjd)"
    )
    values = T[
        map_program((x::TimeExpression{T}).program, x.inputs, [mjd])[1]
            for x in scene._time_expressions::Vector{Any}
    ]
    return fill_template(scene.parts::Template, values)
end

compute_emission(scene::TimeVaryingScene{T}, context::Context{T}) where {T} =
    compute_emission(evaluate_at_time(scene, only(context.epochs)), context)::Emission{T}
