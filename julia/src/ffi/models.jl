# Orbits.

@api compute_snapshot
@api compute_orbit_frame

# Pixel images.

@api compute_brightness = brightness

@api compute_log_brightness(@nospecialize(image::Image)) =
    evaluate_pixel_matrix(compute_log_pixels, image)

@api get_tied_geometry(@nospecialize(image::Image), @nospecialize(disk), name::String) =
    collect(compute_tied_geometry(image, disk, name))

@api function compute_polar_values(@nospecialize(field::MultipoleField))
    values = compute_polar_nodes(promote_and_validate(field), Context{Float64}(Float64[]))
    return reshape(copy(values), size(field.latent))
end

# Stellar surfaces.

@api compute_star_facets
@api compute_spot_longitudes
