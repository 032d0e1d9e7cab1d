using Random, Test, Virgil
using Virgil: BufferArena, Context, Dual, Extent, Leaf, PlaneTable, Points, Tape, Tracked

"Return the visibilities of `leaves` at frequencies `u`, `v`: all real, then all imaginary parts."
function evaluate_leaves(leaves::Vector{Leaf{T}}, u, v, arena) where {T}
    return sum(leaves) do leaf
        frequencies = transform_frequencies(leaf.frame, u, v)
        leaf.weight[1] .*
            Virgil.evaluate_kernel_at(leaf.kernel, leaf.coefficients, frequencies..., arena)
    end
end

transform_frequencies((a, b, c, d), u, v) = a .* u .+ b .* v, c .* u .+ d .* v

function compute_fourier_sum(x, y, weights, u, v)
    values = cispi.(-2 .* (u .* x' .+ v .* y')) * weights
    return [real(values); imag(values)]
end

@testset "point and table kernels match a direct Fourier sum" begin
    rng = Xoshiro(1)
    function draw_in_disk(n)
        z = sqrt.(rand(rng, n)) .* cispi.(2 .* rand(rng, n))
        return real(z), imag(z)
    end
    draw_in_square(n) = 2 .* rand(rng, n) .- 1, 2 .* rand(rng, n) .- 1
    build_context(T, method, arena = BufferArena()) =
        Context{T}([1.0e-6]; max_frequency = 1.0, sample_count = 37, method, arena)
    u, v = draw_in_disk(37)
    frame = (0.8, 0.5, -0.1, 0.6)
    frequencies = transform_frequencies(frame, u, v)

    lower_points(points, context, extent) =
        Virgil.build_point_leaves(points, context; frame, extent)
    function tabulate_points(points, context, extent)
        point_leaf = Leaf(Points(), points; frame)
        leaves = Virgil.build_direct_point_leaves(point_leaf, Virgil.ACHROMATIC, extent.is_mirrored)
        table_extent = Extent(extent.half_widths...; extent.round)
        return [Virgil.tabulate_leaf(leaf, context, table_extent) for leaf in leaves]
    end
    for size in (0.0, 0.01, 0.7, 9.0), round in (false, true), is_mirrored in (false, true),
            method in (:direct, :table), build_leaves in (lower_points, tabulate_points)
        x, y = size .* (round ? draw_in_disk(21) : draw_in_square(21)) .* (1, 0.6)
        weights, extent = rand(rng, 21) ./ 10, Extent(size, 0.6size; round, is_mirrored)
        compute_expected(points) = sum(is_mirrored ? (1, -1) : (1,)) do side
            compute_fourier_sum(
                side .* points[1:21], points[22:42], points[43:63], frequencies...
            ) ./ (1 + is_mirrored)
        end
        points, tape, seed = [x; y; weights], Tape(), randn(rng, 74)
        direction = randn(rng, 63) .* max(size, 1.0e-3)
        tracked_points = [Virgil.track_variable!(tape, value) for value in points]
        leaves = build_leaves(tracked_points, build_context(Tracked, method, tape.arena), extent)
        actual = evaluate_leaves(leaves, u, v, tape.arena)
        @test maximum(abs, Virgil.primal.(actual) .- compute_expected(points)) < 1.0e-7
        size > 0 || continue
        Virgil.reset_adjoints!(tape)
        Virgil.add_adjoint!(actual, seed)
        Virgil.run_reverse_pass!(tape)
        step = 1.0e-7 .* direction
        difference = compute_expected(points .+ step) .- compute_expected(points .- step)
        derivative = seed' * difference / 2.0e-7
        @test Virgil.get_adjoint.(tracked_points)' * direction ≈ derivative rtol = 1.0e-4
        duals = [Dual{1}(value, (partial,)) for (value, partial) in zip(points, direction)]
        leaves = build_leaves(duals, build_context(Dual{1}, method), extent)
        dual_values = evaluate_leaves(leaves, u, v, BufferArena())
        @test seed' * [value.partials[1] for value in dual_values] ≈ derivative rtol = 1.0e-4
    end
end
