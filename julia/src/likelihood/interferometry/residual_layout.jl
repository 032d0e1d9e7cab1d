"""
For each residual, its index in `OBSERVABLES` and whether it is a degree of freedom of the data.

The other residuals penalise phases that are far from the model. They add to χ², but not to its
degrees of freedom.
"""
function get_residual_layout(data::OIData)
    observable, is_data = Int[], Bool[]
    for block in data.blocks, is_datum in (true, false), series in block.series
        n = is_datum ? count(view(block.points.is_independent, series.range)) :
            is_phase(series) * length(series.range)
        append!(observable, fill(series.observable, n))
        append!(is_data, fill(is_datum, n))
    end
    return (; observable, is_data)
end

"For each pointwise term, its index in `OBSERVABLES`. A group of closure phases is one term."
function get_term_layout(data::OIData)
    observable = zeros(Int, sum(block -> length(block.terms), data.blocks; init = 0))
    for block in data.blocks, series in block.series, p in series.range
        observable[block.terms[block.points.term[p]]] = series.observable
    end
    return observable
end
