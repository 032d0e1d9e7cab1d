"Union-find in which each set is also a linked list from its root. Merging concatenates the lists."
struct DisjointSets
    parent::Vector{Int32}
    next::Vector{Int32}
    tail::Vector{Int32}
    size::Vector{Int32}
end

DisjointSets(n::Int) = DisjointSets(collect(1:n), zeros(n), collect(1:n), ones(n))

function find_set_root(sets::DisjointSets, i::Integer)
    while sets.parent[i] != i
        i = sets.parent[i] = sets.parent[sets.parent[i]]
    end
    return Int(i)
end

"Merge the sets of `i` and `j`, and return the root of the union."
function merge_sets!(sets::DisjointSets, i::Integer, j::Integer)
    a, b = find_set_root(sets, i), find_set_root(sets, j)
    a == b && return a
    sets.size[a] < sets.size[b] && ((a, b) = (b, a))
    sets.parent[b] = a
    sets.next[sets.tail[a]] = b
    sets.tail[a] = sets.tail[b]
    sets.size[a] += sets.size[b]
    return a
end

"Merge the points of each of `groups` into one set."
function merge_groups!(sets::DisjointSets, groups::Vector{WhiteningGroup})
    for group in groups, p in group.points
        merge_sets!(sets, group.points[1], p)
    end
    return
end

"Append the members of the set with `root` to `list`."
function append_set!(list::Vector{Int32}, sets::DisjointSets, root::Integer)
    member = Int32(root)
    while member != 0
        push!(list, member)
        member = sets.next[member]
    end
    return list
end
