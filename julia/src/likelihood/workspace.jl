"The contribution of one group of blocks to the log-likelihood and to its adjoints."
mutable struct GroupSum{T}
    const arena::BufferArena
    const leaf_adjoints::Vector{TermAdjoint}
    flux_adjoint::Vector{Float64}
    noise_adjoint::Vector{Float64}
    value::T
end

"The buffers of one evaluation. `last_nanoseconds` is the CPU time of the last loop over blocks."
mutable struct Workspace{T}
    const tape::Tape
    const worker_buffers::Vector{WorkerBuffers{T}}
    const group_sums::Vector{GroupSum{T}}
    last_nanoseconds::UInt64
end

Workspace{T}() where {T} = Workspace{T}(Tape(), WorkerBuffers{T}[], GroupSum{T}[], 0)

const THREADING_NANOSECONDS = 40_000  # shorter evaluations gain less than waking a thread costs
