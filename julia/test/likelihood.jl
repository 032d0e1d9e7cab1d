using Test
using Virgil
using Virgil: Dual, NOISE_DEFAULTS, BufferArena, BlockModel
using Virgil: compute_block_gradient!, compute_block_loglike

"Return a smooth `BlockModel` for `block`, and a zero adjoint."
function build_block_model(data, block, noise)
    phase = 20 .* block.samples.u .- 9 .* block.samples.v
    flux = 1 .+ 1.0e5 .* data.wavelengths
    block_model = BlockModel(0.7 .+ 0.1 .* cos.(phase), 0.1 .* sin.(phase), flux, copy(noise))
    return block_model, BlockModel(zero(phase), zero(phase), zero(flux), zero(noise))
end

measure_allocations(model_bar, block, block_model, arena) =
    @allocated compute_block_gradient!(model_bar, block, block_model, arena)

@testset "likelihood" begin
    @testset "OIData is constructed from arrays" begin
        @test isempty(OIData().blocks)
        @test isempty(Virgil.get_residual_layout(OIData()).observable)
        v2 = (value = [0.8, 0.4], error = 0.01, u = [30, -30], v = [5, -5], wavel = 1.65e-6)
        data = OIData(; v2)
        @test Virgil.count_points(data) == Dict("v2" => 2)
        @test length(only(data.blocks).samples) == 1
        @test !Virgil.uses_flux(data)
        @test_throws "no column \"wavel\"" OIData(v2 = (value = [1.0], error = 1, u = 1, v = 1))
    end

    full_noise = replace(NOISE_DEFAULTS, 0.0 => 0.03, Inf => 5.0, 1.0 => 1.2)
    specs = Virgil.build_example_descriptions()
    @testset "adjoints match duals and allocate nothing" for spec in specs,
            noise in (NOISE_DEFAULTS, full_noise)
        data = OIData(spec)
        block, arena = first(data.blocks), BufferArena()
        block_model, model_bar = build_block_model(data, block, noise)
        loglike = compute_block_gradient!(model_bar, block, block_model, arena)

        fields = fieldnames(BlockModel)
        get_direction(x) = [isfinite(x[k]) ? sin(k^2) : 0.0 for k in eachindex(x)]
        seed_duals(x) = Dual{1}.(x, tuple.(get_direction(x)))
        dual_model = BlockModel((seed_duals(getfield(block_model, f)) for f in fields)...)
        dual_loglike = compute_block_loglike(block, dual_model, arena)
        @test dual_loglike.value ≈ loglike rtol = 1.0e-12
        derivative = sum(fields) do field
            sum(getfield(model_bar, field) .* get_direction(getfield(block_model, field)))
        end
        @test only(dual_loglike.partials) ≈ derivative rtol = 1.0e-9

        measure_allocations(model_bar, block, block_model, arena)
        @test measure_allocations(model_bar, block, block_model, arena) == 0
        @test arena.used_count == 0
    end
end
