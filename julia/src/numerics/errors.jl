"""
    VirgilError(message)

Invalid input. Python shows only `message`; a sampler rejects the step.
"""
struct VirgilError <: Exception
    message::String
end

Base.showerror(io::IO, error::VirgilError) = print(io, error.message)

@noinline throw_input_error(@nospecialize(parts...)) =
    throw(VirgilError(invokelatest(string, parts...)::String))
