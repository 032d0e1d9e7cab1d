const RADIANS_PER_MAS = π / (180 * 3600 * 1000)

"""
The points of the uv plane at which a scene is evaluated.

`u` and `v` are in cycles per mas. `smear` is Δλ/λ, or empty for no smearing. `channel` and
`epoch` index the `wavelengths` and `epochs` of the data set; samples of one epoch are adjacent.
"""
struct Samples
    u::Vector{Float64}
    v::Vector{Float64}
    smear::Vector{Float64}
    channel::Vector{Int32}
    epoch::Vector{Int32}
end

Base.length(samples::Samples) = length(samples.u)

"""
The model values that the likelihood of one block of samples reads, or their adjoints.

`re` and `im` hold the normalised visibility of each sample, `flux` the scene's total flux in each
channel of the data set, and `noise` the data set's noise parameters.
"""
mutable struct BlockModel{T}
    re::Vector{T}
    im::Vector{T}
    flux::Vector{T}
    noise::Vector{T}
end

"Set `destination` to `scale` times the `weights` after index `start`, at each sample's `channel`."
function gather_weights!(
        destination::Vector, weights::Vector, start::Int, scale, channel::Vector{Int32}
    )
    @inbounds @simd ivdep for i in eachindex(destination)
        destination[i] = scale * weights[start + channel[i]]
    end
    return nothing
end

"(Σ bar·u, Σ bar·v)"
function compute_frequency_moments(bar, u, v)
    u_moment = v_moment = 0.0
    @inbounds @simd for i in eachindex(u)
        u_moment, v_moment = muladd(bar[i], u[i], u_moment), muladd(bar[i], v[i], v_moment)
    end
    return u_moment, v_moment
end
