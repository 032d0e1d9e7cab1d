"""
    compute_channel_correlation(data, predicted)

For each observable that has adjacent channels, the correlation between their residuals
(data - `predicted`) / quoted error. It is near 0 for independent noise, and near 1 where
calibration errors or a poor model shift whole spectra.
"""
function compute_channel_correlation(data::OIData, predicted::AbstractDict)
    correlations = Dict{String, Float64}()
    for (observable, table) in enumerate(data.tables)
        deviation = table.value - read_predicted_column(data, predicted, observable)
        is_phase(observable) && map!(d -> rad2deg(wrap_phase(deg2rad(d))), deviation, deviation)
        residual = deviation ./ table.error
        order = sort_by_row(table, collect(1:length(table)))
        pair_count, ij_sum, ii_sum, jj_sum = 0, 0.0, 0.0, 0.0
        for (i, j) in zip(order, order[2:end])
            get_row_key(table, i) == get_row_key(table, j) || continue
            pair_count += 1
            ij_sum += residual[i] * residual[j]
            ii_sum += residual[i]^2
            jj_sum += residual[j]^2
        end
        pair_count == 0 && continue
        correlations[OBSERVABLES[observable]] = ij_sum == 0 ? 0.0 : ij_sum / sqrt(ii_sum * jj_sum)
    end
    return correlations
end
