# Linear algebra on small dense matrices, for which a BLAS call costs more than the arithmetic.

"Add α A x to `y`."
function add_matvec!(y::Vector{Float64}, A::Matrix{Float64}, x::Vector{Float64}, α = 1.0)
    @inbounds for j in axes(A, 2)
        scale = α * x[j]
        @simd ivdep for i in axes(A, 1)
            y[i] = muladd(A[i, j], scale, y[i])
        end
    end
    return y
end

"Add α Aᵀ x to `y`."
function add_transposed_matvec!(
        y::Vector{Float64}, A::Matrix{Float64}, x::Vector{Float64}, α = 1.0
    )
    @inbounds for j in axes(A, 2)
        y[j] += α * dot_simd(view(A, :, j), x)
    end
    return y
end

"Overwrite `x` with (UᵀU)⁻¹ x, for an upper triangular `U`."
function solve_cholesky!(x::Vector{Float64}, U::Matrix{Float64})
    @inbounds for k in eachindex(x)
        for i in 1:(k - 1)
            x[k] -= U[i, k] * x[i]
        end
        x[k] /= U[k, k]
    end
    @inbounds for k in length(x):-1:1
        x[k] /= U[k, k]
        for i in 1:(k - 1)
            x[i] -= U[i, k] * x[k]
        end
    end
    return x
end
