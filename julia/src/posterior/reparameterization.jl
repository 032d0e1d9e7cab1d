# The changes of variables between a sampler's whitened coordinates and those of a posterior. Each
# is a bijection whose log Jacobian is added to the log density, so it affects the efficiency of a
# chain and not its target distribution. Each type of map has two methods:
#
# - `reparameterize!(x, map, inverse)` applies the map or its inverse to `x`, and returns a cache.
# - `backpropagate_map!(gradient, map, cache)` backpropagates `gradient` through the map, adds the
#   gradient of the log Jacobian, and returns the log Jacobian.

"The changes of variables of one posterior, in the order in which they are applied."
struct Reparameterizations
    curves::Vector{LatentReparameterization}
    flux_maps::Vector{FluxMap}
    tilts::Vector{TiltVector}
    rotations::Vector{LatentRotation}
end

Reparameterizations() = Reparameterizations([], [], [], [])

function Reparameterizations(specs::Vector{Any}, priors::Vector{Prior})
    maps = Reparameterizations()
    for fields::Dict{String, Any} in specs
        kind = fields["kind"]::String
        kind == "curve" && push!(maps.curves, LatentReparameterization(fields, priors))
        kind == "flux" && push!(maps.flux_maps, FluxMap(fields, priors))
        kind == "tilt" && push!(maps.tilts, TiltVector(fields))
        kind == "rotation" && push!(maps.rotations, LatentRotation(fields, priors))
    end
    return maps
end

"Apply `maps` to `x` in place, and return their caches, in one vector for each field."
function reparameterize!(x::Vector{Float64}, maps::Reparameterizations)
    return (
        LatentCache[reparameterize!(x, map, false) for map in maps.curves],
        FluxCache[reparameterize!(x, map, false) for map in maps.flux_maps],
        NTuple{3, Float64}[reparameterize!(x, map, false) for map in maps.tilts],
        RotationCache[reparameterize!(x, map, false) for map in maps.rotations],
    )
end

"Apply the inverse of `maps` to `x` in place."
function invert_reparameterizations!(x::Vector{Float64}, maps::Reparameterizations)
    foreach((maps.rotations, maps.tilts, maps.flux_maps, maps.curves)) do group
        foreach(map -> reparameterize!(x, map, true), group)
    end
    return x
end

function backpropagate_map!(gradient::Vector{Float64}, maps::Reparameterizations, caches::Tuple)
    log_jacobian = backpropagate_group!(gradient, maps.rotations, caches[4], 0.0)
    log_jacobian = backpropagate_group!(gradient, maps.tilts, caches[3], log_jacobian)
    log_jacobian = backpropagate_group!(gradient, maps.flux_maps, caches[2], log_jacobian)
    return backpropagate_group!(gradient, maps.curves, caches[1], log_jacobian)
end

function backpropagate_group!(gradient, maps::Vector, caches::Vector, log_jacobian::Float64)
    for (map, cache) in zip(maps, caches)
        log_jacobian += backpropagate_map!(gradient, map, cache)
    end
    return log_jacobian
end

"""
A posterior in the coordinates z, in which it is approximately a standard normal. The
`reparameterizations` are applied to x = `centre` + `factor` z. An empty `factor` is the identity.
"""
struct WhitenedPosterior
    posterior::Posterior
    centre::Vector{Float64}
    factor::Matrix{Float64}
    reparameterizations::Reparameterizations
end

WhitenedPosterior(posterior::Posterior, centre, factor) =
    WhitenedPosterior(posterior, centre, factor, Reparameterizations())

function value_and_gradient!(
        gradient::Vector{Float64}, density::WhitenedPosterior, z::Vector{Float64}
    )
    (; centre, factor, reparameterizations) = density
    x = isempty(factor) ? centre .+ z : add_matvec!(copy(centre), factor, z)
    x_gradient = isempty(factor) ? gradient : similar(z)
    caches = reparameterize!(x, reparameterizations)
    value = value_and_gradient!(x_gradient, density.posterior, x)
    isfinite(value) && (value += backpropagate_map!(x_gradient, reparameterizations, caches))
    isempty(factor) || add_transposed_matvec!(fill!(gradient, 0), factor, x_gradient)
    return value
end
