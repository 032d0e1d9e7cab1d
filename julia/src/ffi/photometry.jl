@api function build_photometry_term(
        @nospecialize(scene), values, errors, wavel, mjd, filters::Vector{Any}, factors,
        exponent::Int
    )
    return PhotometryTerm(scene, values, errors, wavel, mjd, filters, factors, exponent)
end

@api function compute_component_fluxes(@nospecialize(scene), wavel::Vector{Float64}, mjd::Float64)
    epoch = get_flux_epoch(scene, mjd)
    snapshot = evaluate_at_time(promote_and_validate(scene), epoch)
    context, zero_flux = Context{Float64}(wavel; epochs = [epoch]), zero(wavel)
    emit(@nospecialize(part)) = compute_emission(part, context)::Emission{Float64}
    fluxes = WireDict("" => emit(snapshot).total .+ zero_flux)
    snapshot isa System || return fluxes
    siblings = snapshot.components::NamedChildren
    for (name, part) in zip(siblings.names, siblings.parts)
        fluxes[string(name)] = emit(resolve_sibling_references(part, siblings)).flux .+ zero_flux
    end
    return fluxes
end
