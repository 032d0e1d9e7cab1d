"""
    Likelihood(scene, paths, data; noise = (;))

The log-likelihood of `data` as a function of one vector: `likelihood(x)`, or
`Virgil.value_and_gradient!(gradient, likelihood, x)`. Values that cannot be evaluated give `-Inf`.
Any number of threads may call it at once.

# Arguments
- `scene`: a component, which supplies the values of the fixed parameters.
- `paths`: the free parameters in the order of `x`, such as `"star.diam"` or `"noise.v2_scale"`.
- `data`: an `OIData`.
- `noise`: fixed noise parameters by name, such as `(; v2_scale = 2.0)`. The default is the quoted
  errors.
"""
struct Likelihood
    scenes::Vector{LinkedScene}  # those with a tempered term come first
    dimension::Int
    workers::Int
    workspaces::Pool{Workspace{Float64}}
    allowance::Allowance
end

Likelihood(scenes::Vector{LinkedScene}, dimension::Int, workers = get_usable_thread_count()) =
    Likelihood(scenes, dimension, workers, Pool{Workspace{Float64}}(), NO_ALLOWANCE)

"The same likelihood, using at most `workers` threads for one evaluation."
with_workers((; scenes, dimension, workspaces, allowance)::Likelihood, workers::Int) =
    Likelihood(scenes, dimension, workers, workspaces, allowance)

"The terms that have data, in order."
get_data_terms(likelihood::Likelihood) =
    LikelihoodTerm[term for linked in likelihood.scenes for term in linked.terms if has_data(term)]

"The number of residuals of the terms that satisfy `predicate`."
function count_residuals(likelihood::Likelihood, predicate = has_data)
    return sum(count_residuals, filter(predicate, get_data_terms(likelihood)); init = 0)::Int
end

"Call `f` with a workspace that no other evaluation is using."
@inline with_workspace(f::F, likelihood::Likelihood, ::Type{Float64}) where {F} =
    with_pooled_item(f, likelihood.workspaces)
with_workspace(f::F, ::Likelihood, ::Type{T}) where {F, T} = f(Workspace{T}())

check_length(x, count) =
    length(x) == count || throw(DimensionMismatch("expected $count parameters, got $(length(x))"))

"Whether `error` only means that the parameters are invalid, which a sampler treats as a rejection."
is_rejection(error) = error isa Union{VirgilError, DomainError}

"A list of `f(term, inputs)` for each term that has data, at the free parameters `x`."
function map_terms(@nospecialize(f), likelihood::Likelihood, x::Vector{T}) where {T}
    check_length(x, likelihood.dimension)
    return with_workspace(likelihood, T) do workspace
        results = Any[]
        for linked in likelihood.scenes
            reset_tape!(workspace.tape)
            term, inputs = linked.terms[1], TermInputs(linked, x, workspace, likelihood.workers)
            # A constraint has no data, but must still reject the parameters.
            has_data(term)::Bool ? push!(results, f(term, inputs)) :
                compute_log_density(term, inputs)
        end
        results
    end
end

"The sum of the log densities of the terms of `linked`."
function sum_terms(linked::LinkedScene, x::Vector{T}, workspace, worker_count::Int) where {T}
    inputs, total = TermInputs(linked, x, workspace, worker_count), zero(T)
    for term in linked.terms
        total += compute_log_density(term, inputs)::T
    end
    return total
end

"Return `sum_terms`, and add its gradient to `gradient` unless that is `nothing`."
function add_terms!(gradient, linked::LinkedScene, x::Vector, workspace, worker_count::Int)
    tape = reset_tape!(workspace.tape)
    gradient === nothing && return sum_terms(linked, x, workspace, worker_count)
    variables = Tracked[track_variable!(tape, value) for value in x]
    total = sum_terms(linked, variables, workspace, worker_count)
    reset_adjoints!(tape)
    add_adjoint!(total, 1.0)
    run_reverse_pass!(tape)
    gradient .+= get_adjoint.(variables)
    return primal(total)
end

"The log-likelihood at `x`. Unless `gradient` is `nothing`, it must be zero, and is filled."
function evaluate_likelihood!(gradient, likelihood::Likelihood, x::Vector{T}) where {T}
    check_length(x, likelihood.dimension)
    (; scenes, allowance, workers) = likelihood
    return with_workspace(likelihood, T) do workspace
        total, tempered_count = zero(T), count(x -> is_tempered(x.terms[1])::Bool, scenes)
        for (k, linked) in enumerate(scenes)
            total += add_terms!(gradient, linked, x, workspace, workers)
            k == tempered_count && (total = apply_allowance!(gradient, allowance, x, total))
        end
        total
    end
end

"The log-likelihood minus any penalties. Invalid parameters throw a `VirgilError`."
compute_log_likelihood(likelihood::Likelihood, x::Vector) =
    evaluate_likelihood!(nothing, likelihood, x)

function (likelihood::Likelihood)(x::AbstractVector{<:Real})
    point = Vector{promote_type(Float64, eltype(x))}(x)
    try
        value = compute_log_likelihood(likelihood, point)
        isnan(value) || return value
    catch error
        is_rejection(error) || rethrow()
    end
    return convert(eltype(point), -Inf)
end

function value_and_gradient!(gradient::Vector{Float64}, likelihood::Likelihood, x::Vector{Float64})
    try
        value = evaluate_likelihood!(fill!(gradient, 0), likelihood, x)
        isfinite(value) && return value
    catch error
        is_rejection(error) || rethrow()
    end
    fill!(gradient, 0)
    return -Inf
end

"""
The whitened residuals of all terms, and c such that the log-likelihood, without penalties or
allowance, is c - χ²/2.
"""
function compute_residuals(
        likelihood::Likelihood, x::Vector{T}, for_least_squares::Bool = false
    ) where {T}
    parts = Vector{T}[]
    constants = map_terms(likelihood, x) do term, inputs
        push!(parts, Vector{T}(undef, count_residuals(term)::Int))
        fill_residuals!(parts[end], term, inputs, for_least_squares)
    end
    residuals = length(parts) == 1 ? parts[1] : reduce(vcat, parts; init = T[])
    return residuals, sum(constant -> convert(T, constant)::T, constants; init = zero(T))
end
