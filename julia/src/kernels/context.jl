"An interval of wavelengths (m)."
const Band = NTuple{2, Float64}

"""
The properties of the samples that lowering may use. Quadrature rules and algorithms are selected
from these and the parameters alone.

- `bands`: where a chromatic kernel may be resampled; empty if it is used only at `wavelengths`.
- `epochs`: MJDs, or NaN where the data have no time.
- `max_frequency`: in cycles per mas.
- `method`: `:auto`, or the algorithm that a test forces.
- `rendering`: whether the leaves must support `draw!`.
- `arena`: buffers that stay valid until the gradient is complete.
- `workers`: the number of threads that `parallel_for` may use.
- `response`: that of the data's channels, or `nothing` outside a likelihood of line kernels.
"""
struct Context{T}
    wavelengths::Vector{Float64}
    bands::Vector{Band}
    epochs::Vector{Float64}
    max_frequency::Float64
    sample_count::Int
    method::Symbol
    rendering::Bool
    arena::BufferArena
    workers::Int
    response::Union{LineResponse, Nothing}
end

const NO_BANDS = Band[]

Context{T}(
    wavelengths; epochs = [NaN], max_frequency = 0.0, sample_count = 0, method = :auto,
    rendering = false, arena = BufferArena(), workers = 1, response = nothing
) where {T} = Context{T}(
    wavelengths, NO_BANDS, epochs, max_frequency, sample_count, method, rendering, arena, workers,
    response
)

"A copy of `context`, with the fields that the keywords name replaced."
@inline Context(
    context::Context{T}; wavelengths = context.wavelengths, bands = context.bands,
    epochs = context.epochs, sample_count = context.sample_count, method = context.method,
    arena = context.arena, response = context.response
) where {T} = Context{T}(
    wavelengths, bands, epochs, context.max_frequency, sample_count, method, context.rendering,
    arena, context.workers, response
)

"""
    map_pixels(f, context; fixed=(), varying=(), parameters=()) -> AbstractVector

`f(fixed[1][i], ..., varying[1][i], ..., parameters...)` for each `i`. The `fixed` vectors hold
`Float64`s; the `varying` vectors and the `parameters` have the context's number type. `f`
vectorises if it is branch-free and inlined, and needs no derivative code.
"""
@inline function map_pixels(
        f::F, context::Context{T}; fixed::Tuple = (), varying::Tuple = (), parameters::Tuple = ()
    ) where {F, T}
    scalars = map(x -> convert(T, x), parameters)
    return map_elements(f, T, fixed, varying, scalars, context.arena, context.workers)
end
