# Turing's NUTS, which is AdvancedHMC's, on a log-density problem. An `@model` would run once for
# each chunk of ForwardDiff, and could not be whitened.

"A LogDensityProblems wrapper of `density`, which has a method of `Virgil.value_and_gradient!`."
struct ChainDensity
    density::Any  # untyped, so that the sampler is compiled once for every density
    dimension::Int
    monitor::Monitor
end

LogDensityProblems.capabilities(::Type{ChainDensity}) = LogDensityProblems.LogDensityOrder{1}()
LogDensityProblems.dimension(problem::ChainDensity) = problem.dimension
LogDensityProblems.logdensity(problem::ChainDensity, z) =
    LogDensityProblems.logdensity_and_gradient(problem, z)[1]

function LogDensityProblems.logdensity_and_gradient(problem::ChainDensity, z)
    throw_if_cancelled(problem.monitor)
    gradient = Vector{Float64}(undef, length(z))
    position = convert(Vector{Float64}, z)
    value = Virgil.value_and_gradient!(gradient, problem.density, position)::Float64
    isfinite(value) && all(isfinite, gradient) && return value, gradient
    return -Inf, fill!(gradient, 0)
end

"Draws a new momentum and reuses the gradient, which AdvancedHMC's default would recompute."
struct MomentumOnlyRefreshment <: AdvancedHMC.AbstractMomentumRefreshment end

function AdvancedHMC.refresh(
        rng::AbstractRNG, ::MomentumOnlyRefreshment, h::AdvancedHMC.Hamiltonian,
        z::AdvancedHMC.PhasePoint
    )
    momentum = AdvancedHMC.rand_momentum(rng, h.metric, h.kinetic, z.θ)
    return AdvancedHMC.phasepoint(h, z.θ, momentum; z.ℓπ)
end

# A covariance estimated from fewer draws is worse than the whitening that it would replace.
const DRAWS_PER_DIMENSION = 5

"""
Return a metric and its adaptor. Chains start whitened and near the mode, so the metric gets fewer
tuning steps than in Stan. The step size gets more, since a short final window leaves it too small.
"""
function build_metric_and_adaptor((; tune, use_dense_metric)::SamplerConfig, n::Int, step_adaptor)
    init_buffer, term_buffer = max(15, tune ÷ 20), max(50, 2tune ÷ 5)
    window_size = DRAWS_PER_DIMENSION * max(n, 5)
    if use_dense_metric && init_buffer + window_size + term_buffer <= tune
        return AdvancedHMC.DenseEuclideanMetric(n), AdvancedHMC.StanHMCAdaptor(
                AdvancedHMC.WelfordCov((n,)), step_adaptor; init_buffer, term_buffer, window_size
            )
    end
    return AdvancedHMC.DiagEuclideanMetric(n), AdvancedHMC.StanHMCAdaptor(
            AdvancedHMC.NutpieVar((n,)), step_adaptor; init_buffer, term_buffer
        )
end

function run_engine_chain(rng, density::ChainDensity, start::Vector{Float64}, config::SamplerConfig)
    n, model = length(start), AbstractMCMC.LogDensityModel(density)
    hamiltonian = AdvancedHMC.Hamiltonian(AdvancedHMC.DiagEuclideanMetric(n), model)
    step_size = AdvancedHMC.find_good_stepsize(rng, hamiltonian, start)
    # On a whitened posterior all directions have the same period, so the non-strict criterion can
    # miss complete orbits.
    termination = AdvancedHMC.StrictGeneralisedNoUTurn(; config.max_depth)
    integrator = AdvancedHMC.Leapfrog(step_size)
    trajectory = AdvancedHMC.Trajectory{AdvancedHMC.MultinomialTS}(integrator, termination)
    step_adaptor = AdvancedHMC.StepSizeAdaptor(config.target_accept, step_size)
    sampler = AdvancedHMC.HMCSampler(
        AdvancedHMC.HMCKernel(MomentumOnlyRefreshment(), trajectory),
        build_metric_and_adaptor(config, n, step_adaptor)...
    )
    return collect_draws(rng, model, sampler, start, config)
end

function collect_draws(rng, model, sampler, start::Vector{Float64}, (; draws, tune)::SamplerConfig)
    positions, stats = Matrix{Float64}(undef, draws, length(start)), Any[]
    transition, state =
        AbstractMCMC.step(rng, model, sampler; initial_params = start, n_adapts = tune)
    for k in (1 - tune):draws
        if k > 0
            positions[k, :] = transition.z.θ
            push!(stats, transition.stat)
        end
        advance!(model.logdensity.monitor)
        k == draws && break
        transition, state = AbstractMCMC.step(rng, model, sampler, state; n_adapts = tune)
    end
    return Any[positions, collect_statistics(stats)]
end

"Return for each row of `starts` a chain's draws, in whitened coordinates, and its statistics."
function API.run_turing_chains(
        monitor::Monitor, @nospecialize(density), starts::Matrix{Float64},
        options::Dict{String, Any}
    )
    problem, config = ChainDensity(density, size(starts, 2), monitor), SamplerConfig(options)
    return run_chains(monitor, config) do rng, k
        run_engine_chain(rng, problem, starts[k, :], config)
    end
end

function precompile_engine()
    for metric in ("diagonal", "dense")
        options = Dict{String, Any}(
            "draws" => 2, "tune" => 150, "seeds" => Any[0], "max_depth" => 2,
            "target_accept" => 0.8, "metric" => metric
        )
        density = Virgil.StandardNormal()
        Virgil.precompile_call(:run_turing_chains, Monitor(), density, zeros(1, 3), options)
    end
    return nothing
end
