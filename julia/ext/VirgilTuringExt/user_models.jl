# A user-defined `@model`, sampled by `Turing.sample`.

"Return `definition` if it is a model, or call it with `arguments` if it is a function."
function resolve_model(@nospecialize(definition), arguments::Vector{Any})
    model = definition isa Function ? definition(arguments...) : definition
    model isa DynamicPPL.Model || throw_input_error(
        "expected a Turing model, or a function that returns one, got a ", nameof(typeof(model))
    )
    definition isa Function || isempty(arguments) || throw_input_error(
        "this Turing model already has its arguments, got ", length(arguments), " more"
    )
    return model
end

"Return the variables of a draw by name. Arrays that were assigned by element become dense."
get_variables(params) = Dict{String, Any}(
    string(name) => value for (name, value) in pairs(DynamicPPL.densify!!(params))
)

"Return a strategy that initialises variables from `start`, and any others from their priors."
function build_init_strategy(model, start::Dict{String, Any})
    isempty(start) && return DynamicPPL.InitFromUniform()
    names = unique(string(DynamicPPL.getsym(name)) for name in keys(rand(Xoshiro(0), model)))
    for name in keys(start)
        name in names || throw_input_error(
            "the Turing model has no variable ", name, "; it has ", join(names, ", ")
        )
    end
    return DynamicPPL.InitFromParams((; (Symbol(name) => value for (name, value) in start)...))
end

"Stack the draws of the variable `name` along a new first axis."
function stack_draws(name::String, values::Vector{Any})
    for value in values
        value isa Union{Real, AbstractArray{<:Real}} && size(value) == size(values[1]) ||
            throw_input_error(name, " must be a number, or an array of one size, in every draw")
    end
    return Array{Float64}(stack(values; dims = 1))
end

function run_model_chain(rng, monitor::Monitor, model, initial_params, config::SamplerConfig)
    (; draws, tune, target_accept, max_depth, use_dense_metric) = config
    metricT = use_dense_metric ? AdvancedHMC.DenseEuclideanMetric : AdvancedHMC.DiagEuclideanMetric
    sampler = Turing.NUTS(tune, target_accept; max_depth, metricT)
    # The initial point counts as a draw. Tuning draws are discarded only at the end, because
    # Turing runs the callback only for the draws that it stores.
    transitions = Turing.sample(
        rng, model, sampler, 1 + tune + draws; initial_params, discard_adapt = false,
        chain_type = Any, progress = false, verbose = false,
        callback = (arguments...; _...) -> advance!(monitor, Int(last(arguments) > 1))
    )
    samples = transitions[(end - draws + 1):end]
    variables = Dict{String, Any}[get_variables(sample.params) for sample in samples]
    names = unique!(String[string(name) for name in keys(DynamicPPL.densify!!(samples[1].params))])
    values = Any[
        stack_draws(name, Any[get(draw, name, nothing) for draw in variables]) for name in names
    ]
    return Any[names, values, collect_statistics(Any[sample.stats for sample in samples])]
end

"Return for each chain of a user's model the variable names, their draws and the statistics."
function API.run_turing_model_chains(
        monitor::Monitor, @nospecialize(definition), arguments::Vector{Any},
        start::Dict{String, Any}, options::Dict{String, Any}
    )
    model, config = resolve_model(definition, arguments), SamplerConfig(options)
    initial_params = build_init_strategy(model, start)
    return run_chains(monitor, config) do rng, _
        run_model_chain(rng, monitor, model, initial_params, config)
    end
end
