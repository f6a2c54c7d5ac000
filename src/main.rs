fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has been started.
    unsafe { flow::main() }
}
