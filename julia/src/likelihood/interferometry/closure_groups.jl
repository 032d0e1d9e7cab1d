# The closure phases of one frame and channel are correlated through their common baselines.

const TRIANGLE_LEG_SIGNS = (1.0, 1.0, -1.0)
const REPEATED_BASELINE_TOLERANCE = 0.02  # relative

"""
The baseline indices (`legs`) of a sorted list of triangles, each with ascending station numbers.

`basis` is an orthonormal basis of the column space of the triangle-by-baseline matrix. The signed
sum of the phases in each of the `relations` is zero.
"""
struct ClosurePattern
    legs::Vector{NTuple{3, Int}}
    baseline_count::Int
    basis::Matrix{Float64}
    relations::Vector{Vector{Int}}
end

const ClosurePatternCache = Dict{Vector{NTuple{3, Int}}, ClosurePattern}

function ClosurePattern(triangles::Vector{NTuple{3, Int}})
    baseline_indices = Dict{NTuple{2, Int}, Int}()
    get_index!(a, b) = get!(baseline_indices, (a, b), length(baseline_indices) + 1)
    legs = [(get_index!(a, b), get_index!(b, c), get_index!(a, c)) for (a, b, c) in triangles]
    incidence = zeros(length(legs), length(baseline_indices))
    for (t, triangle) in enumerate(legs), k in 1:3
        incidence[t, triangle[k]] = TRIANGLE_LEG_SIGNS[k]
    end
    vectors, singular_values, _ = svd(incidence)
    basis = vectors[:, 1:count(>(1.0e-8), singular_values)]
    return ClosurePattern(legs, length(baseline_indices), basis, find_closure_relations(triangles))
end

"Signed lists of triangles whose phases cancel: duplicates if there are any, else each tetrahedron."
function find_closure_relations(triangles::Vector{NTuple{3, Int}})
    find_pairs(get_key) = NTuple{2, Int}[
        (s, t) for run in find_equal_runs(get_key, 1:length(triangles))
            for s in run for t in (s + 1):last(run)
    ]
    relations = [[s, -t] for (s, t) in find_pairs(t -> triangles[t])]
    isempty(relations) || return relations
    triangle_indices = Dict(triangle => t for (t, triangle) in enumerate(triangles))
    for (s, t) in find_pairs(t -> triangles[t][1:2])
        (a, b, c), d = triangles[s], triangles[t][3]
        acd, bcd = get(triangle_indices, (a, c, d), 0), get(triangle_indices, (b, c, d), 0)
        acd > 0 && bcd > 0 && push!(relations, [s, -t, acd, -bcd])
    end
    return relations
end

"The closure phases of one frame and channel. A negative member index marks a reversed triangle."
struct ClosureGroup
    pattern::ClosurePattern
    members::Vector{Int}
    misclosure::Float64
end

"The χ² of the signed phase sums of a group's relations, if the errors were independent."
function compute_misclosure_chi2(table::DataTable, pattern::ClosurePattern, members::Vector{Int})
    chi2 = 0.0
    for relation in pattern.relations
        phase_sum = variance = 0.0
        for t in relation
            member = members[abs(t)]
            phase_sum += sign(t) * sign(member) * table.value[abs(member)]
            variance += table.error[abs(member)]^2
        end
        chi2 += (phase_sum - 360 * round(phase_sum / 360))^2 / variance
    end
    return chi2
end

"The stations of triangle `i` in ascending order, the parity of that order, and its first leg."
function sort_triangle(table::DataTable, i::Int)
    a, b, c = table.stations[1][i], table.stations[2][i], table.stations[3][i]
    low, high = min(a, b, c), max(a, b, c)
    parity = isodd((a > b) + (a > c) + (b > c)) ? -1 : 1
    return (low, a + b + c - low - high, high), parity, high == c ? 1 : high == a ? 2 : 3
end

"Whether the sorted `indices` each have three distinct stations, and duplicates have the same uv."
function is_single_exposure(table::DataTable, indices::Vector{Int})
    previous_stations, previous_baseline = (0, 0, 0), (0.0, 0.0)
    for i in indices
        stations, parity, leg = sort_triangle(table, i)
        stations[1] < stations[2] < stations[3] || return false
        baseline = parity .* get_baseline(table, i, leg)
        has_moved = sum(abs2, baseline .- previous_baseline) >
            REPEATED_BASELINE_TOLERANCE^2 * sum(abs2, baseline)
        stations == previous_stations && has_moved && return false
        previous_stations, previous_baseline = stations, baseline
    end
    return true
end

"Split the closure phases `indices` into the indices of uncorrelated points, and correlated groups."
function find_closure_groups(table::DataTable, indices::Vector{Int}, cache::ClosurePatternCache)
    sort_keys = sort!(
        [(table.frame[i], table.wavel[i], sort_triangle(table, i)[1]..., i) for i in indices]
    )
    sorted_indices = last.(sort_keys)
    uncorrelated_indices, groups = Int[], ClosureGroup[]
    for frame in find_equal_runs(k -> sort_keys[k][1], 1:length(sort_keys))
        frame_groups, chi2, relation_count = Tuple{ClosurePattern, Vector{Int}}[], 0.0, 0
        for run in find_equal_runs(k -> sort_keys[k][2], frame)
            members, pattern = sorted_indices[run], nothing
            if length(run) > 1 && is_single_exposure(table, members)
                triangles = [(sort_keys[k][3], sort_keys[k][4], sort_keys[k][5]) for k in run]
                pattern = get!(() -> ClosurePattern(triangles), cache, triangles)
            end
            if pattern === nothing || pattern.baseline_count == 3 * length(run)
                append!(uncorrelated_indices, members)
                continue
            end
            map!(i -> sort_triangle(table, i)[2] * i, members, members)
            push!(frame_groups, (pattern, members))
            chi2 += compute_misclosure_chi2(table, pattern, members)
            relation_count += length(pattern.relations)
        end
        misclosure = min(chi2 / max(relation_count, 1), 1.0)
        append!(groups, ClosureGroup(group..., misclosure) for group in frame_groups)
    end
    return uncorrelated_indices, groups
end
