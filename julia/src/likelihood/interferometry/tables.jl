const OBSERVABLES = ["v2", "cp", "t3amp", "visamp", "visphi", "flux", "vis_re", "vis_im"]
const V2, CP, T3AMP, VISAMP, VISPHI, FLUX, VIS_RE, VIS_IM = 1:8
const ABSOLUTE, DIFFERENTIAL, CORRELATED_FLUX = 0:2
const MAX_POLYNOMIAL_ORDER = 20

is_phase(observable::Int) = observable == CP || observable == VISPHI
is_triple(observable::Int) = observable == CP || observable == T3AMP
count_legs(observable::Int) = is_triple(observable) ? 3 : observable == FLUX ? 0 : 1

"The factor from the unit of a table to that of the likelihood, which has phases in radians."
get_unit_factor(observable::Int) = is_phase(observable) ? π / 180 : 1.0

function get_observable_index(name::AbstractString)
    index = findfirst(==(name), OBSERVABLES)
    index === nothing && throw_input_error(
        "observable must be one of ", join(OBSERVABLES, ", "), ", got \"", name, "\""
    )
    return index
end

"""
The points of one observable in input order, with phases in degrees.

The fields are the columns that `OIData` describes.
"""
struct DataTable
    value::Vector{Float64}
    error::Vector{Float64}
    wavel::Vector{Float64}
    band::Vector{Float64}
    spread::Vector{Float64}
    mjd::Vector{Float64}
    u::NTuple{2, Vector{Float64}}
    v::NTuple{2, Vector{Float64}}
    stations::NTuple{3, Vector{Int}}
    frame::Vector{Int}
    row::Vector{Int}
    kind::Vector{Int}
    is_continuum::Vector{Bool}
    order::Vector{Int}
    degree::Vector{Int}
    flux_exponent::Vector{Int}
    flux_factor::Vector{Float64}
    transmission::Vector{Float64}
    doppler_factor::Vector{Float64}
end

Base.length(table::DataTable) = length(table.value)

"Throw a `VirgilError` that states `constraint` unless `is_valid` holds for all of `column`."
function check_column(is_valid, column::Vector, name::String, key::String, constraint::String)
    i = findfirst(!is_valid, column)
    i === nothing || throw_input_error(name, ".", key, " must be ", constraint, ", got ", column[i])
    return column
end

"Read `columns[key]` of table `name` as `n` finite values. A scalar or `default` is broadcast."
function read_column(
        ::Type{T}, name::String, columns::Dict{String, Any}, key::String, n::Int,
        @nospecialize(default = nothing)
    ) where {T}
    n == 0 && return T[]
    input = get(columns, key, default)
    input === nothing && throw_input_error("the ", name, " table has no column \"", key, "\"")
    column = (input isa Number ? fill(T(input)::T, n) : Vector{T}(input))::Vector{T}
    length(column) == n ||
        throw_input_error(name, ".", key, " must have length ", n, ", got ", length(column))
    return check_column(isfinite, column, name, key, "finite")
end

function DataTable(observable::Int, columns::Dict{String, Any})
    name, leg_count = OBSERVABLES[observable], count_legs(observable)
    isempty(columns) || haskey(columns, "value") ||
        throw_input_error("the ", name, " table has no column \"value\"")
    n = length(get(columns, "value", ()))::Int
    read_floats(key, default = nothing) = read_column(Float64, name, columns, key, n, default)
    read_integers(key, default = 0) = read_column(Int, name, columns, key, n, default)
    read_baselines(axis) = leg_count == 3 ? (read_floats(axis * "1"), read_floats(axis * "2")) :
        (leg_count == 1 ? read_floats(axis) : Float64[], Float64[])
    check_range(column, key, maximum) =
        check_column(in(0:maximum), column, name, key, "between 0 and $maximum")

    row = read_integers("row", observable == FLUX ? 0 : collect(1:n))
    kind = read_integers("kind", ABSOLUTE)
    max_kind = observable == VISAMP ? CORRELATED_FLUX : observable <= FLUX ? DIFFERENTIAL : 0
    check_range(kind, "kind", max_kind)
    order = read_integers("order", Int(observable == VISPHI))
    flux_factor = read_floats("flux_factor", 0.0)
    # An uncalibrated flux spectrum has a free scale, which makes it a differential quantity.
    observable == FLUX && map!(factor -> factor > 0 ? ABSOLUTE : DIFFERENTIAL, kind, flux_factor)

    table = invokelatest(
        DataTable, read_floats("value"), read_floats("error"), read_floats("wavel"),
        read_floats("band", 0.0), read_floats("spread", 0.0), read_floats("mjd", 0.0),
        read_baselines("u"), read_baselines("v"),
        map(read_integers, ("sta1", "sta2", "sta3")), read_integers("frame", row), row, kind,
        read_column(Bool, name, columns, "continuum", n, true),
        order, read_integers("degree", order), read_integers("flux_exponent"), flux_factor,
        read_floats("transmission", 1.0), read_floats("doppler_factor", 1.0)
    )::DataTable
    check_range(table.order, "order", MAX_POLYNOMIAL_ORDER)
    check_range(table.degree, "degree", MAX_POLYNOMIAL_ORDER)
    check_column(>(0), table.transmission, name, "transmission", "> 0")
    check_column(>(0), table.doppler_factor, name, "doppler_factor", "> 0")
    check_column(>(0), table.error, name, "error", "> 0")
    check_column(>(0), table.wavel, name, "wavel", "> 0")
    for (band, wavel) in zip(table.band, table.wavel)
        0 <= band < 2wavel || throw_input_error(
            name, ".band must be >= 0 and < 2 wavel, got ", band, " m at wavel=", wavel, " m"
        )
    end
    for (spread, band) in zip(table.spread, table.band)
        0 <= spread <= band || throw_input_error(
            name, ".spread must be >= 0 and <= band, got ", spread, " m with band=", band, " m"
        )
    end
    return table
end

"The (u, v) of `leg` of point `i`, in metres. The third leg closes the triangle."
function get_baseline(table::DataTable, i::Int, leg::Int)
    leg < 3 && return table.u[leg][i], table.v[leg][i]
    return -(table.u[1][i] + table.u[2][i]), -(table.v[1][i] + table.v[2][i])
end

get_row_key(table::DataTable, i::Integer) = (table.frame[i], table.row[i])

"Sort `indices` by frame, row and wavelength."
function sort_by_row(table::DataTable, indices::Vector{Int})
    sort_keys = [(get_row_key(table, i)..., table.wavel[i], i) for i in indices]
    return last.(sort!(sort_keys))
end

to_string_dict(columns::Dict{String, Any}) = columns
to_string_dict(@nospecialize(columns)) =
    Dict{String, Any}(String(key) => value for (key, value) in pairs(columns))
