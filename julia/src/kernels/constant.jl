"A point source: V = 1. With a leaf's blur it is a Gaussian."
struct Point <: Kernel end

has_structure(::Point) = false
transform!(::Point, buffers::KernelBuffers) = (fill!(buffers.re, 1); fill!(buffers.im, 0); nothing)

"Fully resolved flux: V = 1 at zero frequency and 0 elsewhere."
struct Background <: Kernel end

function transform!(::Background, buffers::KernelBuffers)
    @. buffers.re = iszero(primal(buffers.u)) & iszero(primal(buffers.v))
    fill!(buffers.im, 0)
    return nothing
end

pullback!(::Background, ::KernelBuffers, adjoints::KernelBuffers) =
    (fill!(adjoints.u, 0); fill!(adjoints.v, 0); nothing)
