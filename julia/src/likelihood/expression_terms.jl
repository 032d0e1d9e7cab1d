"A measurement of an `expression`. `period` is 0 unless that is a periodic angle."
struct MeasurementTerm <: GaussianTerm
    observable::String
    values::Vector{Float64}
    errors::Vector{Float64}
    expression::SceneExpression
    period::Float64
end

function predict_values(term::MeasurementTerm, inputs::TermInputs)
    (; values, period) = term
    value = evaluate_expression(term.expression, inputs.scene, inputs.parameters)[1]
    turns = period == 0 ? 0.0 : round((primal(value) - values[1]) / period)
    return [value - turns * period]
end

"Rejects parameters at which `expression` is negative. `description` is the inequality's text."
struct ConstraintTerm <: LikelihoodTerm
    description::String
    expression::SceneExpression
end

has_data(::ConstraintTerm) = false

function compute_log_density(term::ConstraintTerm, inputs::TermInputs{T}) where {T}
    margins = evaluate_expression(term.expression, inputs.scene, inputs.parameters)
    all(>=(0), margins) || throw_input_error("the constraint ", term.description, " is violated")
    return zero(T)
end

function link_term(
        term::Union{MeasurementTerm, ConstraintTerm}, @nospecialize(scene), graph::ParameterGraph
    )
    return replace_fields(term; expression = link_expression(term.expression, scene, graph))
end
