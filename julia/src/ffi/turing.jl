# Entry points of the Turing backend. The samplers are in ext/VirgilTuringExt.

@api is_turing_compiled() = has_extension_cache(Virgil, "VirgilTuringExt")

@api function check_turing_extension()
    Base.get_extension(Virgil, :VirgilTuringExt) === nothing && throw_input_error(
        "Turing is installed, but Virgil's extension for it did not load. ",
        "Run `virgil setup`, or use engine=\"nutpie\"."
    )
    return nothing
end

"Return the value of the last expression of `source`, which may use Virgil and Turing."
@api evaluate_turing_source(source::String) = run_user_source(source, :Virgil, :Turing)[2]

@api function run_turing_chains end
@api function run_turing_model_chains end
