"Enzyme rules for a `Likelihood` or a `Posterior`, which replace differentiation of their code."
module VirgilEnzymeCoreExt

using EnzymeCore: EnzymeRules, Active, Annotation, Const
using EnzymeCore: BatchDuplicated, BatchDuplicatedNoNeed, Duplicated, DuplicatedNoNeed
using EnzymeCore.EnzymeRules: AugmentedReturn, FwdConfig, RevConfig
using EnzymeCore.EnzymeRules: needs_primal, needs_shadow, width
using Virgil: Density, project_gradient, value_and_gradient

const AnnotatedVector = Annotation{<:AbstractVector{Float64}}

EnzymeRules.inactive_type(::Type{<:Density}) = true

get_shadows(x::Union{Duplicated, DuplicatedNoNeed}) = (x.dval,)
get_shadows(x::Union{BatchDuplicated, BatchDuplicatedNoNeed}) = x.dval

# Under runtime activity, a constant vector arrives as its own shadow.
is_constant(x::AnnotatedVector) = x isa Const || first(get_shadows(x)) === x.val

function EnzymeRules.forward(
        config::FwdConfig, density::Annotation{<:Density}, ::Type, x::AnnotatedVector
    )
    value, gradient = value_and_gradient(density.val, x.val)
    needs_shadow(config) || return needs_primal(config) ? value : nothing
    partials = ntuple(Val(width(config))) do k
        is_constant(x) ? 0.0 : project_gradient(gradient, get_shadows(x)[k])
    end
    width(config) == 1 && return needs_primal(config) ? Duplicated(value, partials[1]) : partials[1]
    return needs_primal(config) ? BatchDuplicated(value, partials) : partials
end

function EnzymeRules.augmented_primal(
        config::RevConfig, density::Annotation{<:Density}, ::Type, x::AnnotatedVector
    )
    value, gradient = value_and_gradient(density.val, x.val)
    return AugmentedReturn(needs_primal(config) ? value : nothing, nothing, gradient)
end

"Return the adjoint of the result in batch `k`."
get_seed(result::Active{<:Real}, k) = result.val
get_seed(result::Active{<:Tuple}, k) = result.val[k]
get_seed(result::Tuple, k) = result[k].val
get_seed(::Type{<:Const}, k) = 0.0

function EnzymeRules.reverse(
        ::RevConfig, ::Annotation{<:Density}, result, gradient, x::AnnotatedVector
    )
    is_constant(x) && return (nothing,)
    for (k, shadow) in enumerate(get_shadows(x))
        shadow .+= get_seed(result, k) .* gradient
    end
    return (nothing,)
end

end
