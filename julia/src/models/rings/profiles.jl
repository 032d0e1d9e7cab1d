# Radial profiles: their types and validation. profile_quadrature.jl evaluates them.

"A brightness as a function of radius. In a `RadialSum`, `weight` is its relative flux."
abstract type Profile <: Node end

const WEIGHT_DOC = "- `weight=nothing`: the relative flux in a `RadialSum`, >= 0; by default 1."

"""
    ThinRing(radius, weight=nothing)

A radial profile with all its flux at one radius.

# Arguments
- `radius`: the radius (mas), >= 0.
$WEIGHT_DOC
"""
@node struct ThinRing <: Profile
    radius
    weight::Part = nothing
end

"""
    GaussianRing(radius, sigma, weight=nothing)

The radial profile exp(-(r - `radius`)² / 2`sigma`²), truncated at six `sigma`.

# Arguments
- `radius`: the radius of the peak (mas), >= 0.
- `sigma`: the standard deviation (mas), > 0.
$WEIGHT_DOC
"""
@node struct GaussianRing <: Profile
    radius
    sigma
    weight::Part = nothing
end

"""
    RadialPowerLaw(r_in, r_out, index=0.0, edge_sigma=nothing, weight=nothing)

The radial profile r^`index` between two radii.

# Arguments
- `r_in`, `r_out`: the radial range (mas), with 0 <= `r_in` < `r_out`.
- `index=0.0`: the exponent; > -2 if the profile reaches r = 0.
- `edge_sigma=nothing`: the width of error-function edges (mas), > 0; by default they are sharp.
$WEIGHT_DOC
"""
@node struct RadialPowerLaw <: Profile
    r_in
    r_out
    index = 0.0
    edge_sigma::Part = nothing
    weight::Part = nothing
end

"""
    ExpTail(r_in, scale_length, cutoff=nothing, weight=nothing)

The radial profile exp(-(r - `r_in`) / `scale_length`) for r >= `r_in`.

# Arguments
- `r_in`: the inner radius (mas), >= 0.
- `scale_length`: the e-folding length (mas), > 0.
- `cutoff=nothing`: the extent in scale lengths, > 0; by default infinite.
$WEIGHT_DOC
"""
@node struct ExpTail <: Profile
    r_in
    scale_length
    cutoff::Union{Float64, Nothing} = nothing
    weight::Part = nothing
end

"""
    Gap(base, radius, sigma, depth=1.0, weight=nothing)

The radial profile `base` times 1 - `depth` exp(-(r - `radius`)² / 2`sigma`²).

# Arguments
- `base`: a radial profile other than a `ThinRing`.
- `radius`: the radius of the gap (mas).
- `sigma`: its standard deviation (mas), > 0.
- `depth=1.0`: the fraction of the brightness removed at `radius`, in [0, 1].
$WEIGHT_DOC
"""
@node struct Gap <: Profile
    base::Part
    radius
    sigma
    depth = 1.0
    weight::Part = nothing
end

"""
    RadialSum(; weight=nothing, parts...)

The sum of radial profiles, each normalised to its relative flux.

# Arguments
- `parts...`: profiles by keyword, each alone or as `(profile, relative_flux)`.
$WEIGHT_DOC
"""
@node struct RadialSum <: Profile
    parts::Part
    weight::Part = nothing
end

function RadialSum(; weight = nothing, parts...)
    set_weight((profile, flux)::Tuple) = replace_field(profile, :weight, float(flux))
    set_weight(profile) = profile.weight === nothing ? replace_field(profile, :weight, 1.0) :
        profile
    return RadialSum(NamedChildren([name => set_weight(part) for (name, part) in parts]), weight)
end

"""
    RadialGP(r_in, r_out, sigma=1.0, ell=nothing, mu=0.0, z=nothing, nu=1.5, jitter=1e-6,
             weight=nothing)

The radial profile exp(`mu` + `sigma` L `z`) at the Gauss-Legendre nodes of [`r_in`, `r_out`]. L is
the Cholesky factor of a Matérn correlation matrix.

# Arguments
$PROCESS_DOC
- `z=nothing`: the latents, one for each node; by default 64 zeros.
$WEIGHT_DOC
"""
@node struct RadialGP <: Profile
    r_in
    r_out
    sigma = 1.0
    ell::Part = nothing
    mu = 0.0
    z::Part = nothing
    nu::Float64 = 1.5
    jitter::Float64 = 1.0e-6
    weight::Part = nothing
end

fault(ring::ThinRing) = negative_field(ring, :radius)
fault(ring::GaussianRing) =
    @first_error(negative_field(ring, :radius), check_positive(ring, :sigma))
fault(process::RadialGP) = check_process(process)

fault(tail::ExpTail) =
    @first_error(negative_field(tail, :r_in), check_positive(tail, :scale_length, :cutoff))

fault(law::RadialPowerLaw) = @first_error(
    check_positive(law, :edge_sigma), check_radial_range(law),
    check_value(
        law.index > -2 || law.r_in > get_edge_cutoff(law), :index, law.index,
        "> -2 if the inner edge reaches r = 0, or the flux is infinite"
    )
)

function fault(gap::Gap)
    is_extended = gap.base isa Profile && !(gap.base isa ThinRing)
    return @first_error(
        check_value(is_extended, :base, gap.base, "a radial profile other than a ThinRing"),
        check_positive(gap, :sigma)
    )
end

get_unphysical_reason(gap::Gap) = check_range(:depth, gap.depth, 0, 1)

get_parts(sum::RadialSum) = (sum.parts::NamedChildren).parts
get_weight(@nospecialize(part), ::Type{T}) where {T} =
    part.weight === nothing ? one(T) : part.weight::T

function fault(sum::RadialSum{T}) where {T}
    all(part -> part isa Profile, get_parts(sum)) || return "each part must be a radial profile"
    min_weight, max_weight =
        extrema(part -> primal(get_weight(part, T)), get_parts(sum); init = (1.0, 0.0))
    return @first_error(
        check_value(min_weight >= 0, "each part's weight", min_weight, ">= 0"),
        check_value(max_weight > 0, "the largest weight", max_weight, "> 0")
    )
end
