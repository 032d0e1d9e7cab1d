# Discs whose limb darkening is a table. The table is fixed, and the diameter only scales the frame,
# so the Hankel transforms of its rows are computed once for each range of frequencies.

"""
The rows of an atmosphere that span all those at the ascending wavelengths `wavel`. Each has the
`coefficients` of a `HankelTable`, and its contribution to the flux at each of `wavel` in `fluxes`.
"""
struct AtmosphereBasis
    wavel::Vector{Float64}
    coefficients::Vector{Vector{Float64}}
    fluxes::Vector{Vector{Float64}}
end

"""
Intensities by wavelength (rows) and μ (columns). `bases` is a cache, by cell count and range of
rows.
"""
struct IntensityTable
    values::Matrix{Float64}
    bases::LockedCache{Tuple{Int, UnitRange{Int}}, AtmosphereBasis}
end

function Base.convert(::Type{IntensityTable}, values::AbstractVecOrMat{<:Real})
    all(isfinite, values) || throw_input_error("intensity must be finite")
    matrix = Matrix{Float64}(values isa AbstractVector ? permutedims(values) : values)
    return IntensityTable(matrix, LockedCache{Tuple{Int, UnitRange{Int}}, AtmosphereBasis}())
end

"""
    TabulatedLimbDarkenedDisk(diam, mu, intensity, wavel=nothing, diam_ratio=1.0, flux=1.0, dra=0.0,
                              ddec=0.0)

A disc whose brightness is linear in μ and in wavelength between the nodes of a fixed table, and
constant beyond them.

# Arguments
- `diam`: the diameter (mas), >= 0.
- `mu`: the nodes in μ, in [0, 1], ascending or descending.
- `intensity`: the brightness at each of `mu`; with `wavel`, a matrix with a row for each.
- `wavel=nothing`: the wavelength of each row (m), strictly ascending or descending.
- `diam_ratio=1.0`: `diam` divided by the diameter at μ = 0, > 0.
$PLACEMENT_DOC
"""
@shape struct TabulatedLimbDarkenedDisk
    diam
    mu::Vector{Float64}
    intensity::IntensityTable
    wavel::Union{Vector{Float64}, Nothing} = nothing
    diam_ratio = 1.0
end

fault(disk::TabulatedLimbDarkenedDisk) = @first_error(
    negative_field(disk, :diam), check_positive(disk, :diam_ratio),
    check_atmosphere(disk.mu, disk.intensity.values, disk.wavel)
)

function check_atmosphere(mu::Vector{Float64}, intensity::Matrix{Float64}, wavel)
    expected_size = (wavel === nothing ? 1 : length(wavel), length(mu))
    size(intensity) == expected_size || return string(
        "intensity must have a row for each wavel (or one row) and a column for each mu, that is ",
        "shape ", expected_size, ", got ", size(intensity)
    )
    isempty(intensity) && return "intensity must not be empty"
    is_wavel_monotonic = wavel === nothing ||
        issorted(wavel; lt = <=) && wavel[1] > 0 || issorted(wavel; lt = >=) && wavel[end] > 0
    # A count of violations vectorises, unlike `issorted`.
    direction, violation_count = mu[end] - mu[1], 0
    @inbounds @simd for k in 2:length(mu)
        violation_count += !((mu[k] - mu[k - 1]) * direction >= 0)
    end
    is_mu_monotonic = violation_count == 0 && (direction != 0 || length(mu) == 1)
    return @first_error(
        check_value(is_mu_monotonic, :mu, mu, "ascending or descending"),
        check_range(:mu, mu[1], 0, 1), check_range(:mu, mu[end], 0, 1),
        check_value(is_wavel_monotonic, :wavel, wavel, "> 0, and strictly ascending or descending")
    )
end

function get_unphysical_reason(disk::TabulatedLimbDarkenedDisk)
    min_intensity = minimum(disk.intensity.values)
    return check_value(min_intensity >= 0, :intensity, min_intensity, ">= 0")
end

has_panel_edges(disk::TabulatedLimbDarkenedDisk) = disk.wavel !== nothing
add_panel_edges!(edges::Vector{Float64}, disk::TabulatedLimbDarkenedDisk) =
    append!(edges, disk.wavel::Vector{Float64})

