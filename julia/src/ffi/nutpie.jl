# The C functions that nutpie calls, so that a chain never acquires Python's GIL.

"A chain's density, with the monitor that counts its draws and can cancel it."
mutable struct NutpieChain
    const density::WhitenedPosterior
    const monitor::Monitor
    const position::Vector{Float64}
    const gradient::Vector{Float64}
    const has_failed::Threads.Atomic{Int}
    error_message::String
end

const DIVERGENCE_CODE = 1

function serve_nutpie_density(
        n::UInt64, z::Ptr{Float64}, gradient::Ptr{Float64}, value::Ptr{Float64}, address::Ptr{Cvoid}
    )::Int64
    chain = unsafe_pointer_to_objref(address)::NutpieChain
    unsafe_copyto!(pointer(chain.position), z, n)
    result = evaluate_chain_density!(chain)
    unsafe_copyto!(gradient, pointer(chain.gradient), n)
    unsafe_store!(value, result)
    return isfinite(result) && all(isfinite, chain.gradient) ? 0 : DIVERGENCE_CODE
end

# nutpie panics on an error code, so a failed chain samples a standard normal until it is discarded.
function evaluate_chain_density!(chain::NutpieChain)
    (; density, position, gradient) = chain
    if chain.has_failed[] == 0
        try
            throw_if_cancelled(chain.monitor)
            return invokelatest(value_and_gradient!, gradient, density, position)::Float64
        catch exception
            chain.error_message = describe_exception(exception)[2]::String
            chain.has_failed[] = 1
        end
    end
    return value_and_gradient!(gradient, StandardNormal(), position)
end

function store_nutpie_draw(
        n::UInt64, ::UInt64, z::Ptr{Float64}, draw::Ptr{Float64}, address::Ptr{Cvoid}
    )::Int64
    Threads.atomic_add!((unsafe_pointer_to_objref(address)::NutpieChain).monitor.steps, 1)
    unsafe_copyto!(draw, z, n)
    return 0
end

"""
Return a chain, which the caller must keep alive, followed by the addresses of the chain, of the two
callbacks and of its `has_failed` flag.
"""
@api function create_nutpie_chain(density::WhitenedPosterior, monitor::Monitor)
    position, has_failed = similar(density.centre), Threads.Atomic{Int}(0)
    chain = NutpieChain(density, monitor, position, similar(position), has_failed, "")
    density_callback = @cfunction(
        serve_nutpie_density, Int64, (UInt64, Ptr{Float64}, Ptr{Float64}, Ptr{Float64}, Ptr{Cvoid})
    )
    draw_callback = @cfunction(
        store_nutpie_draw, Int64, (UInt64, UInt64, Ptr{Float64}, Ptr{Float64}, Ptr{Cvoid})
    )
    return Any[
        chain, Int(pointer_from_objref(chain)), Int(density_callback), Int(draw_callback),
        Int(pointer_from_objref(has_failed)),
    ]
end

@api get_nutpie_failure(chain::NutpieChain) = chain.error_message
