/// glibc's allocator hands large buffers back to the kernel at once, which costs a third of start-up.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    restamp::cli::main()
}