"The indices of the monotonic `values` in ascending order."
get_ascending_indices(values::Vector{Float64}) =
    values[1] <= values[end] ? (1:1:length(values)) : (length(values):-1:1)

"""
Ascending nodes from μ = 0 to 1, and the intensities of `rows` (columns) at them. The first and last
intensities of the table are repeated at 0 and 1.
"""
function extend_table(mu::Vector{Float64}, intensity::Matrix{Float64}, rows::StepRange{Int, Int})
    order = get_ascending_indices(mu)
    columns = [first(order); order; last(order)]
    return [0.0; mu[order]; 1.0], [intensity[row, column] for column in columns, row in rows]
end

"""
Radii on the unit disc, and their fluxes for each column of `intensity`, that integrate fringes of
up to `max_phase` radians. The rule is Gauss-Legendre in acos μ between the nodes `mu`.
"""
function build_atmosphere_rings(mu::Vector{Float64}, intensity::Matrix{Float64}, max_phase::Float64)
    radii, segments, fractions, areas = Float64[], Int[], Float64[], Float64[]
    for k in 1:(length(mu) - 1)
        mu[k] < mu[k + 1] || continue
        midpoint, half_width = (acos(mu[k]) .+ (1, -1) .* acos(mu[k + 1])) ./ 2
        degree = estimate_wave_degree((max_phase + 3) * half_width, 10)
        for (node, weight) in zip(get_gauss_legendre_rule(round_up_rule_size(degree / 2 + 1))...)
            sine, cosine = sincos(midpoint + node * half_width)
            push!(radii, sine), push!(segments, k)
            push!(fractions, clamp((cosine - mu[k]) / (mu[k + 1] - mu[k]), 0, 1))
            push!(areas, 2π * sine * cosine * half_width * weight)
        end
    end
    fluxes = [
        areas[j] * ((1 - fractions[j]) * intensity[k, row] + fractions[j] * intensity[k + 1, row])
            for (j, k) in enumerate(segments), row in axes(intensity, 2)
    ]
    return radii, fluxes
end

"The total of each column of `fluxes`, which must be > 0."
function sum_atmosphere_fluxes(fluxes::Matrix{Float64})
    totals = [sum(view(fluxes, :, row)) for row in axes(fluxes, 2)]
    all(>(0), totals) || throw_input_error(
        "the total flux of each row of intensity must be > 0, got ", minimum(totals)
    )
    return totals
end

const ATMOSPHERE_RANK_TOLERANCE = 1.0e-8  # in V

"""
The `AtmosphereBasis` of the `rows` of a table, at the wavelengths `wavel`. A pivoted QR
factorisation of their visibilities selects the basis, so a table of many rows needs few leaves.
"""
function build_atmosphere_basis(
        table::HankelTable, mu::Vector{Float64}, intensity::Matrix{Float64},
        rows::StepRange{Int, Int}, wavel::Vector{Float64}
    )
    n, arena = node_count(table), BufferArena()
    radii, fluxes = build_atmosphere_rings(extend_table(mu, intensity, rows)..., Float64(n))
    totals, samples = sum_atmosphere_fluxes(fluxes), zeros(n, length(rows))
    for j in 1:n
        arena.used_count = 0
        bessel = compute_bessel_rows(radii .* (j - 1), 1, arena).values
        for row in eachindex(totals)
            samples[j, row] = dot_simd(view(fluxes, :, row), bessel) / totals[row]
        end
    end
    (; R, p) = qr(samples, ColumnNorm())
    rank = count(k -> abs(R[k, k]) > ATMOSPHERE_RANK_TOLERANCE, axes(R, 1))
    mixing = (UpperTriangular(R[1:rank, 1:rank]) \ R[1:rank, :])[:, invperm(p)]
    coefficients = map(p[1:rank]) do row
        # The samples stand for the J₀ of one ring of unit flux, whose J₁ is not used.
        bessel = StridedRows([samples[:, row]; zeros(n)], 0, n)
        polynomials = compute_cell_polynomials(table, bessel, [1.0], 1, BufferArena())
        copyto!(polynomials, [1.0, 1.0])  # the axis ratio and c₀
    end
    return AtmosphereBasis(wavel, coefficients, [mixing[k, :] .* totals for k in 1:rank])
end

