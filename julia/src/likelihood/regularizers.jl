# Penalties on the pixel fluxes b of one Image, which sum to one.

"""
A penalty on one `Image`, subtracted from the log posterior. It has a field `path`, and defines
`compute_image_penalty(regularizer, image, fluxes, context)`.
"""
abstract type Regularizer <: Node end

"The likelihood term of a `Regularizer`."
struct RegularizerTerm <: LikelihoodTerm
    regularizer::Any
end

has_data(::RegularizerTerm) = false

function compute_log_density((; regularizer)::RegularizerTerm, inputs::TermInputs{T}) where {T}
    promoted = replace_parameters(regularizer, Vector{T}(collect_primal_values(regularizer)))
    context = Context{T}(Float64[]; inputs.workspace.tape.arena, workers = inputs.worker_count)
    return -(invokelatest(compute_penalty, promoted, inputs.scene, context)::T)
end

"""
    TSV(weight, path = nothing)

Total squared variation: `weight` Σ (Δx b)² + (Δy b)², with zero flux beyond the edges.

# Arguments
- `weight`: the dimensionless strength, >= 0.
- `path`: the path of the `Image`; `nothing` if the scene has only one.
"""
@node struct TSV <: Regularizer
    weight
    path::Union{String, Nothing} = nothing
end

"""
    TV(weight, epsilon = 0.01, path = nothing)

Total variation: `weight` Σ √((Δx b)² + (Δy b)² + ε²), averaged over the four flips of the image.

# Arguments
- `weight`, `path`: as for [`TSV`](@ref).
- `epsilon`: ε, as a fraction of the mean pixel flux.
"""
@node struct TV <: Regularizer
    weight
    epsilon::Float64 = 0.01
    path::Union{String, Nothing} = nothing
end

"""
    MaxEntropy(weight, prior = nothing, path = nothing)

Maximum entropy: `weight` Σ b log(b/q).

# Arguments
- `weight`, `path`: as for [`TSV`](@ref).
- `prior`: the image q, which is normalised over the support; `nothing` for a flat image.
"""
@node struct MaxEntropy <: Regularizer
    weight
    prior::Union{Matrix{Float64}, Nothing} = nothing
    path::Union{String, Nothing} = nothing
end

"""
    Centroid(sigma_mas, path = nothing)

½ |c/`sigma_mas`|², where c is the centroid of the `Image`, including its `dra` and `ddec`.

# Arguments
- `sigma_mas`: the standard deviation of the centroid, in mas.
- `path`: as for [`TSV`](@ref).
"""
@node struct Centroid <: Regularizer
    sigma_mas
    path::Union{String, Nothing} = nothing
end

fault(regularizer::Union{TSV, MaxEntropy}) = negative_field(regularizer, :weight)
fault(tv::TV) = @first_error(negative_field(tv, :weight), check_positive(tv, :epsilon))
fault(centroid::Centroid) = check_positive(centroid, :sigma_mas)

"Each `Image` under `part` as path => image. Unlike `walk_tree`, it resolves `geometry_from`."
function find_images(@nospecialize(part), path::String = "", images = Pair{String, Any}[])
    if part isa Image
        push!(images, path => part)
    elseif part isa NamedChildren
        for (name, child) in zip(part.names, part.parts)
            find_images(resolve_sibling_references(child, part), join_path(path, name), images)
        end
    elseif part isa Component && !(part isa Shape)
        for name in fieldnames(typeof(part))
            child_path = name in UNNAMED_PATH_FIELDS ? path : join_path(path, name)
            find_images(getfield(part, name), child_path, images)
        end
    end
    return images
end

select_images(regularizer::Regularizer, images) =
    filter(pair -> regularizer.path in (nothing, pair.first), images)

"Whether `scene` has the `Image` that `regularizer` penalises."
applies_to(regularizer::Regularizer, @nospecialize(scene)) =
    !isempty(select_images(regularizer, find_images(scene)))

function compute_penalty(
        regularizer::Regularizer, @nospecialize(scene), context::Context{T}
    ) where {T}
    images, name = find_images(scene), nameof(typeof(regularizer))
    isempty(images) && throw_input_error(name, " requires an Image in the scene")
    matches = select_images(regularizer, images)
    length(matches) == 1 || throw_input_error(
        name, ".path must name one Image, got ", repr(regularizer.path), "; the scene has ",
        join(repr.(first.(images)), ", ")
    )
    image = matches[1].second::Image{T}
    return compute_image_penalty(regularizer, image, compute_pixel_fluxes(image, context), context)
end

"Σ `f(upper left, lower left, upper right, lower right)` over each square of four pixels."
function sum_over_squares(f::F, image::Image, fluxes::AbstractVector, context::Context) where {F}
    (; arena), (rows, columns) = context, image_shape(image)
    corners = map((rows + 2, rows + 1, 1, 0)) do shift
        ranges = [(1:rows) .+ (j * (rows + 1) + shift) for j in 0:(columns - 1)]
        apply_linear_map(Scatter(ranges, (rows + 1) * (columns + 1)), fluxes, arena)
    end
    return sum_tracked(map_pixels(f, context; varying = corners), arena)
end

compute_image_penalty(tsv::TSV, image::Image, fluxes, context::Context) =
    tsv.weight * sum_over_squares((a, b, c, _) -> (b - a)^2 + (c - a)^2, image, fluxes, context)

@inline function compute_mean_gradient_norm(a, b, c, d, ε²::Float64)
    left, right, top, bottom = (b - a)^2 + ε², (d - c)^2 + ε², (c - a)^2, (d - b)^2
    left_sum = fast_sqrt(left + top) + fast_sqrt(left + bottom)
    return 0.25 * (left_sum + fast_sqrt(right + top) + fast_sqrt(right + bottom))
end

function compute_image_penalty(tv::TV, image::Image, fluxes, context::Context)
    ε² = (tv.epsilon / length(fluxes))^2
    return tv.weight * sum_over_squares(image, fluxes, context) do a, b, c, d
        compute_mean_gradient_norm(a, b, c, d, ε²)
    end
end

function compute_image_penalty(entropy::MaxEntropy, image::Image, fluxes, context::Context)
    (; prior), (; support), shape = entropy, image, image_shape(image)
    prior === nothing || size(prior) == shape || throw_input_error(
        "MaxEntropy.prior must have the image's shape ", shape, ", got ", size(prior)
    )
    reference = acquire_buffer!(context.arena, Float64, length(fluxes))
    prior === nothing ? fill!(reference, 1) : copyto!(reference, prior)
    total = support === nothing ? sum(reference) : dot_simd(reference, support)
    support === nothing || (reference .= ifelse.(vec(support), reference, 1.0))
    all(>(0), reference) || throw_input_error(
        "MaxEntropy.prior must be > 0 within the image's support, got ", minimum(reference)
    )
    terms = map_pixels(context; fixed = (reference,), varying = (fluxes,)) do q, b
        b * fast_log(b / q + 1.0e-200)
    end
    return entropy.weight * (sum_tracked(terms, context.arena) + log(total))
end

function compute_image_penalty(centroid::Centroid, image::Image, fluxes, context::Context)
    row, column = map(compute_pixel_positions(image_shape(image), context.arena)) do positions
        moments = map_pixels(*, context; fixed = (positions,), varying = (fluxes,))
        sum_tracked(moments, context.arena)
    end
    a, b, c, d = compute_pixel_frame(image.pixel_scale_mas, image.rotation_deg)
    dra, ddec = image.dra + a * row + c * column, image.ddec + b * row + d * column
    return (dra^2 + ddec^2) / 2centroid.sigma_mas^2
end
