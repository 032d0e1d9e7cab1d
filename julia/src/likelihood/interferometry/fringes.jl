# A fringe is the visibility of one baseline in one channel. Points read fringes through their legs.

# Keeps the phasor of a vanishing visibility, and its derivatives, finite.
const MIN_MODULUS = 1.0e-100

"Throw unless `model` has a visibility for each sample of `block`."
function check_sample_count(model::BlockModel, block::Block)
    actual, expected = min(length(model.re), length(model.im)), length(block.samples)
    actual >= expected ||
        throw(DimensionMismatch(lazy"re and im must have length >= $expected, got $actual"))
    return
end

"Minus the adjoint of a visibility, from the adjoint of |V|² and that of its phase divided by |V|²."
@inline backpropagate_polar(re, im, power_bar, scaled_phase_bar) =
    muladd(scaled_phase_bar, im, -2power_bar * re), -muladd(scaled_phase_bar, re, 2power_bar * im)

"Combine the adjoints of each fringe in `adjoints.model`, as derivatives of the log-likelihood."
function backpropagate_fringes!(adjoints::BlockAdjoints, work::BlockWorkspace)
    (; re, im, inverse_modulus) = work
    re_bar, im_bar = adjoints.model.re, adjoints.model.im
    @inbounds @simd ivdep for f in eachindex(inverse_modulus)
        scaled_phase_bar = adjoints.phase[f] * inverse_modulus[f]^2
        x_bar, y_bar = backpropagate_polar(re[f], im[f], adjoints.power[f], scaled_phase_bar)
        re_bar[f], im_bar[f] = x_bar - re_bar[f], y_bar - im_bar[f]
    end
    return
end

Base.@propagate_inbounds get_fringe_power(work::BlockWorkspace, f) = work.re[f]^2 + work.im[f]^2
Base.@propagate_inbounds get_fringe_modulus(work::BlockWorkspace, f) =
    get_fringe_power(work, f) * work.inverse_modulus[f]

"One leg of arbitrary points, whose fringe indices are read from an array."
struct IndexedLeg
    fringe::Vector{Int32}
    conjugation_sign::Vector{Float64}
end

get_indexed_legs(points::BlockPoints) = map(IndexedLeg, points.fringe, points.conjugation_sign)

"The fringe index and the conjugation sign of `leg` at point `p`."
Base.@propagate_inbounds get_fringe(leg::IndexedLeg, p::Int) =
    Int(leg.fringe[p]), leg.conjugation_sign[p]
@inline get_fringe(leg::ContiguousLeg, p::Int) = p + leg.offset, leg.conjugation_sign

Base.@propagate_inbounds function get_leg_phasor(work::BlockWorkspace, leg, p::Int)
    f, conjugation_sign = get_fringe(leg, p)
    scale = work.inverse_modulus[f]
    return work.re[f] * scale, work.im[f] * scale * conjugation_sign
end

"Call `f(range, legs)` on each run of `series`, or on all of it if it has no runs."
@inline function for_each_run(f::F, points::BlockPoints, series::PointSeries) where {F}
    isempty(series.runs) && @inline f(series.range, get_indexed_legs(points))
    for run in series.runs
        @inline f(run.range, run.legs)
    end
    return
end

# Call `f(p)` for each `p`, in masked vectors. They leave no scalar remainder, so a spectrum of six
# channels is one iteration. The calls must be independent.
@eval @inline function for_each_masked(f::F, range::UnitRange{Int}) where {F}
    for p in range
        @inline f(p)
        $(
            Expr(
                :loopinfo, Symbol("julia.simdloop"), Symbol("julia.ivdep"),
                (Symbol("llvm.loop.vectorize.predicate.enable"), true),
                (Symbol("llvm.loop.interleave.count"), 1)
            )
        )
    end
    return
end

"Call `f(p)` for each point in `range`. Indexed legs may repeat fringes, so do not vectorise."
@inline for_each_point(f::F, range::UnitRange{Int}, ::ContiguousLeg) where {F} =
    for_each_masked(f, range)
@inline function for_each_point(f::F, range::UnitRange{Int}, ::IndexedLeg) where {F}
    for p in range
        @inline f(p)
    end
    return
end

"Add `point_bar` to the adjoint of each point's fringe, times the conjugation sign if `is_signed`."
@inline function add_to_fringes!(
        fringe_bar::Vector{Float64}, point_bar::Vector{Float64}, range::UnitRange{Int}, leg,
        is_signed::Bool
    )
    return for_each_point(range, leg) do p
        f, conjugation_sign = @inbounds get_fringe(leg, p)
        factor = is_signed ? conjugation_sign : 1.0
        @inbounds fringe_bar[f] = muladd(factor, point_bar[p], fringe_bar[f])
    end
end

"Add the adjoint of each closure phase to those of the phases of its three fringes."
function add_to_triangles!(
        phase_bar::Vector{Float64}, point_bar::Vector{Float64}, points::BlockPoints,
        series::PointSeries
    )
    return for_each_run(points, series) do range, legs
        for leg in legs
            add_to_fringes!(phase_bar, point_bar, range, leg, true)
        end
    end
end