"The indices in the ascending `wavel` of the nodes that interpolate at `wavelengths`."
function find_bracketing_nodes(wavel::AbstractVector{Float64}, wavelengths::Vector{Float64})
    low, high = extrema(wavelengths)
    return max(searchsortedlast(wavel, low), 1):min(searchsortedfirst(wavel, high), length(wavel))
end

"`values` at the ascending `nodes`, interpolated linearly at `x`, and constant beyond them."
interpolate_nodes(nodes::Vector{Float64}, values::Vector{Float64}, x::Float64) =
    interpolate_segment(nodes, values, searchsortedlast(nodes, x), x)

const ACHROMATIC_ROW = [1.0]  # any wavelength serves a table of one row
const MAX_ATMOSPHERE_PHASE = 4096

function lower(disk::TabulatedLimbDarkenedDisk{T}, context::Context{T}) where {T}
    (; mu, intensity), radius = disk, disk.diam / 2disk.diam_ratio
    wavel, frame = something(disk.wavel, ACHROMATIC_ROW), (radius, zero(T), zero(T), radius)
    order = get_ascending_indices(wavel)
    range = find_bracketing_nodes(view(wavel, order), context.wavelengths)
    rows = order[range]
    if context.rendering
        profile = interpolate_atmosphere(mu, intensity.values, rows, wavel, context.wavelengths[1])
        return [Leaf(AtmosphereImage(), Vector{T}(profile); frame)]
    end
    max_phase = 2π * primal(radius) * context.max_frequency
    max_phase <= MAX_ATMOSPHERE_PHASE || throw_input_error(
        "a TabulatedLimbDarkenedDisk of diam=", primal(disk.diam), " mas spans more than the ",
        "limit of ", floor(Int, MAX_ATMOSPHERE_PHASE / π), " fringes on these baselines"
    )
    table = HankelTable(1, 1, round_up_rule_size(1.001max_phase + 1), 1.0)
    basis = get!(intensity.bases, (table.cell_count, range)) do
        build_atmosphere_basis(table, mu, intensity.values, rows, wavel[rows])
    end
    weights = compute_atmosphere_weights(basis, context.wavelengths)
    return Leaf{T}[
        Leaf(table, Vector{T}(coefficients); frame, weight = Vector{T}(weight))
            for (coefficients, weight) in zip(basis.coefficients, weights)
    ]
end

"The fraction of the flux that each row of `basis` has at `wavelengths`."
function compute_atmosphere_weights(basis::AtmosphereBasis, wavelengths::Vector{Float64})
    length(basis.fluxes) == 1 && return [[1.0]]
    weights = [zeros(length(wavelengths)) for _ in basis.fluxes]
    for (i, wavelength) in enumerate(wavelengths)
        k, total = searchsortedlast(basis.wavel, wavelength), 0.0
        for (weight, fluxes) in zip(weights, basis.fluxes)
            total += weight[i] = interpolate_segment(basis.wavel, fluxes, k, wavelength)
        end
        for weight in weights
            weight[i] /= total
        end
    end
    return weights
end

"A disc of unit radius, for rendering. Its coefficients are nodes in μ, then their brightness."
struct AtmosphereImage <: Kernel end

"The coefficients of an `AtmosphereImage` at `wavelength`, which `rows` bracket."
function interpolate_atmosphere(
        mu::Vector{Float64}, intensity::Matrix{Float64}, rows::StepRange{Int, Int},
        wavel::Vector{Float64}, wavelength::Float64
    )
    nodes, values = extend_table(mu, intensity, rows)
    profile = [interpolate_nodes(wavel[rows], values[k, :], wavelength) for k in eachindex(nodes)]
    total = sum_atmosphere_fluxes(build_atmosphere_rings(nodes, hcat(profile), 0.0)[2])[1]
    return [nodes; profile ./ total]
end

function draw!(canvas::Canvas, ::AtmosphereImage, coefficients::Vector{Float64})
    mu, brightness = coefficients[1:(end ÷ 2)], coefficients[(end ÷ 2 + 1):end]
    return rasterize!(canvas, 1.0) do x, y
        mu_squared = 1 - x * x - y * y
        mu_squared > 0 ? interpolate_nodes(mu, brightness, sqrt(mu_squared)) : 0.0
    end
end
