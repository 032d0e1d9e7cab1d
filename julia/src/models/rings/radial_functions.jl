# Functions of the radius. `prepare_radial_function` converts one to a curve: a number, a
# `RadialLinear`, a `RadialPower` or a `Polyline`. Each is monotonic between its breakpoints.

"A function of the radius (mas), for a harmonic coefficient or a spectral index."
abstract type RadialFunction <: Node end

"""
    RadialLinear(value, slope=0.0, r_ref=0.0)

The radial function `value` + `slope` (r - `r_ref`).

# Arguments
- `value`: the value at `r_ref`.
- `slope=0.0`: the derivative (per mas).
- `r_ref=0.0`: the reference radius (mas).
"""
@node struct RadialLinear <: RadialFunction
    value
    slope = 0.0
    r_ref = 0.0
end

"""
    RadialPower(value, index, r_ref)

The radial function `value` (r / `r_ref`)^`index`.

# Arguments
- `value`: the value at `r_ref`.
- `index`: the exponent.
- `r_ref`: the reference radius (mas), > 0.
"""
@node struct RadialPower <: RadialFunction
    value
    index
    r_ref
end

fault(f::RadialPower) = check_positive(f, :r_ref)

const PROCESS_DOC = """
- `r_in`, `r_out`: the radial range (mas), with 0 <= `r_in` < `r_out`.
- `sigma=1.0`: the standard deviation, >= 0.
- `ell=nothing`: the correlation length (mas); by default five times the range divided by the number
  of latents.
- `mu=0.0`: the mean.
- `nu=1.5`: the Matérn smoothness: 0.5, 1.5, 2.5 or `Inf`.
- `jitter=1e-6`: the term added to the diagonal of the correlation matrix, >= 0."""

"""
    RadialGPFunction(r_in, r_out, sigma=1.0, ell=nothing, mu=0.0, z=nothing, n=nothing, nu=1.5,
                     jitter=1e-6)

The Matérn process `mu` + `sigma` L `z` at evenly spaced radii, interpolated linearly and constant
beyond them. L is the Cholesky factor of the correlation matrix.

# Arguments
$PROCESS_DOC
- `z=nothing`: the latents, one for each radius; by default `n` zeros.
- `n=nothing`: the number of latents if `z` is `nothing`; by default 16.
"""
@node struct RadialGPFunction <: RadialFunction
    r_in::Part = nothing
    r_out::Part = nothing
    sigma = 1.0
    ell::Part = nothing
    mu = 0.0
    z::Part = nothing
    n::Union{Int, Nothing} = nothing
    nu::Float64 = 1.5
    jitter::Float64 = 1.0e-6
end

function check_radial_range((; r_in, r_out))
    if r_in === nothing || r_out === nothing
        return "r_in and r_out are required; in Python, a MultipoleDisk supplies them"
    end
    0 <= r_in < r_out && return nothing
    return "0 <= r_in < r_out is required, got $(format_value(r_in)) and $(format_value(r_out))"
end

const MAX_LATENTS = 4096

check_process(process) = @first_error(
    check_radial_range(process), negative_field(process, :sigma, :jitter),
    check_positive(process, :ell), get_smoothness_error(process.nu),
    check_range("length(z)", process.z === nothing ? 1 : length(process.z)::Int, 1, MAX_LATENTS)
)

fault(f::RadialGPFunction) = @first_error(check_process(f), check_range(:n, f.n, 1, MAX_LATENTS))

"The linear interpolant of `values` at the ascending `nodes`, constant beyond them."
struct Polyline{T}
    nodes::Vector{T}
    values::Vector{T}
end

build_uniform_positions(n::Int) = Float64[k / max(n - 1, 1) for k in 0:(n - 1)]

"The radii at fractional `positions` between `inner_radius` and `outer_radius`."
function convert_to_radii(positions::Vector{Float64}, inner_radius::T, outer_radius::T) where {T}
    width = outer_radius - inner_radius
    return T[inner_radius + width * position for position in positions]
end

get_latents(process, ::Type{T}, count::Int) where {T} =
    process.z === nothing ? zeros(T, count) : process.z::Vector{T}

const DEFAULT_ELL_SPACINGS = 5

"The `Polyline` of `process` at fractional `positions` in its range."
function build_process_polyline(process, positions::Vector{Float64}, z::Vector{T}) where {T}
    inner_radius, outer_radius = process.r_in::T, process.r_out::T
    ell = process.ell === nothing ? T(DEFAULT_ELL_SPACINGS / length(z)) :
        process.ell::T / (outer_radius - inner_radius)
    values = compute_matern_draws(positions, ell, z, process.nu, process.jitter)
    map!(x -> process.mu + process.sigma * x, values, values)
    return Polyline(convert_to_radii(positions, inner_radius, outer_radius), values)
