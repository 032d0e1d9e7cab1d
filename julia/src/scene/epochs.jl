# Scenes whose fluxes vary with time. They are lowered once for each epoch, so that every `System`
# normalises each epoch separately.

"Whether the flux or the spectrum of `node` varies with time. It must not depend on the parameters."
needs_separate_epochs(::Node) = false

"`scene` with its expressions of time evaluated at `mjd`."
evaluate_at_time(@nospecialize(scene), mjd::Float64) = scene

"`scene` with the Doppler shifts and the reflex motions of its orbits at `mjd`. Call it only once."
apply_orbital_motion(@nospecialize(scene), mjd::Float64) = scene

"`scene` as it is lowered at the one epoch `mjd`."
take_snapshot(@nospecialize(scene), mjd::Float64) =
    apply_orbital_motion(evaluate_at_time(scene, mjd), mjd)

"Whether any node of `scene` needs separate epochs."
has_variable_flux(@nospecialize(scene)) = contains_node(needs_separate_epochs, scene)

"Whether the leaves of `scene`, lowered once, are normalised at each epoch if its flux varies."
normalizes_each_epoch(@nospecialize(scene)) = false

"""
Concatenate the leaves that `lower_epoch(snapshot, epoch_context)` returns for each epoch of
`context`, each tagged with its epoch.
"""
function lower_each_epoch(
        @nospecialize(lower_epoch), @nospecialize(scene), context::Context{T}
    ) where {T}
    leaves, sample_count = Leaf{T}[], cld(context.sample_count, length(context.epochs))
    for (epoch, mjd) in enumerate(context.epochs)
        epoch_context = Context(context; epochs = [mjd], sample_count)
        for leaf in lower_epoch(take_snapshot(scene, mjd), epoch_context)::Vector{Leaf{T}}
            push!(leaves, Leaf(leaf; epoch))
        end
    end
    return leaves
end

"The leaves of `scene` at all the wavelengths and epochs of `context`."
function lower_scene(@nospecialize(scene), context::Context{T}) where {T}
    get_leaves(snapshot, epoch_context) =
        (compute_emission(snapshot, epoch_context)::Emission{T}).leaves
    has_variable_flux(scene) && !normalizes_each_epoch(scene) || return get_leaves(scene, context)
    length(context.epochs) == 1 &&
        return get_leaves(take_snapshot(scene, context.epochs[1]), context)
    return lower_each_epoch(get_leaves, scene, context)
end
