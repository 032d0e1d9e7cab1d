"""
    Analytic(f, n)

The kernel V = `f(u, v, coefficients...)`, real or complex, with `n` coefficients and frequencies in
cycles per mas. Forward duals supply its adjoint, so it suits a few coefficients.
"""
struct Analytic{F, N} <: Kernel
    f::F
end

Analytic(f::F, n::Int) where {F} = Analytic{F, n}(f)

function transform!(kernel::Analytic{F, N}, buffers::KernelBuffers) where {F, N}
    (; u, v, re, im) = buffers
    coefficients = ntuple(k -> buffers.coefficients[k], Val(N))
    @inbounds @simd ivdep for i in eachindex(u)
        re[i], im[i] = reim(@inline kernel.f(u[i], v[i], coefficients...))
    end
    return nothing
end

function pullback!(
        kernel::Analytic{F, N}, buffers::KernelBuffers, adjoints::KernelBuffers
    ) where {F, N}
    coefficients = ntuple(k -> buffers.coefficients[k], Val(N))
    totals = ntuple(_ -> 0.0, Val(N))
    @inbounds for i in eachindex(buffers.u)
        # V(0, 0) = 1 for all coefficients, and a radial formula is not differentiable there.
        if iszero(buffers.u[i]) && iszero(buffers.v[i])
            adjoints.u[i] = adjoints.v[i] = 0
            continue
        end
        duals = seed_duals((buffers.u[i], buffers.v[i], coefficients...))
        re, im = reim(@inline kernel.f(duals...))
        partials = convert(Dual{N + 2}, adjoints.re[i] * re + adjoints.im[i] * im).partials
        adjoints.u[i], adjoints.v[i] = partials[1], partials[2]
        totals = totals .+ Base.tail(Base.tail(partials))
    end
    adjoints.coefficients .+= totals
    return nothing
end
