# Indices cross the interface counted from zero, and `vectors` are the rows of a matrix.

@api build_interferometric_term(@nospecialize(scene), data::OIData, method::String) =
    InterferometricTerm(scene, data, Symbol(method))

@api build_measurement_term(
    observable::String, expression::SceneExpression, value::Float64, error::Float64, period::Float64
) = MeasurementTerm(observable, [value], [error], expression, period)

@api build_constraint_term = ConstraintTerm

@api function build_likelihood(entries::Vector{Any}, regularizers::Vector{Any}, dimension::Int)
    scenes = LinkedScene[]
    for entry in entries
        scene, graph, term, noise, indices_by_path = entry::Vector{Any}
        links = Links()
        for (path, indices) in indices_by_path::WireDict
            push!(links, path => indices::Vector{Int} .+ 1)
        end
        push!(scenes, LinkedScene(scene, term, noise::WireDict, links, graph::ParameterGraph))
    end
    return Likelihood(add_regularizers!(scenes, regularizers), dimension)
end

@api attach_allowance(likelihood::Likelihood, fields::WireDict) =
    replace_fields(likelihood; allowance = Allowance(fields))

@api compute_log_likelihood

@api compute_residuals

@api compute_predictions(likelihood::Likelihood, x::Vector{Float64}) =
    map_terms(predict_points, likelihood, x)

@api function simulate_data(likelihood::Likelihood, x::Vector{Float64}, seed::Int)
    rng = Xoshiro(seed)
    return map_terms((term, inputs) -> simulate_points(rng, term, inputs), likelihood, x)
end

"The vectors that `f(term, inputs)` returns for each term, concatenated."
concatenate_terms(@nospecialize(f), likelihood::Likelihood, x::Vector{Float64}) =
    reduce(vcat, Vector{Vector{Float64}}(map_terms(f, likelihood, x)); init = Float64[])

@api function compute_tapered_dof(likelihood::Likelihood, x::Vector{Float64})
    return concatenate_terms(likelihood, x) do term, inputs
        fill_tapered_dof!(zeros(count_residuals(term)::Int), term, inputs)
    end
end

@api function get_residual_layouts(likelihood::Likelihood)
    layouts = Any[label_residuals(term) for term in get_data_terms(likelihood)]
    return Any[Any[Any[names...], indices .- 1, is_data] for (names, indices, is_data) in layouts]
end

"`f` of each row of `vectors`, as the rows of a matrix."
function map_rows(@nospecialize(f), vectors::Matrix{Float64})
    rows = Vector{Float64}[f(vectors[k, :])::Vector{Float64} for k in axes(vectors, 1)]
    return isempty(rows) ? zeros(0, 0) : Float64[row[j] for row in rows, j in eachindex(rows[1])]
end

@api compute_residual_rows(likelihood::Likelihood, vectors::Matrix{Float64}) =
    map_rows(x -> compute_residuals(likelihood, x)[1], vectors)

@api function compute_pointwise_log_likelihoods(
        monitor::Monitor, likelihood::Likelihood, vectors::Matrix{Float64}
    )
    values = map_rows(vectors) do x
        advance!(monitor)
        concatenate_terms(compute_pointwise, likelihood, x)
    end
    return Any[Vector{Any}(label_pointwise(term)) for term in get_data_terms(likelihood)], values
end

@api function compute_derived_values(likelihood::Likelihood, vectors::Matrix{Float64})
    workspace, scenes = Workspace{Float64}(), likelihood.scenes
    derive(x) = collect_derived_values(TermInputs(scenes[1], x, workspace, 1).scene)
    paths = isempty(scenes) ? String[] : first.(derive(vectors[1, :]))
    isempty(paths) && return Any[], zeros(size(vectors, 1), 0)
    return paths, map_rows(x -> last.(derive(x)), vectors)
end

@api compute_penalty(@nospecialize(regularizer), @nospecialize(scene)) = compute_penalty(
    promote_and_validate(regularizer), promote_and_validate(scene), Context{Float64}(Float64[])
)
