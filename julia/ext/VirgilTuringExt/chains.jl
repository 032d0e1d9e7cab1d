# Parallel chains and their ArviZ statistics, for both the engine and user-defined models.

"ArviZ's name for each of AdvancedHMC's statistics, and its type."
const STATISTICS = (
    ("diverging", :numerical_error, Bool),
    ("lp", :log_density, Float64),
    ("energy", :hamiltonian_energy, Float64),
    ("acceptance_rate", :acceptance_rate, Float64),
    ("step_size", :step_size, Float64),
    ("tree_depth", :tree_depth, Int),
    ("n_steps", :n_steps, Int),
)

collect_statistics(stats::Vector) = Dict{String, Any}(
    name => T[getfield(stat, field) for stat in stats] for (name, field, T) in STATISTICS
)

struct SamplerConfig
    seeds::Vector{Int}
    draws::Int
    tune::Int
    target_accept::Float64
    max_depth::Int
    use_dense_metric::Bool
end

SamplerConfig(options::Dict{String, Any}) = SamplerConfig(
    options["seeds"], options["draws"], options["tune"],
    options["target_accept"], options["max_depth"], options["metric"] == "dense"
)

"Call `run_chain(rng, k)` for each seed, in parallel. The first exception cancels the other chains."
function run_chains(@nospecialize(run_chain), monitor::Monitor, (; seeds)::SamplerConfig)
    results, chain_error = Vector{Any}(undef, length(seeds)), Ref{Any}(nothing)
    blas_thread_count = BLAS.get_num_threads()
    BLAS.set_num_threads(1)  # the chains occupy all cores
    Virgil.parallel_for(length(seeds), Virgil.get_usable_thread_count()) do k, _
        try
            throw_if_cancelled(monitor)
            results[k] = run_chain(Xoshiro(seeds[k]), k)
        catch exception
            exception isa InterruptException || (chain_error[] = exception)
            monitor.stop[] = 1
        end
    end
    BLAS.set_num_threads(blas_thread_count)
    chain_error[] === nothing || throw(chain_error[])
    throw_if_cancelled(monitor)
    return results
end
