"""
    render(scene, npix=256, fov_mas=200.0; wavel=1.65e-6, mjd=nothing) -> Matrix

Render `scene` as an image. `Resolved` flux is omitted.

# Arguments
- `scene`: a `Component`.
- `npix`: the number of pixels along each side.
- `fov_mas`: the width of the field of view, in mas.
- `wavel`: the wavelength, in metres.
- `mjd`: the epoch, as a Modified Julian Date, for scenes that depend on time.

# Returns
An `npix` × `npix` matrix that sums to one. The first row is North and the first column East.
"""
function render(
        @nospecialize(scene::Component), npix::Integer = 256, fov_mas::Real = 200.0;
        wavel = 1.65e-6, mjd = nothing
    )
    npix >= 1 || throw_input_error("npix must be positive, got ", npix)
    pixels = Matrix{Float64}(undef, npix, npix)
    render!(pixels, scene, Float64(fov_mas), Float64(wavel), mjd)
    return permutedims(pixels)
end

"Fill `pixels[column, row]`."
function render!(
        pixels::Matrix{Float64}, @nospecialize(scene), fov_mas::Float64, wavel::Float64, mjd
    )
    0 < fov_mas < Inf || throw_input_error("fov_mas must be positive and finite, got ", fov_mas)
    0 < wavel < Inf ||
        throw_input_error("wavel must be positive and finite, in metres, got ", wavel)
    pixel_size = fov_mas / size(pixels, 1)
    context = Context{Float64}(
        [wavel]; epochs = [something(mjd, NaN)], max_frequency = 1 / pixel_size,
        sample_count = length(pixels), rendering = true, workers = get_usable_thread_count()
    )
    fill!(pixels, 0)
    for leaf in lower_scene(promote_and_validate(scene), context)
        throw_if_cancelled(get_task_monitor())
        draw!(Canvas(pixels, leaf, pixel_size), leaf.kernel, leaf.coefficients)
    end
    total = sum(pixels)
    total > 0 || throw_input_error(
        "the scene has no flux inside fov_mas=", fov_mas, "; Resolved flux is not rendered"
    )
    rmul!(pixels, 1 / total)
    return nothing
end
