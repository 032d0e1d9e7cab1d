# Spectral features that are cheaper to average once they know the channels.

"""
    adapt_feature(feature, scene, averager, context) -> Node

A replacement for `feature` that gives `scene` the same averages over the channels of `averager`.
"""
adapt_feature(feature::Node, @nospecialize(scene), ::ChannelAverager, ::Context) = feature

"`scene` with `adapt_feature` applied to each of its features."
function adapt_to_channels(@nospecialize(scene), averager::ChannelAverager, context::Context)
    adapted_scene = scene
    for feature in find_spectral_features(scene)
        replacement = adapt_feature(feature, scene, averager, context)
        replacement === feature && continue
        adapted_scene = replace_node(adapted_scene, feature, replacement)
    end
    return adapted_scene
end

"`part` with each occurrence of the node `old` outside a `Template` replaced by `new`."
function replace_node(@nospecialize(part), @nospecialize(old), @nospecialize(new))
    part === old && return new
    part isa Vector{Any} && return Any[replace_node(item, old, new) for item in part]
    part isa NamedChildren && return NamedChildren(part.names, replace_node(part.parts, old, new))
    part isa Node || return part
    for field in get_declared_fields(typeof(part))::Vector{Field}
        field.kind === :part || continue
        child = getfield(part, field.name)
        replacement = replace_node(child, old, new)
        replacement === child || (part = replace_field(part, field.name, replacement))
    end
    return part
end