end

prepare_radial_function(f::Union{Real, RadialLinear, RadialPower}) = f
prepare_radial_function(@nospecialize(f)) =
    throw_input_error("expected a number or a radial function, got ", nameof(typeof(f)))

function prepare_radial_function(f::RadialGPFunction{T}) where {T}
    z = get_latents(f, T, something(f.n, 16))
    return build_process_polyline(f, build_uniform_positions(length(z)), z)
end

evaluate_curve(constant::Real, r) = constant
evaluate_curve(f::RadialLinear, r) = f.value + f.slope * (r - f.r_ref)
evaluate_curve(f::RadialPower, r) = f.value * exp(f.index * log(r / f.r_ref + RADIUS_EPSILON))

"The index of the last of the ascending `nodes` that is <= `r`, or 0."
find_segment(nodes::Vector, r::Float64) = searchsortedlast(nodes, r; by = primal)

evaluate_curve(polyline::Polyline, r) =
    interpolate_segment(polyline.nodes, polyline.values, find_segment(polyline.nodes, primal(r)), r)

evaluate_at_radii(f, radii::Vector{T}) where {T} = T[evaluate_curve(f, r) for r in radii]

"The maximum absolute derivative of a curve on [`a`, `b`], which contains no breakpoint."
compute_max_derivative(::Real, a::Float64, b::Float64) = 0.0
compute_max_derivative(f::RadialLinear, a::Float64, b::Float64) = abs(primal(f.slope))

function compute_max_derivative(f::RadialPower, a::Float64, b::Float64)
    index, r_ref = primal(f.index), primal(f.r_ref)
    radius = index < 1 ? max(a, b / 8) : b
    return abs(primal(f.value) * index / r_ref) * (radius / r_ref)^(index - 1)
end

function compute_max_derivative(polyline::Polyline, a::Float64, b::Float64)
    (; nodes, values), k = polyline, find_segment(polyline.nodes, (a + b) / 2)
    0 < k < length(nodes) || return 0.0
    width = primal(nodes[k + 1]) - primal(nodes[k])
    return abs(primal(values[k + 1]) - primal(values[k])) / width
end

"A bound on the absolute value of a curve on [`a`, `b`]."
compute_max_magnitude(f, a::Float64, b::Float64) =
    max(abs(primal(evaluate_curve(f, a))), abs(primal(evaluate_curve(f, b))))
compute_max_magnitude(polyline::Polyline, ::Float64, ::Float64) =
    maximum(x -> abs(primal(x)), polyline.values)

"A row for each of `curves`, and a column for each of `radii`, or one if no curve varies."
function tabulate_curves(curves::Vector{Any}, radii::Vector{T}) where {T}
    table = Matrix{T}(undef, length(curves), all(f -> f isa T, curves) ? 1 : length(radii))
    for (j, f) in enumerate(curves)
        values = f isa T ? T[f] : evaluate_at_radii(f, radii)::Vector{T}
        for k in axes(table, 2)
            table[j, k] = values[min(k, end)]
        end
    end
    return table
end

"The height of a `MultipoleDisk`'s rings above its plane."
abstract type Height <: Node end

"""
    Cone(alpha, tip=0.0)

The height r cot(`alpha`) - `tip` of a conical surface.

# Arguments
- `alpha`: the half-opening angle (degrees), in (0, 90].
- `tip=0.0`: the distance of the apex below the plane (mas).
"""
@node struct Cone <: Height
    alpha
    tip = 0.0
end

fault(cone::Cone) = check_value(0 < cone.alpha <= 90, :alpha, cone.alpha, "in (0, 90] degrees")

function prepare_radial_function(cone::Cone{T}) where {T}
    s, c = sincos_degrees(cone.alpha)
    return RadialLinear{T}(-cone.tip, c / s, 0)
end

"""
    PowerLawHeight(h_ref, r_ref, psi=1.0)

The height `h_ref` (r / `r_ref`)^`psi` of a flared surface.

# Arguments
- `h_ref`: the height at `r_ref` (mas).
- `r_ref`: the reference radius (mas), > 0.
- `psi=1.0`: the flaring index.
"""
@node struct PowerLawHeight <: Height
    h_ref
    r_ref
    psi = 1.0
end

fault(height::PowerLawHeight) = check_positive(height, :r_ref)

prepare_radial_function(height::PowerLawHeight{T}) where {T} =
    RadialPower{T}(height.h_ref, height.psi, height.r_ref)
