fn main() -> std::process::ExitCode {
    restamp::cli::main()
}
